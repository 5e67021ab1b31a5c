#include "excuse.h"

#include <inttypes.h>

#include "script.h"

static struct board_lane *lane_of(const struct terms *terms, enum side side)
{
	return &board->workers[terms->workers[side]].lanes[terms->lanes[side]];
}

static pact *pact_of(const struct terms *terms)
{
	return &lane_of(terms, DIALLER)->pacts[terms->pact];
}

static spell *death_of(const struct terms *terms, enum side side)
{
	return &board->workers[terms->workers[side]].death;
}

bool terms_draw(struct terms *terms, uint32_t worker, uint32_t lane, uint32_t pact_index,
		struct rng *rng)
{
	*terms = (struct terms){ .workers[DIALLER] = worker,
				 .lanes[DIALLER] = lane,
				 .pact = pact_index };
	terms->name = rng_next(rng) & ~PACT_REQUESTED;
	terms->workers[ACCEPTOR] = rng_below(rng, board->plan.workers);
	terms->lanes[ACCEPTOR] = rng_below(rng, board->plan.lanes);
	terms->deaths[DIALLER] = *death_of(terms, DIALLER);
	terms->deaths[ACCEPTOR] = *death_of(terms, ACCEPTOR);
	terms->rough = board->rough;
	terms->lossy = board->lossy;
	terms->door = lane_of(terms, ACCEPTOR)->door;
	*pact_of(terms) = terms->name;
	return terms->door;
}

static bool someone_died(const struct terms *terms)
{
	return spell_has_touched(death_of(terms, DIALLER), terms->deaths[DIALLER]) ||
	       spell_has_touched(death_of(terms, ACCEPTOR), terms->deaths[ACCEPTOR]);
}

static bool is_withdrawn(const struct terms *terms)
{
	return (*pact_of(terms) & ~PACT_REQUESTED) != terms->name;
}

bool terms_take_request(const struct terms *terms, uint32_t worker, uint32_t lane)
{
	uint64_t seen = terms->name;

	must(terms->pact < DIALS_PER_LANE);
	for (enum side side = DIALLER; side <= ACCEPTOR; side++)
		must(terms->workers[side] < board->plan.workers &&
		     terms->lanes[side] < board->plan.lanes);
	if (terms->workers[ACCEPTOR] != worker || terms->lanes[ACCEPTOR] != lane) {
		/* The port has changed hands. */
		must(terms_excuse_failure(terms, false));
		return false;
	}
	if (!atomic_compare_exchange_strong(pact_of(terms), &seen, seen | PACT_REQUESTED) &&
	    seen == (terms->name | PACT_REQUESTED))
		fail("%016" PRIx64 ": one attempt gave two requests", terms->name);
	return true;
}

void terms_withdraw(const struct terms *terms)
{
	uint64_t seen = *pact_of(terms);

	while ((seen & ~PACT_REQUESTED) == terms->name &&
	       !atomic_compare_exchange_weak(pact_of(terms), &seen, 0))
		;
}

bool terms_excuse_failure(const struct terms *terms, bool was_answered)
{
	return is_withdrawn(terms) || someone_died(terms) ||
	       spell_has_touched(&board->rough, terms->rough) ||
	       (!was_answered && lane_of(terms, ACCEPTOR)->door != terms->door);
}

bool terms_excuse_silence(const struct terms *terms)
{
	return spell_has_touched(&board->lossy, terms->lossy) &&
	       (is_withdrawn(terms) || someone_died(terms));
}
