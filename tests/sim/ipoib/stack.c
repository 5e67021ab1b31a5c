/* As much of a kernel's IP stack as the simulator needs. It speaks Ethernet, and checks what it
 * gets. */
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "sim/ipoib/world.h"

enum {
	PROTOCOL_PING = 253,
	PROTOCOL_PONG = 254,
	SMALL_PACKET = 64,
	ARP_SIZE = 28,
	DISCOVERY_SIZE = 32,
	IPV4_MTU_OFFSET = 6,
};

static const uint8_t everyone[MAC_SIZE] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };

static int number_of(const struct host *host)
{
	return (int)(host - host->world->hosts);
}

static struct gid ipv4_of(int number)
{
	return gid_from_ipv4((uint8_t[]){ 10, 0, 0, (uint8_t)(number + 1) });
}

static struct gid ipv6_of(int number)
{
	return (struct gid){ { 0xfd, [15] = (uint8_t)(number + 1) } };
}

static struct gid solicited_node(int number)
{
	return (struct gid){ { 0xff, 0x02, [11] = 1, 0xff, [15] = (uint8_t)(number + 1) } };
}

static struct gid group_of(uint32_t number)
{
	return gid_from_ipv4((uint8_t[]){ 239, 0, (uint8_t)(number >> 8), (uint8_t)number });
}

static uint8_t frame_space[ETHERNET_HEADER_SIZE + IPOIB_MAX_MTU];

static struct writer begin_frame(const struct host *host, const uint8_t *to, uint16_t type)
{
	struct writer writer = writer_over(frame_space, sizeof frame_space);

	write_bytes(&writer, to, MAC_SIZE);
	write_bytes(&writer, host->mac, MAC_SIZE);
	write_be16(&writer, type);
	return writer;
}

/* An answer is an event, since nothing may call the core from one of its callbacks. */
static void send_frame(struct host *host, const struct writer *writer, bool is_answer)
{
	size_t size = (size_t)(writer->next - frame_space);

	if (is_answer)
		host_transmit_later(host, frame_space, size);
	else
		host_transmit(host, frame_space, size);
}

static void send_arp(struct host *host, int target, bool is_answer)
{
	const uint8_t *to = is_answer ? host->peer_macs[target] : everyone;
	struct writer writer = begin_frame(host, to, ETHER_ARP);

	write_be16(&writer, ARPHRD_ETHER);
	write_be16(&writer, ETHER_IPV4);
	write_u8(&writer, MAC_SIZE);
	write_u8(&writer, IPV4_ADDRESS_SIZE);
	write_be16(&writer, is_answer ? ARPOP_REPLY : ARPOP_REQUEST);
	write_bytes(&writer, host->mac, MAC_SIZE);
	write_be32(&writer, 0x0a000001 + number_of(host));
	write_bytes(&writer, is_answer ? to : (uint8_t[MAC_SIZE]){ 0 }, MAC_SIZE);
	write_be32(&writer, 0x0a000001 + target);
	send_frame(host, &writer, is_answer);
}

void stack_arp(struct host *host, int target)
{
	host->resolved[target] = false;
	send_arp(host, target, false);
}

static void send_discovery(struct host *host, int target, bool is_answer)
{
	struct gid own = ipv6_of(number_of(host)), other = ipv6_of(target);
	struct gid to = is_answer ? other : solicited_node(target);
	struct writer writer =
		begin_frame(host, is_answer ? host->peer_macs[target] : everyone, ETHER_IPV6);
	uint8_t *packet = writer.next;

	ip_header_write(&writer, &(struct ip_header){ .source = &own,
						      .destination = &to,
						      .payload_size = DISCOVERY_SIZE,
						      .protocol = IPPROTO_ICMPV6,
						      .hop_limit = UINT8_MAX });
	write_u8(&writer, is_answer ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT);
	write_zeroes(&writer, sizeof(struct icmp6_hdr) - 1);
	write_bytes(&writer, is_answer ? &own : &other, sizeof own);
	write_u8(&writer, is_answer ? ND_OPT_TARGET_LINKADDR : ND_OPT_SOURCE_LINKADDR);
	write_u8(&writer, 1);
	write_bytes(&writer, host->mac, MAC_SIZE);
	ip_fill_payload_checksum(packet, IPPROTO_ICMPV6, DISCOVERY_SIZE, ICMP_CHECKSUM_OFFSET);
	send_frame(host, &writer, is_answer);
}

void stack_solicit(struct host *host, int target)
{
	host->resolved[target] = false;
	send_discovery(host, target, false);
}

void stack_announce(struct host *host)
{
	struct gid ip = ipv4_of(number_of(host));

	host->inputs++;
	ipoib_announce(host->port, &ip, false);
}

static void send_ipv4(struct host *host, const uint8_t *mac, struct gid to, uint8_t protocol,
		      size_t size)
{
	struct writer writer = begin_frame(host, mac, ETHER_IPV4);
	struct gid own = ipv4_of(number_of(host));

	ip_header_write(&writer, &(struct ip_header){ .source = &own,
						      .destination = &to,
						      .payload_size = (uint16_t)(size - IPV4_SIZE),
						      .protocol = protocol });
	write_zeroes(&writer, size - IPV4_SIZE);
	send_frame(host, &writer, protocol == PROTOCOL_PONG);
}

void stack_ping(struct host *host, int target, size_t size)
{
	if (host->resolved[target])
		send_ipv4(host, host->peer_macs[target], ipv4_of(target), PROTOCOL_PING, size);
}

void stack_multicast(struct host *host, uint32_t group)
{
	send_ipv4(host, (uint8_t[MAC_SIZE]){ 0x01, 0x00, 0x5e }, group_of(group), IPPROTO_UDP,
		  SMALL_PACKET);
}

void stack_join(struct host *host, unsigned groups)
{
	host->groups[0] = solicited_node(number_of(host));
	host->group_count = 1;
	for (uint32_t group = 0; group < SIM_MAX_GROUPS - 1; group++)
		if (groups >> group & 1)
			host->groups[host->group_count++] = group_of(group);
	ipoib_port_set_groups(host->port, host->groups, host->group_count);
}

static void learn(struct host *host, int peer, const uint8_t *mac)
{
	memcpy(host->peer_macs[peer], mac, MAC_SIZE);
	host->resolved[peer] = true;
}

static void take_arp(struct host *host, struct reader *reader)
{
	if (reader->left != ARP_SIZE || read_be16(reader) != ARPHRD_ETHER)
		violation("the stack got ARP that is not Ethernet's");
	read_be32(reader);

	uint16_t operation = read_be16(reader);
	const uint8_t *mac = read_span(reader, MAC_SIZE);
	uint32_t sender = read_be32(reader) - 0x0a000001;

	read_span(reader, MAC_SIZE);

	uint32_t target = read_be32(reader) - 0x0a000001;
	bool is_ours = target == (uint32_t)number_of(host);

	if (sender >= HOSTS || !(is_ours || sender == target))
		return;
	learn(host, (int)sender, mac);
	if (is_ours && operation == ARPOP_REQUEST)
		send_arp(host, (int)sender, true);
}

static void take_discovery(struct host *host, const struct ip_packet *ip, int sender)
{
	if (!ip_payload_checksum_holds(ip->bytes, IPPROTO_ICMPV6, ip->size - IPV6_SIZE))
		violation("the stack got neighbour discovery with a wrong checksum");
	if (ip->size != IPV6_SIZE + DISCOVERY_SIZE)
		return;
	learn(host, sender, ip->bytes + ip->size - MAC_SIZE);
	if (ip_packet_icmp_type(ip) == ND_NEIGHBOR_SOLICIT)
		send_discovery(host, sender, true);
}

void stack_take(struct host *host, const uint8_t *frame, size_t size)
{
	struct reader reader = reader_over(frame, size);
	const uint8_t *to = read_span(&reader, 2 * MAC_SIZE);
	uint16_t type = read_be16(&reader);
	struct ip_packet ip;

	if (reader.overrun || !(to[0] & 1 || memcmp(to, host->mac, MAC_SIZE) == 0))
		violation("the stack got a frame that is not for it");
	if (type == ETHER_ARP) {
		take_arp(host, &reader);
		return;
	}
	if (ip_packet_decode(&ip, type, reader.next, reader.left))
		violation("the stack got a malformed packet");

	int sender = (uint8_t)(ip.source.raw[15] - 1) % HOSTS;

	if (ip_packet_is_discovery(&ip)) {
		take_discovery(host, &ip, sender);
	} else if (ip.is_ipv4 && ip_packet_icmp_type(&ip) == ICMP_DEST_UNREACH) {
		read_span(&reader, ip.header_size + IPV4_MTU_OFFSET);
		host->too_big_mtu = read_be16(&reader);
	} else if (gid_is_multicast(&ip.destination)) {
		host->group_packets++;
	} else if (ip.protocol == PROTOCOL_PONG) {
		host->pongs[sender]++;
	} else if (ip.protocol == PROTOCOL_PING && host->resolved[sender]) {
		send_ipv4(host, host->peer_macs[sender], ipv4_of(sender), PROTOCOL_PONG, ip.size);
	}
}
