#include "transport/address.h"

#include <stdlib.h>

#include "transport/subnet.h"

static const struct object_type ah_type = { "AH", object_free_allocation };

int address_from_attr(struct hca *hca, const struct ibv_ah_attr *attr, struct address *address)
{
	const struct ibv_global_route *route = &attr->grh;
	struct link_set links;

	if (hca->subnet)
		return subnet_address_from_attr(attr, address);
	if (attr->port_num != DEVICE_PORT)
		return refusal(-EINVAL, "ah_attr.port_num is %u, and the only port is %d",
			       attr->port_num, DEVICE_PORT);
	if (!attr->is_global)
		return refusal(
			-EINVAL,
			"RoCE has no LIDs, so ah_attr needs is_global and a GID in grh.dgid");
	if (route->sgid_index >= hca->info.gid_count ||
	    gid_is_zero(&hca->info.gids[route->sgid_index].gid))
		return refusal(route->sgid_index >= DEVICE_MAX_GIDS ? -EINVAL : -ENODATA,
			       "sgid_index is %u, and the port has no such GID", route->sgid_index);

	*address = (struct address){ .flow_label = route->flow_label & FLOW_LABEL_MASK,
				     .sgid_index = route->sgid_index,
				     .hop_limit = route->hop_limit,
				     .traffic_class = route->traffic_class };
	memcpy(&address->dgid, &route->dgid, sizeof address->dgid);
	if (gid_is_multicast(&address->dgid))
		return 0;
	if (gid_is_zero(&address->dgid))
		return refusal(-EINVAL, "grh.dgid is all zeroes");
	if (gid_is_ipv4(&address->dgid) != gid_is_ipv4(&hca->info.gids[route->sgid_index].gid))
		return refusal(
			-EINVAL,
			"one of grh.dgid and GID %u, the sgid_index, is IPv4 and the other IPv6",
			route->sgid_index);

	int error = hca->host->find_links(hca, &address->dgid, 0, &links);

	return error == -ENETUNREACH
		       ? refusal(error,
				 "no node has the address in grh.dgid, and no --netdev leads to it")
		       : error;
}

int address_prepare_link(struct hca *hca, const struct address *address, uint32_t qpn)
{
	struct gid gid = address->dgid;
	struct link_set links;

	if (hca->subnet ? !subnet_gid_at(hca, address->dlid, &gid) : gid_is_multicast(&gid))
		return 0;

	int error = hca->host->find_links(hca, &gid, qpn, &links);

	if (error == -EMFILE)
		return refusal(error, "meeting another process takes four free descriptors");
	if (error == -ENFILE)
		return refusal(error, "the daemon has run out of descriptors");
	return error == -ENOMEM ? error : 0;
}

int ah_create(struct pd *pd, const struct ibv_ah_attr *attr, struct ah **created)
{
	struct hca *hca = pd->hca;
	struct ah *ah;

	if (hca->info.kind == DEVICE_IWARP)
		return refusal(-EOPNOTSUPP, "iWARP has no datagrams");
	if (HCA_IS_OUT_OF(hca, ah) || !(ah = calloc(1, sizeof *ah)))
		return -ENOMEM;

	int error = address_from_attr(hca, attr, &ah->address);

	if (!error)
		error = object_attach(&ah->in_pd, &pd->object, &ah->object, "domain");
	if (error) {
		free(ah);
		return error;
	}
	object_init(&ah->object, &ah_type, &hca->objects, ++hca->last_number);
	hca->count.ah++;
	*created = ah;
	return 0;
}

void ah_destroy(struct ah *ah)
{
	pd_of(&ah->in_pd)->hca->count.ah--;
	object_release(&ah->in_pd);
	object_destroy(&ah->object);
}

int address_of_sender(const struct device_info *info, const struct grh *grh,
		      struct ibv_ah_attr *attr)
{
	int index = device_gid_index(info, &grh->dgid);

	if (index < 0)
		return refusal(-ENOENT, "the header's destination is no GID of this port");
	*attr = (struct ibv_ah_attr){ .is_global = 1,
				      .port_num = DEVICE_PORT,
				      .grh = { .flow_label = grh->flow_label,
					       .sgid_index = (uint8_t)index,
					       .hop_limit = grh->hop_limit,
					       .traffic_class = grh->traffic_class } };
	memcpy(&attr->grh.dgid, &grh->sgid, sizeof grh->sgid);
	return 0;
}
