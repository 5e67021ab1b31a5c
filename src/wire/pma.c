#include "wire/pma.h"

#define F(member, bits) FIELD(class_port_info, member, bits)
LAYOUT(class_port_info, 8, F(base_version, 8), F(class_version, 8), F(capabilities, 16),
       F(more_capabilities, 27), F(response_time, 5));
#undef F

#define F(member, bits) FIELD(port_counters, member, bits)
LAYOUT(port_counters, 40, RESERVED(8), F(port, 8), F(select, 16), RESERVED(24), F(link_downed, 8),
       RESERVED(128), F(traffic[0], 32), F(traffic[1], 32), F(traffic[2], 32), F(traffic[3], 32));
#undef F

#define F(member, bits) FIELD(wide_counters, member, bits)
LAYOUT(wide_counters, 40, RESERVED(8), F(port, 8), F(select, 16), RESERVED(32), F(traffic[0], 64),
       F(traffic[1], 64), F(traffic[2], 64), F(traffic[3], 64));
#undef F
