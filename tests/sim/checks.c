/* The checks that look inside the cores: for who holds what, and for leftovers. */
#include "cm/core.h"
#include "sim/tcp.h"

enum { BLOCKS_OF_AN_IDLE_NODE = 1 };

static void blame(struct sim *sim, const char *what, const struct object *object)
{
	char text[SIM_VIOLATION_SIZE / 2];

	object_describe(object, text, sizeof text);
	sim_violate(sim, "%s: %s", what, text);
}

static bool waits_only_for_its_host(const struct object *object)
{
	list_for_each(ref, &object->holds, struct ref, link)
		if (strcmp(ref->role, "route lookup") != 0 && strcmp(ref->role, "arrival") != 0)
			return false;
	return !object_has_children(object);
}

void sim_check_holders(struct sim *sim)
{
	list_for_each(object, &sim->registry.dying, struct object, in_registry)
		if (strcmp(object->type->name, "id") == 0 && !waits_only_for_its_host(object))
			blame(sim, "destroy has not finished", object);
}

static size_t check_node_at_rest(struct sim *sim, const struct sim_node *node)
{
	size_t blocks = BLOCKS_OF_AN_IDLE_NODE;

	for (size_t i = 0; i < CM_INDEXES; i++)
		if (node->cm->by[i].head)
			sim_violate(sim, "at rest, %c's table %zu has an entry",
				    sim_name(node->side), i);
	if (cm_node_has_connections(node->cm))
		sim_violate(sim, "at rest, %c has a connection", sim_name(node->side));
	if (node->held_count)
		sim_violate(sim, "at rest, %c holds a QP number", sim_name(node->side));
	for (size_t i = 0; i < SIM_ADAPTERS; i++)
		blocks += node->adapters[i] != NULL;
	return blocks;
}

static void drop_all(struct sim *sim)
{
	list_for_each_safe(packet, &sim->packets, struct sim_packet, link)
		sim_drop(sim, packet);
}

void sim_check_rest(struct sim *sim)
{
	/* Far more than all the retries of any message; a timer that outlasts it is left over. */
	sim_advance(sim, 3600 * NS_PER_S);
	if (sim->timers.count)
		sim_violate(sim, "at rest, a timer runs");
	if (!list_is_empty(&sim->sockets))
		sim_violate(sim, "at rest, a socket is open");
	list_for_each(object, &sim->registry.dying, struct object, in_registry)
		blame(sim, "at rest, a reference is left", object);

	size_t blocks = check_node_at_rest(sim, &sim->nodes[A]);

	blocks += check_node_at_rest(sim, &sim->nodes[B]);
	if (sim->blocks != blocks)
		sim_violate(sim, "at rest, %zu blocks of memory are left", sim->blocks - blocks);
}

/* Only rejections are left by now, and each is one write from its end. */
static void write_all(struct sim *sim)
{
	list_for_each_safe(socket, &sim->sockets, struct iw_socket, link)
		if (tcp_can(socket, TCP_WRITE))
			tcp_take(socket, TCP_WRITE);
}

void sim_wind_down(struct sim *sim)
{
	sim->late_completions = false;
	sim->fail_allocation = 0;
	list_for_each(id, &sim->ids, struct sim_id, link)
		if (id->cm)
			sim_destroy(sim, id);
	sim_check_holders(sim);
	sim_pay_all(sim);
	write_all(sim);
	sim_check_rest(sim);
	drop_all(sim);
}
