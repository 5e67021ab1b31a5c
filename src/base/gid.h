/* A port's 128-bit address. On RoCE it is an IPv6 address, or an IPv4 one mapped into IPv6. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct gid {
	uint8_t raw[16];
};

enum { GID_GUID_OFFSET = 8, GID_IPV4_OFFSET = 12 };

static inline bool gid_equal(const struct gid *a, const struct gid *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

static inline bool gid_is_zero(const struct gid *gid)
{
	return gid_equal(gid, &(struct gid){ { 0 } });
}

/* `address` is four bytes in network order. */
static inline struct gid gid_from_ipv4(const void *address)
{
	struct gid gid = { { [10] = 0xff, [11] = 0xff } };

	memcpy(gid.raw + GID_IPV4_OFFSET, address, sizeof gid - GID_IPV4_OFFSET);
	return gid;
}

static inline bool gid_is_ipv4(const struct gid *gid)
{
	return memcmp(gid, &(struct gid){ { [10] = 0xff, [11] = 0xff } }, GID_IPV4_OFFSET) == 0;
}

static inline bool gid_is_multicast(const struct gid *gid)
{
	return gid_is_ipv4(gid) ? (gid->raw[GID_IPV4_OFFSET] & 0xf0) == 0xe0 : gid->raw[0] == 0xff;
}

static inline struct gid gid_loopback(bool ipv4)
{
	return ipv4 ? gid_from_ipv4((uint8_t[]){ 127, 0, 0, 1 }) : (struct gid){ { [15] = 1 } };
}

/* 127.0.0.0/8 or ::1. */
static inline bool gid_is_loopback(const struct gid *gid)
{
	return gid_is_ipv4(gid) ? gid->raw[GID_IPV4_OFFSET] == 127
				: gid_equal(gid, &(struct gid){ { [15] = 1 } });
}

/* fe80::/10. */
static inline bool gid_is_link_local(const struct gid *gid)
{
	return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}
