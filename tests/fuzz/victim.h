/* End B of a wire, with work posted, as the target of whatever a peer may send. */
#pragma once

#include "unit/transport/wire.h"

enum { VICTIM_SCENES = 6 };

/* Posts receives and one request of each kind that its adapter has. */
void victim_post(struct end *victim);
/* Has its peer post what it takes to answer those, and one request of its own. */
void victim_post_peer(struct end *peer, unsigned scene);
/* Aborts if more has completed than was posted. */
void victim_check(const struct end *victim);

/* On RoCE: shows each packet that a correct peer sends in that scene. */
void victim_record(unsigned scene, void (*show)(const struct packet *packet));
/* The same for a peer that refuses the first request, in one way after another. */
void victim_record_naks(void (*show)(const struct packet *packet));
/* After each arrival. It loses what it has sent, and may get its next timeout. */
void victim_go_on(struct end *victim, bool time_passes);
