#include "wire/ib_frame.h"

#include <errno.h>

#include "wire/crc32.h"
#include "wire/cursor.h"
#include "wire/ip_header.h"

enum {
	ICRC_SIZE = 4,
	NEXT_IS_BTH = 2,
	NEXT_IS_GRH = 3,
	VCRC_POLYNOMIAL = 0xd008, /* 0x100b, reflected */
	ERF_VARYING_LENGTH = 0x04,
};

/* `size` is that of the transport packet and its ICRC. */
static void write_headers(struct writer *writer, const struct ib_route *route, size_t size)
{
	write_u8(writer, (uint8_t)(route->lane << 4));
	write_u8(writer, (uint8_t)(route->sl << 4 | (route->has_grh ? NEXT_IS_GRH : NEXT_IS_BTH)));
	write_be16(writer, route->dlid);
	write_be16(writer, (uint16_t)((IB_LRH_SIZE + (route->has_grh ? GRH_SIZE : 0) + size) / 4));
	write_be16(writer, route->slid);
	if (route->has_grh)
		ipv6_header_write(writer,
				  &(struct ip_header){ .source = &route->source,
						       .destination = &route->destination,
						       .flow_label = route->flow_label,
						       .payload_size = (uint16_t)size,
						       .protocol = GRH_NEXT_IS_BTH,
						       .traffic_class = route->traffic_class,
						       .hop_limit = route->hop_limit });
}

/* Whatever a switch or a router may change counts as all ones. */
static uint32_t icrc_of(const struct ib_route *route, const uint8_t *packet, size_t size)
{
	struct ib_route masked = *route;
	uint8_t start[IB_LRH_SIZE + GRH_SIZE + ROCE_BTH_CONGESTION_OFFSET + 1];
	struct writer writer = writer_over(start, sizeof start);
	const size_t rest = ROCE_BTH_CONGESTION_OFFSET + 1;

	masked.lane = IB_MANAGEMENT_LANE;
	masked.traffic_class = masked.hop_limit = UINT8_MAX;
	masked.flow_label = FLOW_LABEL_MASK;
	write_headers(&writer, &masked, size + ICRC_SIZE);
	if (route->has_grh)
		memset(start, UINT8_MAX, IB_LRH_SIZE);
	write_bytes(&writer, packet, ROCE_BTH_CONGESTION_OFFSET);
	write_u8(&writer, UINT8_MAX);
	return crc32_update(crc32_update(0, start, sizeof start - writer.left), packet + rest,
			    size - rest);
}

static uint16_t vcrc_of(const uint8_t *bytes, size_t size)
{
	unsigned crc = UINT16_MAX;

	for (size_t i = 0; i < size; i++) {
		crc ^= bytes[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? VCRC_POLYNOMIAL : 0);
	}
	return (uint16_t)~crc;
}

int ib_frame_encode(const struct ib_route *route, const struct roce_packet *packet, uint8_t *buffer,
		    size_t capacity)
{
	size_t offset = IB_LRH_SIZE + (route->has_grh ? GRH_SIZE : 0);
	struct writer writer = writer_over(buffer, capacity);

	if (capacity < offset + ICRC_SIZE + IB_VCRC_SIZE)
		return -EMSGSIZE;

	int size = roce_packet_encode(packet, buffer + offset,
				      capacity - offset - ICRC_SIZE - IB_VCRC_SIZE);

	if (size < 0)
		return size;
	write_headers(&writer, route, (size_t)size + ICRC_SIZE);
	write_span(&writer, size);
	write_be32(&writer, __builtin_bswap32(icrc_of(route, buffer + offset, size)));
	write_be16(&writer, __builtin_bswap16(vcrc_of(buffer, capacity - writer.left)));
	return (int)(capacity - writer.left);
}

void erf_header_encode(uint8_t header[ERF_HEADER_SIZE], size_t frame_size, struct timespec time)
{
	uint64_t stamp = (uint64_t)time.tv_sec << 32 | ((uint64_t)time.tv_nsec << 32) / NS_PER_S;
	struct writer writer = writer_over(header, ERF_HEADER_SIZE);

	write_be(&writer, __builtin_bswap64(stamp), sizeof stamp);
	write_u8(&writer, ERF_INFINIBAND);
	write_u8(&writer, ERF_VARYING_LENGTH);
	write_be16(&writer, (uint16_t)(ERF_HEADER_SIZE + frame_size));
	write_be16(&writer, 0); /* records lost */
	write_be16(&writer, (uint16_t)frame_size);
}
