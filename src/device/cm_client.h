/*
 * One process's side of the connection manager: event channels, and ids known by small handles,
 * with the semantics and errnos of Linux's rdma_cm device. The ids themselves live in the daemon,
 * which is first contacted when a command needs it.
 *
 * Any thread may call anything. Besides the errors of cm/id.h, a function fails with
 *
 *   -ENOENT  for an unknown handle, and -EINVAL for one of another channel;
 *   -EACCES  on a channel inherited through fork;
 *   -ENODEV  once the daemon has died, of which each id is told by DEVICE_REMOVAL. Ids can still
 *            be queried and destroyed then.
 *
 * On iWARP a connect waits for TCP, and an accept until the QP has its stream.
 */
#pragma once

#include "control/cm_messages.h"

struct cm_channel;

/* An event that the core never raises, with Linux's number. */
enum { CM_EVENT_DEVICE_REMOVAL = 11 };

struct cm_delivery {
	uint64_t uid;	 /* the program's name for the id, a request's listener or the membership */
	uint32_t handle; /* of the id, a request's new one, or the membership */
	bool datagram;	 /* the id is for a UD QP */
	struct cm_event event;
	uint64_t argument; /* of an event from cm_client_inject() */
};

/*
 * Gives the caller a descriptor that is readable exactly while an event waits. `flags` may have
 * O_CLOEXEC and O_NONBLOCK.
 */
MUST_USE int cm_channel_open(int flags, struct cm_channel **channel);

/* Destroys its ids. No other call on the channel may be under way. */
void cm_channel_close(struct cm_channel *channel);

/*
 * Takes the oldest event. Waits as read() does on a device: not if the descriptor is O_NONBLOCK
 * (-EAGAIN), until a handler without SA_RESTART runs (-EINTR), and as a cancellation point. No
 * other function here is one.
 */
MUST_USE int cm_channel_take(struct cm_channel *channel, struct cm_delivery *delivery);

/* Gives the handle. Handles are reused, so they stay below the most ids that ever lived at once. */
MUST_USE int cm_client_create(struct cm_channel *channel, uint64_t uid, enum cm_port_space space,
			      enum ibv_qp_type qp_type);

/* Gives the number of events that were taken for the id. Its others vanish. */
MUST_USE int cm_client_destroy(struct cm_channel *channel, uint32_t handle);

/* Moves an id, with its waiting events, to `channel`. Gives the number taken so far. */
MUST_USE int cm_client_migrate(struct cm_channel *channel, uint32_t handle);

/* For the operations that have no function of their own here. Fills in `command->id`. */
MUST_USE int cm_client_call(struct cm_channel *channel, uint32_t handle,
			    struct cm_command *command);

/* Answers a request, whose events will carry `uid`. */
MUST_USE int cm_client_accept(struct cm_channel *channel, uint32_t handle, uint64_t uid,
			      const struct cm_conn_param *param);

/*
 * Off a subnet, binds to the wildcard of AF_IB, which reserves nothing: there is no route to such
 * an address, so every later command that needs one fails with -EAFNOSUPPORT.
 */
MUST_USE int cm_client_bind_native(struct cm_channel *channel, uint32_t handle);

/* Gives the id's port space. */
MUST_USE int cm_client_query(struct cm_channel *channel, uint32_t handle,
			     struct cm_snapshot *snapshot);

/* Queues an event of the program's own making. */
MUST_USE int cm_client_inject(struct cm_channel *channel, uint32_t handle, uint32_t type,
			      int32_t status, uint64_t argument);

/* Gives the handle of the membership, whose events will carry `uid`. */
MUST_USE int cm_client_join(struct cm_channel *channel, uint32_t handle, uint64_t uid,
			    const struct cm_address *group, bool send_only);

/* Gives the number of events that were taken for the membership. */
MUST_USE int cm_client_leave(struct cm_channel *channel, uint32_t membership);
