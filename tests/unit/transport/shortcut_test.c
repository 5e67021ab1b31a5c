/*
 * The shortcuts change nothing but speed. Each random game is played twice, once under an observer,
 * which rules them out. After every move both must have the same trains, completions and state.
 */
#include <stdlib.h>

#include "transport/requester.h"
#include "wire.h"

enum {
	GAMES = 1000,
	MOVES = 500,
	CALM_TRAINS = 50,
	MTU = 1024,
	USED_MEMORY = 10 * MTU,
	ROOM = WIRE_MAX_PAYLOAD + MTU
};

static void on_place(struct qp *qp, uint32_t place)
{
	(void)qp, (void)place;
}

static void on_completion(struct qp *qp, uint32_t place, enum ibv_wc_status status)
{
	(void)qp, (void)place, (void)status;
}

static void on_failure(struct qp *qp, const struct recv_wqe *wqe, enum ibv_wc_status status)
{
	(void)qp, (void)wqe, (void)status;
}

static void on_qp(struct qp *qp)
{
	(void)qp;
}

static void on_denial(const struct qp *qp, struct remote_range range, uint32_t access)
{
	(void)qp, (void)range, (void)access;
}

static const struct observer bystander = { .posted = on_place,
					   .completed = on_completion,
					   .receive_failed = on_failure,
					   .found_no_receive = on_qp,
					   .denied = on_denial };

static bool one_in(struct wire *wire, uint32_t count)
{
	return rng_below(&wire->rng, count) == 0;
}

/* What would end the connection waits until the game has had some traffic. */
static bool goes_wrong(struct wire *wire, uint32_t count)
{
	return wire->a.link.sent + wire->b.link.sent > CALM_TRAINS && one_in(wire, count);
}

/* One to three entries of `length` bytes in all. Seldom, one has a bad key or runs past the end. */
static size_t pick_entries(struct end *end, uint32_t length, struct ibv_sge sges[MAX_SGES])
{
	struct wire *wire = end->wire;
	size_t count = one_in(wire, 6) ? 1 + rng_below(&wire->rng, MAX_SGES) : 1;

	for (size_t i = 0; i < count; i++) {
		uint32_t part = i + 1 < count ? rng_below(&wire->rng, length + 1) : length;

		sges[i] = (struct ibv_sge){ rng_below(&wire->rng, USED_MEMORY - ROOM), part,
					    end->mr->key ^ goes_wrong(wire, 150) };
		if (goes_wrong(wire, 150))
			sges[i].addr = MEMORY_SIZE - part + 1;
		length -= part;
	}
	return count;
}

static void post_request(struct end *end)
{
	static const enum ibv_wr_opcode others[] = { IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ };
	static const uint32_t lengths[] = { 0, 1, 8, 16, 17, 32, 33, MTU, MTU + 1, ROOM };
	struct wire *wire = end->wire;
	enum ibv_wr_opcode opcode =
		one_in(wire, 5) ? others[rng_below(&wire->rng, ARRAY_SIZE(others))] : IBV_WR_SEND;
	uint32_t length = lengths[rng_below(&wire->rng, ARRAY_SIZE(lengths))];
	struct ibv_sge sges[MAX_SGES];

	if (!send_queue_has_room(&end->qp->sq, 1))
		return;

	struct send_wqe *wqe = build_send(end, opcode, 0, rng_below(&wire->rng, MTU), 0);

	wqe->wr_id = wqe->immediate = rng_below(&wire->rng, UINT32_MAX);
	wqe->flags = one_in(wire, 3) ? rng_below(&wire->rng, SEND_FLAGS + 1) : 0;
	if (length <= MAX_INLINE && !send_wqe_fetches(wqe) && one_in(wire, 3))
		assert_int_equal(send_wqe_add_inline(end->qp, wqe,
						     end->memory + rng_below(&wire->rng, MTU),
						     length),
				 0);
	else
		assert_int_equal(
			send_wqe_set_sges(end->qp, wqe, sges, pick_entries(end, length, sges)), 0);
	if (goes_wrong(wire, 150))
		wqe->status = IBV_WC_LOC_LEN_ERR;
	send_queue_commit(end->qp);
	/* Or else it is part of a chain. */
	if (!one_in(wire, 4))
		requester_run(end->qp);
}

static void post_receive(struct end *end)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .wr_id = rng_next(&end->wire->rng), .sg_list = sges };

	wr.num_sge = (int)pick_entries(end, goes_wrong(end->wire, 50) ? 16 : ROOM, sges);
	if (end->qp->own_rq.count < QUEUE_DEPTH)
		assert_int_equal(qp_post_recv(end->qp, &wr), 0);
}

static void pass_packet(struct end *from, struct end *to)
{
	if (!from->in_flight)
		return;

	struct packet packet = wire_take(from);

	if (goes_wrong(from->wire, 75))
		packet.train.mtu = IBV_MTU_256;
	if (packet.train.op == TRAIN_SEND && goes_wrong(from->wire, 75))
		packet.train.flags |= TRAIN_INVALIDATE;
	if (packet.train.op == TRAIN_WRITE && !(packet.train.flags & TRAIN_FIRST) &&
	    goes_wrong(from->wire, 4)) {
		packet.train.op = TRAIN_SEND;
		packet.train.flags = TRAIN_ONLY;
	}
	if (!one_in(from->wire, 30))
		wire_deliver(to, &packet);
	if (one_in(from->wire, 30))
		wire_deliver(to, &packet);
}

static void pause_or_resume(struct qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state =
					    qp->state == IBV_QPS_RTS ? IBV_QPS_SQD : IBV_QPS_RTS };

	if (qp_can_send(qp) && !qp->requester.draining)
		assert_int_equal(qp_modify(qp, &attr, IBV_QP_STATE), 0);
}

static void move(struct wire *wire)
{
	struct end *end = one_in(wire, 2) ? &wire->a : &wire->b;
	uint32_t choice = rng_below(&wire->rng, 100);

	if (choice < 14)
		post_request(end);
	else if (choice < 34)
		post_receive(end);
	else if (choice < 90)
		pass_packet(end, end == &wire->a ? &wire->b : &wire->a);
	else if (choice < 96)
		hca_send_owed_acks(&end->hca);
	else if (choice < 99 && !end->in_flight)
		wire_next_timer(wire);
	else if (choice == 99 || end->qp->state == IBV_QPS_SQD)
		pause_or_resume(end->qp);
}

#define assert_same(field) assert_int_equal(one->field, other->field)
/* cmocka's own comparison is too slow for these. */
#define assert_same_bytes(field, size) assert_int_equal(memcmp(one->field, other->field, size), 0)
#define assert_same_up_to(part, type, member)                                                      \
	assert_memory_equal(&one->part, &other->part, offsetof(type, member))

static void compare_qps(const struct qp *one, const struct qp *other)
{
	assert_same(state);
	assert_same_up_to(requester, struct requester, timer);
	assert_same(requester.timer.running);
	assert_same_up_to(responder, struct responder, in_owing);
	assert_same(sq.oldest);
	assert_same(sq.started);
	assert_same(own_rq.count);
	assert_same(gate->expected_psn);
}

static void compare_ends(struct end *one, struct end *other)
{
	compare_qps(one->qp, other->qp);
	assert_same(events);
	assert_same_bytes(memory, USED_MEMORY);
	assert_memory_equal(hca_counters(&one->hca), hca_counters(&other->hca),
			    sizeof(struct transport_counters));
	assert_same(in_flight);
	for (unsigned i = 0; i < one->in_flight; i++) {
		assert_same_up_to(sent[i].train, struct train, remote);
		assert_same_bytes(sent[i].payload, one->sent[i].train.length);
	}
	assert_same(cq->count);
	assert_same(cq->has_solicited);
	for (struct ibv_wc ours, theirs; cq_poll(one->cq, 1, &ours);) {
		assert_int_equal(cq_poll(other->cq, 1, &theirs), 1);
		assert_memory_equal(&ours, &theirs, offsetof(struct ibv_wc, pkey_index));
	}
}

static struct wire *begin_game(uint64_t seed, const struct observer *observer)
{
	struct wire *wire = wire_create(seed, PSN_MASK - seed % 64);

	wire->a.hca.observer = wire->b.hca.observer = observer;
	for (size_t i = 0; i < USED_MEMORY; i++)
		wire->a.memory[i] = wire->b.memory[USED_MEMORY - 1 - i] = rng_next(&wire->rng);
	return wire;
}

static void a_game_is_the_same_without_shortcuts(void **state)
{
	uint64_t built = 0, sent = 0;

	(void)state;
	for (uint64_t seed = 1; seed <= GAMES; seed++) {
		struct wire *quick = begin_game(seed, NULL), *plain = begin_game(seed, &bystander);

		for (int i = 0; i < MOVES; i++) {
			move(quick);
			move(plain);
			compare_ends(&quick->a, &plain->a);
			compare_ends(&quick->b, &plain->b);
		}
		assert_int_equal(plain->a.built, 0);
		built += quick->a.built;
		sent += hca_counters(&quick->a.hca)->sent_messages;
		wire_destroy(quick);
		wire_destroy(plain);
	}
	/* The games are worth playing. */
	assert_true(built >= GAMES && sent >= 10 * GAMES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_game_is_the_same_without_shortcuts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
