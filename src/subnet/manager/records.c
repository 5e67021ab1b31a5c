/* The records that say what the manager has found and set. */
#include "subnet/manager/state.h"
#include "wire/cursor.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name
#define for_each_ready(number, query)                                                              \
	for (unsigned number = 0; number < SUBNET_PORTS; number++)                                 \
		if ((query)->manager->ports[number].ready)
// NOLINTEND(bugprone-macro-parentheses)

static uint8_t own_port_at(unsigned number)
{
	return number ? ADAPTER_PORT : 0;
}

uint16_t find_nodes(struct query *query)
{
	for_each_ready(number, query) {
		const struct known_port *port = &query->manager->ports[number];
		struct node_record record = { .lid = lid_at(number), .info = port->node };

		memcpy(record.description, port->description, sizeof record.description);
		query_offer(query, &record);
	}
	return 0;
}

static void offer_port(struct query *query, uint32_t needed, struct port_record record)
{
	record.info.m_key = 0;
	if ((record.info.capabilities & needed) == needed)
		query_offer(query, &record);
}

uint16_t find_ports(struct query *query)
{
	const struct known_port *ports = query->manager->ports;
	uint32_t needed = 0;

	if (query->header.modifier & PORT_RECORD_AT_LEAST &&
	    query->compared & PORT_RECORD_CAPABILITIES) {
		needed = port_record_decode(query->record).info.capabilities;
		query->compared &= ~(uint64_t)PORT_RECORD_CAPABILITIES;
	}
	for_each_ready(number, query)
		offer_port(query, needed,
			   (struct port_record){ lid_at(number), own_port_at(number),
						 ports[number].own });
	for (unsigned number = 1; number <= ports[0].node.port_count; number++)
		offer_port(
			query, needed,
			(struct port_record){ MANAGER_LID, (uint8_t)number, ports[number].facing });
	return 0;
}

uint16_t find_switches(struct query *query)
{
	query_offer(query, &(struct switch_record){ MANAGER_LID, query->manager->switch_info });
	return 0;
}

uint16_t find_managers(struct query *query)
{
	query_offer(query, &(struct sm_record){ MANAGER_LID, manager_info(query->manager) });
	return 0;
}

uint16_t find_links(struct query *query)
{
	for_each_ready(number, query) {
		if (!number)
			continue;
		query_offer(query, &(struct link_record){ MANAGER_LID, (uint8_t)number,
							  ADAPTER_PORT, lid_at(number) });
		query_offer(query, &(struct link_record){ lid_at(number), ADAPTER_PORT,
							  (uint8_t)number, MANAGER_LID });
	}
	return 0;
}

uint16_t find_guids(struct query *query)
{
	for_each_ready(number, query) {
		struct block_record record = { .lid = lid_at(number) };
		struct writer writer = writer_over(record.data, sizeof record.data);

		write_be64(&writer, query->manager->ports[number].node.port_guid);
		query_offer(query, &record);
	}
	return 0;
}

uint16_t find_pkeys(struct query *query)
{
	for_each_ready(number, query) {
		struct block_record record = { .lid = lid_at(number), .port = own_port_at(number) };

		pkey_block(record.data);
		query_offer(query, &record);
	}
	return 0;
}

uint16_t find_unicast_blocks(struct query *query)
{
	unsigned last = query->manager->switch_info.unicast_top / SMP_BLOCK_LIDS;

	for (struct block_record record = { .lid = MANAGER_LID }; record.block <= last;
	     record.block++) {
		unicast_block(query->manager, record.block, record.data);
		query_offer(query, &record);
	}
	return 0;
}

uint16_t find_multicast_blocks(struct query *query)
{
	struct block_record record = { .lid = MANAGER_LID };

	for (; record.block < SUBNET_GROUPS / SMP_BLOCK_GROUPS; record.block++)
		for (record.position = 0; record.position * SMP_MASK_PORTS < SUBNET_PORTS;
		     record.position++)
			if (multicast_block(query->manager, record.block, record.position,
					    record.data))
				query_offer(query, &record);
	return 0;
}
