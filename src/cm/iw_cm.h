/*
 * The iWARP connection manager, as its host sees it. Programs reach it through cm/id.h.
 *
 * The host has the TCP sockets and the adapters. It reads whole frames, and once the terms are
 * settled it gives the socket to the QP's adapter and passes on what that reports. None of the
 * functions here may be called from inside a callback.
 */
#pragma once

#include "cm/node.h"
#include "wire/mpa_frame.h"

/* Unscaled by the speed-up. The first two are Linux's. */
#define IW_CM_REQUEST_TIMEOUT_NS (5 * NS_PER_S)
#define IW_CM_REPLY_TIMEOUT_NS (10 * NS_PER_S) /* also for TCP's handshake, and for the RTR */

/* How many connections of one node may still owe their request. The oldest makes way. */
enum { IW_CM_MAX_SILENT = 1024 };

struct iw_cm_conn;
/* The host's own. */
struct iw_socket;
struct iw_listener;

struct iw_cm_call {
	struct cm_address source, destination;
	bool port_is_chosen; /* by the program; otherwise another will do */
	uint8_t tos;
	uint32_t qpn;
	uint64_t owner;
};

/* `context` is cm_config.context. */
struct iw_cm_host {
	/* -EADDRINUSE if some socket would be in the way of a listener. It may be NULL. */
	int (*try_port)(uint16_t family, uint16_t port);
	/* Connections for `id` go to iw_cm_arrive(). `afonly` is as CM_OPTION_AFONLY. */
	int (*listen)(void *context, struct cm_id *id, bool afonly, struct iw_listener **listener);
	void (*unlisten)(struct iw_listener *listener);

	/* Checks the QP as claim() does, and starts to connect: IW_CM_CONNECTED or an error
	 * follows. */
	int (*connect)(void *context, struct iw_cm_conn *conn, const struct iw_cm_call *call,
		       struct iw_socket **socket);
	/* Names the QP that the socket is for. -EINVAL if there is none that could take it. */
	int (*claim)(struct iw_socket *socket, uint32_t qpn);
	/* IW_CM_SENT follows a reply, unless the connection is lost first. */
	void (*send)(struct iw_socket *socket, const struct mpa_frame *frame);
	/* From here on only the adapter's news come, the last of which is IW_CM_ENDED. */
	void (*start)(struct iw_socket *socket, const struct mpa_terms *terms);
	/* Flushes the QP, and ends the stream if there is one. */
	void (*stop)(struct iw_socket *socket);
	/* Ends everything that is under way. No news follows. */
	void (*close)(struct iw_socket *socket);

	/*
	 * How a cm_id_connect() or cm_id_accept() that gave -EINPROGRESS has ended. It comes once,
	 * before any event, unless the id is destroyed first.
	 */
	void (*finish_call)(void *context, struct cm_id *id, int status);
};

enum iw_cm_news {
	/* From the socket. */
	IW_CM_CONNECTED,
	IW_CM_SENT,
	IW_CM_RUBBISH, /* what is no frame, or bytes that do not wait for the reply */
	IW_CM_CLOSED_BY_PEER,
	IW_CM_RESET,
	/* From the adapter. */
	IW_CM_STARTED,
	IW_CM_RTR_SEEN,
	IW_CM_ENDED,
};

/* A listener's socket has a new connection. On failure the socket is still the host's. */
MUST_USE int iw_cm_arrive(struct cm_id *listener, struct iw_socket *socket,
			  const struct cm_address *local, const struct cm_address *remote,
			  struct iw_cm_conn **conn);

/* Each of these four may close the socket before it returns. */
void iw_cm_hear(struct iw_cm_conn *conn, enum iw_cm_news news);
void iw_cm_receive(struct iw_cm_conn *conn, const struct mpa_frame *frame);
/* TCP could not connect, for the reason that the negative errno gives. */
void iw_cm_refuse(struct iw_cm_conn *conn, int error);
/* IW_CM_ENDED, because the adapter lacked what the negative errno names to start the stream. */
void iw_cm_starve(struct iw_cm_conn *conn, int error);

/* If more than `most` connections owe their request, closes the oldest and gives true. */
bool iw_cm_shed(struct cm_node *node, size_t most);

/* What listens for connections to `address`, or NULL. */
struct iw_listener *iw_cm_find_listener(const struct cm_adapter *adapter,
					const struct cm_address *address);
