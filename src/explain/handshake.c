#include "explain/handshake_state.h"
#include "explain/pairing.h"
#include "wire/cm_ip.h"
#include "wire/ipoib.h"

/* How much of a MAD it takes to have a field. */
enum {
	WITH_IDS = MAD_HEADER_SIZE + 8,
	WITH_REASON = MAD_HEADER_SIZE + 12,  /* or a DREQ's or SIDR_REP's QP */
	WITH_SERVICE = MAD_HEADER_SIZE + 16, /* or a REP's QP */
	WITH_QKEY = MAD_HEADER_SIZE + 24,
	WITH_REQ_QP = MAD_HEADER_SIZE + 35,
	WITH_TERMS = MAD_HEADER_SIZE + 52,
};

enum { DUPLICATE_NS = 1000000 };

struct received {
	struct cm_mad mad;
	size_t captured;
	struct moment now;
	struct story *story;
	enum side from;
};

struct message *handshake_message(const struct story *story, enum cm_mad_kind kind, enum side from)
{
	const struct handshake *handshake = story->handshake;

	for (uint32_t i = 0; i < handshake->message_count; i++)
		if (handshake->messages[i].kind == kind && handshake->messages[i].from == from)
			return &handshake->messages[i];
	return NULL;
}

static bool either_sent(const struct story *story, enum cm_mad_kind kind)
{
	return handshake_message(story, kind, CLIENT) || handshake_message(story, kind, SERVER);
}

bool handshake_is_live(const struct story *story)
{
	return story->handshake->claimed && !story->handshake->refusal.sent.packet &&
	       !either_sent(story, CM_MAD_DREP);
}

uint32_t handshake_mtu(const struct story *story)
{
	return story->handshake->mtu;
}

unsigned handshake_retry_count(const struct story *story)
{
	return story->handshake->has_terms ? story->handshake->retry_count : RETRIES_AT_MOST;
}

uint32_t handshake_qkey(const struct story *story)
{
	return story->handshake->qkey;
}

static bool decode(struct cm_mad *mad, const struct ib_packet *packet)
{
	uint8_t bytes[MAD_SIZE] = { 0 };

	memcpy(bytes, packet->payload.bytes, MIN_OF(packet->payload.captured, sizeof bytes));
	return cm_mad_decode(mad, bytes, sizeof bytes) == 0;
}

static bool is_sidr(enum cm_mad_kind kind)
{
	return kind == CM_MAD_SIDR_REQ || kind == CM_MAD_SIDR_REP;
}

static bool is_request(enum cm_mad_kind kind)
{
	return kind == CM_MAD_REQ || kind == CM_MAD_SIDR_REQ;
}

static struct binding find(struct analysis *analysis, const struct ib_packet *packet,
			   const struct cm_mad *mad)
{
	enum topic topic = is_sidr(mad->kind) ? TOPIC_SIDR_ID : TOPIC_CM_ID;
	struct binding receiver = { 0 };

	if (mad->remote_id || mad->kind == CM_MAD_SIDR_REP)
		receiver = analysis_find(analysis, key_of(topic, packet->destination,
							  packet->source, mad->remote_id));
	if (receiver.target || mad->kind == CM_MAD_SIDR_REP)
		return (struct binding){ receiver.target, other(receiver.side) };
	return analysis_find(analysis,
			     key_of(topic, packet->source, packet->destination, mad->local_id));
}

struct binding handshake_find(struct analysis *analysis, const struct ib_packet *packet)
{
	struct cm_mad mad;

	return decode(&mad, packet) ? find(analysis, packet, &mad) : (struct binding){ 0 };
}

/* For a message whose request the capture lacks, too. */
static struct binding begin(struct analysis *analysis, const struct ib_packet *packet,
			    const struct cm_mad *mad)
{
	enum cm_mad_kind kind = mad->kind;
	bool about_request = (kind == CM_MAD_MRA && mad->mra.subject == CM_ABOUT_REQ) ||
			     (kind == CM_MAD_REJ && mad->rej.subject == CM_ABOUT_REQ);
	bool from_server = kind == CM_MAD_REP || kind == CM_MAD_SIDR_REP || about_request;
	struct binding binding = { .side = from_server ? SERVER : CLIENT };
	struct story *story;

	if (kind == CM_MAD_DREQ)
		binding = pairing_find(analysis, packet, mad->dreq.remote_qpn);
	story = binding.target;
	if (!story || story->handshake) {
		binding.side = from_server ? SERVER : CLIENT;
		story = analysis_begin(analysis, packet->protocol,
				       is_sidr(kind) ? KIND_SIDR : KIND_RC,
				       from_server ? packet->destination : packet->source,
				       from_server ? packet->source : packet->destination);
		story->roles_known = from_server || is_request(kind) || kind == CM_MAD_RTU;
	}
	story->handshake = pool_new(story->pool, struct handshake);
	return (struct binding){ story, binding.side };
}

static void learn_id(struct analysis *analysis, struct story *story, enum side side, uint32_t id)
{
	story->handshake->ids[side] = id;
	story->handshake->has_id[side] = true;
	analysis_bind(analysis,
		      key_of(story->kind == KIND_SIDR ? TOPIC_SIDR_ID : TOPIC_CM_ID,
			     &story->parties[side].address, &story->parties[other(side)].address,
			     id),
		      story, side);
}

/* Gives false if it names another id than the story has for that side. */
static bool check_id(struct analysis *analysis, struct story *story, enum side side, uint32_t id)
{
	if (story->handshake->has_id[side])
		return !id || id == story->handshake->ids[side];
	if (id || (story->kind == KIND_SIDR && side == CLIENT))
		learn_id(analysis, story, side, id);
	return true;
}

static void learn_qp(struct analysis *analysis, struct story *story, enum side side, uint32_t qpn)
{
	struct party *party = &story->parties[side];
	const struct story *earlier =
		analysis_find(analysis, key_of(TOPIC_QP, &story->parties[other(side)].address,
					       &party->address, qpn))
			.target;

	if (earlier && earlier != story && earlier->handshake && handshake_is_live(earlier))
		story->handshake->predecessors[side] = earlier;
	party->qpn = qpn;
	party->has_qpn = true;
}

static void claim_qps(struct analysis *analysis, struct story *story)
{
	if (story->handshake->claimed)
		return;
	story->handshake->claimed = true;
	pairing_claim(analysis, story, CLIENT);
	pairing_claim(analysis, story, SERVER);
}

static struct phrase private_text(const struct received *in, size_t offset)
{
	return private_data_text(in->mad.private_data + offset,
				 cm_mad_private_size(in->mad.kind) - offset);
}

static struct phrase learn_service(const struct received *in, uint64_t id)
{
	struct story *story = in->story;
	struct cm_ip_header ip;

	if (in->captured < WITH_SERVICE)
		return phrase("%s", "");
	if (id == ipoib_service_id(id & IPOIB_MULTICAST_QPN)) {
		story->service =
			pool_print(story->pool, "IPoIB interface 0x%06" PRIx64, id & 0xffffff);
	} else if (!cm_port_space_name(id >> 16)) {
		story->service = pool_print(story->pool, "service %#" PRIx64, id);
	} else {
		story->service = pool_print(story->pool, "port %u", (uint16_t)id);
		story->parties[SERVER].port = (uint16_t)id;
		story->parties[SERVER].has_port = true;
		if (cm_ip_header_decode(&ip, in->mad.private_data, CM_IP_HEADER_SIZE) == 0) {
			story->parties[CLIENT].port = ip.source_port;
			story->parties[CLIENT].has_port = true;
		}
	}
	return phrase("%s", story->service);
}

static struct phrase take_req(struct analysis *analysis, const struct received *in)
{
	const struct cm_mad_req *req = &in->mad.req;
	struct handshake *handshake = in->story->handshake;
	struct phrase detail = learn_service(in, req->service_id);

	if (in->captured >= WITH_REQ_QP) {
		learn_qp(analysis, in->story, CLIENT, req->qp.qpn);
		phrase_add(&detail, "QP 0x%06" PRIx32, req->qp.qpn);
	}
	if (in->captured >= WITH_TERMS) {
		in->story->kind = req->transport == CM_TRANSPORT_UC ? KIND_UC
				  : req->extended_transport	    ? KIND_XRC
								    : KIND_RC;
		handshake->has_terms = true;
		handshake->retry_count = req->retry_count;
		handshake->cm_retries = req->max_cm_retries;
		if (mtu_code_is_valid(req->mtu_code)) {
			handshake->mtu = mtu_bytes(req->mtu_code);
			phrase_add(&detail, "MTU %" PRIu32, handshake->mtu);
		}
	}
	if (in->story->parties[CLIENT].has_port)
		phrase_add(&detail, "%s", private_text(in, CM_IP_HEADER_SIZE).text);
	return detail;
}

static void refuse(const struct received *in, uint16_t reason)
{
	struct story *story = in->story;
	const struct message *req = handshake_message(story, CM_MAD_REQ, CLIENT);
	bool repeated = req && req->sent.count + req->duplicates.count > 1;

	story->handshake->refusal = (struct refusal){
		.sent = in->now,
		.from = in->from,
		.reason = reason,
		.has_reason = in->captured >= WITH_REASON,
		.of_repeat =
			repeated && in->from == SERVER && !story->handshake->predecessors[CLIENT],
		.private_data = pool_print(story->pool, "%s", private_text(in, 0).text),
	};
}

static struct phrase take_rep(struct analysis *analysis, const struct received *in)
{
	struct phrase detail = { "" };

	if (in->captured >= WITH_SERVICE) {
		learn_qp(analysis, in->story, SERVER, in->mad.rep.qp.qpn);
		phrase_add(&detail, "QP 0x%06" PRIx32, in->mad.rep.qp.qpn);
	}
	if (in->story->parties[SERVER].has_port)
		phrase_add(&detail, "%s", private_text(in, 0).text);
	claim_qps(analysis, in->story);
	return detail;
}

static struct phrase take_rej(const struct received *in)
{
	struct phrase detail = { "" };
	uint16_t reason = in->mad.rej.reason;

	if (!in->story->handshake->refusal.sent.packet)
		refuse(in, reason);
	if (in->captured >= WITH_REASON)
		phrase_add(&detail, "reason %u: %s", reason, cm_rej_reason_name(reason));
	return detail;
}

static struct phrase take_sidr_rep(struct analysis *analysis, const struct received *in)
{
	struct story *story = in->story;
	struct party *server = &story->parties[SERVER];
	uint8_t status = in->mad.sidr_rep.status;

	if (status != CM_SIDR_OK) {
		refuse(in, status);
		return phrase("status %u: %s", status, cm_sidr_status_name(status));
	}
	if (in->captured < WITH_QKEY)
		return phrase("%s", "");
	server->qpn = in->mad.sidr_rep.qpn;
	server->has_qpn = true;
	story->handshake->qkey = in->mad.sidr_rep.qkey;
	analysis_bind(analysis,
		      key_of(TOPIC_SERVICE_QP, &story->parties[CLIENT].address, &server->address,
			     server->qpn),
		      story, CLIENT);
	return phrase("QP 0x%06" PRIx32 ", Q_Key %#" PRIx32, server->qpn, story->handshake->qkey);
}

/* Learns from the first copy of a message, and describes it. */
static struct phrase take_first(struct analysis *analysis, const struct received *in)
{
	switch (in->mad.kind) {
	case CM_MAD_REQ:
		return take_req(analysis, in);
	case CM_MAD_REP:
		return take_rep(analysis, in);
	case CM_MAD_RTU:
		in->story->handshake->data_before_rtu = in->story->transfer;
		claim_qps(analysis, in->story);
		break;
	case CM_MAD_REJ:
		return take_rej(in);
	case CM_MAD_MRA:
		return phrase("busy; wait up to %s",
			      in_time(INT64_C(4096) << in->mad.mra.service_timeout).text);
	case CM_MAD_SIDR_REQ:
		return learn_service(in, in->mad.sidr_req.service_id);
	case CM_MAD_SIDR_REP:
		return take_sidr_rep(analysis, in);
	case CM_MAD_LAP:
		return phrase("proposes an alternate path");
	case CM_MAD_APR:
		return phrase("status %u", in->mad.apr.status);
	default:
		break;
	}
	return phrase("%s", "");
}

/* The latest packet that answers this message, or 0. */
static uint64_t answer_to(const struct story *story, const struct message *message)
{
	static const enum cm_mad_kind answers[CM_MAD_KINDS] = {
		[CM_MAD_REQ] = CM_MAD_REP,	     [CM_MAD_REP] = CM_MAD_RTU,
		[CM_MAD_DREQ] = CM_MAD_DREP,	     [CM_MAD_LAP] = CM_MAD_APR,
		[CM_MAD_SIDR_REQ] = CM_MAD_SIDR_REP,
	};
	enum side peer = other(message->from);
	const struct message *answer = NULL;

	if (answers[message->kind])
		answer = handshake_message(story, answers[message->kind], peer);
	if (!answer && (message->kind == CM_MAD_REQ || message->kind == CM_MAD_REP))
		answer = handshake_message(story, CM_MAD_REJ, peer);
	return answer ? answer->sent.last.packet : 0;
}

/* Whether its sender has since sent what only follows the answer to it. */
static bool is_outdated(const struct story *story, const struct message *message)
{
	bool setup = message->kind == CM_MAD_REQ || message->kind == CM_MAD_REP;

	return (setup && handshake_message(story, CM_MAD_DREQ, message->from)) ||
	       (setup && handshake_message(story, CM_MAD_DREP, message->from)) ||
	       (message->kind == CM_MAD_REQ && handshake_message(story, CM_MAD_RTU, CLIENT));
}

static void take_repeat(const struct received *in, struct message *message)
{
	struct story *story = in->story;
	struct step step = { in->now, in->from, RUNG_REPEAT, cm_mad_name(message->kind), 0 };
	int64_t gap_ns = in->now.ns - message->sent.last.ns;
	uint64_t answer = answer_to(story, message);

	if (gap_ns < DUPLICATE_NS || is_outdated(story, message)) {
		mark(&message->duplicates, in->now);
		step.subject = 1;
		story_draw(story, step, "a duplicate");
		return;
	}
	if (answer > message->sent.last.packet) {
		story_mark_lost(story, answer);
		if (!message->unheard_answer)
			message->unheard_answer = answer;
	}
	mark(&message->sent, in->now);
	story_draw(story, step, "again after %s", in_time(gap_ns).text);
}

/* A server that refused a request forgets it, and may accept the same one when it comes again. */
static void forget_refusal(struct story *story)
{
	struct handshake *handshake = story->handshake;

	if (!handshake->refusal.sent.packet || handshake->refusal.from != SERVER ||
	    handshake_message(story, CM_MAD_REP, SERVER))
		return;
	handshake->earlier_refusal = handshake->refusal;
	handshake->refusal = (struct refusal){ 0 };
	handshake->has_id[SERVER] = false;
}

static void take_in_story(struct analysis *analysis, const struct received *in)
{
	struct story *story = in->story;
	struct handshake *handshake = story->handshake;
	enum cm_mad_kind kind = in->mad.kind;
	struct step step = { in->now, in->from, kind == CM_MAD_REJ ? RUNG_FAILURE : RUNG_CONTROL,
			     cm_mad_name(kind), 0 };

	if (kind == CM_MAD_REP)
		forget_refusal(story);

	struct message *message = handshake_message(story, kind, in->from);
	bool fits = check_id(analysis, story, in->from, in->mad.local_id);

	fits &= check_id(analysis, story, other(in->from), in->mad.remote_id);
	/* The REJ of a copy that comes after the RTU finds no id in a state to take it. */
	if (kind == CM_MAD_REJ && in->mad.rej.subject == CM_ABOUT_REQ && !in->mad.local_id)
		fits &= !handshake_message(story, CM_MAD_RTU, CLIENT);
	if (!fits && !(kind == CM_MAD_REJ && message)) {
		mark(&handshake->ghost, in->now);
		step.role = RUNG_REPEAT;
		step.subject = 2;
		story_draw(story, step, "about the copy, not this connection");
	} else if (message) {
		take_repeat(in, message);
	} else {
		handshake->messages = pool_grow(story->pool, handshake->messages,
						handshake->message_count, sizeof *message);
		handshake->messages[handshake->message_count++] =
			(struct message){ .kind = kind,
					  .from = in->from,
					  .tid = in->mad.tid,
					  .sent = marks_of(in->now) };
		story_draw(story, step, "%s", take_first(analysis, in).text);
	}
}

/* Ids are used again. A retransmission keeps its transaction id, and a new attempt does not. */
static bool is_new_attempt(const struct story *story, const struct cm_mad *mad, enum side from)
{
	const struct message *earlier = handshake_message(story, mad->kind, CLIENT);

	if (!is_request(mad->kind))
		return false;
	if (from != CLIENT || !story->roles_known)
		return true;
	if (!earlier)
		return either_sent(story, CM_MAD_DREQ);
	return earlier->tid != mad->tid;
}

void handshake_take(struct analysis *analysis, const struct ib_packet *packet)
{
	struct received in = { .captured = packet->payload.captured, .now = analysis->now };

	if (in.captured < WITH_IDS || !decode(&in.mad, packet)) {
		mark(in.captured < WITH_IDS ? &analysis->cut : &analysis->malformed, in.now);
		return;
	}

	struct binding binding = find(analysis, packet, &in.mad);

	if (!binding.target || is_new_attempt(binding.target, &in.mad, binding.side))
		binding = begin(analysis, packet, &in.mad);
	in.story = binding.target;
	in.from = binding.side;
	take_in_story(analysis, &in);
}
