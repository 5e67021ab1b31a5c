/* A node's listeners, connections, timewait and CM counters, for `nohca status`. */
#include <inttypes.h>

#include "daemon/cm_host.h"
#include "daemon/run.h"

struct tables {
	json_t *listeners, *connections, *timewait;
};

static json_t *pid_of(const struct cm_id *id)
{
	pid_t pid = cm_ids_pid(id);

	return pid ? json_integer(pid) : json_null();
}

static json_t *endpoint(const struct cm_address *address)
{
	char text[CM_ADDRESS_TEXT_SIZE];

	cm_address_format(address, text);
	return json_string(text);
}

static json_t *host(const struct gid *gid)
{
	char text[ADDRESS_TEXT_SIZE];

	return json_string(address_text(gid, text));
}

static json_t *communication_id(uint32_t id)
{
	return json_sprintf("%08" PRIx32, id);
}

static void add_listener(void *argument, const struct cm_id_status *id)
{
	struct tables *tables = argument;

	if (id->listening)
		json_array_append_new(tables->listeners,
				      json_pack("{so ss so si si}", "pid", pid_of(id->id), "space",
						cm_port_space_name(id->space), "address",
						endpoint(&id->source), "backlog", id->backlog,
						"waiting", id->waiting));
}

static json_t *rtr_name(enum mpa_rtr rtr)
{
	return rtr ? json_string(rtr == MPA_RTR_SEND	? "send"
				 : rtr == MPA_RTR_WRITE ? "write"
							: "read")
		   : json_null();
}

/* What the two kinds of connection do not have in common. */
static json_t *particulars(const struct cm_connection_status *connection)
{
	const struct mpa_terms *terms = connection->terms;

	if (terms)
		return json_pack("{si si si sb sb so}", "qpn", connection->local_qpn, "ird",
				 terms->ird, "ord", terms->ord, "crc", terms->crc, "markers",
				 terms->send_markers || terms->receive_markers, "rtr",
				 rtr_name(terms->rtr));
	return json_pack("{so si si}", "remote_id", communication_id(connection->remote_id), "qpn",
			 connection->local_qpn, "remote_qpn", connection->remote_qpn);
}

/* One that was made by service id is `nohca ipoib`'s, which is its own run. */
static json_t *pid_of_connection(const struct cm_connection_status *connection)
{
	const struct run *run =
		connection->id || connection->destroyed ? NULL : run_find(connection->owner);

	return run ? json_integer(run->pid) : pid_of(connection->id);
}

static json_t *connection_row(const struct cm_connection_status *connection)
{
	struct cm_id_status id;

	if (connection->id)
		cm_id_status(connection->id, &id);

	json_t *row = json_pack(
		"{so ss ss so so so}", "pid", pid_of_connection(connection), "state",
		connection->state, "side", connection->active ? "active" : "passive", "local",
		connection->id ? endpoint(&id.source) : host(&connection->local_gid), "remote",
		connection->id ? endpoint(&id.destination) : host(&connection->remote_gid),
		"local_id", communication_id(connection->local_id));

	json_object_update_new(row, particulars(connection));
	return row;
}

static json_t *timewait_row(const struct cm_connection_status *connection)
{
	return json_pack("{so so si si sI}", "local_id", communication_id(connection->local_id),
			 "remote", host(&connection->remote_gid), "qpn", connection->local_qpn,
			 "remote_qpn", connection->remote_qpn, "left_ms",
			 (json_int_t)(connection->timewait_left_ns / NS_PER_MS));
}

static void add_connection(void *argument, const struct cm_connection_status *connection)
{
	struct tables *tables = argument;

	if (connection->in_timewait)
		json_array_append_new(tables->timewait, timewait_row(connection));
	else
		json_array_append_new(tables->connections, connection_row(connection));
}

static void add_message(json_t *rows, const char *name, uint64_t sent, uint64_t received)
{
	if (sent || received)
		json_array_append_new(rows, json_pack("{ss sI sI}", "message", name, "sent",
						      (json_int_t)sent, "received",
						      (json_int_t)received));
}

/* One row for each kind of message that has been seen. */
static json_t *messages(const struct cm_counters *counters)
{
	json_t *rows = json_array();

	for (int kind = 0; kind < CM_MAD_KINDS; kind++)
		add_message(rows, cm_mad_name(kind), counters->sent[kind],
			    counters->received[kind]);
	for (int kind = 0; kind < MPA_KINDS; kind++)
		add_message(rows, mpa_kind_name(kind), counters->frames_sent[kind],
			    counters->frames_received[kind]);
	return rows;
}

static json_t *troubles(const struct cm_counters *counters)
{
	json_t *object = json_object();

	for (int i = 0; i < CM_COUNTERS; i++)
		json_object_set_new(object, cm_counter_name(i),
				    json_integer((json_int_t)counters->of[i]));
	return object;
}

void cm_status_of_node(const struct node *node, json_t *status)
{
	const struct cm_node *core = cm_station_of(node)->core;
	struct tables tables = { json_array(), json_array(), json_array() };

	cm_node_each_id(core, add_listener, &tables);
	cm_node_each_connection(core, add_connection, &tables);
	json_object_set_new(status, "listeners", tables.listeners);
	json_object_set_new(status, "connections", tables.connections);
	json_object_set_new(status, "timewait", tables.timewait);
	json_object_set_new(status, "cm_messages", messages(cm_node_counters(core)));
	json_object_set_new(status, "cm_counters", troubles(cm_node_counters(core)));
}
