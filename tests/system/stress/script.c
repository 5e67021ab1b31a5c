#include "script.h"

#include <inttypes.h>
#include <string.h>

enum { KIB = 1024, WORD = sizeof(uint64_t), ALL_STEPS = 255, NO_ROUND = 0xffff };

static struct rng rng_for(const struct script *script, enum side side, uint32_t round,
			  uint32_t index)
{
	struct rng place = { (uint64_t)side << 32 | round << 8 | index };

	return (struct rng){ script->name ^ rng_next(&place) };
}

struct script script_of(uint64_t name)
{
	/* On either side of a ring's slot, a packet, a train and a whole ring. */
	static const uint32_t sizes[] = {
		48, 48, 200, 1504, 1504, 5000, 5000, 20 * KIB, 150 * KIB
	};
	struct rng rng = { name };
	struct script script = { .name = name };
	const uint32_t closers = 1 + rng_below(&rng, 3);

	script.largest = one_in(&rng, 100) ? 700 * KIB : sizes[rng_below(&rng, ARRAY_SIZE(sizes))];
	script.target_size = 2 * script.largest;
	script.rounds = 1 + rng_below(&rng, script.largest > 20 * KIB ? 4 : 12);
	if (script.largest < 20 * KIB && one_in(&rng, 40))
		script.rounds += 100;
	script.refused = one_in(&rng, 20);
	script.hangs_up[DIALLER] = closers & 1;
	script.hangs_up[ACCEPTOR] = closers & 2;
	return script;
}

uint32_t script_steps(const struct script *script, enum side side, uint32_t round)
{
	struct rng rng = rng_for(script, side, round, ALL_STEPS);

	return round + 1 == script->rounds ? 1 : 1 + rng_below(&rng, MOST_STEPS);
}

struct step script_step(const struct script *script, enum side side, uint32_t round, uint32_t index)
{
	enum { IWARP_HAS = 3 };
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_READ,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	const uint32_t choices = board->plan.iwarp ? IWARP_HAS : ARRAY_SIZE(opcodes);
	struct rng rng = rng_for(script, side, round, index);
	struct step step = { .is_mark = index + 1 == script_steps(script, side, round) };

	step.value = rng_next(&rng);
	step.opcode = step.is_mark ? IBV_WR_SEND : opcodes[rng_below(&rng, choices)];
	step.length = rng_below(&rng, script->largest + 1);
	if (one_in(&rng, 2))
		step.length >>= rng_below(&rng, 12);
	step.offset = rng_below(&rng, script->target_size - step.length + 1);
	if (step_is_atomic(&step)) {
		step.length = WORD;
		step.offset = WORD * rng_below(&rng, one_in(&rng, 2) ? 2 : script->largest / WORD);
	}
	return step;
}

void script_fill_targets(const struct script *script, enum side side, uint8_t *targets)
{
	fill_bytes(targets, 2 * (size_t)script->target_size,
		   rng_for(script, side, NO_ROUND, 0).state);
}

bool step_is_send(const struct step *step)
{
	return step->opcode == IBV_WR_SEND || step->opcode == IBV_WR_SEND_WITH_IMM;
}

bool step_is_write(const struct step *step)
{
	return step->opcode == IBV_WR_RDMA_WRITE || step->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool step_is_atomic(const struct step *step)
{
	return step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
	       step->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

bool step_has_immediate(const struct step *step)
{
	return step->opcode == IBV_WR_SEND_WITH_IMM || step->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool step_fetches(const struct step *step)
{
	return step->opcode == IBV_WR_RDMA_READ || step_is_atomic(step);
}

bool step_takes_receive(const struct step *step)
{
	return step_is_send(step) || step_has_immediate(step);
}

uint64_t step_comparand(const struct step *step, uint64_t word)
{
	return word + step->value % 2;
}

void step_apply(const struct step *step, uint8_t *target)
{
	uint64_t word;

	if (step_is_write(step))
		fill_bytes(target + step->offset, step->length, step->value);
	if (!step_is_atomic(step))
		return;
	memcpy(&word, target + step->offset, WORD);
	if (step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += step->value;
	else if (step_comparand(step, word) == word)
		word = step->value;
	memcpy(target + step->offset, &word, WORD);
}

void fill_bytes(uint8_t *bytes, size_t length, uint64_t seed)
{
	struct rng rng = { seed };
	uint64_t word;

	for (; length >= WORD; bytes += WORD, length -= WORD) {
		word = rng_next(&rng);
		memcpy(bytes, &word, WORD);
	}
	word = rng_next(&rng);
	memcpy(bytes, &word, length);
}

void expect_bytes(const uint8_t *actual, const uint8_t *expected, size_t length, uint64_t name,
		  const char *what)
{
	size_t at = 0;

	board_count(TOTAL_BYTES, length);
	if (memcmp(actual, expected, length) == 0)
		return;
	while (at + 1 < length && actual[at] == expected[at])
		at++;
	fail("%016" PRIx64 ": wrong byte in %s: byte %zu of %zu is %#x, not %#x", name, what, at,
	     length, actual[at], expected[at]);
}
