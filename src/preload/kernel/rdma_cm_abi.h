/* Between the CM's own types and the structures of Linux's rdma_cm device. No state. */
#pragma once

#include <rdma/rdma_user_cm.h>

#include "device/cm_client.h"

/* Events that a program may queue for itself, which system headers are too old to have. */
enum { RDMA_CM_ABI_EVENT_USER = 18, RDMA_CM_ABI_EVENT_INTERNAL };

void rdma_cm_abi_read_param(struct cm_conn_param *param, const struct rdma_ucm_conn_param *from,
			    const struct rdma_ucm_ece *ece);

/* The value of the RDMA_OPTION_ID option that `command->number` names. */
MUST_USE int rdma_cm_abi_read_option(struct cm_command *command, const void *value, size_t size);

/* -EINVAL unless `size` is the family's. */
MUST_USE int rdma_cm_abi_read_address(struct cm_address *address,
				      const struct __kernel_sockaddr_storage *from, size_t size);
/* The older commands have room for IP addresses only, and give no size. */
MUST_USE int rdma_cm_abi_read_ip(struct cm_address *address, const struct sockaddr_in6 *from);

/* Picks the primary path out of `size` bytes of struct ib_path_rec_data. */
MUST_USE int rdma_cm_abi_read_path(struct cm_path *path, const void *records, size_t size);

/* Each fills in all of its response. */
void rdma_cm_abi_event(struct rdma_ucm_event_resp *response, const struct cm_delivery *delivery);
void rdma_cm_abi_route(struct rdma_ucm_query_route_resp *response, const struct cm_snapshot *id);
void rdma_cm_abi_addresses(struct rdma_ucm_query_addr_resp *response, const struct cm_snapshot *id);
void rdma_cm_abi_gids(struct rdma_ucm_query_addr_resp *response, const struct cm_snapshot *id,
		      enum cm_port_space space);
void rdma_cm_abi_path(struct ib_path_rec_data *response, const struct cm_snapshot *id,
		      enum cm_port_space space);
