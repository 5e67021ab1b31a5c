/*
 * libdeflate does the work, except that a CPU with wide carry-less multiplication first folds a
 * long input down to 16 bytes that have the same remainder. That is two to four times as fast as
 * the libdeflate of most distributions, and the CRC is the largest cost of a packet outside the
 * kernel.
 */
#include "wire/crc32.h"

#include <libdeflate.h>

#include "base/util.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define BITS_256 __attribute__((target("avx2,vpclmulqdq,pclmul")))
#define BITS_512 __attribute__((target("avx512f,vpclmulqdq,pclmul")))

enum { LANE = 16, HALF = 32, VECTOR = 64, BLOCK = 4 * VECTOR };

/* To move 16 bytes on by N: x^(8N - 33) and x^(8N + 31), modulo the polynomial, bits reversed. */
#define FOLD_256 _mm_set_epi64x(0xe95c1271, 0xce3371cb)
#define FOLD_64 _mm_set_epi64x(0x1d9513d7, 0x8f352d95)
#define FOLD_16 _mm_set_epi64x(0xccaa009e, 0xae689191)

BITS_256 static __m128i fold_lane(__m128i sum, __m128i next)
{
	return _mm_clmulepi64_si128(sum, FOLD_16, 0x00) ^ _mm_clmulepi64_si128(sum, FOLD_16, 0x11) ^
	       next;
}

/* The CRC of the last 64 bytes, into which all the rest has been folded. */
BITS_256 static uint32_t finish(__m256i first, __m256i second)
{
	__m128i sum = fold_lane(_mm256_castsi256_si128(first), _mm256_extracti128_si256(first, 1));
	uint8_t rest[LANE];

	sum = fold_lane(sum, _mm256_castsi256_si128(second));
	_mm_storeu_si128((__m128i *)rest, fold_lane(sum, _mm256_extracti128_si256(second, 1)));
	/* The earlier CRC is in the sum already, and all ones stands for a register of zeroes. */
	return libdeflate_crc32(UINT32_MAX, rest, sizeof rest);
}

BITS_256 static __m256i fold_256(__m256i sum, __m128i by, __m256i next)
{
	__m256i factors = _mm256_broadcastsi128_si256(by);

	return _mm256_clmulepi64_epi128(sum, factors, 0x00) ^
	       _mm256_clmulepi64_epi128(sum, factors, 0x11) ^ next;
}

/* For both widths, `size` is a multiple of BLOCK. */
BITS_256 static uint32_t update_by_256(uint32_t crc, const uint8_t *bytes, size_t size)
{
	const __m256i_u *next = (const __m256i_u *)bytes, *end = next + size / HALF;
	__m256i sums[BLOCK / HALF];

	for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
		sums[i] = *next++;
	sums[0] ^= _mm256_setr_epi32((int)~crc, 0, 0, 0, 0, 0, 0, 0);
	while (next < end) {
#pragma GCC unroll 8
		for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
			sums[i] = fold_256(sums[i], FOLD_256, *next++);
	}
	for (size_t i = 2; i < ARRAY_SIZE(sums); i++)
		sums[i % 2] = fold_256(sums[i % 2], FOLD_64, sums[i]);
	return finish(sums[0], sums[1]);
}

BITS_512 static __m512i fold(__m512i sum, __m128i by, __m512i next)
{
	__m512i factors = _mm512_broadcast_i32x4(by);

	return _mm512_clmulepi64_epi128(sum, factors, 0x00) ^
	       _mm512_clmulepi64_epi128(sum, factors, 0x11) ^ next;
}

BITS_512 static uint32_t update_by_512(uint32_t crc, const uint8_t *bytes, size_t size)
{
	const uint8_t *end = bytes + size;
	__m512i a = _mm512_loadu_si512(bytes) ^ _mm512_maskz_set1_epi32(1, (int)~crc);
	__m512i b = _mm512_loadu_si512(bytes + VECTOR);
	__m512i c = _mm512_loadu_si512(bytes + 2 * VECTOR);
	__m512i d = _mm512_loadu_si512(bytes + 3 * VECTOR);

	while ((bytes += BLOCK) < end) {
		a = fold(a, FOLD_256, _mm512_loadu_si512(bytes));
		b = fold(b, FOLD_256, _mm512_loadu_si512(bytes + VECTOR));
		c = fold(c, FOLD_256, _mm512_loadu_si512(bytes + 2 * VECTOR));
		d = fold(d, FOLD_256, _mm512_loadu_si512(bytes + 3 * VECTOR));
	}
	d = fold(fold(fold(a, FOLD_64, b), FOLD_64, c), FOLD_64, d);
	return finish(_mm512_castsi512_si256(d), _mm512_extracti64x4_epi64(d, 1));
}
#endif

uint32_t crc32_update(uint32_t crc, const uint8_t *bytes, size_t size)
{
#if defined(__x86_64__)
	if (size >= BLOCK && __builtin_cpu_supports("avx2") &&
	    __builtin_cpu_supports("vpclmulqdq")) {
		size_t whole = size - size % BLOCK;

		crc = __builtin_cpu_supports("avx512f") ? update_by_512(crc, bytes, whole)
							: update_by_256(crc, bytes, whole);
		bytes += whole;
		size -= whole;
	}
#endif
	return size ? libdeflate_crc32(crc, bytes, size) : crc;
}
