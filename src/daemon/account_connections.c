/* Each end of a connection in a run's account, and how it ended. */
#include <errno.h>
#include <stdlib.h>

#include "control/account.h"
#include "daemon/account.h"
#include "daemon/fabric.h"

struct account_connection {
	struct list link;
	const struct client *client;
	struct cm_address local, remote;
	bool passive, began, established;
	const char *ending; /* NULL while it lasts */
	int32_t status;
};

static struct list live = { &live, &live };

static bool is_accounted(const struct client *client)
{
	for_each_account(account, client)
		return true;
	return false;
}

static struct account_connection *begin(const struct client *client, const struct cm_id *id,
					bool passive)
{
	struct account_connection *connection;
	struct cm_id_status status;

	if (!is_accounted(client))
		return NULL;
	cm_id_status(id, &status);
	if (status.space != CM_SPACE_TCP && status.space != CM_SPACE_IB)
		return NULL;
	connection = malloc(sizeof *connection);
	if (!connection)
		return NULL;
	*connection = (struct account_connection){ .client = client,
						   .local = status.source,
						   .remote = status.destination,
						   .passive = passive,
						   .began = passive };
	list_append(&live, &connection->link);
	return connection;
}

static void end(struct account_connection *connection, const char *ending)
{
	if (!connection->ending)
		connection->ending = ending;
}

void account_command(struct account_connection **connection, const struct client *client,
		     const struct cm_id *id, enum cm_operation operation)
{
	if (operation == CM_DO_CONNECT && !*connection)
		*connection = begin(client, id, false);
	else if (operation == CM_DO_DISCONNECT && *connection && (*connection)->established)
		end(*connection, "disconnected");
}

static void forget(struct account_connection *connection)
{
	list_remove(&connection->link);
	free(connection);
}

void account_result(struct account_connection **connection, enum cm_operation operation, int status)
{
	struct account_connection *known = *connection;
	bool accepted = status == 0 || status == -EINPROGRESS;

	if (!known)
		return;
	if (operation == CM_DO_CONNECT && !accepted && !known->began) {
		forget(known);
		*connection = NULL;
		return;
	}
	known->began = true;
	known->established |= accepted && operation == CM_DO_ESTABLISH;
	if (accepted && operation == CM_DO_REJECT)
		end(known, "rejected");
}

void account_event(struct account_connection **connection, const struct client *client,
		   const struct cm_id *id, const struct cm_event *event)
{
	static const char *const endings[] = {
		[CM_EVENT_CONNECT_ERROR] = "connect_error",
		[CM_EVENT_UNREACHABLE] = "unreachable",
		[CM_EVENT_REJECTED] = "rejected_by_peer",
		[CM_EVENT_DISCONNECTED] = "disconnected_by_peer",
	};

	if (event->type == CM_EVENT_CONNECT_REQUEST)
		*connection = begin(client, id, true);
	if (!*connection)
		return;
	(*connection)->established |= event->type == CM_EVENT_ESTABLISHED;
	/* On iWARP the program closes through its QP, so the event may come before its call. */
	if (event->type == CM_EVENT_DISCONNECTED && fabric.kind == DEVICE_IWARP)
		end(*connection, "disconnected");
	if ((size_t)event->type < ARRAY_SIZE(endings) && endings[event->type]) {
		end(*connection, endings[event->type]);
		(*connection)->status = event->status;
	}
}

static void enter(struct account *account, const struct account_connection *connection,
		  const char *ending)
{
	char local[CM_ADDRESS_TEXT_SIZE], remote[CM_ADDRESS_TEXT_SIZE];
	json_int_t so_far = json_integer_value(json_object_get(account->endings, ending));

	json_object_set_new(account->endings, ending, json_integer(so_far + 1));
	if (json_array_size(account->connections) >= ACCOUNT_MAX_CONNECTIONS)
		return;
	cm_address_format(&connection->local, local);
	cm_address_format(&connection->remote, remote);
	json_array_append_new(account->connections,
			      json_pack("{si ss ss ss sb ss si}", "pid", connection->client->pid,
					"role", connection->passive ? "passive" : "active", "local",
					local, "remote", remote, "established",
					connection->established, "ended", ending, "status",
					connection->status));
}

void account_close(struct account_connection *connection)
{
	if (!connection)
		return;
	end(connection, connection->client->dropped ? "process_ended" : "destroyed");
	for_each_account(account, connection->client)
		enter(account, connection, connection->ending);
	forget(connection);
}

void account_live_connections(const struct run *run)
{
	list_for_each(connection, &live, struct account_connection, link)
		if (run_is_within(connection->client->run, run))
			enter(run->state[SERVICE_ACCOUNT], connection,
			      connection->ending ? connection->ending : "open");
}
