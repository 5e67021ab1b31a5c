/* A port's own shared memory, and the coming and going of its peers. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os.h"
#include "base/own_fd.h"
#include "base/shared_memory.h"
#include "link/shm_peer.h"

/* What fails is left negative or NULL, for shm_port_close(). */
static int create_parts(struct shm_port *port, struct shm_access *access)
{
	void *segment = NULL;

	*access =
		(struct shm_access){ -1, -1, own_fd_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) };
	port->doorbell = access->doorbell;
	if (access->doorbell < 0)
		return -errno;
	access->segment = shared_memory_publish("nohca-segment", sizeof *port->segment, &segment);
	port->segment = segment;
	if (access->segment < 0)
		return access->segment;
	access->bell = shared_memory_create("nohca-bell", sizeof *port->bell);
	if (access->bell < 0)
		return access->bell;
	port->bell = shared_memory_map(access->bell, sizeof *port->bell, true);
	return port->bell ? 0 : -ENOMEM;
}

int shm_port_open(struct shm_port *port, struct hca *hca, struct shm_access *access)
{
	*port = (struct shm_port){ .hca = hca, .cookie = os_random() };
	list_init(&port->peers);
	timer_init(&port->stall_timer, shm_check_stalls);

	int error = create_parts(port, access);

	if (error || !port->segment) {
		os_close(access->segment);
		os_close(access->bell);
		shm_port_close(port);
		return error;
	}
	port->segment->pid = getpid();
	port->segment->cookie = port->cookie;
	port->segment->cookie_address = (uintptr_t)&port->cookie;
	shm_set_attention(port, ATTENTION_HELPER);
	return 0;
}

void shm_port_close(struct shm_port *port)
{
	shared_memory_unmap(port->segment, sizeof *port->segment);
	shared_memory_unmap(port->bell, sizeof *port->bell);
	os_close(port->doorbell);
}

void shm_port_disown(struct shm_port *port)
{
	struct published *tables = &port->segment->tables;
	uint32_t salt = tables->key_salt, unscrambler = tables->key_unscrambler;

	shared_memory_disown(port->segment, sizeof *port->segment);
	shared_memory_disown(port->bell, sizeof *port->bell);
	tables->key_salt = salt;
	tables->key_unscrambler = unscrambler;
	os_close(port->doorbell);
	port->doorbell = -1;
	list_for_each(peer, &port->peers, struct shm_peer, in_port) {
		shared_memory_disown(peer->rings, sizeof *peer->rings);
		shared_memory_disown(peer->segment, sizeof *peer->segment);
		os_close(peer->doorbell);
		peer->doorbell = -1;
		peer->link.may_place = false;
	}
}

static void free_peer(struct shm_peer *peer)
{
	shared_memory_unmap(peer->rings, sizeof *peer->rings);
	shared_memory_unmap(peer->segment, sizeof *peer->segment);
	shared_memory_unmap(peer->bell, sizeof *peer->bell);
	free(peer);
}

int shm_add_peer(struct shm_port *port, uint32_t link_id, int rings_fd, unsigned side, bool is_self,
		 const struct shm_access *access)
{
	struct shm_peer *peer = calloc(1, sizeof *peer);

	if (!peer)
		return -ENOMEM;
	peer->rings = shared_memory_map(rings_fd, sizeof *peer->rings, true);
	peer->segment = shared_memory_map(access->segment, sizeof *peer->segment, false);
	peer->bell = shared_memory_map(access->bell, sizeof *peer->bell, true);
	if (!peer->rings || !peer->segment || !peer->bell) {
		free_peer(peer);
		return -ENOMEM;
	}
	link_init(&peer->link, &shm_link_ops, link_id, RING_MAX_PAYLOAD);
	peer->link.peer_tables = &peer->segment->tables;
	peer->out = &peer->rings->from[side != 0];
	peer->in = is_self ? peer->out : &peer->rings->from[side == 0];
	peer->doorbell = own_fd_adopt(access->doorbell);
	peer->port = port;
	shm_probe_placement(peer);
	list_append(&port->peers, &peer->in_port);
	return 0;
}

struct link *shm_find_link(const struct shm_port *port, uint32_t link_id)
{
	list_for_each(peer, &port->peers, struct shm_peer, in_port)
		if (peer->link.id == link_id && !peer->gone)
			return &peer->link;
	return NULL;
}

void shm_mark_gone(struct shm_port *port, uint32_t link_id)
{
	struct link *link = shm_find_link(port, link_id);

	if (link) {
		shm_peer_of(link)->gone = true;
		link->may_place = false;
	}
}

void shm_reap(struct shm_port *port)
{
	list_for_each_safe(peer, &port->peers, struct shm_peer, in_port) {
		if (!peer->gone)
			continue;
		/* Bounded, since a peer that the daemon has dropped may still be writing. */
		for (int turn = 0; turn < RING_SLOTS && shm_receive(peer); turn++)
			;
		link_lose(&peer->link);
		shm_drop_kept_datagrams(peer);
		list_remove(&peer->in_port);
		os_close(peer->doorbell);
		free_peer(peer);
	}
}

void shm_set_attention(struct shm_port *port, enum attention attention)
{
	uint32_t before = atomic_load_explicit(&port->segment->attention, memory_order_relaxed);

	atomic_store_explicit(&port->segment->attention,
			      (before & ~(uint32_t)ATTENTION_MASK) + ATTENTION_EPOCH + attention,
			      memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
}
