/*
 * An MPA peer played on a plain TCP socket of 127.0.0.1. Its frames are spelled out here and owe
 * nothing to the product's encoder. Anything that goes wrong in here aborts, on any thread.
 */
#pragma once

#include "system/cm/kit.h"

#define PEER_REQUEST "MPA ID Req Frame"
#define PEER_REPLY "MPA ID Rep Frame"

enum {
	PEER_ENHANCED = 0x10,
	PEER_REJECT = 0x20,
	PEER_TO_PEER = 0x8000,	 /* with the IRD */
	PEER_RTR_WRITE = 0x8000, /* with the ORD */
	PEER_FRAME_SIZE = 24,	 /* without private data */
};

struct peer_bytes {
	size_t size;
	uint8_t at[PEER_FRAME_SIZE + UINT8_MAX];
};

/* Of revision 2. `data` is a string. */
struct peer_bytes peer_frame(const char *key, uint8_t flags, uint16_t ird, uint16_t ord,
			     const char *data);
/* An RDMA Write of no bytes, which is also an RTR. */
struct peer_bytes peer_empty_write(void);

int peer_connect(uint16_t port);
int peer_listen(uint16_t *port);
int peer_accept(int listener);

/* Both give up quietly if the connection has ended. The second says how many bytes it got. */
void peer_write(int fd, const void *bytes, size_t size);
size_t peer_read(int fd, void *bytes, size_t size);
void peer_close(int fd, bool by_reset);

/* How many descriptors a process has open; 0 is this one. */
int descriptors_of(pid_t pid);
pid_t daemon_pid(void);
