/* Between the transport's trains and InfiniBand's packets. */
#pragma once

#include "transport/train.h"
#include "wire/roce_packet.h"

/* The headers of one of a train's `count` packets. The caller adds its part of the payload. */
struct roce_packet packet_of_train(const struct train *train, uint32_t index, uint32_t count);

/* A decoded packet as a train of one. A datagram's length leaves out its network header. */
struct train train_of_packet(const struct roce_packet *packet);
