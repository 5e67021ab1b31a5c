/*
 * libdeflate does the work, except that a CPU with 512-bit carry-less multiplication first folds a
 * long input down to 16 bytes that have the same remainder. That is four times as fast as the
 * libdeflate of most distributions, and the CRC is the largest cost of a packet outside the kernel.
 */
#include "wire/crc32.h"

#include <libdeflate.h>

#if defined(__x86_64__)
#include <immintrin.h>

#define WIDE __attribute__((target("avx512f,vpclmulqdq,pclmul")))

enum { LANE = 16, VECTOR = 64, BLOCK = 4 * VECTOR };

/* To move 16 bytes on by N: x^(8N - 33) and x^(8N + 31), modulo the polynomial, bits reversed. */
#define FOLD_256 _mm_set_epi64x(0xe95c1271, 0xce3371cb)
#define FOLD_64 _mm_set_epi64x(0x1d9513d7, 0x8f352d95)
#define FOLD_16 _mm_set_epi64x(0xccaa009e, 0xae689191)

WIDE static __m512i fold(__m512i sum, __m128i by, __m512i next)
{
	__m512i factors = _mm512_broadcast_i32x4(by);

	return _mm512_clmulepi64_epi128(sum, factors, 0x00) ^
	       _mm512_clmulepi64_epi128(sum, factors, 0x11) ^ next;
}

WIDE static __m128i fold_lane(__m128i sum, __m128i next)
{
	return _mm_clmulepi64_si128(sum, FOLD_16, 0x00) ^ _mm_clmulepi64_si128(sum, FOLD_16, 0x11) ^
	       next;
}

/* `size` is a multiple of BLOCK. */
WIDE static uint32_t update_blocks(uint32_t crc, const uint8_t *bytes, size_t size)
{
	const uint8_t *end = bytes + size;
	__m512i a = _mm512_loadu_si512(bytes) ^ _mm512_maskz_set1_epi32(1, (int)~crc);
	__m512i b = _mm512_loadu_si512(bytes + VECTOR);
	__m512i c = _mm512_loadu_si512(bytes + 2 * VECTOR);
	__m512i d = _mm512_loadu_si512(bytes + 3 * VECTOR);
	uint8_t rest[LANE];

	while ((bytes += BLOCK) < end) {
		a = fold(a, FOLD_256, _mm512_loadu_si512(bytes));
		b = fold(b, FOLD_256, _mm512_loadu_si512(bytes + VECTOR));
		c = fold(c, FOLD_256, _mm512_loadu_si512(bytes + 2 * VECTOR));
		d = fold(d, FOLD_256, _mm512_loadu_si512(bytes + 3 * VECTOR));
	}
	d = fold(fold(fold(a, FOLD_64, b), FOLD_64, c), FOLD_64, d);

	__m128i sum = fold_lane(_mm512_extracti32x4_epi32(d, 0), _mm512_extracti32x4_epi32(d, 1));

	sum = fold_lane(sum, _mm512_extracti32x4_epi32(d, 2));
	_mm_storeu_si128((__m128i *)rest, fold_lane(sum, _mm512_extracti32x4_epi32(d, 3)));
	/* `crc` is in the sum already, and all ones here stands for a register of zeroes. */
	return libdeflate_crc32(UINT32_MAX, rest, sizeof rest);
}
#endif

uint32_t crc32_update(uint32_t crc, const uint8_t *bytes, size_t size)
{
#if defined(__x86_64__)
	if (size >= BLOCK && __builtin_cpu_supports("avx512f") &&
	    __builtin_cpu_supports("vpclmulqdq")) {
		size_t whole = size - size % BLOCK;

		crc = update_blocks(crc, bytes, whole);
		bytes += whole;
		size -= whole;
	}
#endif
	return size ? libdeflate_crc32(crc, bytes, size) : crc;
}
