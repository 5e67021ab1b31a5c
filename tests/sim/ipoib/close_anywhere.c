/*
 * ipoib_close_anywhere SEEDS
 *
 * For each seed it plays a run once to the end, and then again for each of its steps, closing A's
 * port at that step. The rest of the run goes on, so the closed port still gets frames, answers,
 * requests and events. Even seeds play a fixed story in a world without trouble, with its events
 * in the seed's order. Odd ones make random moves while allocations and calls fail and packets are
 * lost, and then expect everything to work again.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/ipoib/world.h"

enum { NEVER = -1, RANDOM_MOVES = 60, TROUBLE_PERCENT = 5, SMALL = 100, LARGE = 3000, TRIES = 3 };

static struct world *world;
static struct host *a, *b, *c;
static unsigned long seed;
static long step, closing_step;

void violation(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("violation: ", stdout);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\nwith seed %lu, at step %ld; the port was to close at step %ld\n", seed, step,
	       closing_step);
	fflush(stdout);
	_Exit(EXIT_FAILURE);
}

static void tick(void)
{
	if (step++ == closing_step)
		host_close(a);
}

#define MOVE(call) (tick(), call)

static void settle(void)
{
	while (MOVE(world_step(world)))
		;
}

static void let_some_happen(void)
{
	for (uint32_t left = rng_below(&world->rng, 6); left; left--)
		MOVE(world_step(world));
}

static void expect(bool holds, const char *otherwise)
{
	if (!holds && !a->closing)
		violation("%s", otherwise);
}

static void flap(struct host *host)
{
	MOVE(host_change(host, IPOIB_STATE_CHANGED, false));
	let_some_happen();
	MOVE(host_change(host, IPOIB_STATE_CHANGED, true));
}

static void start_all(void)
{
	for (struct host *host = a; host <= c; host++) {
		MOVE(stack_join(host, 1));
		MOVE(host_change(host, IPOIB_STATE_CHANGED, true));
	}
	settle();
}

static void resolve_while_the_cm_is_silent(void)
{
	world->cm_is_silent = true;
	MOVE(stack_arp(a, B));
	MOVE(stack_solicit(c, A));
	settle();
	expect(a->resolved[B] && c->resolved[A], "an address was not resolved");
	MOVE(stack_ping(a, B, LARGE));
	MOVE(stack_ping(b, A, SMALL));
	flap(a);
	settle();
	MOVE(stack_arp(a, B));
	settle();
	expect(a->resolved[B], "the ARP reply was held behind a connection");
	MOVE(stack_solicit(a, B));
	settle();
	expect(a->resolved[B], "the neighbour advertisement was held behind a connection");
	world->cm_is_silent = false;
}

static void keep_everything_in_flight(void)
{
	for (int i = 0; i < 12; i++) {
		MOVE(stack_ping(a, B, SMALL));
		MOVE(stack_multicast(a, i % 4));
	}
	MOVE(stack_ping(a, C, LARGE));
	MOVE(stack_ping(b, A, LARGE));
	MOVE(stack_join(a, 7));
	let_some_happen();
	MOVE(stack_multicast(a, 2));
	MOVE(stack_join(a, 3));
	MOVE(stack_multicast(b, 1));
	settle();
	for (int i = 0; i < 12; i++)
		MOVE(stack_ping(a, B, SMALL));
	MOVE(host_change(a, IPOIB_MANAGER_CHANGED, true));
	MOVE(stack_multicast(a, 0));
	MOVE(stack_ping(a, C, SMALL));
	let_some_happen();
	MOVE(host_restart(b));
	MOVE(stack_ping(a, B, SMALL));
	settle();
}

static void move_at_random(void)
{
	uint32_t pick = rng_below(&world->rng, 4);
	struct host *host = &world->hosts[pick % HOSTS];
	int other = (int)(pick + 1 + rng_below(&world->rng, HOSTS - 1)) % HOSTS;

	tick();
	switch (rng_below(&world->rng, 16)) {
	case 0:
		host_change(host, rng_below(&world->rng, IPOIB_ADDRESS_CHANGED + 1), true);
		break;
	case 1:
		flap(host);
		break;
	case 2:
		if (host != a)
			host_restart(host);
		break;
	case 3:
		stack_join(host, rng_below(&world->rng, 8));
		break;
	case 4:
		world_advance(world, rng_below(&world->rng, 1000) * NS_PER_MS);
		break;
	case 5:
		stack_solicit(host, other);
		break;
	case 6:
	case 7:
		stack_arp(host, other);
		break;
	case 8:
	case 9:
		stack_multicast(host, rng_below(&world->rng, 5));
		break;
	default:
		stack_ping(host, other, rng_below(&world->rng, 4) ? SMALL : LARGE);
	}
	let_some_happen();
}

/* A dead connection each way may cost a packet. */
static void expect_ping(struct host *host, int target)
{
	MOVE(stack_arp(host, target));
	settle();
	host->pongs[target] = 0;
	for (int i = 0; i < TRIES && !host->pongs[target]; i++) {
		MOVE(stack_ping(host, target, SMALL));
		settle();
	}
	expect(host->pongs[target], "a host cannot reach another after the trouble is over");
}

static void expect_recovery(void)
{
	world->trouble_percent = 0;
	for (int i = 0; i < 2; i++) {
		settle();
		MOVE(world_advance(world, 16 * NS_PER_S));
	}
	settle();
	expect_ping(a, B);
	expect_ping(c, A);
	MOVE(stack_join(a, 4));
	settle();
	a->group_packets = 0;
	MOVE(stack_multicast(b, 2));
	MOVE(stack_multicast(b, 1));
	settle();
	expect(a->group_packets == 1, "multicast does not reach just the members");
}

static long play(long close_at)
{
	world = world_create(seed);
	a = &world->hosts[A], b = &world->hosts[B], c = &world->hosts[C];
	step = 0;
	closing_step = close_at;
	start_all();
	if (seed % 2 == 0) {
		resolve_while_the_cm_is_silent();
		keep_everything_in_flight();
	} else {
		expect_ping(a, B);
		world->trouble_percent = TROUBLE_PERCENT;
		for (int i = 0; i < RANDOM_MOVES; i++)
			move_at_random();
	}
	expect_recovery();
	world_destroy(world);
	return step;
}

int main(int argc, char **argv)
{
	unsigned long seeds = argc == 2 ? strtoul(argv[1], NULL, 10) : 0, closes = 0;

	if (!seeds) {
		fputs("usage: ipoib_close_anywhere SEEDS\n", stderr);
		return 2;
	}
	for (seed = 0; seed < seeds; seed++)
		for (long close_at = 0, steps = play(NEVER); close_at < steps; close_at++, closes++)
			play(close_at);
	printf("%lu runs, closed at %lu steps in all\n", seeds, closes);
	return EXIT_SUCCESS;
}
