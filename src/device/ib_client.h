/*
 * A port's SA client and IB CM, for a program that uses them without rdma_cm. Both live in the
 * daemon, and all users of the port share them. One thread at a time uses a client.
 *
 * A path query, a membership, a listener and a connection are each named by a key. The program
 * picks it, without IB_KEY_OF_REQUEST, and never uses it twice. A key lasts until it is released,
 * except that an IB_EVENT_PATH, and an IB_EVENT_GROUP with a status, are the end of theirs. Closing
 * the client, or the end of the process, releases every key.
 *
 * A call waits for the daemon but never for the subnet. It fails with -ENOENT for a key that is
 * unknown, -EEXIST for one in use, -EINVAL if the connection's state does not allow it, and
 * -ECONNRESET once the daemon has gone.
 */
#pragma once

#include "control/ib_messages.h"

struct ib_client;

/* -ENODEV outside a run, or without such an adapter. -EOPNOTSUPP if it is of another kind. */
MUST_USE int ib_client_open(uint32_t adapter_index, struct ib_client **client);
void ib_client_close(struct ib_client *client);

/* Readable while an event may be waiting. */
int ib_client_fd(const struct ib_client *client);
/* Never waits: -EAGAIN if there is no event. None comes for a key that has been released. */
MUST_USE int ib_client_take(struct ib_client *client, struct ib_event *event);

/* Every change since the client was opened comes as an IB_EVENT_PORT. */
MUST_USE int ib_client_query_port(struct ib_client *client, struct ib_port_status *port);

/* `components` is of enum path_component. The question is repeated within the timeout. */
MUST_USE int ib_client_query_path(struct ib_client *client, uint64_t key,
				  const struct path_record *wanted, uint64_t components,
				  uint32_t timeout_ms);

/*
 * `components` is of enum member_component; the MGID, port GID and join state always count, and the
 * port GID is filled in. If the port goes down, changes its address, loses the partition or is
 * asked to register again, the membership ends with -ENETRESET, just after that IB_EVENT_PORT.
 */
MUST_USE int ib_client_join(struct ib_client *client, uint64_t key,
			    const struct member_record *wanted, uint64_t components);

/* For RC. -EADDRINUSE if the node has that service already. */
MUST_USE int ib_client_listen(struct ib_client *client, uint64_t key, uint64_t service_id);
MUST_USE int ib_client_connect(struct ib_client *client, uint64_t key, uint64_t service_id,
			       const struct path_record *path, const struct ib_offer *offer);
/* These send the REP and the RTU. */
MUST_USE int ib_client_accept(struct ib_client *client, uint64_t key, const struct ib_offer *offer);
MUST_USE int ib_client_establish(struct ib_client *client, uint64_t key);
/* Data has come ahead of the RTU. -EISCONN if the connection is established already. */
MUST_USE int ib_client_notify(struct ib_client *client, uint64_t key);

/* What takes the connection's QP to INIT, RTR or RTS. The last two need the peer's REQ or REP. */
MUST_USE int ib_client_qp_attr(struct ib_client *client, uint64_t key, enum ibv_qp_state state,
			       struct ibv_qp_attr *attr, uint32_t *mask);

/*
 * Cancels a query, leaves a group (even one that is still being joined), stops listening, or ends a
 * connection with the farewell that its state calls for. Does nothing to an unknown key.
 */
void ib_client_release(struct ib_client *client, uint64_t key);

/* Where datagrams are to be sent. */
struct ibv_ah_attr ib_address_of_path(const struct path_record *path);
struct ibv_ah_attr ib_address_of_group(const struct member_record *group);
