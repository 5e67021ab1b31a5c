#include "transport/address.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdlib.h>

#include "transport/subnet.h"
#include "wire/ip_header.h"

enum { IPV4_OFFSET = GRH_SIZE - sizeof(struct iphdr) };

/* BTH, DETH and ICRC */
enum { DATAGRAM_OVERHEAD = 12 + 8 + 4, NEXT_HEADER_BTH = 0x1b };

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

/* The Internet checksum, which is 0 over a header that carries the right one. */
static uint16_t ipv4_checksum(const struct iphdr *header)
{
	uint16_t words[sizeof *header / 2];
	uint32_t sum = 0;

	memcpy(words, header, sizeof words);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t) ~(sum + (sum >> 16));
}

static uint16_t transport_size(const struct train *datagram)
{
	return (uint16_t)(DATAGRAM_OVERHEAD +
			  (datagram->flags & TRAIN_IMMEDIATE ? sizeof datagram->immediate : 0) +
			  align_up(datagram->length, 4));
}

static void encode_ipv6(uint8_t bytes[GRH_SIZE], const struct grh *grh, uint8_t next_header,
			uint16_t length)
{
	struct ip6_hdr ip;

	ip.ip6_flow = htonl(6U << 28 | (uint32_t)grh->traffic_class << 20 | grh->flow_label);
	ip.ip6_plen = htons(length);
	ip.ip6_nxt = next_header;
	ip.ip6_hlim = grh->hop_limit;
	memcpy(&ip.ip6_src, &grh->sgid, sizeof grh->sgid);
	memcpy(&ip.ip6_dst, &grh->dgid, sizeof grh->dgid);
	memcpy(bytes, &ip, sizeof ip);
}

void grh_encode_native(uint8_t bytes[GRH_SIZE], const struct grh *grh, const struct train *datagram)
{
	encode_ipv6(bytes, grh, NEXT_HEADER_BTH, transport_size(datagram));
}

void grh_encode(uint8_t bytes[GRH_SIZE], const struct grh *grh, const struct train *datagram)
{
	uint16_t udp_length = sizeof(struct udphdr) + transport_size(datagram);

	if (gid_is_ipv4(&grh->dgid)) {
		struct iphdr ip = { .version = 4,
				    .ihl = sizeof ip / 4,
				    .tos = grh->traffic_class,
				    .tot_len = htons(sizeof ip + udp_length),
				    .frag_off = htons(IP_DF),
				    .ttl = grh->hop_limit,
				    .protocol = IPPROTO_UDP };

		memcpy(&ip.saddr, grh->sgid.raw + GID_IPV4_OFFSET, sizeof ip.saddr);
		memcpy(&ip.daddr, grh->dgid.raw + GID_IPV4_OFFSET, sizeof ip.daddr);
		ip.check = ipv4_checksum(&ip);
		memset(bytes, 0, IPV4_OFFSET);
		memcpy(bytes + IPV4_OFFSET, &ip, sizeof ip);
	} else {
		encode_ipv6(bytes, grh, IPPROTO_UDP, udp_length);
	}
}

bool grh_decode(struct grh *grh, const uint8_t bytes[GRH_SIZE])
{
	struct ip6_hdr ip6;
	struct iphdr ip4;

	memcpy(&ip6, bytes, sizeof ip6);
	memcpy(&ip4, bytes + IPV4_OFFSET, sizeof ip4);
	if (ntohl(ip6.ip6_flow) >> 28 == 6) {
		*grh = (struct grh){ .flow_label = ntohl(ip6.ip6_flow) & FLOW_LABEL_MASK,
				     .traffic_class = (uint8_t)(ntohl(ip6.ip6_flow) >> 20),
				     .hop_limit = ip6.ip6_hlim };
		memcpy(&grh->sgid, &ip6.ip6_src, sizeof grh->sgid);
		memcpy(&grh->dgid, &ip6.ip6_dst, sizeof grh->dgid);
		return true;
	}
	*grh = (struct grh){ .sgid = gid_from_ipv4(&ip4.saddr),
			     .dgid = gid_from_ipv4(&ip4.daddr),
			     .traffic_class = ip4.tos,
			     .hop_limit = ip4.ttl };
	return ip4.version == 4 && ipv4_checksum(&ip4) == 0;
}

int address_of_sender(const struct device_info *info, const struct grh *grh,
		      struct ibv_ah_attr *attr)
{
	for (uint8_t i = 0; i < info->gid_count; i++) {
		if (!gid_equal(&info->gids[i].gid, &grh->dgid))
			continue;
		*attr = (struct ibv_ah_attr){ .is_global = 1,
					      .port_num = DEVICE_PORT,
					      .grh = { .flow_label = grh->flow_label,
						       .sgid_index = i,
						       .hop_limit = grh->hop_limit,
						       .traffic_class = grh->traffic_class } };
		memcpy(&attr->grh.dgid, &grh->sgid, sizeof grh->sgid);
		return 0;
	}
	return refusal(-ENOENT, "the header's destination is no GID of this port");
}
