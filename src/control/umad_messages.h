/*
 * The subnet service: the umad and issm devices. Each open file is a connection of its own, and
 * the notice socket of a umad one is the descriptor that the program polls.
 */
#pragma once

#include <rdma/ib_user_mad.h>

#include "control/message.h"
#include "wire/mad.h"

enum umad_message_type {
	/* umad_open -> nothing. For issm the reply waits until the port has no other manager. */
	UMAD_OPEN = CONTROL_FIRST_TYPE(SERVICE_SUBNET),
	/* ib_user_mad_reg_req2 -> nothing; the status is the agent's number */
	UMAD_REGISTER,
	/* a uint32_t, that number -> nothing */
	UMAD_UNREGISTER,
	/* umad_packet -> nothing */
	UMAD_SEND,
	/* A notice: umad_packet, which has come in or, with a status, has had no response. */
	UMAD_RECEIVED,
};

enum { UMAD_MAX_SIZE = 32 << 20 };

struct umad_open {
	uint32_t adapter_index;
	bool is_issm, waits;
};

/* A message of more than one MAD is, all of it, in shared memory whose descriptor comes along. */
struct umad_packet {
	struct ib_user_mad_hdr header;
	uint32_t size;
	uint8_t mad[MAD_SIZE];
};

/* Makes `message` carry the bytes in `packet`, whose header is left alone. Close its fds after. */
MUST_USE int umad_pack(struct control_message *message, enum umad_message_type type,
		       struct umad_packet *packet, const void *bytes, size_t size);

/* The bytes of a received message, or NULL if it is malformed. umad_unmap() lets go of them. */
const uint8_t *umad_map(const struct control_message *message);
void umad_unmap(const struct control_message *message, const uint8_t *bytes);
