#include "wire/sa.h"

LAYOUT(sa_header, 20, FIELD(sa_header, sm_key, 64), FIELD(sa_header, record_words, 16),
       RESERVED(16), FIELD(sa_header, components, 64));

#define F(member, bits) FIELD(path_record, member, bits)
LAYOUT(path_record, 64, F(service_id_high, 32), F(service_id_low, 32), F(dgid, 128), F(sgid, 128),
       F(dlid, 16), F(slid, 16), F(raw_traffic, 1), RESERVED(3), F(flow_label, 20), F(hop_limit, 8),
       F(traffic_class, 8), F(reversible, 1), F(count, 7), F(pkey, 16), F(qos_class, 12), F(sl, 4),
       F(mtu.selector, 2), F(mtu.value, 6), F(rate.selector, 2), F(rate.value, 6),
       F(lifetime.selector, 2), F(lifetime.value, 6), F(preference, 8), RESERVED(48));
#undef F

#define F(member, bits) FIELD(member_record, member, bits)
LAYOUT(member_record, 52, F(mgid, 128), F(port_gid, 128), F(qkey, 32), F(mlid, 16),
       F(mtu.selector, 2), F(mtu.value, 6), F(traffic_class, 8), F(pkey, 16), F(rate.selector, 2),
       F(rate.value, 6), F(lifetime.selector, 2), F(lifetime.value, 6), F(sl, 4), F(flow_label, 20),
       F(hop_limit, 8), F(scope, 4), F(join_state, 4), F(proxy, 1), RESERVED(23));
#undef F

void sa_request_start(uint8_t mad[MAD_SIZE], enum mad_method method, enum sa_attribute attribute,
		      uint64_t tid, uint64_t components)
{
	memset(mad, 0, MAD_SIZE);
	mad_header_encode(&(struct mad_header){ .base_version = MAD_BASE_VERSION,
						.mgmt_class = MAD_CLASS_SA,
						.class_version = SA_CLASS_VERSION,
						.method = method,
						.tid = tid,
						.attribute = attribute },
			  mad);
	sa_header_encode(&(struct sa_header){ .components = components }, mad + SA_HEADER_OFFSET);
}
