/*
 * The model. A connection's name decides every request that either end makes, and every byte, so
 * each end knows what must arrive without being told.
 *
 * A script has rounds, and each round ends with a send, its mark. An end begins a round when its
 * last one has completed and the peer's mark for that has come. Each end has two targets for the
 * peer's writes, reads and atomics, which rounds use in turn: so when a mark arrives, that round's
 * target is at rest and can be compared whole. The last round is only a mark.
 */
#pragma once

#include "board.h"

enum { MOST_STEPS = 12, MOST_INLINE = 64 };

enum side { DIALLER, ACCEPTOR };

struct script {
	uint64_t name;
	uint32_t rounds;
	uint32_t largest; /* message */
	uint32_t target_size;
	bool refused;	  /* by the acceptor */
	bool hangs_up[2]; /* by side, once all is done */
};

struct step {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	uint32_t offset; /* in the target */
	uint64_t value;	 /* seeds the bytes, and is the immediate data or the operand */
	bool is_mark;
};

struct script script_of(uint64_t name);
uint32_t script_steps(const struct script *script, enum side side, uint32_t round);
struct step script_step(const struct script *script, enum side side, uint32_t round,
			uint32_t index);
/* What that side's two targets hold at first. */
void script_fill_targets(const struct script *script, enum side side, uint8_t *targets);

bool step_is_send(const struct step *step);
bool step_is_write(const struct step *step);
bool step_is_atomic(const struct step *step);
bool step_has_immediate(const struct step *step);
/* Whether it has an answer: a read or an atomic. */
bool step_fetches(const struct step *step);
bool step_takes_receive(const struct step *step);
/* What a compare-and-swap asks for, if it meets that word. Half of them miss. */
uint64_t step_comparand(const struct step *step, uint64_t word);
/* Does to a model of the target what the step does to the real one. */
void step_apply(const struct step *step, uint8_t *target);

void fill_bytes(uint8_t *bytes, size_t length, uint64_t seed);
/* Fails at the first difference. */
void expect_bytes(const uint8_t *actual, const uint8_t *expected, size_t length, uint64_t name,
		  const char *what);
