/*
 * An adapter's side of the tap. The daemon has the rules and the captures, and says in a shared
 * word at which points it wants to be asked (base/tap_points.h).
 */
#pragma once

#include "tap/courier.h"
#include "transport/hca.h"

/* Holds up the packets of one direction, as the verdicts say. */
struct tap_lane {
	struct courier courier;
	struct timer_queue arrivals;
};

struct adapter_tap {
	struct tap_lane outbound, inbound;
	struct list blocked; /* packets that were due when their ring was full, oldest first */
	struct timer timer;
};

struct adapter;

void tap_start(struct adapter *adapter);

/* For the hca_host. */
bool tap_send(struct hca *hca, const struct tapped_train *tapped);
void tap_receive(struct hca *hca, const struct tapped_train *tapped);
int tap_ask_failure(struct hca *hca, enum tap_point point);

/* The process ends. What is late leaves now, since a network would not lose it with its sender. */
void tap_flush(struct adapter *adapter);

/* A packet has left whose verdict was to kill or to unplug its sender. */
void tap_accept_strike(struct adapter *adapter, bool kills);
