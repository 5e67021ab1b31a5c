/*
 * Which writes and reads to leave to the link, though they could be placed directly.
 *
 * A stream is quicker by the link, where both CPUs copy at once and no request costs a system call.
 * But the link needs the peer to run. So during a streak of requests the peer is sent an empty
 * train, and once it has read that, the stream moves. It stays until the program waits or pauses.
 */
#pragma once

#include "base/util.h"

struct qp;
struct send_wqe;

/* All zeroes is no streak. */
struct streak {
	uint32_t weight;  /* of its requests: their bytes, with a floor for each */
	uint32_t last_ns; /* the clock's low bits after the last of them */
	bool is_on_link;
	bool last_signals;     /* the last request, in a streak or not */
	uint8_t steady_trains; /* on the link since the last pause, up to a limit */
};

/* Before the request's first byte is placed. */
bool streak_takes_link(struct qp *qp, const struct send_wqe *wqe);

/* After each train of a streak on the link: copying and waking the peer are no pause. */
void streak_note_sent(struct qp *qp);

/* After a request's last byte has been placed, and before it completes. */
void streak_note_placed(struct qp *qp, const struct send_wqe *wqe);
