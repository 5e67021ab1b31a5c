#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>

#include "datagrams.h"
#include "end.h"

enum { TICK_MS = 100 };

static void take_adapter_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	/* It goes with its QP. */
	if (ibv_get_async_event(context, &event)) {
		must(errno == EAGAIN);
		return;
	}
	switch (event.event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		end_last_receive_taken(event.element.qp);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		fail("the adapter reports: %s", ibv_event_type_str(event.event_type));
	default: /* The port's, or those of a QP whose end will have to account for it. */
		break;
	}
	ibv_ack_async_event(&event);
}

void worker_run(uint32_t worker)
{
	const uint32_t count = board->plan.lanes;
	struct rng seeds = { board->plan.seed };
	struct lane *lanes = calloc(count, sizeof *lanes);
	struct ibv_context **contexts = rdma_get_devices(NULL);
	struct datagrams *datagrams = NULL;
	struct ibv_pd *pd;

	must(lanes && contexts && (pd = ibv_alloc_pd(contexts[0])));
	must(!fcntl(pd->context->async_fd, F_SETFL, O_NONBLOCK));
	/* Each life of each worker has its own. */
	seeds.state = rng_next(&seeds) + board->workers[worker].death * MOST_WORKERS + worker;
	for (uint32_t i = 0; i < count; i++) {
		lanes[i].worker = worker;
		lanes[i].number = i;
		lanes[i].pd = pd;
		lanes[i].rng.state = rng_next(&seeds);
		lane_open(&lanes[i]);
	}
	if (!board->plan.iwarp)
		datagrams = datagrams_open(pd, lanes[0].listener, worker);
	for (uint32_t i = 0; i < count; i++) {
		lanes[i].datagrams = datagrams;
		lane_start(&lanes[i]);
	}
	while (board->phase != PHASE_OVER) {
		if (poll(&(struct pollfd){ pd->context->async_fd, POLLIN, 0 }, 1, TICK_MS) > 0)
			take_adapter_event(pd->context);
		/* So that the conductor measures what is in use, and not the heap's gaps. */
		if (board->phase == PHASE_CALM)
			malloc_trim(0);
	}
	for (uint32_t i = 0; i < count; i++)
		lane_join(&lanes[i]);
	for (uint32_t i = 0; i < count; i++)
		lane_close(&lanes[i]);
	if (datagrams)
		datagrams_close(datagrams);
	must(!ibv_dealloc_pd(pd));
	rdma_free_devices(contexts);
	free(lanes);
}
