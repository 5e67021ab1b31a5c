/*
 * Trains through the rings, and calling the other end.
 *
 * A sender stamps a slot and then reads the receiver's attention; a receiver sets its attention and
 * then reads the slot. With a fence in each, one of the two sees the other. Asking for room has no
 * fence on the reader's side, where it would cost every train one, so a timer backs it up.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "base/futex.h"
#include "base/os.h"
#include "link/shm_peer.h"
#include "transport/overflow.h"

enum {
	TRAINS_PER_TURN = 32,
	SLOTS_AHEAD = 3,
	MOST_FETCHED_AHEAD = 2048,
	BYTES_PER_TURN = RING_DATA_SIZE / 2,
	/* A ring that stays full for this many periods has stalled. */
	STALL_PERIODS = 10,
};

#define STALL_PERIOD_NS (50 * NS_PER_MS)
#define ROOM_PAUSE_NS (100 * NS_PER_US)

COLD static void wake(struct shm_peer *peer, uint32_t attention)
{
	peer->called = attention;
	if ((attention & ATTENTION_MASK) == ATTENTION_SLEEPER) {
		atomic_fetch_add(&peer->bell->rung, 1);
		/* A sleeper that is not there may be in a signal handler, or have jumped out. */
		if (futex_wake(&peer->bell->rung, 1, BELL_TRAINS) > 0)
			return;
	}
	os_eventfd_raise(peer->doorbell);
}

static void call(struct shm_peer *peer)
{
	atomic_thread_fence(memory_order_seq_cst);

	uint32_t attention = atomic_load_explicit(&peer->segment->attention, memory_order_relaxed);

	if (unlikely(attention & ATTENTION_MASK) && attention != peer->called)
		wake(peer, attention);
}

/* Fetches the reader's count, and believes it only if it is one that the reader could have. */
static void refresh_taken(struct shm_peer *peer)
{
	uint32_t taken = atomic_load_explicit(&peer->out->taken, memory_order_acquire);

	if (taken == peer->known_taken ||
	    taken - peer->known_taken > peer->link.sent - peer->known_taken)
		return;
	peer->known_taken = taken;
	peer->full = peer->link.stalled = false;
	peer->stalled_periods = 0;
}

/* Where a payload would start. It does not wrap. */
static uint32_t data_start_for(const struct shm_peer *peer, uint32_t length)
{
	uint32_t left = RING_DATA_SIZE - peer->data_end % RING_DATA_SIZE;

	return length <= left ? peer->data_end : peer->data_end + left;
}

static bool fits(const struct shm_peer *peer, uint32_t length)
{
	uint32_t unread = peer->link.sent - peer->known_taken;

	if (unread >= RING_SLOTS)
		return false;
	return !length || !unread ||
	       data_start_for(peer, length) + length -
			       peer->data_starts[peer->known_taken % RING_SLOTS] <=
		       RING_DATA_SIZE;
}

static __attribute__((noinline)) bool ask_for_room(struct shm_peer *peer, uint32_t length)
{
	struct shm_port *port = peer->port;

	refresh_taken(peer);
	if (fits(peer, length))
		return true;
	atomic_store(&peer->out->wants_room, true);
	peer->full = true;
	if (!port->stall_timer.running && !peer->link.stalled)
		port->hca->host->start_timer(port->hca, &port->stall_timer, STALL_PERIOD_NS);
	return false;
}

static bool has_room(struct link *link, uint32_t length)
{
	struct shm_peer *peer = shm_peer_of(link);

	return likely(fits(peer, length)) || ask_for_room(peer, length);
}

static bool payload_goes_in_slot(const struct train *train)
{
	return train->length <= TRAIN_SHORT_PAYLOAD &&
	       (train->op == TRAIN_READ_RESPONSE ||
		(train->op == TRAIN_SEND && train->service != IBV_QPT_UD));
}

static struct slot *next_slot(struct shm_peer *peer)
{
	return &peer->out->slots[peer->link.sent % RING_SLOTS];
}

/* Takes the next slot, and `length` bytes of data for it, for which there is room. */
static inline uint8_t *take_room(struct shm_peer *peer, uint32_t length)
{
	peer->data_starts[peer->link.sent % RING_SLOTS] = peer->data_end;
	if (!length) {
		peer->next_payload = PAYLOAD_IN_SLOT;
		return train_short_payload(&next_slot(peer)->train);
	}

	uint32_t start = data_start_for(peer, length);

	peer->data_end = start + (uint32_t)align_up(length, CACHE_LINE);
	peer->next_payload = start % RING_DATA_SIZE;
	return peer->out->data + peer->next_payload;
}

static inline void send_built(struct link *link)
{
	struct shm_peer *peer = shm_peer_of(link);
	struct slot *slot = next_slot(peer);

	slot->payload = peer->next_payload;
	atomic_store_explicit(&slot->stamp, ++link->sent, memory_order_release);
	link->next_line = next_slot(peer);
	call(peer);
}

static bool send_train(struct link *link, const struct address *to, const struct train *train,
		       const struct span *payload)
{
	struct shm_peer *peer = shm_peer_of(link);
	uint32_t data_length = payload_goes_in_slot(train) ? 0 : train->length;

	(void)to;
	if (!has_room(link, data_length))
		return false;

	uint8_t *data = take_room(peer, data_length);

	if (!data_length)
		next_slot(peer)->train = *train;
	if (train->length < BULK_COPY_LEAST)
		span_gather(payload, data);
	else
		bulk_gather(&peer->copier, payload, train->length, data);
	/* The slot comes last: the reader is watching it, and would pull it away. */
	if (data_length)
		next_slot(peer)->train = *train;
	if (train_is_one_sided(train))
		peer->one_sided = link->sent + 1;
	send_built(link);
	return true;
}

static struct train_room build(struct link *link, uint32_t length)
{
	struct shm_peer *peer = shm_peer_of(link);
	uint32_t data_length = length <= TRAIN_SHORT_PAYLOAD ? 0 : length;

	if (unlikely(!fits(peer, data_length)))
		return (struct train_room){ 0 };
	return (struct train_room){ &next_slot(peer)->train, take_room(peer, data_length) };
}

/*
 * The fence in call() waits for the train's cache lines, which the reader has. Fetched now, they
 * come while the program readies the train, which is taken to be as long as the last. The reader
 * looks at the next slot, so that one is fetched again.
 */
static void expect_more(struct link *link)
{
	struct shm_peer *peer = shm_peer_of(link);
	uint32_t length = peer->data_end - peer->data_starts[(link->sent - 1) % RING_SLOTS];

	prefetch_for_writing(&peer->out->slots[(link->sent + SLOTS_AHEAD) % RING_SLOTS]);
	prefetch_for_writing(next_slot(peer));
	for (uint32_t at = 0; at < length && length <= MOST_FETCHED_AHEAD; at += CACHE_LINE)
		prefetch_for_writing(&peer->out->data[(peer->data_end + at) % RING_DATA_SIZE]);
}

static bool is_unread(struct link *link, uint32_t count)
{
	struct shm_peer *peer = shm_peer_of(link);

	refresh_taken(peer);
	return !peer->gone && link->sent - count < link->sent - peer->known_taken;
}

const struct link_ops shm_link_ops = {
	.has_room = has_room,
	.send = send_train,
	.build = build,
	.send_built = send_built,
	.expect_more = expect_more,
	.is_unread = is_unread,
	.announce = shm_announce,
	.place = shm_place,
	.withdraw = shm_withdraw,
};

static struct slot *next_arrival(const struct shm_peer *peer)
{
	struct slot *slot = &peer->in->slots[peer->taken % RING_SLOTS];

	return atomic_load_explicit(&slot->stamp, memory_order_acquire) == peer->taken + 1 ? slot
											   : NULL;
}

/* Returns the payload's length. */
static uint32_t take_train(struct shm_peer *peer, const struct slot *slot)
{
	struct hca *hca = peer->port->hca;
	struct train train = slot->train;
	uint32_t offset = slot->payload;

	/* What is checked must be our copy: the peer can still change the slot. */
	__asm__ volatile("" : "+m"(train), "+r"(offset));
	if (offset == PAYLOAD_IN_SLOT && train.length <= TRAIN_SHORT_PAYLOAD) {
		hca_receive(hca, &peer->link, &train, train_short_payload(&train));
	} else if (range_within(offset, train.length, 0, RING_DATA_SIZE)) {
		hca_receive(hca, &peer->link, &train, peer->in->data + offset);
	} else {
		hca_counters(hca)->dropped_malformed++;
		return 0;
	}
	if (train_is_one_sided(&train))
		peer->port->one_sided_taken++;
	return train.length;
}

bool shm_receive(struct shm_peer *peer)
{
	uint32_t trains = 0, bytes = 0;
	const struct slot *slot;

	link_expect_train(&peer->link);
	while (trains < TRAINS_PER_TURN && bytes < BYTES_PER_TURN && (slot = next_arrival(peer))) {
		/* Measured: it speeds up a stream of sends, and slows one of writes. */
		if (slot->train.op == TRAIN_SEND)
			__builtin_prefetch(&peer->in->slots[(peer->taken + 1) % RING_SLOTS]);
		bytes += take_train(peer, slot);
		trains++;
		atomic_store_explicit(&peer->in->taken, ++peer->taken, memory_order_release);
	}
	if (trains && unlikely(atomic_load_explicit(&peer->in->wants_room, memory_order_relaxed))) {
		atomic_store(&peer->in->wants_room, false);
		call(peer);
	}
	return trains;
}

static bool can_resume(struct shm_peer *peer)
{
	if (likely(list_is_empty(&peer->link.waiting) && !peer->link.overflow_bytes))
		return false;
	if (peer->full)
		refresh_taken(peer);
	return !peer->full;
}

bool shm_progress(struct shm_port *port)
{
	bool moved = false;

	list_for_each(peer, &port->peers, struct shm_peer, in_port) {
		if (next_arrival(peer))
			moved |= shm_receive(peer);
		if (can_resume(peer)) {
			link_resume(&peer->link);
			moved = true;
		}
	}
	return moved;
}

bool shm_has_arrivals(const struct shm_port *port)
{
	list_for_each(peer, &port->peers, struct shm_peer, in_port)
		if (next_arrival(peer))
			return true;
	return false;
}

bool shm_can_resume(const struct shm_port *port)
{
	list_for_each(peer, &port->peers, struct shm_peer, in_port)
		if (can_resume(peer))
			return true;
	return false;
}

void shm_drop_kept_datagrams(struct shm_peer *peer)
{
	hca_counters(peer->port->hca)->dropped_undeliverable += overflow_discard(&peer->link);
}

/* Datagrams that wait among connected QPs must all get their turn, to be dropped. */
static void stall(struct shm_peer *peer)
{
	size_t waiting = 0;

	peer->link.stalled = true;
	shm_drop_kept_datagrams(peer);
	for (const struct list *link = peer->link.waiting.next; link != &peer->link.waiting;
	     link = link->next)
		waiting++;
	while (waiting--)
		link_resume(&peer->link);
}

void shm_check_stalls(struct timer *timer)
{
	struct shm_port *port = container_of(timer, struct shm_port, stall_timer);

	list_for_each(peer, &port->peers, struct shm_peer, in_port) {
		refresh_taken(peer);
		if (!peer->full || peer->link.stalled)
			continue;
		if (++peer->stalled_periods < STALL_PERIODS)
			port->hca->host->start_timer(port->hca, timer, STALL_PERIOD_NS);
		else
			stall(peer);
	}
}

static bool keeps_datagrams(const struct shm_port *port)
{
	list_for_each(peer, &port->peers, struct shm_peer, in_port)
		if (peer->link.overflow_bytes)
			return true;
	return false;
}

void shm_send_kept_datagrams(struct shm_port *port)
{
	const struct timespec pause = os_timespec(ROOM_PAUSE_NS);
	const uint64_t end = os_now_ns() + STALL_PERIODS * STALL_PERIOD_NS;

	/* It receives too, since the peer may be doing the same. */
	while (keeps_datagrams(port) && os_now_ns() < end)
		if (!shm_progress(port))
			syscall(SYS_nanosleep, &pause, NULL); /* no cancellation point */
	list_for_each(peer, &port->peers, struct shm_peer, in_port)
		shm_drop_kept_datagrams(peer);
}

void shm_nudge(struct shm_port *port)
{
	list_for_each(peer, &port->peers, struct shm_peer, in_port) {
		if (peer->overdue != peer->nudged) {
			peer->nudged = peer->overdue;
			if (!(atomic_load(&peer->segment->attention) & ATTENTION_MASK) &&
			    is_unread(&peer->link, peer->overdue))
				os_eventfd_raise(peer->doorbell);
		}
		peer->overdue = peer->one_sided;
	}
}
