#include "wire/roce_packet.h"

#include <errno.h>

#include "wire/cursor.h"

/* The extended headers in their order on the wire, and what else an operation may have. */
enum part {
	DETH = 1 << 0,
	XRCETH = 1 << 1,
	RETH = 1 << 2,
	ATOMIC_ETH = 1 << 3,
	AETH = 1 << 4,
	ATOMIC_AETH = 1 << 5,
	IMMEDIATE = 1 << 6,
	PAYLOAD = 1 << 7,
};

enum {
	SOLICITED_BIT = 0x80,
	MIGRATED_BIT = 0x40,
	PAD_SHIFT = 4,
	PAD_MASK = 0x3,
	VERSION_MASK = 0x0f,
	CONGESTION_SHIFT = 6,
	ACK_REQUEST_BIT = 0x80,
};

static const uint8_t parts_of_operation[ROCE_OPERATIONS] = {
	[ROCE_SEND_FIRST] = PAYLOAD,
	[ROCE_SEND_MIDDLE] = PAYLOAD,
	[ROCE_SEND_LAST] = PAYLOAD,
	[ROCE_SEND_LAST_IMMEDIATE] = IMMEDIATE | PAYLOAD,
	[ROCE_SEND_ONLY] = PAYLOAD,
	[ROCE_SEND_ONLY_IMMEDIATE] = IMMEDIATE | PAYLOAD,
	[ROCE_WRITE_FIRST] = RETH | PAYLOAD,
	[ROCE_WRITE_MIDDLE] = PAYLOAD,
	[ROCE_WRITE_LAST] = PAYLOAD,
	[ROCE_WRITE_LAST_IMMEDIATE] = IMMEDIATE | PAYLOAD,
	[ROCE_WRITE_ONLY] = RETH | PAYLOAD,
	[ROCE_WRITE_ONLY_IMMEDIATE] = RETH | IMMEDIATE | PAYLOAD,
	[ROCE_READ_REQUEST] = RETH,
	[ROCE_READ_RESPONSE_FIRST] = AETH | PAYLOAD,
	[ROCE_READ_RESPONSE_MIDDLE] = PAYLOAD,
	[ROCE_READ_RESPONSE_LAST] = AETH | PAYLOAD,
	[ROCE_READ_RESPONSE_ONLY] = AETH | PAYLOAD,
	[ROCE_ACKNOWLEDGE] = AETH,
	[ROCE_ATOMIC_ACKNOWLEDGE] = AETH | ATOMIC_AETH,
	[ROCE_COMPARE_SWAP] = ATOMIC_ETH,
	[ROCE_FETCH_ADD] = ATOMIC_ETH,
	[ROCE_SEND_LAST_INVALIDATE] = IMMEDIATE | PAYLOAD,
	[ROCE_SEND_ONLY_INVALIDATE] = IMMEDIATE | PAYLOAD,
};

/* 0 for an opcode that no service has. */
static unsigned parts_of(uint8_t opcode)
{
	unsigned operation = opcode % ROCE_OPERATIONS;
	unsigned parts = parts_of_operation[operation];

	switch (opcode - operation) {
	case ROCE_RC:
		return parts;
	case ROCE_XRC:
		return parts && roce_is_xrc_request(opcode) ? parts | XRCETH : parts;
	case ROCE_UC:
		return operation < ROCE_READ_REQUEST ? parts : 0;
	case ROCE_UD:
		return operation == ROCE_SEND_ONLY || operation == ROCE_SEND_ONLY_IMMEDIATE
			       ? parts | DETH
			       : 0;
	default:
		return 0;
	}
}

static void write_extensions(struct writer *writer, const struct roce_packet *packet,
			     unsigned parts)
{
	if (parts & DETH) {
		write_be32(writer, packet->qkey);
		write_u8(writer, 0);
		write_be24(writer, packet->source_qpn);
	}
	if (parts & XRCETH) {
		write_u8(writer, 0);
		write_be24(writer, packet->srq_number);
	}
	if (parts & (RETH | ATOMIC_ETH)) {
		write_be64(writer, packet->address);
		write_be32(writer, packet->rkey);
	}
	if (parts & RETH)
		write_be32(writer, packet->length);
	if (parts & ATOMIC_ETH) {
		write_be64(writer, packet->swap_or_add);
		write_be64(writer, packet->compare);
	}
	if (parts & AETH) {
		write_u8(writer, packet->syndrome);
		write_be24(writer, packet->msn);
	}
	if (parts & ATOMIC_AETH)
		write_be64(writer, packet->original);
	if (parts & IMMEDIATE)
		write_be32(writer, packet->immediate);
}

static void read_extensions(struct reader *reader, struct roce_packet *packet, unsigned parts)
{
	if (parts & DETH) {
		packet->qkey = read_be32(reader);
		read_u8(reader);
		packet->source_qpn = read_be24(reader);
	}
	if (parts & XRCETH) {
		read_u8(reader);
		packet->srq_number = read_be24(reader);
	}
	if (parts & (RETH | ATOMIC_ETH)) {
		packet->address = read_be64(reader);
		packet->rkey = read_be32(reader);
	}
	if (parts & RETH)
		packet->length = read_be32(reader);
	if (parts & ATOMIC_ETH) {
		packet->swap_or_add = read_be64(reader);
		packet->compare = read_be64(reader);
	}
	if (parts & AETH) {
		packet->syndrome = read_u8(reader);
		packet->msn = read_be24(reader);
	}
	if (parts & ATOMIC_AETH)
		packet->original = read_be64(reader);
	if (parts & IMMEDIATE)
		packet->immediate = read_be32(reader);
}

int roce_packet_encode(const struct roce_packet *packet, uint8_t *buffer, size_t capacity)
{
	struct writer writer = writer_over(buffer, capacity);
	unsigned parts = parts_of(packet->opcode);
	size_t payload_size = parts & PAYLOAD ? packet->payload_size : 0;
	unsigned pad = -payload_size & PAD_MASK;

	if (!parts)
		return -EPROTO;
	write_u8(&writer, packet->opcode);
	write_u8(&writer, (packet->solicited ? SOLICITED_BIT : 0) |
				  (packet->migrated ? MIGRATED_BIT : 0) | pad << PAD_SHIFT);
	write_be16(&writer, packet->pkey);
	write_u8(&writer, packet->congestion << CONGESTION_SHIFT);
	write_be24(&writer, packet->dest_qpn);
	write_u8(&writer, packet->ack_request ? ACK_REQUEST_BIT : 0);
	write_be24(&writer, packet->psn);
	write_extensions(&writer, packet, parts);
	write_bytes(&writer, packet->payload, payload_size);
	write_zeroes(&writer, pad);
	return writer.overrun || payload_size > ROCE_MAX_PAYLOAD ? -EMSGSIZE
								 : (int)(capacity - writer.left);
}

int roce_packet_decode(struct roce_packet *packet, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_over(bytes, size);

	*packet = (struct roce_packet){ .opcode = read_u8(&reader) };

	unsigned parts = parts_of(packet->opcode);
	uint8_t flags = read_u8(&reader);
	unsigned pad = flags >> PAD_SHIFT & PAD_MASK;

	packet->solicited = flags & SOLICITED_BIT;
	packet->migrated = flags & MIGRATED_BIT;
	packet->pkey = read_be16(&reader);
	packet->congestion = read_u8(&reader) >> CONGESTION_SHIFT;
	packet->dest_qpn = read_be24(&reader);
	packet->ack_request = read_u8(&reader) & ACK_REQUEST_BIT;
	packet->psn = read_be24(&reader);
	if (!parts || flags & VERSION_MASK)
		return -EPROTO;
	read_extensions(&reader, packet, parts);
	if (reader.overrun || reader.left & PAD_MASK || reader.left < pad ||
	    reader.left > (parts & PAYLOAD ? ROCE_MAX_PAYLOAD : 0))
		return -EMSGSIZE;
	packet->payload = reader.next;
	packet->payload_size = reader.left - pad;
	return 0;
}
