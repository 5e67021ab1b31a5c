/*
 * How a negotiated iWARP connection, a stream, passes between the daemon and the adapter of the
 * process that has its QP. These travel on the adapter's connection.
 *
 *   daemon                          adapter
 *   START, with the socket  ----->  takes the QP to RTS, and sends the RTR if it is the initiator
 *                           <-----  STARTED      only now does rdma_accept() return
 *                           <-----  RTR_SEEN     only from a responder whose terms name an RTR
 *   STOP, perhaps           ----->
 *                           <-----  ENDED        once the queues are flushed, and the socket closed
 *
 * ESTABLISHED follows STARTED, or RTR_SEEN where one is due, and DISCONNECTED follows ENDED: the
 * adapter raises no event of the connection manager itself. Each START is answered by exactly one
 * ENDED, with no STARTED before it if the QP could not take the stream.
 *
 * The socket does not block and has TCP_NODELAY. The daemon has read and written the MPA frames to
 * their last byte and no further. It keeps a duplicate that it never reads, so closing the socket
 * sends nothing: the daemon shuts it down after ENDED, or when the id or the process goes.
 */
#pragma once

#include "control/message.h"
#include "wire/mpa_terms.h"

enum stream_message {
	/* Notices */
	STREAM_START =
		CONTROL_FIRST_TYPE(SERVICE_ADAPTER) + 0x80, /* stream_start, and the socket */
	STREAM_STOP,					    /* stream_name */
	STREAM_CUT,  /* stream_name: a cable on its way has been pulled */
	STREAM_MEND, /* stream_name: and is back */
	/* From the adapter, one way */
	STREAM_REPORT, /* stream_report */
	/* Calls. A capture is one so that no FPDU is recorded after the answer to it. */
	STREAM_CAPTURE, /* stream_capture, cut after its last byte */
	STREAM_JUDGE,	/* stream_passage -> stream_verdict */
};

/*
 * A STOP for a stream that has ended is ignored. One with the number 0 says that the QP's
 * connection failed before it had a stream: unless it has one by now, it goes to the error state.
 */
struct stream_name {
	uint64_t number; /* never used twice */
	uint32_t qpn;
};

/* If the terms have a refusal, the adapter sends that Terminate and answers ENDED alone. */
struct stream_start {
	struct stream_name name;
	struct mpa_terms terms;
	bool taps_received; /* the peer is no adapter of the fabric, which shows what it sends
			       itself */
};

enum stream_news { STREAM_STARTED, STREAM_RTR_SEEN, STREAM_ENDED };

enum stream_ending {
	STREAM_UNUSABLE_QP,    /* there is none, or it is past RTR or has a stream */
	STREAM_CLOSED_HERE,    /* by STOP or a fault rule, or the QP left RTS or was destroyed */
	STREAM_CLOSED_BY_PEER, /* end of file */
	STREAM_BROKEN,	       /* a reset, or another error of the socket */
	STREAM_TERMINATE_SENT, /* or meant to be */
	STREAM_TERMINATE_RECEIVED, /* from the peer */
	STREAM_NO_DESCRIPTOR,	   /* it never started, as the process had none to spare */
	STREAM_NO_MEMORY,	   /* likewise */
	STREAM_ENDINGS
};

struct stream_report {
	struct stream_name name;
	uint8_t news;		   /* enum stream_news */
	uint8_t ending;		   /* of ENDED: enum stream_ending */
	uint8_t layer, type, code; /* of a Terminate */
};

/* One FPDU, before its first byte is sent or its content is acted on. */
struct stream_passage {
	uint64_t number;
	uint32_t is_sent;
};

enum stream_fate { STREAM_PASS, STREAM_DELAY, STREAM_CLOSE, STREAM_RESET };

/*
 * A delay holds up the FPDU and all behind it. To close or to reset, the adapter discards the FPDU
 * and ends the stream as CLOSED_HERE; the daemon then does that to the socket.
 */
struct stream_verdict {
	uint32_t fate;
	bool kills, unplugs; /* call TAP_STRIKE once it has been written */
	uint64_t delay_ns;
};

enum { STREAM_CAPTURE_MAX = 4096 };

/* The next bytes of one direction. Wireshark reads them best if an FPDU begins a new message. */
struct stream_capture {
	struct stream_passage of;
	uint8_t bytes[STREAM_CAPTURE_MAX];
};
