/* Values in words. A phrase is returned by value, to be used as `in_bytes(size).text`. */
#pragma once

#include <inttypes.h>

#include "base/gid.h"
#include "base/util.h"

struct phrase {
	char text[240];
};

/* A packet of the capture, from 1; 0 is none. Times count from the first packet. */
struct moment {
	uint64_t packet;
	int64_t ns;
};

enum { MARKS_KEPT = 4 };

/* The packets in which one thing happened: how many, the first few and the last. */
struct marks {
	uint64_t count;
	uint64_t packets[MARKS_KEPT];
	struct moment last;
	int64_t first_ns;
};

static inline void mark(struct marks *marks, struct moment moment)
{
	if (!marks->count)
		marks->first_ns = moment.ns;
	if (marks->count < MARKS_KEPT)
		marks->packets[marks->count] = moment.packet;
	marks->count++;
	marks->last = moment;
}

static inline struct marks marks_of(struct moment moment)
{
	struct marks marks = { 0 };

	if (moment.packet)
		mark(&marks, moment);
	return marks;
}

PRINTF_LIKE(1) struct phrase phrase(const char *format, ...);

/* Adds to a list, with a comma unless it is the first. */
PRINTF_LIKE(2) void phrase_add(struct phrase *list, const char *format, ...);

struct phrase in_bytes(uint64_t bytes);			 /* "1 byte", "12.5 MiB" */
struct phrase in_time(int64_t ns);			 /* "4.18 s" */
struct phrase in_times(uint64_t count);			 /* "twice" */
struct phrase counted(uint64_t count, const char *noun); /* "2 writes" */
struct phrase in_packets(const struct marks *marks);	 /* "packets 8, 9, 10 ... 23" */
struct phrase address_text(const struct gid *address);	 /* "192.0.2.1", "LID 4" */

/* Any bytes as printable ASCII, the rest as \xNN. What does not fit becomes "...". */
struct phrase inert(const void *bytes, size_t size);

/* 'private data "go away"', in hexadecimal if it is no text; empty if it is all zeroes. */
struct phrase private_data_text(const uint8_t *bytes, size_t size);
