/* Follows the requests and responses of RC, UC and XRC by their PSNs. */
#pragma once

#include "explain/ib_packet.h"

void transfer_take(struct analysis *analysis, const struct ib_packet *packet);

/* Adds its findings, and a verdict if the transfer failed. */
void transfer_conclude(struct analysis *analysis, struct story *story);

/* The rest is for pairing. Whether the response fits a request of that side. */
bool transfer_expects(const struct story *story, enum side asker, const struct ib_packet *response);

/* Whether the request is of a later use of the same QP number. */
bool transfer_starts_anew(const struct story *story, enum side from, const struct ib_packet *packet,
			  struct moment now);

/* True ever more rarely, as the other direction may not be in the capture at all. */
bool transfer_may_seek_partner(struct story *story);

void transfer_absorb(struct story *story, struct story *reverse);
