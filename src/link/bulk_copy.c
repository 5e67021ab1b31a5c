#include "link/bulk_copy.h"

#include "base/os.h"

#ifdef __SSE2__
#include <emmintrin.h>

enum {
	/* Each period begins with trials of both ways, which faults and interrupts can spoil. */
	TRIALS = 2,
	/* A period is twice the last one if that came to the same choice. */
	SHORTEST_PERIOD = 16,
	LONGEST_PERIOD = 2048,
	/* Streaming costs the reader too, who must then go to memory. */
	STREAMING_HANDICAP = 2,
};

static void stream(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t done = MIN_OF(-(uintptr_t)to % CACHE_LINE, length);

	memcpy(to, from, done);
	for (; length - done >= CACHE_LINE; done += CACHE_LINE) {
#pragma GCC unroll 4
		for (size_t i = 0; i < CACHE_LINE; i += sizeof(__m128i))
			_mm_stream_si128((void *)(to + done + i),
					 _mm_loadu_si128((const void *)(from + done + i)));
	}
	memcpy(to + done, from + done, length - done);
}

static void gather(const struct span *span, uint8_t *to, bool streams)
{
	if (!streams) {
		span_gather(span, to);
		return;
	}
	for (uint32_t i = 0; i < span->count; to += span->parts[i++].iov_len)
		stream(to, span->parts[i].iov_base, span->parts[i].iov_len);
	/* No other fence orders these stores before the one that announces them. */
	_mm_sfence();
}

static void run_trial(struct bulk_copier *copier, const struct span *span, uint32_t length,
		      uint8_t *to)
{
	bool streams = copier->turn >= TRIALS;
	uint32_t *best = &copier->ns_per_mib[streams];
	uint64_t begin = os_now_ns();

	gather(span, to, streams);
	/* A short copy would still be in the store buffer. */
	_mm_mfence();

	uint64_t cost = ((os_now_ns() - begin) << 20) / length;

	*best = (uint32_t)MIN_OF(cost, copier->turn % TRIALS ? *best : UINT32_MAX);
}

static void choose(struct bulk_copier *copier)
{
	bool streams = copier->ns_per_mib[false] / STREAMING_HANDICAP > copier->ns_per_mib[true];

	copier->period = streams == copier->streams && copier->period
				 ? MIN_OF(2 * copier->period, LONGEST_PERIOD)
				 : SHORTEST_PERIOD;
	copier->streams = streams;
}

void bulk_gather(struct bulk_copier *copier, const struct span *span, uint32_t length, uint8_t *to)
{
	if (copier->turn < 2 * TRIALS)
		run_trial(copier, span, length, to);
	else
		gather(span, to, copier->streams);
	if (++copier->turn == 2 * TRIALS)
		choose(copier);
	else if (copier->turn == copier->period)
		copier->turn = 0;
}
#else
void bulk_gather(struct bulk_copier *copier, const struct span *span, uint32_t length, uint8_t *to)
{
	(void)copier, (void)length;
	span_gather(span, to);
}
#endif
