/*
 * The daemon inside the test's own process, in a scratch folder, with socket pairs for clients.
 * Teardown fails if an object or a file is left.
 */
#pragma once

#include "daemon/client.h"
#include "daemon/fabric.h"
#include "daemon/node.h"
#include "daemon/run.h"
#include "testing.h"

int rig_start(void **state);
int rig_stop(void **state);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_start, rig_stop)

/* Turns the loop once without sleeping. */
void rig_turn(void);

/* Gives the far end of a new connection. */
int rig_connect(void);
struct client *rig_newest_client(void);

/* Gives the reply's status, or -ECONNRESET if the client was dropped. */
int rig_call(int fd, const struct control_message *request, struct control_message *reply);

/* Connects and greets. `notice_fd` is the daemon's end, which this closes, or -1. */
int rig_join(uint64_t run_id, int notice_fd);

/* What a `nohca run` asks for. NULL is an option left out. */
struct wish {
	const char *node, *address, *name;
	uint64_t netns;
	const char *netns_addresses[3];
	const struct run *parent;
};

struct attempt {
	int status;
	int fd; /* the starter's */
	struct run *run;
	struct node *node;
	char error[CORE_ERROR_SIZE];
};

struct attempt rig_run(const struct wish *wish);
#define RUN(...) rig_run(&(struct wish){ __VA_ARGS__ })

/* Lets the starter go, and has the run empty for `empty_ms` already. */
void rig_leave(struct attempt *outcome, uint64_t empty_ms);

/* Good until the fourth call after. */
const struct gid *ip(const char *text);
void assert_address(const struct gid *address, const char *text);
