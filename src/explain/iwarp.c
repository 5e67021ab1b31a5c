#include "explain/iwarp_state.h"

enum {
	/* A connection that shows no iWARP in this many bytes is something else. */
	MOST_SEARCHED = 512 << 10,
	KEY_SIZE = 16,
};

const char *rdmap_label(enum rdmap_opcode opcode)
{
	static const char *const labels[RDMAP_OPCODE_COUNT] = {
		[RDMAP_WRITE] = "Write",
		[RDMAP_READ_REQUEST] = "Read",
		[RDMAP_READ_RESPONSE] = "Read data",
		[RDMAP_TERMINATE] = "Terminate",
	};

	return opcode >= RDMAP_OPCODE_COUNT ? "message" : labels[opcode] ? labels[opcode] : "Send";
}

struct story *iwarp_begin(struct analysis *analysis, const struct tcp_flow *flow, bool reversed)
{
	enum side dialler = reversed ? SERVER : CLIENT;
	const struct party *client = &flow->parties[dialler],
			   *server = &flow->parties[other(dialler)];
	struct story *story = analysis_begin(analysis, PROTOCOL_IWARP, KIND_RC, &client->address,
					     &server->address);
	const struct marks *syns = &flow->syns;

	story->parties[CLIENT] = *client;
	story->parties[SERVER] = *server;
	story->roles_known = syns->count || flow->accepted.packet;
	if (syns->count)
		story_draw(story,
			   (struct step){ { syns->packets[0], syns->first_ns },
					  dialler,
					  RUNG_CONTROL,
					  "SYN",
					  0 },
			   "port %u", flow->parties[SERVER].port);
	if (syns->count > 1) {
		story_draw(story, (struct step){ syns->last, dialler, RUNG_REPEAT, "SYN", 0 },
			   "again%s",
			   syns->count > 2 ? phrase(", the last of %" PRIu64, syns->count).text
					   : "");
	}
	if (flow->accepted.packet)
		story_draw(
			story,
			(struct step){ flow->accepted, other(dialler), RUNG_CONTROL, "SYN ACK", 0 },
			"%s", "");
	return story;
}

static void recognise(struct analysis *analysis, struct tcp_flow *flow, bool reversed)
{
	struct iwarp *iwarp = flow->iwarp;

	if (iwarp->story)
		return;
	iwarp->reversed = reversed;
	iwarp->story = iwarp_begin(analysis, flow, reversed);
}

static void take_frame(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		       const struct mpa_frame *frame)
{
	struct iwarp *iwarp = flow->iwarp;
	struct direction *own = &iwarp->directions[from], *peer = &iwarp->directions[other(from)];
	struct phrase data = private_data_text(frame->private_data, frame->private_size);
	struct phrase detail = phrase("revision %u%s%s", frame->revision, frame->crc ? ", CRC" : "",
				      frame->markers ? ", markers" : "");

	recognise(analysis, flow, (frame->kind == MPA_REQ) != (from == CLIENT));
	iwarp->story->roles_known = true;
	own->framed = analysis->now;
	own->wants_crc = frame->crc;
	own->wants_markers = frame->markers;
	own->deframer = (struct deframer){ .in_step = true, .certain = true };
	own->deframer.markers = peer->wants_markers;
	peer->deframer.markers = own->wants_markers;
	own->deframer.crc = peer->deframer.crc = own->wants_crc || peer->wants_crc;
	if (frame->kind == MPA_REQ) {
		iwarp->request = analysis->now;
	} else {
		iwarp->reply = analysis->now;
		iwarp->rejected = frame->reject;
		iwarp->reply_data = pool_print(&analysis->pool, "%s", data.text);
	}
	if (frame->enhanced)
		phrase_add(&detail, "IRD %u, ORD %u", frame->ird, frame->ord);
	if (frame->reject)
		detail = phrase("reject");
	phrase_add(&detail, "%s", data.text);
	story_draw(iwarp->story,
		   (struct step){ analysis->now, iwarp_side(iwarp, from),
				  frame->reject ? RUNG_FAILURE : RUNG_CONTROL,
				  mpa_kind_name(frame->kind), 0 },
		   "%s", detail.text);
}

static void drop_frame(struct analysis *analysis, struct direction *direction)
{
	pool_free(&analysis->pool, direction->frame_bytes);
	direction->frame_bytes = NULL;
	direction->frame_size = 0;
}

/* Its kind shows only in its tenth byte, which a later segment may bring. */
static int decode_frame(struct mpa_frame *frame, const uint8_t *bytes, size_t size)
{
	int wanted = mpa_frame_decode(frame, MPA_REQ, bytes, size);

	return wanted >= 0 ? wanted : mpa_frame_decode(frame, MPA_REP, bytes, size);
}

/* Takes the bytes of an MPA frame off `extent`, if it starts or continues one. */
static void gather_frame(struct analysis *analysis, struct tcp_flow *flow, enum side from,
			 struct extent *extent)
{
	struct direction *direction = &flow->iwarp->directions[from];
	struct mpa_frame frame;

	if (!direction->frame_bytes) {
		if (!extent->captured ||
		    decode_frame(&frame, extent->bytes, MIN_OF(extent->captured, KEY_SIZE)) < 0)
			return;
		direction->frame_bytes = pool_resize(&analysis->pool, NULL, MPA_FRAME_MAX);
	}

	int wanted = decode_frame(&frame, direction->frame_bytes, direction->frame_size);

	while (wanted > 0 && extent->length) {
		struct extent part = extent_first(*extent, wanted);

		/* Private data that the snap length cut off reads as zeroes; the header must be
		 * there. */
		if (part.captured < part.length && direction->frame_size < MPA_HEADER_SIZE) {
			wanted = -1;
			break;
		}
		memcpy(direction->frame_bytes + direction->frame_size, part.bytes, part.captured);
		direction->frame_size += part.length;
		*extent = extent_after(*extent, part.length);
		wanted = decode_frame(&frame, direction->frame_bytes, direction->frame_size);
	}
	if (!wanted)
		take_frame(analysis, flow, from, &frame);
	if (wanted <= 0)
		drop_frame(analysis, direction);
}

static void take_terminate(struct iwarp *iwarp, enum side from, struct fpdu *fpdu,
			   struct moment now)
{
	struct terminate terminate;
	bool has_cause = fpdu->payload.left >= sizeof(uint16_t);

	terminate_decode(&fpdu->payload, &terminate);
	if (fpdu->payload.overrun)
		terminate.has_segment = terminate.has_request = false;
	if (!iwarp->terminated.packet) {
		iwarp->terminated = now;
		iwarp->terminator = from;
		iwarp->has_cause = has_cause;
		iwarp->terminate = terminate;
	}
	story_draw(iwarp->story,
		   (struct step){ now, iwarp_side(iwarp, from), RUNG_FAILURE, "Terminate", 0 },
		   "%s", has_cause ? terminate_cause_text(terminate.cause) : "");
}

static struct phrase segment_text(struct fpdu *fpdu)
{
	const struct ddp_header *header = &fpdu->header;
	struct rdmap_read_request read;

	if (header->opcode == RDMAP_READ_REQUEST) {
		rdmap_read_request_decode(&fpdu->payload, &read);
		return fpdu->payload.overrun ? phrase("%s", "")
					     : phrase("%s at %#" PRIx64 ", STag %#" PRIx32,
						      in_bytes(read.size).text, read.source_offset,
						      read.source_stag);
	}

	struct phrase size =
		phrase("%s%s", header->last ? "" : "more than ", in_bytes(fpdu->payload_size).text);

	if (header->opcode != RDMAP_WRITE)
		return size;
	return phrase("%s at %#" PRIx64 ", STag %#" PRIx32, size.text, header->offset,
		      header->stag);
}

static void take_segment(struct iwarp *iwarp, enum side from, struct fpdu *fpdu, struct moment now)
{
	struct direction *own = &iwarp->directions[from], *peer = &iwarp->directions[other(from)];
	struct story *story = iwarp->story;
	enum rdmap_opcode opcode = fpdu->header.opcode;
	enum side side = iwarp_side(iwarp, from);
	struct step step = { now, side, RUNG_DATA, rdmap_label(opcode), 0 };
	bool starts = !own->inside_message;

	if (opcode == RDMAP_TERMINATE) {
		take_terminate(iwarp, from, fpdu, now);
		return;
	}
	own->inside_message = !fpdu->header.last;
	if (story_is_summing(story))
		story_draw(story, step, "%s", "");
	else if (starts)
		story_draw(story, step, "%s", segment_text(fpdu).text);
	else
		story_pass(story, now);
	if (opcode == RDMAP_READ_REQUEST) {
		own->open_reads++;
		own->last_read = now;
		story_count(story, side, WORK_READ, 1, 0);
	} else if (opcode == RDMAP_READ_RESPONSE) {
		peer->open_reads -= fpdu->header.last && peer->open_reads;
		story_count(story, other(side), WORK_READ, 0, fpdu->payload_size);
	} else {
		story_count(story, side, opcode == RDMAP_WRITE ? WORK_WRITE : WORK_SEND, starts,
			    fpdu->payload_size);
	}
}

static void take_fpdu(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		      struct fpdu *fpdu)
{
	struct iwarp *iwarp = flow->iwarp;
	struct direction *direction = &iwarp->directions[from];
	struct step step = { analysis->now, iwarp_side(iwarp, from), RUNG_TROUBLE, "damaged", 0 };

	if (fpdu->event == FPDU_SEGMENT) {
		recognise(analysis, flow, false);
		iwarp->directions[CLIENT].deframer.certain = true;
		iwarp->directions[SERVER].deframer.certain = true;
		take_segment(iwarp, from, fpdu, analysis->now);
	} else if (fpdu->event == FPDU_WRONG_CRC) {
		mark(&direction->wrong_crcs, analysis->now);
		story_draw(iwarp->story, step, "wrong CRC");
	} else if (fpdu->event == FPDU_NONSENSE && direction->framed.packet &&
		   !direction->lost.count && !direction->nonsense.count) {
		mark(&direction->nonsense, analysis->now);
		story_draw(iwarp->story, step, "no FPDU");
	} else if (fpdu->event != FPDU_NONE) {
		mark(&direction->lost, analysis->now);
	}
}

void iwarp_take(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		struct extent extent)
{
	if (!flow->iwarp)
		flow->iwarp = pool_new(&analysis->pool, struct iwarp);

	struct iwarp *iwarp = flow->iwarp;
	struct direction *direction = &iwarp->directions[from];
	bool owes_reply = iwarp->request.packet && !direction->framed.packet;
	struct extent first = extent_first(extent, 40);

	iwarp->searched += iwarp->story ? 0 : extent.length;
	iwarp->cut_short |= extent.captured < MIN_OF(extent.length, MPA_HEADER_SIZE);
	if (!direction->framed.packet && !direction->deframer.in_step)
		gather_frame(analysis, flow, from, &extent);
	if (owes_reply && !direction->framed.packet && !direction->frame_bytes &&
	    first.captured >= MIN_OF(first.length, MPA_HEADER_SIZE) &&
	    !flow->halves[from].missed.count && !iwarp->bad_reply.packet) {
		iwarp->bad_reply = analysis->now;
		iwarp->reply_data =
			pool_print(&analysis->pool, "%s", inert(first.bytes, first.captured).text);
		story_draw(iwarp->story,
			   (struct step){ analysis->now, iwarp_side(iwarp, from), RUNG_FAILURE,
					  "no MPA", 0 },
			   "\"%s\"", iwarp->reply_data);
	}
	while (extent.length && !iwarp->bad_reply.packet) {
		struct fpdu fpdu = deframe(&direction->deframer, &extent);

		take_fpdu(analysis, flow, from, &fpdu);
	}
}

void iwarp_take_end(struct analysis *analysis, struct tcp_flow *flow, enum side from,
		    const char *label)
{
	if (flow->iwarp && flow->iwarp->story)
		story_draw(flow->iwarp->story,
			   (struct step){ analysis->now, iwarp_side(flow->iwarp, from),
					  *label == 'R' ? RUNG_FAILURE : RUNG_CONTROL, label, 0 },
			   "%s", "");
}

bool iwarp_is_ruled_out(const struct tcp_flow *flow)
{
	return flow->iwarp && !flow->iwarp->story && flow->iwarp->searched > MOST_SEARCHED;
}
