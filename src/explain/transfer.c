#include <stdlib.h>

#include "explain/handshake.h"
#include "explain/neighbour.h"
#include "explain/pairing.h"
#include "explain/transfer_state.h"

enum {
	/* A response this far before a direction's first request may be to one before the capture.
	 */
	PSN_WINDOW = 1024,
	PSN_FAR = 1 << 16,
	MOST_OPEN = 1024,
	EAGER_SEARCHES = 64,

	DUPLICATE_NS = 100000, /* no timeout is this short */
	REUSE_NS = 1000000,
};

static const char *const work_labels[WORK_KINDS] = { "SEND", "WRITE", "READ", "ATOMIC" };

static int32_t psn_after(uint32_t psn, uint32_t base)
{
	return (int32_t)((psn - base + PSN_HALF) & PSN_MASK) - PSN_HALF;
}

static enum work work_of(enum roce_operation operation)
{
	if (operation >= ROCE_WRITE_FIRST && operation <= ROCE_WRITE_ONLY_IMMEDIATE)
		return WORK_WRITE;
	if (operation == ROCE_COMPARE_SWAP || operation == ROCE_FETCH_ADD)
		return WORK_ATOMIC;
	return operation == ROCE_READ_REQUEST ? WORK_READ : WORK_SEND;
}

static bool is_among(enum roce_operation operation, uint32_t set)
{
	return set >> operation & 1;
}

static bool ends_message(enum roce_operation operation)
{
	return !is_among(operation, 1U << ROCE_SEND_FIRST | 1U << ROCE_SEND_MIDDLE |
					    1U << ROCE_WRITE_FIRST | 1U << ROCE_WRITE_MIDDLE |
					    1U << ROCE_READ_RESPONSE_FIRST |
					    1U << ROCE_READ_RESPONSE_MIDDLE);
}

static bool starts_message(enum roce_operation operation)
{
	return !is_among(operation,
			 1U << ROCE_SEND_MIDDLE | 1U << ROCE_SEND_LAST |
				 1U << ROCE_SEND_LAST_IMMEDIATE | 1U << ROCE_SEND_LAST_INVALIDATE |
				 1U << ROCE_WRITE_MIDDLE | 1U << ROCE_WRITE_LAST |
				 1U << ROCE_WRITE_LAST_IMMEDIATE | 1U << ROCE_READ_RESPONSE_MIDDLE |
				 1U << ROCE_READ_RESPONSE_LAST);
}

static struct phrase range_text(const struct request *request)
{
	return phrase("%s at %#" PRIx64 ", rkey %#" PRIx32, in_bytes(request->length).text,
		      request->address, request->rkey);
}

struct phrase request_text(const struct request *request)
{
	if (!request->sent.packet)
		return phrase("the request with PSN %" PRIu32, request->psn);

	struct phrase name = phrase("the %s of packet %" PRIu64, work_labels[request->work],
				    request->sent.packet);

	return request->has_range ? phrase("%s (%s)", name.text, range_text(request).text) : name;
}

static struct request *open_at(const struct flow *flow, uint32_t index)
{
	return &flow->open[(flow->open_first + index) & (flow->open_room - 1)];
}

static void drop_oldest(struct flow *flow)
{
	flow->open_first = (flow->open_first + 1) & (flow->open_room - 1);
	flow->open_count--;
}

static void remember(struct pool *pool, struct flow *flow, const struct request *request)
{
	if (flow->open_count == MOST_OPEN)
		drop_oldest(flow);
	if (flow->open_count == flow->open_room) {
		flow->open = pool_grow(pool, flow->open, flow->open_room, sizeof *request);
		memcpy(flow->open + flow->open_room, flow->open,
		       flow->open_first * sizeof *request);
		flow->open_room = MAX_OF(2 * flow->open_room, 1);
	}
	*open_at(flow, flow->open_count++) = *request;
}

/* The open message that has that PSN, or one of which only the PSN is known. */
static struct request recall(const struct flow *flow, uint32_t psn)
{
	for (uint32_t i = 0; i < flow->open_count; i++) {
		const struct request *request = open_at(flow, i);

		if (psn_after(psn, request->psn) < 0)
			break;
		if (psn_after(psn, request->last_psn) <= 0)
			return *request;
	}
	return (struct request){ .psn = psn };
}

static struct request request_of(const struct ib_packet *packet, struct moment now)
{
	enum work work = work_of(packet->operation);

	return (struct request){
		.sent = now,
		.address = packet->header.address,
		.psn = packet->header.psn,
		.last_psn = packet->header.psn,
		.rkey = packet->header.rkey,
		.length = work == WORK_ATOMIC ? sizeof(uint64_t) : packet->header.length,
		.work = work,
		.has_range = work != WORK_SEND && packet->whole_header &&
			     starts_message(packet->operation),
		.complete = ends_message(packet->operation),
		.wants_ack = packet->header.ack_request || work >= WORK_READ,
	};
}

static void draw_data(struct story *story, struct step step, const struct ib_packet *packet,
		      const struct request *request)
{
	bool summing = story_is_summing(story);
	bool bare = request ? request->work >= WORK_READ : packet->operation >= ROCE_ACKNOWLEDGE;

	if (!summing && !starts_message(packet->operation) && story->rung_count)
		story_pass(story, step.now);
	else if (!summing && request && request->has_range)
		story_draw(story, step, "%s", range_text(request).text);
	else if (summing || bare)
		story_draw(story, step, "%s", "");
	else
		story_draw(story, step, "%s%s", ends_message(packet->operation) ? "" : "more than ",
			   in_bytes(packet->payload.length).text);
}

static void count_request(struct story *story, enum side from, const struct ib_packet *packet)
{
	story_count(story, from, work_of(packet->operation), starts_message(packet->operation),
		    packet->payload.length);
}

static void take_new_request(struct story *story, enum side from, const struct ib_packet *packet,
			     struct moment now)
{
	struct flow *flow = &story->transfer->flows[from];
	struct request request = request_of(packet, now);
	struct request *newest = flow->open_count ? open_at(flow, flow->open_count - 1) : NULL;
	int32_t skipped = psn_after(request.psn, flow->next_psn);
	uint32_t mtu = story->transfer->mtu;

	if (skipped && !flow->loose) {
		flow->gaps[flow->skips.count % GAPS_KEPT] =
			(struct gap){ flow->next_psn, request.psn };
		mark(&flow->skips, now);
		story_draw(story, (struct step){ now, from, RUNG_TROUBLE, "gap", request.psn },
			   "%s missing before this one", counted(skipped, "packet").text);
	}
	flow->loose = request.work == WORK_READ && (!mtu || !request.has_range);
	if (request.work == WORK_READ && !flow->loose && request.length)
		request.last_psn = psn_add(request.psn, (request.length - 1) / mtu);
	flow->next_psn = psn_add(request.last_psn, 1);
	flow->moved_on = true;
	if (!starts_message(packet->operation) && newest && !newest->complete) {
		newest->last_psn = request.psn;
		newest->complete = request.complete;
		newest->wants_ack |= request.wants_ack;
	} else if (packet->kind != KIND_UC) {
		remember(story->pool, flow, &request);
	}
	draw_data(story, (struct step){ now, from, RUNG_DATA, work_labels[request.work], 0 },
		  packet, &request);
	count_request(story, from, packet);
}

static bool fills_gap(struct flow *flow, uint32_t psn)
{
	for (struct gap *gap = flow->gaps; gap < flow->gaps + GAPS_KEPT; gap++) {
		if (psn_after(psn, gap->first) >= 0 && psn_after(psn, gap->end) < 0) {
			gap->first = psn_add(psn, 1);
			return true;
		}
	}
	return false;
}

static void start_round(struct story *story, enum side from, const struct ib_packet *packet,
			struct moment now)
{
	static const char *const reasons[] = { [PROMPT_TIMEOUT] = "after a timeout",
					       [PROMPT_SEQUENCE] = "as the NAK asked",
					       [PROMPT_RNR] = "after the RNR wait" };
	struct flow *flow = &story->transfer->flows[from];
	uint32_t psn = packet->header.psn;

	flow->round_prompt = flow->prompt;
	flow->prompt = PROMPT_TIMEOUT;
	if (flow->round_prompt == PROMPT_TIMEOUT) {
		if (!flow->streak.count || flow->streak_request.psn != psn) {
			flow->streak = (struct marks){ 0 };
			flow->streak_request = recall(flow, psn);
			flow->streak_request.psn = psn;
		}
		mark(&flow->streak, now);
		mark(&flow->timeouts, now);
		flow->moved_on = false;
	}
	story_draw(story,
		   (struct step){ now, from, RUNG_TROUBLE, work_labels[work_of(packet->operation)],
				  psn },
		   "again from PSN %" PRIu32 ", %s", psn, reasons[flow->round_prompt]);
}

static void take_old_request(struct story *story, enum side from, const struct ib_packet *packet,
			     struct moment now)
{
	struct flow *flow = &story->transfer->flows[from];
	uint32_t psn = packet->header.psn;
	const char *label = work_labels[work_of(packet->operation)];
	bool unprompted = flow->prompt == PROMPT_TIMEOUT, unseen = fills_gap(flow, psn);
	bool steps_back = psn_after(psn, flow->last_psn) <= 0;
	bool soon = now.ns - flow->last_request.ns < DUPLICATE_NS;

	if (psn == flow->last_psn && unprompted && soon) {
		mark(&flow->duplicates, now);
		story_draw(story, (struct step){ now, from, RUNG_TROUBLE, label, psn },
			   "a duplicate");
	} else if (unseen && steps_back && unprompted && (soon || packet->kind == KIND_UC)) {
		story_draw(story, (struct step){ now, from, RUNG_TROUBLE, label, psn },
			   "out of order");
	} else {
		if (steps_back)
			start_round(story, from, packet, now);
		else
			story_pass(story, now);
		if (flow->round_prompt != PROMPT_RNR)
			mark(&flow->resent, now);
	}
	if (unseen)
		count_request(story, from, packet);
}

static void take_request(struct story *story, enum side from, const struct ib_packet *packet,
			 struct moment now)
{
	struct flow *flow = &story->transfer->flows[from];
	uint32_t psn = packet->header.psn;

	if (!flow->started) {
		flow->started = true;
		flow->first_psn = flow->next_psn = flow->next_response_psn = psn;
		flow->loose = false;
	}
	if (psn_after(psn, flow->next_psn) >= 0)
		take_new_request(story, from, packet, now);
	else
		take_old_request(story, from, packet, now);
	flow->last_psn = psn;
	flow->last_request = now;
}

/* Everything before `end` has arrived. */
static void acknowledge(struct flow *flow, uint32_t end, struct moment now)
{
	while (flow->open_count && psn_after(flow_oldest(flow)->last_psn, end) < 0 &&
	       (flow_oldest(flow)->complete || flow->open_count > 1))
		drop_oldest(flow);
	if (flow->stall.packet && psn_after(flow->stalled.psn, end) < 0) {
		flow->stalled_ns = MIN_OF(flow->stalled_ns + MAX_OF(now.ns - flow->stall.ns, 0),
					  INT64_MAX / 4);
		flow->stall.packet = 0;
	}
}

static void take_nak(struct story *story, enum side from, const struct ib_packet *packet,
		     struct moment now)
{
	static const char *const errors[] = { [NAK_INVALID_REQUEST] = "invalid request",
					      [NAK_ACCESS] = "remote access error",
					      [NAK_OPERATION] = "remote operation error" };
	struct flow *flow = &story->transfer->flows[other(from)];
	uint8_t value = packet->header.syndrome & SYNDROME_VALUE;
	uint32_t psn = packet->header.psn;

	acknowledge(flow, psn, now);
	if ((packet->header.syndrome & SYNDROME_KIND) == SYNDROME_RNR) {
		if (!flow->stall.packet) {
			flow->stall = now;
			flow->stalled = recall(flow, psn);
			flow->stalled.psn = psn;
		}
		flow->prompt = PROMPT_RNR;
		flow->rnr_timer = value;
		flow->streak = (struct marks){ 0 };
		mark(&flow->rnr_naks, now);
		story_draw(story, (struct step){ now, from, RUNG_TROUBLE, "RNR NAK", psn },
			   "no receive is posted; wait %s", in_time(rnr_delay_ns(value)).text);
	} else if (value == NAK_SEQUENCE) {
		flow->prompt = PROMPT_SEQUENCE;
		mark(&flow->sequence_naks, now);
		story_draw(story, (struct step){ now, from, RUNG_TROUBLE, "NAK", psn },
			   "PSN %" PRIu32 " did not arrive", psn);
	} else {
		if (!flow->refusal.packet) {
			flow->refusal = now;
			flow->refusal_code = value;
			flow->refused = recall(flow, psn);
		}
		story_draw(story, (struct step){ now, from, RUNG_FAILURE, "NAK", value }, "%s",
			   value < ARRAY_SIZE(errors) ? errors[value] : "unknown error");
	}
}

static void take_response(struct story *story, enum side from, const struct ib_packet *packet,
			  struct moment now)
{
	struct flow *flow = &story->transfer->flows[other(from)];
	uint8_t kind = packet->header.syndrome & SYNDROME_KIND;
	uint32_t psn = packet->header.psn, end = psn_add(psn, 1);
	bool read = packet->operation < ROCE_ACKNOWLEDGE;
	bool fresh =
		!(flow->started || flow->answered) || psn_after(psn, flow->next_response_psn) >= 0;

	flow->answered = true;
	if (packet->operation == ROCE_ACKNOWLEDGE &&
	    (kind == SYNDROME_RNR || kind == SYNDROME_NAK)) {
		take_nak(story, from, packet, now);
		return;
	}
	acknowledge(flow, ends_message(packet->operation) ? end : psn, now);
	if (fresh)
		flow->next_response_psn = end;
	if (flow->started && psn_after(end, flow->next_psn) > 0)
		flow->next_psn = end;
	/* A sum for each repeated answer would keep the retransmissions from folding. */
	if (!fresh && story_is_summing(story))
		story_pass(story, now);
	else
		draw_data(story,
			  (struct step){ now, from, RUNG_DATA, read ? "READ data" : "ACK", 0 },
			  packet, NULL);
	if (read && fresh)
		story_count(story, other(from), WORK_READ, 0, packet->payload.length);
}

void transfer_take(struct analysis *analysis, const struct ib_packet *packet)
{
	struct binding binding = pairing_place(analysis, packet);
	struct story *story = binding.target;

	if (!story->transfer) {
		story->transfer = pool_new(story->pool, struct transfer);
		story->transfer->mtu = story->handshake ? handshake_mtu(story) : 0;
	}
	if (!ends_message(packet->operation))
		story->transfer->mtu = (uint32_t)packet->payload.length;
	if (ib_packet_is_response(packet))
		take_response(story, binding.side, packet, analysis->now);
	else
		take_request(story, binding.side, packet, analysis->now);
	if (packet->protocol == PROTOCOL_IB && packet->operation == ROCE_SEND_ONLY)
		neighbour_take_ipoib(analysis, packet->payload, true);
}

bool transfer_expects(const struct story *story, enum side asker, const struct ib_packet *response)
{
	const struct flow *flow = story->transfer ? &story->transfer->flows[asker] : NULL;
	uint32_t psn = response->header.psn;

	return flow && flow->started && psn_after(psn, flow->next_psn) < 0 &&
	       psn_after(psn, flow->open_count ? flow_oldest(flow)->psn : flow->first_psn) >=
		       -PSN_WINDOW;
}

bool transfer_starts_anew(const struct story *story, enum side from, const struct ib_packet *packet,
			  struct moment now)
{
	const struct flow *flow = story->transfer ? &story->transfer->flows[from] : NULL;

	return flow && flow->started && !flow->loose && !ib_packet_is_response(packet) &&
	       abs(psn_after(packet->header.psn, flow->last_psn)) > PSN_FAR &&
	       abs(psn_after(packet->header.psn, flow->next_psn)) > PSN_FAR &&
	       now.ns - story->last.ns > REUSE_NS &&
	       !(story->handshake && handshake_is_live(story));
}

bool transfer_may_seek_partner(struct story *story)
{
	uint64_t searches = story->transfer->partner_searches++;

	return searches < EAGER_SEARCHES || !(searches & (searches - 1));
}

void transfer_absorb(struct story *story, struct story *reverse)
{
	story->transfer->flows[SERVER] = reverse->transfer->flows[CLIENT];
}
