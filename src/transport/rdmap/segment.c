/*
 * Checks the segments that arrive and carries them out (RFC 5041 section 7, RFC 5040 section 7).
 * TCP keeps their order, so one that does not follow on from the last is a fault.
 *
 * A segment is checked whole before any of it is placed, and its key again for each piece.
 */
#include "transport/rdmap/internal.h"
#include "transport/receive.h"

enum denial { BAD_STAG, OTHER_STREAM, NO_RIGHTS, WRAPS, OUT_OF_BOUNDS, DENIALS };

/* DDP finds most faults of a Write. Those of a Read Request are RDMAP's. */
static const enum terminate_cause write_faults[DENIALS] = {
	[BAD_STAG] = TERMINATE_TAGGED_STAG,	   [OTHER_STREAM] = TERMINATE_TAGGED_STREAM,
	[NO_RIGHTS] = TERMINATE_PROTECTION_RIGHTS, [WRAPS] = TERMINATE_TAGGED_WRAP,
	[OUT_OF_BOUNDS] = TERMINATE_TAGGED_BOUNDS,
};

static const enum terminate_cause read_faults[DENIALS] = {
	[BAD_STAG] = TERMINATE_PROTECTION_STAG,	       [OTHER_STREAM] = TERMINATE_PROTECTION_STREAM,
	[NO_RIGHTS] = TERMINATE_PROTECTION_RIGHTS,     [WRAPS] = TERMINATE_PROTECTION_WRAP,
	[OUT_OF_BOUNDS] = TERMINATE_PROTECTION_BOUNDS,
};

/* Why gate_admit() has said no. */
COLD static enum denial explain(const struct qp *qp, struct remote_range range, uint32_t access)
{
	const struct key_entry *entry = key_entry_of(qp->hca, range.rkey);

	if (!(qp->gate->access & access))
		return NO_RIGHTS;
	if (!range.rkey || entry->key != range.rkey)
		return BAD_STAG;
	if (entry->pd != qp->pd || (entry->qpn && entry->qpn != qp->qpn))
		return OTHER_STREAM;
	if (!(entry->access & access))
		return NO_RIGHTS;
	return range.length > UINT64_MAX - range.address ? WRAPS : OUT_OF_BOUNDS;
}

/* Names the latest segment in the Terminate. */
COLD static bool refuse(struct stream *stream, enum terminate_cause cause)
{
	const struct stream_input *in = &stream->in;

	stream->terminate.has_segment = true;
	stream->terminate.segment = in->segment;
	stream->terminate.segment_length =
		(uint16_t)(ddp_header_size(&in->segment) + in->payload_size);
	return stream_refuse(stream, cause);
}

COLD static bool fail_receive(struct stream *stream, enum ibv_wc_status status,
			      enum terminate_cause cause)
{
	stream->qp->responder.failure.recv_status = status;
	return refuse(stream, cause);
}

static const struct send_wqe *oldest_request(const struct stream *stream)
{
	return send_queue_at(&stream->qp->sq, stream->qp->sq.oldest);
}

static bool map_write(struct stream *stream, uint32_t offset, uint32_t length, struct span *memory)
{
	const struct ddp_header *header = &stream->in.segment;
	struct remote_range range = { header->offset + offset, header->stag, length };
	const struct qp *qp = stream->qp;
	uint64_t address;

	if (unlikely(qp_admit(qp, range, range.length, IBV_ACCESS_REMOTE_WRITE, &address) !=
		     SYNDROME_ACK))
		return refuse(stream, write_faults[explain(qp, range, IBV_ACCESS_REMOTE_WRITE)]);
	span_append(memory, (void *)(uintptr_t)address, length);
	return true;
}

static bool map_receive(struct stream *stream, uint32_t offset, uint32_t length,
			struct span *memory)
{
	const struct qp *qp = stream->qp;

	if (unlikely(!keys_map(qp->hca, qp->rq->pd, qp->responder.recv->sges,
			       stream->in.received + offset, length, IBV_ACCESS_LOCAL_WRITE,
			       memory)))
		return fail_receive(stream, IBV_WC_LOC_PROT_ERR, TERMINATE_DDP_LOCAL);
	if (unlikely(qp->hca->lazy))
		lazy_divert(qp, memory);
	return true;
}

bool segment_map(struct stream *stream, uint32_t left, uint32_t length, struct span *memory)
{
	const struct stream_input *in = &stream->in;
	uint32_t offset = in->payload_size - left;
	const struct qp *qp = stream->qp;

	memory->count = 0;
	if (in->segment.opcode == RDMAP_WRITE)
		return map_write(stream, offset, length, memory);
	if (in->segment.opcode != RDMAP_READ_RESPONSE)
		return map_receive(stream, offset, length, memory);
	if (send_wqe_map(qp, oldest_request(stream), in->fetched + offset, length, memory))
		return true;
	stream->failure = IBV_WC_LOC_PROT_ERR;
	return refuse(stream, TERMINATE_TAGGED_STAG);
}

/* It may be long past, so its header is made anew. */
COLD static bool refuse_read(struct stream *stream, uint32_t number, enum terminate_cause cause)
{
	struct terminate *terminate = &stream->terminate;

	terminate->has_segment = terminate->has_request = true;
	terminate->segment = ddp_header_for(RDMAP_READ_REQUEST);
	terminate->segment.msn = number + 1;
	terminate->segment_length = DDP_UNTAGGED_SIZE + RDMAP_READ_REQUEST_SIZE;
	terminate->request = stream->in.requests[number % STREAM_MAX_IRD];
	return stream_refuse(stream, cause);
}

bool segment_map_source(struct stream *stream, uint32_t number, uint32_t offset,
			const uint8_t **source)
{
	const struct rdmap_read_request *request = &stream->in.requests[number % STREAM_MAX_IRD];
	struct remote_range range = { request->source_offset + offset, request->source_stag,
				      request->size - offset };
	const struct qp *qp = stream->qp;
	uint64_t address;
	enum syndrome verdict = qp_admit(qp, range, range.length, IBV_ACCESS_REMOTE_READ, &address);

	*source = (const uint8_t *)(uintptr_t)address;
	return likely(verdict == SYNDROME_ACK) ||
	       refuse_read(stream, number, read_faults[explain(qp, range, IBV_ACCESS_REMOTE_READ)]);
}

/* The RTR is the stream's own: it takes no receive request, and counts against no limit. */
static bool is_rtr(const struct stream *stream, enum mpa_rtr kind)
{
	return unlikely(stream->awaits_rtr) && stream->terms.rtr == kind &&
	       stream->in.segment.last && !stream->in.payload_size;
}

static bool begin_send(struct stream *stream)
{
	const struct stream_input *in = &stream->in;
	struct qp *qp = stream->qp;

	if (unlikely(in->segment.msn != in->sends + 1))
		return refuse(stream, TERMINATE_UNTAGGED_MSN);
	if (unlikely(in->segment.offset != in->received))
		return refuse(stream, TERMINATE_UNTAGGED_OFFSET);
	if (is_rtr(stream, MPA_RTR_SEND))
		return true;
	if (unlikely(!receive_is_posted(qp))) {
		receive_drop(qp);
		return refuse(stream, TERMINATE_UNTAGGED_NO_BUFFER);
	}
	receive_hold(qp, receive_take(qp));
	if (unlikely(in->payload_size > qp->responder.recv->length - in->received)) {
		refusal_leave("the message has at least %u bytes", in->received + in->payload_size);
		return fail_receive(stream, IBV_WC_LOC_LEN_ERR, TERMINATE_UNTAGGED_TOO_LONG);
	}
	return true;
}

static void end_send(struct stream *stream)
{
	struct stream_input *in = &stream->in;
	bool invalidates = rdmap_invalidates(in->segment.opcode);
	struct qp *qp = stream->qp;
	struct train last = { .op = TRAIN_SEND,
			      .flags = (invalidates ? TRAIN_INVALIDATE : 0) |
				       (rdmap_solicits(in->segment.opcode) ? TRAIN_SOLICITED : 0),
			      .immediate = in->segment.stag };

	in->received += in->payload_size;
	if (!in->segment.last)
		return;
	in->sends++;
	if (is_rtr(stream, MPA_RTR_SEND))
		return;
	if (unlikely(invalidates)) {
		if (!mw_may_invalidate(qp, in->segment.stag, true)) {
			refuse(stream, TERMINATE_PROTECTION_INVALIDATE);
			return;
		}
		mw_invalidate(qp->hca, in->segment.stag);
	}
	receive_complete(qp, qp->responder.recv, &last, in->received);
	in->received = 0;
}

/* It may go only where the oldest read has asked for it. An empty one names no memory. */
static bool begin_answer(struct stream *stream)
{
	const struct stream_input *in = &stream->in;

	if (unlikely(in->rtr_read_is_out) && stream->out.cursor.reads)
		return (in->segment.last && !in->payload_size) ||
		       refuse(stream, TERMINATE_TAGGED_BOUNDS);
	if (stream->qp->sq.oldest == stream->out.sent)
		return refuse(stream, TERMINATE_OPERATION_OPCODE);

	const struct send_wqe *read = oldest_request(stream);
	uint32_t missing = read->length - in->fetched;

	if (in->payload_size > missing || (in->segment.last && in->payload_size < missing))
		return refuse(stream, TERMINATE_TAGGED_BOUNDS);
	if (!in->payload_size)
		return true;
	if (in->segment.stag != read->sges->lkey)
		return refuse(stream, TERMINATE_TAGGED_STAG);
	return in->segment.offset == read->sges->addr + in->fetched ||
	       refuse(stream, TERMINATE_TAGGED_BOUNDS);
}

static void end_answer(struct stream *stream)
{
	struct stream_input *in = &stream->in;

	in->fetched += in->payload_size;
	if (!in->segment.last)
		return;
	if (likely(!in->rtr_read_is_out))
		send_queue_complete(stream->qp, IBV_WC_SUCCESS);
	in->rtr_read_is_out = false;
	in->fetched = 0;
	in->answers++;
	transmit_complete_sent(stream);
}

static bool take_read_request(struct stream *stream, struct reader *reader)
{
	struct stream_input *in = &stream->in;
	struct rdmap_read_request request;
	const uint8_t *source;

	if (in->segment.msn != in->reads + 1)
		return refuse(stream, TERMINATE_UNTAGGED_MSN);
	if (in->segment.offset)
		return refuse(stream, TERMINATE_UNTAGGED_OFFSET);
	if (in->payload_size > RDMAP_READ_REQUEST_SIZE)
		return refuse(stream, TERMINATE_UNTAGGED_TOO_LONG);
	if (in->payload_size < RDMAP_READ_REQUEST_SIZE || !in->segment.last)
		return refuse(stream, TERMINATE_OPERATION_OTHER);
	rdmap_read_request_decode(reader, &request);
	if (in->reads - stream->out.cursor.answers >= stream->terms.ird &&
	    !(stream->awaits_rtr && !request.size))
		return refuse(stream, TERMINATE_UNTAGGED_NO_BUFFER);
	in->requests[in->reads % STREAM_MAX_IRD] = request;
	in->payload_size = 0;
	if (!segment_map_source(stream, in->reads, 0, &source))
		return false;
	in->reads++;
	hca_counters(stream->qp->hca)->served_bytes += request.size;
	return true;
}

/* However malformed, it is never answered with another. */
COLD static bool take_terminate(struct stream *stream, const struct reader *reader)
{
	struct reader body = reader_over(reader->next, stream->in.payload_size);

	terminate_decode(&body, &stream->terminate);
	return stream_stop(stream, STREAM_END_TERMINATED);
}

static enum terminate_cause check_header(const struct ddp_header *header)
{
	if (header->ddp_version != DDP_VERSION)
		return header->tagged ? TERMINATE_TAGGED_VERSION : TERMINATE_UNTAGGED_VERSION;
	if (header->queue >= DDP_QUEUE_COUNT)
		return TERMINATE_UNTAGGED_QUEUE;
	if (header->rdmap_version != RDMAP_VERSION)
		return TERMINATE_OPERATION_VERSION;
	if (header->opcode >= RDMAP_OPCODE_COUNT ||
	    header->tagged != rdmap_is_tagged(header->opcode))
		return TERMINATE_OPERATION_OPCODE;
	if (header->queue != ddp_header_for(header->opcode).queue)
		return TERMINATE_UNTAGGED_QUEUE;
	return TERMINATE_NONE;
}

bool segment_begin(struct stream *stream, struct reader *reader, uint32_t length)
{
	struct stream_input *in = &stream->in;
	struct span memory;

	ddp_header_decode(reader, &in->segment);
	if (unlikely(length < ddp_header_size(&in->segment)))
		return stream_refuse(stream, TERMINATE_MPA_LENGTH);
	in->payload_size = length - ddp_header_size(&in->segment);
	if (unlikely(in->segment.opcode == RDMAP_TERMINATE && !in->segment.tagged))
		return take_terminate(stream, reader);

	enum terminate_cause cause = check_header(&in->segment);

	if (unlikely(cause != TERMINATE_NONE))
		return refuse(stream, cause);
	if (in->segment.opcode == RDMAP_READ_REQUEST)
		return take_read_request(stream, reader);
	if ((rdmap_is_send(in->segment.opcode) && !begin_send(stream)) ||
	    (in->segment.opcode == RDMAP_READ_RESPONSE && !begin_answer(stream)))
		return false;
	/* Placing an FPDU that is here whole checks all of it. */
	return reader->left >= in->payload_size ||
	       segment_map(stream, in->payload_size, in->payload_size, &memory);
}

void segment_end(struct stream *stream)
{
	const struct ddp_header *header = &stream->in.segment;
	struct transport_counters *counters = hca_counters(stream->qp->hca);

	if (header->opcode == RDMAP_READ_RESPONSE) {
		end_answer(stream);
	} else {
		counters->received_bytes += stream->in.payload_size;
		counters->received_messages += header->last;
		if (rdmap_is_send(header->opcode))
			end_send(stream);
		else
			stream->space->one_sided_taken++;
	}
	stream->muted = false;
	if (unlikely(stream->awaits_rtr) && !stream->end) {
		stream->awaits_rtr = false;
		stream->ops->ready(stream);
	}
}
