#include "transport/memory.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
	SMALLEST_PAGE = 4096,
	REGION_ACCESS = ACCESS_ON_DEVICE | IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE |
			IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |
			IBV_ACCESS_ON_DEMAND,
};

static const struct object_type pd_type = { "PD", object_free_allocation };
static const struct object_type alias_type = { "parent domain", object_free_allocation };
static const struct object_type mr_type = { "MR", object_free_allocation };

int pd_create(struct hca *hca, struct pd **pd)
{
	if (HCA_IS_OUT_OF(hca, pd) || !(*pd = calloc(1, sizeof **pd)))
		return -ENOMEM;
	object_init(&(*pd)->object, &pd_type, &hca->objects, ++hca->last_number);
	(*pd)->hca = hca;
	hca->count.pd++;
	return 0;
}

int pd_create_alias(struct pd *original, struct pd **created)
{
	struct pd *alias = calloc(1, sizeof *alias);
	int error = alias ? object_attach(&alias->in_original, &original->object, &alias->object,
					  "domain")
			  : -ENOMEM;

	if (error) {
		free(alias);
		return error;
	}
	alias->hca = original->hca;
	object_init(&alias->object, &alias_type, &alias->hca->objects, original->object.number);
	*created = alias;
	return 0;
}

int pd_destroy(struct pd *pd)
{
	if (object_has_children(&pd->object))
		return -EBUSY;
	pd->hca->count.pd -= !pd->in_original.target;
	object_release(&pd->in_original);
	object_destroy(&pd->object);
	return 0;
}

int region_check(const struct device_info *info, const struct region *region)
{
	const struct device_limits *limits = &info->limits;
	uint32_t access = region->access;
	/* An implicit region is the whole address space, with whatever is mapped there. */
	bool implicit =
		(access & IBV_ACCESS_ON_DEMAND) && !region->address && region->length == SIZE_MAX;

	if (((access & IBV_ACCESS_ON_DEMAND) && LACKS(info, ON_DEMAND_PAGING)) ||
	    (implicit && LACKS(info, IMPLICIT_PAGING)))
		return -EOPNOTSUPP;
	if (access & ~REGION_ACCESS)
		return refusal(-EINVAL, "0x%x is no access flag", access & ~REGION_ACCESS);
	if ((access & ACCESS_REMOTE_WRITES) && !(access & IBV_ACCESS_LOCAL_WRITE))
		return refusal(-EINVAL, "REMOTE_WRITE and REMOTE_ATOMIC need LOCAL_WRITE too");
	if (implicit)
		return region->iova || (access & IBV_ACCESS_HUGETLB)
			       ? refusal(-EINVAL,
					 "an implicit region has no iova and no huge pages")
			       : 0;
	/* A card translates whole pages, so it cannot shift an address within one. */
	if ((region->address ^ region->iova) % SMALLEST_PAGE)
		return refusal(-EINVAL, "the iova and the address lie differently within a page");
	/* Linux refuses a region that touches no page. */
	if (!region->length && region->address % SMALLEST_PAGE == 0)
		return refusal(-EINVAL, "the length is 0");
	if (region->length > limits->max_mr_size || region->length > UINT64_MAX - region->address)
		return refusal(-EINVAL, "the length is more than the adapter's max_mr_size");
	return 0;
}

static uint64_t pinned_by(const struct region *region)
{
	if (region->access & (ACCESS_ON_DEVICE | IBV_ACCESS_ON_DEMAND))
		return 0;
	return align_up(region->address % SMALLEST_PAGE + region->length, SMALLEST_PAGE);
}

/* `old` is the region that it replaces, or NULL. */
static int check_memlock(const struct hca *hca, const struct region *region, const struct mr *old)
{
	uint64_t others = hca->pinned_bytes - (old ? old->pinned_bytes : 0);

	if (pinned_by(region) <= hca->info.limits.memlock - others)
		return 0;
	return refusal(-ENOMEM,
		       "it takes %" PRIu64 " bytes of pages, %" PRIu64
		       " are registered, and memlock is %" PRIu64,
		       pinned_by(region), others, hca->info.limits.memlock);
}

static void open_region(struct mr *mr, const struct region *region)
{
	mr->hca->pinned_bytes += pinned_by(region) - mr->pinned_bytes;
	mr->pinned_bytes = pinned_by(region);
	mr->region = *region;
	if (region->access & IBV_ACCESS_ZERO_BASED)
		mr->region.iova = 0;
	key_open(mr->hca, mr->key,
		 &(struct key_grant){ .pd = mr->in_pd.target->number,
				      .access = region->access | ACCESS_LOCAL,
				      .iova = mr->region.iova,
				      .length = region->length,
				      .address = region->address });
}

int mr_create(struct pd *pd, const struct region *region, struct mr **created)
{
	struct hca *hca = pd->hca;
	struct mr *mr;
	int error = region_check(&hca->info, region);

	if (error)
		return error;
	if (HCA_IS_OUT_OF(hca, mr) || check_memlock(hca, region, NULL) ||
	    !(mr = calloc(1, sizeof *mr)))
		return -ENOMEM;
	error = object_attach(&mr->in_pd, &pd->object, &mr->object, "domain");
	if (error) {
		free(mr);
		return error;
	}
	object_init(&mr->object, &mr_type, &hca->objects, ++hca->last_number);
	mr->hca = hca;
	mr->key = key_allocate(hca, &mr->object);
	open_region(mr, region);
	hca->count.mr++;
	*created = mr;
	return 0;
}

int mr_change(struct mr *mr, struct pd *pd, const struct region *region)
{
	int error = region_check(&mr->hca->info, region);

	if (!error && mr->on_device_memory.target)
		error = refusal(-EOPNOTSUPP, "a region of device memory cannot be changed");
	if (!error && object_has_children(&mr->object))
		error = -EBUSY;
	if (!error)
		error = check_memlock(mr->hca, region, mr);
	if (!error)
		error = object_reattach(&mr->in_pd, &pd->object);
	if (error)
		return error;
	key_close(mr->hca, mr->key);
	open_region(mr, region);
	return 0;
}

int mr_destroy(struct mr *mr)
{
	if (object_has_children(&mr->object))
		return -EBUSY;
	key_close(mr->hca, mr->key);
	key_free(mr->hca, mr->key);
	mr->hca->count.mr--;
	mr->hca->pinned_bytes -= mr->pinned_bytes;
	object_release(&mr->on_device_memory);
	object_release(&mr->in_pd);
	object_destroy(&mr->object);
	return 0;
}

struct mr *mr_find(const struct hca *hca, uint32_t key)
{
	struct object *owner = key_owner(hca, key);
	struct mr *mr;

	if (!owner || owner->type != &mr_type)
		return NULL;
	mr = container_of(owner, struct mr, object);
	return mr->key == key ? mr : NULL;
}
