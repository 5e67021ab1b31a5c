/* What an MPA request and its reply settle (RFC 5044, RFC 6581), as one end sees it. */
#pragma once

#include "base/util.h"

/* The zero-length message with which a peer-to-peer initiator says that it is ready to receive. */
enum mpa_rtr { MPA_RTR_NONE = 0, MPA_RTR_SEND = 1, MPA_RTR_WRITE = 2, MPA_RTR_READ = 4 };

/* The codes of a Terminate from layer 2, type 0, that end a negotiation. */
enum mpa_refusal { MPA_AGREED = 0, MPA_IRD_TOO_SMALL = 6, MPA_NO_MATCHING_RTR = 7 };

struct mpa_terms {
	bool initiator;
	bool crc;	      /* in both directions */
	bool send_markers;    /* the peer asked for them */
	bool receive_markers; /* we did */
	uint8_t rtr;	      /* the one enum mpa_rtr that the initiator sends first */
	uint8_t refusal;      /* enum mpa_refusal; only an initiator has one */
	uint16_t ird, ord;    /* Read Requests outstanding: the peer's with us, and ours with it */
};

/* What one end asks for. All zeroes is what Linux's siw does. */
struct mpa_wishes {
	bool crc, markers;
	bool revision_1; /* as the initiator */
	/* Of enum mpa_rtr. An initiator offers these, and a responder takes no other, unless 0. */
	uint8_t rtrs;
};
