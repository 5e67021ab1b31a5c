#include "daemon/cm_second_try.h"

#include <stdlib.h>

#include "daemon/cm_grace.h"
#include "daemon/cm_remote.h"

#define PAUSE_NS (20 * NS_PER_MS)

/* A REQ that left less than CM_GRACE_NS ago. */
struct attempt {
	struct list link;
	struct timer expiry, repeat;
	struct cm_station *from;
	uint64_t service_id;
	uint32_t local_id, psn;
	struct cm_packet packet;
};

static struct list attempts = { &attempts, &attempts };
static size_t attempt_count;

static void discard(struct attempt *attempt)
{
	timer_stop(&loop_timers, &attempt->expiry);
	timer_stop(&loop_timers, &attempt->repeat);
	list_remove(&attempt->link);
	attempt_count--;
	free(attempt);
}

struct survey {
	const struct attempt *attempt;
	bool is_unanswered, has_sibling;
};

static void examine(void *argument, const struct cm_connection_status *status)
{
	struct survey *survey = argument;
	const struct attempt *attempt = survey->attempt;

	if (!status->active || status->destroyed || status->in_timewait)
		return;
	if (status->local_id == attempt->local_id)
		survey->is_unanswered = !status->remote_id;
	else if (status->remote_id && status->service_id == attempt->service_id &&
		 gid_equal(&status->remote_gid, &attempt->packet.destination))
		survey->has_sibling = true;
}

static struct survey survey_for(const struct attempt *attempt)
{
	struct survey survey = { .attempt = attempt };

	cm_node_each_connection(attempt->from->core, examine, &survey);
	return survey;
}

static void repeat(struct timer *timer)
{
	struct attempt *attempt = container_of(timer, struct attempt, repeat);

	if (survey_for(attempt).is_unanswered)
		cm_remote_send(attempt->from->node, &attempt->packet, attempt->psn);
}

/* A REJ that was ignored must still be made up for. The next one gets through. */
static void expire(struct timer *timer)
{
	struct attempt *attempt = container_of(timer, struct attempt, expiry);

	if (attempt->repeat.running)
		repeat(&attempt->repeat);
	discard(attempt);
}

void cm_second_try_note(struct cm_station *from, const struct cm_packet *packet, uint32_t psn)
{
	struct attempt *attempt;
	struct cm_mad mad;

	if (attempt_count == CM_BACKLOG_MAX || cm_mad_decode(&mad, packet->mad, MAD_SIZE) ||
	    mad.kind != CM_MAD_REQ || !(attempt = malloc(sizeof *attempt)))
		return;
	*attempt = (struct attempt){ .from = from,
				     .service_id = mad.req.service_id,
				     .local_id = mad.local_id,
				     .psn = psn,
				     .packet = *packet };
	list_append(&attempts, &attempt->link);
	attempt_count++;
	timer_init(&attempt->repeat, repeat);
	timer_init(&attempt->expiry, expire);
	timer_start(&loop_timers, &attempt->expiry, cm_deadline_after(CM_GRACE_NS));
}

bool cm_second_try_take(struct cm_station *to, const struct gid *source, const struct cm_mad *mad)
{
	if (mad->kind != CM_MAD_REJ || mad->rej.reason != CM_REJ_INVALID_SERVICE_ID)
		return false;
	list_for_each(attempt, &attempts, struct attempt, link) {
		if (attempt->from != to || attempt->local_id != mad->remote_id ||
		    !gid_equal(&attempt->packet.destination, source))
			continue;
		if (!survey_for(attempt).has_sibling)
			return false;
		timer_start(&loop_timers, &attempt->repeat, cm_deadline_after(PAUSE_NS));
		return true;
	}
	return false;
}

void cm_second_try_forget(const struct cm_station *station)
{
	list_for_each_safe(attempt, &attempts, struct attempt, link)
		if (attempt->from == station)
			discard(attempt);
}
