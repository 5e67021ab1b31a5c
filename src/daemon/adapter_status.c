/*
 * QPs, counters and dying objects for `nohca status`. They are read from each process's segment, so
 * a stopped process shows too. It may be changing as we read, and nothing in it is trusted.
 */
#include <stdio.h>

#include "daemon/adapter_endpoint.h"
#include "daemon/fabric.h"
#include "daemon/status.h"
#include "transport/qp.h"

static const char *name_of(const char *const names[], size_t count, uint8_t value)
{
	return value < count && names[value] ? names[value] : "?";
}

json_t *describe_qp(const struct gate *gate, pid_t pid)
{
	static const char *const types[] = {
		[IBV_QPT_RC] = "RC",
		[IBV_QPT_UC] = "UC",
		[IBV_QPT_UD] = "UD",
		[IBV_QPT_XRC_SEND] = "XRC_SEND",
		[IBV_QPT_XRC_RECV] = "XRC_RECV",
	};
	uint32_t peer_qpn = gate->peer_qpn;

	return json_pack("{sI si ss ss so}", "qpn", (json_int_t)gate->qpn, "pid", pid, "type",
			 name_of(types, ARRAY_SIZE(types), gate->service), "state",
			 qp_state_name(gate->state), "peer_qpn",
			 peer_qpn ? json_integer(peer_qpn) : json_null());
}

void counters_add(struct transport_counters *sum, const struct transport_counters *more)
{
#define X(name) sum->name += more->name;
	TRANSPORT_COUNTERS(X)
#undef X
}

json_t *counters_describe(const struct transport_counters *counters)
{
	json_t *object = json_object();

#define X(name) json_object_set_new(object, #name, json_integer((json_int_t)counters->name));
	TRANSPORT_COUNTERS(X)
#undef X
	return object;
}

/* Adds the QPs of one adapter, and gives its counters. */
static struct transport_counters survey(const struct node *node, json_t *qps)
{
	const struct switchboard *switchboard = switchboard_of(node);
	struct transport_counters counters = switchboard->departed;

	if (node->netdev)
		counters_add(&counters, &node->netdev->sockets.counters);
	for (size_t slot = 0; slot < QPN_SLOTS; slot++) {
		const struct endpoint *endpoint = switchboard->slots[slot];

		if (!endpoint)
			continue;

		const struct published *tables = &endpoint->segment->tables;

		counters_add(&counters, &tables->counters);
		for (size_t i = 0; i < QPN_INDEXES; i++)
			if (tables->gates[i].exists)
				json_array_append_new(
					qps, describe_qp(&tables->gates[i], endpoint->client->pid));
	}
	xrc_describe_qps(node, qps);
	return counters;
}

/* "adapters" is there only if the node has several. */
void adapter_node_status(const struct node *node, json_t *status)
{
	json_t *adapters = json_object_get(status, "adapters"), *qps = json_array();
	struct transport_counters sum = { 0 };

	for_each_adapter(adapter, node) {
		const struct device_info *device = &adapter->id.device;
		size_t row = json_array_size(qps);
		const struct transport_counters counters = survey(adapter, qps);

		counters_add(&sum, &counters);
		if (!adapters)
			continue;
		json_object_set_new(json_array_get(adapters, device->index), "counters",
				    counters_describe(&counters));
		for (; row < json_array_size(qps); row++)
			json_object_set_new(json_array_get(qps, row), "device",
					    json_string(device->name));
	}
	json_object_set_new(status, "qps", qps);
	json_object_set_new(status, "counters", counters_describe(&sum));
}

static void add_dying(const struct endpoint *endpoint, json_t *dying)
{
	char report[DYING_REPORT_SIZE], *rest = report;

	memcpy(report, endpoint->segment->dying, sizeof report);
	report[sizeof report - 1] = '\0';
	for (char *line; (line = strsep(&rest, "\n")) && *line;)
		json_array_append_new(dying, json_sprintf("process %d: %s", endpoint->client->pid,
							  status_printable(line)));
}

void adapter_fabric_status(json_t *status)
{
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (endpoint_of(client))
			add_dying(endpoint_of(client), json_object_get(status, "dying"));
}
