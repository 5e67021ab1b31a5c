/* The core service's messages: greeting, starting and finishing runs, waiting, and status. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "control/place.h"
#include "daemon/admission.h"
#include "daemon/cable.h"
#include "daemon/client.h"
#include "daemon/janitor.h"
#include "daemon/service.h"
#include "daemon/spare_fds.h"
#include "daemon/status.h"
#include "daemon/subnet_welcome.h"
#include "daemon/sysfs.h"
#include "daemon/tap.h"
#include "daemon/wait.h"

static int greet(struct client *client, struct control_message *message)
{
	const struct core_hello *hello = message->body;
	struct run *run;
	int error;

	if (message->size != sizeof *hello ||
	    strncmp(hello->version, CONTROL_VERSION, CORE_VERSION_SIZE) != 0)
		return -EPROTONOSUPPORT;
	if (!hello->run_id)
		return 0;
	if (message->fd_count && !has_spare_fds(SPARE_FDS))
		return -ENFILE;
	run = run_find(hello->run_id);
	error = run ? client_join(client, run) : -ESRCH;
	if (error || !message->fd_count)
		return error;
	error = client_open_notices(client, control_take_fd(message, 0));
	if (error)
		client_drop(client);
	return error;
}

static void on_hello(struct client *client, struct control_message *message)
{
	struct core_welcome welcome = { CONTROL_VERSION, getpid() };
	int error = greet(client, message);

	client->greeted = !error;
	client_reply(client, &CONTROL_MESSAGE(CORE_HELLO, &welcome, .status = error));
}

static void on_list_devices(struct client *client, struct control_message *message)
{
	struct device_info devices[CORE_MAX_ADAPTERS];
	size_t count = 0;

	if (!client->node) {
		client_reply_status(client, message->type, -ENODEV);
		return;
	}
	for_each_adapter(adapter, client->node)
		devices[count++] = adapter->id.device;
	client_reply(client, &(struct control_message){ .type = message->type,
							.body = devices,
							.size = count * sizeof *devices });
}

static bool is_name_or_empty(const char name[CORE_NAME_SIZE])
{
	return !name[CORE_NAME_SIZE - 1] && (!name[0] || place_name_is_valid(name));
}

static bool is_well_formed(const struct core_run_request *request)
{
	return is_name_or_empty(request->node) && is_name_or_empty(request->device_name) &&
	       is_name_or_empty(request->default_device_name) &&
	       is_name_or_empty(request->host_name) && request->host_name[0] &&
	       limit_wishes_are_possible(&request->limits) && request->kind <= DEVICE_IB &&
	       request->adapter_count <= (request->netdev ? 1 : CORE_MAX_ADAPTERS) &&
	       request->netns.address_count <= CORE_MAX_ADDRESSES &&
	       !request->options[CORE_OPTIONS_SIZE - 2] && !request->options[CORE_OPTIONS_SIZE - 1];
}

static int start_run(struct client *client, struct control_message *message,
		     struct core_run_reply *reply)
{
	const struct core_run_request *request = message->body;
	struct run_options options = { request->options, message, reply->error };
	struct node *node;
	int error;

	if (client->run || client->started || !is_well_formed(request))
		return -EPROTO;
	if (!has_spare_fds(SPARE_FDS_FOR_A_RUN)) {
		spare_fds_explain(reply->error, sizeof reply->error);
		return -ENFILE;
	}
	error = admission_settle_kind(request, &options);
	if (!error)
		error = admission_place(request, run_find(request->parent_run_id), &options, &node);
	if (error)
		return error;
	reply->error[0] = '\0';
	/* The parent is looked up again because it may have been in the way. */
	error = run_start(client, node, run_find(request->parent_run_id), &options,
			  &client->started);
	if (error)
		return error;
	reply->run_id = client->started->id;
	reply->kind = node->id.device.kind;
	reply->node_number = node->object.number;
	memcpy(reply->device_name, node->id.device.name, sizeof reply->device_name);
	return 0;
}

static void on_start_run(struct client *client, struct control_message *message)
{
	struct core_run_reply reply = { 0 };
	int error = start_run(client, message, &reply);

	if (error)
		client_reply(client, &CONTROL_MESSAGE(CORE_START_RUN, &reply, .status = error));
	else
		welcome_run(client, &reply);
}

static void on_watch_command(struct client *client, struct control_message *message)
{
	if (!client->started ||
	    run_watch_command(client->started, control_take_fd(message, 0)) != 0)
		client_drop(client);
}

static void on_finish_run(struct client *client, struct control_message *message)
{
	if (client->started && !client->started->finished)
		run_finish(client->started);
	else
		client_reply_status(client, message->type, -EPROTO);
}

static void on_keep_run(struct client *client, struct control_message *message)
{
	if (client->started)
		client->started->kept = true;
	client_reply_status(client, message->type, client->started ? 0 : -EPROTO);
}

static void on_down(struct client *client, struct control_message *message)
{
	const struct core_down *request = message->body;
	const struct node *node =
		is_name_or_empty(request->node) ? node_named(request->node) : NULL;

	if (request->node[0] && !node) {
		client_reply_status(client, message->type, -ENOENT);
		return;
	}
	if (!node)
		tap_rules_stop();
	client_reply_status(client, message->type, runs_let_go(node));
}

static void on_wait(struct client *client, struct control_message *message)
{
	wait_begin(client, message->body);
}

static void on_yield_port(struct client *client, struct control_message *message)
{
	char name[CORE_NAME_SIZE] = "";
	const struct node *holder;
	int error = admission_yield_port(message->body, &holder);

	if (holder)
		memcpy(name, holder->id.name, sizeof name);
	client_reply(client, &CONTROL_MESSAGE(message->type, &name, .status = error));
}

static void client_gone(struct client *client)
{
	wait_cancel(client);
	cable_client_gone(client);
}

static const struct handler handlers[] = {
	/* Of any size, so that another version is told what is wrong. */
	{ CORE_HELLO, on_hello, 0, CONTROL_MAX_BODY },
	{ CORE_LIST_DEVICES, on_list_devices, 0, 0 },
	{ CORE_START_RUN, on_start_run, sizeof(struct core_run_request), 0 },
	{ CORE_WATCH_COMMAND, on_watch_command, 0, 0 },
	{ CORE_FINISH_RUN, on_finish_run, 0, 0 },
	{ CORE_KEEP_RUN, on_keep_run, 0, 0 },
	{ CORE_DOWN, on_down, sizeof(struct core_down), 0 },
	{ CORE_WAIT, on_wait, sizeof(struct core_wait), 0 },
	{ CORE_STATUS, status_on_call, 0, 0 },
	{ CORE_YIELD_PORT, on_yield_port, sizeof(struct core_port_claim), 0 },
	{ CORE_LINK, cable_on_link, sizeof(struct core_link), 0 },
};

const struct service core_service = {
	.handlers = handlers,
	.handler_count = ARRAY_SIZE(handlers),
	.stop = janitor_finish,
	.node_added = sysfs_create,
	.node_changed = sysfs_update,
	.node_removed = sysfs_remove,
	.client_gone = client_gone,
};
