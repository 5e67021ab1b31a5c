/* The SA: finds the records that a request asks for, and answers with one of them or a table. */
#include <errno.h>
#include <stdlib.h>

#include "subnet/manager/state.h"
#include "wire/pma.h"
#include "wire/rmpp.h"

enum { WORD_SIZE = 8, RESPONSE_TIME = 16 };

static size_t stride_of(const struct query *query)
{
	return query->layout ? align_up(query->layout->size, WORD_SIZE) : 0;
}

/* The answer always has room for a whole MAD. */
static bool make_room(struct query *query, size_t size)
{
	size_t room = MAX_OF(2 * size, MAD_SIZE);
	uint8_t *grown;

	if (size <= query->room)
		return true;
	grown = realloc(query->answer, room);
	if (!grown)
		return false;
	memset(grown + query->room, 0, room - query->room);
	query->answer = grown;
	query->room = room;
	return true;
}

void query_offer(struct query *query, const void *record)
{
	size_t stride = stride_of(query), at = SA_DATA_OFFSET + query->count * stride;
	uint8_t bytes[SA_DATA_SIZE];

	layout_encode(query->layout, record, bytes);
	if (!layout_matches(query->layout, bytes, query->record, query->compared))
		return;
	if (!make_room(query, at + stride)) {
		query->overflowed = true;
		return;
	}
	memcpy(query->answer + at, bytes, query->layout->size);
	query->count++;
}

static uint16_t describe_class(struct query *query)
{
	enum { HAS_MULTICAST = 1 << 9, MATCHES_CAPABILITIES = 1 << 13 };
	enum { HAS_SEND_ONLY_FULL_MEMBERS = 1 << 12 };

	query->compared = 0;
	query_offer(query,
		    &(struct class_port_info){ .base_version = MAD_BASE_VERSION,
					       .class_version = SA_CLASS_VERSION,
					       .capabilities = HAS_MULTICAST | MATCHES_CAPABILITIES,
					       .more_capabilities = HAS_SEND_ONLY_FULL_MEMBERS,
					       .response_time = RESPONSE_TIME });
	return 0;
}

/* Of these the subnet has none: it takes no services or subscriptions, and has one data lane. */
static uint16_t find_none(struct query *query)
{
	(void)query;
	return 0;
}

static const struct kind {
	enum sa_attribute attribute;
	const struct layout *layout;
	uint16_t (*find)(struct query *query);
} kinds[] = {
	{ SA_PATH_RECORD, &path_record_layout, find_paths },
	{ SA_MEMBER_RECORD, &member_record_layout, find_members },
	{ SA_CLASS_PORT_INFO, &class_port_info_layout, describe_class },
	{ SA_NODE_RECORD, &node_record_layout, find_nodes },
	{ SA_PORT_INFO_RECORD, &port_record_layout, find_ports },
	{ SA_SWITCH_INFO_RECORD, &switch_record_layout, find_switches },
	{ SA_SM_INFO_RECORD, &sm_record_layout, find_managers },
	{ SA_LINK_RECORD, &link_record_layout, find_links },
	{ SA_GUID_INFO_RECORD, &guid_record_layout, find_guids },
	{ SA_PKEY_TABLE_RECORD, &pkey_record_layout, find_pkeys },
	{ SA_UNICAST_TABLE_RECORD, &unicast_record_layout, find_unicast_blocks },
	{ SA_MULTICAST_TABLE_RECORD, &multicast_record_layout, find_multicast_blocks },
	{ SA_SERVICE_RECORD, NULL, find_none },
	{ SA_INFORM_INFO_RECORD, NULL, find_none },
	{ SA_VL_ARBITRATION_RECORD, NULL, find_none },
};

static uint16_t perform(struct query *query)
{
	const struct kind *kind = kinds;
	uint8_t method = query->header.method;
	bool reads = method == MAD_METHOD_GET || method == MAD_METHOD_GET_TABLE;
	uint16_t status;

	if (!reads && method != MAD_METHOD_SET && method != MAD_METHOD_DELETE)
		return MAD_STATUS_BAD_METHOD;
	while (kind->attribute != query->header.attribute)
		if (++kind == kinds + ARRAY_SIZE(kinds))
			return MAD_STATUS_BAD_ATTRIBUTE;
	if (!reads && kind->attribute != SA_MEMBER_RECORD)
		return MAD_STATUS_BAD_ATTRIBUTE;
	if (query->asker == SUBNET_NO_PORT)
		return SA_STATUS_INVALID;
	query->layout = kind->layout;
	if (reads)
		status = kind->find(query);
	else
		status = method == MAD_METHOD_SET ? group_join(query) : group_leave(query);
	if (query->overflowed)
		return SA_STATUS_NO_RESOURCES;
	if (status || method == MAD_METHOD_GET_TABLE || query->count == 1)
		return status;
	return query->count ? SA_STATUS_TOO_MANY_RECORDS : SA_STATUS_NO_RECORDS;
}

static int respond(struct query *query, const struct mad_message *request, uint16_t status)
{
	bool is_table = query->header.method == MAD_METHOD_GET_TABLE && !status;
	struct mad_header header = query->header;
	size_t stride = stride_of(query);

	header.method = mad_response_method(header.method);
	header.status = status;
	mad_header_encode(&header, query->answer);
	rmpp_header_encode(&(struct rmpp_header){ .active = is_table },
			   query->answer + MAD_HEADER_SIZE);
	sa_header_encode(&(struct sa_header){ .record_words = (uint16_t)(stride / WORD_SIZE),
					      .components = query->sa.components },
			 query->answer + SA_HEADER_OFFSET);
	if (status)
		memcpy(query->answer + SA_DATA_OFFSET, query->record, SA_DATA_SIZE);
	return mad_agent_send(
		&query->manager->sa,
		&(struct mad_message){ .address = request->address,
				       .owner = request->owner,
				       .bytes = query->answer,
				       .size = is_table ? SA_DATA_OFFSET + query->count * stride
							: MAD_SIZE });
}

void sa_receive(struct mad_agent *agent, const struct mad_message *message)
{
	struct manager *manager = container_of(agent, struct manager, sa);
	uint8_t mad[MAD_SIZE] = { 0 };

	memcpy(mad, message->bytes, MIN_OF(message->size, sizeof mad));

	struct query query = { .manager = manager,
			       .header = mad_header_decode(mad),
			       .sa = sa_header_decode(mad + SA_HEADER_OFFSET),
			       .record = mad + SA_DATA_OFFSET,
			       .asker = port_with_lid(manager, message->address.lid) };

	query.compared = query.sa.components;
	if (!make_room(&query, SA_DATA_OFFSET))
		return;
	/* Any other failure means that the same request is being answered already. */
	if (respond(&query, message, perform(&query)) == -ENOMEM)
		respond(&query, message, SA_STATUS_NO_RESOURCES);
	free(query.answer);
}
