/*
 * Prints the optional features that the device lacks. It fails if one is reported but refused, or
 * works without being reported.
 */
#include "side.h"

#include <fcntl.h>
#include <stdio.h>

static bool disagrees;

static void compare(const char *name, bool reported, bool works)
{
	if (!works)
		puts(name);
	if (reported != works)
		fprintf(stderr, "%s is %s\n", name,
			reported ? "reported but refused" : "not reported, but works");
	disagrees |= reported != works;
}

static bool creates_qp(struct ibv_pd *pd, enum ibv_qp_type type, uint64_t operations)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex attr = { .send_cq = cq,
					    .recv_cq = cq,
					    .qp_type = type,
					    .comp_mask = IBV_QP_INIT_ATTR_PD |
							 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .pd = pd,
					    .send_ops_flags = operations };

	return ibv_create_qp_ex(pd->context, &attr);
}

int main(void)
{
	struct ibv_context *context = open_device();
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_device_attr_ex device;

	if (!pd || ibv_query_device_ex(context, NULL, &device))
		return 2;

	unsigned flags = device.orig_attr.device_cap_flags;
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					     O_CREAT };
	struct ibv_cq_init_attr_ex stamped = { .cqe = 1,
					       .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };

	compare("atomics", device.orig_attr.atomic_cap != IBV_ATOMIC_NONE,
		creates_qp(pd, IBV_QPT_RC, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD));
	compare("windows", flags & IBV_DEVICE_MEM_WINDOW, ibv_alloc_mw(pd, IBV_MW_TYPE_2));
	compare("srq_resize", flags & IBV_DEVICE_SRQ_RESIZE,
		!ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = 2 }, IBV_SRQ_MAX_WR));
	compare("xrc", flags & IBV_DEVICE_XRC, ibv_open_xrcd(context, &domain));
	compare("xrc", flags & IBV_DEVICE_XRC,
		creates_qp(pd, IBV_QPT_XRC_SEND, IBV_QP_EX_WITH_SEND));
	compare("odp", device.odp_caps.general_caps & IBV_ODP_SUPPORT,
		ibv_reg_mr(pd, &device, 1, IBV_ACCESS_ON_DEMAND));
	compare("implicit_odp", device.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT,
		ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND));
	compare("device_memory", device.max_dm_size,
		ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = 4 }));
	compare("timestamps", device.completion_timestamp_mask,
		ibv_create_cq_ex(context, &stamped));
	/* No field reports these. A device has both kinds of domain, or neither. */
	compare("parent_domains", ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 }),
		ibv_alloc_parent_domain(context,
					&(struct ibv_parent_domain_init_attr){ .pd = pd }));
	return ibv_close_device(context) || disagrees;
}
