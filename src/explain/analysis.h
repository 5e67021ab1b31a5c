/* What the followers of the protocols share: the present packet, the stories and one index. */
#pragma once

#include "explain/dissect.h"
#include "explain/explain.h"
#include "wire/icrc_check.h"

/* An answer that is missing this close to the capture's end may only be late. */
#define PATIENCE_NS INT64_C(1000000000)

enum topic {
	TOPIC_CM_ID,
	TOPIC_SIDR_ID,
	TOPIC_QP,	/* connected */
	TOPIC_UNPAIRED, /* the stories between two hosts that lack a QP number */
	TOPIC_SERVICE_QP,
	TOPIC_DATAGRAMS,
	TOPIC_QUERIES,
	TOPIC_NEIGHBOUR,
	TOPIC_TCP,
	TOPIC_RDMA_HOST,
};

struct key {
	struct gid from, to;
	uint64_t number, topic;
};

static inline struct key key_of(enum topic topic, const struct gid *from, const struct gid *to,
				uint64_t number)
{
	return (struct key){ *from, *to, number, topic };
}

/* What a key stands for, and which side of that its `from` is. */
struct binding {
	void *target;
	enum side side;
};

enum { SIGHTINGS = 16 };

struct analysis {
	struct pool pool;
	struct container *container;
	struct explanation result;
	struct entry *index;
	struct story_list stories;

	uint64_t first_ns;
	struct moment now;

	/* Packets that are explained in no story. */
	struct marks unknown_link, cut, malformed, damaged, seen_twice;
	uint32_t unknown_link_type;
	/* Answers whose request may be in a story that pairing did not get to. */
	struct marks unpaired;

	struct sighting {
		uint64_t digest, vantage;
		int64_t ns;
	} sightings[SIGHTINGS];
	uint64_t sighting_count, first_vantage;
	bool many_vantages;

	struct icrc_checker icrc_checker;
	uint64_t right_icrcs;
	struct marks wrong_icrcs, trusted_anyway;

	struct list tcp_flows;
	size_t tcp_bytes_held;
};

/* The target is NULL if there is none. */
struct binding analysis_find(struct analysis *analysis, struct key key);
void analysis_bind(struct analysis *analysis, struct key key, void *target, enum side side);

struct story *analysis_begin(struct analysis *analysis, enum protocol protocol, enum kind kind,
			     const struct gid *client, const struct gid *server);

/* Whether the capture went on for long enough after that time to show an answer. */
static inline bool analysis_outlasts(const struct analysis *analysis, int64_t ns)
{
	return analysis->result.duration_ns - ns > PATIENCE_NS;
}

/* Whether a connection or a datagram of that protocol has this host. For the conclusions. */
bool analysis_knows_host(struct analysis *analysis, enum protocol protocol, const struct gid *host);

PRINTF_LIKE(2) void analysis_warn(struct analysis *analysis, const char *format, ...);
