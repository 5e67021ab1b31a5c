/*
 * One end of a connection, from its first rdma_cm call to its last. Most see their script through.
 * Some are broken on purpose at a random moment, and any other that ends early needs an excuse.
 *
 * All but end_last_receive_taken are called under the lane's lock.
 */
#pragma once

#include "lane.h"

/* `port` is in network order. */
struct sockaddr_in address_of(uint32_t worker, uint16_t port);

/* Begins a connection to a random lane, unless this one has too many. */
void end_dial(struct lane *lane);
/* Also acknowledges the event. */
void end_take_event(struct lane *lane, struct rdma_cm_event *event);
void end_complete(struct lane *lane, const struct ibv_wc *wc);
/* For IBV_EVENT_QP_LAST_WQE_REACHED. */
void end_last_receive_taken(struct ibv_qp *qp);

/* Has each end do what is due, and fails if one has hung. */
void ends_advance(struct lane *lane);
void ends_abandon(struct lane *lane);
