/* The rules `kill` and `unplug`. A cable is pulled from a timer, outside every protocol core. */
#include <signal.h>
#include <stdlib.h>

#include "base/os.h"
#include "daemon/cable.h"
#include "daemon/cm_wire.h"
#include "daemon/fabric.h"
#include "daemon/tap.h"

struct outage {
	struct list link;
	const struct tap *tap;
	struct node *node;
	uint64_t duration_ns;
	enum { OUTAGE_PLANNED, OUTAGE_AWAITS_FRAME, OUTAGE_DUE, OUTAGE_BEGUN } phase;
	struct timer timer;
};

static struct list outages = { &outages, &outages };

static void outage_free(struct outage *outage)
{
	timer_stop(&loop_timers, &outage->timer);
	list_remove(&outage->link);
	free(outage);
}

static void end(struct outage *outage)
{
	struct node *node = outage->node;
	bool replugs = outage->phase == OUTAGE_BEGUN;

	outage_free(outage);
	list_for_each(other, &outages, struct outage, link)
		replugs &= other->node != node || other->phase != OUTAGE_BEGUN;
	if (replugs)
		cable_set(node, true);
}

static void go_on(struct timer *timer)
{
	struct outage *outage = container_of(timer, struct outage, timer);

	if (outage->phase == OUTAGE_BEGUN) {
		end(outage);
		return;
	}
	/* An MPA frame is written from a timer of its own, which was started after this one. */
	if (outage->phase == OUTAGE_AWAITS_FRAME) {
		outage->phase = OUTAGE_DUE;
		timer_start(&loop_timers, timer, os_now_ns());
		return;
	}
	outage->phase = OUTAGE_BEGUN;
	if (outage->duration_ns)
		timer_start(&loop_timers, timer, os_now_ns() + outage->duration_ns);
	cm_wire_deliver_due();
	cable_set(outage->node, false);
}

void tap_plan_outage(const struct tap *tap, struct node *node, uint64_t duration_ns)
{
	/* If `nohca link` has plugged the cable in meanwhile, the earlier outage is over. */
	list_for_each_safe(earlier, &outages, struct outage, link) {
		if (earlier->tap != tap || earlier->node != node)
			continue;
		if (earlier->phase != OUTAGE_BEGUN || cable_is_pulled(node))
			return;
		outage_free(earlier);
	}

	struct outage *outage = malloc(sizeof *outage);

	if (!outage)
		return;
	*outage = (struct outage){ .tap = tap, .node = node, .duration_ns = duration_ns };
	timer_init(&outage->timer, go_on);
	list_append(&outages, &outage->link);
}

/* The number of a process that has gone may be somebody else's by now. */
static bool is_connected(pid_t pid)
{
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (client->pid == pid && client->run && !client->dropped)
			return true;
	return false;
}

void tap_strike_sender(const struct node *node, pid_t pid)
{
	if (pid > 0 && is_connected(pid))
		kill(pid, SIGKILL);
	list_for_each(outage, &outages, struct outage, link) {
		if (outage->node == node && outage->phase == OUTAGE_PLANNED) {
			outage->phase =
				fabric.kind == DEVICE_IWARP ? OUTAGE_AWAITS_FRAME : OUTAGE_DUE;
			timer_start(&loop_timers, &outage->timer, os_now_ns());
		}
	}
}

void tap_end_outages(const struct tap *tap)
{
	list_for_each_safe(outage, &outages, struct outage, link)
		if (outage->tap == tap)
			end(outage);
}

void tap_forget_outages(struct node *node)
{
	list_for_each_safe(outage, &outages, struct outage, link)
		if (outage->node == node)
			outage_free(outage);
}
