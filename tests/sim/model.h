/*
 * The simulated world as a game: in each position a list of moves, and after each move a verdict.
 * The explorer tries every move; the random simulator picks one.
 *
 * Programs may make any call as soon as the event that allows it has been raised, and go on making
 * it after later events. That covers every race between a call and events still on their way.
 */
#pragma once

#include "sim/tcp.h"

enum { MODEL_ATTEMPTS_MAX = 16, MODEL_MOVES_MAX = 255, MODEL_WISHES = 4 };

enum move_type {
	/* Calls. */
	MOVE_CONNECT,
	MOVE_FETCH,
	MOVE_ACCEPT,
	MOVE_ESTABLISH,
	MOVE_REJECT,
	MOVE_NOTIFY,
	MOVE_DISCONNECT,
	MOVE_DESTROY,
	MOVE_STOP_LISTENING,
	/* What a sound network and host do. */
	MOVE_DELIVER,
	MOVE_COMPLETE,
	MOVE_FIND_ROUTE,
	MOVE_EXPIRE,
	MOVE_TCP,
	/* Faults. */
	MOVE_DROP,
	MOVE_DUPLICATE,
	MOVE_TCP_FAULT,
	MOVE_RESTART,
	MOVE_TYPES
};

#define MOVE_BIT(type) (1U << (type))
#define ROUTE(from, to) (1U << ((from)*SIM_NODES + (to)))
#define EVERY_MOVE (MOVE_BIT(MOVE_TYPES) - 1)

struct move {
	enum move_type type;
	enum sim_side side, to;
	unsigned detail; /* a socket's step, or which wishes a connect has */
	void *subject;	 /* an id, a packet, a debt, a timer or a socket */
};

struct model_rules {
	const char *name;
	unsigned moves;	 /* the MOVE_BITs that are in play */
	unsigned routes; /* who may connect to whom */
	uint8_t attempts, faults, restarts, retries;
	uint8_t backlog;
	bool datagram, iwarp;
	uint8_t wishes; /* on iWARP: how many of the MODEL_WISHES a client may choose from */
	/* A connects again only once it or B has lost the last connection, so QP numbers recur. */
	bool reconnect_only;
	bool late_completions, late_routes;
	/*
	 * Timers normally expire in any order, whatever else could happen. With this, one that
	 * expires while a packet is in flight is a fault: that packet has been delayed.
	 */
	bool delay_is_fault;
	bool hurry_inert_moves; /* each is played as part of the move that makes it inert */
};

struct model_attempt {
	enum sim_side to;
	uint32_t comm_id; /* once its REQ has arrived */
	bool admitted;	  /* its target has made a request of it, and must know a copy */
};

struct model {
	const struct model_rules *rules;
	struct sim *sim;
	uint8_t faults_left, restarts_left, attempts_made;
	struct model_attempt attempts[MODEL_ATTEMPTS_MAX];
};

/* `config` gives the memory, the seed and the log. */
void model_start(struct model *model, const struct model_rules *rules, struct sim_config config);

/* Returns how many there are. The same position always lists them in the same order. */
size_t model_list_moves(const struct model *model, struct move moves[MODEL_MOVES_MAX]);

bool model_expiry_is_fault(const struct model *model);

/* Plays a move and checks the new position. The verdict is model->sim->violation. */
void model_play(struct model *model, const struct move *move);

/* The checks alone, after something that was not a move. */
void model_check(struct model *model);

/* If nothing can happen by itself any more, ends the game and checks that nothing is left. */
void model_check_rest(struct model *model);

bool model_find_inert_move(const struct model *model, struct move *move);

/* Equal for positions that differ only in time, counters, PSNs, ports and the faults left. */
uint64_t model_fingerprint(const struct model *model);
