/*
 * The random simulator: long games with many connections in both directions, on a virtual clock,
 * with loss, duplication, reordering, late completions, restarts and failed allocations.
 *
 *     simulate FIRST_SEED COUNT     plays that many games, and prints the ladder of one that fails
 *     simulate SEED                 prints that game's ladder
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/rng.h"
#include "sim/model.h"

enum { STEPS = 600, MAX_RETRIES = 15, ALLOCATIONS_IN_A_STEP = 8 };

/* The protocol's premise: the network does not keep a packet for ever. */
#define PACKET_LIFE_NS (4 * NS_PER_S)

/* Calls that lead forward are favoured, so that connections get far. */
static const uint32_t weights[MOVE_TYPES] = {
	[MOVE_CONNECT] = 2,    [MOVE_FETCH] = 20,     [MOVE_ACCEPT] = 40,
	[MOVE_ESTABLISH] = 30, [MOVE_REJECT] = 2,     [MOVE_NOTIFY] = 2,
	[MOVE_DISCONNECT] = 5, [MOVE_DESTROY] = 2,    [MOVE_STOP_LISTENING] = 1,
	[MOVE_DELIVER] = 60,   [MOVE_COMPLETE] = 8,   [MOVE_FIND_ROUTE] = 40,
	[MOVE_DROP] = 10,      [MOVE_DUPLICATE] = 10, [MOVE_RESTART] = 1,
	[MOVE_TCP] = 200,      [MOVE_TCP_FAULT] = 2,
};

static struct model_rules draw_rules(struct rng *rng)
{
	bool iwarp = rng_below(rng, 5) == 0;

	return (struct model_rules){
		.iwarp = iwarp,
		.wishes = iwarp ? MODEL_WISHES : 0,
		.moves = EVERY_MOVE & ~MOVE_BIT(MOVE_EXPIRE) &
			 ~(rng_below(rng, 4) ? MOVE_BIT(MOVE_STOP_LISTENING) : 0),
		.routes = ROUTE(A, A) | ROUTE(A, B) | ROUTE(B, A) | ROUTE(B, B),
		.attempts = MODEL_ATTEMPTS_MAX,
		.faults = (uint8_t)rng_below(rng, UINT8_MAX),
		.restarts = (uint8_t)rng_below(rng, 3),
		.retries = (uint8_t)(1 + rng_below(rng, MAX_RETRIES)),
		.backlog = (uint8_t)(1 + rng_below(rng, 4)),
		.datagram = !iwarp && rng_below(rng, 8) == 0,
		.late_completions = rng_below(rng, 4) != 0,
		.late_routes = rng_below(rng, 2) != 0,
	};
}

static void play_random_move(struct model *model, struct rng *rng)
{
	struct move moves[MODEL_MOVES_MAX];
	size_t count = model_list_moves(model, moves);
	uint32_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += weights[moves[i].type];

	uint32_t ticket = rng_below(rng, total);

	for (size_t i = 0; i < count; i++) {
		if (ticket < weights[moves[i].type]) {
			model_play(model, &moves[i]);
			return;
		}
		ticket -= weights[moves[i].type];
	}
}

static void let_time_pass(struct model *model, struct rng *rng)
{
	struct sim *sim = model->sim;

	sim_advance(sim, rng_below(rng, 3000) * NS_PER_MS);
	list_for_each_safe(packet, &sim->packets, struct sim_packet, link)
		if (sim->now_ns - packet->sent_ns > PACKET_LIFE_NS)
			sim_drop(sim, packet);
	model_check(model);
}

/* The explorer puts off the completions of a send that is still being retried; this does not. */
static void pay_oldest_debt(struct model *model)
{
	struct sim_debt *debt = list_first(&model->sim->debts, struct sim_debt, link);

	if (debt)
		sim_pay(model->sim, debt);
	model_check(model);
}

static void take_step(struct model *model, struct rng *rng)
{
	uint32_t draw = rng_below(rng, 100);

	model->sim->fail_allocation =
		rng_below(rng, 10) ? 0 : 1 + rng_below(rng, ALLOCATIONS_IN_A_STEP);
	if (draw < 8)
		let_time_pass(model, rng);
	else if (draw < 12)
		pay_oldest_debt(model);
	else
		play_random_move(model, rng);
}

static bool play_game(uint64_t seed, FILE *log)
{
	struct rng rng = { seed };
	const struct model_rules rules = draw_rules(&rng);
	struct model model;

	model_start(&model, &rules, (struct sim_config){ .seed = rng_next(&rng), .log = log });
	for (int step = 0; step < STEPS && !model.sim->violation[0]; step++)
		take_step(&model, &rng);
	/* Some games end in a crash instead, with everything still under way. */
	if (!model.sim->violation[0] && rng_below(&rng, 4))
		sim_wind_down(model.sim);

	bool sound = !model.sim->violation[0];

	if (log && !sound)
		fprintf(log, "violation: %s\n", model.sim->violation);

	size_t leaked = sim_free(model.sim);

	if (log && leaked)
		fprintf(log, "violation: destroyed nodes left %zu blocks of memory\n", leaked);
	return sound && !leaked;
}

static bool parse(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end && !errno;
}

int main(int argc, char **argv)
{
	uint64_t first, count;

	if (argc == 2 && parse(argv[1], &first))
		return play_game(first, stdout) ? 0 : 1;
	if (argc != 3 || !parse(argv[1], &first) || !parse(argv[2], &count)) {
		fprintf(stderr, "usage: simulate SEED [COUNT]\n");
		return 2;
	}
	for (uint64_t seed = first; seed - first < count; seed++) {
		if (!play_game(seed, NULL)) {
			play_game(seed, stdout);
			printf("replay it with: simulate %" PRIu64 "\n", seed);
			return 1;
		}
	}
	printf("%" PRIu64 " games, no violation\n", count);
	return 0;
}
