/* Subnet administration: its header, paths and multicast members (IBTA volume 1, 15.2). */
#pragma once

#include "base/gid.h"
#include "wire/layout.h"
#include "wire/mad.h"

enum {
	SA_CLASS_VERSION = 2,
	SA_HEADER_OFFSET = 36, /* after the RMPP header */
	SA_DATA_OFFSET = 56,
	SA_DATA_SIZE = MAD_SIZE - SA_DATA_OFFSET,
	SA_MGID_SIGNATURE = 0xa01b, /* bytes 2 and 3 of a group that the SA has named */
};

enum sa_attribute {
	SA_CLASS_PORT_INFO = 0x01,
	SA_NOTICE = 0x02,
	SA_INFORM_INFO = 0x03,
	SA_NODE_RECORD = 0x11,
	SA_PORT_INFO_RECORD = 0x12,
	SA_SL_TO_VL_RECORD = 0x13,
	SA_SWITCH_INFO_RECORD = 0x14,
	SA_UNICAST_TABLE_RECORD = 0x15,
	SA_MULTICAST_TABLE_RECORD = 0x17,
	SA_SM_INFO_RECORD = 0x18,
	SA_LINK_RECORD = 0x20,
	SA_GUID_INFO_RECORD = 0x30,
	SA_SERVICE_RECORD = 0x31,
	SA_PKEY_TABLE_RECORD = 0x33,
	SA_PATH_RECORD = 0x35,
	SA_VL_ARBITRATION_RECORD = 0x36,
	SA_MEMBER_RECORD = 0x38,
	SA_INFORM_INFO_RECORD = 0xf3,
};

enum sa_status {
	SA_STATUS_NO_RESOURCES = 0x100,
	SA_STATUS_INVALID = 0x200,
	SA_STATUS_NO_RECORDS = 0x300,
	SA_STATUS_TOO_MANY_RECORDS = 0x400,
	SA_STATUS_INVALID_GID = 0x500,
	SA_STATUS_TOO_FEW_COMPONENTS = 0x600,
};

/* At SA_HEADER_OFFSET. */
struct sa_header {
	uint64_t sm_key;
	uint16_t record_words; /* of 8 bytes, from one record of a table to the next */
	uint64_t components;
};
DECLARE_LAYOUT(sa_header);

enum sa_selector { SA_GREATER, SA_LESS, SA_EXACTLY, SA_BEST };

/* An MTU code, a rate code or a packet lifetime, and how a query means it. */
struct sa_choice {
	uint8_t selector, value;
};

/* `have` and `asked` are in an order in which more is greater, as rate codes are not. */
static inline bool sa_selector_admits(enum sa_selector selector, int have, int asked)
{
	return selector == SA_GREATER ? have > asked
	       : selector == SA_LESS  ? have < asked
				      : selector != SA_EXACTLY || have == asked;
}

enum path_component {
	PATH_SERVICE_ID = 3 << 0,
	PATH_DGID = 1 << 2,
	PATH_SGID = 1 << 3,
	PATH_DLID = 1 << 4,
	PATH_SLID = 1 << 5,
	PATH_RAW_TRAFFIC = 1 << 6,
	PATH_FLOW_LABEL = 1 << 8,
	PATH_HOP_LIMIT = 1 << 9,
	PATH_TRAFFIC_CLASS = 1 << 10,
	PATH_REVERSIBLE = 1 << 11,
	PATH_COUNT = 1 << 12,
	PATH_PKEY = 1 << 13,
	PATH_QOS_CLASS = 1 << 14,
	PATH_SL = 1 << 15,
	PATH_MTU_SELECTOR = 1 << 16,
	PATH_MTU = 1 << 17,
	PATH_RATE_SELECTOR = 1 << 18,
	PATH_RATE = 1 << 19,
	PATH_LIFETIME_SELECTOR = 1 << 20,
	PATH_LIFETIME = 1 << 21,
};

struct path_record {
	uint32_t service_id_high, service_id_low; /* a component each */
	struct gid dgid, sgid;
	uint16_t dlid, slid;
	bool raw_traffic;
	uint32_t flow_label;
	uint8_t hop_limit, traffic_class;
	bool reversible;
	uint8_t count;
	uint16_t pkey, qos_class;
	uint8_t sl;
	struct sa_choice mtu, rate, lifetime;
	uint8_t preference;
};
DECLARE_LAYOUT(path_record);

enum member_component {
	MEMBER_MGID = 1 << 0,
	MEMBER_PORT_GID = 1 << 1,
	MEMBER_QKEY = 1 << 2,
	MEMBER_MLID = 1 << 3,
	MEMBER_MTU_SELECTOR = 1 << 4,
	MEMBER_MTU = 1 << 5,
	MEMBER_TRAFFIC_CLASS = 1 << 6,
	MEMBER_PKEY = 1 << 7,
	MEMBER_RATE_SELECTOR = 1 << 8,
	MEMBER_RATE = 1 << 9,
	MEMBER_LIFETIME_SELECTOR = 1 << 10,
	MEMBER_LIFETIME = 1 << 11,
	MEMBER_SL = 1 << 12,
	MEMBER_FLOW_LABEL = 1 << 13,
	MEMBER_HOP_LIMIT = 1 << 14,
	MEMBER_SCOPE = 1 << 15,
	MEMBER_JOIN_STATE = 1 << 16,
	MEMBER_PROXY = 1 << 17,
};

enum join_state { JOIN_FULL = 1, JOIN_NON_MEMBER = 2, JOIN_SEND_ONLY = 4, JOIN_SEND_ONLY_FULL = 8 };

/* The specification's MCMemberRecord. */
struct member_record {
	struct gid mgid, port_gid;
	uint32_t qkey;
	uint16_t mlid;
	struct sa_choice mtu;
	uint8_t traffic_class;
	uint16_t pkey;
	struct sa_choice rate, lifetime;
	uint8_t sl;
	uint32_t flow_label;
	uint8_t hop_limit, scope, join_state;
	bool proxy;
};
DECLARE_LAYOUT(member_record);

/* Fills `mad` with a request whose record, all zeroes, is then to be encoded at SA_DATA_OFFSET. */
void sa_request_start(uint8_t mad[MAD_SIZE], enum mad_method method, enum sa_attribute attribute,
		      uint64_t tid, uint64_t components);
