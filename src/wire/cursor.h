/*
 * Cursors over bytes, for big-endian wire formats.
 *
 * An access past the end does nothing (a read gives zero or NULL) and latches `overrun`, so a run
 * of fields needs one check, after the last of them.
 */
#pragma once

#include <string.h>

#include "base/util.h"

struct reader {
	const uint8_t *next;
	size_t left;
	bool overrun;
};

struct writer {
	uint8_t *next;
	size_t left;
	bool overrun;
};

static inline struct reader reader_over(const void *bytes, size_t size)
{
	return (struct reader){ .next = bytes, .left = size };
}

static inline struct writer writer_over(void *bytes, size_t size)
{
	return (struct writer){ .next = bytes, .left = size };
}

/* Steps over `size` bytes and returns where they are. */
static inline const uint8_t *read_span(struct reader *reader, size_t size)
{
	const uint8_t *span = reader->next;

	reader->overrun |= size > reader->left;
	if (reader->overrun)
		return NULL;
	reader->next += size;
	reader->left -= size;
	return span;
}

/* Steps over `size` bytes and returns where they are, for the caller to fill. */
static inline uint8_t *write_span(struct writer *writer, size_t size)
{
	uint8_t *span = writer->next;

	writer->overrun |= size > writer->left;
	if (writer->overrun)
		return NULL;
	writer->next += size;
	writer->left -= size;
	return span;
}

static inline void read_bytes(struct reader *reader, void *to, size_t size)
{
	const uint8_t *span = read_span(reader, size);

	if (span)
		memcpy(to, span, size);
	else
		memset(to, 0, size);
}

static inline void write_bytes(struct writer *writer, const void *from, size_t size)
{
	uint8_t *span = write_span(writer, size);

	if (span && size)
		memcpy(span, from, size);
}

static inline void write_zeroes(struct writer *writer, size_t size)
{
	uint8_t *span = write_span(writer, size);

	if (span)
		memset(span, 0, size);
}

/* An unsigned number of one to eight bytes. */
static inline uint64_t read_be(struct reader *reader, size_t size)
{
	const uint8_t *span = read_span(reader, size);
	uint64_t value = 0;

	for (size_t i = 0; span && i < size; i++)
		value = value << 8 | span[i];
	return value;
}

/* The low `size` bytes of `value`. */
static inline void write_be(struct writer *writer, uint64_t value, size_t size)
{
	uint8_t *span = write_span(writer, size);

	for (size_t i = size; span && i > 0; i--, value >>= 8)
		span[i - 1] = (uint8_t)value;
}

#define CURSOR_NUMBER(name, type, size)                                                            \
	static inline type read_##name(struct reader *reader)                                      \
	{                                                                                          \
		return (type)read_be(reader, size);                                                \
	}                                                                                          \
	static inline void write_##name(struct writer *writer, type value)                         \
	{                                                                                          \
		write_be(writer, value, size);                                                     \
	}

/* read_u8() and write_u8(), read_be16() and write_be16(), and so on. */
CURSOR_NUMBER(u8, uint8_t, 1)
CURSOR_NUMBER(be16, uint16_t, 2)
CURSOR_NUMBER(be24, uint32_t, 3)
CURSOR_NUMBER(be32, uint32_t, 4)
CURSOR_NUMBER(be64, uint64_t, 8)

#undef CURSOR_NUMBER
