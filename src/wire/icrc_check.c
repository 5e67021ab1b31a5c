#include "wire/icrc_check.h"

#include <endian.h>

/* Polynomials modulo CRC-32's, with the coefficient of x^0 in the top bit. */
#define POLYNOMIAL UINT32_C(0xedb88320)
#define ONE UINT32_C(0x80000000)
#define INVERSE_OF_X ((ONE ^ POLYNOMIAL) << 1 | 1)

/* From the IPv4 id to the end of the UDP header. */
enum { HEADER_BYTES_FROM_ID = 16 + 8 };

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= a & ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
	}
	return product;
}

/* Multiplying a CRC by this takes it back over as many zero bytes. */
static uint32_t rewind_factor(size_t bytes)
{
	uint32_t factor = ONE, square = INVERSE_OF_X;

	for (size_t bits = bytes * 8; bits; bits >>= 1) {
		if (bits & 1)
			factor = multiply(factor, square);
		square = multiply(square, square);
	}
	return factor;
}

bool icrc_is_right(struct icrc_checker *checker, const struct roce_route *route,
		   const uint8_t *packet, size_t size)
{
	size_t covered = size - ROCE_ICRC_SIZE;
	struct icrc_rewind *rewind = &checker->rewinds[size % ARRAY_SIZE(checker->rewinds)];
	uint32_t sent;

	memcpy(&sent, packet + covered, sizeof sent);

	uint32_t difference = le32toh(sent) ^ roce_icrc(route, packet, covered);

	if (!difference || !gid_is_ipv4(&route->destination))
		return !difference;
	if (rewind->size != size)
		*rewind = (struct icrc_rewind){ (uint32_t)size,
						rewind_factor(HEADER_BYTES_FROM_ID + covered) };
	return multiply(difference, rewind->factor) <= UINT16_MAX;
}
