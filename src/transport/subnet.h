/*
 * An adapter on an InfiniBand subnet, whose tables rule its traffic. A connected QP asks them only
 * when it looks for its link, and again when they change. A datagram asks as it leaves.
 */
#pragma once

#include "base/subnet_tables.h"
#include "transport/qp.h"

/* `tables` outlive the adapter. */
void subnet_plug(struct hca *hca, const struct subnet_tables *tables, uint8_t port);
/* Makes the port's GID the only one in `hca->info`. */
void subnet_follow_gid(struct hca *hca);

static inline const struct port_table *subnet_own_port(const struct hca *hca)
{
	return &hca->subnet->ports[hca->tables->subnet_port];
}

/* The LID that a packet to that address is from. */
uint16_t subnet_source_lid(const struct hca *hca, const struct address *to);

/* A LID that leads nowhere is no error. */
MUST_USE int subnet_address_from_attr(const struct ibv_ah_attr *attr, struct address *address);

/* The GID by which the host knows the port that a unicast LID leads to. False if there is none. */
bool subnet_gid_at(const struct hca *hca, uint16_t lid, struct gid *gid);

/* The link to the process with that number at a connected QP's peer, if the tables allow one. */
struct link *subnet_link_of(const struct qp *qp, uint32_t number);

/* Fills in a datagram's InfiniBand fields and its GRH, and gives the links that it may take. */
struct link_set subnet_address_datagram(const struct qp *qp, const struct address *to,
					struct train *train, uint8_t grh[GRH_SIZE]);

/* Of those links, a datagram to a multicast LID takes the ones that the switch copies it to. */
static inline bool subnet_copies_by(const struct hca *hca, uint16_t lid, const struct link *link)
{
	uint8_t port = link->peer_tables->subnet_port;

	return port == hca->tables->subnet_port ||
	       (port < SUBNET_PORTS && subnet_copies_to(hca->subnet, lid, port) &&
		port_carries_data(&hca->subnet->ports[port]));
}

static inline bool subnet_admits(const struct qp *qp, const struct train *datagram)
{
	return pkeys_match(datagram->datagram.pkey,
			   subnet_own_port(qp->hca)->pkeys[qp->attr.pkey_index]);
}

void subnet_describe_sender(const struct qp *qp, const struct train *datagram, struct ibv_wc *wc);
