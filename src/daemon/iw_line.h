/*
 * A TCP connection as the tap sees it. If both its sockets are the daemon's they share one line, so
 * that each knows the other's run and addresses, and what is sent is judged and captured once: by
 * its sender if that is ours, and otherwise by its receiver.
 */
#pragma once

#include "base/hash.h"
#include "cm/address.h"
#include "daemon/node.h"
#include "tap/fault_set.h"
#include "wire/mpa_frame.h"

enum iw_side { IW_INITIATOR, IW_RESPONDER, IW_SIDES };

static inline enum iw_side iw_other_side(enum iw_side side)
{
	return side == IW_INITIATOR ? IW_RESPONDER : IW_INITIATOR;
}

struct iw_line_end {
	struct cm_address tcp;	 /* what the kernel knows it by */
	struct cm_address shown; /* and what programs do */
	uint64_t owner;

	/* The rest is the line's to fill in. */
	char name[CORE_NAME_SIZE]; /* of its node, or its address */
	uint32_t adapter_index;
	bool is_ours, is_held, has_finished;
	uint32_t next_sequence;
};

struct iw_line {
	struct iw_line_end ends[IW_SIDES];
	bool is_open;
	struct iw_line_key {
		struct cm_address tcp[IW_SIDES];
		uint64_t netns; /* of a line on loopback */
	} key;
	UT_hash_handle hh; /* while its responder may yet look for it */
};

/* Both give NULL without memory. `peer_node` is NULL unless a listener of the fabric is there. */
struct iw_line *iw_line_dial(const struct node *node, const struct iw_line_end *own,
			     const struct node *peer_node, const struct iw_line_end *peer);
struct iw_line *iw_line_answer(const struct node *node, const struct iw_line_end *own,
			       const struct cm_address *peer);
void iw_line_release(struct iw_line *line, enum iw_side side);

/* For the capture: the handshake, or its failure with that errno; bytes; and a FIN or an RST. */
void iw_line_open(struct iw_line *line, int error);
void iw_line_carry(struct iw_line *line, enum iw_side sender, const void *bytes, size_t size);
void iw_line_end(struct iw_line *line, enum iw_side sender, bool by_reset);
/* The last two, for what `side` has had from its peer. They do nothing if that is ours. */
void iw_line_overhear(struct iw_line *line, enum iw_side side, const void *bytes, size_t size);
void iw_line_overhear_end(struct iw_line *line, enum iw_side side, bool by_reset);

/* Asks the rules about a frame, which is drawn, or with NULL about an FPDU. */
struct fault_verdict iw_line_judge(const struct iw_line *line, enum iw_side sender,
				   pid_t sender_pid, const struct mpa_frame *frame);
void iw_line_note(const struct iw_line *line, enum iw_side side, const char *text);
