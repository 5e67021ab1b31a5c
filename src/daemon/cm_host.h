/*
 * The daemon as the host of each node's connection manager. The service is in four parts:
 * cm_service.c has the nodes, cm_ids.c the programs' ids, cm_route.c addresses, and cm_status.c the
 * report. An owner, to the core, is the id of a run. An iWARP node also has iw_host.h.
 */
#pragma once

#include "control/cm_messages.h"
#include "daemon/client.h"
#include "daemon/gsi.h"
#include "daemon/node.h"
#include "daemon/service.h"

/*
 * In node->state[SERVICE_CM]. The adapters of a host share the core, and so its ports. The first
 * one's station owns that, counts the requests, and is the `context` of the core's callbacks.
 */
struct cm_station {
	struct node *node;
	struct cm_node *core;
	struct cm_adapter *adapter;
	struct gsi gsi;	   /* of that adapter, on a subnet */
	uint32_t next_psn; /* of QP 1 */
	/* Each runs while the node may be kept: see cm_service.c. */
	struct timer linger, wire_linger, last_call;
	bool has_used_wire;
	uint32_t requests_on_port[UINT16_MAX + 1]; /* ids that a listener brought */
};

static inline struct cm_station *cm_station_of(const struct node *node)
{
	return node->state[SERVICE_CM];
}

/* The station of one of the core's adapters. */
static inline struct cm_station *cm_station_for(void *context, const struct cm_adapter *adapter)
{
	const struct cm_station *first = context;

	return cm_station_of(node_adapter(first->node, cm_adapter_info(adapter)->index));
}

/* NULL unless the node is on a subnet. */
static inline struct gsi *cm_gsi_of(const struct node *node)
{
	struct gsi *gsi = &cm_station_of(node)->gsi;

	return gsi->adapter ? gsi : NULL;
}

/* cm_service.c. The time that `duration_ns` from now comes to with the fabric's --speedup. */
uint64_t cm_deadline_after(uint64_t duration_ns);

/* cm_ids.c */
void cm_ids_on_command(struct client *client, struct control_message *message);
void cm_ids_client_gone(struct client *client);
int cm_ids_request(void *context, struct cm_id *listener, struct cm_id *id,
		   const struct cm_event *event);
void cm_ids_event(void *context, struct cm_id *id, const struct cm_event *event);
void cm_ids_finish_call(void *context, struct cm_id *id, int status);
void cm_ids_discard(void *context, struct cm_id *id);
/* The process that has the id. */
pid_t cm_ids_pid(const struct cm_id *id);

/* cm_route.c */
struct cm_adapter *cm_route_find_adapter(void *context, const struct cm_address *local);
bool cm_route_binds_loosely(void *context, const struct cm_address *local);
void cm_route_find(void *context, struct cm_id *id, const struct cm_route_query *query);

/* cm_status.c */
void cm_status_of_node(const struct node *node, json_t *status);
