#include "parcel.h"

#include <string.h>

#include "script.h"

static const uint8_t guard[PARCEL_GUARD] = "not to be moved";

static uint8_t *second_piece(const struct parcel *parcel)
{
	return parcel->memory + PARCEL_GUARD;
}

static uint8_t *first_piece(const struct parcel *parcel)
{
	return second_piece(parcel) + parcel->length - parcel->cut + PARCEL_GUARD;
}

static uint8_t *guard_at(const struct parcel *parcel, int index)
{
	uint8_t *const places[] = { parcel->memory, first_piece(parcel) - PARCEL_GUARD,
				    first_piece(parcel) + parcel->cut };

	return places[index];
}

int parcel_prepare(const struct parcel *parcel, uint32_t lkey, struct ibv_sge entries[2])
{
	int count = 0;

	for (int i = 0; i < PARCEL_OVERHEAD / PARCEL_GUARD; i++)
		memcpy(guard_at(parcel, i), guard, PARCEL_GUARD);
	if (parcel->cut)
		entries[count++] =
			(struct ibv_sge){ (uintptr_t)first_piece(parcel), parcel->cut, lkey };
	if (parcel->length > parcel->cut)
		entries[count++] = (struct ibv_sge){ (uintptr_t)second_piece(parcel),
						     parcel->length - parcel->cut, lkey };
	return count;
}

void parcel_store(const struct parcel *parcel, const uint8_t *bytes)
{
	memcpy(first_piece(parcel), bytes, parcel->cut);
	memcpy(second_piece(parcel), bytes + parcel->cut, parcel->length - parcel->cut);
}

void parcel_expect(const struct parcel *parcel, const uint8_t *bytes, uint32_t length,
		   uint64_t name, const char *what)
{
	const uint32_t first = MIN_OF(length, parcel->cut);

	expect_bytes(first_piece(parcel), bytes, first, name, what);
	expect_bytes(second_piece(parcel), bytes + first, length - first, name, what);
	for (int i = 0; i < PARCEL_OVERHEAD / PARCEL_GUARD; i++)
		expect_bytes(guard_at(parcel, i), guard, PARCEL_GUARD, name, "a guard");
}
