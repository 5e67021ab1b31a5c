/*
 * The CPU's instruction takes eight bytes a cycle, but its result comes three cycles later. So
 * three blocks are summed side by side. A CRC is linear: the sum of two blocks is that of the
 * first, moved over as many zeroes as the second is long, plus that of the second.
 */
#include "wire/crc32c.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define WITH_INSTRUCTION __attribute__((target("sse4.2")))
#define HAS_INSTRUCTION() __builtin_cpu_supports("sse4.2")
#define ADD_BYTE _mm_crc32_u8
#define ADD_WORD _mm_crc32_u64
#elif defined(__aarch64__)
#include <sys/auxv.h>
#define HAS_INSTRUCTION() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#ifdef __clang__
#define WITH_INSTRUCTION __attribute__((target("crc")))
#define ADD_BYTE __builtin_arm_crc32cb
#define ADD_WORD __builtin_arm_crc32cd
#else
#define WITH_INSTRUCTION __attribute__((target("+crc")))
#define ADD_BYTE __builtin_aarch64_crc32cb
#define ADD_WORD __builtin_aarch64_crc32cx
#endif
#endif

#define POLYNOMIAL UINT32_C(0x82f63b78) /* reflected */

enum { WORD = sizeof(uint64_t), BYTE_VALUES = 256 };

/* slices[n][b] is the sum of the byte b and n zeroes. */
static uint32_t slices[WORD][BYTE_VALUES];
static uint32_t (*add_bytes)(uint32_t sum, const uint8_t *bytes, size_t size);
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof word);
	return le64toh(word);
}

static uint32_t add_byte(uint32_t sum, uint8_t byte)
{
	return sum >> 8 ^ slices[0][(uint8_t)sum ^ byte];
}

static uint32_t add_by_table(uint32_t sum, const uint8_t *bytes, size_t size)
{
	for (; size >= WORD; bytes += WORD, size -= WORD) {
		uint64_t word = word_at(bytes) ^ sum;

		sum = 0;
#pragma GCC unroll 8
		for (int i = 0; i < WORD; i++)
			sum ^= slices[WORD - 1 - i][(uint8_t)(word >> 8 * i)];
	}
	while (size--)
		sum = add_byte(sum, *bytes++);
	return sum;
}

#ifdef WITH_INSTRUCTION

/* Long blocks for bulk, and short ones for what is left and for an Ethernet segment. */
static const size_t block_sizes[] = { 4096, 160 };

/* What each byte of a sum becomes over a block of zeroes. */
static uint32_t moves[ARRAY_SIZE(block_sizes)][sizeof(uint32_t)][BYTE_VALUES];

static uint32_t move_over_block(size_t kind, uint64_t sum)
{
	return moves[kind][0][(uint8_t)sum] ^ moves[kind][1][(uint8_t)(sum >> 8)] ^
	       moves[kind][2][(uint8_t)(sum >> 16)] ^ moves[kind][3][(uint8_t)(sum >> 24)];
}

WITH_INSTRUCTION static uint32_t add_three_blocks(uint32_t sum, const uint8_t *bytes, size_t kind)
{
	size_t block = block_sizes[kind];
	uint64_t first = sum, second = 0, third = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < block; i += WORD) {
		first = ADD_WORD(first, word_at(bytes + i));
		second = ADD_WORD(second, word_at(bytes + block + i));
		third = ADD_WORD(third, word_at(bytes + 2 * block + i));
	}
	return move_over_block(kind, move_over_block(kind, first) ^ second) ^ (uint32_t)third;
}

WITH_INSTRUCTION static uint32_t add_by_instruction(uint32_t sum, const uint8_t *bytes, size_t size)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(block_sizes); kind++)
		for (size_t step = 3 * block_sizes[kind]; size >= step; bytes += step, size -= step)
			sum = add_three_blocks(sum, bytes, kind);
	for (; size >= WORD; bytes += WORD, size -= WORD)
		sum = (uint32_t)ADD_WORD(sum, word_at(bytes));
	while (size--)
		sum = ADD_BYTE(sum, *bytes++);
	return sum;
}

WITH_INSTRUCTION static void prepare_moves(size_t kind)
{
	for (unsigned bit = 0; bit < 32; bit++) {
		uint32_t *row = moves[kind][bit / 8], moved = UINT32_C(1) << bit;
		unsigned value = 1U << bit % 8;

		for (size_t i = 0; i < block_sizes[kind]; i += WORD)
			moved = (uint32_t)ADD_WORD(moved, 0);
		for (unsigned lower = 0; lower < value; lower++)
			row[value | lower] = moved ^ row[lower];
	}
}

#endif

static void prepare(void)
{
	for (uint32_t byte = 0; byte < BYTE_VALUES; byte++) {
		uint32_t sum = byte;

		for (int bit = 0; bit < 8; bit++)
			sum = sum >> 1 ^ (sum & 1 ? POLYNOMIAL : 0);
		slices[0][byte] = sum;
	}
	for (int zeroes = 1; zeroes < WORD; zeroes++)
		for (int byte = 0; byte < BYTE_VALUES; byte++)
			slices[zeroes][byte] = add_byte(slices[zeroes - 1][byte], 0);
	add_bytes = add_by_table;
#ifdef WITH_INSTRUCTION
	if (!HAS_INSTRUCTION())
		return;
	for (size_t kind = 0; kind < ARRAY_SIZE(block_sizes); kind++)
		prepare_moves(kind);
	add_bytes = add_by_instruction;
#endif
}

uint32_t crc32c(uint32_t crc, const void *bytes, size_t size)
{
	pthread_once(&prepared, prepare);
	return ~add_bytes(~crc, bytes, size);
}

uint32_t crc32c_portable(uint32_t crc, const void *bytes, size_t size)
{
	pthread_once(&prepared, prepare);
	return ~add_by_table(~crc, bytes, size);
}
