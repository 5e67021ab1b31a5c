/* What a device and its port report. The limits are the ones that the transport enforces. */
#include <endian.h>

#include "preload/verbs/face.h"
#include "transport/subnet.h"

/* verbs.h makes the exported name a macro. */
#undef ibv_query_port

enum {
	WIDTH_4X = 2,
	SPEED_EDR = 32,
	/* ibv_query_gid_type() has its own numbers. */
	SYSFS_GID_TYPE_ROCE_V2 = 1,
};

/* Programs built against other headers have longer or shorter structures. */
static void copy_out(void *to, size_t room, const void *from, size_t size)
{
	memset(to, 0, room);
	memcpy(to, from, MIN_OF(room, size));
}

static bool is_iwarp(struct ibv_context *context)
{
	return device_info_of(context->device)->kind == DEVICE_IWARP;
}

static bool is_roce(struct ibv_context *context)
{
	return device_info_of(context->device)->kind == DEVICE_ROCE;
}

/* NULL but on InfiniBand. It is read without the adapter's lock. */
static const struct port_table *subnet_port_of(struct ibv_context *context)
{
	const struct hca *hca = &adapter_behind(context)->hca;

	return hca->subnet ? subnet_own_port(hca) : NULL;
}

static uint16_t pkey_table_length(struct ibv_context *context)
{
	return subnet_port_of(context) ? SUBNET_PKEYS : is_roce(context);
}

static uint16_t pkey_at(struct ibv_context *context, int index)
{
	return subnet_port_of(context) ? subnet_port_of(context)->pkeys[index] : DEVICE_PKEY;
}

static void keep_to_iwarp(struct ibv_device_attr *attr)
{
	attr->device_cap_flags &= ~(IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD |
				    IBV_DEVICE_RC_RNR_NAK_GEN);
	attr->max_sge_rd = 1;
	attr->max_mcast_grp = attr->max_mcast_qp_attach = attr->max_total_mcast_qp_attach = 0;
	attr->max_ah = 0;
	attr->local_ca_ack_delay = 0;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	const struct device_info *info = device_info_of(context->device);
	const struct device_limits *limits = &info->limits;

	if (verb_fault(adapter_behind(context), ibv_query_device))
		return errno;
	*attr = (struct ibv_device_attr){
		.fw_ver = NOHCA_VERSION,
		.node_guid = htobe64(info->guid),
		.sys_image_guid = htobe64(info->guid),
		.max_mr_size = limits->max_mr_size,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = DEVICE_VENDOR_ID,
		.vendor_part_id = DEVICE_PART_ID,
		.device_cap_flags = IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD |
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS,
		.max_qp = (int)limits->max_qp,
		.max_qp_wr = (int)limits->max_qp_wr,
		.max_sge = (int)limits->max_sge,
		.max_sge_rd = (int)MIN_OF(limits->max_sge_rd, limits->max_sge),
		.max_cq = (int)limits->max_cq,
		.max_cqe = (int)limits->max_cqe,
		.max_mr = (int)limits->max_mr,
		.max_pd = (int)limits->max_pd,
		.max_qp_rd_atom = (int)limits->max_qp_rd_atom,
		.max_res_rd_atom = (int)(limits->max_qp_rd_atom * limits->max_qp),
		.max_qp_init_rd_atom = (int)limits->max_qp_init_rd_atom,
		.max_mcast_grp = (int)limits->max_mcast_grp,
		.max_mcast_qp_attach = (int)limits->max_mcast_qp_attach,
		.max_total_mcast_qp_attach =
			(int)(limits->max_mcast_grp * limits->max_mcast_qp_attach),
		.max_ah = (int)limits->max_ah,
		.max_srq = (int)limits->max_srq,
		.max_srq_wr = (int)limits->max_srq_wr,
		.max_srq_sge = (int)limits->max_srq_sge,
		.max_pkeys = pkey_table_length(context),
		.local_ca_ack_delay = DEVICE_ACK_DELAY,
		.phys_port_cnt = 1,
	};
	features_report(info, attr);
	if (is_iwarp(context))
		keep_to_iwarp(attr);
	if (subnet_port_of(context))
		attr->device_cap_flags |= IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_PORT_ACTIVE_EVENT;
	return 0;
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *out, size_t size)
{
	struct ibv_device_attr_ex attr = { .phys_port_cnt_ex = 1 };

	if (input && input->comp_mask)
		return verb_result(refusal(-EINVAL, "comp_mask must be 0"));
	if (ibv_query_device(context, &attr.orig_attr))
		return errno;
	attr.device_cap_flags_ex = attr.orig_attr.device_cap_flags;
	features_report_extended(device_info_of(context->device), &attr);
	copy_out(out, size, &attr, sizeof attr);
	return 0;
}

static void describe_subnet_port(const struct port_table *port, struct ibv_port_attr *attr)
{
	attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
	attr->state = port->state;
	attr->phys_state = port->physical_state;
	attr->port_cap_flags = port->capabilities;
	attr->active_mtu = MIN_OF(attr->active_mtu, port->mtu_code);
	attr->lid = port->lid;
	attr->lmc = port->lmc;
	attr->sm_lid = port->sm_lid;
	attr->sm_sl = port->sm_sl;
	attr->subnet_timeout = port->subnet_timeout;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *out,
		      size_t size)
{
	struct adapter *adapter = adapter_behind(context);
	const struct device_info *info = &adapter->hca.info;
	struct ibv_port_attr attr = {
		.gid_tbl_len = (int)device_gid_table_length(device_info_of(context->device)),
		.port_cap_flags = IBV_PORT_CM_SUP | (is_roce(context) ? IBV_PORT_IP_BASED_GIDS : 0),
		.pkey_tbl_len = pkey_table_length(context),
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.flags = is_roce(context) ? IBV_QPF_GRH_REQUIRED : 0,
	};

	if (verb_fault(adapter, ibv_query_port))
		return errno;
	if (port != DEVICE_PORT)
		return verb_result(no_such_port(port));
	adapter_enter(adapter);
	attr.state = info->port_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
	attr.phys_state = info->port_down ? PHYSICAL_DISABLED : PHYSICAL_LINK_UP;
	attr.max_mtu = mtu_code_of(info->limits.max_mtu);
	attr.active_mtu = info->mtu_code;
	attr.max_msg_sz = info->limits.max_msg_sz;
	attr.qkey_viol_cntr = (uint32_t)hca_counters(&adapter->hca)->dropped_bad_qkey;
	attr.bad_pkey_cntr = (uint32_t)hca_counters(&adapter->hca)->dropped_bad_pkey;
	adapter_leave(adapter);
	if (subnet_port_of(context))
		describe_subnet_port(subnet_port_of(context), &attr);
	copy_out(out, size, &attr, sizeof attr);
	return 0;
}

/* The oldest programs call this, with a structure that ends at `flags`. */
EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port_num,
			  struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
			  offsetof(struct ibv_port_attr, port_cap_flags2));
}

static struct ibv_gid_entry entry_of(struct ibv_context *context, const struct device_gid *found,
				     uint32_t index)
{
	struct ibv_gid_entry entry = { .gid_index = index,
				       .port_num = DEVICE_PORT,
				       .gid_type = is_roce(context) ? IBV_GID_TYPE_ROCE_V2
								    : IBV_GID_TYPE_IB,
				       .ndev_ifindex = found->ifindex };

	memcpy(&entry.gid, &found->gid, sizeof entry.gid);
	return entry;
}

/* The table follows the node's interface, so it is copied whole, as it is at one moment. */
static void copy_gids(struct ibv_context *context, struct device_gid gids[DEVICE_MAX_GIDS])
{
	struct adapter *adapter = adapter_behind(context);

	adapter_enter(adapter);
	device_shown_gids(&adapter->hca.info, gids);
	adapter_leave(adapter);
}

/* Gives -ENODATA for an empty entry. */
static int find_gid(struct ibv_context *context, uint32_t port, uint32_t index,
		    struct ibv_gid_entry *entry)
{
	struct device_gid gids[DEVICE_MAX_GIDS];

	if (port != DEVICE_PORT)
		return no_such_port(port);
	if (index >= device_gid_table_length(device_info_of(context->device)))
		return refusal(-EINVAL, "index %d lies outside the GID table", (int)index);
	copy_gids(context, gids);
	*entry = entry_of(context, &gids[index], index);
	return gid_is_zero(&gids[index].gid) ? -ENODATA : 0;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index,
			 union ibv_gid *gid)
{
	struct ibv_gid_entry entry;

	if (find_gid(context, port_num, (uint32_t)index, &entry) == -EINVAL)
		return verb_status(-EINVAL);
	*gid = entry.gid;
	return 0;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
			     struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	struct ibv_gid_entry found;
	int error = flags || entry_size < sizeof found
			    ? refusal(-EINVAL, "flags must be 0, and the entry whole")
			    : find_gid(context, port_num, gid_index, &found);

	if (!error)
		copy_out(entry, entry_size, &found, sizeof found);
	return verb_result(error);
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
				    size_t max_entries, uint32_t flags, size_t entry_size)
{
	struct device_gid gids[DEVICE_MAX_GIDS];
	size_t count = 0;

	if (flags || entry_size < sizeof *entries)
		return -verb_result(refusal(-EINVAL, "flags must be 0, and the entries whole"));
	copy_gids(context, gids);
	for (uint32_t i = 0; i < DEVICE_MAX_GIDS; i++) {
		struct ibv_gid_entry entry = entry_of(context, &gids[i], i);

		if (gid_is_zero(&gids[i].gid))
			continue;
		if (count == max_entries)
			return -verb_result(
				refusal(-EINVAL, "the port has more than %zu GIDs", max_entries));
		copy_out((char *)entries + count++ * entry_size, entry_size, &entry, sizeof entry);
	}
	return (ssize_t)count;
}

/* Private, but ibv_devinfo and pyverbs call it. */
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index,
			      unsigned *type);

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index,
		       unsigned *type)
{
	struct ibv_gid_entry entry;
	int error = find_gid(context, port_num, index, &entry);

	*type = error || !is_roce(context) ? 0 : SYSFS_GID_TYPE_ROCE_V2;
	return verb_status(error == -ENODATA ? 0 : error);
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	if (port_num != DEVICE_PORT)
		return verb_status(no_such_port(port_num));
	if (index < 0 || index >= pkey_table_length(context))
		return verb_status(
			refusal(-EINVAL, "index %d lies outside the P_Key table", index));
	*pkey = htobe16(pkey_at(context, index));
	return 0;
}

EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	if (port_num != DEVICE_PORT)
		return verb_status(no_such_port(port_num));
	if (is_iwarp(context))
		return verb_status(refusal(-EINVAL, "iWARP has no P_Keys"));
	for (int i = 0; i < pkey_table_length(context); i++)
		if (pkey == htobe16(pkey_at(context, i)))
			return i;
	return verb_status(refusal(-ENOENT, "the port has no P_Key 0x%04x", be16toh(pkey)));
}

void query_set_ops(struct verbs_context *verbs)
{
	verbs->query_device_ex = query_device_ex;
	verbs->query_port = query_port;
	verbs->context.ops._compat_query_device = ibv_query_device;
	verbs->context.ops._compat_query_port = ibv_query_port;
}
