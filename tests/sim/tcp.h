/*
 * The iWARP side of the simulated world: TCP sockets, and the adapters that they are handed to.
 * As everywhere in that world nothing happens by itself. A test picks a socket and one of its
 * steps.
 */
#pragma once

#include "cm/iw/table.h"
#include "sim/sim.h"

enum tcp_step {
	/* What sound hosts do. */
	TCP_HANDSHAKE, /* or the refusal, if nothing listens */
	TCP_ARRIVE,    /* the listener's host accepts the socket */
	TCP_WRITE,
	TCP_READ,
	TCP_SEE_CLOSE,
	TCP_SEE_RESET,
	TCP_START_QP, /* or send the Terminate that the terms call for */
	TCP_SEE_RTR,
	TCP_END_STREAM,
	/* Faults. A close and a reset reach both ends. */
	TCP_CLOSE,
	TCP_RESET,
	TCP_RUBBISH,
	TCP_BREAK_QP,
	TCP_STEPS,
	TCP_FIRST_FAULT = TCP_CLOSE
};

struct tcp_bytes {
	uint16_t size; /* 0 for no frame */
	uint8_t bytes[MPA_FRAME_MAX];
};

/* All that can steer a later step. */
struct tcp_flags {
	bool active, dialling, has_replied;
	bool closed, reset, rtr_waits; /* by the peer */
	bool handed_over, started, stopped;
};

struct iw_socket {
	struct list link;
	struct sim *sim;
	enum sim_side side, to;
	uint8_t label;		 /* of the attempt */
	struct iw_cm_conn *conn; /* NULL until it has arrived */
	struct iw_socket *peer;	 /* NULL if that is gone, or is the test */
	struct cm_address local, remote;
	struct tcp_flags is;
	struct mpa_terms terms;
	struct tcp_bytes in, out;
};

extern const struct iw_cm_host sim_iw_host;

const char *tcp_step_name(enum tcp_step step);
bool tcp_can(const struct iw_socket *socket, enum tcp_step step);
/* The socket may be gone afterwards. */
void tcp_take(struct iw_socket *socket, enum tcp_step step);

/* A connection to SIM_PORT that the kernel has made, and that waits to arrive. */
struct iw_socket *tcp_knock(struct sim *sim, enum sim_side side, const struct cm_address *from);

/* The socket of an id's connection, or NULL. */
struct iw_socket *tcp_socket_of(const struct sim_id *id);
