/*
 * Lines of a ladder diagram. The side that asked for a connection is on the left:
 *
 *     0.000 ms  client ----- REQ ----> server  5e0c11a7>00000000 tcp port 7174 ...
 *     0.021 ms                         server  9b3d20c4 IDLE => REQ_RCVD on REQ
 *     0.153 ms  client x---- REP ----- server  9b3d20c4>5e0c11a7 ...  [dropped]
 *
 * Only what is printable goes in: no private data, and node names are checked where they are given.
 */
#pragma once

#include "tap/fault_set.h"

enum { LADDER_LINE_SIZE = 512, LADDER_REMEMBERED_IDS = 1 << 14 };

/* All zeroes is an empty ladder. */
struct ladder {
	uint64_t first_ns; /* when the first line was drawn */
	int name_width;
	/* Communication ids seen asking, by their low bits. A DREQ does not say whose it is. */
	uint32_t askers[LADDER_REMEMBERED_IDS];
	uint32_t askers_qps[LADDER_REMEMBERED_IDS]; /* the same for a QP number and its node */
	char line[LADDER_LINE_SIZE];
};

void ladder_mark_asker(struct ladder *ladder, uint32_t communication_id);
bool ladder_is_asker(const struct ladder *ladder, uint32_t communication_id);

bool ladder_is_askers_qp(const struct ladder *ladder, const char *node, uint32_t qpn);

struct ladder_arrow {
	const char *label, *description;
	bool goes_right;
};

/* All give a line without its newline, valid until the next. */
const char *ladder_message(struct ladder *ladder, uint64_t now_ns, const struct packet_facts *facts,
			   const struct cm_mad *mad, const struct fault_verdict *verdict);
const char *ladder_arrow(struct ladder *ladder, uint64_t now_ns, const struct packet_facts *facts,
			 const struct ladder_arrow *arrow, const struct fault_verdict *verdict);

/* Something that happened on one side. */
const char *ladder_note(struct ladder *ladder, uint64_t now_ns, const char *node, bool asker,
			const char *text);
