/* Each verdict about RoCE and InfiniBand, from packets made for it. */
#include "explain/captions.h"
#include "scene.h"
#include "wire/cm_ip.h"
#include "wire/cm_mad.h"
#include "wire/ip_header.h"
#include "wire/sa.h"

enum { RNR = 0x2c, NAK_SEQUENCE = 0x60, NAK_INVALID, NAK_ACCESS, NAK_OPERATION, ACK = 0x1f };
enum { PORT = 7000, TIMEOUT_MS = 4300, HEADERS_SIZE = IPV4_SIZE + 8 };

static const uint32_t qpns[] = { [A] = 0xa1, [B] = 0xb1 };
static const uint8_t zeroes[ROCE_MAX_PAYLOAD];
static const struct form native = { .wrapping = AS_ERF_INFINIBAND };

static struct record *last_record(void)
{
	return &scene.records[scene.count - 1];
}

static void send_packet(enum host from, struct roce_packet packet)
{
	const struct roce_route route = { address_of(from), address_of(!from), .hop_limit = 64 };
	uint8_t frame[ROCE_MAX_PAYLOAD + 128];
	int size;

	packet.pkey = 0xffff;
	packet.dest_qpn = packet.dest_qpn ? packet.dest_qpn : qpns[!from];
	packet.payload = packet.payload ? packet.payload : zeroes;
	size = roce_frame_encode(&route, &packet, frame, sizeof frame);
	assert_true(size > 0);
	tape_add(&scene, CARGO_IP, frame, size);
}

static void send_datagram(enum host from, uint32_t qpn, uint32_t qkey, const void *bytes,
			  size_t size)
{
	send_packet(from,
		    (struct roce_packet){ ROCE_UD | ROCE_SEND_ONLY, .dest_qpn = qpn,
					  .source_qpn = qpn == MAD_QPN ? MAD_QPN : qpns[from],
					  .qkey = qkey, .payload = bytes, .payload_size = size });
}

static void send_mad(enum host from, struct cm_mad mad)
{
	uint8_t bytes[MAD_SIZE];

	cm_mad_encode(&mad, bytes);
	send_datagram(from, MAD_QPN, MAD_QKEY, bytes, sizeof bytes);
}

/* Of attempt number `id`, in which A has that id and B 100 more. */
static struct cm_mad message(enum host from, enum cm_mad_kind kind, uint32_t id)
{
	struct cm_mad mad = { .kind = kind,
			      .tid = id,
			      .local_id = from == A ? id : id + 100,
			      .remote_id = from == A ? id + 100 : id };

	if (kind == CM_MAD_REQ) {
		mad.req = (struct cm_mad_req){ .qp.qpn = qpns[A],
					       .service_id = cm_ip_service_id(CM_SPACE_TCP, PORT),
					       .max_cm_retries = 3,
					       .retry_count = 7,
					       .mtu_code = 3 };
	} else if (kind == CM_MAD_REP) {
		mad.rep.qp.qpn = qpns[B];
	} else if (kind == CM_MAD_DREQ) {
		mad.dreq.remote_qpn = qpns[!from];
	}
	return mad;
}

#define CM(from, kind) send_mad(from, message(from, CM_MAD_##kind, 1))

static void reject(enum host from, uint32_t id, uint16_t reason, const char *data)
{
	struct cm_mad mad = message(from, CM_MAD_REJ, id);

	mad.rej.reason = reason;
	memcpy(mad.private_data, data, strlen(data));
	send_mad(from, mad);
}

static void connect_as(uint32_t id)
{
	send_mad(A, message(A, CM_MAD_REQ, id));
	send_mad(B, message(B, CM_MAD_REP, id));
	send_mad(A, message(A, CM_MAD_RTU, id));
}

static void request(enum host from, uint8_t opcode, uint32_t psn)
{
	bool full = opcode == ROCE_WRITE_FIRST || opcode == ROCE_WRITE_MIDDLE;

	send_packet(from, (struct roce_packet){ opcode, .ack_request = true, .psn = psn & 0xffffff,
						.address = 0x1000, .rkey = 0x1a2b, .length = 4000,
						.payload_size = full ? 1024 : 64 });
}

static void answer(enum host from, uint8_t syndrome, uint32_t psn)
{
	send_packet(from, (struct roce_packet){ ROCE_ACKNOWLEDGE, .psn = psn & 0xffffff,
						.syndrome = syndrome });
}

SCENE(refusals_name_their_reason)
{
	CM(A, REQ);
	reject(B, 1, CM_REJ_CONSUMER, "wrong password");
	expect("refused:rejected_by_application", "private data \"wrong password\"");
	CM(A, REQ);
	reject(B, 1, CM_REJ_INVALID_MTU, "");
	expect("refused:rejected", "refused it: invalid MTU (REJ reason 26, packet 2)");
	CM(A, REQ);
	CM(B, REP);
	reject(A, 1, CM_REJ_CONSUMER, "");
	expect("refused:rejected_by_application", "The application of the client");
	CM(A, REQ);
	reject(A, 1, CM_REJ_TIMEOUT, "");
	expect("abandoned:gave_up", "The client gave up after 2 ms");
}

SCENE(private_data_stays_text)
{
	CM(A, REQ);
	reject(B, 1, CM_REJ_CONSUMER, "</p><script>alert('x')</script>\033]0;\x9b\"\\&amp;");

	const char *text = rendered(explain_tape(&scene, native), "<i>");
	const char *page = strstr(text, "<!DOCTYPE");

	assert_contains(text, "</script>\\x1b]0;\\x9b\\x22\\x5c&amp;");
	assert_contains(page, "&#60;script&#62;alert(&#39;x&#39;)");
	assert_contains(page, "&#38;amp;");
	assert_null(strstr(page, "<script"));
	assert_null(strstr(page, "<i>"));
	tape_free(&scene);
}

SCENE(a_stale_connection_is_told_from_a_duplicate)
{
	connect_as(1);
	send_mad(A, message(A, CM_MAD_REQ, 2));
	reject(B, 2, CM_REJ_STALE, "");
	CM(B, DREQ);
	CM(A, DREP);
	connect_as(3);
	expect("closed:disconnected refused:stale open:established", "it still has connection 1");

	CM(A, REQ);
	later(TIMEOUT_MS);
	CM(A, REQ);
	reject(B, 1, CM_REJ_STALE, "");
	expect("refused:duplicate_taken_for_stale+req_repeated", "took a duplicate for a stale");

	CM(A, REQ);
	at_once();
	CM(A, REQ);
	CM(B, REP);
	CM(A, RTU);
	expect("open:established+duplicate",
	       "The REQ of packet 1 came again as a duplicate (packet 2)");
}

SCENE(a_late_copy_of_a_request_is_no_new_attempt)
{
	struct cm_mad second = message(B, CM_MAD_REP, 1);

	connect_as(1);
	CM(A, DREQ);
	CM(B, DREP);
	later(2000);
	CM(A, REQ);
	second.local_id = 999;
	send_mad(B, second);
	expect("closed:disconnected+duplicate+duplicate_taken_for_new", "new request (packet 7)");

	second = message(A, CM_MAD_REQ, 1);
	second.tid++;
	CM(A, REQ);
	reject(B, 1, CM_REJ_INVALID_SERVICE_ID, "");
	send_mad(A, second);
	CM(B, REP);
	CM(A, RTU);
	expect("refused:no_listener open:established", "Connection 2");
}

SCENE(the_lost_message_is_named)
{
	CM(A, REQ);
	later(TIMEOUT_MS);
	connect_as(1);
	expect("open:established+req_repeated", "The REQ of packet 1 got no answer");
	CM(A, REQ);
	CM(B, REP);
	later(TIMEOUT_MS);
	connect_as(1);
	expect("open:established+rep_lost+rep_repeated", "The REP of packet 2 was lost");
	connect_as(1);
	for (int i = 0; i < 2; i++) {
		CM(B, DREQ);
		CM(A, DREP);
		later(TIMEOUT_MS);
	}
	expect("closed:disconnected+drep_lost", "The DREP of packet 5 was lost");
	CM(A, REQ);
	reject(B, 1, CM_REJ_INVALID_SERVICE_ID, "");
	later(TIMEOUT_MS);
	connect_as(1);
	expect("open:established+rej_lost+refused_at_first", "The REJ of packet 2 was lost");
}

SCENE(the_unanswered_message_is_named)
{
	for (int i = 0; i < 4; i++, later(TIMEOUT_MS))
		CM(A, REQ);
	expect("unanswered:req_unanswered", "never answered the REQ, sent 4 times in 12.9 s");
	CM(A, REQ);
	silence();
	expect("unanswered:req_unanswered", "sent once");
	CM(A, REQ);
	for (int i = 0; i < 4; i++, later(TIMEOUT_MS))
		CM(B, REP);
	expect("unanswered:rep_unanswered", "The client never answered the REP");
	CM(A, REQ);
	for (int i = 0; i < 4; i++, later(TIMEOUT_MS)) {
		CM(B, REP);
		CM(A, RTU);
	}
	expect("failed:rtu_never_arrived+rtu_lost", "REP x3");
	CM(A, REQ);
	later(TIMEOUT_MS);
	CM(A, REQ);
	CM(B, MRA);
	expect("unanswered:application_silent", "asked for time (MRA, packet 3)");
}

SCENE(a_nak_names_the_request_that_it_refuses)
{
	static const struct {
		uint8_t syndrome;
		const char *verdict, *status;
	} naks[] = { { NAK_ACCESS, "failed:access_error", "status 10" },
		     { NAK_INVALID, "failed:invalid_request", "status 9" },
		     { NAK_OPERATION, "failed:operation_error", "status 11" } };

	for (size_t i = 0; i < ARRAY_SIZE(naks); i++) {
		connect_as(1);
		for (uint32_t psn = 0; psn < 100; psn++)
			request(A, ROCE_WRITE_ONLY, psn - 20);
		answer(B, naks[i].syndrome, 30);
		CM(A, DREQ);
		CM(B, DREP);
		assert_contains(rendered(explain_tape(&scene, native), ""), naks[i].status);
		expect(naks[i].verdict,
		       "the WRITE of packet 54 (4000 bytes at 0x1000, rkey 0x1a2b)");
	}
}

SCENE(rnr_stalls_are_measured)
{
	for (int ends_well = 0; ends_well < 2; ends_well++) {
		connect_as(1);
		for (int i = 0; i < 50; i++) {
			request(A, ROCE_SEND_ONLY, 5);
			answer(B, RNR, 5);
		}
		if (!ends_well) {
			expect("failed:rnr_unresolved",
			       "never posted a receive for the SEND of packet 4");
			continue;
		}
		request(A, ROCE_SEND_ONLY, 5);
		answer(B, ACK, 5);
		expect("open:established+rnr_stall",
		       "stalled the client for 200 ms in all: it sent 50 RNR NAKs (packets 5, 7, 9 "
		       "... 103), asking for a wait of 640 us");
	}
}

SCENE(retransmissions_have_their_causes)
{
	connect_as(1);
	request(A, ROCE_WRITE_FIRST, 0);
	request(A, ROCE_WRITE_MIDDLE, 2);
	request(A, ROCE_WRITE_LAST, 3);
	answer(B, NAK_SEQUENCE, 1);
	for (uint32_t psn = 1; psn <= 3; psn++)
		request(A, psn < 3 ? ROCE_WRITE_MIDDLE : ROCE_WRITE_LAST, psn);
	answer(B, ACK, 3);
	assert_int_equal(explain_tape(&scene, native)->connections.stories[0]->tally.bytes[CLIENT],
			 3 * 1024 + 64);
	expect("open:established+retransmission", "retransmitted 3 packets, so packets are being "
						  "lost: 1 NAK for a missing PSN (packet 7)");

	for (int acknowledged = 0; acknowledged < 2; acknowledged++) {
		connect_as(1);
		for (int i = 0; i < 8; i++, later(500)) {
			request(B, ROCE_SEND_ONLY, 9);
			if (acknowledged)
				answer(A, ACK, 9);
		}
		expect(acknowledged ? "failed:acknowledgements_lost" : "failed:never_acknowledged",
		       acknowledged ? "retransmitted PSN 9 7 times" : "SEND x7");
	}
	connect_as(1);
	request(A, ROCE_SEND_ONLY, 0);
	request(A, ROCE_SEND_ONLY, 0);
	answer(B, ACK, 0);
	expect("open:established+retransmission", "1 timeout with no answer (packet 5)");
	connect_as(1);
	request(A, ROCE_SEND_ONLY, 0);
	request(A, ROCE_SEND_ONLY, 0);
	expect("open:established+retransmission", "after a timeout");
}

SCENE(gaps_copies_and_silence_are_told_apart)
{
	request(A, ROCE_UC | ROCE_SEND_ONLY, 0);
	request(A, ROCE_UC | ROCE_SEND_ONLY, 3);
	silence();
	expect("open:data_only+gap", "2 packets missing");
	request(A, ROCE_SEND_ONLY, 0);
	at_once();
	request(A, ROCE_SEND_ONLY, 0);
	answer(B, ACK, 0);
	expect("open:data_only+duplicate", "came twice in a row (packet 2)");
	request(A, ROCE_SEND_ONLY, 0);
	silence();
	expect("open:data_only+unacknowledged", "one direction only");
	request(A, ROCE_XRC | ROCE_WRITE_ONLY, 0);
	send_packet(B, (struct roce_packet){ ROCE_XRC | ROCE_ACKNOWLEDGE, .syndrome = ACK });
	silence();
	expect("open:data_only", "RoCEv2 XRC");
	/* A read takes a PSN for each packet of its response. */
	connect_as(1);
	request(A, ROCE_READ_REQUEST, 0);
	request(A, ROCE_SEND_ONLY, 4);
	expect("open:established", "READ");
}

SCENE(directions_are_paired_by_their_psns)
{
	for (uint32_t i = 1; i <= 3; i++) {
		send_packet(A, (struct roce_packet){ ROCE_SEND_ONLY, .dest_qpn = 0xb0 + i,
						     .psn = i << 20 });
		send_packet(B, (struct roce_packet){ ROCE_SEND_ONLY, .dest_qpn = 0xa0 + i,
						     .psn = i << 16 });
	}
	for (uint32_t i = 3; i; i--) {
		send_packet(B, (struct roce_packet){ ROCE_ACKNOWLEDGE, .dest_qpn = 0xa0 + i,
						     .psn = i << 20 });
		send_packet(A, (struct roce_packet){ ROCE_ACKNOWLEDGE, .dest_qpn = 0xb0 + i,
						     .psn = i << 16 });
	}
	silence();
	expect("open:data_only open:data_only open:data_only",
	       "Connection 2: RoCEv2 RC, 192.0.2.1 QP 0x0000a2 with 192.0.2.2 QP 0x0000b2");

	/* The same program run twice gets the same QP numbers. */
	for (uint32_t psn = 0x100000; psn <= 0x700000; psn += 0x600000, later(1000)) {
		request(A, ROCE_SEND_ONLY, psn);
		answer(B, ACK, psn);
	}
	expect("open:data_only open:data_only", "2 connections");
}

SCENE(damage_and_congestion_are_noticed)
{
	connect_as(1);
	request(A, ROCE_SEND_ONLY, 0);
	last_record()->bytes[last_record()->size - 10] ^= 1;
	request(A, ROCE_SEND_ONLY, 0);
	last_record()->bytes[1] = 3; /* ECN, which the ICRC leaves out */
	answer(B, ACK, 0);
	expect("open:established+damaged+congestion", "1 packet had a wrong ICRC (packet 4)");

	connect_as(1);
	for (size_t i = 0; i < scene.count; i++)
		scene.records[i].bytes[12] = scene.records[i].bytes[16] = 10;
	expect("open:established", "as if the addresses were rewritten");

	CM(A, REQ);
	last_record()->bytes[last_record()->size - 1] ^= 1;
	connect_as(1);
	expect("open:established+req_repeated", "a receiver drops those (packet 1)");
}

SCENE(a_batch_for_segmentation_is_taken_apart)
{
	uint8_t batch[4096];
	size_t size = 0;

	for (uint32_t psn = 0; psn < 3; psn++) {
		size_t skip = psn ? HEADERS_SIZE : 0;

		request(A, psn < 2 ? ROCE_WRITE_MIDDLE : ROCE_WRITE_LAST, psn);
		memcpy(batch + size, last_record()->bytes + skip, last_record()->size - skip);
		size += last_record()->size - skip;
		tape_remove(&scene, scene.count);
	}
	batch[2] = (uint8_t)(size >> 8);
	batch[3] = (uint8_t)size;
	tape_add(&scene, CARGO_IP, batch, size);
	request(A, ROCE_SEND_ONLY, 3);
	expect("open:data_only", "1 send (2176 bytes)");
}

SCENE(datagram_services_are_followed)
{
	struct cm_mad reply = message(B, CM_MAD_SIDR_REP, 1);

	CM(A, SIDR_REQ);
	reply.sidr_rep.status = CM_SIDR_UNSUPPORTED;
	send_mad(B, reply);
	expect("refused:no_listener", "SIDR_REP status 1");
	CM(A, SIDR_REQ);
	silence();
	expect("unanswered:sidr_req_unanswered", "never answered the SIDR_REQ");
	CM(A, SIDR_REQ);
	reply.sidr_rep.status = CM_SIDR_OK;
	reply.sidr_rep.qpn = qpns[B];
	reply.sidr_rep.qkey = 0x11;
	send_mad(B, reply);
	send_datagram(A, qpns[B], 0x22, zeroes, 8);
	expect("failed:wrong_qkey", "the server's 0x11 (packet 3)");
}

/* With IPoIB's header before it. Returns the size. */
static size_t make_arp(uint8_t bytes[64], enum host from, bool ipoib)
{
	struct writer writer = writer_over(bytes, 64);
	size_t link_size = ipoib ? 20 : 6;

	write_be32(&writer, 0x08060000);
	write_be32(&writer, (ipoib ? 32 : 1) << 16 | 0x0800);
	write_be32(&writer, (uint32_t)link_size << 24 | 4 << 16 | (from == A ? 1 : 2));
	for (int i = 0; i < 2; i++) {
		write_zeroes(&writer, link_size);
		write_bytes(&writer, address_of(i ? !from : from).raw + GID_IPV4_OFFSET, 4);
	}
	return 64 - writer.left;
}

SCENE(an_arp_request_wants_its_reply)
{
	uint8_t question[64], reply[64];
	size_t size = make_arp(question, A, true);

	make_arp(reply, B, true);
	for (int i = 0; i < 3; i++, later(1000))
		send_datagram(A, 0xffffff, 0xb1b, question, size);
	expect_in(native, "unanswered:no_reply",
		  "The ARP request for 192.0.2.2, sent 3 times (packets 1, 2, 3), got no reply");
	for (int i = 0; i < 2; i++, later(1000))
		send_datagram(A, 0xffffff, 0xb1b, question, size);
	send_packet(B,
		    (struct roce_packet){ ROCE_SEND_ONLY, .payload = reply, .payload_size = size });
	expect_in(native, "open:data_only answered:resolved+request_repeated+reply_on_connection",
		  "over a connection (packet 3)");

	size = make_arp(question, A, false) - 4;
	make_arp(reply, B, false);
	tape_add(&scene, CARGO_ARP, question + 4, size);
	silence();
	expect("unanswered:no_reply", "Nobody on this link");
	tape_add(&scene, CARGO_ARP, question + 4, size);
	tape_add(&scene, CARGO_ARP, reply + 4, size);
	connect_as(1);
	expect("open:established", "3 of them RDMA");
}

static void join(uint64_t tid, int status)
{
	const struct member_record group = { .mgid = { { 0xff, 0x12, [15] = 7 } } };
	uint8_t mad[MAD_SIZE];

	sa_request_start(mad, MAD_METHOD_SET, SA_MEMBER_RECORD, tid, MEMBER_MGID);
	member_record_encode(&group, mad + SA_DATA_OFFSET);
	send_datagram(A, MAD_QPN, MAD_QKEY, mad, sizeof mad);
	if (status < 0)
		return;

	struct mad_header header = mad_header_decode(mad);

	header.method = MAD_METHOD_GET_RESPONSE;
	header.status = (uint16_t)status;
	mad_header_encode(&header, mad);
	send_datagram(B, MAD_QPN, MAD_QKEY, mad, sizeof mad);
}

SCENE(queries_to_the_administrator_are_followed)
{
	join(1, -1);
	join(1, 0);
	expect_in(native, "answered:answered+query_repeated", "answered 1 request");
	join(1, SA_STATUS_TOO_FEW_COMPONENTS);
	expect_in(native, "refused:query_refused",
		  "the join for ff12::7 (packet 1): too few components");
	join(1, 0);
	join(2, -1);
	join(2, -1);
	expect_in(native, "unanswered:query_unanswered", "sent twice (packets 3, 4)");
}

/* The last of `count` is refused, and only then are the others answered. */
static void join_at_once(uint64_t count)
{
	for (uint64_t tid = 1; tid < count; tid++)
		join(tid, -1);
	join(count, SA_STATUS_INVALID);
	for (uint64_t tid = 1; tid < count; tid++) {
		join(tid, 0);
		tape_remove(&scene, scene.count - 1);
	}
}

SCENE(queries_past_64_are_said_to_be_left_out)
{
	join_at_once(64);
	expect_in(native, "refused:query_refused", "(packet 64): invalid request");
	join_at_once(65);
	join(66, 0);
	expect_in(native, "answered:answered+queries_not_followed",
		  "leaves out 1 request (packet 65)");
}

/* Of `count` QPs that have sent, the oldest is answered, and then the newest. */
static const struct explanation *answer_oldest_of(uint32_t count)
{
	const struct explanation *explanation;

	for (uint32_t i = 0; i < count; i++)
		send_packet(A, (struct roce_packet){ ROCE_SEND_ONLY, .dest_qpn = 0x1000 + i,
						     .psn = i == 0	     ? 0x100000
							    : i == count - 1 ? 0x300000
									     : 0x200000 });
	answer(B, ACK, 0x100000);
	send_packet(B, (struct roce_packet){ ROCE_ACKNOWLEDGE, .dest_qpn = 0xa2, .psn = 0x300000 });
	explanation = explain_tape(&scene, (struct form){ 0 });
	tape_free(&scene);
	return explanation;
}

SCENE(an_answer_is_matched_with_4096_qps)
{
	const struct explanation *explanation = answer_oldest_of(4096);

	assert_int_equal(explanation->connections.count, 4096);
	assert_int_equal(explanation->warning_count, 0);
	explanation = answer_oldest_of(4097);
	assert_int_equal(explanation->connections.count, 4097 + 1);
	assert_int_equal(explanation->warning_count, 1);
	assert_contains(explanation->warnings[0], "1 packet left unpaired");
	assert_contains(explanation->warnings[0], "(packet 4098)");
}

static size_t memory_for(uint32_t rounds)
{
	connect_as(1);
	for (uint32_t psn = 0; psn < rounds; psn++) {
		request(A, ROCE_WRITE_ONLY, psn);
		request(B, ROCE_SEND_ONLY, psn); /* never acknowledged */
		answer(B, psn % 2 ? RNR : NAK_SEQUENCE, psn);
		request(A, ROCE_WRITE_ONLY, psn);
		answer(B, ACK, psn);
		CM(B, REP);
	}

	const struct story *story =
		explain_tape(&scene, (struct form){ 0 })->connections.stories[0];

	assert_int_equal(story->tally.messages[CLIENT][WORK_WRITE], rounds);
	assert_int_equal(story->tally.bytes[SERVER], 64 * rounds);
	tape_free(&scene);
	return explained_memory();
}

SCENE(memory_does_not_follow_packets)
{
	/* Only the numbers in its sentences get longer. */
	assert_true(memory_for(6000) < memory_for(1500) + 64);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(refusals_name_their_reason),
		cmocka_unit_test(private_data_stays_text),
		cmocka_unit_test(a_stale_connection_is_told_from_a_duplicate),
		cmocka_unit_test(a_late_copy_of_a_request_is_no_new_attempt),
		cmocka_unit_test(the_lost_message_is_named),
		cmocka_unit_test(the_unanswered_message_is_named),
		cmocka_unit_test(a_nak_names_the_request_that_it_refuses),
		cmocka_unit_test(rnr_stalls_are_measured),
		cmocka_unit_test(retransmissions_have_their_causes),
		cmocka_unit_test(gaps_copies_and_silence_are_told_apart),
		cmocka_unit_test(directions_are_paired_by_their_psns),
		cmocka_unit_test(damage_and_congestion_are_noticed),
		cmocka_unit_test(a_batch_for_segmentation_is_taken_apart),
		cmocka_unit_test(datagram_services_are_followed),
		cmocka_unit_test(an_arp_request_wants_its_reply),
		cmocka_unit_test(queries_to_the_administrator_are_followed),
		cmocka_unit_test(queries_past_64_are_said_to_be_left_out),
		cmocka_unit_test(an_answer_is_matched_with_4096_qps),
		cmocka_unit_test(memory_does_not_follow_packets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
