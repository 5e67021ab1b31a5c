/*
 * An RDMAP stream: what an iWARP QP has in place of a requester, a completer and a responder. TCP
 * is reliable, so there is no sequence number, acknowledgement or timer. A send or write is done
 * when TCP has taken it, and any fault ends the stream.
 *
 * message.c cuts the send queue and the peer's reads into segments, and transmit.c writes their
 * FPDUs. deframe.c finds the FPDUs in what arrives, and segment.c acts on them. states.c has the
 * QP's state rules.
 *
 * No pointer into registered memory outlasts a call, so a key may be revoked between any two.
 */
#pragma once

#include <sys/types.h>

#include "transport/qp.h"
#include "wire/fpdu.h"
#include "wire/mpa_terms.h"

struct stream;

enum stream_direction { STREAM_INBOUND, STREAM_OUTBOUND, STREAM_DIRECTIONS };

enum stream_end {
	STREAM_GOES_ON,
	STREAM_END_LOCAL,
	STREAM_END_OF_FILE,
	STREAM_END_BROKEN,
	STREAM_END_TERMINATING,
	STREAM_END_TERMINATED,
};

enum stream_passage_fate { FPDU_GOES, FPDU_WAITS, FPDU_ENDS_STREAM, FPDU_FINDS_NO_WAY };

struct stream_ops {
	/* Gives the bytes read, 0 at the end of the stream, -EAGAIN or another error. */
	ssize_t (*read)(struct stream *stream, const struct iovec *parts, uint32_t count);
	/* Gives the bytes taken. A failure takes none, and is left for read() to find. */
	size_t (*write)(struct stream *stream, const struct iovec *parts, uint32_t count);
	/* Asks for stream_resume(), once write() would take more and others have had a turn. */
	void (*wait_for_room)(struct stream *stream);
	/*
	 * Only for a tapped direction: shows a whole FPDU before it is written or acted on. After
	 * FPDU_WAITS the host calls stream_resume() or stream_receive(), and is asked again.
	 */
	enum stream_passage_fate (*tap)(struct stream *stream, enum stream_direction direction,
					const uint8_t *fpdu, size_t size);
	/* The RTR that the terms name has come. */
	void (*ready)(struct stream *stream);
	/* The last call, which may free the stream. `cause` is that of a Terminate. */
	void (*ended)(struct stream *stream, enum stream_end end, enum terminate_cause cause);
};

/* How far the outbound direction has come. A copy of it can be gone back to. */
struct stream_cursor {
	struct fpdu_framing framing;
	bool owes_rtr;			/* or the empty Write of stream_nudge() */
	bool answering;			/* the latest message is a Read Response */
	uint32_t offset;		/* in that message, or 0 if it has ended */
	uint32_t request;		/* the first in the send queue that has not ended */
	uint32_t sends, reads, answers; /* messages that have ended */
};

/* Bytes of an FPDU that are kept from one call to the next. */
struct stream_remnant {
	uint8_t *bytes; /* from malloc, or NULL */
	uint32_t size, done;
};

struct stream_output {
	struct stream_cursor cursor;
	uint32_t sent;	/* TCP has all of the requests before this one */
	uint32_t first; /* what that was at the start */
	uint32_t mulpdu;
	bool waits;		      /* for stream_resume() */
	struct stream_remnant unsent; /* of an FPDU that TCP took in part */
};

enum { STREAM_HEAD_SIZE = FPDU_LENGTH_SIZE + DDP_UNTAGGED_SIZE, STREAM_MAX_IRD = 16 };

struct stream_input {
	struct fpdu_framing framing;
	bool expects_bulk; /* the latest message came in long FPDUs */
	uint8_t head_size;
	uint8_t head[STREAM_HEAD_SIZE];	     /* the first bytes of an FPDU, too few to go by */
	struct stream_remnant gathered;	     /* an FPDU that has to be whole */
	uint32_t payload_left, trailer_left; /* of one that is placed as it comes */

	struct ddp_header segment; /* the latest */
	uint32_t payload_size;
	bool rtr_read_is_out;
	uint32_t sends, reads, answers; /* messages that have ended */
	uint32_t received, fetched;	/* bytes of the Send, and the Read Response, under way */
	struct rdmap_read_request requests[STREAM_MAX_IRD]; /* from cursor.answers to `reads` */
};

enum {
	STREAM_BATCH_BYTES = 256 * 1024,
	STREAM_BATCH_FPDUS = 256,
	STREAM_BATCH_PARTS = 256,
};

/* What an adapter's streams share. Each has the buffers for the length of a call. */
struct stream_space {
	uint32_t one_sided_taken; /* segments that asked for no receive request */
	uint8_t input[STREAM_BATCH_BYTES];
	uint8_t output[STREAM_BATCH_BYTES + FPDU_MAX_SIZE];
	struct iovec parts[STREAM_BATCH_PARTS];
	struct stream_mark {
		uint32_t end; /* of an FPDU in the batch */
		struct stream_cursor after;
	} marks[STREAM_BATCH_FPDUS];
};

struct stream {
	/* The host sets these. */
	const struct stream_ops *ops;
	struct stream_space *space;
	bool tapped[STREAM_DIRECTIONS];
	bool muted; /* sends nothing until the peer has, or stream_unmute() */

	struct qp *qp;
	struct mpa_terms terms;
	bool awaits_rtr;
	enum stream_end end;
	struct terminate terminate;
	enum ibv_wc_status failure; /* of the oldest request, if that ends the stream */
	struct stream_output out;
	struct stream_input in;
};

/* Whether the QP could take a stream now. */
bool stream_may_start(const struct qp *qp);

/*
 * Takes the QP to RTS, and sends nothing until stream_resume(). `mss` is the size of a TCP segment.
 * The stream is zeroes, but for what the host sets.
 */
void stream_start(struct stream *stream, struct qp *qp, const struct mpa_terms *terms,
		  uint32_t mss);

/* Any of these may end the stream. */

/* Takes some of what has arrived. */
void stream_receive(struct stream *stream);
/* Sends what can be sent now. */
void stream_transmit(struct stream *stream);
void stream_resume(struct stream *stream);
void stream_unmute(struct stream *stream);
/* Whether this end has sent something, and the peer nothing. */
bool stream_is_unanswered(const struct stream *stream);
/* Sends an empty Write, which means nothing, unless a message is under way. Not with an RTR. */
void stream_nudge(struct stream *stream);
/* The peer is out of reach. If a request is under way, it runs out of retries. */
void stream_lose_way(struct stream *stream);

/* Ends the stream and lets go of it, but leaves the QP's state and queues to the caller. */
void stream_detach(struct stream *stream);

/* qp_modify() for an iWARP QP. */
MUST_USE int stream_modify_qp(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask);
