/* Unreliable datagrams, and the multicast groups that UD QPs attach to. */
#pragma once

#include "transport/requester.h"

/* Sends the oldest request. The network header travels as the start of the payload. */
enum send_step datagram_send(struct qp *qp, const struct send_wqe *wqe);

void datagram_receive(struct qp *qp, const struct train *train, const uint8_t *payload);
void datagram_receive_multicast(struct hca *hca, const struct train *train, const uint8_t *payload);

/* Attaching again does nothing, and is undone by one detach. */
MUST_USE int multicast_attach(struct qp *qp, const struct gid *gid);
MUST_USE int multicast_detach(struct qp *qp, const struct gid *gid);
void multicast_detach_all(struct qp *qp);
