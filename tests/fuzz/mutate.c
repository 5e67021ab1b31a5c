#include "mutate.h"

enum { MOST_CHANGES = 6, LONGEST_PART = 64 };

enum change { FLIP, NUDGE, ANY_BYTE, EXTREME, OVERWRITE, APPEND, CUT, CHANGES };

/* Zeroes are mostly padding, so the others are chosen more often. */
static size_t choose_place(struct rng *rng, const uint8_t *bytes, size_t size)
{
	size_t place = rng_below(rng, (uint32_t)size);

	for (uint32_t tries = rng_below(rng, 8); tries && !bytes[place]; tries--)
		place = rng_below(rng, (uint32_t)size);
	return place;
}

size_t mutate(struct rng *rng, uint8_t *mutant, size_t room, struct reader parent,
	      struct reader other)
{
	static const uint8_t extremes[] = { 0, 1, 0x7f, 0x80, 0xff, 0xff };
	size_t size = MIN_OF(parent.left, room);

	memcpy(mutant, parent.next, size);
	for (uint32_t count = 1 + rng_below(rng, MOST_CHANGES); count; count--) {
		size_t place = choose_place(rng, mutant, size), left = size - place;
		size_t from = rng_below(rng, (uint32_t)other.left), part = other.left - from;
		uint32_t number = (uint32_t)rng_next(rng);

		/* Those that change the length come only last. */
		switch (rng_below(rng, count == 1 ? CHANGES : APPEND)) {
		case FLIP:
			mutant[place] ^= 1U << number % 8;
			break;
		case NUDGE:
			mutant[place] += number % 9 - 4;
			break;
		case ANY_BYTE:
			mutant[place] = (uint8_t)number;
			break;
		case EXTREME:
			memset(mutant + place, extremes[number / 4 % sizeof extremes],
			       MIN_OF(left, 1U << number % 4));
			break;
		case OVERWRITE:
			memcpy(mutant + place, other.next + from,
			       MIN_OF(MIN_OF(left, part), 1 + number % LONGEST_PART));
			break;
		case APPEND:
			/* Whole, or without the byte that chooses a setting. */
			part = MIN_OF(other.left - number % 2, room - size);
			memcpy(mutant + size, other.next + number % 2, part);
			size += part;
			break;
		default:
			size = place + 1;
		}
	}
	return size;
}
