#include <stdlib.h>

#include "base/hash.h"
#include "base/os.h"
#include "link/roce_train.h"
#include "link/udp.h"
#include "transport/address.h"

enum {
	MAX_TRAIN_SIZE = 64 * 1024,
	/*
	 * With one more train it fits a socket's receive buffer at Linux's default limit, which is
	 * 416 KiB, even if every packet comes by itself.
	 */
	WINDOW = 288 * 1024,
};

_Static_assert((int)UDP_HEADROOM >= (int)GRH_SIZE, "a datagram's header goes before its payload");

struct udp_link {
	struct link link;
	struct udp_port *port;
	struct gid gid;
	UT_hash_handle hh;
};

/* Walks a span. Bytes that lie in more than one part are gathered in `spare`. */
struct span_reader {
	const struct iovec *part;
	size_t offset;
	uint8_t spare[ROCE_MAX_PAYLOAD];
};

static const uint8_t *read_payload(struct span_reader *reader, size_t length)
{
	for (size_t have = 0; have < length;) {
		const uint8_t *next = (const uint8_t *)reader->part->iov_base + reader->offset;
		size_t taken = MIN_OF(reader->part->iov_len - reader->offset, length - have);

		reader->offset += taken;
		if (reader->offset == reader->part->iov_len) {
			reader->part++;
			reader->offset = 0;
		}
		if (taken == length)
			return next;
		memcpy(reader->spare + have, next, taken);
		have += taken;
	}
	return reader->spare;
}

static bool has_room(struct link *link, uint32_t length)
{
	(void)link;
	(void)length;
	return true;
}

static bool send_train(struct link *link, const struct address *to, const struct train *train,
		       const struct span *payload)
{
	struct udp_port *port = container_of(link, struct udp_link, link)->port;
	struct roce_route route = { .source = port->hca->info.gids[to->sgid_index].gid,
				    .destination = to->dgid,
				    .traffic_class = to->traffic_class,
				    .hop_limit = to->hop_limit };
	uint32_t left = train->length;
	struct span_reader reader;

	reader.part = payload->parts;
	reader.offset = 0;
	/* On the wire a datagram's network header is the real one. */
	if (train->service == IBV_QPT_UD) {
		read_payload(&reader, GRH_SIZE);
		left -= GRH_SIZE;
	}
	link->sent++;
	/* The address has been taken off the interface. The kernel would pick another. */
	if (gid_is_zero(&route.source)) {
		hca_counters(port->hca)->dropped_undeliverable++;
		return true;
	}
	for (uint32_t i = 0, count = packets_for(left, train->mtu); i < count; i++) {
		struct roce_packet packet = packet_of_train(train, i, count);

		packet.payload_size = MIN_OF(left, mtu_bytes(train->mtu));
		packet.payload = read_payload(&reader, packet.payload_size);
		left -= (uint32_t)packet.payload_size;
		udp_send(port->sender, &route, &packet);
	}
	port->has_queued = true;
	return true;
}

static const struct link_ops link_ops = { .has_room = has_room, .send = send_train };

static struct link *find_link(const struct udp_port *port, const struct gid *gid)
{
	struct udp_link *found;

	HASH_FIND(hh, port->links, gid, sizeof *gid, found);
	return found ? &found->link : NULL;
}

struct link *udp_link_to(struct udp_port *port, const struct gid *gid)
{
	if (!udp_port_is_open(port))
		return NULL;

	struct link *known = find_link(port, gid);
	struct udp_link *added = known ? NULL : malloc(sizeof *added);

	if (!added)
		return known;
	link_init(&added->link, &link_ops, 0, MAX_TRAIN_SIZE);
	added->link.window = WINDOW;
	added->link.backlog = &port->backlog;
	added->port = port;
	added->gid = *gid;
	HASH_ADD(hh, port->links, gid, sizeof *gid, added);
	if (added->hh.tbl)
		return &added->link;
	free(added);
	return NULL;
}

void udp_prune_links(struct udp_port *port)
{
	struct udp_link *link, *next;

	HASH_ITER(hh, port->links, link, next) {
		if (!list_is_empty(&link->link.users) || list_is_linked(&link->link.in_backlog))
			continue;
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of uthash's head
		HASH_DEL(port->links, link);
		free(link);
	}
}

/* A node of our own fabric sends to a group both ways, and has reached us already. */
static bool came_by_shared_memory_too(struct udp_port *port, const struct roce_route *route)
{
	struct link_set found;

	return gid_is_multicast(&route->destination) &&
	       port->hca->host->find_links(port->hca, &route->source, 0, &found) == 0 &&
	       !found.count;
}

COLD static void show_to_tap(struct hca *hca, const struct roce_route *route,
			     const struct train *train, const uint8_t *bytes)
{
	const struct address to = { .dgid = route->destination,
				    .hop_limit = route->hop_limit,
				    .traffic_class = route->traffic_class };
	struct span payload = { 0 };

	span_append(&payload, bytes, train->length);
	hca->host->tap_receive(hca, &(struct tapped_train){ .train = train,
							    .payload = &payload,
							    .to = &to,
							    .source = &route->source });
}

static void take_datagram(struct udp_port *port, const struct roce_route *route,
			  struct train *train, const uint8_t *payload)
{
	uint8_t *header = (uint8_t *)payload - GRH_SIZE;

	if (port->hca->info.unplugged || came_by_shared_memory_too(port, route))
		return;
	grh_encode(header,
		   &(struct grh){ .sgid = route->source,
				  .dgid = route->destination,
				  .hop_limit = route->hop_limit,
				  .traffic_class = route->traffic_class },
		   train);
	train->length += GRH_SIZE;
	if (hca_is_tapped(port->hca, TAP_TRAFFIC))
		show_to_tap(port->hca, route, train, header);
	else
		hca_receive(port->hca, NULL, train, header);
}

static void take_packet(struct udp_recipient *recipient, const struct roce_route *route,
			const struct roce_packet *packet)
{
	struct udp_port *port = container_of(recipient, struct udp_port, recipient);
	struct train train = train_of_packet(packet);

	port->one_sided_taken += train_is_one_sided(&train);
	if (train.service == IBV_QPT_UD)
		take_datagram(port, route, &train, packet->payload);
	else if (hca_is_tapped(port->hca, TAP_TRAFFIC))
		show_to_tap(port->hca, route, &train, packet->payload);
	else
		hca_receive(port->hca, find_link(port, &route->source), &train, packet->payload);
}

int udp_port_open(struct udp_port *port, struct hca *hca, int fd)
{
	struct udp_sender *sender = udp_sender_create(fd, hca->info.netdev, hca_counters(hca));
	struct udp_receiver *receiver =
		udp_receiver_create(fd, hca->slot, &hca->info, hca_counters(hca));

	if (!sender || !receiver) {
		free(sender);
		free(receiver);
		return -ENOMEM;
	}
	*port = (struct udp_port){ .hca = hca,
				   .fd = fd,
				   .sender = sender,
				   .receiver = receiver,
				   .recipient = { take_packet } };
	list_init(&port->backlog);
	return 0;
}

void udp_port_close(struct udp_port *port)
{
	if (!udp_port_is_open(port))
		return;
	udp_prune_links(port);
	udp_groups_close(port);
	os_close(port->fd);
	free(port->sender);
	free(port->receiver);
	*port = (struct udp_port){ 0 };
}

void udp_port_disown(struct udp_port *port)
{
	struct udp_link *link, *next;

	HASH_ITER(hh, port->links, link, next) {
		link_forget(&link->link);
	}
	udp_port_close(port);
}

bool udp_progress(struct udp_port *port)
{
	bool moved = udp_receive(port->receiver, &port->recipient);

	list_for_each_safe(link, &port->backlog, struct link, in_backlog) {
		uint32_t sent = link->sent;

		link_resume(link);
		moved |= link->sent != sent;
		if (list_is_empty(&link->waiting))
			list_remove(&link->in_backlog);
	}
	return moved;
}

bool udp_can_resume(const struct udp_port *port)
{
	list_for_each(link, &port->backlog, struct link, in_backlog)
		if (link_window_is_open(link))
			return true;
	return false;
}
