/* The subnet management agent of an adapter or of the switch: Get and Set on QP 0. */
#include "base/device_info.h"
#include "subnet/state.h"
#include "wire/cursor.h"

enum { SWITCH_PART_ID = DEVICE_PART_ID + 1 };

/* An attribute's handler does any Set from `in`, writes the value to `out`, and gives the status.
 */
struct access {
	struct subnet_port *port;
	uint8_t local_port;
	uint32_t modifier;
	bool sets, knows_key;
	const uint8_t *in;
	uint8_t *out;
};

static uint16_t node_description(const struct access *access)
{
	memcpy(access->out, access->port->description, NODE_DESCRIPTION_SIZE);
	return 0;
}

static uint16_t node_info(const struct access *access)
{
	const struct subnet_port *port = access->port;
	struct node_info info = { .base_version = MAD_BASE_VERSION,
				  .class_version = SMP_CLASS_VERSION,
				  .type = is_switch(port) ? NODE_TYPE_SWITCH : NODE_TYPE_ADAPTER,
				  .port_count = is_switch(port) ? SUBNET_PORTS - 1 : 1,
				  .system_guid = port->guid,
				  .node_guid = port->guid,
				  .port_guid = port->guid,
				  .pkey_capacity = SUBNET_PKEYS,
				  .device_id = is_switch(port) ? SWITCH_PART_ID : DEVICE_PART_ID,
				  .local_port = access->local_port,
				  .vendor_id = DEVICE_VENDOR_ID };

	node_info_encode(&info, access->out);
	return 0;
}

static uint16_t guid_info(const struct access *access)
{
	struct writer writer = writer_over(access->out, SMP_DATA_SIZE);

	if (access->modifier)
		return MAD_STATUS_BAD_VALUE;
	write_be64(&writer, access->port->guid);
	return 0;
}

static uint16_t port_info(const struct access *access)
{
	/* The modifier's top bit says that the manager knows of extended speeds. */
	uint32_t number = access->modifier & INT32_MAX;
	struct subnet_port *port = access->port;
	struct port_end *end = &port->own;
	struct port_info wanted = { 0 }, info;
	uint16_t status = 0;

	if (number > (is_switch(port) ? SUBNET_PORTS - 1 : ADAPTER_PORT))
		return MAD_STATUS_BAD_VALUE;
	if (is_switch(port) && number) {
		port = &port->subnet->ports[number];
		end = &port->facing;
	}
	if (access->sets) {
		wanted = port_info_decode(access->in);
		status = port_configure(port, end, &wanted);
	}
	info = end->info;
	info.local_port = access->local_port;
	info.reregister = wanted.reregister;
	if (!access->knows_key && info.m_key_protection)
		info.m_key = 0;
	port_info_encode(&info, access->out);
	return status;
}

/* `stride` entries lie from one of the block's to the next. Gives whether any has changed. */
static bool access_words(const struct access *access, _Atomic uint16_t *words, size_t stride)
{
	struct reader reader = reader_over(access->in, SMP_DATA_SIZE);
	struct writer writer = writer_over(access->out, SMP_DATA_SIZE);
	bool changed = false;

	for (size_t i = 0; i < SMP_DATA_SIZE / sizeof *words; i++) {
		uint16_t wanted = read_be16(&reader);

		if (access->sets)
			changed |= atomic_exchange(&words[i * stride], wanted) != wanted;
		write_be16(&writer, words[i * stride]);
	}
	return changed;
}

/* The switch enforces no partitions, so only its own port has a table. */
static uint16_t pkey_table(const struct access *access)
{
	size_t block = is_switch(access->port) ? access->modifier : access->modifier & UINT16_MAX;

	if (block >= SUBNET_PKEYS / SMP_BLOCK_PKEYS)
		return MAD_STATUS_BAD_VALUE;
	if (access_words(access, &table_of(access->port)->pkeys[block * SMP_BLOCK_PKEYS], 1))
		port_publish(access->port, 1 << PORT_EVENT_PKEY_CHANGE);
	return 0;
}

/* There is one data lane, and every service level stays on it. */
static uint16_t sl_to_vl_table(const struct access *access)
{
	(void)access;
	return 0;
}

static void publish_routes(struct subnet *subnet)
{
	subnet->tables->version++;
	subnet->host->routes_changed();
}

static uint16_t set_switch_info(struct subnet *subnet, struct switch_info wanted)
{
	struct switch_info *info = &subnet->switch_info;

	if (wanted.unicast_top >= info->unicast_capacity)
		return MAD_STATUS_BAD_VALUE;
	wanted.unicast_capacity = info->unicast_capacity;
	wanted.multicast_capacity = info->multicast_capacity;
	wanted.port_changed = info->port_changed && !wanted.port_changed;
	*info = wanted;
	trap_repeat_if_missed(subnet);
	if (atomic_exchange(&subnet->tables->unicast_top, info->unicast_top) != info->unicast_top)
		publish_routes(subnet);
	return 0;
}

static uint16_t switch_info(const struct access *access)
{
	struct subnet *subnet = access->port->subnet;
	uint16_t status =
		access->sets ? set_switch_info(subnet, switch_info_decode(access->in)) : 0;

	subnet->change_was_read |= subnet->switch_info.port_changed;
	switch_info_encode(&subnet->switch_info, access->out);
	return status;
}

static uint16_t unicast_table(const struct access *access)
{
	struct subnet *subnet = access->port->subnet;
	bool changed = false;

	if (access->modifier >= LID_FIRST_MULTICAST / SMP_BLOCK_LIDS)
		return MAD_STATUS_BAD_VALUE;

	_Atomic uint8_t *ports =
		&subnet->tables->unicast[(size_t)access->modifier * SMP_BLOCK_LIDS];

	for (int i = 0; i < SMP_BLOCK_LIDS; i++) {
		if (access->sets)
			changed |= atomic_exchange(&ports[i], access->in[i]) != access->in[i];
		access->out[i] = ports[i];
	}
	if (changed)
		publish_routes(subnet);
	return 0;
}

static uint16_t multicast_table(const struct access *access)
{
	struct subnet *subnet = access->port->subnet;
	size_t position = access->modifier >> SMP_GROUP_POSITION_SHIFT;
	size_t block = access->modifier & ((1U << SMP_GROUP_POSITION_SHIFT) - 1);
	_Atomic uint16_t *masks = (_Atomic uint16_t *)subnet->tables->multicast;
	size_t positions = ARRAY_SIZE(subnet->tables->multicast[0]);

	if (block >= SUBNET_GROUPS / SMP_BLOCK_GROUPS)
		return MAD_STATUS_BAD_VALUE;
	if (access_words(access, masks + block * SMP_BLOCK_GROUPS * positions + position,
			 positions))
		publish_routes(subnet);
	return 0;
}

static const struct attribute {
	uint16_t (*access)(const struct access *access);
	bool read_only, switch_only;
} attributes[] = {
	[SMP_NODE_DESCRIPTION] = { node_description, .read_only = true },
	[SMP_NODE_INFO] = { node_info, .read_only = true },
	[SMP_GUID_INFO] = { .access = guid_info },
	[SMP_PORT_INFO] = { .access = port_info },
	[SMP_PKEY_TABLE] = { .access = pkey_table },
	[SMP_SL_TO_VL_TABLE] = { .access = sl_to_vl_table },
	[SMP_SWITCH_INFO] = { switch_info, .switch_only = true },
	[SMP_UNICAST_TABLE] = { unicast_table, .switch_only = true },
	[SMP_MULTICAST_TABLE] = { multicast_table, .switch_only = true },
};

static uint16_t perform(const struct mad_header *header, const struct access *access)
{
	const struct attribute *attribute =
		header->attribute < ARRAY_SIZE(attributes) ? &attributes[header->attribute] : NULL;

	if (header->class_version != SMP_CLASS_VERSION)
		return MAD_STATUS_BAD_VERSION;
	if (!attribute || !attribute->access || (attribute->read_only && access->sets) ||
	    (attribute->switch_only && !is_switch(access->port)))
		return MAD_STATUS_BAD_ATTRIBUTE;
	return attribute->access(access);
}

/*
 * Without the M_Key nothing is set, and from protection level 2 nothing is read. The first refusal
 * starts a lease, at whose end the protection goes unless the key has been used (14.2.4).
 */
static bool key_admits(const struct access *access)
{
	struct subnet_port *port = access->port;
	struct port_info *info = &port->own.info;
	uint64_t now_ns = port->subnet->host->now_ns();

	if (port->lease_end_ns && port->lease_end_ns <= now_ns)
		info->m_key_protection = 0;
	if (access->knows_key)
		port->lease_end_ns = 0;
	if (access->knows_key || (!access->sets && info->m_key_protection < 2))
		return true;
	if (!port->lease_end_ns && info->m_key_lease_s)
		port->lease_end_ns = now_ns + info->m_key_lease_s * NS_PER_S;
	info->m_key_violations += info->m_key_violations < UINT16_MAX;
	return false;
}

bool sma_receive(const struct arrival *arrival)
{
	const struct mad_header *header = &arrival->header;

	if (!mad_class_is_smp(header->mgmt_class) || header->attribute == SMP_SM_INFO ||
	    (header->method != MAD_METHOD_GET && header->method != MAD_METHOD_SET))
		return false;

	struct smp smp = smp_decode(arrival->packet->mad);
	uint64_t m_key = arrival->port->own.info.m_key;
	uint8_t value[SMP_DATA_SIZE] = { 0 }, mad[MAD_SIZE];
	struct access access = { .port = arrival->port,
				 .local_port = arrival->local_port,
				 .modifier = smp.modifier,
				 .sets = smp.method == MAD_METHOD_SET,
				 .knows_key = !m_key || smp.m_key == m_key,
				 .in = smp.data,
				 .out = value };

	if (!key_admits(&access)) {
		arrival->port->subnet->counters.dropped_bad_key++;
		return true;
	}

	uint16_t status = perform(header, &access);

	memcpy(smp.data, value, sizeof value);
	smp_encode(&smp, mad);
	mad_answer(arrival, mad, status);
	return true;
}
