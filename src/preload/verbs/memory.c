/* Protection domains, memory regions and memory windows. */
#include "base/mappings.h"
#include "preload/verbs/face.h"

/* verbs.h makes the exported names macros. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

static int destroy_pd(struct handle *handle, bool forced)
{
	(void)forced;
	return pd_destroy(container_of(handle, struct face_pd, handle)->pd);
}

static int destroy_mr(struct handle *handle, bool forced)
{
	(void)forced;
	return mr_destroy(container_of(handle, struct face_mr, handle)->mr);
}

static int destroy_mw(struct handle *handle, bool forced)
{
	(void)forced;
	mw_destroy(container_of(handle, struct face_mw, handle)->mw);
	return 0;
}

static const struct handle_type pd_type = { HANDLE_PD, offsetof(struct face_pd, handle),
					    destroy_pd };
static const struct handle_type mr_type = { HANDLE_MR, offsetof(struct face_mr, handle),
					    destroy_mr };
static const struct handle_type mw_type = { HANDLE_MW, offsetof(struct face_mw, handle),
					    destroy_mw };

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct face_pd *face = handle_begin(&pd_type, sizeof *face, context);

	if (!face)
		return NULL;

	int error = pd_create(&face->handle.adapter->hca, &face->pd);

	if (!handle_finish(&face->handle, OBJECT_OF(face->pd), error))
		return NULL;
	face->verbs = (struct ibv_pd){ .context = context, .handle = face->pd->object.number };
	return &face->verbs;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return handle_destroy(&face_pd_of(pd)->handle);
}

/* A card pins the pages, and finds out then whether they are there, unless on demand. */
static int check_region(struct ibv_pd *pd, const struct region *region)
{
	int error = region_check(device_info_of(pd->context->device), region);

	return error || (region->access & IBV_ACCESS_ON_DEMAND)
		       ? error
		       : mappings_check(region->address, region->length,
					region->access &
						(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
}

struct ibv_mr *region_register(struct ibv_pd *pd, const struct region *region, struct object *dm)
{
	struct face_mr *face = handle_begin(&mr_type, sizeof *face, pd->context);

	if (!face)
		return NULL;

	int error = mr_create(face_pd_of(pd)->pd, region, &face->mr);

	if (!error && dm &&
	    (error = object_attach(&face->mr->on_device_memory, dm, &face->mr->object, "memory")))
		destroy_mr(&face->handle, true);
	if (!handle_finish(&face->handle, OBJECT_OF(face->mr), error))
		return NULL;
	face->verbs = (struct ibv_mr){ .context = pd->context,
				       .pd = pd,
				       .addr = dm ? NULL : (void *)(uintptr_t)region->address,
				       .length = region->length,
				       .handle = face->mr->object.number,
				       .lkey = face->mr->key,
				       .rkey = face->mr->key };
	return &face->verbs;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned access)
{
	struct region region = { (uintptr_t)addr, length, iova,
				 access & ~IBV_ACCESS_OPTIONAL_RANGE };

	if (verb_result_of("reg_mr", NULL, check_region(pd, &region)))
		return NULL;
	return region_register(pd, &region, NULL);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

static int check_change(const struct ibv_mr *mr, int flags, const struct ibv_pd *pd, bool has_range,
			int access)
{
	if (!flags || (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED))
		return refusal(-EINVAL, "flags is 0x%x, which is no set of changes", flags);
	if (!pd || pd->context != mr->context)
		return refusal(-EINVAL, "the new PD is not of the region's context");
	if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) && !has_range)
		return refusal(-EINVAL, "a new translation needs an address and a length");
	if (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS))
		return refusal(-EINVAL, "access is given without IBV_REREG_MR_CHANGE_ACCESS");
	return 0;
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
			int access)
{
	struct face_mr *face = face_mr_of(mr);
	struct region region = face->mr->region;

	if (verb_fault(face->handle.adapter, ibv_rereg_mr))
		return IBV_REREG_MR_ERR_INPUT;
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = mr->pd;
	if (verb_result_on(face, check_change(mr, flags, pd, addr && length, access)))
		return IBV_REREG_MR_ERR_INPUT;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		region = (struct region){ (uintptr_t)addr, length, (uintptr_t)addr, region.access };
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		region.access = (uint32_t)access & ~IBV_ACCESS_OPTIONAL_RANGE;

	int error = check_region(pd, &region);

	if (!error) {
		adapter_enter(face->handle.adapter);
		error = mr_change(face->mr, face_pd_of(pd)->pd, &region);
		adapter_leave(face->handle.adapter);
	}
	if (verb_result_on(face, error))
		return IBV_REREG_MR_ERR_CMD;
	mr->pd = pd;
	mr->addr = (void *)(uintptr_t)region.address;
	mr->length = region.length;
	CHECK(reregistered, &face->handle);
	return 0;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	return handle_destroy(&face_mr_of(mr)->handle);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct face_mw *face = handle_begin(&mw_type, sizeof *face, pd->context);

	if (!face)
		return NULL;

	int error = mw_create(face_pd_of(pd)->pd, type, &face->mw);

	if (!handle_finish(&face->handle, OBJECT_OF(face->mw), error))
		return NULL;
	face->verbs = (struct ibv_mw){ .context = pd->context,
				       .pd = pd,
				       .rkey = face->mw->key,
				       .handle = face->mw->object.number,
				       .type = type };
	return &face->verbs;
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return handle_destroy(&face_mw_of(mw)->handle);
}

void memory_set_ops(struct verbs_context *verbs)
{
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->context.ops.dealloc_mw = dealloc_mw;
}

/* No page is pinned, so a fork cannot take one from under the adapter. */
EXPORT int ibv_fork_init(void)
{
	return 0;
}

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

EXPORT int ibv_dontfork_range(void *base, size_t size);
EXPORT int ibv_dofork_range(void *base, size_t size) __attribute__((alias("ibv_dontfork_range")));

int ibv_dontfork_range(void *base, size_t size)
{
	(void)base;
	(void)size;
	return 0;
}
