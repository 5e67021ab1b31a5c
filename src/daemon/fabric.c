#include "daemon/fabric.h"

#include "daemon/client.h"
#include "daemon/node.h"
#include "daemon/run.h"
#include "daemon/service.h"

struct fabric fabric;

int fabric_start(const char *name, enum device_kind kind)
{
	int error = loop_init();

	fabric = (struct fabric){ .name = name, .kind = kind };
	list_init(&fabric.nodes);
	list_init(&fabric.runs);
	list_init(&fabric.clients);
	object_registry_init(&fabric.objects);
	for (int i = 0; i < SERVICE_COUNT && !error; i++) {
		if (services[i]->start)
			error = services[i]->start();
		if (error)
			services_unwind(i, stop, );
	}
	return error;
}

void fabric_turn(void)
{
	loop_turn();
	clients_reap();
	nodes_reap();
}

bool fabric_is_idle(void)
{
	return list_is_empty(&fabric.clients) && list_is_empty(&fabric.nodes);
}

void fabric_stop(void)
{
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		client_drop(client);
	clients_reap();
	list_for_each_safe(node, &fabric.nodes, struct node, in_fabric)
		runs_evict_node(node);
	services_unwind(SERVICE_COUNT, stop, );
	loop_finish();
}
