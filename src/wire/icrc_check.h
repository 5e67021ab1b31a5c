/*
 * Checks the ICRC of a packet from a UDP socket, which does not show the IPv4 id that the ICRC
 * covers. A CRC is linear, so the difference from a wrong guess tells whether any id would fit.
 * That leaves 16 bits of check on IPv4.
 */
#pragma once

#include "wire/roce_frame.h"

/* Remembers a constant for recent packet sizes. All zeroes is empty. */
struct icrc_checker {
	struct icrc_rewind {
		uint32_t size, factor;
	} rewinds[61];
};

/* `size` includes the ICRC, and is at least that and a BTH. `route->ip_id` is a guess. */
bool icrc_is_right(struct icrc_checker *checker, const struct roce_route *route,
		   const uint8_t *packet, size_t size);
