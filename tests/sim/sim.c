/* The world's memory, nodes, network and clock. */
#include "sim/sim.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/rng.h"
#include "sim/tcp.h"

void sim_violate(struct sim *sim, const char *format, ...)
{
	va_list arguments;

	if (sim->violation[0])
		return;
	va_start(arguments, format);
	vsnprintf(sim->violation, sizeof sim->violation, format, arguments);
	va_end(arguments);
}

void sim_log(const struct sim *sim, const char *format, ...)
{
	va_list arguments;

	if (!sim->config.log)
		return;
	va_start(arguments, format);
	vfprintf(sim->config.log, format, arguments);
	va_end(arguments);
	fputc('\n', sim->config.log);
}

void *sim_allocate(struct sim *sim, size_t size)
{
	void *block = sim->config.memory->allocate(sim->config.memory, size);

	if (!block)
		abort();
	return block;
}

void sim_release(struct sim *sim, void *block)
{
	sim->config.memory->release(sim->config.memory, block);
}

static void *core_allocate(const struct cm_memory *memory, size_t size)
{
	struct sim *sim = container_of(memory, struct sim, core_memory);

	if (sim->fail_allocation && --sim->fail_allocation == 0) {
		sim_log(sim, "        an allocation fails");
		return NULL;
	}
	sim->allocations++;
	sim->blocks++;
	return sim_allocate(sim, size);
}

static void core_release(const struct cm_memory *memory, void *block)
{
	struct sim *sim = container_of(memory, struct sim, core_memory);

	sim->blocks--;
	sim_release(sim, block);
}

static void start_adapter(struct sim_node *node, unsigned index)
{
	if (cm_adapter_create(node->cm, sim_device(node->side, index), &node->adapters[index]))
		abort();
}

void sim_add_adapter(struct sim *sim, enum sim_side side)
{
	start_adapter(&sim->nodes[side], 1);
}

static void start_node(struct sim *sim, enum sim_side side)
{
	struct sim_node *node = &sim->nodes[side];
	struct rng seeds = { sim->config.seed ^ (uint64_t)node->starts++ << 40 ^
			     (uint64_t)side << 60 };
	const struct cm_config config = {
		.host = &sim_host,
		.iw_host = sim->config.iwarp ? &sim_iw_host : NULL,
		.context = node,
		.memory = &sim->core_memory,
		.timers = &sim->timers,
		.registry = &sim->registry,
		.seed = rng_next(&seeds),
		.speedup = sim->config.speedup,
		.max_retries = sim->config.max_retries,
	};

	node->sim = sim;
	node->side = side;
	memset(node->adapters, 0, sizeof node->adapters);
	if (cm_node_create(&config, &node->cm))
		abort();
	start_adapter(node, 0);
}

struct sim *sim_create(const struct sim_config *config)
{
	const struct cm_memory *memory = config->memory ? config->memory : &cm_heap;
	struct sim *sim = memory->allocate(memory, sizeof *sim);

	if (!sim)
		abort();
	sim->config = *config;
	sim->config.memory = memory;
	sim->core_memory = (struct cm_memory){ core_allocate, core_release };
	object_registry_init(&sim->registry);
	list_init(&sim->ids);
	list_init(&sim->events);
	list_init(&sim->packets);
	list_init(&sim->debts);
	list_init(&sim->sockets);
	if (config->iwarp)
		sim->last_written = sim_allocate(sim, sizeof *sim->last_written);
	start_node(sim, A);
	start_node(sim, B);
	return sim;
}

static void stop_node(struct sim *sim, enum sim_side side)
{
	cm_node_destroy(sim->nodes[side].cm);
	list_for_each_safe(debt, &sim->debts, struct sim_debt, link)
		if (debt->side == side)
			sim_pay(sim, debt);
	if (sim->nodes[side].held_count)
		sim_violate(sim, "a node that was destroyed still holds QP numbers");
}

void sim_restart(struct sim *sim, enum sim_side side)
{
	sim_log(sim, "%c restarts", sim_name(side));
	sim->fail_allocation = 0;
	stop_node(sim, side);
	start_node(sim, side);
}

size_t sim_free(struct sim *sim)
{
	stop_node(sim, A);
	stop_node(sim, B);
	list_for_each_safe(packet, &sim->packets, struct sim_packet, link)
		sim_release(sim, packet);
	list_for_each_safe(event, &sim->events, struct sim_event, link)
		sim_release(sim, event);
	list_for_each_safe(id, &sim->ids, struct sim_id, link)
		sim_release(sim, id);
	list_for_each_safe(socket, &sim->sockets, struct iw_socket, link)
		sim_release(sim, socket);
	if (sim->last_written)
		sim_release(sim, sim->last_written);

	size_t leaked = sim->blocks;

	sim_release(sim, sim);
	return leaked;
}

static void log_flight(const struct sim *sim, const struct sim_packet *packet, const char *head)
{
	const char *name = cm_mad_name(packet->kind);

	if (packet->from == B && packet->to == A)
		sim_log(sim, "A %s--%s--- B", *head == 'x' ? "x" : head[1] ? "<<" : "<", name);
	else
		sim_log(sim, "%c ---%s--%s %c", sim_name(packet->from), name, head,
			sim_name(packet->to));
}

static void remove_packet(struct sim *sim, struct sim_packet *packet)
{
	list_remove(&packet->link);
	sim_release(sim, packet);
}

void sim_deliver(struct sim *sim, struct sim_packet *packet, bool keep_copy)
{
	log_flight(sim, packet, keep_copy ? ">>" : ">");
	cm_adapter_receive(sim->nodes[packet->to].adapters[packet->adapter], &packet->packet,
			   MAD_SIZE);
	if (!keep_copy)
		remove_packet(sim, packet);
}

void sim_drop(struct sim *sim, struct sim_packet *packet)
{
	log_flight(sim, packet, "x");
	remove_packet(sim, packet);
}

void sim_pay(struct sim *sim, struct sim_debt *debt)
{
	list_remove(&debt->link);
	if (debt->send) {
		sim_log(sim, "%c: the send of its %s completes", sim_name(debt->side),
			cm_mad_name(debt->kind));
		sim->completing = debt;
		cm_mad_sent(debt->send);
		sim->completing = NULL;
	} else {
		sim_log(sim, "%c: a route lookup ends", sim_name(debt->side));
		cm_id_route_found(debt->id, debt->status, &debt->answer);
	}
	sim_release(sim, debt);
}

void sim_pay_all(struct sim *sim)
{
	list_for_each_safe(debt, &sim->debts, struct sim_debt, link)
		sim_pay(sim, debt);
}

void sim_expire(struct sim *sim, struct timer *timer)
{
	timer_stop(&sim->timers, timer);
	timer->expire(timer);
}

void sim_advance(struct sim *sim, uint64_t ns)
{
	uint64_t end_ns = sim->now_ns + ns;

	while (timer_queue_deadline(&sim->timers) <= end_ns) {
		sim->now_ns = timer_queue_deadline(&sim->timers);
		sim_log(sim, "at %" PRIu64 " ms", sim->now_ns / NS_PER_MS);
		timer_queue_run(&sim->timers, sim->now_ns);
	}
	sim->now_ns = end_ns;
}
