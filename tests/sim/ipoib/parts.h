/* What the files of the simulated world share. */
#pragma once

#include "sim/ipoib/world.h"

enum ticket_kind { QUERY, MEMBERSHIP, REQUEST, ROUTE, CHANNEL };

/* Something that a port has been given and must give back. It lasts as long as the world. */
struct ticket {
	struct list link;
	enum ticket_kind kind;
	struct host *host;
	uint64_t key;
	bool live;
	struct gid gid; /* of the other port, or the group */
	uint32_t qpn;
	uint16_t lid;
	bool receives, established;
	struct ticket *peer; /* the other end of a connection */
};

enum event_kind { PATH, JOINED, REQ, REP, ENDED, DATAGRAM, DATA, FRAME };

struct event {
	struct list link;
	enum event_kind kind;
	struct host *host, *sender;
	uint32_t qpn; /* of the port that it is for */
	struct ticket *ticket;
	struct ipoib_origin origin;
	size_t size;
	uint8_t bytes[];
};

/* world.c */
void *must_allocate(size_t size);
/* Draws whether the next thing goes wrong. */
bool trouble(struct world *world);
struct event *post(struct host *host, enum event_kind kind, struct ticket *ticket,
		   const uint8_t *bytes, size_t size);
struct ticket *issue(struct host *host, enum ticket_kind kind, uint64_t key, const struct gid *gid);
struct host *host_with(struct world *world, const struct gid *gid);

/* calls.c */
extern const struct ipoib_host callbacks;
