/*
 * The commonest message, a whole RC send that finds everything in order, by the straight way. Each
 * shortcut first checks that the requester or responder would do nothing unusual, and then leaves
 * the very train and state that it would have left. Otherwise it changes nothing, and says so.
 */
#pragma once

#include "transport/qp.h"

/* Takes what it sends off the turn's bytes. Returns whether the requester has nothing left. */
bool shortcut_send(struct qp *qp, uint32_t *budget);

/* Returns whether the train has been dealt with. Any ACK that rode with it has been taken. */
bool shortcut_receive(struct qp *qp, const struct train *train, const uint8_t *payload);

/* Ends the unsignalled sends of one packet that come first among `packets`, and counts them. */
uint32_t shortcut_acknowledge(struct qp *qp, uint32_t packets);
