#include "link/roce_train.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include "base/device_info.h"

/* The flags that choose an operation. */
enum { SHAPE = TRAIN_ONLY | TRAIN_IMMEDIATE | TRAIN_INVALIDATE };

static const struct shape {
	uint8_t op, flags;
} shapes[] = {
	[ROCE_SEND_FIRST] = { TRAIN_SEND, TRAIN_FIRST },
	[ROCE_SEND_MIDDLE] = { TRAIN_SEND, 0 },
	[ROCE_SEND_LAST] = { TRAIN_SEND, TRAIN_LAST },
	[ROCE_SEND_LAST_IMMEDIATE] = { TRAIN_SEND, TRAIN_LAST | TRAIN_IMMEDIATE },
	[ROCE_SEND_ONLY] = { TRAIN_SEND, TRAIN_ONLY },
	[ROCE_SEND_ONLY_IMMEDIATE] = { TRAIN_SEND, TRAIN_ONLY | TRAIN_IMMEDIATE },
	[ROCE_WRITE_FIRST] = { TRAIN_WRITE, TRAIN_FIRST },
	[ROCE_WRITE_MIDDLE] = { TRAIN_WRITE, 0 },
	[ROCE_WRITE_LAST] = { TRAIN_WRITE, TRAIN_LAST },
	[ROCE_WRITE_LAST_IMMEDIATE] = { TRAIN_WRITE, TRAIN_LAST | TRAIN_IMMEDIATE },
	[ROCE_WRITE_ONLY] = { TRAIN_WRITE, TRAIN_ONLY },
	[ROCE_WRITE_ONLY_IMMEDIATE] = { TRAIN_WRITE, TRAIN_ONLY | TRAIN_IMMEDIATE },
	[ROCE_READ_REQUEST] = { TRAIN_READ, TRAIN_ONLY },
	[ROCE_READ_RESPONSE_FIRST] = { TRAIN_READ_RESPONSE, TRAIN_FIRST },
	[ROCE_READ_RESPONSE_MIDDLE] = { TRAIN_READ_RESPONSE, 0 },
	[ROCE_READ_RESPONSE_LAST] = { TRAIN_READ_RESPONSE, TRAIN_LAST },
	[ROCE_READ_RESPONSE_ONLY] = { TRAIN_READ_RESPONSE, TRAIN_ONLY },
	[ROCE_ACKNOWLEDGE] = { TRAIN_ACK, TRAIN_ONLY },
	[ROCE_ATOMIC_ACKNOWLEDGE] = { TRAIN_ATOMIC_RESPONSE, TRAIN_ONLY },
	[ROCE_COMPARE_SWAP] = { TRAIN_COMPARE_SWAP, TRAIN_ONLY },
	[ROCE_FETCH_ADD] = { TRAIN_FETCH_ADD, TRAIN_ONLY },
	[ROCE_SEND_LAST_INVALIDATE] = { TRAIN_SEND, TRAIN_LAST | TRAIN_INVALIDATE },
	[ROCE_SEND_ONLY_INVALIDATE] = { TRAIN_SEND, TRAIN_ONLY | TRAIN_INVALIDATE },
};

/* One past the table, which no service has, if there is none. */
static uint8_t operation_for(uint8_t op, uint8_t flags)
{
	uint8_t operation = 0;

	while (operation < ARRAY_SIZE(shapes) &&
	       (shapes[operation].op != op || shapes[operation].flags != (flags & SHAPE)))
		operation++;
	return operation;
}

static void write_extension(struct roce_packet *packet, const struct train *train)
{
	if (train->service == IBV_QPT_UD) {
		packet->qkey = train->datagram.qkey;
		packet->source_qpn = train->datagram.src_qpn;
	} else if (train_is_request(train)) {
		if (train->service == IBV_QPT_XRC_RECV)
			packet->srq_number = train->srq_number;
		packet->address = train->remote.range.address;
		packet->rkey = train->remote.range.rkey;
		packet->length = train->remote.range.length;
		packet->swap_or_add = train->remote.operand;
		packet->compare = train->remote.compare;
	} else {
		packet->syndrome =
			train->op == TRAIN_ACK ? train->syndrome : SYNDROME_ACK_NO_CREDITS;
		packet->msn = train->msn;
		packet->original = train->original;
	}
}

struct roce_packet packet_of_train(const struct train *train, uint32_t index, uint32_t count)
{
	uint8_t flags = (index == 0 ? train->flags & TRAIN_FIRST : 0) |
			(index + 1 == count ? train->flags & ~TRAIN_FIRST : 0);
	uint8_t service = train->service == IBV_QPT_RC	 ? ROCE_RC
			  : train->service == IBV_QPT_UC ? ROCE_UC
			  : train->service == IBV_QPT_UD ? ROCE_UD
							 : ROCE_XRC;
	struct roce_packet packet = {
		.opcode = service + operation_for(train->op, flags),
		.solicited = (flags & TRAIN_SOLICITED) &&
			     (train->op == TRAIN_SEND || (flags & TRAIN_IMMEDIATE)),
		.ack_request = flags & TRAIN_ACK_REQUEST,
		.pkey = DEVICE_PKEY,
		.dest_qpn = train->dest_qpn,
		.psn = psn_add(train->psn, index),
		.immediate = flags & TRAIN_IMMEDIATE ? ntohl(train->immediate) : train->immediate,
	};

	write_extension(&packet, train);
	return packet;
}

static void read_extension(struct train *train, const struct roce_packet *packet)
{
	if (train->service == IBV_QPT_UD) {
		train->datagram.qkey = packet->qkey;
		train->datagram.src_qpn = packet->source_qpn;
	} else if (train_is_request(train)) {
		train->srq_number = packet->srq_number;
		train->remote.range =
			(struct remote_range){ packet->address, packet->rkey, packet->length };
		train->remote.operand = packet->swap_or_add;
		train->remote.compare = packet->compare;
	} else if (train->op == TRAIN_ACK) {
		train->syndrome = packet->syndrome;
	} else {
		train->original = packet->original;
	}
}

struct train train_of_packet(const struct roce_packet *packet)
{
	uint8_t operation = packet->opcode % ROCE_OPERATIONS, service = packet->opcode - operation;
	struct shape shape = shapes[operation];
	struct train train = {
		.op = shape.op,
		.flags = shape.flags | (packet->solicited ? TRAIN_SOLICITED : 0) |
			 (packet->ack_request ? TRAIN_ACK_REQUEST : 0),
		.service = service == ROCE_RC	  ? IBV_QPT_RC
			   : service == ROCE_UC	  ? IBV_QPT_UC
			   : service == ROCE_UD	  ? IBV_QPT_UD
			   : shape.op < TRAIN_ACK ? IBV_QPT_XRC_RECV
						  : IBV_QPT_XRC_SEND,
		/* A packet does not tell its path's MTU. By the largest it is always one packet. */
		.mtu = IBV_MTU_4096,
		.dest_qpn = packet->dest_qpn,
		.psn = packet->psn,
		.length = (uint32_t)packet->payload_size,
		.immediate = shape.flags & TRAIN_IMMEDIATE ? htonl(packet->immediate)
							   : packet->immediate,
	};

	read_extension(&train, packet);
	return train;
}
