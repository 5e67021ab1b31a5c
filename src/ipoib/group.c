/*
 * Multicast groups. The broadcast group is joined first: it gives the port its carrier, and the
 * other groups their parameters. The port is a member of those that the kernel is in, and keeps
 * trying to join them. Any other is joined only to send, by the first packet for it, and is left
 * when the packets stop: a subnet has few groups to give.
 */
#include <errno.h>

#include "base/subnet_tables.h"
#include "ipoib/internal.h"

#define FIRST_RETRY_NS (125 * NS_PER_MS)
#define IDLE_PERIOD_NS (30 * NS_PER_S)

enum {
	MAX_RETRY_DOUBLINGS = 7,
	/* Too few to create a group, which only the manager may do for broadcast. */
	BROADCAST_COMPONENTS = MEMBER_MGID | MEMBER_PORT_GID | MEMBER_PKEY | MEMBER_JOIN_STATE,
	GROUP_COMPONENTS = BROADCAST_COMPONENTS | MEMBER_QKEY | MEMBER_MTU_SELECTOR | MEMBER_MTU |
			   MEMBER_TRAFFIC_CLASS | MEMBER_RATE_SELECTOR | MEMBER_RATE | MEMBER_SL |
			   MEMBER_FLOW_LABEL | MEMBER_HOP_LIMIT,
};

static void free_group(struct object *object)
{
	struct group *group = container_of(object, struct group, object);
	struct ipoib_port *port = group->port;

	object_release(&group->in_port);
	port_release(port, group);
}

static const struct object_type group_type = { "group", free_group };

static struct cm_key mgid_key(const struct gid *mgid)
{
	struct cm_key key = { 0 };

	memcpy(&key, mgid, sizeof *mgid);
	return key;
}

static struct group *find(const struct ipoib_port *port, const struct gid *mgid)
{
	return cm_index_find(&port->groups_by_mgid, mgid_key(mgid), struct group, by_mgid);
}

/* What waits stays. */
static void leave(struct group *group)
{
	struct ipoib_port *port = group->port;

	if (group->route)
		CALL_HOST(port, close_route, group->route);
	group->route = NULL;
	if (cm_entry_is_indexed(&group->by_key))
		CALL_HOST(port, release, key_of(&group->by_key));
	cm_index_remove(&port->memberships, &group->by_key);
	timer_stop(port->config.timers, &group->retry);
	port->changed = true;
}

void group_destroy(struct group *group, enum ipoib_counter why)
{
	struct ipoib_port *port = group->port;

	leave(group);
	queue_drop(port, &group->waiting, why);
	timer_stop(port->config.timers, &group->idleness);
	cm_index_remove(&port->groups_by_mgid, &group->by_mgid);
	list_remove(&group->in_use_order);
	port->group_count--;
	if (port->broadcast == group)
		port->broadcast = NULL;
	object_destroy(&group->object);
}

/* May destroy the group, and for the broadcast group others too. */
static void fail(struct group *group)
{
	struct ipoib_port *port = group->port;
	uint32_t doublings = MIN_OF(group->failures, MAX_RETRY_DOUBLINGS);

	port->counters[IPOIB_FAILED_JOINS]++;
	if (!group->member) {
		group_destroy(group, IPOIB_DROPPED_NO_GROUP);
		return;
	}
	leave(group);
	queue_drop(port, &group->waiting, IPOIB_DROPPED_NO_GROUP);
	group->failures = doublings + 1;
	port_start_timer(port, &group->retry, FIRST_RETRY_NS << doublings);
	if (group == port->broadcast)
		port_lose_carrier(port);
}

/* May end as fail() does. */
static void join(struct group *group)
{
	struct ipoib_port *port = group->port;
	bool is_broadcast = group == port->broadcast;
	struct member_record wanted = is_broadcast ? (struct member_record){ 0 } : port->link;

	if (cm_entry_is_indexed(&group->by_key) || group->retry.running ||
	    !(is_broadcast ? port->active : port->carrier))
		return;
	wanted.mgid = group->mgid;
	wanted.port_gid = port->config.address.gid;
	wanted.mlid = 0;
	wanted.pkey = port->config.pkey | PKEY_FULL_MEMBER;
	wanted.mtu.selector = wanted.rate.selector = SA_EXACTLY;
	wanted.join_state = group->member ? JOIN_FULL : JOIN_SEND_ONLY_FULL;
	if (port_issue_key(port, &port->memberships, &group->by_key) ||
	    CALL_HOST(port, join, key_of(&group->by_key), &wanted,
		      is_broadcast ? BROADCAST_COMPONENTS : GROUP_COMPONENTS)) {
		cm_index_remove(&port->memberships, &group->by_key);
		fail(group);
	}
}

static void retry(struct timer *timer)
{
	join(container_of(timer, struct group, retry));
}

static void leave_if_idle(struct timer *timer)
{
	struct group *group = container_of(timer, struct group, idleness);

	if (group->used) {
		group->used = false;
		port_start_timer(group->port, timer, IDLE_PERIOD_NS);
	} else {
		group_destroy(group, IPOIB_DROPPED_NO_GROUP);
	}
}

/* The group that was sent to longest ago gives up its place, unless the kernel is in it. */
static bool make_room(struct ipoib_port *port)
{
	if (port->group_count < IPOIB_MAX_GROUPS)
		return true;
	list_for_each(group, &port->groups, struct group, in_use_order) {
		if (!group->member) {
			group_destroy(group, IPOIB_DROPPED_NO_GROUP);
			return true;
		}
	}
	return false;
}

static struct group *create(struct ipoib_port *port, const struct gid *mgid, bool member)
{
	struct group *group = port_allocate(port, sizeof *group);
	struct reader number = reader_over(mgid->raw + GID_IPV4_OFFSET, sizeof(uint32_t));

	if (!group)
		return NULL;
	object_init(&group->object, &group_type, port->config.objects, read_be32(&number));
	group->object.hexadecimal = true;
	group->port = port;
	group->mgid = *mgid;
	group->member = member;
	queue_init(&group->waiting);
	timer_init(&group->retry, retry);
	timer_init(&group->idleness, leave_if_idle);
	if (object_attach(&group->in_port, &port->object, &group->object, "group") ||
	    cm_index_add(&port->groups_by_mgid, &group->by_mgid, mgid_key(mgid))) {
		object_destroy(&group->object);
		return NULL;
	}
	list_append(&port->groups, &group->in_use_order);
	if (!member)
		port_start_timer(port, &group->idleness, IDLE_PERIOD_NS);
	port->group_count++;
	port->changed = true;
	return group;
}

int groups_create_broadcast(struct ipoib_port *port)
{
	struct gid mgid = ipoib_broadcast_mgid(port->config.pkey);

	port->broadcast = create(port, &mgid, true);
	return port->broadcast ? 0 : -ENOMEM;
}

void groups_leave(struct ipoib_port *port, enum ipoib_counter why)
{
	list_for_each_safe(group, &port->groups, struct group, in_use_order) {
		if (!group->member) {
			group_destroy(group, why);
		} else if (group != port->broadcast) {
			leave(group);
			queue_drop(port, &group->waiting, why);
			group->failures = 0;
		}
	}
}

void groups_rejoin(struct ipoib_port *port)
{
	struct group *broadcast = port->broadcast;

	groups_leave(port, IPOIB_DROPPED_NO_GROUP);
	if (!broadcast)
		return;
	leave(broadcast);
	queue_drop(port, &broadcast->waiting, IPOIB_DROPPED_NO_GROUP);
	broadcast->failures = 0;
	join(broadcast);
}

void ipoib_group_joined(struct ipoib_port *port, uint64_t key, const struct member_record *record)
{
	struct group *group =
		cm_index_find(&port->memberships, cm_key(key, 0), struct group, by_key);

	if (!group || (record && group->route))
		return;
	if (!record)
		cm_index_remove(&port->memberships, &group->by_key);
	if (!record || (group == port->broadcast && port_gain_carrier(port, record)) ||
	    CALL_HOST(port, route_to_group, record, group->member, &group->route)) {
		fail(group);
		return;
	}
	group->mlid = record->mlid;
	group->failures = 0;
	port->changed = true;
	queue_send_datagrams(port, &group->waiting, group->route);
	if (group == port->broadcast)
		list_for_each_safe(other, &port->groups, struct group, in_use_order)
			join(other);
}

void group_send(struct ipoib_port *port, const struct gid *mgid, const uint8_t *message,
		size_t size)
{
	struct group *group = find(port, mgid);

	if (!group && !(make_room(port) && (group = create(port, mgid, false)))) {
		port->counters[IPOIB_DROPPED_NO_GROUP]++;
		return;
	}
	list_remove(&group->in_use_order);
	list_append(&port->groups, &group->in_use_order);
	group->used = true;
	if (group->route) {
		transmit_datagram(port, group->route, message, size);
	} else {
		queue_add(port, &group->waiting, message, size);
		join(group);
	}
}

bool group_has_waiting(struct ipoib_port *port, const struct gid *mgid)
{
	const struct group *group = find(port, mgid);

	return group && group->waiting.count;
}

static void become_member(struct ipoib_port *port, const struct gid *mgid)
{
	struct group *group = find(port, mgid);

	if (!group && !(make_room(port) && (group = create(port, mgid, true)))) {
		port->counters[IPOIB_FAILED_JOINS]++;
		return;
	}
	if (!group->member)
		leave(group);
	timer_stop(port->config.timers, &group->idleness);
	group->member = true;
	join(group);
}

/* Groups are left first, to make room. */
void ipoib_port_set_groups(struct ipoib_port *port, const struct gid *groups, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct gid mgid = ipoib_mgid(&groups[i], port->config.pkey);
		struct group *group = find(port, &mgid);

		if (group)
			group->listed = true;
	}
	list_for_each_safe(group, &port->groups, struct group, in_use_order) {
		bool stays = group->listed || !group->member || group == port->broadcast;

		group->listed = false;
		if (!stays)
			group_destroy(group, IPOIB_DROPPED_NO_GROUP);
	}
	for (size_t i = 0; i < count; i++) {
		struct gid mgid = ipoib_mgid(&groups[i], port->config.pkey);

		become_member(port, &mgid);
	}
}
