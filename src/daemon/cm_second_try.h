/*
 * The grace of cm_grace.h, for a server on another host, whose own CM grants none.
 *
 * When that host finds no listener on a port to which this node still has a connection, we keep the
 * REJ to ourselves and send the REQ again, for up to a second. To both sides that is a wire that
 * lost a REJ.
 */
#pragma once

#include "daemon/cm_host.h"

/* Sees each packet that leaves for another host. */
void cm_second_try_note(struct cm_station *from, const struct cm_packet *packet, uint32_t psn);

/* Gives true if `mad`, which has come from `source`, is to be ignored. */
bool cm_second_try_take(struct cm_station *to, const struct gid *source, const struct cm_mad *mad);

void cm_second_try_forget(const struct cm_station *station);
