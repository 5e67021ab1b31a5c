/*
 * Device memory. It is memory of the process that the program has no pointer to, so as on a card it
 * is reached only by copying and through zero-based regions.
 */
#include <stdlib.h>

#include "preload/verbs/face.h"

/* Cards copy whole words. Any alignment holds, since addresses are offsets. */
enum { COPY_UNIT = 4, MAX_LOG_ALIGNMENT = 12 };

static const struct object_type object_type = { "device memory", object_free_allocation };

static int destroy_dm(struct handle *handle, bool forced)
{
	struct face_dm *face = container_of(handle, struct face_dm, handle);

	(void)forced;
	if (object_has_children(face->object))
		return -EBUSY;
	handle->adapter->hca.count.device_memory_bytes -= (uint32_t)face->length;
	free(face->bytes);
	object_destroy(face->object);
	return 0;
}

static const struct handle_type dm_type = { HANDLE_DM, offsetof(struct face_dm, handle),
					    destroy_dm };

static int check_range(const struct face_dm *face, uint64_t offset, size_t length)
{
	if (range_within(offset, length, 0, face->length))
		return 0;
	return refusal(-EFAULT, "the range does not lie within the %zu bytes", face->length);
}

static int check_copy(const struct face_dm *face, uint64_t offset, size_t length)
{
	int error = check_range(face, offset, length);

	if (!error && (offset | length) % COPY_UNIT)
		return refusal(-EINVAL, "the offset and the length must be multiples of %d",
			       COPY_UNIT);
	return error;
}

static int memcpy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	struct face_dm *face = face_dm_of(dm);
	int error = check_copy(face, offset, length);

	if (!error && length)
		memcpy(face->bytes + offset, from, length);
	return verb_result_on(face, error);
}

static int memcpy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	struct face_dm *face = face_dm_of(dm);
	int error = check_copy(face, offset, length);

	if (!error && length)
		memcpy(to, face->bytes + offset, length);
	return verb_result_on(face, error);
}

static int create(struct face_dm *face, const struct ibv_alloc_dm_attr *attr)
{
	struct hca *hca = &face->handle.adapter->hca;
	uint32_t most = hca->info.limits.max_dm_size, used = hca->count.device_memory_bytes;

	if (LACKS(&hca->info, DEVICE_MEMORY))
		return -EOPNOTSUPP;
	if (attr->comp_mask || !attr->length || attr->length > most ||
	    attr->log_align_req > MAX_LOG_ALIGNMENT)
		return refusal(-EINVAL,
			       "length must be from 1 to max_dm_size, %u, log_align_req at most "
			       "%d, and comp_mask 0",
			       most, MAX_LOG_ALIGNMENT);
	if (attr->length > most - used)
		return refusal(-ENOMEM, "%u of the adapter's %u bytes are in use", used, most);
	face->bytes = calloc(1, attr->length);
	face->object = face->bytes ? malloc(sizeof *face->object) : NULL;
	if (!face->object) {
		free(face->bytes);
		return -ENOMEM;
	}
	object_init(face->object, &object_type, &hca->objects, ++hca->last_number);
	face->length = attr->length;
	hca->count.device_memory_bytes += (uint32_t)face->length;
	return 0;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct face_dm *face = handle_begin(&dm_type, sizeof *face, context);

	if (!face)
		return NULL;

	int error = create(face, attr);

	if (!handle_finish(&face->handle, face->object, error))
		return NULL;
	face->verbs = (struct ibv_dm){ .context = context,
				       .memcpy_to_dm = memcpy_to_dm,
				       .memcpy_from_dm = memcpy_from_dm,
				       .comp_mask = IBV_DM_MASK_HANDLE,
				       .handle = face->object->number };
	return &face->verbs;
}

static int free_dm(struct ibv_dm *dm)
{
	return handle_destroy(&face_dm_of(dm)->handle);
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned access)
{
	struct face_dm *face = face_dm_of(dm);
	uint64_t address = (uintptr_t)face->bytes + offset;
	struct region region = { address, length, address,
				 (access & ~IBV_ACCESS_OPTIONAL_RANGE) | ACCESS_ON_DEVICE };
	int error = check_range(face, offset, length) ? -EINVAL : 0;

	if (dm->context != pd->context)
		error = refusal(-EINVAL, "the memory and the PD belong to different contexts");
	if ((access & (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND)) != IBV_ACCESS_ZERO_BASED)
		error = refusal(-EINVAL,
				"a region of device memory is zero-based, and not on demand");
	return verb_result_on(face, error) ? NULL : region_register(pd, &region, face->object);
}

void device_memory_set_ops(struct verbs_context *verbs)
{
	verbs->alloc_dm = alloc_dm;
	verbs->free_dm = free_dm;
	verbs->reg_dm_mr = reg_dm_mr;
}
