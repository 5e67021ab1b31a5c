/* How the optional features show in what a device reports. */
#include "base/os.h"
#include "preload/verbs/face.h"

void features_report(const struct device_info *info, struct ibv_device_attr *attr)
{
	if (device_has(info, FEATURE_ATOMICS))
		attr->atomic_cap = IBV_ATOMIC_HCA;
	if (device_has(info, FEATURE_XRC))
		attr->device_cap_flags |= IBV_DEVICE_XRC;
	if (device_has(info, FEATURE_SRQ_RESIZE))
		attr->device_cap_flags |= IBV_DEVICE_SRQ_RESIZE;
	if (device_has(info, FEATURE_WINDOWS)) {
		attr->device_cap_flags |= IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
		attr->max_mw = (int)info->limits.max_mw;
	}
}

static void report_paging(const struct device_info *info, struct ibv_device_attr_ex *attr)
{
	struct ibv_odp_caps *caps = &attr->odp_caps;
	uint32_t messages = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
	uint32_t reliable = messages | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
			    (device_has(info, FEATURE_ATOMICS) ? IBV_ODP_SUPPORT_ATOMIC : 0);

	caps->general_caps =
		IBV_ODP_SUPPORT |
		(device_has(info, FEATURE_IMPLICIT_PAGING) ? IBV_ODP_SUPPORT_IMPLICIT : 0);
	caps->per_transport_caps.rc_odp_caps = reliable;
	caps->per_transport_caps.uc_odp_caps = messages | IBV_ODP_SUPPORT_WRITE;
	caps->per_transport_caps.ud_odp_caps = messages;
	if (device_has(info, FEATURE_XRC))
		attr->xrc_odp_caps = reliable & ~(uint32_t)IBV_ODP_SUPPORT_RECV;
}

void features_report_extended(const struct device_info *info, struct ibv_device_attr_ex *attr)
{
	if (device_has(info, FEATURE_ON_DEMAND_PAGING))
		report_paging(info, attr);
	if (device_has(info, FEATURE_DEVICE_MEMORY))
		attr->max_dm_size = info->limits.max_dm_size;
	if (device_has(info, FEATURE_TIMESTAMPS)) {
		attr->completion_timestamp_mask = UINT64_MAX;
		/* In kHz: a tick is a nanosecond. */
		attr->hca_core_clock = NS_PER_MS;
	}
}
