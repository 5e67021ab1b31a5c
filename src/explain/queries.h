/* One port's queries to the subnet administrator: paths, multicast joins and the rest. */
#pragma once

#include "explain/ib_packet.h"
#include "wire/mad.h"

void queries_take(struct analysis *analysis, const struct ib_packet *packet,
		  const struct mad_header *header);
void queries_conclude(struct analysis *analysis, struct story *story);
