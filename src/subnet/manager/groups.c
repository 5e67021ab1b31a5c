/*
 * Multicast groups (IBTA volume 1, 15.2.5.17). A group lasts while it has a full member, except the
 * broadcast group of IPoIB, which is always there. The switch is told before the asker is, since
 * SMPs overtake other MADs.
 */
#include <errno.h>
#include <stdlib.h>

#include "subnet/manager/state.h"
#include "wire/cursor.h"
#include "wire/ipoib.h"

enum {
	RECEIVES = JOIN_FULL | JOIN_NON_MEMBER,
	KEEPS_GROUP = JOIN_FULL | JOIN_SEND_ONLY_FULL,
	LINK_LOCAL_SCOPE = 2,
	NAMES_MEMBERSHIP = MEMBER_PORT_GID | MEMBER_JOIN_STATE,
	DEFINES_GROUP =
		MEMBER_QKEY | MEMBER_PKEY | MEMBER_SL | MEMBER_FLOW_LABEL | MEMBER_TRAFFIC_CLASS,
	/* Those that agree with a group only if they are equal to its own. */
	EXACT_COMPONENTS = MEMBER_MGID | MEMBER_QKEY | MEMBER_MLID | MEMBER_TRAFFIC_CLASS |
			   MEMBER_SL | MEMBER_FLOW_LABEL | MEMBER_HOP_LIMIT,
};

/* With the Q_Key and MTU that OpenSM gives it. */
static const struct member_record broadcast = {
	.mgid = { { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = 0xff, 0xff, 0xff, 0xff } },
	.qkey = IPOIB_QKEY,
	.mtu = { SA_EXACTLY, 4 },
	.rate = { SA_EXACTLY, 3 },
	.lifetime = { SA_EXACTLY, PACKET_LIFETIME },
	.pkey = MANAGER_PKEY,
	.scope = LINK_LOCAL_SCOPE,
};

/* NULL if there is no room. */
static struct group *group_add(struct manager *manager, const struct member_record *record)
{
	for (unsigned index = 0; index < SUBNET_GROUPS; index++) {
		if (manager->groups[index])
			continue;

		struct group *group = manager->groups[index] = calloc(1, sizeof *group);

		if (group) {
			group->record = *record;
			group->record.mlid = (uint16_t)(LID_FIRST_MULTICAST + index);
		}
		return group;
	}
	return NULL;
}

int groups_init(struct manager *manager)
{
	struct group *group = group_add(manager, &broadcast);

	if (!group)
		return -ENOMEM;
	group->permanent = true;
	return 0;
}

void groups_free(struct manager *manager)
{
	for (unsigned index = 0; index < SUBNET_GROUPS; index++)
		free(manager->groups[index]);
}

struct group *group_find(const struct manager *manager, const struct gid *mgid)
{
	for (unsigned index = 0; index < SUBNET_GROUPS; index++)
		if (manager->groups[index] && gid_equal(&manager->groups[index]->record.mgid, mgid))
			return manager->groups[index];
	return NULL;
}

bool multicast_block(const struct manager *manager, unsigned block, unsigned position,
		     uint8_t data[SMP_DATA_SIZE])
{
	struct writer writer = writer_over(data, SMP_DATA_SIZE);
	unsigned first = position * SMP_MASK_PORTS, any = 0;

	for (unsigned i = 0; i < SMP_BLOCK_GROUPS; i++) {
		const struct group *group = manager->groups[block * SMP_BLOCK_GROUPS + i];
		unsigned mask = 0;

		for (unsigned bit = 0; group && bit < SMP_MASK_PORTS && first + bit < SUBNET_PORTS;
		     bit++)
			mask |= (unsigned)!!(group->join_states[first + bit] & RECEIVES) << bit;
		write_be16(&writer, (uint16_t)mask);
		any |= mask;
	}
	return any;
}

static void set_join_state(struct manager *manager, struct group *group, uint8_t number,
			   uint8_t state)
{
	unsigned block = (group->record.mlid - LID_FIRST_MULTICAST) / SMP_BLOCK_GROUPS;
	unsigned position = number / SMP_MASK_PORTS;
	bool reroutes = !(group->join_states[number] & RECEIVES) != !(state & RECEIVES);
	struct smp smp = { .method = MAD_METHOD_SET,
			   .attribute = SMP_MULTICAST_TABLE,
			   .modifier = position << SMP_GROUP_POSITION_SHIFT | block };

	group->join_states[number] = state;
	if (reroutes) {
		multicast_block(manager, block, position, smp.data);
		manager_ask(manager, 0, &smp);
	}
}

static void leave(struct manager *manager, struct group *group, uint8_t number, uint8_t states)
{
	set_join_state(manager, group, number, group->join_states[number] & ~states);
	if (group->permanent)
		return;
	for (int other = 0; other < SUBNET_PORTS; other++)
		if (group->join_states[other] & KEEPS_GROUP)
			return;
	for (int other = 0; other < SUBNET_PORTS; other++)
		if (group->join_states[other])
			set_join_state(manager, group, (uint8_t)other, 0);
	manager->groups[group->record.mlid - LID_FIRST_MULTICAST] = NULL;
	free(group);
}

void groups_forget_port(struct manager *manager, uint8_t number)
{
	for (unsigned index = 0; index < SUBNET_GROUPS; index++)
		if (manager->groups[index] && manager->groups[index]->join_states[number])
			leave(manager, manager->groups[index], number, UINT8_MAX);
}

static bool meets_wishes(const struct member_record *wish, uint64_t given, bool may_lower,
			 struct member_record *record)
{
	if (given & MEMBER_PKEY && (wish->pkey ^ MANAGER_PKEY) & PKEY_PARTITION)
		return false;
	return wish_is_met(QUANTITY_MTU, wish->mtu, given / MEMBER_MTU_SELECTOR, may_lower,
			   &record->mtu) &&
	       wish_is_met(QUANTITY_RATE, wish->rate, given / MEMBER_RATE_SELECTOR, may_lower,
			   &record->rate) &&
	       wish_is_met(QUANTITY_LIFETIME, wish->lifetime, given / MEMBER_LIFETIME_SELECTOR,
			   may_lower, &record->lifetime);
}

static bool agrees(const struct query *query, const struct group *group)
{
	struct member_record wish = member_record_decode(query->record), record = group->record;
	uint8_t bytes[SA_DATA_SIZE];

	member_record_encode(&record, bytes);
	return layout_matches(&member_record_layout, bytes, query->record,
			      query->sa.components & EXACT_COMPONENTS) &&
	       meets_wishes(&wish, query->sa.components, false, &record);
}

static void offer_member(struct query *query, const struct group *group, uint8_t number,
			 uint8_t state)
{
	struct member_record record = group->record;

	record.port_gid = known_gid(&query->manager->ports[number]);
	record.join_state = state;
	query_offer(query, &record);
}

/* Members are shown only to an asker that names one, or that gives an SM_Key. */
uint16_t find_members(struct query *query)
{
	bool shows_members = query->sa.sm_key || query->compared & NAMES_MEMBERSHIP;

	query->compared &= NAMES_MEMBERSHIP | MEMBER_SCOPE;
	for (unsigned index = 0; index < SUBNET_GROUPS; index++) {
		const struct group *group = query->manager->groups[index];
		bool has_members = false;

		if (!group || !agrees(query, group))
			continue;
		for (int number = 0; number < SUBNET_PORTS && shows_members; number++) {
			if (group->join_states[number]) {
				offer_member(query, group, (uint8_t)number,
					     group->join_states[number]);
				has_members = true;
			}
		}
		if (!has_members)
			query_offer(query, &group->record);
	}
	return 0;
}

/* The form that the specification has for a group that the SA names. */
static struct gid invent_mgid(const struct member_record *record)
{
	struct gid mgid = { { 0xff, 0x10 | record->scope, 0xa0, 0x1b, 0xff, 0xff } };
	struct writer writer = writer_over(mgid.raw + sizeof mgid - 2, 2);

	write_be16(&writer, record->mlid);
	return mgid;
}

static uint16_t create(struct query *query, const struct member_record *wish, struct group **group)
{
	enum { SCOPE_BITS = 0x0f };
	uint64_t given = query->sa.components;
	bool is_named = given & MEMBER_MGID && !gid_is_zero(&wish->mgid);
	struct member_record record = {
		.mgid = wish->mgid,
		.qkey = wish->qkey,
		.pkey = MANAGER_PKEY,
		.sl = wish->sl,
		.flow_label = wish->flow_label,
		.traffic_class = wish->traffic_class,
		.hop_limit = given & MEMBER_HOP_LIMIT ? wish->hop_limit : 0,
		.scope = given & MEMBER_SCOPE ? wish->scope : LINK_LOCAL_SCOPE,
		.mtu = { SA_EXACTLY, query->manager->ports[query->asker].own.neighbour_mtu },
		.rate = best_of[QUANTITY_RATE],
		.lifetime = best_of[QUANTITY_LIFETIME],
	};

	if (!(wish->join_state & KEEPS_GROUP))
		return SA_STATUS_INVALID;
	if ((given & DEFINES_GROUP) != DEFINES_GROUP)
		return SA_STATUS_TOO_FEW_COMPONENTS;
	if ((is_named && wish->mgid.raw[0] != UINT8_MAX) ||
	    !meets_wishes(wish, given, true, &record))
		return SA_STATUS_INVALID;
	if (is_named)
		record.scope = wish->mgid.raw[1] & SCOPE_BITS;
	*group = group_add(query->manager, &record);
	if (!*group)
		return SA_STATUS_NO_RESOURCES;
	if (!is_named)
		(*group)->record.mgid = invent_mgid(&(*group)->record);
	return 0;
}

/* A port joins and leaves for itself alone. `*group` is NULL if there is no such group. */
static uint16_t read_change(struct query *query, struct member_record *wish, struct group **group)
{
	struct gid own = known_gid(&query->manager->ports[query->asker]);

	*wish = member_record_decode(query->record);
	*group =
		query->sa.components & MEMBER_MGID ? group_find(query->manager, &wish->mgid) : NULL;
	query->compared = 0;
	if ((query->sa.components & NAMES_MEMBERSHIP) != NAMES_MEMBERSHIP)
		return SA_STATUS_TOO_FEW_COMPONENTS;
	return wish->join_state && gid_equal(&wish->port_gid, &own) ? 0 : SA_STATUS_INVALID;
}

uint16_t group_join(struct query *query)
{
	struct member_record wish;
	struct group *group;
	uint16_t status = read_change(query, &wish, &group);

	if (!status && !group)
		status = create(query, &wish, &group);
	else if (!status &&
		 (!agrees(query, group) ||
		  group->record.mtu.value > query->manager->ports[query->asker].own.neighbour_mtu))
		status = SA_STATUS_INVALID;
	if (status)
		return status;
	set_join_state(query->manager, group, query->asker,
		       group->join_states[query->asker] | wish.join_state);
	offer_member(query, group, query->asker, group->join_states[query->asker]);
	return 0;
}

uint16_t group_leave(struct query *query)
{
	struct member_record wish;
	struct group *group;
	uint16_t status = read_change(query, &wish, &group);

	if (status)
		return status;
	if (!group || !(group->join_states[query->asker] & wish.join_state))
		return SA_STATUS_INVALID;
	offer_member(query, group, query->asker, wish.join_state);
	leave(query->manager, group, query->asker, wish.join_state);
	return 0;
}
