#include "lane.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "datagrams.h"
#include "end.h"
#include "errands.h"

enum { BUSY_TICK_MS = 20, IDLE_TICK_MS = 100, SPINS = 200, MOST_POLLED = 8, BACKLOG = 128 };

static void never_block(int fd)
{
	must(!fcntl(fd, F_SETFL, O_NONBLOCK));
}

static void stop_listening(struct lane *lane)
{
	lane->shown->door = 0;
	must(!rdma_destroy_id(lane->listener));
}

static void start_listening(struct lane *lane)
{
	struct sockaddr_in address = address_of(lane->worker, 0);

	must(!rdma_create_id(lane->channels[0], &lane->listener, NULL, RDMA_PS_TCP));
	must(!rdma_bind_addr(lane->listener, (struct sockaddr *)&address));
	must(!rdma_listen(lane->listener, BACKLOG));
	lane->shown->door = ++lane->listeners << 16 | rdma_get_src_port(lane->listener);
}

bool lane_poll(struct lane *lane)
{
	struct ibv_wc wcs[MOST_POLLED];
	bool any = false;
	int count;

	while ((count = ibv_poll_cq(lane->cq, 1 + (int)rng_below(&lane->rng, MOST_POLLED), wcs))) {
		must(count > 0);
		for (int i = 0; i < count; i++)
			if (!lane->closing)
				end_complete(lane, &wcs[i]);
		any = true;
	}
	return any;
}

static void await_completion_event(struct lane *lane)
{
	struct ibv_cq *cq;
	void *context;

	must(!ibv_get_cq_event(lane->completions, &cq, &context));
	must(cq == lane->cq && context == lane);
	ibv_ack_cq_events(cq, 1);
}

/* Nothing else looks for completions, so an event that is lost shows as a hang. */
static void take_completions(struct lane *lane)
{
	for (int idle = 0; lane->waiting == WAITS_SPINNING && idle < SPINS; idle++) {
		if (lane_poll(lane)) {
			ends_advance(lane);
			idle = 0;
		}
	}
	must(!ibv_req_notify_cq(lane->cq, 0));
	lane_poll(lane);
	ends_advance(lane);
}

static void *reap(void *argument)
{
	struct lane *lane = argument;

	for (bool over = false; !over;) {
		await_completion_event(lane);
		pthread_mutex_lock(&lane->lock);
		take_completions(lane);
		over = lane->closing;
		pthread_mutex_unlock(&lane->lock);
	}
	return NULL;
}

/* Wakes it with a flushed receive. */
static void dismiss_reaper(struct lane *lane)
{
	struct ibv_qp *qp = create_failed_qp(lane->pd, lane->cq);
	struct ibv_recv_wr *bad;

	pthread_mutex_lock(&lane->lock);
	lane->closing = true;
	must(!ibv_post_recv(qp, &(struct ibv_recv_wr){ 0 }, &bad));
	pthread_mutex_unlock(&lane->lock);
	must(!pthread_join(lane->reaper, NULL));
	must(!ibv_destroy_qp(qp));
}

static void take_cm_events(struct lane *lane, struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	while (!rdma_get_cm_event(channel, &event)) {
		end_take_event(lane, event);
		ends_advance(lane);
	}
	must(errno == EAGAIN);
}

static void burst(struct lane *lane)
{
	for (uint32_t count = 1 + rng_below(&lane->rng, DIALS_PER_LANE); count; count--)
		end_dial(lane);
	if (one_in(&lane->rng, 50)) {
		stop_listening(lane);
		start_listening(lane);
	}
}

static void *run(void *argument)
{
	struct lane *lane = argument;
	struct pollfd watched[] = {
		{ .fd = lane->channels[0]->fd, .events = POLLIN },
		{ .fd = lane->channels[1]->fd, .events = POLLIN },
		{ .fd = lane->waiting == WAITS_IN_GET_EVENT ? -1 : lane->completions->fd,
		  .events = POLLIN },
	};
	/* For what happens outside the lock. */
	struct rng rng = { lane->rng.state + 1 };
	uint64_t next_burst = 0;

	if (lane->waiting == WAITS_IN_GET_EVENT)
		must(!pthread_create(&lane->reaper, NULL, reap, lane));
	while (board->phase != PHASE_OVER) {
		const uint64_t now = now_ms(),
			       tick = lane->shown->ends ? BUSY_TICK_MS : IDLE_TICK_MS;
		const bool busy = board->phase == PHASE_BUSY, due = busy && now >= next_burst;

		if (due)
			next_burst = now + rng_below(&rng, 2 * board->plan.pause_ms + 1);
		must(poll(watched, ARRAY_SIZE(watched),
			  (int)(due    ? 0
				: busy ? MIN_OF(tick, next_burst - now)
				       : tick)) >= 0);
		if (watched[2].revents)
			await_completion_event(lane);
		pthread_mutex_lock(&lane->lock);
		if (watched[2].revents)
			take_completions(lane);
		for (size_t i = 0; i < ARRAY_SIZE(lane->channels); i++)
			if (watched[i].revents)
				take_cm_events(lane, lane->channels[i]);
		if (due)
			burst(lane);
		ends_advance(lane);
		pthread_mutex_unlock(&lane->lock);
		if (busy && (due || one_in(&rng, 16)))
			run_errand(lane, &rng);
		if (busy && lane->datagrams && (due || one_in(&rng, 16)))
			datagrams_exchange(lane->datagrams, &rng);
		lane->shown->heartbeat++;
	}
	if (lane->waiting == WAITS_IN_GET_EVENT)
		dismiss_reaper(lane);
	return NULL;
}

void lane_open(struct lane *lane)
{
	struct ibv_context *context = lane->pd->context;

	lane->shown = &board->workers[lane->worker].lanes[lane->number];
	lane->waiting = (lane->worker + lane->number) % WAITING_COUNT;
	list_init(&lane->ends);
	must(!pthread_mutex_init(&lane->lock, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(lane->channels); i++) {
		must(lane->channels[i] = rdma_create_event_channel());
		never_block(lane->channels[i]->fd);
	}
	must(lane->completions = ibv_create_comp_channel(context));
	must(lane->cq = ibv_create_cq(context, LEAST_CQ_SIZE, lane, lane->completions, 0));
	must(!ibv_req_notify_cq(lane->cq, 0));
	pool_open(&lane->pool, lane->pd);
	start_listening(lane);
}

void lane_start(struct lane *lane)
{
	must(!pthread_create(&lane->thread, NULL, run, lane));
}

void lane_join(struct lane *lane)
{
	must(!pthread_join(lane->thread, NULL));
}

void lane_close(struct lane *lane)
{
	stop_listening(lane);
	ends_abandon(lane);
	pool_close(&lane->pool);
	must(!ibv_destroy_cq(lane->cq));
	must(!ibv_destroy_comp_channel(lane->completions));
	for (size_t i = 0; i < ARRAY_SIZE(lane->channels); i++)
		rdma_destroy_event_channel(lane->channels[i]);
}
