#include "wire/layout.h"

#include <string.h>

enum { NUMBER_BITS = 64 };

static uint64_t get_bits(const uint8_t *bytes, size_t at, unsigned count)
{
	uint64_t value = 0;

	while (count) {
		unsigned left = 8 - at % 8, taken = MIN_OF(left, count);

		value = value << taken | (bytes[at / 8] >> (left - taken) & ((1U << taken) - 1));
		at += taken;
		count -= taken;
	}
	return value;
}

/* Into bits that are zero. */
static void put_bits(uint8_t *bytes, size_t at, unsigned count, uint64_t value)
{
	while (count) {
		unsigned left = 8 - at % 8, taken = MIN_OF(left, count);

		count -= taken;
		bytes[at / 8] |=
			(uint8_t)((value >> count & ((1U << taken) - 1)) << (left - taken));
		at += taken;
	}
}

union number {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
};

static uint64_t load(const void *member, size_t size)
{
	union number number = { .u64 = 0 };

	memcpy(&number, member, size);
	return size == 1 ? number.u8 : size == 2 ? number.u16 : size == 4 ? number.u32 : number.u64;
}

static void store(void *member, size_t size, uint64_t value)
{
	union number number = { .u64 = value };

	if (size == 1)
		number.u8 = (uint8_t)value;
	else if (size == 2)
		number.u16 = (uint16_t)value;
	else if (size == 4)
		number.u32 = (uint32_t)value;
	memcpy(member, &number, size);
}

void layout_decode(const struct layout *layout, void *record, const uint8_t *bytes)
{
	size_t at = 0;

	for (size_t i = 0; i < layout->field_count; at += layout->fields[i++].bits) {
		const struct field *field = &layout->fields[i];
		void *member = (char *)record + field->offset;

		if (field->bits > NUMBER_BITS)
			memcpy(member, bytes + at / 8, field->size);
		else if (field->size)
			store(member, field->size, get_bits(bytes, at, field->bits));
	}
}

void layout_encode(const struct layout *layout, const void *record, uint8_t *bytes)
{
	size_t at = 0;

	memset(bytes, 0, layout->size);
	for (size_t i = 0; i < layout->field_count; at += layout->fields[i++].bits) {
		const struct field *field = &layout->fields[i];
		const void *member = (const char *)record + field->offset;

		if (field->bits > NUMBER_BITS)
			memcpy(bytes + at / 8, member, field->size);
		else if (field->size)
			put_bits(bytes, at, field->bits, load(member, field->size));
	}
}

bool layout_matches(const struct layout *layout, const uint8_t *a, const uint8_t *b,
		    uint64_t components)
{
	size_t at = 0;

	for (size_t i = 0; i < layout->field_count && components;
	     at += layout->fields[i++].bits, components >>= 1) {
		const struct field *field = &layout->fields[i];

		if (!(components & 1) || !field->size)
			continue;
		if (field->bits > NUMBER_BITS
			    ? memcmp(a + at / 8, b + at / 8, field->size) != 0
			    : get_bits(a, at, field->bits) != get_bits(b, at, field->bits))
			return false;
	}
	return true;
}
