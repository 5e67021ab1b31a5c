/*
 * What a capture shows of one connection, or of one exchange outside any: a ladder, a verdict and
 * further findings. Its size is bounded, however many packets it has: repeats fold into one rung,
 * and transfers beyond the first few into sums. All its text is printable ASCII.
 */
#pragma once

#include "explain/pool.h"
#include "explain/words.h"

/* The client asked, and is drawn on the left. If nobody was seen asking, it spoke first. */
enum side { CLIENT, SERVER, SIDES };

static inline enum side other(enum side side)
{
	return side == CLIENT ? SERVER : CLIENT;
}

enum protocol { PROTOCOL_ROCE, PROTOCOL_IB, PROTOCOL_IWARP, PROTOCOL_IPOIB, PROTOCOL_IP };

enum kind { KIND_RC, KIND_UC, KIND_XRC, KIND_SIDR, KIND_UD, KIND_ARP, KIND_ND, KIND_SA };

enum severity { SEVERITY_OK, SEVERITY_WARNING, SEVERITY_ERROR, SEVERITIES };

/* From OUTCOME_REFUSED on they are errors. */
enum outcome {
	OUTCOME_NONE,
	OUTCOME_CLOSED,
	OUTCOME_OPEN,
	OUTCOME_ANSWERED,
	OUTCOME_INCOMPLETE,
	OUTCOME_REFUSED,
	OUTCOME_ABANDONED,
	OUTCOME_UNANSWERED,
	OUTCOME_FAILED,
};

enum work { WORK_SEND, WORK_WRITE, WORK_READ, WORK_ATOMIC, WORK_KINDS };

/* By the side that asked for the work, so a read's bytes count for the reader. */
struct tally {
	uint64_t messages[SIDES][WORK_KINDS], bytes[SIDES];
};

enum rung_role {
	RUNG_CONTROL,
	RUNG_DATA,
	RUNG_SUM,     /* of many packets in both directions */
	RUNG_TROUBLE, /* what a transfer can recover from */
	RUNG_REPEAT,  /* of a control message */
	RUNG_FAILURE,
};

struct rung {
	struct moment first, last;
	uint64_t count; /* of packets; of repeats or messages where those are drawn as one */
	const char *label;
	char *detail;
	struct sum {
		struct tally tally;
		uint64_t troubles;
	} * sum;
	uint32_t subject; /* rungs fold only if this is the same */
	enum rung_role role : 8;
	enum side from : 8;
	bool lost;
};

struct finding {
	const char *code;
	const char *text;
	enum severity severity;
	struct marks marks;
};

struct party {
	struct gid address;
	uint32_t qpn;
	uint16_t port;
	bool has_qpn, has_port;
};

struct story {
	struct pool *pool;
	uint64_t number; /* among the connections or the exchanges, from 1, once all is read */
	enum protocol protocol;
	enum kind kind;
	bool roles_known;
	bool left_out; /* merged into another, or beside the point */
	struct party parties[SIDES];
	const char *service; /* "port 7174", or NULL */
	struct moment first, last;
	struct tally tally;

	struct rung *rungs;
	uint32_t rung_count, data_rungs, trouble_rungs;
	uint64_t rungs_left_out;

	enum outcome outcome;
	struct finding verdict;
	struct finding *findings;
	uint32_t finding_count;
	enum severity severity; /* the worst of them all */

	/* Each belongs to the file of that name, and is NULL unless that has seen a packet. */
	struct handshake *handshake;
	struct transfer *transfer;
	struct neighbour *neighbour;
	struct queries *queries;
	struct marks damaged, congested, wrong_qkey;
};

static inline bool story_is_connection(const struct story *story)
{
	return story->kind <= KIND_SIDR;
}

/* "the client", or its address if the roles are unknown. */
struct phrase story_name(const struct story *story, enum side side);

/* Counts the packet as the story's, without drawing it. */
void story_touch(struct story *story, struct moment now);

struct step {
	struct moment now;
	enum side from;
	enum rung_role role;
	const char *label; /* a literal */
	uint32_t subject;
};

/* Draws the step, or folds it into a repeat of itself, or into a sum. */
PRINTF_LIKE(3) void story_draw(struct story *story, struct step step, const char *format, ...);

/* Whether the next RUNG_DATA would be summed up, so that nobody need describe it. */
bool story_is_summing(const struct story *story);

/* Counts a packet that is not drawn: in the sum if there is one. */
void story_pass(struct story *story, struct moment now);

/* Adds to the tallies. Call it after drawing or passing the packet. */
void story_count(struct story *story, enum side asker, enum work work, unsigned messages,
		 uint64_t bytes);

/* Later packets show that this one did not arrive. */
void story_mark_lost(struct story *story, uint64_t packet);

/* Takes over the ladder and the counts of a story that proved to be its other direction. */
void story_absorb(struct story *story, struct story *reverse);

PRINTF_LIKE(5)
void story_find(struct story *story, enum severity severity, const char *code, struct marks marks,
		const char *format, ...);

/* The first verdict stands. A later one is kept as a finding if it is an error. */
PRINTF_LIKE(5)
void story_judge(struct story *story, enum outcome outcome, const char *code, struct marks marks,
		 const char *format, ...);

/* "3 sends, 1 write (128 bytes)"; empty for none. */
struct phrase tally_text(const struct tally *tally, enum side side);
