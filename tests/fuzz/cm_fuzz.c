/*
 * CM MADs for a node that listens and has a connection in each stage, between which its program
 * makes calls and time passes. The simulator checks its events, and that nothing is left.
 */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "sim/ladder.h"

enum { TO_B, TO_A, ANSWER, REFUSE, WAIT, KINDS };

static void record(struct sim *s)
{
	list_for_each(packet, &s->packets, struct sim_packet, link)
		add_step(packet->to == B ? TO_B : TO_A, packet->packet.mad, MAD_SIZE);
}

/* The messages that would take each pair further are left in flight. */
static struct sim *open_world(void)
{
	struct sim *s = sim_create(&(struct sim_config){ .seed = 1, .keep_events = true });

	listening(s, B);
	sim_listen(s, B, CM_SPACE_UDP, 0);

	struct pair closing = established(s);

	established(s);
	requested(s);
	confirmed(s);
	accepted(s);
	ok(sim_disconnect(s, closing.a));
	connecting(s, A, B);
	ok(sim_connect(s, resolved(s, A, B, CM_SPACE_UDP), NULL));
	/* A label tells the REPs of two attempts apart, and a forged one may carry any. */
	list_for_each(id, &s->ids, struct sim_id, link)
		id->label = 0;
	return s;
}

static void make_calls(struct sim *s, bool agrees)
{
	list_for_each(id, &s->ids, struct sim_id, link) {
		if (id->phase == SIM_REQUESTED)
			(void)(agrees ? sim_accept(s, id, NULL) : sim_reject(s, id));
		else if (id->phase == SIM_ANSWERED)
			(void)(agrees ? sim_establish(s, id) : sim_reject(s, id));
		else if (id->phase == SIM_CONNECTED && !agrees)
			sim_disconnect(s, id);
	}
}

static void close_world(struct sim *s)
{
	/* A peer may ask for the longest timeouts that there are. */
	list_for_each(id, &s->ids, struct sim_id, link)
		if (id->cm)
			sim_destroy(s, id);
	sim_advance(s, NS_PER_S * 3600 * 24 * 7);
	flush(s);
	sim_wind_down(s);
	if (s->violation[0]) {
		fprintf(stderr, "%s\n", s->violation);
		abort();
	}

	size_t leaked = sim_free(s);

	assert(!leaked);
}

void fuzz_one(struct reader input)
{
	struct sim *s = open_world();
	struct fuzz_step step;

	while (read_step(&input, &step)) {
		unsigned kind = step.kind % KINDS;

		flush(s);
		if (kind == WAIT)
			sim_advance(s, (step.kind / KINDS + 1) * NS_PER_S);
		else if (kind == ANSWER || kind == REFUSE)
			make_calls(s, kind == ANSWER);
		else
			forge_bytes(s, kind == TO_A ? A : B, step.bytes,
				    MIN_OF(step.size, MAD_SIZE));
	}
	close_world(s);
}

void fuzz_seeds(void)
{
	for (unsigned call = ANSWER; call < KINDS; call++) {
		struct sim *s = open_world();

		for (int round = 0; round < 3; round++) {
			struct list *last = s->packets.prev;

			record(s);
			for (bool more = last != &s->packets; more;) {
				more = s->packets.next != last;
				sim_deliver(s,
					    container_of(s->packets.next, struct sim_packet, link),
					    false);
			}
			add_step((uint8_t)call, NULL, 0);
			if (call == WAIT)
				sim_advance(s, NS_PER_S);
			else
				make_calls(s, call == ANSWER);
		}
		close_world(s);
		finish_seed();
	}
}
