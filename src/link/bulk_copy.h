/*
 * Copies large payloads into memory that another CPU is about to read.
 *
 * Between cores that share a cache, memcpy is fastest. Between sockets it can be ten times slower
 * than stores that pass the caches by, since it takes each line back from the reader. Threads move,
 * and so do a virtual machine's CPUs, so both ways are timed again and again.
 */
#pragma once

#include "transport/span.h"

enum { BULK_COPY_LEAST = 4096 };

/* Starts as all zeroes. */
struct bulk_copier {
	uint32_t turn, period; /* in copies */
	bool streams;
	uint32_t ns_per_mib[2]; /* the best of each way's latest trials, by `streams` */
};

void bulk_gather(struct bulk_copier *copier, const struct span *span, uint32_t length, uint8_t *to);
