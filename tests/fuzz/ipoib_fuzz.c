/*
 * Datagrams from the wire and frames from the kernel, for an IPoIB port that has neighbours. The
 * simulated world checks all that the port does, and that every packet is accounted for.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "sim/ipoib/world.h"

enum { FROM_WIRE, FROM_KERNEL, WAIT, KINDS };

void violation(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	abort();
}

static struct world *open_world(void)
{
	struct world *world = world_create(1);

	for (int i = 0; i < HOSTS; i++) {
		stack_join(&world->hosts[i], 1);
		host_change(&world->hosts[i], IPOIB_STATE_CHANGED, true);
	}
	world_settle(world);
	stack_arp(&world->hosts[A], B);
	stack_arp(&world->hosts[C], A);
	world_settle(world);
	return world;
}

/* The port may pass on a payload that it has no reason to read. The stacks would object to it. */
__typeof__(stack_take) __real_stack_take, __wrap_stack_take;
static bool stacks_listen;

void __wrap_stack_take(struct host *host, const uint8_t *frame, size_t size)
{
	if (stacks_listen)
		__real_stack_take(host, frame, size);
}

void fuzz_one(struct reader input)
{
	stacks_listen = true;

	struct world *world = open_world();
	struct host *a = &world->hosts[A], *c = &world->hosts[C];
	const struct ipoib_origin origin = { c->address.qpn, c->lid, c->address.gid,
					     a->address.gid };
	struct fuzz_step step;

	stacks_listen = false;
	while (read_step(&input, &step)) {
		uint8_t *bytes = exact_copy(step.bytes, step.size);

		if (step.kind % KINDS == FROM_WIRE)
			host_receive(a, &origin, bytes, step.size);
		else if (step.kind % KINDS == FROM_KERNEL)
			host_transmit(a, bytes, step.size);
		else
			world_advance(world, step.kind * NS_PER_S);
		free(bytes);
		world_settle(world);
	}
	world_destroy(world);
}

/* The last message as if A got it, and the last frame as if A sent it back. */
static void record(struct world *world)
{
	uint8_t *frame = world->delivered;

	world_settle(world);
	add_step(FROM_WIRE, world->sent, world->sent_size);
	memcpy(frame, frame + MAC_SIZE, MAC_SIZE);
	memcpy(frame + MAC_SIZE, world->hosts[A].mac, MAC_SIZE);
	add_step(FROM_KERNEL, frame, world->delivered_size);
	add_step(WAIT, NULL, 0);
	finish_seed();
	stacks_listen = true;
}

void fuzz_seeds(void)
{
	stacks_listen = true;

	struct world *world = open_world();
	struct host *a = &world->hosts[A];

	stack_arp(a, C);
	record(world);
	stack_solicit(a, C);
	record(world);
	stack_ping(a, C, 64);
	record(world);
	stack_ping(a, B, SIM_DATAGRAM_MTU + 1);
	record(world);
	stack_multicast(&world->hosts[C], 0);
	record(world);
	world_destroy(world);
}
