#include "base/device_info.h"

#include <endian.h>
#include <errno.h>
#include <net/ethernet.h>

const struct device_limits device_limits_max = {
	.max_mr_size = UINT64_MAX,
	.memlock = UINT64_MAX,
	.max_mtu = 4096,
	.active_mtu = 4096,
	/* There are no interrupts to spread, but programs pick a vector for each thread. */
	.num_comp_vectors = 64,
	.max_msg_sz = UINT32_C(1) << 30,
	.max_qp = QPN_INDEXES,
	.max_qp_wr = 32768,
	.max_sge = 32,
	.max_sge_rd = 32,
	.max_inline_data = 1024,
	.max_qp_rd_atom = 16,
	/* perftest asks for as many as its peer takes, and rxe takes 128. They cost nothing. */
	.max_qp_init_rd_atom = 128,
	.max_cq = 65536,
	.max_cqe = 4194303,
	.max_pd = 65536,
	.max_mr = 196608,
	.max_mw = 65536,
	.max_ah = 1048576,
	.max_srq = 32768,
	.max_srq_wr = 32768,
	.max_srq_sge = 32,
	.max_mcast_grp = 1024,
	.max_mcast_qp_attach = 256,
	.max_dm_size = 256 * 1024,
	.features = FEATURES_ALL,
};

int device_gid_index(const struct device_info *info, const struct gid *gid)
{
	for (int i = 0; i < info->gid_count; i++)
		if (gid_equal(&info->gids[i].gid, gid))
			return gid_is_zero(gid) ? -ENOENT : i;
	return -ENOENT;
}

void device_shown_gids(const struct device_info *info, struct device_gid gids[DEVICE_MAX_GIDS])
{
	uint64_t guid = htobe64(info->guid);

	if (info->kind != DEVICE_IWARP) {
		memcpy(gids, info->gids, sizeof info->gids);
		return;
	}
	memset(gids, 0, sizeof info->gids);
	memcpy(gids->gid.raw, &guid, ETH_ALEN);
	gids->ifindex = info->gids->ifindex;
}

void device_take_port_gid(struct device_info *info, struct gid gid)
{
	memset(info->gids, 0, sizeof info->gids);
	info->gids[0].gid = gid;
	info->gid_count = 1;
}
