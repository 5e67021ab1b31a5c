/*
 * A port's multicast memberships. A group has one request under way at most, so a leave never
 * overtakes the join before it. Calls only change a group's lists; serve() does the rest, from a
 * timer, and is the only one to call members back or to free the group.
 *
 * After a reset the manager may or may not remember a membership: OpenSM does if it has missed a
 * flap. It logs the leave of one that it has forgotten as an error, so it is asked first.
 * It is also asked after a stray answer, since a late copy of a request may have undone a newer
 * one.
 *
 * A name that the SA has picked can be picked again once its group has gone. So what is only
 * thought to remain under such a name is not left while we wait for a new one, which may be the
 * same.
 */
#include <errno.h>

#include "cm/sa/state.h"

#define TIMEOUT_NS (4 * NS_PER_S)
/* Time for those who have lost a membership to join again, which makes the question needless. */
#define REJOIN_NS NS_PER_S

enum {
	IDENTIFIES = MEMBER_MGID | MEMBER_PORT_GID | MEMBER_JOIN_STATE,
	/* What a further member may ask for, and must then find in the group. */
	COMPARED = MEMBER_QKEY | MEMBER_MLID | MEMBER_TRAFFIC_CLASS | MEMBER_SL |
		   MEMBER_FLOW_LABEL | MEMBER_HOP_LIMIT | MEMBER_SCOPE,
};

struct group {
	struct list link;
	struct member_record record; /* the SA's, once a join has succeeded */
	struct list waiting, joined, lost;
	/* Join states: those that the SA has confirmed, and those that it may have taken unheard.
	 */
	uint8_t held, doubtful;
	uint8_t former;		 /* those from before a reset, or of a stray join */
	bool is_suspect;	 /* a stray leave may have ended those that are held */
	uint64_t inquiry_ns;	 /* when to ask about them */
	enum mad_method method;	 /* of the request under way */
	uint8_t asked;		 /* its join states */
	struct sa_member *asker; /* for whom it was sent, unless that one has left */
	uint64_t owner;		 /* of the last member to leave */
	struct sa_request request;
	struct timer turn;
};

struct sa_member {
	struct list link;
	struct group *group;
	struct sa_join join;
};

static struct cm_node *node_of(const struct group *group)
{
	return group->request.adapter->node;
}

static void serve_soon(struct group *group)
{
	cm_start_timer(node_of(group), &group->turn, 0);
}

static void free_group(struct group *group)
{
	sa_request_stop(&group->request);
	timer_stop(node_of(group)->config.timers, &group->turn);
	list_remove(&group->link);
	cm_release(node_of(group), group);
}

static void admit(struct sa_member *member)
{
	list_remove(&member->link);
	list_append(&member->group->joined, &member->link);
	member->join.answer(member->join.context, 0, &member->group->record);
}

static void dismiss(struct sa_member *member, int status)
{
	const struct sa_join join = member->join;

	sa_leave(member);
	join.answer(join.context, status, NULL);
}

static bool suits(const struct member_record *group, const struct sa_join *join)
{
	uint8_t has[SA_DATA_SIZE], wants[SA_DATA_SIZE];
	uint64_t components = join->components;

	member_record_encode(group, has);
	member_record_encode(&join->wanted, wants);
	return layout_matches(&member_record_layout, has, wants, components & COMPARED) &&
	       (!(components & MEMBER_PKEY) ||
		!((group->pkey ^ join->wanted.pkey) & PKEY_PARTITION)) &&
	       (!(components & MEMBER_MTU_SELECTOR) ||
		sa_selector_admits(join->wanted.mtu.selector, group->mtu.value,
				   join->wanted.mtu.value));
}

static void ask(struct group *group, enum mad_method method, struct member_record record,
		uint64_t components, uint64_t owner)
{
	group->method = method;
	group->asked = record.join_state;
	record.port_gid = port_gid(group->request.adapter->port);
	member_record_encode(&record, sa_request_draft(&group->request, method, SA_MEMBER_RECORD,
						       components | IDENTIFIES));
	sa_request_send(&group->request, TIMEOUT_NS, owner);
}

static void serve_waiting(struct group *group, struct sa_member *member)
{
	const struct sa_join *join = &member->join;

	if (join->wanted.join_state & ~group->held || !join->wanted.join_state) {
		group->asker = member;
		ask(group, MAD_METHOD_SET, join->wanted, join->components, join->owner);
	} else if (suits(&group->record, join)) {
		admit(member);
	} else {
		dismiss(member, -EINVAL);
	}
}

static uint8_t states_unused(const struct group *group)
{
	uint8_t unused = group->held | group->doubtful;

	list_for_each(member, &group->joined, struct sa_member, link)
		unused &= (uint8_t)~member->join.wanted.join_state;
	return gid_is_zero(&group->record.mgid) ? 0 : unused;
}

static void ask_about(struct group *group, enum mad_method method, uint8_t states)
{
	ask(group, method,
	    (struct member_record){ .mgid = group->record.mgid, .join_state = states }, 0,
	    group->owner);
}

/* Whatever becomes of it, those states can no longer be counted on. */
static void ask_to_leave(struct group *group, uint8_t states)
{
	group->held &= (uint8_t)~states;
	group->doubtful &= (uint8_t)~states;
	group->former &= (uint8_t)~states;
	ask_about(group, MAD_METHOD_DELETE, states);
}

/* A port that is not ACTIVE waits for sa_groups_resume(). */
static void inquire(struct group *group)
{
	if (group->request.adapter->port->state != PORT_ACTIVE)
		return;
	if (cm_now_ns(node_of(group)) < group->inquiry_ns)
		timer_start(node_of(group)->config.timers, &group->turn, group->inquiry_ns);
	else
		ask_about(group, MAD_METHOD_GET, group->held | group->former);
}

static bool awaits_name(const struct group *group)
{
	return gid_is_zero(&group->record.mgid) && list_is_linked(&group->request.link);
}

static bool may_be_named_again(const struct group *group)
{
	const struct gid *mgid = &group->record.mgid;

	if (group->held || (mgid->raw[2] << 8 | mgid->raw[3]) != SA_MGID_SIGNATURE)
		return false;
	list_for_each(other, &group->request.adapter->sa.groups, struct group, link)
		if (awaits_name(other))
			return true;
	return false;
}

/* The SA has answered a request for a name, or never will. */
static void finish_naming(struct group *named)
{
	list_for_each(group, &named->request.adapter->sa.groups, struct group, link) {
		if (group == named || group->held)
			continue;
		if (!gid_is_zero(&named->record.mgid) &&
		    gid_equal(&group->record.mgid, &named->record.mgid)) {
			group->former = group->doubtful = 0;
			if (group->method != MAD_METHOD_SET)
				sa_request_stop(&group->request);
		}
		serve_soon(group);
	}
}

/* One step a turn, since a member that is called back may change anything. */
static void serve(struct timer *turn)
{
	struct group *group = container_of(turn, struct group, turn);
	struct sa_member *lost = list_first(&group->lost, struct sa_member, link);
	struct sa_member *waiting = list_first(&group->waiting, struct sa_member, link);

	if (waiting && group->method == MAD_METHOD_GET)
		sa_request_stop(&group->request);
	if (lost) {
		dismiss(lost, -ENETRESET);
	} else if (list_is_linked(&group->request.link)) {
		return;
	} else if (waiting) {
		serve_soon(group);
		serve_waiting(group, waiting);
	} else if (states_unused(group)) {
		if (!may_be_named_again(group))
			ask_to_leave(group, states_unused(group));
	} else if (group->former || (group->is_suspect && group->held)) {
		inquire(group);
	} else if (list_is_empty(&group->joined)) {
		free_group(group);
	}
}

/* A join under way starts afresh, since its answer may be from before the change. */
static void reset(struct group *group)
{
	uint8_t asked = list_is_linked(&group->request.link) ? group->asked : 0;

	if (!gid_is_zero(&group->record.mgid))
		group->former |= group->held | group->doubtful | asked;
	sa_request_stop(&group->request);
	group->held = group->doubtful = 0;
	group->is_suspect = false;
	group->asker = NULL;
	list_splice(&group->lost, &group->joined);
}

/* The SA has a record only if the port is in just the states that were asked about. */
static void finish_inquiry(struct group *group, int status)
{
	if (!status)
		group->doubtful |= group->former;
	if (status != -EINVAL)
		group->is_suspect = false;
	else if (!group->former)
		reset(group);
	group->former = 0;
}

static void finish_request(struct sa_request *request, int status, const uint8_t *record)
{
	struct group *group = container_of(request, struct group, request);
	struct sa_member *asker = group->asker;
	uint8_t joining = group->method == MAD_METHOD_SET ? group->asked : 0;
	bool was_nameless = gid_is_zero(&group->record.mgid);

	group->asker = NULL;
	serve_soon(group);
	if (group->method == MAD_METHOD_GET)
		finish_inquiry(group, status);
	if (status == -ETIMEDOUT)
		group->doubtful |= joining;
	if (!status && joining) {
		group->held |= joining;
		group->former &= (uint8_t)~joining;
		group->record = member_record_decode(record);
	}
	if (was_nameless)
		finish_naming(group);
	if (asker && !status && joining)
		admit(asker);
	else if (asker)
		dismiss(asker, status ? status : -EINVAL);
}

static struct group *find_or_make_group(struct cm_adapter *adapter, const struct gid *mgid)
{
	list_for_each(group, &adapter->sa.groups, struct group, link)
		if (gid_equal(&group->record.mgid, mgid) && !gid_is_zero(mgid))
			return group;

	struct group *group = cm_allocate(adapter->node, sizeof *group);

	if (!group)
		return NULL;
	group->record.mgid = *mgid;
	list_init(&group->waiting);
	list_init(&group->joined);
	list_init(&group->lost);
	sa_request_init(&group->request, adapter, finish_request);
	timer_init(&group->turn, serve);
	list_append(&adapter->sa.groups, &group->link);
	return group;
}

int sa_join(struct cm_adapter *adapter, const struct sa_join *join, struct sa_member **joined)
{
	struct group *group = find_or_make_group(adapter, &join->wanted.mgid);

	if (!group)
		return -ENOMEM;
	serve_soon(group);

	struct sa_member *member = cm_allocate(adapter->node, sizeof *member);

	if (!member)
		return -ENOMEM;
	member->group = group;
	member->join = *join;
	list_append(&group->waiting, &member->link);
	*joined = member;
	return 0;
}

void sa_leave(struct sa_member *member)
{
	struct group *group = member->group;

	if (group->asker == member)
		group->asker = NULL;
	group->owner = member->join.owner;
	list_remove(&member->link);
	cm_release(node_of(group), member);
	serve_soon(group);
}

void sa_groups_reset(struct cm_adapter *adapter)
{
	list_for_each(group, &adapter->sa.groups, struct group, link)
		reset(group);
	sa_groups_resume(adapter);
}

void sa_groups_resume(struct cm_adapter *adapter)
{
	list_for_each(group, &adapter->sa.groups, struct group, link) {
		group->inquiry_ns = cm_now_ns(adapter->node) + REJOIN_NS;
		serve_soon(group);
	}
}

void sa_groups_follow_pkeys(struct cm_adapter *adapter)
{
	list_for_each(group, &adapter->sa.groups, struct group, link)
		if (group->held && port_pkey_index(adapter->port, group->record.pkey) < 0)
			reset(group);
	sa_groups_resume(adapter);
}

void sa_groups_take_stray(struct cm_adapter *adapter, const struct mad_header *header,
			  const uint8_t *record)
{
	const struct member_record done = member_record_decode(record);
	struct group *group = find_or_make_group(adapter, &done.mgid);

	if (!group)
		return;
	serve_soon(group);
	if (header->method == mad_response_method(MAD_METHOD_DELETE))
		group->is_suspect = true;
	else if (done.join_state & ~(group->held | group->former) && !gid_is_zero(&done.mgid))
		group->former |= done.join_state & ~group->held;
	else
		return;
	if (group->method == MAD_METHOD_GET)
		sa_request_stop(&group->request);
	group->inquiry_ns = cm_now_ns(adapter->node) + REJOIN_NS;
}

void sa_groups_forget(struct cm_adapter *adapter)
{
	list_for_each_safe(group, &adapter->sa.groups, struct group, link)
		free_group(group);
}
