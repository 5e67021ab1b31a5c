#include "wire/smp.h"

#define F(member, bits) FIELD(smp, member, bits)
LAYOUT(smp, MAD_SIZE, F(base_version, 8), F(mgmt_class, 8), F(class_version, 8), F(method, 8),
       F(returning, 1), F(status, 15), F(hop_pointer, 8), F(hop_count, 8), F(tid, 64),
       F(attribute, 16), RESERVED(16), F(modifier, 32), F(m_key, 64), F(dr_slid, 16),
       F(dr_dlid, 16), RESERVED(224), F(data, 512), F(path, 512), F(return_path, 512));
#undef F

#define F(member, bits) FIELD(node_info, member, bits)
LAYOUT(node_info, 40, NODE_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(port_info, member, bits)
LAYOUT(port_info, 64, PORT_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(switch_info, member, bits)
LAYOUT(switch_info, 20, SWITCH_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(sm_info, member, bits)
LAYOUT(sm_info, 21, SM_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(notice, member, bits)
LAYOUT(notice, 20, F(is_generic, 1), F(type, 7), F(producer, 24), F(trap, 16), F(issuer_lid, 16),
       RESERVED(16), F(switch_lid, 16), F(port_lid, 16), RESERVED(16), F(capabilities, 32));
#undef F
