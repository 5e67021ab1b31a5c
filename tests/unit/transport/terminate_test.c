/* What ends an RDMAP stream: a peer's bad FPDUs, bad requests, and keys that go in mid-message. */
#include <stdlib.h>

#include "pipe.h"

enum { FILL = 0xee, REGION_START = 4096, REGION_SIZE = 32768, NO_EVENT = -1 };

/* The victim is `b`. It has a region for each use, all over the same part of its memory. */
struct scene {
	struct pipe *pipe;
	struct end *victim;
	struct pd *other_pd;
	struct mr *open, *closed, *foreign;
	struct fpdu_framing framing;
};

static struct mr *add_region(struct pd *pd, const struct end *end, uint32_t access)
{
	struct region region = { (uintptr_t)end->memory + REGION_START, REGION_SIZE, REGION_START,
				 IBV_ACCESS_LOCAL_WRITE | access };
	struct mr *mr;

	assert_int_equal(mr_create(pd, &region, &mr), 0);
	return mr;
}

static struct scene scene_open(uint64_t seed, bool crc, size_t most_read)
{
	struct scene scene = { .pipe = pipe_create(seed), .framing.crc = crc };
	struct end *victim = scene.victim = scene.pipe->b.end;

	pipe_start(scene.pipe, (struct mpa_terms){ .crc = crc }, LOOPBACK_MSS);
	scene.pipe->b.most_read = most_read;
	assert_int_equal(pd_create(&victim->hca, &scene.other_pd), 0);
	scene.open = add_region(victim->pd, victim, ACCESS_REMOTE);
	scene.closed = add_region(victim->pd, victim, 0);
	scene.foreign = add_region(scene.other_pd, victim, ACCESS_REMOTE);
	return scene;
}

static void scene_close(const struct scene *scene)
{
	assert_true(!scene->open || mr_destroy(scene->open) == 0);
	assert_int_equal(mr_destroy(scene->closed), 0);
	assert_int_equal(mr_destroy(scene->foreign), 0);
	assert_int_equal(pd_destroy(scene->other_pd), 0);
	pipe_destroy(scene->pipe);
}

static void expect_untouched(const struct end *end, size_t start, size_t stop)
{
	static const uint8_t zeroes[MEMORY_SIZE];

	assert_int_equal(memcmp(end->memory + start, zeroes, stop - start), 0);
}

/* Writes an FPDU in `a`'s name: a header, perhaps a Read Request, and `more` bytes of filling. */
static uint8_t *inject(struct scene *scene, const struct ddp_header *header,
		       const struct rdmap_read_request *request, int more)
{
	struct pipe_end *from = &scene->pipe->a;
	uint8_t *fpdu = from->sent + from->sent_size, *start = fpdu + FPDU_LENGTH_SIZE;
	struct writer writer = writer_over(start, UINT16_MAX);

	ddp_header_encode(&writer, header);
	if (request)
		rdmap_read_request_encode(&writer, request);
	memset(writer.next, FILL, MAX_OF(more, 0));
	from->sent_size += fpdu_seal(&scene->framing, fpdu, (uint32_t)(writer.next - start + more));
	return fpdu;
}

/* The victim must have sent this Terminate, and nothing else but `skipped` bytes before it. */
static struct terminate expect_terminate(const struct scene *scene, unsigned cause, size_t skipped)
{
	struct pipe_end *victim = &scene->pipe->b;
	struct fpdu_framing framing = scene->framing;
	struct ddp_header header;
	struct terminate terminate;

	while (pipe_step(victim))
		;
	assert_int_equal(victim->ending, STREAM_END_TERMINATING);
	assert_int_equal(victim->cause, cause);
	assert_int_equal(scene->victim->qp->state, IBV_QPS_ERR);

	struct reader reader = reader_over(victim->sent + skipped, victim->sent_size - skipped);

	assert_int_equal(fpdu_size(&framing, reader.next), reader.left);
	assert_int_equal(fpdu_open(&framing, victim->sent + skipped, reader.left), TERMINATE_NONE);
	reader.left = read_be16(&reader);
	ddp_header_decode(&reader, &header);
	terminate_decode(&reader, &terminate);
	assert_true(header.opcode == 7 && header.queue == 2 && header.msn == 1 && header.last);
	assert_false(reader.overrun || reader.left);
	assert_int_equal(terminate.cause, cause);
	return terminate;
}

static void expect_event(const struct end *end, int event)
{
	assert_int_equal(end->events, event != NO_EVENT);
	if (event != NO_EVENT)
		assert_int_equal(end->last_event, event);
}

enum key { OPEN, CLOSED, FOREIGN, UNKNOWN };

/* A good FPDU of that opcode, but for what the row sets. */
struct offence {
	const char *name;
	unsigned opcode;
	unsigned cause; /* layer, type and code, from the RFCs */
	int event;
	enum key key;
	int64_t shift; /* of the offset */
	int length;    /* of the payload; for a Read Request, beyond its 28 bytes */
	uint32_t read_size;
	uint8_t msn_skip, queue_skip, ddp_skip, rdmap_skip;
	bool other_model, not_last, no_receive;
	uint8_t received; /* the receive's status, if it is not flushed */
};

#define ACCESS IBV_EVENT_QP_ACCESS_ERR
#define REQUEST IBV_EVENT_QP_REQ_ERR
#define TO_THE_TOP (-REGION_START - 4)

static const struct offence offences[] = {
	{ "write, unknown STag", RDMAP_WRITE, 0x1100, ACCESS, .key = UNKNOWN, .length = 8 },
	{ "write, before the region", RDMAP_WRITE, 0x1101, ACCESS, .shift = -1, .length = 8 },
	{ "write, one byte too long", RDMAP_WRITE, 0x1101, ACCESS, .length = REGION_SIZE + 1 },
	{ "write, other domain", RDMAP_WRITE, 0x1102, ACCESS, .key = FOREIGN, .length = 8 },
	{ "write, wrapping", RDMAP_WRITE, 0x1103, ACCESS, .shift = TO_THE_TOP, .length = 8 },
	{ "write, no right", RDMAP_WRITE, 0x0102, ACCESS, .key = CLOSED, .length = 8 },
	{ "write, DDP version", RDMAP_WRITE, 0x1104, ACCESS, .ddp_skip = 1, .length = 8 },
	{ "write, untagged", RDMAP_WRITE, 0x0206, REQUEST, .other_model = true, .length = 99 },
	{ "write, half a header", RDMAP_WRITE, 0x2003, IBV_EVENT_QP_FATAL, .length = -7 },
	{ "read, unknown STag", RDMAP_READ_REQUEST, 0x0100, ACCESS, .key = UNKNOWN,
	  .read_size = 8 },
	{ "read, too long", RDMAP_READ_REQUEST, 0x0101, ACCESS, .read_size = REGION_SIZE + 1 },
	{ "read, no right", RDMAP_READ_REQUEST, 0x0102, ACCESS, .key = CLOSED, .read_size = 8 },
	{ "read, other domain", RDMAP_READ_REQUEST, 0x0103, ACCESS, .key = FOREIGN,
	  .read_size = 8 },
	{ "read, wrapping", RDMAP_READ_REQUEST, 0x0104, ACCESS, .shift = TO_THE_TOP,
	  .read_size = 8 },
	{ "read, MSN", RDMAP_READ_REQUEST, 0x1203, REQUEST, .msn_skip = 1 },
	{ "read, with a payload", RDMAP_READ_REQUEST, 0x1205, REQUEST, .length = 9000 },
	{ "read, cut short", RDMAP_READ_REQUEST, 0x02ff, REQUEST, .length = -1 },
	{ "read, in two segments", RDMAP_READ_REQUEST, 0x02ff, REQUEST, .not_last = true },
	{ "response, unasked", RDMAP_READ_RESPONSE, 0x0206, REQUEST, .length = 8 },
	{ "send, queue 1", RDMAP_SEND, 0x1201, REQUEST, .queue_skip = 1 },
	{ "send, queue 3", RDMAP_SEND, 0x1201, REQUEST, .queue_skip = 3 },
	{ "send, no receive", RDMAP_SEND, 0x1202, REQUEST, .no_receive = true, .length = 8 },
	{ "send, MSN", RDMAP_SEND, 0x1203, REQUEST, .msn_skip = 1, .length = 8 },
	{ "send, offset", RDMAP_SEND, 0x1204, REQUEST, .shift = 4, .length = 8 },
	{ "send, too long", RDMAP_SEND, 0x1205, NO_EVENT, .length = 101,
	  .received = IBV_WC_LOC_LEN_ERR },
	{ "send, DDP version", RDMAP_SEND, 0x1206, REQUEST, .ddp_skip = 1 },
	{ "send, RDMAP version", RDMAP_SEND, 0x0205, REQUEST, .rdmap_skip = 1 },
	{ "send, tagged", RDMAP_SEND, 0x0206, REQUEST, .other_model = true, .length = 99 },
	{ "send, no header", RDMAP_SEND, 0x2003, IBV_EVENT_QP_FATAL, .length = -DDP_UNTAGGED_SIZE },
	{ "send, invalidating a region", RDMAP_SEND_INVALIDATE, 0x0109, ACCESS, .key = OPEN },
	{ "immediate data", 8, 0x0206, REQUEST, .length = 8 },
	{ "atomic", 10, 0x0206, REQUEST, .queue_skip = 1, .length = 52 },
};

static void commit_offence(struct scene *scene, const struct offence *offence)
{
	const uint32_t keys[] = { scene->open->key, scene->closed->key, scene->foreign->key,
				  scene->open->key ^ 1 };
	struct rdmap_read_request request = { .source_stag = keys[offence->key],
					      .source_offset = REGION_START + offence->shift,
					      .size = offence->read_size };
	struct ddp_header header = ddp_header_for(offence->opcode);
	bool reads = offence->opcode == RDMAP_READ_REQUEST;

	header.tagged ^= offence->other_model;
	header.last ^= offence->not_last;
	header.ddp_version += offence->ddp_skip;
	header.rdmap_version += offence->rdmap_skip;
	header.queue += offence->queue_skip;
	header.msn = 1U + offence->msn_skip;
	header.stag = reads ? 0 : keys[offence->key];
	header.offset = reads ? 0 : (header.tagged ? REGION_START : 0) + offence->shift;
	inject(scene, &header, reads ? &request : NULL, offence->length);
}

static void try_offence(const struct offence *offence, bool crc, size_t most_read)
{
	struct scene scene = scene_open(1, crc, most_read);

	if (!offence->no_receive)
		post_recv(scene.victim, REGION_START, 100);
	commit_offence(&scene, offence);
	/* Nothing after it may take effect. */
	commit_offence(&scene, &(struct offence){ .opcode = RDMAP_WRITE, .length = 8 });

	struct terminate terminate = expect_terminate(&scene, offence->cause, 0);

	assert_int_equal(terminate.has_segment, terminate_layer(terminate.cause) != 2);
	if (terminate.has_segment)
		assert_int_equal(terminate.segment.opcode, offence->opcode);
	assert_int_equal(terminate.request.size, offence->read_size);
	expect_event(scene.victim, offence->event);
	if (!offence->no_receive)
		expect_completion(scene.victim,
				  offence->received ? offence->received : IBV_WC_WR_FLUSH_ERR);
	expect_untouched(scene.victim, 0, MEMORY_SIZE);
	scene_close(&scene);
}

static void an_offence_gets_its_terminate_and_writes_nothing(void **state)
{
	for (int crc = 0; crc <= 1; crc++) {
		try_offence(*state, crc, 0);
		try_offence(*state, crc, 40);
	}
}

static void nothing_of_an_fpdu_with_a_bad_crc_is_placed(void **state)
{
	(void)state;
	for (size_t most_read = 0; most_read <= 9000; most_read += 9000) {
		struct scene scene = scene_open(1, true, most_read);
		struct ddp_header header = ddp_header_for(RDMAP_WRITE);

		header.stag = scene.open->key;
		header.offset = REGION_START;
		inject(&scene, &header, NULL, REGION_SIZE)[REGION_SIZE] ^= 1;
		expect_terminate(&scene, 0x2002, 0);
		expect_event(scene.victim, IBV_EVENT_QP_FATAL);
		expect_untouched(scene.victim, 0, MEMORY_SIZE);
		scene_close(&scene);
	}
}

static void one_read_more_than_the_ird_is_refused(void **state)
{
	struct scene scene = scene_open(1, false, 0);
	struct ddp_header header = ddp_header_for(RDMAP_READ_REQUEST);

	(void)state;
	for (header.msn = 1; header.msn <= PIPE_DEPTH + 1; header.msn++)
		inject(&scene, &header, &(struct rdmap_read_request){ 0 }, 0);
	assert_int_equal(expect_terminate(&scene, 0x1202, 0).segment.msn, PIPE_DEPTH + 1);
	scene_close(&scene);
}

static void a_response_goes_only_where_the_read_asked(void **state)
{
	static const struct {
		uint32_t stag_flip, shift;
		int length;
		unsigned cause;
	} responses[] = { { 1, 0, 100, 0x1100 },
			  { 0, 1, 100, 0x1101 },
			  { 0, 0, 101, 0x1101 },
			  { 0, 0, 99, 0x1101 } };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(responses); i++) {
		struct scene scene = scene_open(1, false, 0);
		struct ddp_header header = ddp_header_for(RDMAP_READ_RESPONSE);

		post_send(scene.victim, IBV_WR_RDMA_READ, 1000, 0, 100);
		header.stag = scene.victim->mr->key ^ responses[i].stag_flip;
		header.offset = 1000 + responses[i].shift;
		inject(&scene, &header, NULL, responses[i].length);
		expect_terminate(&scene, responses[i].cause, scene.pipe->b.sent_size);
		expect_completion(scene.victim, IBV_WC_WR_FLUSH_ERR);
		expect_untouched(scene.victim, 0, MEMORY_SIZE);
		scene_close(&scene);
	}
}

static void revoke_open_region(struct scene *scene)
{
	assert_int_equal(mr_destroy(scene->open), 0);
	scene->open = NULL;
}

static void a_write_stops_where_its_key_is_revoked(void **state)
{
	struct scene scene = scene_open(1, false, 0);
	struct end *writer = scene.pipe->a.end;

	(void)state;
	memset(writer->memory, FILL, REGION_SIZE);
	scene.pipe->a.room = 1000;
	build_send(writer, IBV_WR_RDMA_WRITE, 0, REGION_START, REGION_SIZE)->remote.rkey =
		scene.open->key;
	post_built(writer);
	pipe_step(&scene.pipe->b);
	assert_int_equal(scene.victim->memory[REGION_START], FILL);
	revoke_open_region(&scene);
	scene.pipe->a.room = PIPE_SIZE;
	pipe_step(&scene.pipe->a);
	expect_terminate(&scene, 0x1100, 0);
	expect_untouched(scene.victim, REGION_START + 1000, MEMORY_SIZE);
	scene_close(&scene);
}

static void a_read_that_waits_is_refused_once_its_key_is_revoked(void **state)
{
	struct scene scene = scene_open(1, false, 0);
	struct end *reader = scene.pipe->a.end;

	(void)state;
	scene.pipe->b.room = 0;
	build_send(reader, IBV_WR_RDMA_READ, 0, REGION_START, 100)->remote.rkey = scene.open->key;
	post_built(reader);
	pipe_step(&scene.pipe->b);
	revoke_open_region(&scene);
	scene.pipe->b.room = PIPE_SIZE;
	assert_int_equal(expect_terminate(&scene, 0x0100, 0).segment.msn, 1);
	pipe_run(scene.pipe);
	assert_int_equal(scene.pipe->a.ending, STREAM_END_TERMINATED);
	expect_completion(reader, IBV_WC_WR_FLUSH_ERR);
	expect_event(reader, IBV_EVENT_QP_FATAL);
	scene_close(&scene);
}

static void a_terminate_follows_the_fpdu_that_was_under_way(void **state)
{
	enum { FPDU_SIZE = 2 + 14 + 5000 + 4 };
	struct scene scene = scene_open(1, true, 0);

	(void)state;
	scene.pipe->b.room = 1000;
	post_send(scene.victim, IBV_WR_RDMA_WRITE, 0, 0, 5000);
	scene.pipe->b.room = PIPE_SIZE;
	commit_offence(&scene, &(struct offence){ .opcode = RDMAP_SEND });
	expect_terminate(&scene, 0x1202, FPDU_SIZE);
	scene_close(&scene);
}

static void a_bad_request_fails_after_those_before_it(void **state)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint32_t key_flip;
		uint8_t sges;
		enum ibv_wc_status status;
	} requests[] = { { IBV_WR_SEND, 1, 1, IBV_WC_LOC_PROT_ERR },
			 { IBV_WR_RDMA_READ, 1, 1, IBV_WC_LOC_PROT_ERR },
			 { IBV_WR_RDMA_READ, 0, 2, IBV_WC_LOC_QP_OP_ERR },
			 { IBV_WR_LOCAL_INV, 0, 0, IBV_WC_MW_BIND_ERR } };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		struct pipe *pipe = pipe_open(ETHERNET_MSS);
		struct end *a = pipe->a.end;
		struct ibv_sge sge = { 0, 8, a->mr->key ^ requests[i].key_flip },
			       sges[] = { sge, sge };

		post_send(a, IBV_WR_RDMA_READ, 0, 0, 8);
		assert_int_equal(send_wqe_set_sges(a->qp,
						   build_send(a, requests[i].opcode, 0, 0, 0), sges,
						   requests[i].sges),
				 0);
		post_built(a);
		post_send(a, IBV_WR_RDMA_WRITE, 0, 0, 8);
		pipe_run(pipe);
		expect_completion(a, IBV_WC_SUCCESS);
		expect_completion(a, requests[i].status);
		expect_completion(a, IBV_WC_WR_FLUSH_ERR);
		expect_event(a, NO_EVENT);
		assert_int_equal(pipe->b.ending, STREAM_END_TERMINATED);
		assert_int_equal(pipe->b.cause, TERMINATE_LOCAL);
		pipe_destroy(pipe);
	}
}

static void a_receive_with_a_bad_key_fails(void **state)
{
	struct scene scene = scene_open(1, false, 0);
	struct ibv_sge sge = { REGION_START, 100, scene.foreign->key };

	(void)state;
	assert_int_equal(qp_post_recv(scene.victim->qp,
				      &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 }),
			 0);
	commit_offence(&scene, &(struct offence){ .opcode = RDMAP_SEND, .length = 8 });
	expect_terminate(&scene, 0x1000, 0);
	expect_completion(scene.victim, IBV_WC_LOC_PROT_ERR);
	expect_untouched(scene.victim, 0, MEMORY_SIZE);
	scene_close(&scene);
}

static void a_terminate_is_never_answered(void **state)
{
	struct scene scene = scene_open(1, false, 0);

	(void)state;
	commit_offence(&scene,
		       &(struct offence){ .opcode = RDMAP_TERMINATE, .length = 1, .msn_skip = 9 });
	pipe_step(&scene.pipe->b);
	assert_int_equal(scene.pipe->b.ending, STREAM_END_TERMINATED);
	assert_int_equal(scene.pipe->b.sent_size, 0);
	scene_close(&scene);
}

static void damaged_traffic_writes_nothing_outside_the_region(void **state)
{
	static const uint8_t opcodes[] = { RDMAP_WRITE, RDMAP_SEND, RDMAP_READ_REQUEST,
					   RDMAP_WRITE };

	(void)state;
	for (uint64_t seed = 0; seed < 1000; seed++) {
		struct scene scene = scene_open(seed, false, seed % 3 * 3000);
		struct pipe_end *from = &scene.pipe->a;
		struct rng *rng = &scene.pipe->wire->rng;

		post_recv(scene.victim, REGION_START, REGION_SIZE);
		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
			uint8_t *fpdu = from->sent + from->sent_size;
			uint32_t length =
				opcodes[i] == RDMAP_READ_REQUEST ? 0 : rng_below(rng, REGION_SIZE);

			commit_offence(&scene, &(struct offence){ .opcode = opcodes[i],
								  .length = (int)length });
			if (rng_below(rng, 2))
				fpdu[rng_below(rng, STREAM_HEAD_SIZE)] ^= 1 << rng_below(rng, 8);
		}
		while (pipe_step(&scene.pipe->b))
			;
		expect_untouched(scene.victim, 0, REGION_START);
		expect_untouched(scene.victim, REGION_START + REGION_SIZE, MEMORY_SIZE);
		scene_close(&scene);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_of_an_fpdu_with_a_bad_crc_is_placed),
		cmocka_unit_test(one_read_more_than_the_ird_is_refused),
		cmocka_unit_test(a_response_goes_only_where_the_read_asked),
		cmocka_unit_test(a_write_stops_where_its_key_is_revoked),
		cmocka_unit_test(a_read_that_waits_is_refused_once_its_key_is_revoked),
		cmocka_unit_test(a_terminate_follows_the_fpdu_that_was_under_way),
		cmocka_unit_test(a_bad_request_fails_after_those_before_it),
		cmocka_unit_test(a_receive_with_a_bad_key_fails),
		cmocka_unit_test(a_terminate_is_never_answered),
		cmocka_unit_test(damaged_traffic_writes_nothing_outside_the_region),
	};
	struct CMUnitTest table[ARRAY_SIZE(offences)];

	for (size_t i = 0; i < ARRAY_SIZE(offences); i++)
		table[i] = (struct CMUnitTest){
			.name = offences[i].name,
			.test_func = an_offence_gets_its_terminate_and_writes_nothing,
			.initial_state = (void *)&offences[i]
		};
	return cmocka_run_group_tests(table, NULL, NULL) +
	       cmocka_run_group_tests(tests, NULL, NULL);
}
