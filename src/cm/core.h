/* The node and its adapters, as the files of src/cm share them. */
#pragma once

#include "base/rng.h"
#include "cm/index.h"

enum cm_index_name {
	CM_BY_LOCAL_ID,	  /* connections */
	CM_BY_REMOTE_ID,  /* what is known of a peer's (CA GUID, communication id) */
	CM_BY_REMOTE_QPN, /* connections, by (CA GUID, QP number) */
	CM_BY_SIDR_ID,	  /* unanswered SIDR requests, by (source GID, request id) */
	CM_BY_SERVICE_ID, /* listeners */
	CM_BY_LOCAL_QPN,  /* QP numbers that are held */
	CM_BY_PORT,	  /* bound ports */
	CM_INDEXES
};

struct cm_node {
	struct object object; /* the parent of adapters, services, ports and ids */
	struct cm_config config;
	const struct cm_protocol *protocol; /* under its ids */
	struct rng rng;
	uint64_t comm_id_key;
	uint32_t comm_ids_issued, ids_created;
	struct list adapters, connections, ids;
	struct list past_requests; /* oldest first */
	uint32_t past_request_count;
	struct list iw_connections;
	struct list iw_silent; /* those that owe their request, oldest first */
	uint32_t iw_silent_count;
	struct cm_index by[CM_INDEXES];
	struct cm_counters counters;
};

/* See cm/sa_client.h. */
struct sa_client {
	uint32_t agent_id, last_tid; /* the halves of a transaction id */
	struct list requests, groups;
};

struct cm_adapter {
	struct object object; /* the parent of connections */
	struct ref in_node;
	struct list link;
	struct cm_node *node;
	const struct device_info *info;
	bool has_alternate_paths;      /* else LAP and APR are dropped, as Linux does on RoCE */
	const struct port_table *port; /* NULL but on an InfiniBand subnet */
	struct sa_client sa;
};

static inline void *cm_allocate(struct cm_node *node, size_t size)
{
	return node->config.memory->allocate(node->config.memory, size);
}

static inline void cm_release(struct cm_node *node, void *block)
{
	node->config.memory->release(node->config.memory, block);
}

/* Frees `block`, which holds `parent`: a reference that may be the last to keep `node`. */
void cm_release_child(struct cm_node *node, void *block, struct ref *parent);

static inline uint64_t cm_now_ns(const struct cm_node *node)
{
	return node->config.host->now_ns(node->config.context);
}

/* The delay is the protocol's own; the speed-up is applied here. */
void cm_start_timer(struct cm_node *node, struct timer *timer, uint64_t delay_ns);

/* A QP's timeout code under the speed-up. */
uint8_t cm_scale_qp_timeout(const struct cm_node *node, uint8_t code);

void cm_trace(const struct cm_node *node, const struct cm_trace *trace);

/* Counts something that `input` ran into, and traces it. */
void cm_remark(struct cm_node *node, enum cm_counter what, const char *input, uint64_t owner);

/* The index of the port's key for that partition, or else 0. */
uint16_t cm_adapter_pkey_index(const struct cm_adapter *adapter, uint16_t pkey);
