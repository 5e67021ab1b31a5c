/* The iWARP CM's table as two diagrams, whose edges say what the program is told. */
#include <stdio.h>
#include <string.h>

#include "cm/iw/table.h"
#include "sim/drawing.h"

#define IN(state) (1U << IW_CM_##state)
#define ACTIVE (IN(CONNECTING) | IN(AWAIT_REP) | IN(STARTING) | IN(TERMINATING))
#define PASSIVE                                                                                    \
	(IN(AWAIT_REQ) | IN(REQ_RCVD) | IN(ABANDONED) | IN(ACCEPTING) | IN(HANDING_OVER) |         \
	 IN(AWAIT_RTR) | IN(REJECTING))

/* Leaves out what changes nothing, and a destroy or a node's end that simply closes. */
static const struct iw_cm_cell *cell_to_show(enum iw_cm_state state, enum iw_cm_input input)
{
	const struct iw_cm_cell *cell = &iw_cm_table[state][input];
	bool lets_go = input == IW_CM_ON_DESTROY || input == IW_CM_ON_FORGET;

	return cell->action_name && cell->next != state && !(lets_go && cell->next == IW_CM_CLOSED)
		       ? cell
		       : NULL;
}

static bool look_alike(const struct iw_cm_cell *a, const struct iw_cm_cell *b)
{
	return b && a->next == b->next && a->tellings == b->tellings;
}

/* One edge for all the inputs that look like this one, unless an earlier one has drawn it. */
static void draw_edge(enum iw_cm_state state, enum iw_cm_input first, const struct iw_cm_cell *cell)
{
	const char *separator = ": ";

	for (enum iw_cm_input input = 0; input < first; input++)
		if (look_alike(cell, cell_to_show(state, input)))
			return;
	printf("    %s --> %s", iw_cm_states[state].name, iw_cm_states[cell->next].name);
	for (enum iw_cm_input input = first; input < IW_CM_INPUTS; input++) {
		if (look_alike(cell, cell_to_show(state, input))) {
			printf("%s%s", separator, iw_cm_input_names[input]);
			separator = ", ";
		}
	}
	separator = " / ";
	for (unsigned i = 0; i < IW_CM_TELLINGS; i++) {
		if (cell->tellings >> i & 1) {
			printf("%s%s", separator, iw_cm_telling_names[i]);
			separator = ", ";
		}
	}
	putchar('\n');
}

static void draw_diagram(unsigned states)
{
	printf("```mermaid\nstateDiagram-v2\n");
	for (enum iw_cm_state state = 0; state < IW_CM_STATES; state++) {
		for (enum iw_cm_input input = 0; input < IW_CM_INPUTS; input++) {
			const struct iw_cm_cell *cell = cell_to_show(state, input);

			if (cell && states >> (state == IW_CM_IDLE ? cell->next : state) & 1)
				draw_edge(state, input, cell);
		}
	}
	printf("```\n");
}

bool draw_iwarp_part(const char *name)
{
	if (strcmp(name, "initiator") == 0)
		draw_diagram(ACTIVE | IN(ESTABLISHED) | IN(CLOSING));
	else if (strcmp(name, "responder") == 0)
		draw_diagram(PASSIVE);
	else
		return false;
	return true;
}
