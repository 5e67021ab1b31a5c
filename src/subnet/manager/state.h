/*
 * What the manager knows. The switch has LID 1, the adapter at its port N has LID N + 1, and all
 * are full members of the default partition.
 */
#pragma once

#include "subnet/mad_agent.h"
#include "subnet/manager.h"
#include "wire/sa.h"
#include "wire/sa_records.h"

enum {
	MANAGER_LID = 1,
	MANAGER_PKEY = 0xffff,
	/* 4.096 us << 16, the quarter of a second that Linux also takes on RoCE. */
	PACKET_LIFETIME = 16,
};

/* An adapter or the switch itself, by the number of the switch's port. */
struct known_port {
	bool ready; /* it has been brought up, and the rest is valid */
	struct node_info node;
	char description[NODE_DESCRIPTION_SIZE];
	struct port_info own, facing;
};

struct group {
	struct member_record record; /* without a member */
	bool permanent;
	uint8_t join_states[SUBNET_PORTS];
};

struct step;

struct manager {
	struct subnet_port *port;
	struct timer_queue *timers;
	uint64_t (*now_ns)(void);
	struct mad_agent directed, by_lid, sa;
	uint32_t activity;

	/* The sweep: `step` is NULL between two. */
	const struct step *step;
	uint8_t at;
	uint64_t awaited_tid;
	bool sweeps_again;
	struct timer retry;

	struct switch_info switch_info;
	struct known_port ports[SUBNET_PORTS];
	struct group *groups[SUBNET_GROUPS]; /* by multicast LID */
};

static inline uint16_t lid_at(unsigned number)
{
	return (uint16_t)(MANAGER_LID + number);
}

/* The number of the port that is ready and has the LID, or SUBNET_NO_PORT. */
static inline uint8_t port_with_lid(const struct manager *manager, uint16_t lid)
{
	unsigned number = (unsigned)lid - MANAGER_LID;

	return number < SUBNET_PORTS && manager->ports[number].ready ? (uint8_t)number
								     : SUBNET_NO_PORT;
}

static inline struct gid known_gid(const struct known_port *port)
{
	return gid_from_guid(GID_DEFAULT_PREFIX, port->node.port_guid);
}

/* manager.c */

struct sm_info manager_info(const struct manager *manager);
/* Sends a Get or Set to the switch, or through its port `through`. Gives the transaction id or 0.
 */
uint64_t manager_ask(struct manager *manager, uint8_t through, struct smp *smp);

/* sweep.c */

void sweep_init(struct manager *manager);
/* Now, or after the one that is under way. */
void sweep_begin(struct manager *manager);
/* `answer` is NULL if none came. */
void sweep_continue(struct manager *manager, uint64_t tid, const struct smp *answer);
void unicast_block(const struct manager *manager, unsigned block, uint8_t data[SMP_DATA_SIZE]);
void pkey_block(uint8_t data[SMP_DATA_SIZE]);

/* sa.c */

/* A request to the SA, and the records that have been found for it. */
struct query {
	struct manager *manager;
	struct mad_header header;
	struct sa_header sa;
	const uint8_t *record;
	uint8_t asker;
	const struct layout *layout;
	uint64_t compared; /* the components that query_offer() compares */
	uint8_t *answer;
	size_t count, room;
	bool overflowed;
};

void sa_receive(struct mad_agent *agent, const struct mad_message *message);
/* Adds a record of the query's layout to the answer, if it matches. */
void query_offer(struct query *query, const void *record);

/* Each of these gives the MAD's status. */

/* records.c */
uint16_t find_nodes(struct query *query);
uint16_t find_ports(struct query *query);
uint16_t find_switches(struct query *query);
uint16_t find_managers(struct query *query);
uint16_t find_links(struct query *query);
uint16_t find_guids(struct query *query);
uint16_t find_pkeys(struct query *query);
uint16_t find_unicast_blocks(struct query *query);
uint16_t find_multicast_blocks(struct query *query);

/* paths.c */
uint16_t find_paths(struct query *query);

enum quantity { QUANTITY_MTU, QUANTITY_RATE, QUANTITY_LIFETIME, QUANTITIES };
/* The best that the subnet has. */
extern const struct sa_choice best_of[QUANTITIES];

/*
 * Whether `*value` is as `wish` asks, or can be lowered until it is if `may_lower`. `components`
 * starts with the bits of that selector and that value.
 */
bool wish_is_met(enum quantity quantity, struct sa_choice wish, uint64_t components, bool may_lower,
		 struct sa_choice *value);

/* groups.c */
uint16_t find_members(struct query *query);
uint16_t group_join(struct query *query);
uint16_t group_leave(struct query *query);

MUST_USE int groups_init(struct manager *manager);
void groups_free(struct manager *manager);
struct group *group_find(const struct manager *manager, const struct gid *mgid);
void groups_forget_port(struct manager *manager, uint8_t number);
/* Gives whether any port of the block is in any of its groups. */
bool multicast_block(const struct manager *manager, unsigned block, unsigned position,
		     uint8_t data[SMP_DATA_SIZE]);
