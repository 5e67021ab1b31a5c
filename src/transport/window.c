#include "transport/window.h"

#include <stdlib.h>

#include "transport/qp.h"

static const struct object_type mw_type = { "MW", object_free_allocation };

int mw_create(struct pd *pd, enum ibv_mw_type type, struct mw **created)
{
	struct hca *hca = pd->hca;
	struct mw *mw;

	if (LACKS(&hca->info, WINDOWS))
		return -EOPNOTSUPP;
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return refusal(-EINVAL, "a window has type 1 or 2, not %u", type);
	if (HCA_IS_OUT_OF(hca, mw) || !(mw = calloc(1, sizeof *mw)))
		return -ENOMEM;

	int error = object_attach(&mw->in_pd, &pd->object, &mw->object, "domain");

	if (error) {
		free(mw);
		return error;
	}
	object_init(&mw->object, &mw_type, &hca->objects, ++hca->last_number);
	mw->hca = hca;
	mw->type = type;
	mw->key = key_allocate(hca, &mw->object);
	hca->count.mw++;
	*created = mw;
	return 0;
}

static void unbind(struct mw *mw)
{
	key_close(mw->hca, mw->key);
	object_release(&mw->on_region);
	object_release(&mw->through_qp);
}

void mw_destroy(struct mw *mw)
{
	unbind(mw);
	key_free(mw->hca, mw->key);
	mw->hca->count.mw--;
	object_release(&mw->in_pd);
	object_destroy(&mw->object);
}

/* The window with the key's index, if it is in the QP's domain. */
static struct mw *find_window(const struct qp *qp, uint32_t key)
{
	struct object *owner = key_owner(qp->hca, key);
	struct mw *mw;

	if (!owner || owner->type != &mw_type)
		return NULL;
	mw = container_of(owner, struct mw, object);
	return mw->in_pd.target->number == qp->pd ? mw : NULL;
}

static bool region_allows(const struct mr *mr, const struct mw *mw, const struct window_bind *bind)
{
	const struct region *region = &mr->region;

	return mr->in_pd.target->number == mw->in_pd.target->number &&
	       (region->access & IBV_ACCESS_MW_BIND) && !(region->access & IBV_ACCESS_ZERO_BASED) &&
	       (!(bind->access & ACCESS_REMOTE_WRITES) ||
		(region->access & IBV_ACCESS_LOCAL_WRITE)) &&
	       range_within(bind->iova, bind->length, region->iova, region->length);
}

static bool window_allows(const struct mw *mw, const struct window_bind *bind)
{
	if (mw->type != bind->type)
		return false;
	if (mw->type == IBV_MW_TYPE_1)
		return !(bind->access & IBV_ACCESS_ZERO_BASED);
	/* A type 2 window is unbound by invalidating it, and by nothing else. */
	return !mw->on_region.target && bind->length;
}

static bool attach(struct mw *mw, struct mr *mr, struct qp *qp, const struct window_bind *bind)
{
	bool type_2 = mw->type == IBV_MW_TYPE_2;

	if (object_attach(&mw->on_region, &mr->object, &mw->object, "binding") ||
	    (type_2 && object_attach(&mw->through_qp, &qp->object, &mw->object, "binding"))) {
		unbind(mw);
		return false;
	}
	key_open(mw->hca, mw->key,
		 &(struct key_grant){ .pd = qp->pd,
				      .access = (bind->access & ACCESS_REMOTE) |
						(mr->region.access & IBV_ACCESS_ON_DEMAND),
				      .qpn = type_2 ? qp->qpn : 0,
				      .iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->iova,
				      .length = bind->length,
				      .address = mr->region.address +
						 (bind->iova - mr->region.iova) });
	return true;
}

bool mw_bind(struct qp *qp, const struct window_bind *bind)
{
	struct mw *mw = find_window(qp, bind->window_key);
	struct mr *mr = mr_find(qp->hca, bind->region_key);

	if (!mw)
		return refusal(false, "the window is gone, or in another PD than the QP");
	if (!window_allows(mw, bind))
		return refusal(false,
			       mw->type == IBV_MW_TYPE_1
				       ? "a type 1 window is bound by ibv_bind_mw, and not "
					 "zero-based"
				       : "a type 2 window is bound by a request, to one byte "
					 "or more, and only while it is invalid");
	if (bind->length && (!mr || !region_allows(mr, mw, bind)))
		return refusal(false, "the region must cover the range, share the window's PD, and "
				      "have MW_BIND, and LOCAL_WRITE if the window is written to");
	unbind(mw);
	mw->key = (mw->key & ~(uint32_t)KEY_TAG_MASK) | bind->new_tag;
	return !bind->length || attach(mw, mr, qp, bind);
}

bool mw_may_invalidate(const struct qp *qp, uint32_t key, bool by_peer)
{
	const struct mw *mw = find_window(qp, key);

	return mw && mw->type == IBV_MW_TYPE_2 && mw->key == key &&
	       (!by_peer || !mw->through_qp.target || mw->through_qp.target == &qp->object);
}

void mw_invalidate(struct hca *hca, uint32_t key)
{
	unbind(container_of(key_owner(hca, key), struct mw, object));
}

void mw_unbind_all(struct qp *qp)
{
	list_for_each_safe(ref, &qp->object.children, struct ref, link)
		if (ref->holder->type == &mw_type)
			unbind(container_of(ref->holder, struct mw, object));
}
