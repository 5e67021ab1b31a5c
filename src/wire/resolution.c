#include "wire/resolution.h"

#include <errno.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>

enum {
	OPTION_UNIT = 8,
	OPTION_HEADER_SIZE = 2,
	IPV6_LENGTH_OFFSET = 4,
	DISCOVERY_HOP_LIMIT = 255,
	ADVERTISEMENT_ROUTER = 0x80,
	ADVERTISEMENT_OVERRIDE = 0x20,
};

const struct gid ipv6_all_nodes = { { 0xff, 0x02, [15] = 1 } };

static const struct form {
	uint16_t hardware_type;
	uint8_t address_size;
	uint8_t option_size; /* the address is at its end */
} forms[] = {
	[FORM_ETHERNET] = { ARPHRD_ETHER, MAC_SIZE, OPTION_UNIT },
	[FORM_INFINIBAND] = { ARPHRD_INFINIBAND, IPOIB_ADDRESS_SIZE, 3 * OPTION_UNIT },
};

static const struct form *form_after(const struct translator *translator)
{
	return &forms[translator->from == FORM_ETHERNET ? FORM_INFINIBAND : FORM_ETHERNET];
}

static bool write_converted(struct writer *writer, const struct translator *translator,
			    enum address_role role, const uint8_t *address)
{
	uint8_t *to = writer->next;

	write_zeroes(writer, form_after(translator)->address_size);
	return !writer->overrun && translator->convert(translator->context, role, address, to);
}

static void write_arp_header(struct writer *writer, const struct form *form, uint16_t operation)
{
	write_be16(writer, form->hardware_type);
	write_be16(writer, ETHER_IPV4);
	write_u8(writer, form->address_size);
	write_u8(writer, IPV4_ADDRESS_SIZE);
	write_be16(writer, operation);
}

int arp_translate(uint8_t out[RESOLUTION_MAX_SIZE], const uint8_t *bytes, size_t size,
		  const struct translator *translator)
{
	const struct form *from = &forms[translator->from];
	struct reader reader = reader_over(bytes, size);
	struct writer writer = writer_over(out, RESOLUTION_MAX_SIZE);

	if (read_be16(&reader) != from->hardware_type || read_be16(&reader) != ETHER_IPV4 ||
	    read_u8(&reader) != from->address_size || read_u8(&reader) != IPV4_ADDRESS_SIZE)
		return -EBADMSG;

	uint16_t operation = read_be16(&reader);
	const uint8_t *sender = read_span(&reader, from->address_size + IPV4_ADDRESS_SIZE);
	const uint8_t *target = read_span(&reader, from->address_size + IPV4_ADDRESS_SIZE);

	if (reader.overrun || (operation != ARPOP_REQUEST && operation != ARPOP_REPLY))
		return -EBADMSG;
	write_arp_header(&writer, form_after(translator), operation);
	if (!write_converted(&writer, translator, ADDRESS_OFFERED, sender))
		return -EBADMSG;
	write_bytes(&writer, sender + from->address_size, IPV4_ADDRESS_SIZE);
	if (!write_converted(&writer, translator, ADDRESS_ECHOED, target))
		return -EBADMSG;
	write_bytes(&writer, target + from->address_size, IPV4_ADDRESS_SIZE);
	return (int)(writer.next - out);
}

/* Where the options of such a message begin, or 0 if it is none of neighbour discovery's. */
static size_t options_offset(int icmp_type)
{
	switch (icmp_type) {
	case ND_ROUTER_SOLICIT:
		return sizeof(struct nd_router_solicit);
	case ND_ROUTER_ADVERT:
		return sizeof(struct nd_router_advert);
	case ND_NEIGHBOR_SOLICIT:
	case ND_NEIGHBOR_ADVERT:
		return sizeof(struct nd_neighbor_advert);
	case ND_REDIRECT:
		return sizeof(struct nd_redirect);
	default:
		return 0;
	}
}

bool ip_packet_is_discovery(const struct ip_packet *packet)
{
	return !packet->is_ipv4 && options_offset(ip_packet_icmp_type(packet));
}

static void write_option_header(struct writer *writer, const struct form *form, uint8_t type)
{
	write_u8(writer, type);
	write_u8(writer, form->option_size / OPTION_UNIT);
	write_zeroes(writer, form->option_size - OPTION_HEADER_SIZE - form->address_size);
}

static bool translate_option(struct reader *reader, struct writer *writer,
			     const struct translator *translator)
{
	const struct form *from = &forms[translator->from];
	const uint8_t *option = reader->next;
	uint8_t type = read_u8(reader);
	size_t size = read_u8(reader) * OPTION_UNIT;

	if (!size || !read_span(reader, size - OPTION_HEADER_SIZE))
		return false;
	if (type != ND_OPT_SOURCE_LINKADDR && type != ND_OPT_TARGET_LINKADDR) {
		write_bytes(writer, option, size);
		return true;
	}
	write_option_header(writer, form_after(translator), type);
	return size == from->option_size && write_converted(writer, translator, ADDRESS_OFFERED,
							    option + size - from->address_size);
}

/* Gives the size of a packet that ends at `writer`, after setting its length and checksum. */
static size_t seal(uint8_t *packet, const struct writer *writer)
{
	size_t payload_size = (size_t)(writer->next - packet) - IPV6_SIZE;
	struct writer length = writer_over(packet + IPV6_LENGTH_OFFSET, sizeof(uint16_t));

	write_be16(&length, (uint16_t)payload_size);
	memset(packet + IPV6_SIZE + ICMP_CHECKSUM_OFFSET, 0, sizeof(uint16_t));
	ip_fill_payload_checksum(packet, IPPROTO_ICMPV6, payload_size, ICMP_CHECKSUM_OFFSET);
	return IPV6_SIZE + payload_size;
}

int discovery_translate(uint8_t out[RESOLUTION_MAX_SIZE], const struct ip_packet *packet,
			const struct translator *translator)
{
	struct reader reader = reader_over(packet->bytes, packet->size);
	struct writer writer = writer_over(out, RESOLUTION_MAX_SIZE);
	size_t fixed_size = IPV6_SIZE + options_offset(ip_packet_icmp_type(packet));

	/* The new checksum must not mend a damaged message. */
	if (packet->size > RESOLUTION_MAX_SIZE || !read_span(&reader, fixed_size) ||
	    !ip_payload_checksum_holds(packet->bytes, IPPROTO_ICMPV6, packet->size - IPV6_SIZE))
		return -EBADMSG;
	write_bytes(&writer, packet->bytes, fixed_size);
	while (reader.left)
		if (!translate_option(&reader, &writer, translator))
			return -EBADMSG;
	return writer.overrun ? -EBADMSG : (int)seal(out, &writer);
}

size_t resolution_write_announcement(uint8_t out[RESOLUTION_MAX_SIZE], const struct gid *ip,
				     const struct ipoib_address *address, bool router)
{
	const struct form *form = &forms[FORM_INFINIBAND];
	struct writer writer = writer_over(out, RESOLUTION_MAX_SIZE);
	uint8_t link[IPOIB_ADDRESS_SIZE];

	ipoib_address_encode(link, address);
	if (gid_is_ipv4(ip)) {
		write_arp_header(&writer, form, ARPOP_REQUEST);
		write_bytes(&writer, link, sizeof link);
		write_bytes(&writer, ip->raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
		write_zeroes(&writer, sizeof link);
		write_bytes(&writer, ip->raw + GID_IPV4_OFFSET, IPV4_ADDRESS_SIZE);
		return (size_t)(writer.next - out);
	}
	ip_header_write(&writer, &(struct ip_header){ .source = ip,
						      .destination = &ipv6_all_nodes,
						      .protocol = IPPROTO_ICMPV6,
						      .hop_limit = DISCOVERY_HOP_LIMIT });
	write_u8(&writer, ND_NEIGHBOR_ADVERT);
	write_be24(&writer, 0);
	write_u8(&writer, ADVERTISEMENT_OVERRIDE | (router ? ADVERTISEMENT_ROUTER : 0));
	write_be24(&writer, 0);
	write_bytes(&writer, ip, sizeof *ip);
	write_option_header(&writer, form, ND_OPT_TARGET_LINKADDR);
	write_bytes(&writer, link, sizeof link);
	return seal(out, &writer);
}
