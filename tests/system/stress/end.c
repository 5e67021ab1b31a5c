#include "end.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "excuse.h"
#include "traffic.h"

enum { RESOLVE_MS = 10000, SILENCE_MS = 500, RETRIES = 7, MOST_READS = 4, REJECT_STALE = 10 };

enum stage { RESOLVING_ADDRESS, RESOLVING_ROUTE, CONNECTING, RUNNING, ENDING };

enum whim { DESTROY, DISCONNECT, FAIL_QP, REVOKE, WHIM_COUNT };

struct greeting {
	struct terms terms;
	struct remote_targets targets;
};

struct end {
	struct list in_lane;
	struct lane *lane;
	struct terms terms;
	struct rdma_cm_id *id;
	struct traffic traffic;
	enum stage stage;
	bool established, disconnected, refused, awaits_disconnected;
	atomic_bool last_receive_taken;
	uint32_t moments, whim_at; /* events and completions, and after which it quits, or 0 */
	uint64_t last_moment_ms;
	char trouble[96]; /* the first */
};

struct sockaddr_in address_of(uint32_t worker, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = port,
				     .sin_addr.s_addr = htonl(board_address(worker)) };
}

_Noreturn static void fail_end(const struct end *end, const char *why)
{
	const struct traffic *traffic = &end->traffic;

	fail("%016" PRIx64 " from worker %u to %u: %s at the %s (%s): stage %d, %u rounds and %u "
	     "marks of %u, %u of %u sends, %u of %u receives, first error '%s'",
	     end->terms.name, end->terms.workers[DIALLER], end->terms.workers[ACCEPTOR], why,
	     traffic->side == DIALLER ? "dialler" : "acceptor", end->trouble, end->stage,
	     traffic->rounds_begun, traffic->marks, traffic->script.rounds, traffic->sends_done,
	     traffic->sends_posted, traffic->receives_done, traffic->receives_posted,
	     ibv_wc_status_str(traffic->error));
}

static void note_moment(struct end *end)
{
	end->moments++;
	end->last_moment_ms = now_ms();
}

static struct end *new_end(struct lane *lane, const struct terms *terms, enum side side)
{
	struct end *end = malloc(sizeof *end);

	must(end);
	*end = (struct end){
		.lane = lane,
		.terms = *terms,
		.traffic = { .script = script_of(terms->name), .side = side, .rng = &lane->rng },
	};
	if (one_in(&lane->rng, 8))
		end->whim_at = 1 + rng_below(&lane->rng, one_in(&lane->rng, 2) ? 4 : 40);
	note_moment(end);
	list_append(&lane->ends, &end->in_lane);
	lane->shown->ends++;
	return end;
}

static void destroy(struct end *end)
{
	struct lane *lane = end->lane;
	const bool id_first = one_in(&lane->rng, 4);

	if (id_first)
		must(!rdma_destroy_id(end->id));
	if (end->traffic.qp) {
		must(!ibv_destroy_qp(end->traffic.qp));
		traffic_close(&end->traffic);
	}
	if (!id_first) {
		end->id->qp = NULL;
		must(!rdma_destroy_id(end->id));
	}
	if (end->traffic.side == DIALLER)
		lane->dialling[end->terms.pact] = false;
	list_remove(&end->in_lane);
	lane->shown->ends--;
	free(end);
}

static void fail_qp(struct end *end)
{
	must(!ibv_modify_qp(end->traffic.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			    IBV_QP_STATE));
}

/* After this, all that is posted must be flushed. */
static void begin_ending(struct end *end, const char *trouble, int status)
{
	if (end->stage == ENDING)
		return;
	snprintf(end->trouble, sizeof end->trouble, "%s, %d", trouble, status);
	end->stage = ENDING;
	if (!end->traffic.qp)
		return;
	if (end->established && !rdma_disconnect(end->id))
		end->awaits_disconnected = one_in(&end->lane->rng, 2);
	else
		fail_qp(end);
}

static void add_qp(struct end *end)
{
	struct lane *lane = end->lane;
	struct traffic *traffic = &end->traffic;
	struct ibv_qp_init_attr attr = { .qp_context = end,
					 .send_cq = lane->cq,
					 .recv_cq = lane->cq,
					 .cap = { MOST_STEPS, RECEIVE_DEPTH, 2, 2, MOST_INLINE },
					 .qp_type = IBV_QPT_RC };

	if (one_in(&lane->rng, 3) && pool_join(&lane->pool, &traffic->script)) {
		traffic->pool = &lane->pool;
		attr.srq = lane->pool.srq;
	}
	traffic->tardy = !board->plan.iwarp && !traffic->pool && one_in(&lane->rng, 4);
	must(!rdma_create_qp(end->id, lane->pd, &attr));
	traffic->qp = end->id->qp;
	traffic_open(traffic);
}

/* `depth` is of reads in both directions. */
static void greet(struct end *end, int (*call)(struct rdma_cm_id *, struct rdma_conn_param *),
		  uint8_t depth)
{
	add_qp(end);

	const struct greeting greeting = { end->terms, traffic_own_targets(&end->traffic) };
	struct rdma_conn_param param = { .private_data = &greeting,
					 .private_data_len = sizeof greeting,
					 .responder_resources = depth,
					 .initiator_depth = depth,
					 .retry_count = RETRIES,
					 .rnr_retry_count = RETRIES };

	end->stage = CONNECTING;
	if (call(end->id, &param))
		begin_ending(end, "connect or accept failed", errno);
}

void end_dial(struct lane *lane)
{
	const bool *vacant = memchr(lane->dialling, false, sizeof lane->dialling);
	struct terms terms;

	if (!vacant || lane->shown->ends >= MOST_ENDS ||
	    !terms_draw(&terms, lane->worker, lane->number, vacant - lane->dialling, &lane->rng))
		return;

	struct end *end = new_end(lane, &terms, DIALLER);
	struct sockaddr_in address = address_of(terms.workers[ACCEPTOR], (uint16_t)terms.door);

	lane->dialling[terms.pact] = true;
	must(!rdma_create_id(lane->channels[rng_below(&lane->rng, 2)], &end->id, end, RDMA_PS_TCP));
	if (rdma_resolve_addr(end->id, NULL, (struct sockaddr *)&address, RESOLVE_MS))
		begin_ending(end, "rdma_resolve_addr failed", errno);
}

static void take_request(struct lane *lane, const struct rdma_cm_event *event,
			 const struct greeting *greeting)
{
	const struct terms *terms = &greeting->terms;
	const bool is_meant = terms_take_request(terms, lane->worker, lane->number);

	must(event->listen_id == lane->listener);
	if (!is_meant || lane->shown->ends >= MOST_ENDS || one_in(&lane->rng, 50)) {
		terms_withdraw(terms);
		must(!rdma_destroy_id(event->id));
		return;
	}

	struct end *end = new_end(lane, terms, ACCEPTOR);

	end->id = event->id;
	end->id->context = end;
	end->traffic.peer = greeting->targets;
	if (end->traffic.script.refused) {
		end->refused = !rdma_reject(end->id, greeting, sizeof *greeting);
		begin_ending(end, "rdma_reject", end->refused ? 0 : errno);
	} else {
		greet(end, rdma_accept, event->param.conn.initiator_depth);
	}
}

static void establish(struct end *end, const struct greeting *greeting)
{
	/* A timer of 10 to 320 microseconds, in place of rdma_cm's 655 milliseconds. */
	struct ibv_qp_attr attr = { .min_rnr_timer = 1 + rng_below(&end->lane->rng, 10) };

	if (end->established || end->disconnected || end->stage < CONNECTING)
		fail_end(end, "ESTABLISHED out of turn");
	end->established = true;
	if (end->traffic.side == DIALLER) {
		if (greeting->terms.name != end->terms.name || end->traffic.script.refused)
			fail_end(end, "another connection's reply");
		end->traffic.peer = greeting->targets;
	}
	if (end->stage == ENDING)
		return;
	end->stage = RUNNING;
	if (end->traffic.tardy && ibv_modify_qp(end->traffic.qp, &attr, IBV_QP_MIN_RNR_TIMER))
		begin_ending(end, "the QP is not ready", errno);
}

static void take_event(struct end *end, const struct rdma_cm_event *event,
		       const struct greeting *greeting)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		must(end->stage == RESOLVING_ADDRESS);
		end->stage = RESOLVING_ROUTE;
		if (rdma_resolve_route(end->id, RESOLVE_MS))
			begin_ending(end, "rdma_resolve_route failed", errno);
		return;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		must(end->stage == RESOLVING_ROUTE);
		greet(end, rdma_connect, 1 + rng_below(&end->lane->rng, MOST_READS));
		return;
	case RDMA_CM_EVENT_ESTABLISHED:
		establish(end, greeting);
		return;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		must(end->disconnected);
		return;
	case RDMA_CM_EVENT_REJECTED:
		end->refused =
			end->traffic.script.refused && greeting->terms.name == end->terms.name;
		/* The peer has yet to hear that this QP number's last connection is over. */
		if (event->status == REJECT_STALE)
			terms_withdraw(&end->terms);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		if (end->disconnected)
			fail_end(end, "DISCONNECTED out of turn");
		break;
	default:
		break;
	}
	end->disconnected = true;
	begin_ending(end, rdma_event_str(event->event), event->status);
}

void end_take_event(struct lane *lane, struct rdma_cm_event *event)
{
	const struct rdma_cm_event copy = *event;
	struct greeting greeting = { 0 };

	if (copy.param.conn.private_data_len >= sizeof greeting)
		memcpy(&greeting, copy.param.conn.private_data, sizeof greeting);
	must(!rdma_ack_cm_event(event));
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		take_request(lane, &copy, &greeting);
		return;
	}

	struct end *end = copy.id->context;

	must(end && end->id == copy.id);
	note_moment(end);
	take_event(end, &copy, &greeting);
	if (one_in(&lane->rng, 16))
		must(!rdma_migrate_id(end->id, lane->channels[rng_below(&lane->rng, 2)]));
}

void end_complete(struct lane *lane, const struct ibv_wc *wc)
{
	list_for_each(end, &lane->ends, struct end, in_lane) {
		if (end->traffic.qp && end->traffic.qp->qp_num == wc->qp_num) {
			note_moment(end);
			traffic_complete(&end->traffic, wc);
			return;
		}
	}
	fail("a completion (%s) of QP %#x, which is destroyed or another lane's",
	     ibv_wc_status_str(wc->status), wc->qp_num);
}

void end_last_receive_taken(struct ibv_qp *qp)
{
	struct end *end = qp->qp_context;

	end->last_receive_taken = true;
}

/* Returns whether the end is still there. */
static bool follow_whim(struct end *end)
{
	const enum whim whim = rng_below(&end->lane->rng, WHIM_COUNT);

	end->whim_at = 0;
	terms_withdraw(&end->terms);
	/* Unpolled completions go with their QP, and the pool's buffers with them. */
	if (!end->traffic.qp || (whim == DESTROY && !end->traffic.pool)) {
		board_count(TOTAL_EXCUSED, 1);
		destroy(end);
		return false;
	}
	if (whim == REVOKE) {
		traffic_revoke(&end->traffic);
		return true;
	}
	if (whim == FAIL_QP)
		fail_qp(end);
	begin_ending(end, "a whim", whim);
	return true;
}

static void play(struct end *end)
{
	struct traffic *traffic = &end->traffic;

	traffic_advance(traffic);
	if (traffic->script.hangs_up[traffic->side] && traffic_is_whole(traffic) &&
	    traffic_is_drained(traffic))
		begin_ending(end, "done", 0);
}

static bool has_ended(struct end *end)
{
	if (end->stage != ENDING || (end->awaits_disconnected && !end->disconnected))
		return false;
	if (end->traffic.pool) {
		if (!end->last_receive_taken)
			return false;
		lane_poll(end->lane);
	}
	return traffic_is_drained(&end->traffic);
}

static void judge(struct end *end)
{
	if (end->refused) {
		board_count(TOTAL_REFUSED, 1);
	} else if (traffic_is_whole(&end->traffic)) {
		board_count(TOTAL_WHOLE, 1);
	} else if (terms_excuse_failure(&end->terms, end->established)) {
		terms_withdraw(&end->terms);
		board_count(TOTAL_EXCUSED, 1);
	} else {
		fail_end(end, "broken for no reason");
	}
}

static void advance(struct end *end, uint64_t now)
{
	const uint64_t quiet_ms = now - MIN_OF(now, end->last_moment_ms);

	if (end->stage != ENDING && end->whim_at && end->moments >= end->whim_at &&
	    !follow_whim(end))
		return;
	if (end->traffic.error != IBV_WC_SUCCESS)
		begin_ending(end, "an error completion", 0);
	if (quiet_ms > SILENCE_MS && terms_excuse_silence(&end->terms))
		begin_ending(end, "silence", 0);
	if (end->stage == RUNNING)
		play(end);
	if (has_ended(end)) {
		judge(end);
		if (end->traffic.pool)
			pool_leave(end->traffic.pool);
		destroy(end);
	} else if (quiet_ms > board->plan.patience_s * UINT64_C(1000)) {
		fail_end(end, "hang");
	}
}

void ends_advance(struct lane *lane)
{
	const uint64_t now = now_ms();

	list_for_each_safe(end, &lane->ends, struct end, in_lane)
		advance(end, now);
}

void ends_abandon(struct lane *lane)
{
	list_for_each_safe(end, &lane->ends, struct end, in_lane) {
		terms_withdraw(&end->terms);
		destroy(end);
	}
}
