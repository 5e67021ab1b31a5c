#include "netif/queues.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/os.h"
#include "transport/posting.h"
#include "transport/requester.h"

#define STALL_NS (20 * NS_PER_MS)

enum {
	SEND_BUFFERS = 2048,
	/* Connections leave this many, so that stalled ones cannot stop address resolution. */
	DATAGRAM_RESERVE = 256,
	CONNECTED_RECEIVES = 64,
	DATAGRAM_RECEIVES = 512,
	SEND_QUEUE_SIZE = 128,
	CONGESTED_COUNT = 64,
	CONGESTED_BYTES = 512 * 1024,
	LARGEST_DATAGRAM = 4096,
	/* Where a message starts in its buffer: after room for a GRH or an Ethernet header. */
	MESSAGE_OFFSET = CACHE_LINE,
	LARGE_BUFFER_SIZE = 17 * 4096,
};

enum request_kind { REQUEST_SEND, REQUEST_CONNECTED_RECEIVE, REQUEST_DATAGRAM_RECEIVE };

/* Only the pages that packets touch take memory. */
struct buffers {
	uint8_t send[SEND_BUFFERS][LARGE_BUFFER_SIZE];
	uint8_t connected[CONNECTED_RECEIVES][LARGE_BUFFER_SIZE];
	uint8_t datagram[DATAGRAM_RECEIVES][MESSAGE_OFFSET + LARGEST_DATAGRAM];
};

struct send_buffer {
	struct list link;
	uint32_t size;
};

static uint64_t request_id(enum request_kind kind, uint32_t index)
{
	return (uint64_t)kind << 32 | index;
}

static uint8_t *message_of(const struct queues *queues, const struct send_buffer *buffer)
{
	return queues->buffers->send[buffer - queues->send_buffers] + MESSAGE_OFFSET;
}

static struct send_buffer *take_buffer(struct queues *queues)
{
	struct send_buffer *buffer = container_of(queues->unused.prev, struct send_buffer, link);

	list_remove(&buffer->link);
	queues->unused_count--;
	return buffer;
}

static void return_buffer(struct queues *queues, struct send_buffer *buffer)
{
	list_append(&queues->unused, &buffer->link);
	queues->unused_count++;
}

uint8_t *queues_frame_space(struct queues *queues)
{
	return message_of(queues, queues->reading) - IPOIB_HEADROOM;
}

bool queues_channel_is_congested(const struct ipoib_channel *channel)
{
	return channel->count >= CONGESTED_COUNT || channel->bytes >= CONGESTED_BYTES;
}

static void read_on(struct queues *queues)
{
	queues->congested = NULL;
	timer_stop(queues->timers, &queues->stall_timer);
}

static void stall(struct timer *timer)
{
	struct queues *queues = container_of(timer, struct queues, stall_timer);

	queues->congested->stalled = true;
	read_on(queues);
}

static void finish_send(struct ipoib_channel *channel)
{
	struct send_buffer *buffer = container_of(channel->sending.next, struct send_buffer, link);

	list_remove(&buffer->link);
	channel->count--;
	channel->bytes -= buffer->size;
	channel->stalled = false;
	return_buffer(channel->queues, buffer);
	if (channel->queues->congested == channel && !queues_channel_is_congested(channel))
		read_on(channel->queues);
}

/* Gives the queue's next request, or NULL if it takes no more. */
static struct send_wqe *begin_send(struct ipoib_channel *channel, uint32_t buffers_to_leave)
{
	struct qp *qp = channel->qp;

	if (channel->queues->unused_count <= buffers_to_leave || channel->stalled ||
	    send_queue_reserve(qp, 1) ||
	    send_wqe_begin(qp, send_queue_next(&qp->sq), IBV_WR_SEND, request_id(REQUEST_SEND, 0),
			   0))
		return NULL;
	return send_queue_next(&qp->sq);
}

static int commit_send(struct ipoib_channel *channel, struct send_wqe *wqe, const uint8_t *message,
		       size_t size)
{
	struct queues *queues = channel->queues;
	struct send_buffer *buffer = take_buffer(queues);

	if (message == message_of(queues, queues->reading)) {
		struct send_buffer *fresh = buffer;

		buffer = queues->reading;
		queues->reading = fresh;
	} else {
		memcpy(message_of(queues, buffer), message, size);
	}
	buffer->size = (uint32_t)size;

	struct ibv_sge sge = { (uintptr_t)message_of(queues, buffer), buffer->size,
			       queues->mr->key };
	int error = send_wqe_set_sges(channel->qp, wqe, &sge, 1);

	if (error) {
		return_buffer(queues, buffer);
		return error;
	}
	list_append(&channel->sending, &buffer->link);
	channel->count++;
	channel->bytes += buffer->size;
	send_queue_commit(channel->qp);
	requester_run(channel->qp);
	if (queues_channel_is_congested(channel) && !queues->congested) {
		queues->congested = channel;
		timer_start(queues->timers, &queues->stall_timer, os_now_ns() + STALL_NS);
	}
	return 0;
}

int queues_send(struct ipoib_channel *channel, const uint8_t *message, size_t size)
{
	struct send_wqe *wqe = begin_send(channel, DATAGRAM_RESERVE);

	return wqe ? commit_send(channel, wqe, message, size) : -ENOBUFS;
}

int queues_send_datagram(struct queues *queues, const struct address *address, uint32_t qpn,
			 const uint8_t *message, size_t size)
{
	struct send_wqe *wqe = begin_send(&queues->datagrams, 0);

	if (!wqe)
		return -ENOBUFS;
	wqe->datagram.address = *address;
	wqe->datagram.qpn = qpn;
	wqe->datagram.qkey = queues->qkey;
	return commit_send(&queues->datagrams, wqe, message, size);
}

static int post_receive(struct queues *queues, enum request_kind kind, uint32_t index)
{
	struct ibv_sge sge = { .lkey = queues->mr->key };
	struct ibv_recv_wr request = { .wr_id = request_id(kind, index),
				       .sg_list = &sge,
				       .num_sge = 1 };

	if (kind == REQUEST_CONNECTED_RECEIVE) {
		sge.addr = (uintptr_t)queues->buffers->connected[index] + MESSAGE_OFFSET;
		sge.length = IPOIB_MAX_MESSAGE;
		return recv_queue_post(&queues->srq->queue, &request);
	}
	sge.addr = (uintptr_t)queues->buffers->datagram[index] + MESSAGE_OFFSET - GRH_SIZE;
	sge.length = GRH_SIZE + LARGEST_DATAGRAM;
	return qp_post_recv(queues->datagrams.qp, &request);
}

static void note_event(struct listener *listener, enum ibv_event_type type)
{
	struct ipoib_channel *channel = container_of(listener, struct ipoib_channel, listener);

	if (type == IBV_EVENT_QP_LAST_WQE_REACHED && !channel->closed &&
	    !list_is_linked(&channel->in_failed))
		list_append(&channel->queues->failed, &channel->in_failed);
}

static void ignore_event(struct listener *listener, enum ibv_event_type type)
{
	(void)listener;
	(void)type;
}

static int open_qp(struct queues *queues, struct ipoib_channel *channel, enum ibv_qp_type type)
{
	struct qp_init init = { .type = type,
				.send_cq = queues->cq,
				.recv_cq = queues->cq,
				.srq = type == IBV_QPT_RC ? queues->srq : NULL,
				.cap = { .max_send_wr = SEND_QUEUE_SIZE,
					 .max_recv_wr = DATAGRAM_RECEIVES,
					 .max_send_sge = 1,
					 .max_recv_sge = 1 },
				.signals_all = true,
				.listener = &channel->listener };

	*channel = (struct ipoib_channel){ .listener = { .async_event = note_event },
					   .queues = queues };
	list_init(&channel->sending);
	list_init(&channel->in_failed);
	return qp_create(queues->pd, &init, &channel->qp);
}

int queues_open_channel(struct queues *queues, uint64_t key, struct ipoib_channel **opened)
{
	struct ipoib_channel *channel = malloc(sizeof *channel);
	int error = channel ? open_qp(queues, channel, IBV_QPT_RC) : -ENOMEM;

	if (error) {
		free(channel);
		return error;
	}
	channel->key = key;
	*opened = channel;
	return 0;
}

/* The QP stays until its completions have been polled, since they bring our buffers back. */
void queues_close_channel(struct ipoib_channel *channel)
{
	channel->closed = true;
	list_remove(&channel->in_failed);
	list_append(&channel->queues->closed, &channel->in_closed);
	qp_enter_error(channel->qp);
}

static void destroy_closed(struct queues *queues)
{
	list_for_each_safe(channel, &queues->closed, struct ipoib_channel, in_closed) {
		if (qp_destroy(channel->qp))
			abort();
		while (channel->count)
			finish_send(channel);
		list_remove(&channel->in_closed);
		free(channel);
	}
}

static int restart_datagrams(struct queues *queues)
{
	static const struct {
		enum ibv_qp_state state;
		uint32_t mask;
	} steps[] = { { IBV_QPS_RESET, 0 },
		      { IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		      { IBV_QPS_RTR, 0 },
		      { IBV_QPS_RTS, IBV_QP_SQ_PSN } };
	struct ibv_qp_attr attr = { .pkey_index = queues->pkey_index,
				    .port_num = DEVICE_PORT,
				    .qkey = queues->qkey };
	int error = 0;

	for (size_t i = 0; !error && i < ARRAY_SIZE(steps); i++) {
		attr.qp_state = steps[i].state;
		error = qp_modify(queues->datagrams.qp, &attr, IBV_QP_STATE | steps[i].mask);
	}
	while (queues->datagrams.count)
		finish_send(&queues->datagrams);
	for (uint32_t i = 0; !error && i < DATAGRAM_RECEIVES; i++)
		error = post_receive(queues, REQUEST_DATAGRAM_RECEIVE, i);
	return error;
}

int queues_start_datagrams(struct queues *queues, uint16_t pkey_index, uint32_t qkey)
{
	if (queues->datagrams.qp->state == IBV_QPS_RTS && queues->pkey_index == pkey_index &&
	    queues->qkey == qkey)
		return 0;
	queues->pkey_index = pkey_index;
	queues->qkey = qkey;
	return restart_datagrams(queues);
}

static void take_datagram(struct queues *queues, struct ipoib_port *port, const struct ibv_wc *wc)
{
	uint8_t *message = queues->buffers->datagram[(uint32_t)wc->wr_id] + MESSAGE_OFFSET;
	struct ipoib_origin origin = { .qpn = wc->src_qp, .lid = wc->slid };
	struct grh grh;

	if (wc->wc_flags & IBV_WC_GRH && grh_decode(&grh, message - GRH_SIZE)) {
		origin.sgid = grh.sgid;
		origin.dgid = grh.dgid;
	}
	ipoib_receive_datagram(port, &origin, message, wc->byte_len - GRH_SIZE);
}

static void take_message(struct ipoib_channel *channel, struct queues_user *user,
			 const struct ibv_wc *wc)
{
	uint8_t *message =
		channel->queues->buffers->connected[(uint32_t)wc->wr_id] + MESSAGE_OFFSET;

	if (unlikely(channel->unconfirmed) && !channel->closed) {
		channel->unconfirmed = false;
		user->confirm(user, channel->key);
	}
	ipoib_receive(user->port, channel->key, message, wc->byte_len);
}

static void complete(struct queues *queues, struct queues_user *user, const struct ibv_wc *wc)
{
	struct ipoib_channel *channel = container_of(
		queues->hca->qps[qpn_index(wc->qp_num)]->listener, struct ipoib_channel, listener);
	enum request_kind kind = wc->wr_id >> 32;
	bool succeeded = wc->status == IBV_WC_SUCCESS;

	if (kind == REQUEST_SEND) {
		finish_send(channel);
		if (!succeeded)
			ipoib_port_count(user->port, IPOIB_FAILED_SENDS);
		return;
	}
	if (succeeded && kind == REQUEST_DATAGRAM_RECEIVE)
		take_datagram(queues, user->port, wc);
	else if (succeeded)
		take_message(channel, user, wc);
	/* A UD QP that has failed gets all its requests anew. Otherwise there is room for this one.
	 */
	if ((kind == REQUEST_CONNECTED_RECEIVE || qp_can_receive(channel->qp)) &&
	    post_receive(queues, kind, (uint32_t)wc->wr_id))
		abort();
}

bool queues_poll(struct queues *queues, struct queues_user *user)
{
	bool had_work = queues_have_work(queues);
	struct ipoib_channel *failed;
	struct ibv_wc wc;

	while ((failed = list_first(&queues->failed, struct ipoib_channel, in_failed))) {
		list_remove(&failed->in_failed);
		ipoib_connection_ended(user->port, failed->key);
	}
	while (cq_poll(queues->cq, 1, &wc))
		complete(queues, user, &wc);
	destroy_closed(queues);
	if (queues->datagrams.qp->state >= IBV_QPS_SQE && restart_datagrams(queues))
		ipoib_port_count(user->port, IPOIB_FAILED_SENDS);
	return had_work;
}

static int open_buffers(struct queues *queues)
{
	void *buffers = mmap(NULL, sizeof *queues->buffers, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (buffers == MAP_FAILED)
		return -ENOMEM;
	madvise(buffers, sizeof *queues->buffers, MADV_NOHUGEPAGE);
	queues->buffers = buffers;
	queues->send_buffers = calloc(SEND_BUFFERS, sizeof *queues->send_buffers);
	if (!queues->send_buffers)
		return -ENOMEM;
	for (size_t i = 0; i < SEND_BUFFERS; i++)
		return_buffer(queues, &queues->send_buffers[i]);
	queues->reading = take_buffer(queues);
	return mr_create(queues->pd,
			 &(struct region){ .address = (uintptr_t)buffers,
					   .length = sizeof *queues->buffers,
					   .iova = (uintptr_t)buffers,
					   .access = IBV_ACCESS_LOCAL_WRITE },
			 &queues->mr);
}

int queues_open(struct queues *queues, struct hca *hca, struct timer_queue *timers)
{
	*queues = (struct queues){ .hca = hca,
				   .timers = timers,
				   .deaf = { .async_event = ignore_event } };
	list_init(&queues->unused);
	list_init(&queues->failed);
	list_init(&queues->closed);
	timer_init(&queues->stall_timer, stall);

	int error = pd_create(hca, &queues->pd);

	if (!error)
		error = open_buffers(queues);
	if (!error)
		error = cq_create(hca, SEND_BUFFERS + CONNECTED_RECEIVES + DATAGRAM_RECEIVES,
				  &queues->deaf, &queues->cq);
	if (!error)
		error = srq_create(
			queues->pd,
			&(struct ibv_srq_attr){ .max_wr = CONNECTED_RECEIVES, .max_sge = 1 },
			&queues->deaf, &queues->srq);
	for (uint32_t i = 0; !error && i < CONNECTED_RECEIVES; i++)
		error = post_receive(queues, REQUEST_CONNECTED_RECEIVE, i);
	return error ? error : open_qp(queues, &queues->datagrams, IBV_QPT_UD);
}

/* Each of these refuses only while something still uses it, which would be a leak of ours. */
void queues_close(struct queues *queues)
{
	destroy_closed(queues);
	read_on(queues);
	if ((queues->datagrams.qp && qp_destroy(queues->datagrams.qp)) ||
	    (queues->srq && srq_destroy(queues->srq)) || (queues->cq && cq_destroy(queues->cq)) ||
	    (queues->mr && mr_destroy(queues->mr)) || (queues->pd && pd_destroy(queues->pd)))
		abort();
	if (queues->buffers)
		munmap(queues->buffers, sizeof *queues->buffers);
	free(queues->send_buffers);
}
