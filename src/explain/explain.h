/*
 * Explains a capture: its bytes go in, and stories come out. There is no I/O and no clock here, and
 * memory follows the number of connections, not of packets.
 *
 *     container -> dissect -> ib_packet -> handshake, transfer, datagram, queries, neighbour
 *                          -> tcp -> deframe -> iwarp
 */
#pragma once

#include "explain/story.h"

struct story_list {
	struct story **stories; /* by their first packets */
	size_t count;
};

struct explanation {
	const char *refusal; /* why it is no capture, to follow its name; or NULL */
	uint64_t packets, rdma_packets;
	int64_t duration_ns;
	bool cut_off;
	const char **warnings; /* each to follow its name */
	size_t warning_count;
	struct story_list connections, exchanges;
};

struct analysis;

struct analysis *analysis_new(void);

/* Takes the next bytes of the file. Gives false once more would be of no use. */
bool analysis_feed(struct analysis *analysis, const void *bytes, size_t size);

/* Call it once, after the last bytes. The result lasts as long as the analysis. */
const struct explanation *analysis_finish(struct analysis *analysis);

size_t analysis_memory(const struct analysis *analysis);
void analysis_free(struct analysis *analysis);
