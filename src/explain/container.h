/*
 * Takes a capture file's bytes, in pieces of any size, and gives its frames: pcap or pcapng in
 * either byte order, gzipped or not. libpcap would want a stream to read from, and refuses a pcapng
 * whose interfaces differ in link type or snap length, as merged captures do.
 */
#pragma once

#include "explain/pool.h"

enum { CONTAINER_LARGEST_RECORD = 16 << 20, CONTAINER_MOST_INTERFACES = 1 << 16 };

struct frame {
	uint64_t time_ns;
	uint32_t link_type, interface;
	const uint8_t *bytes;
	size_t captured, length; /* the second is as it was on the wire, and never less */
};

enum container_state {
	CONTAINER_SOUND,
	CONTAINER_FOREIGN, /* no capture at all */
	CONTAINER_BROKEN,  /* cut off or damaged after a sound start */
};

struct container;

struct container *container_new(struct pool *pool, void (*take)(void *, const struct frame *),
				void *context);

/* Once the state is not CONTAINER_SOUND, further bytes are ignored. */
enum container_state container_feed(struct container *container, const uint8_t *bytes, size_t size);
enum container_state container_end(struct container *container);

/* What is wrong, to follow the file's name: "is empty". NULL while it is sound. */
const char *container_problem(const struct container *container);
