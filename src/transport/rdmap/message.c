/*
 * Which message goes next, and its segments. Messages are never interleaved, and the send queue and
 * the peer's reads take turns.
 *
 * As on RoCE, a request that fails, and one that only acts on local keys, first waits to be the
 * oldest.
 */
#include "transport/rdmap/internal.h"

/* Some adapters refuse an STag of 0 even in a message that names no memory. */
enum { EMPTY_STAG = 1 };

static void begin(struct outgoing *segment, enum rdmap_opcode opcode)
{
	segment->header = ddp_header_for(opcode);
	segment->length = 0;
	segment->payload.count = 0;
}

/* Takes as much of a message as fits one segment. */
static void cut(const struct stream *stream, const struct stream_cursor *cursor, uint32_t size,
		struct outgoing *segment)
{
	uint32_t rest = size - cursor->offset;

	segment->length = MIN_OF(rest, stream->out.mulpdu - ddp_header_size(&segment->header));
	segment->header.last = segment->length == rest;
	segment->header.offset += cursor->offset;
}

static void move_over(struct stream_cursor *cursor, struct outgoing *segment)
{
	struct ddp_header *header = &segment->header;

	cursor->answering = header->opcode == RDMAP_READ_RESPONSE;
	cursor->offset = header->last ? 0 : cursor->offset + segment->length;
	if (cursor->answering) {
		cursor->answers += header->last;
	} else if (!header->tagged) {
		uint32_t *ended = header->queue == DDP_READ_QUEUE ? &cursor->reads : &cursor->sends;

		header->msn = *ended + 1;
		*ended += header->last;
	}
}

COLD static bool next_rtr(const struct stream *stream, struct stream_cursor *cursor,
			  struct outgoing *segment)
{
	begin(segment, stream->terms.rtr == MPA_RTR_SEND   ? RDMAP_SEND
		       : stream->terms.rtr == MPA_RTR_READ ? RDMAP_READ_REQUEST
							   : RDMAP_WRITE);
	segment->header.stag = segment->header.tagged ? EMPTY_STAG : 0;
	segment->request =
		(struct rdmap_read_request){ .sink_stag = EMPTY_STAG, .source_stag = EMPTY_STAG };
	cursor->owes_rtr = false;
	move_over(cursor, segment);
	return true;
}

static bool next_answer(struct stream *stream, struct stream_cursor *cursor,
			struct outgoing *segment)
{
	const struct rdmap_read_request *request =
		&stream->in.requests[cursor->answers % STREAM_MAX_IRD];
	const uint8_t *source;

	if (cursor->answers == stream->in.reads ||
	    !segment_map_source(stream, cursor->answers, cursor->offset, &source))
		return false;
	begin(segment, RDMAP_READ_RESPONSE);
	segment->header.stag = request->sink_stag;
	segment->header.offset = request->sink_offset;
	cut(stream, cursor, request->size, segment);
	if (segment->length)
		span_append(&segment->payload, source, segment->length);
	move_over(cursor, segment);
	return true;
}

static enum rdmap_opcode opcode_of(const struct send_wqe *wqe)
{
	bool solicits = wqe->flags & IBV_SEND_SOLICITED;

	switch (wqe->opcode) {
	case IBV_WR_RDMA_WRITE:
		return RDMAP_WRITE;
	case IBV_WR_RDMA_READ:
		return RDMAP_READ_REQUEST;
	case IBV_WR_SEND_WITH_INV:
		return solicits ? RDMAP_SEND_SOLICITED_INVALIDATE : RDMAP_SEND_INVALIDATE;
	default:
		return solicits ? RDMAP_SEND_SOLICITED : RDMAP_SEND;
	}
}

/* A Read Request has room for one sink. */
static enum ibv_wc_status load_read(const struct stream *stream, const struct send_wqe *wqe,
				    struct outgoing *segment)
{
	struct span sink;

	sink.count = 0;
	if (!stream->terms.ord ||
	    wqe->sge_count > MIN_OF(stream->qp->hca->info.limits.max_sge_rd, 1))
		return IBV_WC_LOC_QP_OP_ERR;
	if (!send_wqe_map(stream->qp, wqe, 0, wqe->length, &sink))
		return IBV_WC_LOC_PROT_ERR;
	segment->request =
		(struct rdmap_read_request){ .sink_stag =
						     wqe->length ? wqe->sges->lkey : EMPTY_STAG,
					     .sink_offset = wqe->length ? wqe->sges->addr : 0,
					     .size = wqe->length,
					     .source_stag = wqe->remote.rkey,
					     .source_offset = wqe->remote.address };
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status load_request(const struct stream *stream,
				       const struct stream_cursor *cursor,
				       const struct send_wqe *wqe, struct outgoing *segment)
{
	struct ddp_header *header = &segment->header;

	if (unlikely(wqe->status != IBV_WC_SUCCESS))
		return wqe->status;
	begin(segment, opcode_of(wqe));
	if (header->opcode == RDMAP_READ_REQUEST)
		return load_read(stream, wqe, segment);
	if (header->tagged) {
		header->stag = wqe->remote.rkey;
		header->offset = wqe->remote.address;
	} else if (rdmap_invalidates(header->opcode)) {
		header->stag = wqe->immediate;
	}
	cut(stream, cursor, wqe->length, segment);
	/* None of a message leaves unless all of it could. */
	if (!cursor->offset && !header->last &&
	    !send_wqe_map(stream->qp, wqe, 0, wqe->length, &segment->payload))
		return IBV_WC_LOC_PROT_ERR;
	segment->payload.count = 0;
	return send_wqe_map(stream->qp, wqe, cursor->offset, segment->length, &segment->payload)
		       ? IBV_WC_SUCCESS
		       : IBV_WC_LOC_PROT_ERR;
}

static bool must_wait_for_answers(const struct stream *stream, const struct stream_cursor *cursor,
				  const struct send_wqe *wqe)
{
	uint32_t outstanding = cursor->reads - stream->in.answers;

	return outstanding && ((wqe->flags & IBV_SEND_FENCE) || (wqe->opcode == IBV_WR_RDMA_READ &&
								 outstanding >= stream->terms.ord));
}

/* Ends the oldest request, which puts nothing on the wire. Returns whether it succeeded. */
COLD static bool end_unsent(struct stream *stream, struct stream_cursor *cursor,
			    enum ibv_wc_status status)
{
	stream->failure = status;
	if (status != IBV_WC_SUCCESS)
		return stream_refuse(stream, TERMINATE_LOCAL);
	send_queue_complete(stream->qp, status);
	stream->out.sent = stream->out.cursor.request = ++cursor->request;
	return true;
}

static bool next_request(struct stream *stream, struct stream_cursor *cursor, bool is_first,
			 struct outgoing *segment)
{
	struct qp *qp = stream->qp;

	while (cursor->request != qp->sq.released) {
		const struct send_wqe *wqe = send_queue_at(&qp->sq, cursor->request);
		bool has_turn = is_first && cursor->request == qp->sq.oldest;

		if (unlikely(send_wqe_is_local(wqe))) {
			if (has_turn && end_unsent(stream, cursor, send_wqe_run_local(qp, wqe)))
				continue;
			return false;
		}
		if (must_wait_for_answers(stream, cursor, wqe))
			return false;

		enum ibv_wc_status status = load_request(stream, cursor, wqe, segment);

		if (unlikely(status != IBV_WC_SUCCESS))
			return has_turn && end_unsent(stream, cursor, status);
		move_over(cursor, segment);
		cursor->request += segment->header.last;
		return true;
	}
	return false;
}

bool message_next_segment(struct stream *stream, struct stream_cursor *cursor, bool is_first,
			  struct outgoing *segment)
{
	if (unlikely(cursor->owes_rtr))
		return next_rtr(stream, cursor, segment);
	if (cursor->offset)
		return cursor->answering ? next_answer(stream, cursor, segment)
					 : next_request(stream, cursor, is_first, segment);
	if (!cursor->answering && next_answer(stream, cursor, segment))
		return true;
	return (!stream->end && next_request(stream, cursor, is_first, segment)) ||
	       (!stream->end && next_answer(stream, cursor, segment));
}
