/*
 * The adapter's side of control/stream_messages.h: it takes the sockets that the daemon has
 * negotiated, tells it how each stream ends, and shows it the FPDUs that it has asked to see.
 */
#include <stdlib.h>

#include "control/stream_messages.h"
#include "device/adapter_internal.h"

/*
 * Without an RTR, the initiator must send first (RFC 5044 7.1.2). Programs written on siw often do
 * not, and yet siw refuses an MPA reply that has data behind it. So a responder that may have siw
 * for a peer waits, but not for ever.
 */
#define FIRST_WORD_NS (250 * NS_PER_MS)

/*
 * siw overlooks what arrives just after it has sent its reply, until more comes. So an initiator
 * whose first words go unanswered sends a few empty Writes, at growing intervals.
 */
enum { NUDGES = 3, NUDGE_BACKOFF = 4 };

/* Holds up one direction, for a `delay` rule. */
struct delay {
	struct timer timer;
	bool judged; /* the next FPDU has been, and goes when the timer is not running */
};

struct connection {
	struct tcp_link link;
	struct adapter *adapter;
	struct stream_name name;
	bool is_cut;
	bool awaits_strike, is_doomed; /* after the next write; and then it is a kill */
	struct timer first_word;       /* of the peer, at either end */
	uint64_t nudge_after_ns;
	unsigned nudges;
	struct delay delays[STREAM_DIRECTIONS];
};

static struct connection *connection_of(struct stream *stream)
{
	return container_of(stream, struct connection, link.stream);
}

/* If the daemon has gone, the helper thread is about to find out. */
static void report(struct adapter *adapter, struct stream_report news)
{
	if (!adapter->lost &&
	    control_post(&adapter->daemon, &CONTROL_MESSAGE(STREAM_REPORT, &news)))
		helper_wake(adapter);
}

static void tell_ready(struct stream *stream)
{
	struct connection *connection = connection_of(stream);

	report(connection->adapter,
	       (struct stream_report){ .name = connection->name, .news = STREAM_RTR_SEEN });
}

static void tell_ended(struct stream *stream, enum stream_end end, enum terminate_cause cause)
{
	static const uint8_t endings[] = {
		[STREAM_END_LOCAL] = STREAM_CLOSED_HERE,
		[STREAM_END_OF_FILE] = STREAM_CLOSED_BY_PEER,
		[STREAM_END_BROKEN] = STREAM_BROKEN,
		[STREAM_END_TERMINATING] = STREAM_TERMINATE_SENT,
		[STREAM_END_TERMINATED] = STREAM_TERMINATE_RECEIVED,
	};
	struct connection *connection = connection_of(stream);
	struct adapter *adapter = connection->adapter;
	struct stream_report news = { connection->name, STREAM_ENDED, endings[end], 0, 0, 0 };

	if (cause != TERMINATE_NONE) {
		news.layer = terminate_layer(cause);
		news.type = terminate_type(cause);
		news.code = terminate_code(cause);
	}
	progress_stop_timer(&adapter->hca, &connection->first_word);
	for (int direction = 0; direction < STREAM_DIRECTIONS; direction++)
		progress_stop_timer(&adapter->hca, &connection->delays[direction].timer);
	tcp_link_close(&connection->link);
	free(connection);
	report(adapter, news);
}

static enum stream_passage_fate judge(struct connection *connection,
				      enum stream_direction direction)
{
	struct stream_passage passage = { connection->name.number, direction == STREAM_OUTBOUND };
	struct delay *delay = &connection->delays[direction];
	struct adapter *adapter = connection->adapter;
	struct stream_verdict verdict;

	if (delay->judged) {
		delay->judged = delay->timer.running;
		return delay->judged ? FPDU_WAITS : FPDU_GOES;
	}
	if (control_call(&adapter->daemon, &CONTROL_MESSAGE(STREAM_JUDGE, &passage),
			 &CONTROL_BUFFER(&verdict)) < 0)
		return FPDU_GOES;
	connection->awaits_strike |= verdict.kills || verdict.unplugs;
	connection->is_doomed |= verdict.kills;
	if (verdict.fate == STREAM_PASS)
		return FPDU_GOES;
	if (verdict.fate != STREAM_DELAY)
		return FPDU_ENDS_STREAM;
	delay->judged = true;
	progress_start_timer(&adapter->hca, &delay->timer, verdict.delay_ns);
	if (direction == STREAM_INBOUND)
		tcp_link_pause(&connection->link, true);
	return FPDU_WAITS;
}

static void capture(struct connection *connection, enum stream_direction direction,
		    struct reader fpdu)
{
	struct stream_capture piece = { .of = { connection->name.number,
						direction == STREAM_OUTBOUND } };
	struct control_message message = CONTROL_MESSAGE(STREAM_CAPTURE, &piece);

	while (fpdu.left) {
		size_t size = MIN_OF(fpdu.left, sizeof piece.bytes);

		read_bytes(&fpdu, piece.bytes, size);
		message.size = offsetof(struct stream_capture, bytes) + size;
		if (control_call(&connection->adapter->daemon, &message, NULL) < 0)
			return;
	}
}

static enum stream_passage_fate tap(struct stream *stream, enum stream_direction direction,
				    const uint8_t *fpdu, size_t size)
{
	struct connection *connection = connection_of(stream);

	if (connection->is_cut && direction == STREAM_OUTBOUND)
		return FPDU_FINDS_NO_WAY;

	const struct hca *hca = &connection->adapter->hca;
	enum stream_passage_fate fate =
		connection->delays[direction].judged || hca_is_tapped(hca, TAP_BIT(TAP_AT_DATA))
			? judge(connection, direction)
			: FPDU_GOES;

	if (fate == FPDU_GOES && hca_is_tapped(hca, TAP_BIT(TAP_AT_CAPTURE)))
		capture(connection, direction, reader_over(fpdu, size));
	/* The stream sets it again when it is wanted. */
	if (fate == FPDU_GOES && direction == STREAM_OUTBOUND && !hca_is_tapped(hca, TAP_TRAFFIC))
		stream->tapped[direction] = false;
	return fate;
}

static size_t write_and_accept_strike(struct stream *stream, const struct iovec *parts,
				      uint32_t count)
{
	struct connection *connection = connection_of(stream);
	size_t taken = tcp_link_write(stream, parts, count);

	if (unlikely(connection->awaits_strike)) {
		connection->awaits_strike = false;
		tap_accept_strike(connection->adapter, connection->is_doomed);
	}
	return taken;
}

static void end_inbound_delay(struct timer *timer)
{
	struct connection *connection =
		container_of(timer, struct connection, delays[STREAM_INBOUND].timer);

	tcp_link_pause(&connection->link, connection->is_cut);
	stream_receive(&connection->link.stream);
}

static void end_outbound_delay(struct timer *timer)
{
	stream_resume(&container_of(timer, struct connection, delays[STREAM_OUTBOUND].timer)
			       ->link.stream);
}

static void speak_first(struct timer *timer)
{
	stream_unmute(&container_of(timer, struct connection, first_word)->link.stream);
}

static void nudge(struct timer *timer)
{
	struct connection *connection = container_of(timer, struct connection, first_word);

	if (!stream_is_unanswered(&connection->link.stream))
		return;
	connection->nudge_after_ns *= NUDGE_BACKOFF;
	if (++connection->nudges < NUDGES)
		progress_start_timer(&connection->adapter->hca, timer, connection->nudge_after_ns);
	stream_nudge(&connection->link.stream);
}

static const struct stream_ops stream_ops = {
	.read = tcp_link_read,
	.write = write_and_accept_strike,
	.wait_for_room = tcp_link_wait_for_room,
	.tap = tap,
	.ready = tell_ready,
	.ended = tell_ended,
};

static void begin(struct connection *connection, struct qp *qp, const struct stream_start *order)
{
	const struct mpa_terms *terms = &order->terms;
	struct stream *stream = &connection->link.stream;
	struct adapter *adapter = connection->adapter;
	bool allows_for_siw = !terms->rtr && adapter->hca.info.netdev;

	timer_init(&connection->first_word, terms->initiator ? nudge : speak_first);
	connection->nudge_after_ns = FIRST_WORD_NS;
	timer_init(&connection->delays[STREAM_INBOUND].timer, end_inbound_delay);
	timer_init(&connection->delays[STREAM_OUTBOUND].timer, end_outbound_delay);
	stream->ops = &stream_ops;
	stream->tapped[STREAM_OUTBOUND] = hca_is_tapped(&adapter->hca, TAP_TRAFFIC);
	stream->tapped[STREAM_INBOUND] = stream->tapped[STREAM_OUTBOUND] && order->taps_received;
	stream->muted = allows_for_siw && !terms->initiator;
	if (allows_for_siw)
		progress_start_timer(&adapter->hca, &connection->first_word, FIRST_WORD_NS);
	stream_start(stream, qp, terms, tcp_link_mss(&connection->link));
	if (!terms->refusal)
		report(adapter,
		       (struct stream_report){ .name = connection->name, .news = STREAM_STARTED });
	stream_resume(stream);
}

static void decline(struct adapter *adapter, const struct stream_start *order,
		    enum stream_ending ending)
{
	report(adapter, (struct stream_report){
				.name = order->name, .news = STREAM_ENDED, .ending = ending });
}

/* A process that has no descriptor to spare gets the notice without its socket. */
static void start(struct adapter *adapter, struct control_message *notice)
{
	const struct stream_start *order = notice->body;
	struct qp *qp = qp_find(&adapter->hca, order->name.qpn);
	bool is_usable = qp && stream_may_start(qp);

	if (!is_usable || !notice->fd_count) {
		decline(adapter, order, is_usable ? STREAM_NO_DESCRIPTOR : STREAM_UNUSABLE_QP);
		return;
	}

	struct connection *connection = calloc(1, sizeof *connection);

	if (!connection ||
	    tcp_link_open(&connection->link, &adapter->tcp, control_take_fd(notice, 0))) {
		free(connection);
		decline(adapter, order, STREAM_NO_MEMORY);
		return;
	}
	connection->adapter = adapter;
	connection->name = order->name;
	begin(connection, qp, order);
}

static void stop(struct adapter *adapter, const struct stream_name *name)
{
	struct qp *qp = qp_find(&adapter->hca, name->qpn);

	if (qp && name->number == (qp->stream ? connection_of(qp->stream)->name.number : 0))
		qp_enter_error(qp);
}

/* As with TCP, a stream that stays idle outlasts the cut. */
static void set_cut(struct adapter *adapter, const struct stream_name *name, bool is_cut)
{
	struct qp *qp = qp_find(&adapter->hca, name->qpn);
	struct connection *connection = qp && qp->stream ? connection_of(qp->stream) : NULL;

	if (!connection || connection->name.number != name->number)
		return;
	connection->is_cut = is_cut;
	qp->stream->tapped[STREAM_OUTBOUND] = true;
	tcp_link_pause(&connection->link,
		       is_cut || connection->delays[STREAM_INBOUND].timer.running);
	if (is_cut)
		stream_lose_way(qp->stream);
}

void streams_take_notice(struct adapter *adapter, struct control_message *notice)
{
	if (notice->type == STREAM_START)
		start(adapter, notice);
	else if (notice->type == STREAM_STOP)
		stop(adapter, notice->body);
	else
		set_cut(adapter, notice->body, notice->type == STREAM_CUT);
}

/* A failed connect sends its STOP before its event, but the helper may not have read that yet. */
void adapter_hear_of_streams(struct adapter *adapter)
{
	routes_follow_daemon(adapter);
	if (adapter->owes_review || adapter->lost)
		helper_wake(adapter);
}
