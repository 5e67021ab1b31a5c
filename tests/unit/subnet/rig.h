/* A subnet in virtual time, with three adapters and a user of QP 0 and of QP 1 on each. */
#pragma once

#include "subnet/mad_agent.h"
#include "subnet/manager.h"
#include "testing.h"
#include "wire/sa.h"

enum { A, B, C, ADAPTERS };
/* As the built-in manager gives them. */
enum { SWITCH_LID = 1, LID_A, LID_B, LID_C };

/* Keeps the last message that it was sent. */
struct user {
	struct mad_agent agent;
	unsigned received, expired;
	struct mad_address from;
	uint8_t *bytes;
	size_t size;
};

struct adapter {
	struct subnet_port *port;
	const struct port_table *table;
	struct user smp, gsi;
	struct port_traffic traffic;
};

struct rig {
	uint64_t now_ns;
	struct timer_queue timers;
	struct subnet_tables tables;
	struct subnet *subnet;
	struct manager *manager;
	struct adapter adapters[ADAPTERS];
	/* How many copies of a packet go on: one, if this is NULL. */
	unsigned (*copies)(const struct subnet_packet *packet);
};

extern struct rig rig;

int rig_up_unmanaged(void **state);
int rig_up(void **state);
/* Fails if a timer is left. */
int rig_down(void **state);

#define MANAGED(test) cmocka_unit_test_setup_teardown(test, rig_up, rig_down)
#define UNMANAGED(test) cmocka_unit_test_setup_teardown(test, rig_up_unmanaged, rig_down)

void rig_start_manager(void);
/* Runs all that is due until then. */
void rig_advance(uint64_t duration_ns);

/* `user->agent` says what it is for. */
int user_register(struct user *user, int adapter);
void user_unregister(struct user *user);

static inline struct mad_address gsi_at(uint16_t lid)
{
	return (struct mad_address){ .lid = lid, .qpn = MAD_QPN, .qkey = MAD_QKEY };
}

/* Sends a request with a new transaction id, and gives whether a response came at once. */
bool user_ask(struct user *user, struct mad_address to, uint8_t mad[MAD_SIZE]);

enum { NO_ANSWER = -1 };

/*
 * Sends `smp` by LID, or by its path if `lid` is permissive, and replaces it with the response.
 * Gives the status or NO_ANSWER.
 */
int ask_smp(int adapter, uint16_t lid, struct smp *smp);

/* The same for the SA, whose response is left in the adapter's `gsi`. */
int ask_sa(int adapter, enum mad_method method, enum sa_attribute attribute, uint64_t components,
	   const struct layout *layout, const void *record);
