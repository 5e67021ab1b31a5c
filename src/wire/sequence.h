/* Packet sequence numbers, and what an acknowledgement says of them (IBTA volume 1, 9.7). */
#pragma once

#include <stdint.h>

/* PSNs have 24 bits. Half of the circle lies ahead of any one, and half behind. */
enum { PSN_MASK = 0xffffff, PSN_HALF = 0x800000 };

static inline uint32_t psn_add(uint32_t psn, uint32_t count)
{
	return (psn + count) & PSN_MASK;
}

static inline uint32_t psn_previous(uint32_t psn)
{
	return psn_add(psn, PSN_MASK);
}

/* How many steps forward lead from `from` to `to`. */
static inline uint32_t psn_distance(uint32_t from, uint32_t to)
{
	return (to - from) & PSN_MASK;
}

/* The AETH syndrome: a kind, then five bits of credits, RNR timer or NAK code. */
enum syndrome {
	SYNDROME_KIND = 0xe0,
	SYNDROME_VALUE = 0x1f,
	SYNDROME_ACK = 0x00,
	SYNDROME_RNR = 0x20,
	SYNDROME_NAK = 0x60,
	SYNDROME_ACK_NO_CREDITS = SYNDROME_ACK | SYNDROME_VALUE,
	SYNDROME_NAK_SEQUENCE = SYNDROME_NAK | 0,
	SYNDROME_NAK_INVALID_REQUEST = SYNDROME_NAK | 1,
	SYNDROME_NAK_ACCESS = SYNDROME_NAK | 2,
	SYNDROME_NAK_OPERATION = SYNDROME_NAK | 3,
};

/* An RNR NAK's wait: 10 us, then 20, 30, 40, 60, 80, 120 and so on. Code 0 is the longest. */
static inline int64_t rnr_delay_ns(unsigned code)
{
	enum { UNIT_NS = 10000 };

	if (code == 0)
		code = 32;
	return code == 1 ? UNIT_NS : ((int64_t)(2 + code % 2) << (code / 2 - 1)) * UNIT_NS;
}
