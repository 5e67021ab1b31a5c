/* A capture's TCP headers are made up: a socket shows neither its segments nor their numbers. */
#include "daemon/iw_line.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os.h"
#include "control/stream_messages.h"
#include "control/tap_messages.h"
#include "daemon/tap_service.h"
#include "tap/ladder.h"
#include "wire/tcp_frame.h"

_Static_assert(STREAM_CAPTURE_MAX + TCP_FRAME_OVERHEAD <= TAP_MAX_FRAME, "a piece fits a frame");

static struct iw_line *dialled;

static struct iw_line_key key_of(const struct node *node, const struct cm_address *initiator,
				 const struct cm_address *responder)
{
	struct iw_line_key key;

	memset(&key, 0, sizeof key);
	key.tcp[IW_INITIATOR] = *initiator;
	key.tcp[IW_RESPONDER] = *responder;
	/* Each namespace numbers its own interfaces. */
	key.tcp[IW_INITIATOR].scope_id = key.tcp[IW_RESPONDER].scope_id = 0;
	key.netns = gid_is_loopback(&responder->ip) ? node->id.netns : 0;
	return key;
}

static struct iw_line *take_dialled(const struct iw_line_key *key)
{
	struct iw_line *line;

	HASH_FIND(hh, dialled, key, sizeof *key, line);
	if (line) {
		HASH_DELETE(hh, dialled, line);
		line->hh.tbl = NULL;
	}
	return line;
}

static void name_end(struct iw_line_end *end, const struct node *node)
{
	char text[ADDRESS_TEXT_SIZE];

	end->is_ours = node;
	end->adapter_index = node ? node->id.device.index : 0;
	snprintf(end->name, sizeof end->name, "%s",
		 node ? node->id.name : address_text(&end->shown.ip, text));
}

static struct iw_line *new_line(const struct node *const nodes[IW_SIDES],
				const struct iw_line_end *initiator,
				const struct iw_line_end *responder)
{
	struct iw_line *line = calloc(1, sizeof *line);

	if (!line)
		return NULL;
	line->ends[IW_INITIATOR] = *initiator;
	line->ends[IW_RESPONDER] = *responder;
	for (int side = 0; side < IW_SIDES; side++) {
		name_end(&line->ends[side], nodes[side]);
		/* Wireshark takes a SYN for a repeat if the ports and the number have been seen. */
		line->ends[side].next_sequence = (uint32_t)os_now_ns();
	}
	return line;
}

struct iw_line *iw_line_dial(const struct node *node, const struct iw_line_end *own,
			     const struct node *peer_node, const struct iw_line_end *peer)
{
	struct iw_line *line = new_line((const struct node *[]){ node, peer_node }, own, peer);

	if (!line)
		return NULL;
	line->ends[IW_INITIATOR].is_held = true;
	line->key = key_of(node, &own->tcp, &peer->tcp);
	take_dialled(&line->key);
	HASH_ADD(hh, dialled, key, sizeof line->key, line);
	return line;
}

struct iw_line *iw_line_answer(const struct node *node, const struct iw_line_end *own,
			       const struct cm_address *peer)
{
	const struct iw_line_key key = key_of(node, peer, &own->tcp);
	const struct iw_line_end stranger = { .tcp = *peer, .shown = *peer };
	struct iw_line *line = take_dialled(&key);

	if (!line && !(line = new_line((const struct node *[]){ NULL, node }, &stranger, own)))
		return NULL;

	struct iw_line_end *end = &line->ends[IW_RESPONDER];

	if (!end->is_ours)
		end->shown = own->shown;
	if (own->tcp.scope_id)
		end->shown.scope_id = line->ends[IW_INITIATOR].shown.scope_id = own->tcp.scope_id;
	end->owner = own->owner;
	end->is_held = true;
	name_end(end, node);
	iw_line_open(line, 0);
	return line;
}

void iw_line_release(struct iw_line *line, enum iw_side side)
{
	line->ends[side].is_held = false;
	if (line->hh.tbl)
		take_dialled(&line->key);
	if (!line->ends[iw_other_side(side)].is_held)
		free(line);
}

static struct tap_parties parties_of(const struct iw_line *line)
{
	return (struct tap_parties){ .one = line->ends[IW_INITIATOR].owner,
				     .other = line->ends[IW_RESPONDER].owner };
}

static void capture(struct iw_line *line, enum iw_side sender, uint8_t flags, const void *bytes,
		    size_t size)
{
	struct iw_line_end *from = &line->ends[sender], *to = &line->ends[iw_other_side(sender)];
	const struct tcp_segment segment = {
		.source = from->shown.ip,
		.destination = to->shown.ip,
		.source_port = from->shown.port,
		.destination_port = to->shown.port,
		.sequence = from->next_sequence,
		.acknowledged = flags & TCP_IS_ACK ? to->next_sequence : 0,
		.flags = flags,
		.payload = bytes,
		.payload_size = size,
	};
	uint8_t frame[TAP_MAX_FRAME];

	from->next_sequence += flags & (TCP_IS_SYN | TCP_IS_FIN) ? 1 : size;
	if (tap_captures(parties_of(line)))
		tap_capture_frame(parties_of(line), frame, tcp_frame_encode(&segment, frame));
}

void iw_line_open(struct iw_line *line, int error)
{
	if (line->is_open)
		return;
	capture(line, IW_INITIATOR, TCP_IS_SYN, NULL, 0);
	if (error == ECONNREFUSED)
		capture(line, IW_RESPONDER, TCP_IS_RST | TCP_IS_ACK, NULL, 0);
	if (error)
		return;
	capture(line, IW_RESPONDER, TCP_IS_SYN | TCP_IS_ACK, NULL, 0);
	capture(line, IW_INITIATOR, TCP_IS_ACK, NULL, 0);
	line->is_open = true;
}

void iw_line_carry(struct iw_line *line, enum iw_side sender, const void *bytes, size_t size)
{
	if (size)
		capture(line, sender, TCP_IS_PSH | TCP_IS_ACK, bytes, size);
}

void iw_line_end(struct iw_line *line, enum iw_side sender, bool by_reset)
{
	if (!line->is_open || line->ends[sender].has_finished)
		return;
	capture(line, sender, (by_reset ? TCP_IS_RST : TCP_IS_FIN) | TCP_IS_ACK, NULL, 0);
	line->ends[sender].has_finished = true;
	line->ends[iw_other_side(sender)].has_finished |= by_reset;
}

void iw_line_overhear(struct iw_line *line, enum iw_side side, const void *bytes, size_t size)
{
	if (!line->ends[iw_other_side(side)].is_ours)
		iw_line_carry(line, iw_other_side(side), bytes, size);
}

void iw_line_overhear_end(struct iw_line *line, enum iw_side side, bool by_reset)
{
	if (!line->ends[iw_other_side(side)].is_ours)
		iw_line_end(line, iw_other_side(side), by_reset);
}

struct fault_verdict iw_line_judge(const struct iw_line *line, enum iw_side sender,
				   pid_t sender_pid, const struct mpa_frame *frame)
{
	char description[LADDER_LINE_SIZE] = "an FPDU";
	const struct packet_facts facts = {
		.kind = frame ? PACKET_MPA_REQ + frame->kind : PACKET_DATA,
		.from = line->ends[sender].name,
		.to = line->ends[iw_other_side(sender)].name,
		.sender_pid = sender_pid,
		.sender_adapter = line->ends[sender].adapter_index,
	};
	const struct ladder_arrow arrow = {
		.label = frame ? mpa_kind_name(frame->kind) : "data",
		.description = description,
		.goes_right = sender == IW_INITIATOR,
	};

	if (frame && tap_is_on())
		mpa_frame_describe(frame, description, sizeof description);
	return tap_judge_arrow(parties_of(line), &facts, &arrow);
}

void iw_line_note(const struct iw_line *line, enum iw_side side, const char *text)
{
	tap_note(line->ends[side].owner, line->ends[side].name, side == IW_INITIATOR, text);
}
