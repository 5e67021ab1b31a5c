/* The subnet is made with the first node of an ib fabric, and goes with the last. */
#include "daemon/subnet_service.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os.h"
#include "base/shared_memory.h"
#include "daemon/cable.h"
#include "daemon/fabric.h"
#include "daemon/identity.h"
#include "daemon/run.h"
#include "daemon/service.h"
#include "daemon/subnet_sysfs.h"
#include "daemon/subnet_umad.h"
#include "daemon/subnet_welcome.h"
#include "subnet/manager.h"

#define SWITCH_GUID ((uint64_t)DEVICE_VENDOR_ID << 40 | 1)
/* Longer than the switch holds back a trap. */
#define MANAGER_PATIENCE_NS (8 * NS_PER_S)

/* The state of each adapter of a node. */
struct attachment {
	struct node *node;
	struct subnet_port *port;
	struct shown_port shown;
	struct port_traffic traffic_before; /* of others that had its place on the switch */
	uint64_t patience_ends_ns; /* 0 if it came to a subnet with no program for a manager */
};

static struct subnet *subnet;
static struct subnet_tables *tables;
static int tables_fd = -1;
static unsigned attached_count;
static struct manager *manager;
static bool manager_is_chosen;
static struct timer route_news;

static struct attachment *attachment_of(const struct node *node)
{
	return node->state[SERVICE_SUBNET];
}

struct subnet_port *node_port(const struct node *node)
{
	return attachment_of(node) ? attachment_of(node)->port : NULL;
}

struct node *node_at_port(uint8_t number)
{
	struct subnet_port *port = subnet ? subnet_port_at(subnet, number) : NULL;
	struct attachment *attachment = port ? subnet_port_context(port) : NULL;

	return attachment ? attachment->node : NULL;
}

struct subnet *fabric_subnet(void)
{
	return subnet;
}

const struct subnet_tables *fabric_tables(void)
{
	return tables;
}

int fabric_tables_fd(void)
{
	return tables_fd;
}

/* Of several programs that have opened issm, the master is the one that its own port obeys. */
static const struct node *node_with_manager(void)
{
	const struct node *found = NULL;

	for (int number = 1; number < SUBNET_PORTS; number++) {
		const struct port_table *port = &tables->ports[number];

		if (port->capabilities & PORT_IS_SM && port->state != PORT_DOWN &&
		    (!found || port_has_lid(port, port->sm_lid)))
			found = node_at_port((uint8_t)number);
	}
	return found;
}

uint64_t node_awaits_manager_until(const struct node *node)
{
	if (!attachment_of(node))
		return 0;
	for_each_adapter(adapter, node) {
		const struct port_table *table = subnet_port_table(node_port(adapter));

		if (table->state != PORT_DOWN && !port_carries_data(table))
			return node_with_manager() ? attachment_of(adapter)->patience_ends_ns : 0;
	}
	return 0;
}

static void on_port_changed(void *context, unsigned events)
{
	struct attachment *attachment = context;

	subnet_sysfs_update(attachment->node, &attachment->node->id.device,
			    subnet_port_table(attachment->port), &attachment->shown);
	services_call(port_changed, attachment->node, events);
	welcome_review();
}

static void tell_of_routes(struct timer *timer)
{
	(void)timer;
	services_call(routes_changed, );
}

/* Once for many changes, and never while a node is half gone. */
static void on_routes_changed(void)
{
	timer_start(&loop_timers, &route_news, 0);
}

static struct port_traffic traffic_of(void *context)
{
	const struct attachment *attachment = context;
	const struct port_traffic *before = &attachment->traffic_before;
	struct port_traffic now = adapter_traffic(subnet_port_number(attachment->port));

	return (struct port_traffic){ now.sent_bytes - before->sent_bytes,
				      now.sent_packets - before->sent_packets,
				      now.received_bytes - before->received_bytes,
				      now.received_packets - before->received_packets };
}

static const struct subnet_host host = { os_now_ns, subnet_wire_transmit, on_port_changed,
					 on_routes_changed, traffic_of };

static void dismiss_manager(void)
{
	if (manager)
		manager_stop(manager);
	manager = NULL;
}

static void close_subnet(void)
{
	dismiss_manager();
	if (subnet)
		subnet_destroy(subnet);
	subnet_wire_stop();
	timer_stop(&loop_timers, &route_news);
	shared_memory_unmap(tables, sizeof *tables);
	control_close_fd(&tables_fd);
	subnet = NULL;
	tables = NULL;
	manager_is_chosen = false;
}

static int open_subnet(void)
{
	void *mapping = NULL;
	int fd = shared_memory_publish("nohca-subnet", sizeof *tables, &mapping);

	if (fd < 0)
		return fd;
	tables_fd = fd;
	tables = mapping;
	timer_init(&route_news, tell_of_routes);
	return subnet_create(&(struct subnet_config){ &host, &loop_timers, tables, SWITCH_GUID },
			     &subnet);
}

static int attach(struct node *node)
{
	struct attachment *attachment = attachment_of(node);
	const struct device_info *device = &node->id.device;
	char description[sizeof node->id.name + sizeof device->name];
	int error;

	snprintf(description, sizeof description, "%s %s", node->id.name, device->name);
	error = subnet_port_add(
		subnet, &(struct subnet_adapter){ device->guid, description, device->mtu_code },
		attachment, &attachment->port);
	if (error)
		return error;
	attachment->traffic_before = adapter_traffic(subnet_port_number(attachment->port));
	attached_count++;
	return subnet_sysfs_create(node, device, subnet_port_table(attachment->port),
				   &attachment->shown);
}

static void node_removed(struct node *node)
{
	if (node_port(node)) {
		subnet_port_remove(node_port(node));
		attached_count--;
	}
	free(attachment_of(node));
	node->state[SERVICE_SUBNET] = NULL;
	if (!attached_count)
		close_subnet();
}

static int node_added(struct node *node)
{
	struct attachment *attachment;
	int error;

	if (node->id.device.kind != DEVICE_IB)
		return 0;
	node->state[SERVICE_SUBNET] = attachment = calloc(1, sizeof *attachment);
	if (!attachment)
		return -ENOMEM;
	attachment->node = node;
	if (subnet && node_with_manager())
		attachment->patience_ends_ns = os_now_ns() + MANAGER_PATIENCE_NS;
	error = subnet ? 0 : open_subnet();
	if (!error)
		error = attach(node);
	if (error)
		node_removed(node);
	return error == -ENOSPC && attached_count == SUBNET_PORTS - 1 ? -EXFULL : error;
}

static void node_changed(struct node *node)
{
	if (node_port(node))
		subnet_port_set_cable(node_port(node), !cable_is_pulled(node));
}

static int choose_manager(struct run *run, struct run_options *options)
{
	const char *given = run_option(options, "sm", NULL);
	bool builtin = !given || strcmp(given, "none") != 0;
	int company;

	if (manager_is_chosen && builtin == (manager != NULL))
		return 0;
	company = manager_is_chosen ? run_has_company(run) : 0;
	if (company > 0 && given)
		return run_refuse(options, "--sm %s contradicts fabric %s, in use with --sm %s",
				  given, fabric.name, manager ? "builtin" : "none");
	if (company)
		return MIN_OF(company, 0);
	dismiss_manager();
	if (manager_is_chosen)
		subnet_reset(subnet);
	manager_is_chosen = true;
	return builtin ? manager_start(subnet, &loop_timers, os_now_ns, &manager) : 0;
}

/* Under the built-in manager a command finds its port ACTIVE, even in sysfs. */
static int run_starting(struct run *run, struct run_options *options)
{
	int error;

	if (!node_port(run->node))
		return run_option(options, "sm", NULL)
			       ? run_refuse(options, "--sm needs --device ib, but fabric %s is %s",
					    fabric.name, device_kind_name(fabric.kind))
			       : 0;
	error = choose_manager(run, options);
	if (!error)
		subnet_settle(subnet);
	return error;
}

static void client_gone(struct client *client)
{
	welcome_client_gone(client);
	umad_client_gone(client);
}

static json_t *describe_port(const struct attachment *attachment)
{
	const struct port_table *table = subnet_port_table(attachment->port);

	return json_pack("{ss ss si si si}", "device", attachment->node->id.device.name, "state",
			 port_state_name(table->state), "lid", table->lid, "sm_lid", table->sm_lid,
			 "switch_port", subnet_port_number(attachment->port));
}

static void node_status(const struct node *node, json_t *status)
{
	json_t *ports;

	if (!attachment_of(node))
		return;
	ports = json_array();
	for_each_adapter(adapter, node)
		json_array_append_new(ports, describe_port(attachment_of(adapter)));
	json_object_set_new(status, "ports", ports);
}

static json_t *describe_manager(void)
{
	const struct node *found = node_with_manager();

	if (manager)
		return json_string("builtin");
	return found ? json_sprintf("on node %s", found->id.name) : json_string("none");
}

static void fabric_status(json_t *status)
{
	char guid[GUID_TEXT_SIZE];
	json_t *counters;

	if (!subnet)
		return;
	counters = json_object();
#define X(name)                                                                                    \
	json_object_set_new(counters, #name,                                                       \
			    json_integer((json_int_t)subnet_counters(subnet)->name));
	SUBNET_COUNTERS(X)
#undef X
	json_object_set_new(status, "subnet",
			    json_pack("{so ss si so}", "manager", describe_manager(), "switch_guid",
				      guid_text(SWITCH_GUID, guid), "switch_lid",
				      tables->ports[0].lid, "counters", counters));
}

const struct service subnet_service = {
	.handlers = umad_handlers,
	.handler_count = UMAD_HANDLERS,
	.client_gone = client_gone,
	.node_added = node_added,
	.node_changed = node_changed,
	.node_removed = node_removed,
	.run_starting = run_starting,
	.node_status = node_status,
	.fabric_status = fabric_status,
};
