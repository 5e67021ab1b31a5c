/* What the files of the adapter service share. */
#pragma once

#include "control/adapter_messages.h"
#include "daemon/adapter_service.h"
#include "daemon/client.h"
#include "daemon/netdev.h"
#include "link/shm_layout.h"

/* A process's opened adapter: the state of a client that has attached. */
struct endpoint {
	struct client *client;
	uint32_t slot;
	int fds[ADAPTER_FD_RINGS];
	const struct segment *segment;
	uint32_t notices_sent;
	uint64_t peers_tap_points; /* at which its traffic concerns the runs of its peers */
	bool is_reviewing, must_review_again;
	/* Counts of its LINK_UPs: all, those before its latest REVIEW, and those known to be read.
	 */
	uint32_t links_told, links_before_review, links_heard;
	struct list links; /* of struct link_end */
	struct membership *memberships;
};

struct qpn_hold;

/* The state of each adapter of a node. */
struct switchboard {
	struct endpoint *slots[QPN_SLOTS];
	uint32_t last_slot;
	struct adapter_board *board;
	int board_fd;
	struct qpn_hold *holds;
	struct transport_counters departed; /* the sum over processes that have gone */
};

static inline struct switchboard *switchboard_of(const struct node *node)
{
	return node->state[SERVICE_ADAPTER];
}

static inline struct endpoint *endpoint_of(const struct client *client)
{
	return client->state[SERVICE_ADAPTER];
}

/* adapter_links.c */
void links_handle_find(struct client *client, struct control_message *message);
void links_handle_refusal(struct client *client, struct control_message *message);
void links_handle_reviewed(struct client *client, struct control_message *message);
/* Tells the endpoint's peers that it has gone. */
void links_take_down(struct endpoint *endpoint);
/* Every notice goes through here, to be counted. */
void endpoint_notify(struct endpoint *endpoint, const struct control_message *notice);
/* Makes every process ask again about groups, and about destinations where it found nobody. */
void links_announce_change(void);

/* adapter_groups.c */
void groups_handle_membership(struct client *client, struct control_message *message);
bool endpoint_is_in_group(const struct endpoint *endpoint, const struct gid *group);
void groups_leave_all(struct endpoint *endpoint);

/* adapter_xrc.c */
void xrc_handle_open(struct client *client, struct control_message *message);
void xrc_handle_request(struct client *client, struct control_message *message);
void xrc_leave_all(const struct client *client);
/* Adds a receive QP once for each process that has it open. */
void xrc_describe_qps(const struct node *node, json_t *qps);

/* adapter_traffic.c: keeps what an endpoint that is going has counted. */
void traffic_keep(const struct endpoint *endpoint);

/* adapter_status.c */
json_t *describe_qp(const struct gate *gate, pid_t pid);
void counters_add(struct transport_counters *sum, const struct transport_counters *more);
json_t *counters_describe(const struct transport_counters *counters);
void adapter_node_status(const struct node *node, json_t *status);
void adapter_fabric_status(json_t *status);
