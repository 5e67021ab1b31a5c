#include "transport/subnet.h"

#include "base/refusal.h"
#include "wire/ip_header.h"

enum { SL_MASK = 0xf };

void subnet_plug(struct hca *hca, const struct subnet_tables *tables, uint8_t port)
{
	hca->subnet = tables;
	hca->tables->subnet_port = port;
	subnet_follow_gid(hca);
}

void subnet_follow_gid(struct hca *hca)
{
	device_take_port_gid(&hca->info, port_gid(subnet_own_port(hca)));
}

int subnet_address_from_attr(const struct ibv_ah_attr *attr, struct address *address)
{
	const struct ibv_global_route *route = &attr->grh;

	if (attr->port_num != DEVICE_PORT)
		return refusal(-EINVAL, "ah_attr.port_num is %u, and the only port is %d",
			       attr->port_num, DEVICE_PORT);
	if (attr->is_global && route->sgid_index)
		return refusal(-EINVAL, "sgid_index is %u, and the port has only GID 0",
			       route->sgid_index);
	*address = (struct address){ .dlid = attr->dlid,
				     .sl = attr->sl & SL_MASK,
				     .path_bits = attr->src_path_bits,
				     .has_grh = attr->is_global };
	if (attr->is_global) {
		memcpy(&address->dgid, &route->dgid, sizeof address->dgid);
		address->flow_label = route->flow_label & FLOW_LABEL_MASK;
		address->hop_limit = route->hop_limit;
		address->traffic_class = route->traffic_class;
	}
	return 0;
}

static uint8_t path_bits_of(const struct port_table *port, uint16_t lid)
{
	return (uint8_t)(lid & ((1U << port->lmc) - 1));
}

uint16_t subnet_source_lid(const struct hca *hca, const struct address *to)
{
	const struct port_table *own = subnet_own_port(hca);

	return own->lid | path_bits_of(own, to->path_bits);
}

/* The daemon knows a port by this GID, whatever the subnet's prefix. */
static struct gid link_local_gid(const struct port_table *port)
{
	return gid_from_guid(GID_DEFAULT_PREFIX, port->guid);
}

static bool has_gid(const struct port_table *port, const struct gid *gid)
{
	struct gid own = port_gid(port), link_local = link_local_gid(port);

	return gid_equal(gid, &own) || gid_equal(gid, &link_local);
}

bool subnet_gid_at(const struct hca *hca, uint16_t lid, struct gid *gid)
{
	uint8_t number = subnet_route(hca->subnet, hca->tables->subnet_port, lid);

	if (number != SUBNET_NO_PORT)
		*gid = link_local_gid(&hca->subnet->ports[number]);
	return number != SUBNET_NO_PORT;
}

static struct link_set links_to(struct hca *hca, const struct gid *gid, uint32_t qpn)
{
	struct link_set found;

	return hca->host->find_links(hca, gid, qpn, &found) ? (struct link_set){ 0 } : found;
}

/* `port` is set if there is a link. */
static struct link_set find_unicast(struct hca *hca, const struct address *to, uint32_t qpn,
				    const struct port_table **port)
{
	uint8_t number = subnet_route(hca->subnet, hca->tables->subnet_port, to->dlid);

	if (number == SUBNET_NO_PORT)
		return (struct link_set){ 0 };
	*port = &hca->subnet->ports[number];
	if (!port_carries_data(subnet_own_port(hca)) || !port_carries_data(*port) ||
	    (to->has_grh && !has_gid(*port, &to->dgid)))
		return (struct link_set){ 0 };

	struct gid gid = link_local_gid(*port);

	return links_to(hca, &gid, qpn);
}

/*
 * Of two QPs in different partitions, the one that looks last sees the other's key. It stays
 * without a link, which stops both directions.
 */
static bool shares_partition(const struct qp *qp, const struct port_table *port,
			     const struct link *link)
{
	const struct gate *peer = &link->peer_tables->gates[qpn_index(qp->attr.dest_qp_num)];
	uint16_t own = subnet_own_port(qp->hca)->pkeys[qp->attr.pkey_index];

	qp->gate->pkey_index = (uint8_t)qp->attr.pkey_index;
	atomic_thread_fence(memory_order_seq_cst);
	if (peer->qpn == qp->attr.dest_qp_num && peer->state != IBV_QPS_RESET)
		return pkeys_match(own, port->pkeys[peer->pkey_index % SUBNET_PKEYS]);

	int index = port_pkey_index(port, own);

	return index >= 0 && pkeys_match(own, port->pkeys[index]);
}

struct link *subnet_link_of(const struct qp *qp, uint32_t number)
{
	const struct port_table *port;
	struct link_set found = find_unicast(qp->hca, &qp->path, number, &port);

	return found.count && shares_partition(qp, port, found.links[0]) ? found.links[0] : NULL;
}

struct link_set subnet_address_datagram(const struct qp *qp, const struct address *to,
					struct train *train, uint8_t grh[GRH_SIZE])
{
	struct hca *hca = qp->hca;
	const struct port_table *own = subnet_own_port(hca), *port;

	train->datagram.slid = subnet_source_lid(hca, to);
	train->datagram.dlid = to->dlid;
	train->datagram.pkey = own->pkeys[qp->attr.pkey_index];
	train->datagram.sl = to->sl;
	train->datagram.has_grh = to->has_grh;
	if (to->has_grh)
		grh_encode_native(grh,
				  &(struct grh){ .sgid = port_gid(own),
						 .dgid = to->dgid,
						 .flow_label = to->flow_label,
						 .hop_limit = to->hop_limit,
						 .traffic_class = to->traffic_class },
				  train);
	else
		memset(grh, 0, GRH_SIZE);

	if (!lid_is_multicast(to->dlid))
		return find_unicast(hca, to, train->dest_qpn, &port);
	if (!port_carries_data(own) || !gid_is_multicast(&to->dgid))
		return (struct link_set){ 0 };
	return links_to(hca, &to->dgid, QPN_MULTICAST);
}

void subnet_describe_sender(const struct qp *qp, const struct train *datagram, struct ibv_wc *wc)
{
	uint16_t dlid = datagram->datagram.dlid;

	wc->wc_flags |= datagram->datagram.has_grh ? IBV_WC_GRH : 0;
	wc->slid = datagram->datagram.slid;
	wc->sl = datagram->datagram.sl & SL_MASK;
	wc->pkey_index = qp->attr.pkey_index;
	wc->dlid_path_bits =
		lid_is_unicast(dlid) ? path_bits_of(subnet_own_port(qp->hca), dlid) : 0;
}
