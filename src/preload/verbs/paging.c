/* Advice for on-demand regions. The transport brings their pages in as it needs them. */
#include "base/mappings.h"
#include "preload/verbs/face.h"

/* Sets `address` to where the entry lies in this process. */
static int locate(struct face_pd *pd, const struct ibv_sge *sge, bool for_writing,
		  uint64_t *address)
{
	const struct mr *mr = mr_find(pd->pd->hca, sge->lkey);

	if (!mr)
		return refusal(-ENOENT, "no region has lkey 0x%x", sge->lkey);
	if (!(mr->region.access & IBV_ACCESS_ON_DEMAND))
		return refusal(-EINVAL, "the region was not registered with IBV_ACCESS_ON_DEMAND");
	if (mr->in_pd.target->number != pd->pd->object.number)
		return refusal(-EPERM, "the region is in another PD");
	if (for_writing && !(mr->region.access & IBV_ACCESS_LOCAL_WRITE))
		return refusal(-EPERM, "the region lacks IBV_ACCESS_LOCAL_WRITE");
	if (!range_within(sge->addr, sge->length, mr->region.iova, mr->region.length))
		return refusal(-EFAULT, "the range is not all in the region");
	*address = mr->region.address + (sge->addr - mr->region.iova);
	return 0;
}

static int advise(struct face_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		  const struct ibv_sge *sge)
{
	bool for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	uint64_t address = 0;

	adapter_enter(pd->handle.adapter);

	int error = locate(pd, sge, for_writing, &address);

	adapter_leave(pd->handle.adapter);
	/* Pages that are there already need nothing: we use the process's own page tables. */
	if (error || !sge->length || advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return error;
	error = mappings_populate(address, sge->length, for_writing);
	/* Without the flag a card works in the background, and has nobody to tell. */
	return flags & IBV_ADVISE_MR_FLAG_FLUSH ? error : 0;
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sg_list, uint32_t num_sge)
{
	int error = 0;

	if (LACKS(device_info_of(pd->context->device), ON_DEMAND_PAGING))
		error = -EOPNOTSUPP;
	else if ((unsigned)advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		error = refusal(-EOPNOTSUPP, "%u is no kind of advice", advice);
	else if (!num_sge || (flags & ~(uint32_t)IBV_ADVISE_MR_FLAG_FLUSH))
		error = refusal(-EINVAL, "the list is empty, or a flag is unknown");
	for (uint32_t i = 0; !error && i < num_sge; i++)
		error = advise(face_pd_of(pd), advice, flags, &sg_list[i]);
	return verb_result(error);
}

void paging_set_ops(struct verbs_context *verbs)
{
	verbs->advise_mr = advise_mr;
}
