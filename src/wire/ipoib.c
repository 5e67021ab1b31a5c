#include "wire/ipoib.h"

#include "base/subnet_tables.h"

enum {
	FLAG_RC = 0x80,
	MGID_PREFIX = 0xff12, /* a transient group of link-local scope */
	SIGNATURE_IPV4 = 0x401b,
	SIGNATURE_IPV6 = 0x601b,
	MGID_GROUP_OFFSET = 6,
	FIRST_ORDINARY_QPN = 2,
	GUID_UNIVERSAL = 0x02,
};

struct ipoib_address ipoib_address_decode(const uint8_t bytes[IPOIB_ADDRESS_SIZE])
{
	struct reader reader = reader_over(bytes, IPOIB_ADDRESS_SIZE);
	struct ipoib_address address = { .connected = read_u8(&reader) & FLAG_RC };

	address.qpn = read_be24(&reader);
	read_bytes(&reader, &address.gid, sizeof address.gid);
	return address;
}

void ipoib_address_encode(uint8_t bytes[IPOIB_ADDRESS_SIZE], const struct ipoib_address *address)
{
	struct writer writer = writer_over(bytes, IPOIB_ADDRESS_SIZE);

	write_u8(&writer, address->connected ? FLAG_RC : 0);
	write_be24(&writer, address->qpn);
	write_bytes(&writer, &address->gid, sizeof address->gid);
}

bool ipoib_address_is_unicast(const struct ipoib_address *address)
{
	return address->qpn >= FIRST_ORDINARY_QPN && address->qpn < IPOIB_MULTICAST_QPN &&
	       !gid_is_zero(&address->gid) && !gid_is_multicast(&address->gid);
}

static struct gid with_prefix(struct gid mgid, uint16_t signature, uint16_t pkey)
{
	struct writer writer = writer_over(&mgid, MGID_GROUP_OFFSET);

	write_be16(&writer, MGID_PREFIX);
	write_be16(&writer, signature);
	write_be16(&writer, pkey | PKEY_FULL_MEMBER);
	return mgid;
}

struct gid ipoib_broadcast_mgid(uint16_t pkey)
{
	return with_prefix((struct gid){ { [GID_IPV4_OFFSET] = 0xff, 0xff, 0xff, 0xff } },
			   SIGNATURE_IPV4, pkey);
}

/* An MGID ends with the low 28 bits of an IPv4 group, or the low 80 of an IPv6 one. */
struct gid ipoib_mgid(const struct gid *group, uint16_t pkey)
{
	struct gid mgid = *group;

	if (!gid_is_ipv4(group))
		return with_prefix(mgid, SIGNATURE_IPV6, pkey);
	memset(mgid.raw, 0, GID_IPV4_OFFSET);
	mgid.raw[GID_IPV4_OFFSET] &= 0x0f;
	return with_prefix(mgid, SIGNATURE_IPV4, pkey);
}

/* A GUID that has the bit already is taken to be in the modified form (RFC 4391, section 8). */
struct gid ipoib_link_local(const struct gid *port_gid)
{
	struct gid address = { { 0xfe, 0x80 } };

	memcpy(address.raw + GID_GUID_OFFSET, port_gid->raw + GID_GUID_OFFSET,
	       sizeof address - GID_GUID_OFFSET);
	address.raw[GID_GUID_OFFSET] |= GUID_UNIVERSAL;
	return address;
}

struct ipoib_greeting ipoib_greeting_decode(const uint8_t bytes[IPOIB_GREETING_SIZE])
{
	struct reader reader = reader_over(bytes, IPOIB_GREETING_SIZE);
	struct ipoib_greeting greeting;

	read_u8(&reader);
	greeting.qpn = read_be24(&reader);
	greeting.receive_size = read_be32(&reader);
	return greeting;
}

void ipoib_greeting_encode(uint8_t bytes[IPOIB_GREETING_SIZE],
			   const struct ipoib_greeting *greeting)
{
	struct writer writer = writer_over(bytes, IPOIB_GREETING_SIZE);

	write_be32(&writer, greeting->qpn);
	write_be32(&writer, greeting->receive_size);
}
