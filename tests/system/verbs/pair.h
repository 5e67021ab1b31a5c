/*
 * The fixture of the verbs tests: two sides, `near` in the test's process and `far` in either.
 *
 * Each side's memory has a twin that holds what it should contain, and only expect_copy() and its
 * like change the twin. So after every test, and without the test saying so, no other byte may have
 * changed and no completion or event may be left over.
 *
 * Expectations follow the man pages and the InfiniBand specification, then Linux's core.
 */
#pragma once

#include "side.h"
#include "testing.h"

#include <string.h>
#include <unistd.h>

extern struct side *near, *far;

/* Where the sides are. Those with two processes also run with direct placement refused. */
enum {
	IN_ONE_PROCESS = 1 << 0,
	IN_TWO_PROCESSES = 1 << 1,
	EVERYWHERE = IN_ONE_PROCESS | IN_TWO_PROCESSES,
	THROUGH_BOTH_APIS = 1 << 2, /* once more with ibv_wr_* */
	EACH_TEST_APART = 1 << 3,   /* in new processes, as a test may end them */
	DIRECT_OR_RING = 1 << 4,    /* leaves out the refusals in one direction only */
};

/*
 * Arguments: a pattern for the tests' names, then one for the placements'. If $FAR_HOST is set, the
 * only placement is "two hosts": it has the words of a command that runs another on far's host.
 * Tests whose names match $SKIPPED are left out.
 */
int run_pair_tests(const struct CMUnitTest *tests, size_t count, int where, int argc, char **argv);
int open_pair(void **state);
int close_pair(void **state);
/* Returns once SIGSTOP, SIGCONT or SIGKILL has had its effect on the other process. */
void signal_far(int number);
bool are_on_two_hosts(void);
/* The number that a jq filter takes from `nohca status --json`. */
long status_figure(const char *filter);
pid_t daemon_pid(void);

#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, open_pair, close_pair)
#define TEST(name) static void name(void **state __attribute__((unused)))

/* How long a test watches for something that must not happen. It cannot fail by being slow. */
enum { QUIET_MS = 20 };
enum { PATH_MTU_BYTES = 1024, IMMEDIATE = 0x01020304 };

static inline struct side *peer_of(const struct side *side)
{
	return side == near ? far : near;
}

/* What InfiniBand does in its place is in ib/table_cases_tool.c. */
static inline void needs_ethernet(void)
{
	if (near->lid)
		skip();
}

/* Makes both QPs and leaves them in RESET. */
void create_pair(enum ibv_qp_type type);
/* Moves a QP along RESET, INIT, RTR, RTS. */
void advance(struct side *side, enum ibv_qp_state goal);
void connect_pair(enum ibv_qp_type type);
/* Resets both QPs and connects them again. */
void reconnect_pair(void);

struct ibv_sge piece(const struct side *side, size_t offset, size_t length);
/* A signalled request with a new id, between the same offset of the side and of its peer. */
struct work work_of(const struct side *side, enum ibv_wr_opcode opcode, size_t offset,
		    size_t length);
/* Sets the remote address and key of a read, write or atomic. */
void aim(struct work *work, uint64_t address, uint32_t rkey);
struct receive receive_into(const struct side *side, size_t offset, size_t length);

void post(struct side *side, const struct work *work);
uint64_t post_receive(struct side *side, size_t offset, size_t length);

struct ibv_wc expect_completion(struct side *side, struct ibv_cq *cq, uint64_t id,
				enum ibv_wc_status status);
void expect_done(struct side *side, const struct work *work);
void expect_failed(struct side *side, const struct work *work, enum ibv_wc_status status);
struct ibv_wc expect_received(struct side *side, uint64_t id, size_t length);
void expect_quiet(struct side *side, struct ibv_cq *cq);
void expect_event(struct side *side, enum ibv_event_type type, const void *element);
void expect_state(struct side *side, enum ibv_qp_state state);

/* Notes that these bytes should have changed. check_memory() compares all of both sides. */
void note_copy(struct side *to, size_t to_offset, const struct side *from, size_t from_offset,
	       size_t length);
void note_any_change(struct side *side, size_t offset, size_t length);
void check_memory(void);
/* Gives the bytes new contents, so that copying them once more makes a difference. */
void refill(struct side *side, size_t offset, size_t length);

/* Posts a request and expects it to succeed. */
void perform(struct side *side, const struct work *work);
/* One send, write or read by `side`, with its completions and all memory checked. */
void transfer(struct side *side, enum ibv_wr_opcode opcode, size_t offset, size_t length);
/* Near posts it. Far must refuse it with this status and event, and both QPs must fail. */
void expect_refusal(const struct work *work, enum ibv_wc_status status, enum ibv_event_type event);
/* Near posts it. It must fail with this status and flush near's queues, and leave far as it was. */
void expect_local_failure(const struct work *work, enum ibv_wc_status status);

#define assert_refused(constructor, error)                                                         \
	do {                                                                                       \
		errno = 0;                                                                         \
		assert_null(constructor);                                                          \
		assert_int_equal(errno, error);                                                    \
	} while (0)
#define assert_ok(call) assert_int_equal(call, 0)

/* Waits for the condition without entering the library. */
#define AWAIT(condition)                                                                           \
	for (uint64_t deadline_ = clock_ms() + patience_ms(); !(condition); usleep(100))           \
		if (clock_ms() > deadline_)                                                        \
	fail_msg("still false: %s", #condition)
