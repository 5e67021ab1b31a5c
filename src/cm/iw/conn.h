/*
 * One TCP connection of the iWARP CM. It is freed once it is closed and has no owner: a passive one
 * has none before its request, and a rejection goes on after the owner has let go.
 */
#pragma once

#include "cm/core.h"
#include "cm/id.h"
#include "cm/iw/negotiate.h"
#include "cm/iw/table.h"

struct iw_cm_owner {
	/* `telling` is one of enum iw_cm_telling. This may step the connection, and let go of it.
	 */
	void (*tell)(struct iw_cm_conn *conn, unsigned telling, int status);
	struct cm_id *id;	/* NULL while it has none */
	struct cm_id *listener; /* until the request has come */
	uint64_t tag;
};

struct iw_cm_conn {
	struct object object;
	struct ref in_adapter;
	struct list link;   /* in the node, until it is closed */
	struct list silent; /* in the node, while it awaits its request */
	struct cm_node *node;
	struct cm_adapter *adapter;
	struct iw_cm_owner owner;

	enum iw_cm_state state;
	struct iw_socket *socket;
	struct timer timer;
	bool active;
	struct iw_cm_call call; /* of a passive one, only the addresses and the QP */

	struct mpa_stance stance;
	struct mpa_frame request; /* a passive one's, without its private data */
	struct mpa_terms terms;
	/* What waits to be sent in the request, and after that what the peer has sent. */
	uint8_t private_size;
	uint8_t private_data[UINT8_MAX];
};

/* conn.c */

/* In IDLE, from where the caller must step it. */
MUST_USE int iw_cm_create(struct cm_adapter *adapter, const struct iw_cm_owner *owner,
			  const struct mpa_wishes *wishes, struct iw_cm_conn **conn);

/* Gives what a call returns: -EINVAL for an empty cell, the action's error, or the cell's status.
 */
int iw_cm_step(struct iw_cm_conn *conn, enum iw_cm_input input, const struct iw_cm_cause *cause);

/* The owner lets go, with DESTROY or FORGET. */
void iw_cm_release(struct iw_cm_conn *conn, enum iw_cm_input input);

/* Closes those of a listener's connections that still owe their request. */
void iw_cm_forget_silent(struct cm_node *node, const struct cm_id *listener);
void iw_cm_forget_all(struct cm_node *node);

void iw_cm_each_connection(const struct cm_node *node,
			   void (*visit)(void *argument, const struct cm_connection_status *status),
			   void *argument);

/* actions.c */

iw_cm_action iw_cm_dial, iw_cm_send_request, iw_cm_send_accept, iw_cm_send_reject, iw_cm_start,
	iw_cm_stop;

static inline const struct iw_cm_host *iw_cm_host_of(const struct cm_node *node)
{
	return node->config.iw_host;
}
