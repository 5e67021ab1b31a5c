/* Each verdict about iWARP, and reassembly, from streams made for it. */
#include "base/rng.h"
#include "scene.h"
#include "wire/fpdu.h"
#include "wire/mpa_frame.h"
#include "wire/tcp_frame.h"

static struct stream {
	uint32_t sequence;
	struct fpdu_framing framing;
	uint8_t pending[1 << 20];
	size_t pending_size;
} streams[2];

static struct rng rng = { 1 };

static void segment(enum host from, uint8_t flags, const void *bytes, size_t size)
{
	static const uint16_t ports[] = { [A] = 40000, [B] = 443 };
	static uint8_t frame[1 << 16];
	const struct tcp_segment header = { address_of(from),
					    address_of(!from),
					    ports[from],
					    ports[!from],
					    streams[from].sequence,
					    streams[!from].sequence,
					    flags,
					    bytes,
					    size };

	tape_add(&scene, CARGO_IP, frame, tcp_frame_encode(&header, frame));
	streams[from].sequence += size + !!(flags & (TCP_IS_SYN | TCP_IS_FIN));
}

static void signal_by(enum host from, uint8_t flags)
{
	segment(from, flags, "", 0);
}

static void flush(enum host from, size_t most)
{
	struct stream *stream = &streams[from];

	for (size_t at = 0; at < stream->pending_size; at += most)
		segment(from, TCP_IS_ACK, stream->pending + at,
			MIN_OF(most, stream->pending_size - at));
	stream->pending_size = 0;
}

static void dial(void)
{
	/* The sequence numbers soon wrap. */
	streams[A].sequence = UINT32_MAX - 2000;
	streams[B].sequence = 7;
	signal_by(A, TCP_IS_SYN);
	signal_by(B, TCP_IS_SYN | TCP_IS_ACK);
}

static void send_frame(enum host from, struct mpa_frame frame, size_t most)
{
	frame.revision = 1;
	streams[!from].framing = (struct fpdu_framing){ frame.crc, frame.markers, 0 };
	streams[from].pending_size = mpa_frame_encode(&frame, streams[from].pending);
	flush(from, most);
}

static void ask(void)
{
	dial();
	send_frame(A, (struct mpa_frame){ .kind = MPA_REQ }, 1460);
}

static void establish(bool crc, bool markers, size_t most)
{
	dial();
	send_frame(A, (struct mpa_frame){ .kind = MPA_REQ, .crc = crc, .markers = markers }, most);
	send_frame(B, (struct mpa_frame){ .kind = MPA_REP, .crc = crc, .markers = markers }, most);
}

/* With random bytes for a payload, unless there is one. */
static void queue(enum host from, struct ddp_header header, const void *payload, size_t size)
{
	struct stream *stream = &streams[from];
	uint8_t *fpdu = stream->pending + stream->pending_size;
	struct writer writer = writer_over(fpdu + FPDU_LENGTH_SIZE, FPDU_MAX_SIZE);

	ddp_header_encode(&writer, &header);
	for (size_t i = 0; i < size; i++)
		write_u8(&writer,
			 payload ? ((const uint8_t *)payload)[i] : (uint8_t)rng_next(&rng));
	stream->pending_size += fpdu_seal(&stream->framing, fpdu, ddp_header_size(&header) + size);
}

/* 20 sends and 20 writes, of 19500 bytes in all. */
static void queue_mixture(enum host from)
{
	for (size_t i = 0; i < 40; i++)
		queue(from, ddp_header_for(i % 2 ? RDMAP_WRITE : RDMAP_SEND), NULL, 25 * i);
}

#define MIXTURE "client: 20 sends, 20 writes (19500 bytes)"

static void hang_up(void)
{
	signal_by(A, TCP_IS_FIN | TCP_IS_ACK);
	signal_by(B, TCP_IS_FIN | TCP_IS_ACK);
}

SCENE(fpdus_are_found_however_tcp_cuts_them)
{
	static const size_t sizes[] = { 1, 7, 509, 1460, 30000 };

	for (size_t i = 0; i < 4 * ARRAY_SIZE(sizes); i++) {
		establish(i & 1, i & 2, sizes[i / 4]);
		queue_mixture(A);
		flush(A, sizes[i / 4]);
		hang_up();
		expect("closed:disconnected", MIXTURE);
	}
}

SCENE(segments_are_put_in_order)
{
	establish(true, false, 1460);
	queue_mixture(A);
	flush(A, 1000);
	tape_swap(&scene, 6, 12);
	tape_swap(&scene, 8, 9);
	/* The same bytes again, cut differently. */
	streams[A].sequence -= 1500;
	segment(A, TCP_IS_ACK, streams[A].pending, 1500);
	hang_up();
	expect("closed:disconnected+retransmission", MIXTURE);
}

SCENE(it_finds_its_step_again_after_a_gap)
{
	for (int markers = 0; markers < 2; markers++) {
		establish(true, markers, 1460);
		for (int i = 0; i < 20; i++) {
			queue(A, ddp_header_for(RDMAP_SEND), NULL, 700);
			if (markers)
				flush(A, 1460);
		}
		flush(A, 1460);
		tape_remove(&scene, 7);
		queue(A, ddp_header_for(RDMAP_WRITE), NULL, 100);
		flush(A, 1460);
		hang_up();
		expect("closed:disconnected+gap", " sends, 1 write (");
	}
}

SCENE(a_capture_may_start_inside_an_fpdu)
{
	establish(false, false, 1460);
	for (int i = 0; i < 10; i++)
		queue(A, ddp_header_for(RDMAP_WRITE), NULL, 9000);
	flush(A, 1460);
	expect_in((struct form){ .skip = 6 }, "open:established",
		  "192.0.2.1: 7 writes (63000 bytes)");
}

SCENE(other_tcp_is_not_taken_for_iwarp)
{
	for (size_t skip = 0; skip < 4; skip += 3) {
		dial();
		for (size_t i = 0; i < sizeof streams[A].pending; i++)
			streams[A].pending[streams[A].pending_size++] = (uint8_t)rng_next(&rng);
		flush(A, 1460);
		hang_up();
		signal_by(A, TCP_IS_SYN);
		signal_by(B, TCP_IS_RST | TCP_IS_ACK);
		expect_in((struct form){ .skip = skip }, "", "0 of them RDMA");
	}
}

SCENE(a_terminate_tells_its_cause)
{
	struct terminate terminate = { TERMINATE_TAGGED_BOUNDS,	    true, false, 100,
				       ddp_header_for(RDMAP_WRITE), { 0 } };
	uint8_t bytes[TERMINATE_MAX_SIZE];
	struct writer writer = writer_over(bytes, sizeof bytes);

	terminate.segment.stag = 0x1a2b;
	terminate.segment.offset = 0x1000;
	terminate_encode(&writer, &terminate);
	establish(true, true, 1460);
	queue(B, ddp_header_for(RDMAP_TERMINATE), bytes, sizeof bytes - writer.left);
	flush(B, 1460);
	signal_by(B, TCP_IS_RST);
	assert_contains(rendered(explain_tape(&scene, (struct form){ 0 }), ""),
			"Terminate (packet 5): a write reaches outside");
	expect("failed:terminated",
	       "(layer 1, type 1, code 1). It refused a Write at 0x1000, STag 0x1a2b.");
}

SCENE(each_end_of_a_set_up_is_named)
{
	ask();
	signal_by(B, TCP_IS_FIN | TCP_IS_ACK);
	expect("refused:closed_before_reply", "The server closed the connection (packet 4)");
	ask();
	signal_by(A, TCP_IS_RST);
	expect("abandoned:gave_up", "The client reset the connection (packet 4)");
	ask();
	silence();
	expect("unanswered:mpa_req_unanswered", "never answered the MPA request (packet 3)");
	ask();
	segment(B, TCP_IS_ACK, "HTTP/1.1 400 <b>\r\n", 18);
	expect("failed:not_iwarp", "HTTP/1.1 400 &#60;b&#62;\\x0d\\x0a");
	for (int i = 0; i < 3; i++, later(1000)) {
		streams[A].sequence = 1;
		signal_by(A, TCP_IS_SYN);
	}
	expect("unanswered:syn_unanswered", "sent 3 times (packets 1, 2, 3)");
}

SCENE(mpa_may_follow_other_bytes_and_come_from_the_listener)
{
	dial();
	segment(A, TCP_IS_ACK, "login", 5);
	segment(B, TCP_IS_ACK, "welcome", 7);
	send_frame(B, (struct mpa_frame){ .kind = MPA_REQ }, 1460);
	send_frame(A, (struct mpa_frame){ .kind = MPA_REP }, 1460);
	queue_mixture(B);
	flush(B, 1460);
	expect("open:established", MIXTURE);
}

SCENE(troubles_in_a_stream_are_named)
{
	struct ddp_header first_part = ddp_header_for(RDMAP_SEND);

	establish(true, false, 1460);
	queue(A, ddp_header_for(RDMAP_SEND), NULL, 100);
	streams[A].pending[50] ^= 1;
	flush(A, 1460);
	signal_by(B, TCP_IS_RST);
	expect("failed:reset+damaged", "wrong CRC once (packet 5)");

	establish(false, false, 1460);
	first_part.last = false;
	queue(A, ddp_header_for(RDMAP_READ_REQUEST), NULL, RDMAP_READ_REQUEST_SIZE);
	queue(A, first_part, NULL, 100);
	flush(A, 1460);
	hang_up();
	expect("closed:disconnected+closed_in_message+read_unanswered", "no response to 1 Read");

	establish(false, false, 1460);
	segment(A, TCP_IS_ACK, "this is no FPDU, but text", 25);
	signal_by(B, TCP_IS_ACK);
	memset(scene.records[scene.count - 1].bytes + IPV4_SIZE + 14, 0, 2);
	expect("open:established+not_fpdu+zero_window", "The server closed its TCP window");
}

/* One send comes only after `count` others, each in a segment of its own. A write follows. */
static void overtake(size_t count, size_t size)
{
	establish(false, false, 1460);
	queue(A, ddp_header_for(RDMAP_SEND), NULL, size);

	size_t late = scene.count + 1;

	for (size_t i = 0; i <= count; i++)
		segment(A, TCP_IS_ACK, streams[A].pending, streams[A].pending_size);
	for (; late < scene.count; late++)
		tape_swap(&scene, late, late + 1);
	streams[A].pending_size = 0;
	queue(A, ddp_header_for(RDMAP_WRITE), NULL, 100);
	flush(A, 1460);
	hang_up();
}

SCENE(a_gap_is_given_up_behind_too_much)
{
	/* With its headers and what it costs to hold it, a segment takes just under 64 KiB. */
	enum { LARGE = 65448 };

	overtake(4096, 8);
	expect("closed:disconnected+retransmission", "client: 4097 sends, 1 write");
	overtake(4097, 8);
	expect("closed:disconnected+retransmission+gap", " sends, 1 write (");
	overtake(512, LARGE);
	expect("closed:disconnected+retransmission", "client: 513 sends, 1 write");
	overtake(513, LARGE);
	expect("closed:disconnected+retransmission+gap", " sends, 1 write (");
}

static void ask_after(size_t other_bytes)
{
	dial();
	memset(streams[A].pending, 'x', other_bytes);
	streams[A].pending_size = other_bytes;
	flush(A, 1460);
	send_frame(A, (struct mpa_frame){ .kind = MPA_REQ }, 1460);
	send_frame(B, (struct mpa_frame){ .kind = MPA_REP }, 1460);
}

SCENE(only_the_start_of_a_stream_is_searched)
{
	ask_after(512 << 10);
	expect("open:established", "1 connection");
	ask_after((512 << 10) + 1);
	hang_up();
	establish(false, false, 1460);
	expect("open:established", "4 of them RDMA");
}

SCENE(ports_may_be_used_again)
{
	for (int i = 0; i < 2; i++) {
		establish(false, false, 1460);
		hang_up();
	}
	signal_by(A, TCP_IS_SYN);
	signal_by(B, TCP_IS_RST | TCP_IS_ACK);
	expect("closed:disconnected closed:disconnected refused:no_listener", "3 connections");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fpdus_are_found_however_tcp_cuts_them),
		cmocka_unit_test(segments_are_put_in_order),
		cmocka_unit_test(it_finds_its_step_again_after_a_gap),
		cmocka_unit_test(a_capture_may_start_inside_an_fpdu),
		cmocka_unit_test(other_tcp_is_not_taken_for_iwarp),
		cmocka_unit_test(a_terminate_tells_its_cause),
		cmocka_unit_test(each_end_of_a_set_up_is_named),
		cmocka_unit_test(mpa_may_follow_other_bytes_and_come_from_the_listener),
		cmocka_unit_test(troubles_in_a_stream_are_named),
		cmocka_unit_test(a_gap_is_given_up_behind_too_much),
		cmocka_unit_test(only_the_start_of_a_stream_is_searched),
		cmocka_unit_test(ports_may_be_used_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
