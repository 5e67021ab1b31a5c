/* Setting the pair up and down, and the steps and expectations that tests are written in. */
#include "pair.h"

#include <endian.h>

enum { NEAR_PSN = 0x123456, FAR_PSN = 0xabcdef };

static uint64_t last_id;

/* A side's bytes all differ from its peer's in the top bit, so even one copied byte shows. */
void refill(struct side *side, size_t offset, size_t length)
{
	static uint64_t noise = 1;
	const uint64_t top_bits = UINT64_C(0x8080808080808080);

	for (size_t done = 0; done < length; done += sizeof(noise)) {
		noise ^= noise << 13;
		noise ^= noise >> 7;
		noise ^= noise << 17;

		uint64_t word = side == near ? noise | top_bits : noise & ~top_bits;

		if (length - done >= sizeof(word))
			memcpy(side->memory + offset + done, &word, sizeof(word));
		else
			memcpy(side->memory + offset + done, &word, length - done);
	}
	note_any_change(side, offset, length);
}

static void open_side(struct side *side)
{
	side->has_srq = false;
	side->init = (struct ibv_qp_init_attr){ .cap = { QUEUE_DEPTH, QUEUE_DEPTH, MAX_SGE, MAX_SGE,
							 MAX_INLINE } };
	side->attr = (struct ibv_qp_attr){
		.path_mtu = IBV_MTU_1024,
		.qkey = QKEY,
		.sq_psn = side == near ? NEAR_PSN : FAR_PSN,
		.rq_psn = side == near ? FAR_PSN : NEAR_PSN,
		.qp_access_flags = REMOTE_RIGHTS,
		.ah_attr = { .grh = { .sgid_index = GID_INDEX, .hop_limit = 64 },
			     .is_global = 1,
			     .port_num = PORT },
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12, /* 0.64 ms */
		.port_num = PORT,
		.timeout = 18, /* 1.07 s */
		.retry_cnt = 7,
		.rnr_retry = 7, /* for ever */
	};
	refill(side, 0, MEMORY_BYTES);
	side_open(side);
}

int open_pair(void **state)
{
	(void)state;
	open_side(near);
	open_side(far);
	near->attr.ah_attr.grh.dgid = far->gid;
	far->attr.ah_attr.grh.dgid = near->gid;
	near->attr.ah_attr.dlid = far->lid;
	far->attr.ah_attr.dlid = near->lid;
	return 0;
}

static bool has_leftovers(struct side *side)
{
	struct ibv_async_event event;
	struct ibv_wc wc;

	if (side_poll(side, side->send_cq, 0, &wc) || side_poll(side, side->recv_cq, 0, &wc))
		print_error("left over: completion %llu, %s\n", (unsigned long long)wc.wr_id,
			    ibv_wc_status_str(wc.status));
	else if (side_take_event(side, 0, &event))
		print_error("left over: event '%s'\n", ibv_event_type_str(event.event_type));
	else
		return false;
	return true;
}

int close_pair(void **state)
{
	bool leftovers = has_leftovers(near);

	(void)state;
	if (!far->has_ended) {
		leftovers |= has_leftovers(far);
		side_close(far);
	}
	side_close(near);
	check_memory();
	return leftovers ? -1 : 0;
}

void create_pair(enum ibv_qp_type type)
{
	near->init.qp_type = far->init.qp_type = type;
	side_create_qp(near);
	side_create_qp(far);
	near->attr.dest_qp_num = far->qpn;
	far->attr.dest_qp_num = near->qpn;
	if (type == IBV_QPT_UD) {
		side_create_ah(near);
		side_create_ah(far);
	}
}

void advance(struct side *side, enum ibv_qp_state goal)
{
	for (enum ibv_qp_state state = side_query(side).qp_state + 1; state <= goal; state++)
		assert_ok(side_modify(side, state, required_attributes(side->init.qp_type, state)));
}

void connect_pair(enum ibv_qp_type type)
{
	create_pair(type);
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_RTS);
}

void reconnect_pair(void)
{
	/* New PSNs, as any program needs: packets of the old connection may still be on their way.
	 */
	near->attr.sq_psn = far->attr.rq_psn = (near->attr.sq_psn + 0x10000) & PSN_MASK;
	far->attr.sq_psn = near->attr.rq_psn = (far->attr.sq_psn + 0x10000) & PSN_MASK;
	assert_ok(side_modify(near, IBV_QPS_RESET, 0));
	assert_ok(side_modify(far, IBV_QPS_RESET, 0));
	advance(near, IBV_QPS_RTS);
	advance(far, IBV_QPS_RTS);
}

struct ibv_sge piece(const struct side *side, size_t offset, size_t length)
{
	return (struct ibv_sge){ side->address + offset, length, side->whole.lkey };
}

void aim(struct work *work, uint64_t address, uint32_t rkey)
{
	if (work->wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	    work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		work->wr.wr.atomic.remote_addr = address;
		work->wr.wr.atomic.rkey = rkey;
	} else {
		work->wr.wr.rdma.remote_addr = address;
		work->wr.wr.rdma.rkey = rkey;
	}
}

struct work work_of(const struct side *side, enum ibv_wr_opcode opcode, size_t offset,
		    size_t length)
{
	const struct side *peer = peer_of(side);
	struct work work = {
		.wr = { .wr_id = ++last_id,
			.num_sge = length > 0,
			.opcode = opcode,
			.send_flags = IBV_SEND_SIGNALED },
		.sge = { piece(side, offset, length) },
	};

	if (side->init.qp_type == IBV_QPT_UD) {
		work.wr.wr.ud.ah = side->ah;
		work.wr.wr.ud.remote_qpn = peer->qpn;
		work.wr.wr.ud.remote_qkey = QKEY;
	} else {
		aim(&work, peer->address + offset, peer->whole.rkey);
	}
	if (opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		work.wr.imm_data = htobe32(IMMEDIATE);
	/* So that an atomic which should have been refused leaves a trace. */
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		work.wr.wr.atomic.compare_add = 1;
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		memcpy(&work.wr.wr.atomic.compare_add, peer->expected + offset, sizeof(uint64_t));
	return work;
}

struct receive receive_into(const struct side *side, size_t offset, size_t length)
{
	return (struct receive){ ++last_id, length > 0, { piece(side, offset, length) } };
}

void post(struct side *side, const struct work *work)
{
	assert_ok(side_post(side, work, 1));
}

uint64_t post_receive(struct side *side, size_t offset, size_t length)
{
	struct receive receive = receive_into(side, offset, length);

	assert_ok(side_post_receive(side, receive));
	return receive.id;
}

static const char *name_of(const struct side *side)
{
	return side == near ? "near" : "far";
}

struct ibv_wc expect_completion(struct side *side, struct ibv_cq *cq, uint64_t id,
				enum ibv_wc_status status)
{
	const char *queue = cq == side->recv_cq ? "receive" : "send";
	struct ibv_wc wc;

	if (!side_poll(side, cq, patience_ms(), &wc))
		fail_msg("%s %s: no completion, expected '%s'", name_of(side), queue,
			 ibv_wc_status_str(status));
	if (wc.status != status)
		fail_msg("%s %s: '%s', expected '%s'", name_of(side), queue,
			 ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	assert_int_equal(wc.wr_id, id);
	assert_int_equal(wc.qp_num, side->qpn);
	return wc;
}

void expect_done(struct side *side, const struct work *work)
{
	static const enum ibv_wc_opcode reported[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
		[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
	};
	struct ibv_wc wc = expect_completion(side, side->send_cq, work->wr.wr_id, IBV_WC_SUCCESS);
	uint32_t length = 0;

	assert_int_equal(wc.opcode, reported[work->wr.opcode]);
	for (int i = 0; i < work->wr.num_sge; i++)
		length += work->sge[i].length;
	if (wc.opcode == IBV_WC_RDMA_READ || wc.opcode == IBV_WC_COMP_SWAP ||
	    wc.opcode == IBV_WC_FETCH_ADD)
		assert_int_equal(wc.byte_len, length);
}

void expect_failed(struct side *side, const struct work *work, enum ibv_wc_status status)
{
	expect_completion(side, side->send_cq, work->wr.wr_id, status);
}

struct ibv_wc expect_received(struct side *side, uint64_t id, size_t length)
{
	struct ibv_wc wc = expect_completion(side, side->recv_cq, id, IBV_WC_SUCCESS);

	assert_true(wc.opcode & IBV_WC_RECV);
	assert_int_equal(wc.byte_len, length);
	return wc;
}

void expect_quiet(struct side *side, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (side_poll(side, cq, QUIET_MS, &wc))
		fail_msg("%s: a completion too many, '%s'", name_of(side),
			 ibv_wc_status_str(wc.status));
}

void expect_event(struct side *side, enum ibv_event_type type, const void *element)
{
	struct ibv_async_event event;

	if (!side_take_event(side, patience_ms(), &event))
		fail_msg("%s: no event, expected '%s'", name_of(side), ibv_event_type_str(type));
	assert_string_equal(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	assert_ptr_equal(event.element.qp, element);
}

void expect_state(struct side *side, enum ibv_qp_state state)
{
	assert_int_equal(side_query(side).qp_state, state);
}

void note_copy(struct side *to, size_t to_offset, const struct side *from, size_t from_offset,
	       size_t length)
{
	memcpy(to->expected + to_offset, from->expected + from_offset, length);
}

void note_any_change(struct side *side, size_t offset, size_t length)
{
	memcpy(side->expected + offset, side->memory + offset, length);
}

static void check_memory_of(const struct side *side)
{
	size_t at = 0;

	if (memcmp(side->memory, side->expected, MEMORY_BYTES) == 0)
		return;
	while (at < MEMORY_BYTES - 1 && side->memory[at] == side->expected[at])
		at++;
	fail_msg("%s: byte %zu is %#x, expected %#x", name_of(side), at, side->memory[at],
		 side->expected[at]);
}

void check_memory(void)
{
	check_memory_of(near);
	check_memory_of(far);
}

void perform(struct side *side, const struct work *work)
{
	post(side, work);
	expect_done(side, work);
}

/* An unreliable write completes before it lands, so a send follows it. */
static void await_unreliable_write(struct side *side)
{
	struct work marker = work_of(side, IBV_WR_SEND, 0, 0);
	uint64_t id = post_receive(peer_of(side), 0, 0);

	perform(side, &marker);
	expect_received(peer_of(side), id, 0);
}

void transfer(struct side *side, enum ibv_wr_opcode opcode, size_t offset, size_t length)
{
	const bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	const bool has_immediate =
		opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	const size_t header = side->init.qp_type == IBV_QPT_UD ? GRH_BYTES : 0;
	struct side *peer = peer_of(side), *sink = opcode == IBV_WR_RDMA_READ ? side : peer;
	struct work work = work_of(side, opcode, offset, length);
	uint64_t id = 0;

	refill(sink, offset, header + length);
	refill(peer_of(sink), offset, length);
	if (is_send || has_immediate)
		id = post_receive(peer, offset, is_send ? header + length : 0);
	perform(side, &work);
	if (id) {
		struct ibv_wc wc = expect_received(peer, id, header + length);

		assert_int_equal(wc.opcode, is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
		assert_int_equal(wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV),
				 has_immediate ? IBV_WC_WITH_IMM : 0);
		if (has_immediate)
			assert_int_equal(be32toh(wc.imm_data), IMMEDIATE);
	} else if (side->init.qp_type == IBV_QPT_UC) {
		await_unreliable_write(side);
	}
	note_any_change(sink, offset, header);
	note_copy(sink, offset + header, peer_of(sink), offset, length);
	check_memory();
}

/* A good write and a receive wait behind the bad request, and must be flushed without effect. */
static void expect_failure_and_flush(const struct work *work, enum ibv_wc_status status)
{
	struct work list[] = { *work, work_of(near, IBV_WR_RDMA_WRITE, MEMORY_BYTES - 8, 8) };
	uint64_t id = post_receive(near, 0, 8);

	/* Errors are reported whether or not the request asked for a completion. */
	list[0].wr.send_flags &= ~IBV_SEND_SIGNALED;
	assert_ok(side_post(near, list, ARRAY_SIZE(list)));
	expect_failed(near, &list[0], status);
	expect_failed(near, &list[1], IBV_WC_WR_FLUSH_ERR);
	expect_completion(near, near->recv_cq, id, IBV_WC_WR_FLUSH_ERR);
	expect_state(near, IBV_QPS_ERR);
}

void expect_refusal(const struct work *work, enum ibv_wc_status status, enum ibv_event_type event)
{
	uint64_t id = post_receive(far, 0, 8);

	expect_failure_and_flush(work, status);
	expect_event(far, event, far->qp);
	expect_completion(far, far->recv_cq, id, IBV_WC_WR_FLUSH_ERR);
	expect_state(far, IBV_QPS_ERR);
	check_memory();
}

void expect_local_failure(const struct work *work, enum ibv_wc_status status)
{
	expect_failure_and_flush(work, status);
	expect_state(far, IBV_QPS_RTS);
	check_memory();
}
