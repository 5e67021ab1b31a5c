#include <errno.h>
#include <stdlib.h>

#include "subnet/mad_send.h"
#include "wire/rmpp.h"

enum { METHODS_PER_WORD = 64, DIRECTION_BIT = 0x8000 };

static bool serves_class(const struct mad_agent *agent, uint8_t mgmt_class, uint32_t oui)
{
	return agent->mgmt_class && agent->mgmt_class == mgmt_class &&
	       (!mad_class_has_oui(mgmt_class) || agent->oui == oui);
}

static bool agents_clash(const struct mad_agent *a, const struct mad_agent *b)
{
	return serves_class(a, b->mgmt_class, b->oui) && a->class_version == b->class_version &&
	       (a->methods[0] & b->methods[0] || a->methods[1] & b->methods[1]);
}

static bool class_is_valid(const struct mad_agent *agent)
{
	uint8_t mgmt_class = agent->mgmt_class;

	return (mgmt_class <= MAD_CLASS_LAST_OUI || mgmt_class == MAD_CLASS_SMP_DIRECTED) &&
	       mad_class_is_smp(mgmt_class) == (agent->qpn == SMP_QPN) &&
	       (!agent->uses_rmpp || rmpp_data_offset(mgmt_class)) &&
	       (!mad_class_has_oui(mgmt_class) || agent->oui);
}

int mad_agent_register(struct mad_agent *agent, struct subnet_port *port)
{
	if (agent->qpn > MAD_QPN || (agent->mgmt_class && !class_is_valid(agent)))
		return -EINVAL;
	list_for_each(other, &port->agents, struct mad_agent, on_port)
		if (agents_clash(agent, other))
			return -EINVAL;
	agent->port = port;
	agent->id = ++port->subnet->last_agent_id;
	agent->held_bytes = 0;
	list_init(&agent->sends);
	list_init(&agent->transfers);
	list_append(&port->agents, &agent->on_port);
	return 0;
}

static void send_detach(struct mad_send *send)
{
	timer_stop(send->agent->port->subnet->timers, &send->timer);
	list_remove(&send->on_agent);
	send->agent->held_bytes -= sizeof *send + send->message.size;
}

static void send_end(struct mad_send *send)
{
	send_detach(send);
	free(send);
}

void mad_agent_unregister(struct mad_agent *agent)
{
	list_for_each_safe(send, &agent->sends, struct mad_send, on_agent)
		send_end(send);
	rmpp_forget_transfers(agent);
	list_remove(&agent->on_port);
}

void mad_transmit(struct subnet_port *port, const struct mad_address *to, uint64_t owner,
		  const uint8_t mad[MAD_SIZE])
{
	const struct port_table *table = table_of(port);
	uint8_t mgmt_class = mad_header_decode(mad).mgmt_class;
	bool is_smp = mad_class_is_smp(mgmt_class);
	struct subnet_packet packet = {
		.from = port->number,
		.owner = owner,
		.slid = table->lid | (to->path_bits & ((1U << table->lmc) - 1)),
		.dlid = to->lid,
		.pkey = is_smp ? UINT16_MAX : table->pkeys[to->pkey_index],
		.sl = to->sl,
		.source_qpn = is_smp ? SMP_QPN : MAD_QPN,
		.destination_qpn = is_smp ? SMP_QPN : to->qpn,
		/* A Q_Key with its top bit set stands for the QP's own. */
		.qkey = is_smp		       ? 0
			: to->qkey > INT32_MAX ? MAD_QKEY
					       : to->qkey,
	};

	if (mgmt_class == MAD_CLASS_SMP_DIRECTED && to->lid == LID_PERMISSIVE)
		packet.slid = LID_PERMISSIVE;
	if (to->has_grh && !is_smp)
		packet.grh = (struct mad_grh){ true,	       to->hop_limit,	to->traffic_class,
					       to->flow_label, port_gid(table), to->gid };
	memcpy(packet.mad, mad, MAD_SIZE);
	port->subnet->counters.mads_sent++;
	port->subnet->host->transmit(port->subnet, &packet);
}

void mad_answer(const struct arrival *request, uint8_t mad[MAD_SIZE], uint16_t status)
{
	struct mad_header header = request->header;

	header.method = MAD_METHOD_GET_RESPONSE;
	header.status = status | (header.mgmt_class == MAD_CLASS_SMP_DIRECTED ? DIRECTION_BIT : 0);
	mad_header_encode(&header, mad);
	mad_transmit(request->port, &request->sender, request->packet->owner, mad);
}

void mad_send_done(struct mad_send *send)
{
	if (send->message.timeout_ns)
		mad_timer_start(send->agent, &send->timer, send->message.timeout_ns);
	else
		send_end(send);
}

void mad_send_fail(struct mad_send *send)
{
	send_detach(send);
	if (send->agent->expired)
		send->agent->expired(send->agent, &send->message);
	free(send);
}

static void transmit_whole(struct mad_agent *agent, const struct mad_message *message)
{
	uint8_t mad[MAD_SIZE] = { 0 };

	memcpy(mad, message->bytes, message->size);
	mad_transmit(agent->port, &message->address, message->owner, mad);
}

static bool is_segmented(const struct mad_agent *agent, const uint8_t *mad)
{
	return agent->uses_rmpp && rmpp_is_active(mad);
}

static void attempt(struct mad_send *send)
{
	if (is_segmented(send->agent, send->bytes)) {
		rmpp_start(send);
		return;
	}
	transmit_whole(send->agent, &send->message);
	mad_send_done(send);
}

static void send_timed_out(struct timer *timer)
{
	struct mad_send *send = container_of(timer, struct mad_send, timer);

	if (send->acknowledged < send->segments)
		rmpp_stalled(send);
	else if (send->retries_left--)
		attempt(send);
	else
		mad_send_fail(send);
}

/* An agent's own transaction ids are unique. Those that it answers are so only for each asker. */
struct mad_send *mad_send_find(struct mad_agent *agent, const struct mad_header *header,
			       uint16_t lid)
{
	bool is_response = mad_is_response(header);

	list_for_each(send, &agent->sends, struct mad_send, on_agent)
		if (send->header.tid == header->tid &&
		    send->header.mgmt_class == header->mgmt_class &&
		    mad_is_response(&send->header) == is_response &&
		    (!is_response || send->message.address.lid == lid))
			return send;
	return NULL;
}

static bool is_sendable(const struct mad_agent *agent, const struct mad_message *message)
{
	if (message->size < RMPP_HEADER_END || message->address.pkey_index >= SUBNET_PKEYS)
		return false;

	uint8_t mgmt_class = mad_header_decode(message->bytes).mgmt_class;
	uint8_t mad[MAD_SIZE] = { 0 };

	if (mad_class_is_smp(mgmt_class) != (agent->qpn == SMP_QPN))
		return false;
	if (is_segmented(agent, message->bytes))
		return message->size >= rmpp_data_offset(mgmt_class);
	if (message->size > MAD_SIZE)
		return false;
	if (mgmt_class != MAD_CLASS_SMP_DIRECTED)
		return true;
	memcpy(mad, message->bytes, message->size);

	struct smp smp = smp_decode(mad);

	return switch_route_is_valid(agent->port, &smp);
}

int mad_agent_send(struct mad_agent *agent, const struct mad_message *message)
{
	if (!is_sendable(agent, message))
		return -EINVAL;
	if (!message->timeout_ns && !is_segmented(agent, message->bytes)) {
		transmit_whole(agent, message);
		return 0;
	}

	struct mad_header header = mad_header_decode(message->bytes);
	size_t size = sizeof(struct mad_send) + message->size;
	struct mad_send *send;

	if (mad_send_find(agent, &header, message->address.lid))
		return -EINVAL;
	send = agent->held_bytes + size <= AGENT_MAX_BYTES ? malloc(size) : NULL;
	if (!send)
		return -ENOMEM;
	*send = (struct mad_send){ .agent = agent,
				   .header = header,
				   .message = *message,
				   .retries_left = message->retries };
	send->message.bytes = memcpy(send->bytes, message->bytes, message->size);
	timer_init(&send->timer, send_timed_out);
	list_append(&agent->sends, &send->on_agent);
	agent->held_bytes += size;
	attempt(send);
	return 0;
}

void mad_agent_cancel(struct mad_agent *agent, uint64_t tid)
{
	list_for_each_safe(send, &agent->sends, struct mad_send, on_agent)
		if (send->header.tid == tid && !mad_is_response(&send->header))
			send_end(send);
}

void mad_agent_deliver(struct mad_agent *agent, const struct mad_message *message)
{
	struct mad_header header = mad_header_decode(message->bytes);

	if (mad_is_response(&header)) {
		struct mad_send *request;

		header.method = MAD_METHOD_GET;
		request = mad_send_find(agent, &header, message->address.lid);
		if (request) {
			send_end(request);
		} else if (!agent->takes_strays &&
			   (!agent->takes_segments || !rmpp_is_active(message->bytes))) {
			agent->port->subnet->counters.dropped_unclaimed++;
			return;
		}
	}
	if (agent->receive)
		agent->receive(agent, message);
}

static uint32_t oui_of(const struct arrival *arrival)
{
	const uint8_t *oui = arrival->packet->mad + MAD_OUI_OFFSET;

	return (uint32_t)(oui[0] << 16 | oui[1] << 8 | oui[2]);
}

static bool is_about_transfer(const struct arrival *arrival)
{
	const uint8_t *mad = arrival->packet->mad;
	uint8_t type = rmpp_header_decode(mad + MAD_HEADER_SIZE).type;

	return rmpp_is_active(mad) && type >= RMPP_ACK && type <= RMPP_ABORT;
}

static bool claims(struct mad_agent *agent, const struct arrival *arrival)
{
	const struct mad_header *header = &arrival->header;

	if (mad_is_response(header))
		return agent->id == header->tid >> 32;
	/* The response to a Set is acknowledged as a Get, which its sender need not have asked for.
	 */
	if (agent->uses_rmpp && is_about_transfer(arrival))
		return rmpp_send_meant(agent, arrival) != NULL;
	return serves_class(agent, header->mgmt_class, oui_of(arrival)) &&
	       agent->class_version == header->class_version &&
	       agent->methods[header->method / METHODS_PER_WORD] &
		       MAD_METHOD_BIT(header->method % METHODS_PER_WORD);
}

uint64_t mad_recipient(const struct subnet_port *port, const struct subnet_packet *packet)
{
	const struct arrival arrival = { .packet = packet,
					 .header = mad_header_decode(packet->mad) };

	list_for_each(agent, &port->agents, struct mad_agent, on_port) {
		if (!claims(agent, &arrival))
			continue;
		list_for_each(send, &agent->sends, struct mad_send, on_agent)
			if (send->header.tid == arrival.header.tid)
				return send->message.owner;
		return agent->owner;
	}
	return 0;
}

/* Whoever sends a Get or a Set is told that nobody takes it. */
static void refuse(const struct arrival *arrival)
{
	const struct mad_header *header = &arrival->header;
	bool has_class = false, has_version = false;
	uint8_t mad[MAD_SIZE];

	arrival->port->subnet->counters.dropped_unclaimed++;
	if ((header->method != MAD_METHOD_GET && header->method != MAD_METHOD_SET) ||
	    is_about_transfer(arrival))
		return;
	list_for_each(agent, &arrival->port->agents, struct mad_agent, on_port) {
		if (serves_class(agent, header->mgmt_class, oui_of(arrival)) &&
		    agent->methods[0] | agent->methods[1]) {
			has_class = true;
			has_version |= agent->class_version == header->class_version;
		}
	}
	memcpy(mad, arrival->packet->mad, sizeof mad);
	mad_answer(arrival, mad,
		   has_class && !has_version ? MAD_STATUS_BAD_VERSION : MAD_STATUS_BAD_ATTRIBUTE);
}

void agents_receive(const struct arrival *arrival)
{
	const struct subnet_packet *packet = arrival->packet;

	list_for_each(agent, &arrival->port->agents, struct mad_agent, on_port) {
		if (!claims(agent, arrival))
			continue;
		if (is_segmented(agent, packet->mad))
			rmpp_receive(agent, arrival);
		else
			mad_agent_deliver(agent, &(struct mad_message){ .address = arrival->sender,
									.bytes = packet->mad,
									.size = MAD_SIZE,
									.owner = packet->owner });
		return;
	}
	refuse(arrival);
}
