#include "wire/sa_records.h"

#define F(member, bits) FIELD(node_record, info.member, bits)
LAYOUT(node_record, 108, FIELD(node_record, lid, 16), RESERVED(16), NODE_INFO_FIELDS(F),
       FIELD(node_record, description, 512));
#undef F

#define F(member, bits) FIELD(port_record, info.member, bits)
LAYOUT(port_record, 68, FIELD(port_record, lid, 16), FIELD(port_record, port, 8), RESERVED(8),
       PORT_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(switch_record, info.member, bits)
LAYOUT(switch_record, 24, FIELD(switch_record, lid, 16), RESERVED(16), SWITCH_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(sm_record, info.member, bits)
LAYOUT(sm_record, 25, FIELD(sm_record, lid, 16), RESERVED(16), SM_INFO_FIELDS(F));
#undef F

#define F(member, bits) FIELD(link_record, member, bits)
LAYOUT(link_record, 6, F(from_lid, 16), F(from_port, 8), F(to_port, 8), F(to_lid, 16));
#undef F

#define F(member, bits) FIELD(block_record, member, bits)
LAYOUT(unicast_record, 72, F(lid, 16), F(block, 16), RESERVED(32), F(data, 512));
LAYOUT(multicast_record, 72, F(lid, 16), F(position, 4), RESERVED(3), F(block, 9), RESERVED(32),
       F(data, 512));
LAYOUT(pkey_record, 72, F(lid, 16), F(block, 16), F(port, 8), RESERVED(24), F(data, 512));
LAYOUT(guid_record, 72, F(lid, 16), F(block, 8), RESERVED(8), RESERVED(32), F(data, 512));
#undef F
