/*
 * A tapped train is shown to the daemon, which answers how many of its packets pass and what
 * becomes of the next. The packets then travel one by one, as they would on a wire.
 *
 * A packet is judged once, so one that finds its ring full is kept here. Its link takes no new
 * train until it has gone.
 */
#include "device/tap.h"

#include <stdlib.h>

#include "control/tap_messages.h"
#include "device/adapter_internal.h"
#include "transport/overflow.h"
#include "transport/subnet.h"
#include "wire/roce_packet.h"

#define BLOCKED_RETRY_NS (200 * NS_PER_US)

/* Beyond this many late packets more are lost, as in a switch. */
enum { MOST_HELD = 8192, MOST_UNDELIVERABLE = 64 * 1024 };

struct packet {
	struct tap_passage passage; /* its train is this one packet */
	bool is_uncaptured;
	uint8_t payload[GRH_SIZE + ROCE_MAX_PAYLOAD];
};

struct blocked {
	struct list link;
	struct packet packet;
};

static struct adapter *owner_of(struct adapter_tap *tap)
{
	return container_of(tap, struct adapter, tap);
}

static void copy_out(const struct span *span, uint32_t offset, uint32_t length, uint8_t *to)
{
	for (const struct iovec *part = span->parts; length; part++) {
		size_t skipped = MIN_OF(offset, part->iov_len);
		size_t taken = MIN_OF(length, part->iov_len - skipped);

		if (taken)
			memcpy(to, (const uint8_t *)part->iov_base + skipped, taken);
		to += taken;
		offset -= skipped;
		length -= taken;
	}
}

/* NULL if the peer has gone meanwhile. */
static struct link *link_of(struct adapter *adapter, const struct tap_passage *passage)
{
	if (passage->link_id)
		return shm_find_link(&adapter->shm, passage->link_id);
	if (!passage->is_on_wire)
		return NULL;
	return udp_link_to(&adapter->udp,
			   passage->is_received ? &passage->source : &passage->to.dgid);
}

/* False if there is no room. */
static bool transmit(struct adapter *adapter, const struct packet *packet)
{
	const struct tap_passage *passage = &packet->passage;
	struct link *link = link_of(adapter, passage);
	struct span payload = { 0 };

	span_append(&payload, packet->payload, passage->train.length);
	if (!link)
		return true;
	if (passage->train.service != IBV_QPT_UD)
		return link->ops->send(link, &passage->to, &passage->train, &payload);
	if (!overflow_send(link, &passage->to, &passage->train, &payload))
		hca_counters(&adapter->hca)->dropped_undeliverable++;
	return true;
}

static bool is_blocked(const struct adapter_tap *tap, uint32_t link_id)
{
	list_for_each(blocked, &tap->blocked, struct blocked, link)
		if (blocked->packet.passage.link_id == link_id)
			return true;
	return false;
}

static void send_blocked(struct adapter *adapter)
{
	struct list waiting;

	list_init(&waiting);
	list_splice(&waiting, &adapter->tap.blocked);
	list_for_each_safe(blocked, &waiting, struct blocked, link) {
		list_remove(&blocked->link);
		if (is_blocked(&adapter->tap, blocked->packet.passage.link_id) ||
		    !transmit(adapter, &blocked->packet))
			list_append(&adapter->tap.blocked, &blocked->link);
		else
			free(blocked);
	}
}

/* `payload` is sent along only for a capture. If the daemon has gone, all passes. */
static struct tap_ruling show(struct adapter *adapter, const struct tap_passage *passage,
			      const struct span *payload, uint32_t offset)
{
	struct tap_train shown;
	struct control_message request = CONTROL_MESSAGE(TAP_TRAIN, &shown);
	uint32_t size = hca_is_tapped(&adapter->hca, TAP_BIT(TAP_AT_CAPTURE)) &&
					passage->train.length <= sizeof shown.payload
				? passage->train.length
				: 0;
	struct tap_ruling ruling;

	shown.passage = *passage;
	copy_out(payload, offset, size, shown.payload);
	request.size = offsetof(struct tap_train, payload) + size;
	if (adapter->lost || control_call(&adapter->daemon, &request, &CONTROL_BUFFER(&ruling)) < 0)
		return (struct tap_ruling){ .passed = train_packet_count(&passage->train) };
	return ruling;
}

static void capture_late(struct adapter *adapter, const struct packet *packet)
{
	struct tap_passage passage = packet->passage;
	struct span payload = { 0 };

	if (!packet->is_uncaptured || !hca_is_tapped(&adapter->hca, TAP_BIT(TAP_AT_CAPTURE)))
		return;
	passage.is_judged = true;
	span_append(&payload, packet->payload, passage.train.length);
	show(adapter, &passage, &payload, 0);
}

static void send_or_keep(struct adapter *adapter, const struct packet *packet)
{
	if (!is_blocked(&adapter->tap, packet->passage.link_id) && transmit(adapter, packet))
		return;

	struct blocked *blocked = malloc(sizeof *blocked);

	if (blocked) {
		blocked->packet = *packet;
		list_append(&adapter->tap.blocked, &blocked->link);
	} else {
		hca_counters(&adapter->hca)->dropped_undeliverable++;
	}
}

static void deliver_outbound(struct courier *courier, void *packet)
{
	struct adapter *adapter =
		owner_of(container_of(courier, struct adapter_tap, outbound.courier));

	capture_late(adapter, packet);
	send_or_keep(adapter, packet);
}

static void deliver_inbound(struct courier *courier, void *parcel)
{
	struct adapter *adapter =
		owner_of(container_of(courier, struct adapter_tap, inbound.courier));
	const struct packet *packet = parcel;
	const struct train *train = &packet->passage.train;

	capture_late(adapter, packet);
	hca_receive(&adapter->hca,
		    train->service == IBV_QPT_UD ? NULL : link_of(adapter, &packet->passage), train,
		    packet->payload);
}

static void schedule(struct adapter *adapter)
{
	struct adapter_tap *tap = &adapter->tap;
	uint64_t now_ns = os_now_ns();
	uint64_t deadline_ns = MIN_OF(timer_queue_deadline(&tap->outbound.arrivals),
				      timer_queue_deadline(&tap->inbound.arrivals));

	if (!list_is_empty(&tap->blocked))
		deadline_ns = MIN_OF(deadline_ns, now_ns + BLOCKED_RETRY_NS);
	if (deadline_ns != TIME_NEVER &&
	    (!tap->timer.running || deadline_ns < tap->timer.deadline_ns))
		progress_start_timer(&adapter->hca, &tap->timer,
				     deadline_ns > now_ns ? deadline_ns - now_ns : 0);
}

static void deliver_due(struct timer *timer)
{
	struct adapter_tap *tap = container_of(timer, struct adapter_tap, timer);

	send_blocked(owner_of(tap));
	timer_queue_run(&tap->outbound.arrivals, os_now_ns());
	timer_queue_run(&tap->inbound.arrivals, os_now_ns());
	schedule(owner_of(tap));
}

void tap_accept_strike(struct adapter *adapter, bool kills)
{
	const struct tap_strike strike = { kills };

	udp_port_flush(&adapter->udp);
	if (control_call(&adapter->daemon, &CONTROL_MESSAGE(TAP_STRIKE, &strike), NULL) < 0)
		helper_wake(adapter);
}

/* Its receiver only counts a damaged packet. To another host it is as good as lost. */
static void carry(struct adapter *adapter, struct tap_lane *lane, struct packet *packet,
		  struct fault_verdict verdict)
{
	struct tap_passage *passage = &packet->passage;

	packet->is_uncaptured = tap_captures_on_arrival(&verdict);
	if (verdict.corrupt && (passage->link_id || passage->is_received)) {
		passage->train = (struct train){ .op = TRAIN_DAMAGED };
		verdict.drop = false;
	}
	if (lane->courier.count >= MOST_HELD && packet->is_uncaptured && !verdict.drop) {
		verdict.drop = true;
		hca_counters(&adapter->hca)->dropped_undeliverable++;
	}
	if (courier_send(&lane->courier, packet, passage->link_id, &verdict, os_now_ns()) < 0)
		hca_counters(&adapter->hca)->dropped_undeliverable++;
	timer_queue_run(&lane->arrivals, os_now_ns());
	if (verdict.kill || verdict.unplug)
		tap_accept_strike(adapter, verdict.kill);
}

/* How many packets one call may show. A held one follows the next, in the capture too. */
static uint32_t batch_size(const struct adapter *adapter, const struct tap_lane *lane, uint8_t mtu)
{
	if (!list_is_empty(&lane->courier.held))
		return 1;
	return hca_is_tapped(&adapter->hca, TAP_BIT(TAP_AT_CAPTURE))
		       ? TAP_MAX_PAYLOAD / mtu_bytes(mtu)
		       : TAP_MAX_PACKETS;
}

static void pass(struct adapter *adapter, struct tap_lane *lane, struct tap_passage passage,
		 const struct span *payload)
{
	const struct train whole = passage.train;
	uint32_t count = train_packet_count(&whole), unit = mtu_bytes(whole.mtu);
	struct packet packet;

	if (!passage.link_id && !passage.is_on_wire)
		count = MIN_OF(count, MOST_UNDELIVERABLE / unit);
	for (uint32_t next = 0; next < count;) {
		uint32_t shown = MIN_OF(count - next, batch_size(adapter, lane, whole.mtu));

		passage.train = train_part(&whole, next, shown);

		const struct tap_ruling ruling = show(adapter, &passage, payload, next * unit);

		for (uint32_t i = 0; i < shown && i <= ruling.passed; i++, next++) {
			packet.passage = passage;
			packet.passage.train = train_part(&whole, next, 1);
			copy_out(payload, next * unit, packet.passage.train.length, packet.payload);
			carry(adapter, lane, &packet,
			      i < ruling.passed ? (struct fault_verdict){ 0 } : ruling.verdict);
		}
	}
	schedule(adapter);
}

static struct train ack_ahead_of(const struct train *request, uint32_t msn)
{
	return (struct train){ .op = TRAIN_ACK,
			       .flags = TRAIN_ONLY,
			       .service = request->service,
			       .mtu = request->mtu,
			       .dest_qpn = request->dest_qpn,
			       .psn = request->ack_psn,
			       .msn = msn,
			       .syndrome = SYNDROME_ACK_NO_CREDITS };
}

static void name_subnet_source(const struct hca *hca, struct tap_passage *passage)
{
	const struct qp *qp = hca->qps[qpn_index(passage->source_qpn)];

	passage->slid = subnet_source_lid(hca, &passage->to);
	passage->pkey = subnet_own_port(hca)->pkeys[qp ? qp->attr.pkey_index : 0];
}

bool tap_send(struct hca *hca, const struct tapped_train *tapped)
{
	struct adapter *adapter = adapter_of(hca);
	struct link *link = tapped->link;
	const struct train *train = tapped->train;
	struct tap_passage passage = { .to = *tapped->to,
				       .source = hca->info.gids[tapped->to->sgid_index].gid,
				       .source_qpn = tapped->source_qpn,
				       .link_id = link ? link->id : 0,
				       .is_on_wire = link && !link->peer_tables,
				       .is_copy = tapped->is_copy };

	if (hca->subnet)
		name_subnet_source(hca, &passage);
	send_blocked(adapter);
	if (is_blocked(&adapter->tap, passage.link_id))
		return false;
	/* It stands for packets from before the tap was on. */
	if (train->op == TRAIN_PLACED)
		return !link || link->ops->send(link, tapped->to, train, tapped->payload);
	if (train->flags & TRAIN_WITH_ACK) {
		passage.train = ack_ahead_of(train, tapped->msn);
		pass(adapter, &adapter->tap.outbound, passage, tapped->payload);
	}
	passage.train = *train;
	passage.train.flags &= ~TRAIN_WITH_ACK;
	pass(adapter, &adapter->tap.outbound, passage, tapped->payload);
	return true;
}

void tap_receive(struct hca *hca, const struct tapped_train *tapped)
{
	struct adapter *adapter = adapter_of(hca);

	pass(adapter, &adapter->tap.inbound,
	     (struct tap_passage){ .train = *tapped->train,
				   .to = *tapped->to,
				   .source = *tapped->source,
				   .is_on_wire = true,
				   .is_received = true },
	     tapped->payload);
}

COLD int tap_ask_failure(struct hca *hca, enum tap_point point)
{
	struct adapter *adapter = adapter_of(hca);
	const struct tap_call call = { point };
	int callers_errno = errno;
	int failure = adapter->lost ? 0
				    : control_call(&adapter->daemon,
						   &CONTROL_MESSAGE(TAP_CALL, &call), NULL);

	errno = callers_errno;
	if (failure > 0 && point >= TAP_FIRST_VERB)
		refusal_leave(TAP_REFUSAL);
	return MAX_OF(failure, 0);
}

void tap_flush(struct adapter *adapter)
{
	send_blocked(adapter);
	timer_queue_run(&adapter->tap.outbound.arrivals, TIME_NEVER - 1);
}

void tap_start(struct adapter *adapter)
{
	struct adapter_tap *tap = &adapter->tap;

	courier_init(&tap->outbound.courier, &tap->outbound.arrivals, sizeof(struct packet),
		     deliver_outbound);
	courier_init(&tap->inbound.courier, &tap->inbound.arrivals, sizeof(struct packet),
		     deliver_inbound);
	list_init(&tap->blocked);
	timer_init(&tap->timer, deliver_due);
	adapter->hca.tap_points = &adapter->board->tap_points[adapter->hca.slot];
}
