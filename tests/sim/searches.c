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
		{ "connection", EVERYTHING, .routes = ROUTE(A, B), .attempts = 1, .faults = 2,
		  .restarts = 1, .hurry_inert_moves = true },
		{ TROUBLE, TROUBLE | COUNTS(NO_LISTENER) | COUNTS(REFUSED) },
	},
	{
		{ "unhurried", EVERYTHING, .routes = ROUTE(A, B), .attempts = 1 },
		{ TROUBLE, TROUBLE },
	},
	{
		{ "loopback", EVERYTHING, .routes = ROUTE(A, A), .attempts = 1, .faults = 2,
		  .restarts = 1, .hurry_inert_moves = true },
		{ TROUBLE, 0 },
	},
	{
		{ "datagram", EVERYTHING, .routes = ROUTE(A, B), .attempts = 2, .faults = 1,
		  .restarts = 1, .datagram = true, .hurry_inert_moves = true },
		{ COUNTS(TIMEOUTS), COUNTS(DUPLICATE) | COUNTS(BACKLOG_FULL) },
	},
	{
		{ "reconnect", RECONNECTION, .faults = 2,
		  .moves = EVERY_MOVE & ~(SERVER_CHOICES | MOVE_BIT(MOVE_DISCONNECT)) },
		{ COUNTS(STALE), COUNTS(STALE) },
	},
	{
		{ "disconnect", RECONNECTION, .faults = 1, .moves = EVERY_MOVE & ~SERVER_CHOICES },
		{ COUNTS(STALE), COUNTS(STALE) },
	},
	{ .rules.name = NULL },
};
