/*
 * The programs' ids: each client has a table from its keys to ids of the core. Commands go in, and
 * events come out with a snapshot of their id. A client's end destroys its ids.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/hash.h"
#include "daemon/account.h"
#include "daemon/cm_grace.h"
#include "daemon/fabric.h"
#include "daemon/iw_host.h"
#include "daemon/run.h"
#include "daemon/tap_service.h"
#include "daemon/wait.h"

/* The context of a cm_id. client->state[SERVICE_CM] is the table. */
struct entry {
	struct object object;
	struct ref of_client;
	uint64_t key;
	struct client *client;
	struct cm_id *id;
	uint32_t *tally; /* of a request: its port's count in the station */
	struct account_connection *accounted;
	UT_hash_handle hh;
};

/* The reply being made, which may take an event of this id along. */
static struct {
	const struct cm_id *id;
	struct cm_update update;
} reply;

static const struct object_type entry_type = { "program's id", object_free_allocation };

/* NULL without memory, or if the client is ending. */
static struct entry *entry_add(struct client *client, uint64_t key, struct cm_id *id)
{
	struct entry *table = client->state[SERVICE_CM];
	struct entry *entry = malloc(sizeof *entry);

	if (!entry)
		return NULL;
	*entry = (struct entry){ .key = key, .client = client, .id = id };
	object_init(&entry->object, &entry_type, &fabric.objects, (uint32_t)key);
	if (object_attach(&entry->of_client, &client->object, &entry->object, "events") == 0)
		HASH_ADD(hh, table, key, sizeof key, entry);
	if (!entry->hh.tbl) {
		object_release(&entry->of_client);
		object_destroy(&entry->object);
		return NULL;
	}
	client->state[SERVICE_CM] = table;
	cm_id_set_context(id, entry);
	return entry;
}

static void entry_remove(struct entry *entry)
{
	struct entry *table = entry->client->state[SERVICE_CM];

	if (entry->tally)
		--*entry->tally;
	account_close(entry->accounted);
	HASH_DELETE(hh, table, entry);
	entry->client->state[SERVICE_CM] = table;
	object_release(&entry->of_client);
	object_destroy(&entry->object);
}

static void entry_destroy(struct entry *entry)
{
	cm_id_destroy(entry->id);
	entry_remove(entry);
}

static int entry_create(struct client *client, const struct cm_origin *origin, struct entry **entry)
{
	const struct cm_id_params params = { .space = origin->space,
					     .qp_type = origin->qp_type,
					     .owner = client->run->id,
					     .privileged = origin->privileged,
					     .v6_only = origin->v6_only,
					     .mpa = origin->mpa };
	struct cm_id *id;
	int error = cm_id_create(cm_station_of(client->node)->core, &params, &id);

	if (error)
		return error;
	*entry = entry_add(client, origin->key, id);
	if (*entry)
		return 0;
	cm_id_destroy(id);
	return -ENOMEM;
}

pid_t cm_ids_pid(const struct cm_id *id)
{
	const struct entry *entry = id ? cm_id_context(id) : NULL;

	return entry ? entry->client->pid : 0;
}

static void take_snapshot(struct cm_update *update, const struct entry *entry)
{
	static uint64_t last_version;

	update->key = entry->key;
	update->version = ++last_version;
	cm_id_snapshot(entry->id, &update->snapshot);
	/* A rule must strike, and a capture show the message, before the program goes on. */
	if (tap_is_on())
		update->snapshot.sure = CM_SURE_OF_NOTHING;
}

static void notify(const struct entry *entry, uint64_t listener_key, const struct cm_event *event)
{
	struct cm_update update = { .listener_key = listener_key,
				    .has_event = true,
				    .event = *event };

	take_snapshot(&update, entry);
	client_notify(entry->client, &CONTROL_MESSAGE(CM_NOTICE, &update, ));
}

static uint16_t port_of(const struct cm_id *id)
{
	struct cm_id_status status;

	cm_id_status(id, &status);
	return status.source.port;
}

int cm_ids_request(void *context, struct cm_id *listener, struct cm_id *id,
		   const struct cm_event *event)
{
	uint64_t key = ++fabric.last.cm_request * CM_KEY_STEP + 1;
	const struct entry *parent = cm_id_context(listener);
	struct entry *entry = entry_add(parent->client, key, id);
	struct cm_station *station = context;

	if (!entry)
		return -ENOMEM;
	entry->tally = &station->requests_on_port[port_of(listener)];
	++*entry->tally;
	account_event(&entry->accounted, entry->client, id, event);
	tap_event(entry->client, true, event);
	notify(entry, parent->key, event);
	return 0;
}

static bool may_come_in_reply(enum cm_event_type type)
{
	return type == CM_EVENT_ADDR_RESOLVED || type == CM_EVENT_ADDR_ERROR ||
	       type == CM_EVENT_ROUTE_RESOLVED || type == CM_EVENT_MULTICAST_JOIN;
}

void cm_ids_event(void *context, struct cm_id *id, const struct cm_event *event)
{
	struct entry *entry = cm_id_context(id);

	(void)context;
	account_event(&entry->accounted, entry->client, id, event);
	tap_event(entry->client, !cm_key_is_programs(entry->key), event);
	if (id == reply.id && !reply.update.has_event && may_come_in_reply(event->type)) {
		reply.update.has_event = true;
		reply.update.event = *event;
	} else {
		notify(entry, 0, event);
	}
}

void cm_ids_finish_call(void *context, struct cm_id *id, int status)
{
	const struct entry *entry = cm_id_context(id);
	struct cm_update update = { .event.status = status };

	(void)context;
	take_snapshot(&update, entry);
	client_notify(entry->client, &CONTROL_MESSAGE(CM_RETURN, &update, ));
}

void cm_ids_discard(void *context, struct cm_id *id)
{
	(void)context;
	entry_remove(cm_id_context(id));
}

static int listen_and_tell(const struct entry *entry, int backlog)
{
	int error = cm_id_listen(entry->id, backlog);

	if (error)
		return error;
	wait_port_listens(entry->client->node, port_of(entry->id));
	cm_grace_end(cm_station_of(entry->client->node), port_of(entry->id));
	return 0;
}

static int perform(const struct entry *entry, const struct cm_command *command)
{
	const struct cm_conn_param *param = &command->param;
	struct cm_id *id = entry->id;

	switch (command->operation) {
	case CM_DO_SET_OPTION:
		return cm_id_set_option(id, command->number, command->option_value);
	case CM_DO_BIND:
		return cm_id_bind(id, &command->source);
	case CM_DO_RESOLVE_ADDR:
		return cm_id_resolve_addr(id, &command->source, &command->destination);
	case CM_DO_RESOLVE_ROUTE:
		return cm_id_resolve_route(id, command->number);
	case CM_DO_SET_PATH:
		return cm_id_set_path(id, &command->path);
	case CM_DO_LISTEN:
		return listen_and_tell(entry, (int)command->number);
	case CM_DO_FETCHED:
		cm_id_fetched(id);
		return 0;
	case CM_DO_CONNECT:
		return cm_id_connect(id, param);
	case CM_DO_ACCEPT:
		return cm_id_accept(id, param);
	case CM_DO_ESTABLISH:
		return cm_id_accept(id, NULL);
	case CM_DO_REJECT:
		return cm_id_reject(id, command->number, param->private_data,
				    param->private_data_len);
	case CM_DO_DISCONNECT:
		return cm_id_disconnect(id);
	case CM_DO_NOTIFY:
		return cm_id_notify(id, command->number);
	case CM_DO_JOIN:
		return cm_id_join(id, &command->destination, command->number, command->send_only);
	case CM_DO_LEAVE:
		return cm_id_leave(id, command->number);
	default:
		return -EINVAL;
	}
}

static int execute(struct client *client, const struct cm_command *command, bool replies)
{
	struct entry *table = client->state[SERVICE_CM], *entry;
	int status = 0;

	HASH_FIND(hh, table, &command->id.key, sizeof command->id.key, entry);
	if (command->operation == CM_DO_DESTROY) {
		if (entry)
			entry_destroy(entry);
		return 0;
	}
	if (!entry)
		status = cm_key_is_programs(command->id.key)
				 ? entry_create(client, &command->id, &entry)
				 : -EINVAL;
	if (!entry)
		return status;
	reply.id = replies ? entry->id : NULL;
	account_command(&entry->accounted, client, entry->id, command->operation);
	status = perform(entry, command);
	account_result(&entry->accounted, command->operation, status);
	reply.id = NULL;
	if (replies)
		take_snapshot(&reply.update, entry);
	return status;
}

void cm_ids_on_command(struct client *client, struct control_message *message)
{
	const struct cm_command *command = message->body;
	bool replies = message->type == CM_CALL;

	memset(&reply.update, 0, sizeof reply.update);
	iw_offer_begin(message, command->round, &reply.update.wanted);

	int status = execute(client, command, replies);

	if (replies)
		client_reply(client, &CONTROL_MESSAGE(CM_CALL, &reply.update, .status = status));
	else if (status == -ENOMEM)
		client_drop(client); /* it would wait for ever for the event */
}

void cm_ids_client_gone(struct client *client)
{
	/* Destroying a listener removes other entries too. */
	while (client->state[SERVICE_CM])
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it has moved the table's head on
		entry_destroy(client->state[SERVICE_CM]);
}
