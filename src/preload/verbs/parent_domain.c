/*
 * Parent domains, their allocators, and thread domains. A thread domain is the program's promise
 * that spares a card some locks. Here one lock covers the adapter, so the promise changes nothing.
 */
#include <stdlib.h>

#include "preload/verbs/face.h"

DEFINE_FACE(td, struct object *object)

/* An allocator is told a driver's id, of which we have none, and below that what is wanted. */
enum resource { RESOURCE_SEND_QUEUE = 1, RESOURCE_RECEIVE_QUEUE, RESOURCE_SRQ, RESOURCE_CQ };

enum {
	PARENT_ATTRIBUTES =
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
};

static const struct object_type td_object_type = { "thread domain", object_free_allocation };

static int destroy_td(struct handle *handle, bool forced)
{
	struct object *object = container_of(handle, struct face_td, handle)->object;

	(void)forced;
	if (object_has_children(object))
		return -EBUSY;
	object_destroy(object);
	return 0;
}

static int destroy_parent(struct handle *handle, bool forced)
{
	struct face_pd *face = container_of(handle, struct face_pd, handle);
	int error = pd_destroy(face->pd);

	(void)forced;
	if (!error)
		object_release(&face->on_td);
	return error;
}

static const struct handle_type td_type = { HANDLE_TD, offsetof(struct face_td, handle),
					    destroy_td };
static const struct handle_type parent_type = { HANDLE_PARENT_DOMAIN,
						offsetof(struct face_pd, handle), destroy_parent };

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct face_td *face = handle_begin(&td_type, sizeof *face, context);

	if (!face)
		return NULL;

	struct hca *hca = &face->handle.adapter->hca;
	int error = 0;

	if (LACKS(&hca->info, PARENT_DOMAINS))
		error = -EOPNOTSUPP;
	else if (attr->comp_mask)
		error = refusal(-EINVAL, "comp_mask must be 0");
	else if ((face->object = malloc(sizeof *face->object)))
		object_init(face->object, &td_object_type, &hca->objects, ++hca->last_number);
	else
		error = -ENOMEM;
	face->verbs.context = context;
	return handle_finish(&face->handle, face->object, error) ? &face->verbs : NULL;
}

static int dealloc_td(struct ibv_td *td)
{
	return handle_destroy(&face_td_of(td)->handle);
}

static int create_parent(struct face_pd *face, const struct ibv_parent_domain_init_attr *attr)
{
	struct ibv_context *context = &face->handle.context->verbs.context;

	if (LACKS(&face->handle.adapter->hca.info, PARENT_DOMAINS))
		return -EOPNOTSUPP;
	if (!attr->pd || attr->pd->context != context || face_pd_of(attr->pd)->parent.pd ||
	    (attr->td && attr->td->context != context))
		return refusal(-EINVAL, "pd must be a plain PD, and of this context, like any td");
	if ((attr->comp_mask & ~(uint32_t)PARENT_ATTRIBUTES) ||
	    ((attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) &&
	     (!attr->alloc || !attr->free)))
		return refusal(-EINVAL, "comp_mask has an unknown bit, or an allocator is missing");
	/* Older programs have a structure that ends at comp_mask. */
	face->parent.pd = attr->pd;
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
		face->parent.alloc = attr->alloc;
		face->parent.free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		face->parent.pd_context = attr->pd_context;
	face->verbs = *attr->pd;

	int error = pd_create_alias(face_pd_of(attr->pd)->pd, &face->pd);

	if (!error && attr->td &&
	    (error = object_attach(&face->on_td, face_td_of(attr->td)->object, &face->pd->object,
				   "thread")))
		destroy_parent(&face->handle, true);
	return error;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	struct face_pd *face = handle_begin(&parent_type, sizeof *face, context);

	if (!face)
		return NULL;

	int error = create_parent(face, attr);

	return handle_finish(&face->handle, OBJECT_OF(face->pd), error) ? &face->verbs : NULL;
}

void parent_domain_set_ops(struct verbs_context *verbs)
{
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
	verbs->alloc_parent_domain = alloc_parent_domain;
}

/*
 * Gives the memory that a queue is to have in place of `own`. Nothing has been posted to it yet,
 * so the transport is not looking. Sets `refused` if the allocator has none.
 */
static void *borrow(struct handle *handle, struct loan loan, size_t size, bool *borrowed,
		    bool *refused)
{
	const struct ibv_parent_domain_init_attr *parent =
		loan.lender ? &face_pd_of(loan.lender)->parent : NULL;
	void *own = loan.memory;

	if (!parent || !parent->alloc || !size || *refused)
		return own;
	loan.memory =
		parent->alloc(loan.lender, parent->pd_context, size, CACHE_LINE, loan.resource);
	*refused = !loan.memory;
	if (!loan.memory || loan.memory == IBV_ALLOCATOR_USE_DEFAULT)
		return own;
	handle->loans[handle->loans[0].memory != NULL] = loan;
	*borrowed = true;
	free(own);
	return loan.memory;
}

static bool settle(struct handle *handle, const char *verb, bool refused)
{
	if (!refused)
		return true;
	handle_destroy(handle);
	verb_result_of(verb, NULL, refusal(-ENOMEM, "the parent domain's allocator gave NULL"));
	return false;
}

static void borrow_for_receives(struct handle *handle, struct ibv_pd *pd, enum resource resource,
				struct recv_queue *queue, bool *refused)
{
	queue->wqes =
		borrow(handle, (struct loan){ pd, queue->wqes, resource },
		       queue->max_wr * recv_wqe_size(queue->max_sge), &queue->borrowed, refused);
}

bool loans_take_for_qp(struct face_qp *face)
{
	struct send_queue *queue = &face->qp->sq;
	bool refused = false;

	queue->wqes = borrow(
		&face->handle, (struct loan){ face->verbs.pd, queue->wqes, RESOURCE_SEND_QUEUE },
		((size_t)queue->index_mask + 1) * queue->wqe_size, &queue->borrowed, &refused);
	borrow_for_receives(&face->handle, face->verbs.pd, RESOURCE_RECEIVE_QUEUE,
			    &face->qp->own_rq, &refused);
	return settle(&face->handle, "create_qp", refused);
}

bool loans_take_for_srq(struct face_srq *face)
{
	bool refused = false;

	borrow_for_receives(&face->handle, face->verbs.pd, RESOURCE_SRQ, &face->srq->queue,
			    &refused);
	return settle(&face->handle, "create_srq", refused);
}

bool loans_take_for_cq(struct face_cq *face, struct ibv_pd *pd)
{
	struct cq *cq = face->cq;
	bool refused = false;

	cq->entries = borrow(&face->handle, (struct loan){ pd, cq->entries, RESOURCE_CQ },
			     cq->capacity * sizeof *cq->entries, &cq->borrowed, &refused);
	return settle(&face->handle, "create_cq", refused);
}

void loans_repay(const struct handle *handle)
{
	for (size_t i = 0; i < ARRAY_SIZE(handle->loans) && handle->loans[i].memory; i++) {
		const struct loan *loan = &handle->loans[i];
		const struct ibv_parent_domain_init_attr *parent =
			&face_pd_of(loan->lender)->parent;

		parent->free(loan->lender, parent->pd_context, loan->memory, loan->resource);
	}
}
