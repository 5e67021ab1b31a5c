/*
 * What InfiniBand's port counters count: the packets that a train would be on a real cable. The
 * process that moves the data counts for both ports, since the other one may never run, and the
 * daemon adds up what all processes have counted.
 */
#pragma once

#include "transport/train.h"

struct address;
struct hca;

struct cable_load {
	uint64_t bytes, packets; /* from the LRH to the ICRC */
};

/* By the number of the switch's port. */
struct cable_meter {
	struct cable_load up, down; /* towards the switch, and from it */
};

enum { METERED_CABLES = UINT8_MAX + 1 };

/* Both are only for an adapter on a subnet. A datagram's length counts the room for a GRH. */
void meter_train(struct hca *hca, const struct address *to, const struct train *train);
/* The same for a send of one packet, with no immediate data. */
void meter_send(struct hca *hca, const struct address *to, uint32_t length, bool with_ack);
/* A write or read that was placed directly, with the answer that it would have had. */
void meter_placement(struct hca *hca, const struct address *to, bool is_write, uint32_t length,
		     uint32_t packets);
