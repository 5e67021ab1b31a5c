/*
 * Why a connection may fail. The dialler notes how things stand on the board, and sends that with
 * its request. Whatever has changed since then is an excuse, and nothing else is.
 */
#pragma once

#include "board.h"

/* It must fit the 56 bytes of a request's private data, beside the dialler's targets. */
struct terms {
	uint64_t name;
	uint32_t deaths[2]; /* by side, as are the workers and lanes */
	uint32_t rough, lossy, door;
	uint8_t workers[2], lanes[2];
	uint8_t pact;
};

/* Picks a lane to dial. Returns false if that does not listen. */
bool terms_draw(struct terms *terms, uint32_t worker, uint32_t lane, uint32_t pact_index,
		struct rng *rng);
/* For the lane that gets the request. Returns whether it was meant, and fails on a second one. */
bool terms_take_request(const struct terms *terms, uint32_t worker, uint32_t lane);
/* Gives both ends an excuse. */
void terms_withdraw(const struct terms *terms);

bool terms_excuse_failure(const struct terms *terms, bool was_answered);
/* Whether the peer has gone, and the one message that says so may have been lost. */
bool terms_excuse_silence(const struct terms *terms);
