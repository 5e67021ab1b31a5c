/* What the files of the SA client share. */
#pragma once

#include "cm/core.h"
#include "cm/sa_client.h"

/* One transaction. It is under way while it is on its adapter's list. */
struct sa_request {
	struct list link;
	struct cm_adapter *adapter;
	struct timer timer;
	uint64_t owner, interval_ns;
	uint8_t tries_left;
	/* `record` is the answer's, if `status` is 0. The request is no longer under way. */
	void (*finish)(struct sa_request *request, int status, const uint8_t *record);
	uint8_t mad[MAD_SIZE];
};

/* request.c */

void sa_request_init(struct sa_request *request, struct cm_adapter *adapter,
		     void (*finish)(struct sa_request *request, int status, const uint8_t *record));
/* Begins a MAD with a new transaction id, and gives the place for its record. */
uint8_t *sa_request_draft(struct sa_request *request, enum mad_method method,
			  enum sa_attribute attribute, uint64_t components);
void sa_request_send(struct sa_request *request, uint64_t timeout_ns, uint64_t owner);
/* Does nothing to one that is not under way. */
void sa_request_stop(struct sa_request *request);

/* groups.c */

/* The manager may have forgotten every membership. */
void sa_groups_reset(struct cm_adapter *adapter);
/* The same for the groups of partitions that the port is no longer in. */
void sa_groups_follow_pkeys(struct cm_adapter *adapter);
/* An answer that no request waits for says that the SA has done a join or a leave. */
void sa_groups_take_stray(struct cm_adapter *adapter, const struct mad_header *header,
			  const uint8_t *record);
/* The manager can be reached again. */
void sa_groups_resume(struct cm_adapter *adapter);
/* Sends nothing. Every member has left. */
void sa_groups_forget(struct cm_adapter *adapter);
