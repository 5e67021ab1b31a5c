/*
 * Messages of several MADs (IBTA volume 1, 13.6). The sender sends one segment, and then as many as
 * each acknowledgement allows; when none comes it goes back to the first that is not acknowledged.
 * The receiver takes segments in order only. Both repeat the message's headers in all they send,
 * the receiver with the response bit turned over, which is what finds the sender's agent.
 */
#include "wire/rmpp.h"

#include <stdlib.h>

#include "subnet/mad_send.h"

#define ACK_TIMEOUT_NS (500 * NS_PER_MS)
/* How long a receiver waits for the next segment, and remembers a message to acknowledge again. */
#define TRANSFER_TIMEOUT_NS (10 * NS_PER_S)
enum { WINDOW = 64, MAX_STALLS = 7 };

/* A message that is coming in. */
struct transfer {
	struct list on_agent;
	struct mad_agent *agent;
	struct mad_header header;
	uint16_t lid;
	struct timer timer;
	uint32_t received, window_end;
	bool complete;
	uint8_t *bytes;
	size_t size, room;
};

static void send_segment(const struct mad_send *send, uint32_t number)
{
	size_t offset = rmpp_data_offset(send->header.mgmt_class), each = MAD_SIZE - offset;
	size_t total = send->message.size - offset, start = (number - 1) * each;
	size_t padding = send->segments * each - total;
	struct rmpp_header rmpp = { .version = RMPP_VERSION,
				    .type = RMPP_DATA,
				    .response_time = RMPP_NO_RESPONSE_TIME,
				    .active = true,
				    .first = number == 1,
				    .last = number == send->segments,
				    .segment = number };
	uint8_t mad[MAD_SIZE] = { 0 };

	if (rmpp.first)
		rmpp.length = (uint32_t)((size_t)send->segments * RMPP_PAYLOAD_SIZE - padding);
	else if (rmpp.last)
		rmpp.length = (uint32_t)(RMPP_PAYLOAD_SIZE - padding);
	memcpy(mad, send->bytes, offset);
	rmpp_header_encode(&rmpp, mad + MAD_HEADER_SIZE);
	memcpy(mad + offset, send->bytes + offset + start, MIN_OF(each, total - start));
	mad_transmit(send->agent->port, &send->message.address, send->message.owner, mad);
}

static void fill_window(struct mad_send *send)
{
	while (send->sent < MIN_OF(send->window_end, send->segments))
		send_segment(send, ++send->sent);
	mad_timer_start(send->agent, &send->timer, ACK_TIMEOUT_NS);
}

void rmpp_start(struct mad_send *send)
{
	size_t offset = rmpp_data_offset(send->header.mgmt_class), each = MAD_SIZE - offset;
	size_t segments = (send->message.size - offset + each - 1) / each;

	send->segments = (uint32_t)MAX_OF(segments, 1);
	send->sent = send->acknowledged = send->stalls = 0;
	send->window_end = 1;
	fill_window(send);
}

void rmpp_stalled(struct mad_send *send)
{
	if (++send->stalls > MAX_STALLS) {
		mad_send_fail(send);
		return;
	}
	send->sent = send->acknowledged;
	fill_window(send);
}

static void reply(const struct arrival *arrival, struct rmpp_header rmpp)
{
	struct mad_header header = arrival->header;
	uint8_t mad[MAD_SIZE] = { 0 };

	memcpy(mad, arrival->packet->mad, rmpp_data_offset(header.mgmt_class));
	header.method ^= MAD_METHOD_RESPONSE;
	mad_header_encode(&header, mad);
	rmpp.version = RMPP_VERSION;
	rmpp.response_time = RMPP_NO_RESPONSE_TIME;
	rmpp.active = true;
	rmpp_header_encode(&rmpp, mad + MAD_HEADER_SIZE);
	mad_transmit(arrival->port, &arrival->sender, arrival->packet->owner, mad);
}

static void reject(const struct arrival *arrival, enum rmpp_status status)
{
	arrival->port->subnet->counters.dropped_malformed++;
	reply(arrival, (struct rmpp_header){ .type = RMPP_ABORT, .status = status });
}

struct mad_send *rmpp_send_meant(struct mad_agent *agent, const struct arrival *arrival)
{
	struct mad_header header = arrival->header;
	struct mad_send *send;

	header.method ^= MAD_METHOD_RESPONSE;
	send = mad_send_find(agent, &header, arrival->sender.lid);
	return send && send->acknowledged < send->segments ? send : NULL;
}

static void take_ack(struct mad_send *send, const struct arrival *arrival,
		     const struct rmpp_header *ack)
{
	enum rmpp_status fault = 0;

	if (ack->status)
		fault = RMPP_BAD_STATUS;
	else if (ack->length < ack->segment)
		fault = RMPP_WINDOW_TOO_SMALL;
	else if (ack->segment > MIN_OF(send->segments, send->window_end))
		fault = RMPP_SEGMENT_TOO_BIG;
	if (fault) {
		reject(arrival, fault);
		mad_send_fail(send);
		return;
	}
	if (ack->segment <= send->acknowledged && ack->length <= send->window_end)
		return;
	send->acknowledged = MAX_OF(send->acknowledged, ack->segment);
	send->sent = MAX_OF(send->sent, ack->segment);
	send->window_end = MAX_OF(send->window_end, ack->length);
	send->stalls = 0;
	if (send->acknowledged == send->segments)
		mad_send_done(send);
	else
		fill_window(send);
}

/* Gives the bytes, which are then the caller's. */
static uint8_t *take_bytes(struct transfer *transfer)
{
	uint8_t *bytes = transfer->bytes;

	transfer->agent->held_bytes -= transfer->room;
	transfer->bytes = NULL;
	transfer->room = 0;
	return bytes;
}

static void transfer_end(struct transfer *transfer)
{
	free(take_bytes(transfer));
	timer_stop(transfer->agent->port->subnet->timers, &transfer->timer);
	list_remove(&transfer->on_agent);
	transfer->agent->held_bytes -= sizeof *transfer;
	free(transfer);
}

static void transfer_expired(struct timer *timer)
{
	transfer_end(container_of(timer, struct transfer, timer));
}

void rmpp_forget_transfers(struct mad_agent *agent)
{
	list_for_each_safe(transfer, &agent->transfers, struct transfer, on_agent)
		transfer_end(transfer);
}

static struct transfer *transfer_find(struct mad_agent *agent, const struct arrival *arrival)
{
	list_for_each(transfer, &agent->transfers, struct transfer, on_agent)
		if (transfer->header.tid == arrival->header.tid &&
		    transfer->header.mgmt_class == arrival->header.mgmt_class &&
		    transfer->header.method == arrival->header.method &&
		    transfer->lid == arrival->sender.lid)
			return transfer;
	return NULL;
}

static struct transfer *transfer_begin(struct mad_agent *agent, const struct arrival *arrival)
{
	struct transfer *transfer =
		agent->held_bytes < AGENT_MAX_BYTES ? malloc(sizeof *transfer) : NULL;

	if (!transfer)
		return NULL;
	*transfer = (struct transfer){ .agent = agent,
				       .header = arrival->header,
				       .lid = arrival->sender.lid,
				       .window_end = 1 };
	timer_init(&transfer->timer, transfer_expired);
	list_append(&agent->transfers, &transfer->on_agent);
	agent->held_bytes += sizeof *transfer;
	return transfer;
}

static bool append(struct transfer *transfer, const uint8_t *bytes, size_t size)
{
	if (transfer->size + size > transfer->room) {
		size_t more = MAX_OF(transfer->room, MAD_SIZE);
		uint8_t *grown = transfer->agent->held_bytes + more <= AGENT_MAX_BYTES
					 ? realloc(transfer->bytes, transfer->room + more)
					 : NULL;

		if (!grown)
			return false;
		transfer->bytes = grown;
		transfer->room += more;
		transfer->agent->held_bytes += more;
	}
	memcpy(transfer->bytes + transfer->size, bytes, size);
	transfer->size += size;
	return true;
}

static void acknowledge(const struct transfer *transfer, const struct arrival *arrival)
{
	reply(arrival, (struct rmpp_header){ .type = RMPP_ACK,
					     .segment = transfer->received,
					     .length = transfer->window_end });
}

static void finish(struct transfer *transfer, const struct arrival *arrival)
{
	uint8_t *bytes = take_bytes(transfer);

	transfer->complete = true;
	mad_agent_deliver(transfer->agent,
			  &(struct mad_message){ .address = arrival->sender,
						 .bytes = bytes,
						 .size = transfer->size,
						 .owner = arrival->packet->owner });
	free(bytes);
}

static void take_next(struct transfer *transfer, const struct arrival *arrival,
		      const struct rmpp_header *rmpp)
{
	size_t offset = rmpp_data_offset(arrival->header.mgmt_class);
	size_t start = rmpp->first ? 0 : offset, end = MAD_SIZE;

	/* A length that makes no sense means a full segment, as on Linux. */
	if (rmpp->last && rmpp->length >= offset - RMPP_HEADER_END &&
	    rmpp->length < RMPP_PAYLOAD_SIZE)
		end = RMPP_HEADER_END + rmpp->length;
	if (!append(transfer, arrival->packet->mad + start, end - start)) {
		reply(arrival,
		      (struct rmpp_header){ .type = RMPP_STOP, .status = RMPP_NO_RESOURCES });
		transfer_end(transfer);
		return;
	}
	mad_timer_start(transfer->agent, &transfer->timer, TRANSFER_TIMEOUT_NS);
	if (++transfer->received < transfer->window_end && !rmpp->last)
		return;
	transfer->window_end += rmpp->last ? 0 : WINDOW;
	acknowledge(transfer, arrival);
	if (rmpp->last)
		finish(transfer, arrival);
}

/* Whether the first segment of a message that has been received before starts a new one. */
static bool is_asked_again(struct mad_agent *agent, const struct arrival *arrival)
{
	struct mad_header header = arrival->header;

	header.method = MAD_METHOD_GET;
	return mad_is_response(&arrival->header) &&
	       mad_send_find(agent, &header, arrival->sender.lid);
}

static void take_data(struct mad_agent *agent, const struct arrival *arrival,
		      const struct rmpp_header *rmpp)
{
	struct transfer *transfer = transfer_find(agent, arrival);

	if (rmpp->status || rmpp->first != (rmpp->segment == 1) || !rmpp->segment) {
		reject(arrival, rmpp->status ? RMPP_BAD_STATUS : RMPP_BAD_SEGMENT);
		return;
	}
	if (transfer && transfer->complete && rmpp->first && is_asked_again(agent, arrival)) {
		transfer_end(transfer);
		transfer = NULL;
	}
	if (!transfer && rmpp->first)
		transfer = transfer_begin(agent, arrival);
	if (!transfer)
		arrival->port->subnet->counters.dropped_unclaimed++;
	else if (transfer->complete || rmpp->segment <= transfer->received)
		acknowledge(transfer, arrival);
	else if (rmpp->segment == transfer->received + 1)
		take_next(transfer, arrival, rmpp);
}

void rmpp_receive(struct mad_agent *agent, const struct arrival *arrival)
{
	struct rmpp_header rmpp = rmpp_header_decode(arrival->packet->mad + MAD_HEADER_SIZE);
	struct mad_send *send = rmpp_send_meant(agent, arrival);

	if (rmpp.type == RMPP_STOP || rmpp.type == RMPP_ABORT) {
		if (send)
			mad_send_fail(send);
	} else if (rmpp.version != RMPP_VERSION) {
		reject(arrival, RMPP_BAD_VERSION);
	} else if (rmpp.type == RMPP_DATA) {
		take_data(agent, arrival, &rmpp);
	} else if (rmpp.type != RMPP_ACK) {
		reject(arrival, RMPP_BAD_TYPE);
	} else if (send) {
		take_ack(send, arrival, &rmpp);
	}
}
