/* Follows the messages of the InfiniBand connection manager. Each request is one story. */
#pragma once

#include "explain/ib_packet.h"

enum { RETRIES_AT_MOST = 7 };

void handshake_take(struct analysis *analysis, const struct ib_packet *packet);

/* The story of a CM message, if it has one already, and its sender's side. */
struct binding handshake_find(struct analysis *analysis, const struct ib_packet *packet);

/* The transfer is judged between these two. */
void handshake_conclude_setup(struct analysis *analysis, struct story *story);
void handshake_conclude_teardown(struct analysis *analysis, struct story *story);

/* Accepted, and neither refused nor closed since. */
bool handshake_is_live(const struct story *story);

/* What the REQ or the SIDR_REP said. Without one: 0, RETRIES_AT_MOST and 0. */
uint32_t handshake_mtu(const struct story *story);
unsigned handshake_retry_count(const struct story *story);
uint32_t handshake_qkey(const struct story *story);
