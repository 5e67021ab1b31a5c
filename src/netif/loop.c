/* The loop: it sleeps until anything has work, then moves packets both ways until none is left. */
#include <poll.h>
#include <unistd.h>

#include "base/os.h"
#include "netif/internal.h"

/* After this much, whatever else is waiting gets a look. */
enum { FRAMES_PER_ROUND = 16, ROUNDS_PER_TURN = 32 };

enum { FRAMES, DOORBELL, NOTICES, EVENTS, NEWS, STOP, WATCHED_COUNT };

static bool read_frames(struct netif *netif)
{
	int count = 0;

	while (count < FRAMES_PER_ROUND && netif->may_have_frames && !netif->queues.congested) {
		uint8_t *frame = queues_frame_space(&netif->queues);
		ssize_t size = read(netif->tun->fd, frame, QUEUES_MAX_FRAME + 1);

		netif->may_have_frames = size >= 0;
		if (size >= 0) {
			ipoib_transmit(netif->user.port, frame, (size_t)size);
			count++;
		} else if (errno != EAGAIN) {
			netif->news |= TUN_LINK;
		}
	}
	return count;
}

/* Returns whether it stopped with work left. */
static bool move_packets(struct netif *netif)
{
	for (int round = 0; round < ROUNDS_PER_TURN; round++) {
		bool moved = adapter_drive(netif->adapter);

		moved |= queues_poll(&netif->queues, &netif->user);
		moved |= read_frames(netif);
		if (!moved)
			return false;
	}
	return true;
}

static void publish(struct netif *netif)
{
	struct ipoib_board *board = netif->board;
	uint32_t version = atomic_load_explicit(&board->version, memory_order_relaxed);

	atomic_store_explicit(&board->version, version + 1, memory_order_relaxed);
	atomic_thread_fence(memory_order_release);
	memcpy(board->interface, netif->link.name, sizeof board->interface);
	ipoib_port_report(netif->user.port, &board->report);
	atomic_store_explicit(&board->version, version + 2, memory_order_release);
}

/* Gives the time of the next turn, unless a descriptor calls for one sooner. */
static int take_turn(struct netif *netif, const struct pollfd *watched, uint64_t *next_ns)
{
	struct adapter *adapter = netif->adapter;
	uint64_t now = os_now_ns();
	int error = 0;

	if (watched[DOORBELL].revents)
		os_eventfd_clear(watched[DOORBELL].fd);
	if (watched[NEWS].revents)
		netif->news |= tun_take_news(netif->tun);
	netif->may_have_frames |= watched[FRAMES].revents != 0;

	adapter_begin_turn(adapter, watched[NOTICES].revents);
	if (watched[EVENTS].revents)
		error = netif_take_events(netif);
	if (!error && netif->news)
		error = netif_follow_stack(netif);

	/* A new address is announced ahead of its packets. */
	netif_announce(netif);

	bool busy = move_packets(netif);

	/* There may be room for more now, and their completions bring the next turn. */
	netif_announce(netif);
	timer_queue_run(&adapter->timers, now);
	timer_queue_run(&netif->timers, now);
	publish(netif);
	adapter_end_turn(adapter);
	adapter_leave_unattended(adapter);

	busy |= netif->news || queues_have_work(&netif->queues);
	*next_ns = busy ? 0
			: MIN_OF(timer_queue_deadline(&adapter->timers),
				 timer_queue_deadline(&netif->timers));
	return adapter->lost ? -ECONNRESET : error;
}

static void wait_for(struct pollfd watched[WATCHED_COUNT], uint64_t deadline)
{
	uint64_t now = os_now_ns();
	struct timespec timeout = os_timespec(deadline > now ? deadline - now : 0);

	for (int i = 0; i < WATCHED_COUNT; i++)
		watched[i].revents = 0;
	ppoll(watched, WATCHED_COUNT, deadline == TIME_NEVER ? NULL : &timeout, NULL);
}

int netif_serve(struct netif *netif, int stop_fd)
{
	struct pollfd watched[WATCHED_COUNT] = {
		[FRAMES] = { .events = POLLIN },
		[DOORBELL] = { .fd = netif->adapter->shm.doorbell, .events = POLLIN },
		[NOTICES] = { .fd = netif->adapter->daemon.notice_fd, .events = POLLIN },
		[EVENTS] = { .fd = ib_client_fd(netif->ib), .events = POLLIN },
		[NEWS] = { .fd = tun_news_fd(netif->tun), .events = POLLIN },
		[STOP] = { .fd = stop_fd, .events = POLLIN },
	};
	uint64_t next_ns = 0;
	int error = 0;

	while (!error) {
		watched[FRAMES].fd = netif->queues.congested ? -1 : netif->tun->fd;
		wait_for(watched, next_ns);
		if (watched[STOP].revents)
			break;
		error = take_turn(netif, watched, &next_ns);
	}
	return error;
}
