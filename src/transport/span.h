/* Pieces of this process's memory that together hold one payload. */
#pragma once

#include <string.h>
#include <sys/uio.h>

#include "base/util.h"

/* The longest scatter or gather list, and a network header before it. */
enum { SPAN_MAX_PARTS = 32 + 1 };

struct span {
	uint32_t count;
	struct iovec parts[SPAN_MAX_PARTS];
};

static inline void span_append(struct span *span, const void *bytes, size_t length)
{
	span->parts[span->count++] = (struct iovec){ (void *)bytes, length };
}

/* Most messages are a few words, for which a call to memcpy costs more than the copy. */
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length >= 8 && length <= 16) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else {
		memcpy(to, from, length);
	}
}

static inline void span_gather(const struct span *span, uint8_t *to)
{
	for (uint32_t i = 0; i < span->count; i++) {
		copy_bytes(to, span->parts[i].iov_base, span->parts[i].iov_len);
		to += span->parts[i].iov_len;
	}
}

static inline void span_scatter(const struct span *span, const uint8_t *from)
{
	for (uint32_t i = 0; i < span->count; i++) {
		copy_bytes(span->parts[i].iov_base, from, span->parts[i].iov_len);
		from += span->parts[i].iov_len;
	}
}
