/*
 * The exhaustive explorer: a breadth-first search of every position that the rules allow, so the
 * first violation that it meets has the shortest ladder.
 *
 * A position is stored as its parent and the move that led to it, and is visited by replaying. The
 * positions along the last path are kept whole, and the next path shares most of them.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#include "sim/arena.h"
#include "sim/searches.h"

enum { DEPTH_MAX = 128, FIRST_CAPACITY = 1 << 16, FAULT_BITS = 3, FAULT_MASK = 7 };

struct step {
	uint32_t parent;
	uint8_t move; /* its place in the parent's list */
};

struct waypoint {
	uint32_t position;
	struct arena arena;
};

static struct {
	const struct model_rules *rules;
	struct model *model; /* in the arena */
	struct step *steps;
	size_t count, capacity;
	uint64_t *seen; /* fingerprints, whose low bits give way to the faults that were left */
	size_t seen_count, seen_capacity;
	struct waypoint *path;
	size_t path_length;
	struct step trying;
	uint64_t moves_played;
	unsigned counted[SIM_NODES]; /* a bit for each counter that has ever risen */
	uint32_t iw_cells_taken[IW_CM_STATES];
} search;

static sigjmp_buf after_crash;

static void *checked(void *block)
{
	if (!block) {
		fprintf(stderr, "explore: out of memory\n");
		exit(2);
	}
	return block;
}

static uint64_t *slot_for(uint64_t *table, size_t capacity, uint64_t entry)
{
	size_t i = (entry >> FAULT_BITS) & (capacity - 1);

	while (table[i] && (table[i] ^ entry) >> FAULT_BITS)
		i = (i + 1) & (capacity - 1);
	return &table[i];
}

static void grow_seen(void)
{
	size_t capacity = MAX_OF(2 * search.seen_capacity, FIRST_CAPACITY);
	uint64_t *table = checked(calloc(capacity, sizeof *table));

	for (size_t i = 0; i < search.seen_capacity; i++)
		if (search.seen[i])
			*slot_for(table, capacity, search.seen[i]) = search.seen[i];
	free(search.seen);
	search.seen = table;
	search.seen_capacity = capacity;
}

/* A position that was reached with as many faults left, or more, has nothing new to show. */
static bool is_new(const struct model *model)
{
	uint64_t entry = (model_fingerprint(model) & ~(uint64_t)FAULT_MASK) | model->faults_left;

	if (2 * search.seen_count >= search.seen_capacity)
		grow_seen();

	uint64_t *slot = slot_for(search.seen, search.seen_capacity, entry);

	if (*slot && (*slot & FAULT_MASK) >= model->faults_left)
		return false;
	search.seen_count += !*slot;
	*slot = entry;
	return true;
}

static void add_position(struct step step)
{
	if (search.count == search.capacity) {
		search.capacity = MAX_OF(2 * search.capacity, FIRST_CAPACITY);
		search.steps = checked(realloc(search.steps, search.capacity * sizeof step));
	}
	search.steps[search.count++] = step;
}

static void start(FILE *log)
{
	arena_reset();
	search.model = checked(arena_memory.allocate(&arena_memory, sizeof *search.model));
	model_start(search.model, search.rules,
		    (struct sim_config){ .memory = &arena_memory, .seed = 1, .log = log });
}

static void play_nth(uint8_t nth)
{
	struct move moves[MODEL_MOVES_MAX];

	model_list_moves(search.model, moves);
	model_play(search.model, &moves[nth]);
}

/* Fills in the positions from the start to `position`, and returns how many moves that takes. */
static size_t trace_back(uint32_t position, uint32_t line[DEPTH_MAX])
{
	size_t depth = 0;

	for (uint32_t p = position; p; p = search.steps[p].parent)
		depth++;
	if (depth >= DEPTH_MAX) {
		fprintf(stderr, "explore: a ladder has more than %d moves\n", DEPTH_MAX);
		exit(2);
	}
	for (size_t i = depth + 1; i-- > 0; position = search.steps[position].parent)
		line[i] = position;
	return depth;
}

/* Returns its saved copy. */
static const struct arena *go_to(uint32_t position)
{
	uint32_t line[DEPTH_MAX];
	size_t depth = trace_back(position, line), shared = 1;

	while (shared < search.path_length && shared <= depth &&
	       search.path[shared].position == line[shared])
		shared++;
	arena_restore(&search.path[shared - 1].arena);
	for (size_t i = shared; i <= depth; i++) {
		play_nth(search.steps[line[i]].move);
		search.path[i].position = line[i];
		arena_save(&search.path[i].arena);
	}
	search.path_length = depth + 1;
	return &search.path[depth].arena;
}

static bool is_violated(void)
{
	return search.model->sim->violation[0] != '\0';
}

static void note_counters(void)
{
	for (size_t i = 0; i < IW_CM_STATES; i++)
		search.iw_cells_taken[i] |= search.model->sim->iw_cells_taken[i];
	for (enum sim_side side = A; side < SIM_NODES; side++) {
		const struct cm_counters *counters =
			cm_node_counters(search.model->sim->nodes[side].cm);

		for (size_t i = 0; i < CM_COUNTERS; i++)
			search.counted[side] |= (unsigned)(counters->of[i] != 0) << i;
	}
}

/* Returns false at a violation, which search.trying leads to. */
static bool expand(uint32_t position)
{
	const struct arena *saved = go_to(position);
	struct move moves[MODEL_MOVES_MAX];
	size_t count = model_list_moves(search.model, moves);

	for (size_t i = 0; i < count; i++) {
		if (i)
			arena_restore(saved);
		search.trying = (struct step){ position, (uint8_t)i };
		search.moves_played++;
		model_play(search.model, &moves[i]);
		note_counters();
		if (!is_violated() && is_new(search.model)) {
			add_position(search.trying);
			model_check_rest(search.model);
		}
		if (is_violated())
			return false;
	}
	return true;
}

static void on_crash(int signal)
{
	siglongjmp(after_crash, signal);
}

static void print_ladder(void)
{
	uint32_t line[DEPTH_MAX];
	size_t depth = trace_back(search.trying.parent, line);

	printf("%s: the shortest ladder to a violation has %zu moves\n\n", search.rules->name,
	       depth + 1);
	if (sigsetjmp(after_crash, true)) {
		printf("\nviolation: the core crashed\n");
		return;
	}
	start(stdout);
	for (size_t i = 1; i <= depth; i++)
		play_nth(search.steps[line[i]].move);
	play_nth(search.trying.move);
	if (!is_violated())
		model_check_rest(search.model);
	printf("\nviolation: %s\n", search.model->sim->violation);
}

static bool search_all(void)
{
	if (sigsetjmp(after_crash, true))
		return false;
	for (uint32_t position = 0; position < search.count; position++)
		if (!expand(position))
			return false;
	return true;
}

/* A search that never meets the trouble that it is there for would prove nothing. */
static bool has_met(const unsigned expected[SIM_NODES])
{
	bool met = true;

	for (enum sim_side side = A; side < SIM_NODES; side++) {
		for (enum cm_counter i = 0; i < CM_COUNTERS; i++) {
			if ((expected[side] & ~search.counted[side]) >> i & 1) {
				printf("%c never counted %s\n", sim_name(side), cm_counter_name(i));
				met = false;
			}
		}
	}
	return met;
}

/* IDLE is left out: it is forgotten only when a connect is refused before it begins. */
static bool has_taken_every_iw_cell(void)
{
	bool taken = true;

	for (enum iw_cm_state state = IW_CM_IDLE + 1; state < IW_CM_STATES; state++) {
		for (enum iw_cm_input input = 0; input < IW_CM_INPUTS; input++) {
			const struct iw_cm_cell *cell = &iw_cm_table[state][input];

			if (cell->action_name && cell->next != state &&
			    !(search.iw_cells_taken[state] >> input & 1)) {
				printf("%s never met %s\n", iw_cm_states[state].name,
				       iw_cm_input_names[input]);
				taken = false;
			}
		}
	}
	return taken;
}

static bool explore(const struct model_rules *rules)
{
	memset(&search, 0, sizeof search);
	search.rules = rules;
	search.path = checked(calloc(DEPTH_MAX, sizeof *search.path));
	search.path_length = 1;
	start(NULL);
	arena_save(&search.path[0].arena);
	is_new(search.model);
	add_position((struct step){ 0 });

	bool sound = search_all();

	if (sound)
		printf("%s: %zu states, %" PRIu64 " moves, depth %zu, no violation\n", rules->name,
		       search.seen_count, search.moves_played, search.path_length - 1);
	else
		print_ladder();
	free(search.path);
	free(search.steps);
	free(search.seen);
	return sound;
}

static int usage(void)
{
	fprintf(stderr, "usage: explore SEARCH [FAULTS]\nFAULTS is 0 to %d, and SEARCH one of:",
		FAULT_MASK);
	for (const struct search *known = searches; known->rules.name; known++)
		fprintf(stderr, " %s", known->rules.name);
	fprintf(stderr, "\n");
	return 2;
}

int main(int argc, char **argv)
{
	const struct search *chosen = searches;

	if (argc < 2 || argc > 3)
		return usage();
	while (chosen->rules.name && strcmp(chosen->rules.name, argv[1]) != 0)
		chosen++;

	struct model_rules rules = chosen->rules;
	const char *faults = argv[2];

	if (!rules.name ||
	    (faults && (faults[0] < '0' || faults[0] > '0' + FAULT_MASK || faults[1])))
		return usage();
	if (faults)
		rules.faults = (uint8_t)(faults[0] - '0');
	sigaction(SIGABRT, &(struct sigaction){ .sa_handler = on_crash }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_crash }, NULL);
	return explore(&rules) && has_met(chosen->must_count) &&
			       (!chosen->must_take_every_iw_cell || has_taken_every_iw_cell())
		       ? 0
		       : 1;
}
