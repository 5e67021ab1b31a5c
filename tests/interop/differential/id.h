/* Ids and events, for the probes of the connection manager. Each id has a channel of its own. */
#pragma once

#include "probe.h"

/* Valid until the probe ends. Ports are in network order. */
struct sockaddr *own_address(in_port_t port);
struct sockaddr *wildcard(int family, in_port_t port);

struct rdma_cm_id *new_id(enum rdma_port_space space);
struct rdma_cm_id *new_bound(enum rdma_port_space space, struct sockaddr *address);
struct rdma_cm_id *new_listener(enum rdma_port_space space);
/* With its route resolved. */
struct rdma_cm_id *new_client(enum rdma_port_space space, in_port_t port);

/* An acknowledged copy of the next event, private data included; NULL if none comes. */
struct rdma_cm_event *next_event(struct rdma_cm_id *id, int timeout_ms);
struct rdma_cm_event *await_event(struct rdma_cm_id *id, enum rdma_cm_event_type type);
/* Type, status and private data of the next event but for TIMEWAIT_EXIT. */
struct rdma_cm_event *say_event(const char *label, struct rdma_cm_id *id, int timeout_ms);
