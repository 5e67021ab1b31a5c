#include "wire.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "transport/requester.h"

enum { ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE, RNR_TIMER = 12 };

static struct end *end_of(struct hca *hca)
{
	return container_of(hca, struct end, hca);
}

static struct end *peer_of(struct end *end)
{
	return end == &end->wire->a ? &end->wire->b : &end->wire->a;
}

static bool has_room(struct link *link, uint32_t length)
{
	assert_true(length <= WIRE_MAX_PAYLOAD);
	return container_of(link, struct end, link)->in_flight < WIRE_CAPACITY;
}

static bool send_train(struct link *link, const struct address *to, const struct train *train,
		       const struct span *payload)
{
	struct end *end = container_of(link, struct end, link);

	(void)to;
	if (!has_room(link, train->length))
		return false;
	end->sent[end->in_flight].train = *train;
	span_gather(payload, end->sent[end->in_flight++].payload);
	link->sent++;
	return true;
}

static struct train_room build(struct link *link, uint32_t length)
{
	struct end *end = container_of(link, struct end, link);
	struct packet *next = &end->sent[end->in_flight];

	if (!has_room(link, length))
		return (struct train_room){ 0 };
	return (struct train_room){ &next->train, next->payload };
}

static void send_built(struct link *link)
{
	struct end *end = container_of(link, struct end, link);

	end->in_flight++;
	end->built++;
	link->sent++;
}

static const struct link_ops paced_link_ops = { .has_room = has_room, .send = send_train };
static const struct link_ops link_ops = {
	.has_room = has_room, .send = send_train, .build = build, .send_built = send_built
};

static int find_links(struct hca *hca, const struct gid *gid, uint32_t qpn, struct link_set *set)
{
	static struct link *found;

	(void)gid;
	(void)qpn;
	found = &end_of(hca)->link;
	*set = (struct link_set){ &found, 1 };
	return 0;
}

static bool qpn_is_held(struct hca *hca, uint32_t qpn)
{
	(void)hca;
	(void)qpn;
	return false;
}

static void revoke(struct hca *hca, uint32_t rkey, uint32_t qpn)
{
	(void)hca;
	(void)rkey;
	(void)qpn;
}

static void start_timer(struct hca *hca, struct timer *timer, uint64_t delay_ns)
{
	struct wire *wire = end_of(hca)->wire;

	timer_start(&wire->timers, timer, wire->now_ns + delay_ns);
}

static void stop_timer(struct hca *hca, struct timer *timer)
{
	timer_stop(&end_of(hca)->wire->timers, timer);
}

static uint64_t now_ns(struct hca *hca)
{
	return end_of(hca)->wire->now_ns;
}

static const struct hca_host host = { .now_ns = now_ns,
				      .find_links = find_links,
				      .qpn_is_held = qpn_is_held,
				      .revoke = revoke,
				      .start_timer = start_timer,
				      .stop_timer = stop_timer };

static void count_event(struct listener *listener, enum ibv_event_type type)
{
	struct end *end = container_of(listener, struct end, listener);

	end->events++;
	end->last_event = type;
}

static void *map_zeroes(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_true(memory != MAP_FAILED);
	return memory;
}

static void open_end(struct wire *wire, struct end *end, uint32_t slot, enum device_kind kind)
{
	struct device_info info = { .kind = kind,
				    .mtu_code = IBV_MTU_4096,
				    .gid_count = 1,
				    .gids = { { .gid = { { 0xfe, 0x80, [15] = 1 } } } },
				    .limits = device_limits_max };

	end->wire = wire;
	end->listener.async_event = count_event;
	end->memory = map_zeroes(MEMORY_SIZE);
	link_init(&end->link, &link_ops, 1, WIRE_MAX_PAYLOAD);
	assert_int_equal(hca_init(&end->hca, &host, map_zeroes(sizeof(struct published)), &info,
				  slot, rng_next(&wire->rng), slot),
			 0);
	assert_int_equal(pd_create(&end->hca, &end->pd), 0);
	assert_int_equal(cq_create(&end->hca, 2 * QUEUE_DEPTH, &end->listener, &end->cq), 0);

	struct region region = { (uintptr_t)end->memory, MEMORY_SIZE, 0, ALL_ACCESS };
	struct qp_init init = { .type = IBV_QPT_RC,
				.send_cq = end->cq,
				.recv_cq = end->cq,
				.cap = { QUEUE_DEPTH, QUEUE_DEPTH, MAX_SGES, MAX_SGES, MAX_INLINE },
				.signals_all = true,
				.listener = &end->listener };

	assert_int_equal(mr_create(end->pd, &region, &end->mr), 0);
	assert_int_equal(qp_create(end->pd, &init, &end->qp), 0);
}

static void connect_end(struct end *end, uint32_t psn)
{
	static const uint32_t masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.port_num = DEVICE_PORT,
		.qp_access_flags = ACCESS_REMOTE,
		.ah_attr = { .is_global = 1,
			     .port_num = DEVICE_PORT,
			     .grh.dgid.raw = { 0xfe, 0x80 } },
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer_of(end)->qp->qpn,
		.rq_psn = psn,
		.sq_psn = psn,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		assert_int_equal(qp_modify(end->qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), 0);
}

struct wire *wire_create_paced(uint64_t seed, uint32_t first_psn, uint32_t window)
{
	struct wire *wire = map_zeroes(sizeof *wire);

	wire->rng.state = seed;
	open_end(wire, &wire->a, 1, DEVICE_ROCE);
	open_end(wire, &wire->b, 2, DEVICE_ROCE);
	wire->a.link.window = wire->b.link.window = window;
	if (window)
		wire->a.link.ops = wire->b.link.ops = &paced_link_ops;
	connect_end(&wire->a, first_psn);
	connect_end(&wire->b, first_psn);
	return wire;
}

struct wire *wire_create(uint64_t seed, uint32_t first_psn)
{
	return wire_create_paced(seed, first_psn, 0);
}

struct wire *wire_create_iwarp(uint64_t seed)
{
	struct wire *wire = map_zeroes(sizeof *wire);

	wire->rng.state = seed;
	open_end(wire, &wire->a, 1, DEVICE_IWARP);
	open_end(wire, &wire->b, 2, DEVICE_IWARP);
	return wire;
}

static void close_end(struct end *end)
{
	if (end->qp)
		assert_int_equal(qp_destroy(end->qp), 0);
	assert_int_equal(mr_destroy(end->mr), 0);
	assert_int_equal(cq_destroy(end->cq), 0);
	assert_int_equal(pd_destroy(end->pd), 0);
	assert_true(list_is_empty(&end->hca.objects.alive));
	assert_true(list_is_empty(&end->hca.objects.dying));
	assert_int_equal(end->link.in_flight, 0);
	hca_finish(&end->hca);
	munmap(end->hca.tables, sizeof *end->hca.tables);
	munmap(end->memory, MEMORY_SIZE);
}

void wire_destroy(struct wire *wire)
{
	close_end(&wire->a);
	close_end(&wire->b);
	assert_int_equal(wire->timers.count, 0);
	munmap(wire, sizeof *wire);
}

struct packet wire_take(struct end *from)
{
	hca_send_owed_acks(&from->hca);
	assert_int_not_equal(from->in_flight, 0);

	struct packet packet = from->sent[0];

	memmove(from->sent, from->sent + 1, --from->in_flight * sizeof packet);
	link_resume(&from->link);
	return packet;
}

void wire_deliver(struct end *to, const struct packet *packet)
{
	hca_receive(&to->hca, &to->link, &packet->train, packet->payload);
	link_resume(&to->link);
}

struct packet wire_pass(struct end *from)
{
	struct packet packet = wire_take(from);

	wire_deliver(peer_of(from), &packet);
	return packet;
}

static bool happens(struct wire *wire, unsigned percent)
{
	return rng_below(&wire->rng, 100) < percent;
}

static bool pass_one(struct end *from)
{
	struct wire *wire = from->wire;

	hca_send_owed_acks(&from->hca);
	if (!from->in_flight)
		return false;

	struct packet packet = wire_take(from);

	if (from->in_flight && happens(wire, wire->reorder_percent)) {
		struct packet *later =
			&from->sent[rng_below(&wire->rng, MIN_OF(from->in_flight, 3))];
		struct packet overtaking = *later;

		*later = packet;
		packet = overtaking;
	}
	if (!happens(wire, wire->loss_percent))
		wire_deliver(peer_of(from), &packet);
	if (happens(wire, wire->duplicate_percent))
		wire_deliver(peer_of(from), &packet);
	return true;
}

void wire_run(struct wire *wire)
{
	for (bool moved = true; moved;) {
		moved = pass_one(&wire->a);
		moved |= pass_one(&wire->b);
	}
}

bool wire_next_timer(struct wire *wire)
{
	if (!wire->timers.count)
		return false;
	wire->now_ns = timer_queue_deadline(&wire->timers);
	timer_queue_run(&wire->timers, wire->now_ns);
	return true;
}

struct send_wqe *build_send(struct end *end, enum ibv_wr_opcode opcode, uint32_t local,
			    uint32_t remote, uint32_t length)
{
	struct send_wqe *wqe = send_queue_next(&end->qp->sq);

	assert_int_equal(send_queue_reserve(end->qp, 1), 0);
	assert_int_equal(send_wqe_begin(end->qp, wqe, opcode, local, 0), 0);
	assert_int_equal(send_wqe_set_sges(end->qp, wqe,
					   &(struct ibv_sge){ local, length, end->mr->key }, 1),
			 0);
	wqe->immediate = 0;
	wqe->remote = (struct remote_operands){ remote, 1, 0, peer_of(end)->mr->key };
	return wqe;
}

void post_built(struct end *end)
{
	send_queue_commit(end->qp);
	requester_run(end->qp);
}

void post_send(struct end *end, enum ibv_wr_opcode opcode, uint32_t local, uint32_t remote,
	       uint32_t length)
{
	build_send(end, opcode, local, remote, length);
	post_built(end);
}

void post_recv(struct end *end, uint32_t offset, uint32_t length)
{
	struct ibv_sge sge = { offset, length, end->mr->key };
	struct ibv_recv_wr wr = { .wr_id = offset, .sg_list = &sge, .num_sge = 1 };

	assert_int_equal(qp_post_recv(end->qp, &wr), 0);
}

struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status)
{
	struct ibv_wc wc = { 0 };

	assert_int_equal(cq_poll(end->cq, 1, &wc), 1);
	assert_int_equal(wc.status, status);
	return wc;
}
