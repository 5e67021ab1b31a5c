/*
 * A message's place in registered memory. It lies in two pieces, the second before the first, with
 * guard bytes around each: so a scatter list that is walked wrongly, or too far, shows.
 */
#pragma once

#include "board.h"

enum { PARCEL_GUARD = 16, PARCEL_OVERHEAD = 3 * PARCEL_GUARD };

struct parcel {
	uint8_t *memory; /* of `length` + PARCEL_OVERHEAD bytes */
	uint32_t length;
	uint32_t cut; /* the first piece's length. With 0 there is only the second. */
};

/* Sets the guards and fills `entries`. Returns their number. */
int parcel_prepare(const struct parcel *parcel, uint32_t lkey, struct ibv_sge entries[2]);
void parcel_store(const struct parcel *parcel, const uint8_t *bytes);
/* The guards must stand, and the first `length` bytes be those. */
void parcel_expect(const struct parcel *parcel, const uint8_t *bytes, uint32_t length,
		   uint64_t name, const char *what);
