#include "transport/grh.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include "wire/roce_frame.h"

enum { IPV4_OFFSET = GRH_SIZE - IPV4_SIZE };

/* `below` is the size of what lies between this header and the BTH. */
static struct ip_header header_of(const struct grh *grh, const struct train *datagram,
				  uint8_t protocol, size_t below)
{
	size_t immediate = datagram->flags & TRAIN_IMMEDIATE ? sizeof datagram->immediate : 0;
	size_t size = below + ROCE_BTH_SIZE + ROCE_DETH_SIZE + immediate +
		      align_up(datagram->length, 4) + ROCE_ICRC_SIZE;

	return (struct ip_header){ .source = &grh->sgid,
				   .destination = &grh->dgid,
				   .flow_label = grh->flow_label,
				   .payload_size = (uint16_t)size,
				   .protocol = protocol,
				   .traffic_class = grh->traffic_class,
				   .hop_limit = grh->hop_limit };
}

void grh_encode_native(uint8_t bytes[GRH_SIZE], const struct grh *grh, const struct train *datagram)
{
	struct ip_header header = header_of(grh, datagram, GRH_NEXT_IS_BTH, 0);
	struct writer writer = writer_over(bytes, GRH_SIZE);

	ipv6_header_write(&writer, &header);
}

void grh_encode(uint8_t bytes[GRH_SIZE], const struct grh *grh, const struct train *datagram)
{
	struct ip_header header = header_of(grh, datagram, IPPROTO_UDP, sizeof(struct udphdr));
	size_t unused = GRH_SIZE - ip_header_size(&grh->dgid);
	struct writer writer = writer_over(bytes, GRH_SIZE);

	write_zeroes(&writer, unused);
	ip_header_write(&writer, &header);
	ip_fill_header_checksum(bytes + unused);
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
	return ip4.version == 4 && ipv4_header_checksum_holds(bytes + IPV4_OFFSET);
}
