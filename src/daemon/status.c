/* Jansson accepts NULL wherever an allocation has failed, so the report is then only shorter. */
#include "daemon/status.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/cable.h"
#include "daemon/client.h"
#include "daemon/fabric.h"
#include "daemon/identity.h"
#include "daemon/run.h"
#include "daemon/service.h"
#include "daemon/subnet_service.h"

enum { COMMAND_SIZE = 32, DESCRIPTION_SIZE = 1024 };

char *status_printable(char *text)
{
	for (char *letter = text; *letter; letter++)
		if (!isprint((unsigned char)*letter))
			*letter = '?';
	return text;
}

static json_t *command_of(pid_t pid)
{
	char path[sizeof "/proc/-2147483648/comm"], name[COMMAND_SIZE] = "";
	FILE *file;

	snprintf(path, sizeof path, "/proc/%d/comm", pid);
	file = fopen(path, "re");
	if (file) {
		size_t length = fread(name, 1, sizeof name - 1, file);

		name[length ? length - 1 : 0] = '\0';
		fclose(file);
	}
	return json_string(status_printable(name));
}

/* A process has a client for each thing that it has opened. */
static bool is_first_of_process(const struct client *client)
{
	list_for_each(other, &fabric.clients, struct client, in_fabric)
		if (other->pid == client->pid && other->node &&
		    other->node->first == client->node->first)
			return other == client;
	return true;
}

static json_t *processes_of(const struct node *node)
{
	json_t *processes = json_array();

	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (client->node && client->node->first == node && is_first_of_process(client))
			json_array_append_new(processes,
					      json_pack("{si so si}", "pid", client->pid, "command",
							command_of(client->pid), "run",
							client->run->object.number));
	return processes;
}

static json_t *runs_of(const struct node *node)
{
	json_t *runs = json_array();

	list_for_each(run, &fabric.runs, struct run, in_fabric) {
		bool running = run->starter || run->command.fd >= 0;

		if (run->node == node && run->empty_since_ns == TIME_NEVER)
			json_array_append_new(
				runs,
				json_pack("{si si so}", "run", run->object.number, "pid", run->pid,
					  "command", running ? command_of(run->pid) : json_null()));
	}
	return runs;
}

static json_t *gids_of(const struct node *adapter)
{
	const struct device_info *device = &adapter->id.device;
	json_t *gids = json_array();
	char text[ADDRESS_TEXT_SIZE];

	/* On a subnet the manager gives the prefix, and the device's table has IP addresses. */
	if (node_port(adapter)) {
		struct gid gid = port_gid(subnet_port_table(node_port(adapter)));

		json_array_append_new(gids, json_string(address_text(&gid, text)));
		return gids;
	}
	for (int i = 0; i < device->gid_count; i++) {
		const struct gid *gid = &device->gids[i].gid;

		json_array_append_new(gids, gid_is_zero(gid)
						    ? json_null()
						    : json_string(address_text(gid, text)));
	}
	return gids;
}

static json_t *port_of(const struct node_identity *id)
{
	char name[CORE_INTERFACE_SIZE];

	memcpy(name, id->netdev, sizeof name);
	return json_pack("{so ss si}", "netdev", json_string(status_printable(name)), "port",
			 id->device.port_down ? "down" : "active", "mtu",
			 (int)mtu_bytes(id->device.mtu_code));
}

static json_t *adapters_of(const struct node *node)
{
	json_t *adapters = json_array();

	for_each_adapter(adapter, node) {
		const struct node_identity *id = &adapter->id;
		char address[ADDRESS_TEXT_SIZE], guid[GUID_TEXT_SIZE];

		json_array_append_new(adapters,
				      json_pack("{ss ss ss so ss}", "device", id->device.name,
						"address", address_text(&id->address, address),
						"guid", guid_text(id->device.guid, guid), "gids",
						gids_of(adapter), "cable",
						cable_is_pulled(adapter) ? "pulled" : "plugged"));
	}
	return adapters;
}

static json_t *node_status(const struct node *node)
{
	const struct node_identity *id = &node->id;
	char address[ADDRESS_TEXT_SIZE], guid[GUID_TEXT_SIZE];
	json_t *status = json_pack("{ss ss ss ss so so so}", "name", id->name, "address",
				   address_text(&id->address, address), "device", id->device.name,
				   "guid", guid_text(id->device.guid, guid), "gids", gids_of(node),
				   "runs", runs_of(node), "processes", processes_of(node));

	if (node->netdev)
		json_object_update_new(status, port_of(id));
	if (cables_are_all_pulled(node))
		json_object_set_new(status, "cable", json_string("pulled"));
	if (node->next_adapter)
		json_object_set_new(status, "adapters", adapters_of(node));
	services_call(node_status, node, status);
	return status;
}

static json_t *dying_objects(void)
{
	json_t *objects = json_array();
	char text[DESCRIPTION_SIZE];

	list_for_each(object, &fabric.objects.dying, struct object, in_registry) {
		object_describe(object, text, sizeof text);
		json_array_append_new(objects, json_string(text));
	}
	return objects;
}

static json_t *fabric_status(void)
{
	json_t *nodes = json_array();
	json_t *status;

	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		json_array_append_new(nodes, node_status(node));
	status = json_pack("{ss sb ss si so so}", "fabric", fabric.name, "running", true, "kind",
			   device_kind_name(fabric.kind), "daemon_pid", getpid(), "nodes", nodes,
			   "dying", dying_objects());
	services_call(fabric_status, status);
	return status;
}

/* json_dumpfd() would make a system call for each token. */
static int write_json(int fd, const json_t *json)
{
	char *text = json_dumps(json, JSON_COMPACT);
	size_t size = text ? strlen(text) : 0;
	bool whole = text && pwrite(fd, text, size, 0) == (ssize_t)size;

	free(text);
	return whole ? 0 : -ENOMEM;
}

void status_reply(struct client *client, uint32_t type, json_t *answer)
{
	int fd = memfd_create("nohca-status", MFD_CLOEXEC);
	int error = fd < 0 ? -errno : write_json(fd, answer);

	json_decref(answer);
	client_reply(client,
		     &(struct control_message){
			     .type = type, .status = error, .fds = { fd }, .fd_count = !error });
	control_close_fd(&fd);
}

void status_on_call(struct client *client, struct control_message *message)
{
	status_reply(client, message->type, fabric_status());
}
