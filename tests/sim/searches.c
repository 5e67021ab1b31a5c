#include "sim/searches.h"

#define COUNTS(name) (1U << CM_COUNT_##name)

#define SERVER_CHOICES                                                                             \
	(MOVE_BIT(MOVE_FETCH) | MOVE_BIT(MOVE_REJECT) | MOVE_BIT(MOVE_NOTIFY) |                    \
	 MOVE_BIT(MOVE_STOP_LISTENING))

/* Every call, with completions and route lookups as late as they like. */
#define EVERYTHING                                                                                 \
	.moves = EVERY_MOVE, .retries = 1, .backlog = 1, .late_completions = true,                 \
	.late_routes = true

/* A second connection that meets what is left of the first. */
#define RECONNECTION                                                                               \
	.routes = ROUTE(A, B), .attempts = 2, .restarts = 1, .retries = 1, .backlog = 1,           \
	.reconnect_only = true, .delay_is_fault = true, .hurry_inert_moves = true

#define TROUBLE (COUNTS(DUPLICATE) | COUNTS(TIMEOUTS) | COUNTS(LATE_COMPLETIONS))

const struct search searches[] = {
	{
		.rules = { "connection", EVERYTHING, .routes = ROUTE(A, B), .attempts = 1,
			   .faults = 2, .restarts = 1, .hurry_inert_moves = true },
		.must_count = { TROUBLE, TROUBLE | COUNTS(NO_LISTENER) | COUNTS(REFUSED) },
	},
	{
		.rules = { "unhurried", EVERYTHING, .routes = ROUTE(A, B), .attempts = 1 },
		.must_count = { TROUBLE, TROUBLE },
	},
	{
		.rules = { "loopback", EVERYTHING, .routes = ROUTE(A, A), .attempts = 1,
			   .faults = 2, .restarts = 1, .hurry_inert_moves = true },
		.must_count = { TROUBLE, 0 },
	},
	{
		.rules = { "datagram", EVERYTHING, .routes = ROUTE(A, B), .attempts = 2,
			   .faults = 1, .restarts = 1, .datagram = true,
			   .hurry_inert_moves = true },
		.must_count = { COUNTS(TIMEOUTS), COUNTS(DUPLICATE) | COUNTS(BACKLOG_FULL) },
	},
	{
		.rules = { "reconnect", RECONNECTION, .faults = 2,
			   .moves = EVERY_MOVE & ~(SERVER_CHOICES | MOVE_BIT(MOVE_DISCONNECT)) },
		.must_count = { COUNTS(STALE), COUNTS(STALE) },
	},
	{
		.rules = { "disconnect", RECONNECTION, .faults = 1,
			   .moves = EVERY_MOVE & ~SERVER_CHOICES },
		.must_count = { COUNTS(STALE), COUNTS(STALE) },
	},
	{
		.rules = { "iwarp", .iwarp = true, .moves = EVERY_MOVE,
			   .routes = ROUTE(A, B) | ROUTE(A, A), .attempts = 1, .faults = 3,
			   .restarts = 1, .backlog = 1, .wishes = MODEL_WISHES },
		.must_count = { COUNTS(TIMEOUTS) | COUNTS(MALFORMED),
				COUNTS(TIMEOUTS) | COUNTS(MALFORMED) },
		.must_take_every_iw_cell = true,
	},
	{
		.rules = { "iwarp-crowd", .iwarp = true, .moves = EVERY_MOVE, .routes = ROUTE(A, B),
			   .attempts = 2, .faults = 2, .backlog = 1 },
		.must_count = { COUNTS(TIMEOUTS), COUNTS(TIMEOUTS) | COUNTS(BACKLOG_FULL) },
	},
	{ .rules.name = NULL },
};
