/*
 * Copies a Markdown file from standard input to standard output, drawing each part between
 * "<!-- drawn: NAME -->" and "<!-- end -->" afresh from a connection manager's table.
 */
#include <stdio.h>
#include <stdlib.h>

#include "cm/ib/table.h"
#include "sim/drawing.h"

#define IN(state) (1U << IB_CM_##state)
#define BEGIN_MARK "<!-- drawn: "
#define END_MARK "<!-- end -->\n"

enum { NAME_SIZE = 32 };

#define LAP_STATES                                                                                 \
	(IN(LAP_IDLE) | IN(LAP_SENT) | IN(MRA_LAP_RCVD) | IN(LAP_RCVD) | IN(MRA_LAP_SENT))
#define CLOSING_STATES (IN(DREQ_SENT) | IN(DREQ_RCVD) | IN(CLOSING) | IN(TIMEWAIT))

/* It shows every edge from one of its own states, and the edges into them from `entries`. */
static const struct diagram {
	const char *name;
	unsigned own, entries, hidden;
} diagrams[] = {
	{ "active", IN(REQ_SENT) | IN(MRA_REQ_RCVD) | IN(REP_RCVD) | IN(MRA_REP_SENT), IN(IDLE),
	  0 },
	{ "passive", IN(REQ_RCVD) | IN(MRA_REQ_SENT) | IN(REP_SENT) | IN(MRA_REP_RCVD), IN(IDLE),
	  0 },
	{ "closing", CLOSING_STATES, IN(ESTABLISHED), 0 },
	{ "alternate", LAP_STATES, IN(ESTABLISHED), CLOSING_STATES },
	{ "sidr", IN(SIDR_REQ_SENT) | IN(SIDR_REQ_RCVD), IN(IDLE), 0 },
};

/* Every state has the same cell for a node that is destroyed, so it is left out. */
static const struct ib_cm_cell *cell_to_show(enum ib_cm_state state, enum ib_cm_input input)
{
	const struct ib_cm_cell *cell = &ib_cm_table[state][input];

	return cell->action_name && input != IB_CM_ON_FORGET ? cell : NULL;
}

static void draw_edge(enum ib_cm_state from, enum ib_cm_state to)
{
	bool drawn = false;

	for (enum ib_cm_input input = 0; input < IB_CM_INPUTS; input++) {
		const struct ib_cm_cell *cell = cell_to_show(from, input);

		if (!cell || cell->next != to)
			continue;
		if (!drawn)
			printf("    %s --> %s", ib_cm_states[from].name, ib_cm_states[to].name);
		printf("%s %s", drawn ? "," : ":", ib_cm_input_names[input]);
		drawn = true;
	}
	if (drawn)
		putchar('\n');
}

static void draw_diagram(const struct diagram *diagram)
{
	printf("```mermaid\nstateDiagram-v2\n");
	for (enum ib_cm_state from = 0; from < IB_CM_STATES; from++) {
		unsigned targets = 0;

		if (diagram->own >> from & 1)
			targets = ~diagram->hidden;
		else if (diagram->entries >> from & 1)
			targets = diagram->own;
		for (enum ib_cm_state to = 0; to < IB_CM_STATES; to++)
			if (to != from && targets >> to & 1)
				draw_edge(from, to);
	}
	printf("```\n");
}

static bool same_effect(const struct ib_cm_cell *a, const struct ib_cm_cell *b)
{
	return a && b && a->action == b->action && a->next == b->next && a->event == b->event;
}

/* One row for all the inputs that have this one's effect, unless an earlier one has drawn it. */
static void draw_row(enum ib_cm_state state, enum ib_cm_input first)
{
	const struct ib_cm_cell *cell = cell_to_show(state, first);

	if (!cell)
		return;
	for (enum ib_cm_input input = 0; input < first; input++)
		if (same_effect(cell, cell_to_show(state, input)))
			return;
	printf("| %s | %s", ib_cm_states[state].name, ib_cm_input_names[first]);
	for (enum ib_cm_input input = first + 1; input < IB_CM_INPUTS; input++)
		if (same_effect(cell, cell_to_show(state, input)))
			printf(", %s", ib_cm_input_names[input]);
	printf(" | %s | %s | %s |\n", cell->action ? cell->action_name : "",
	       cell->next == state ? "" : ib_cm_states[cell->next].name,
	       cell->event ? ib_cm_event_names[cell->event] : "");
}

static void draw_cells(void)
{
	printf("| State | Input | Action | Next state | Event |\n|---|---|---|---|---|\n");
	for (enum ib_cm_state state = 0; state < IB_CM_STATES; state++)
		for (enum ib_cm_input input = 0; input < IB_CM_INPUTS; input++)
			draw_row(state, input);
}

static bool draw(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(diagrams); i++) {
		if (strcmp(name, diagrams[i].name) == 0) {
			draw_diagram(&diagrams[i]);
			return true;
		}
	}
	if (strcmp(name, "cells") != 0)
		return draw_iwarp_part(name);
	draw_cells();
	return true;
}

int main(void)
{
	char *line = NULL, name[NAME_SIZE];
	size_t size = 0, marks = 0, parts = 0;
	bool inside = false;

	while (getline(&line, &size, stdin) > 0) {
		inside = inside && strcmp(line, END_MARK) != 0;
		if (inside)
			continue;
		fputs(line, stdout);
		inside = sscanf(line, BEGIN_MARK "%31s", name) == 1;
		marks += inside;
		parts += inside && draw(name);
	}
	free(line);
	if (!inside && parts && parts == marks)
		return 0;
	fprintf(stderr, "draw_tables: a marked part is missing, unknown or not ended\n");
	return 1;
}
