/*
 * The users of a port's QP 0 and QP 1. An agent is sent the requests of the class and methods that
 * it registered for, and the responses to its own requests, which are known by the high half of
 * their transaction id. The layer repeats requests, and runs RMPP for agents that ask for it.
 *
 * No callback comes from inside a call to this layer, and a callback may make any call.
 */
#pragma once

#include "base/list.h"
#include "subnet/packet.h"

struct subnet_port;

/* The other end. A message can be answered at the address that it came with. */
struct mad_address {
	uint16_t lid;
	uint32_t qpn, qkey;
	uint8_t sl;
	uint8_t path_bits; /* of our own LID */
	uint16_t pkey_index;
	bool has_grh;
	uint8_t hop_limit, traffic_class;
	uint32_t flow_label;
	struct gid gid;
};

struct mad_message {
	struct mad_address address;
	const uint8_t *bytes;
	size_t size;	/* MAD_SIZE, but for RMPP: the headers once, and then all the data */
	uint64_t owner; /* see struct subnet_packet */
	/* Sending only. With a timeout, a request is repeated until it has a response. */
	uint64_t timeout_ns;
	uint32_t retries;
};

#define MAD_METHOD_BIT(method) (UINT64_C(1) << (method))

/* The caller fills in the first part and keeps the struct in place while it is registered. */
struct mad_agent {
	uint8_t qpn;
	uint8_t mgmt_class, class_version; /* class 0 takes no requests */
	uint32_t oui;
	uint64_t methods[2];
	uint64_t owner; /* whom it receives for, unless it is waiting for a response */
	bool uses_rmpp;
	/* It runs RMPP itself, so it is also sent responses that no request is waiting for. */
	bool takes_segments;
	bool takes_strays; /* responses that no request waits for */
	/* `message` lasts for the call. */
	void (*receive)(struct mad_agent *agent, const struct mad_message *message);
	/* A message that it sent had no response, or its RMPP transfer failed. May be NULL. */
	void (*expired)(struct mad_agent *agent, const struct mad_message *message);

	struct subnet_port *port;
	struct list on_port, sends, transfers;
	uint32_t id, last_tid;
	size_t held_bytes;
};

/* -EINVAL if the class does not go with the QP or with RMPP, or another agent has a method. */
MUST_USE int mad_agent_register(struct mad_agent *agent, struct subnet_port *port);
/* Forgets its sends, with no callback. Due before the port goes. */
void mad_agent_unregister(struct mad_agent *agent);

/* A transaction id whose response will come to this agent. */
static inline uint64_t mad_agent_tid(const struct mad_agent *agent, uint32_t low_half)
{
	return (uint64_t)agent->id << 32 | low_half;
}

static inline uint64_t mad_agent_next_tid(struct mad_agent *agent)
{
	return mad_agent_tid(agent, ++agent->last_tid);
}

/*
 * Copies the message. That a port is down or a LID leads nowhere is no error: the MAD is lost.
 * -EINVAL: a bad size, P_Key index or directed route, or that transaction is under way. -ENOMEM.
 */
MUST_USE int mad_agent_send(struct mad_agent *agent, const struct mad_message *message);

/* The owner for whom an agent of the port would take this packet, or 0. */
uint64_t mad_recipient(const struct subnet_port *port, const struct subnet_packet *packet);

/* Stops waiting for a response, with no callback. */
void mad_agent_cancel(struct mad_agent *agent, uint64_t tid);
