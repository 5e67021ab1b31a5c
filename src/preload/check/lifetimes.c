/* Destroys that cannot finish, and objects that are never destroyed. */
#include "base/os.h"
#include "preload/check/check.h"

void lifetimes_destroying(struct handle *handle)
{
	struct dossier *dossier = handle->dossier;

	if (!dossier)
		return;
	dossiers_lock();
	region_look(dossier);
	dossiers_unlock();
	if (!handle->events.unacknowledged)
		return;
	trail_take(&dossier->destroyer);
	dossier->destroy_began_ns = os_now_ns();
}

void lifetimes_look(uint64_t now_ns)
{
	dossiers_lock();
	list_for_each(dossier, &dossiers, struct dossier, in_process) {
		uint64_t began_ns = dossier->destroy_began_ns;
		uint32_t events = dossier->handle->events.unacknowledged;

		if (!began_ns || !events || now_ns < began_ns + CHECK_PATIENCE_NS)
			continue;
		say(FINDING(UNACKNOWLEDGED_EVENT, &dossier->subject, .called = &dossier->destroyer),
		    "its destroy is waiting for %u event%s that the program took and has not "
		    "acknowledged with %s",
		    events, plural(events),
		    dossier->handle->type->kind == HANDLE_CQ
			    ? "ibv_ack_cq_events (or ibv_ack_async_event)"
			    : "ibv_ack_async_event");
	}
	dossiers_unlock();
}

static bool have_one_origin(const struct dossier *a, const struct dossier *b)
{
	const struct trail *one = &a->subject.created, *other = &b->subject.created;

	return one->depth == other->depth &&
	       memcmp(one->addresses, other->addresses,
		      (size_t)one->depth * sizeof *one->addresses) == 0;
}

/* librdmacm keeps a PD of its own for each device. */
static bool is_left_over(const struct dossier *dossier, const struct context *context)
{
	return (!context || dossier->handle->context == context) &&
	       !(dossier->is_rdmacms && dossier->handle->type->kind == HANDLE_PD) &&
	       !dossier->subject.said[REMARK_LEAK];
}

/* One remark for each place in the program, however many objects it made. */
static void list_leaks(const struct context *context, const char *when)
{
	dossiers_lock();
	list_for_each(first, &dossiers, struct dossier, in_process) {
		struct statement leak = { REMARK_LEAK, TOPIC_LEAK, .subject = &first->subject };
		unsigned more = 0;

		if (!is_left_over(first, context))
			continue;
		for (struct dossier *other = first;
		     (other = list_next(&dossiers, other, struct dossier, in_process));) {
			if (is_left_over(other, context) && have_one_origin(first, other)) {
				other->subject.said[REMARK_LEAK] = 1U << TOPIC_LEAK;
				more++;
			}
		}
		if (more)
			say(&leak, "left %s, with %u more from the same place", when, more);
		else
			say(&leak, "left %s", when);
	}
	dossiers_unlock();
}

void lifetimes_closing(struct context *context)
{
	list_leaks(context, "when its device was closed");
}

void lifetimes_at_exit(void)
{
	list_leaks(NULL, "at exit");
}
