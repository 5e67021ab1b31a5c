#include "daemon/admission.h"
#include "base/subnet_tables.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/cable.h"
#include "daemon/fabric.h"
#include "daemon/identity.h"
#include "daemon/netdev.h"

#define DEFAULT_DEVICE_NAME "nohca0"

enum { FIRST_FURTHER_HOST = 2, LAST_FURTHER_HOST = 254 };

/* The node that has `address` for itself, and not as one of its namespace's. */
static struct node *node_given(const struct gid *address)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		for_each_adapter(adapter, node)
			if (node_has_own_address(&adapter->id) &&
			    gid_equal(&adapter->id.address, address))
				return node;
	return NULL;
}

static struct node *namespace_owner(uint64_t netns)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		if (node->id.addressing == NODE_OWNS_NAMESPACE && node->id.netns == netns)
			return node;
	return NULL;
}

static bool is_in_way_of(const struct node_identity *id, const struct core_port_claim *claim)
{
	return id->device.netdev && id->device.netdev == claim->netdev &&
	       id->netns == claim->netns &&
	       (id->addressing == NODE_OWNS_INTERFACE || gid_is_zero(&claim->address) ||
		gid_equal(&id->address, &claim->address));
}

static struct core_port_claim claim_of(const struct core_run_request *request)
{
	return (struct core_port_claim){ request->netns.inode, request->netdev, request->address };
}

static struct node *default_node(uint64_t netns)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		if (node->id.is_default && node->id.netns == netns)
			return node;
	return NULL;
}

static struct node *node_meant(const struct core_run_request *request, const struct run *parent)
{
	if (request->node[0])
		return node_named(request->node);
	if (!gid_is_zero(&request->address))
		return node_given(&request->address);
	return parent ? parent->node : default_node(request->netns.inode);
}

/* Whether `holder`, which may be NULL, keeps something from `self`: 1, 0 or -EAGAIN. */
static int withholds(const struct node *holder, const struct node *self)
{
	return holder && holder != self ? runs_use_node(holder) : 0;
}

/* As withholds(), for the first of the nodes in the claim's way that does. */
static int withholds_port(const struct core_port_claim *claim, const struct node *self,
			  const struct node **holder)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric) {
		int taken = is_in_way_of(&node->id, claim) ? withholds(node, self) : 0;

		if (taken) {
			*holder = node;
			return taken;
		}
	}
	return 0;
}

/* The same for the namespace's addresses, of which a node with an interface has some. */
static int withholds_namespace(uint64_t netns, const struct node *self)
{
	int taken = 0;

	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		if (!taken && !node_has_own_address(&node->id) && node->id.netns == netns)
			taken = withholds(node, self);
	return taken;
}

/* A node that the user did not name is called after its address, or else its host. */
static int choose_name(struct node_identity *id, const struct core_run_request *request,
		       const struct node *self)
{
	enum { STEM = CORE_NAME_SIZE - 22 }; /* leaves room for a dash and any number */
	char text[ADDRESS_TEXT_SIZE];
	const char *stem = request->host_name;
	int taken;

	if (request->node[0]) {
		memcpy(id->name, request->node, sizeof id->name);
		return 0;
	}
	id->is_default = gid_is_zero(&request->address);
	if (!id->is_default)
		stem = address_text(&request->address, text);
	snprintf(id->name, sizeof id->name, "%s", stem);
	taken = withholds(node_named(id->name), self);
	if (taken <= 0)
		return taken;
	snprintf(id->name, sizeof id->name, "%.*s-%" PRIu64, STEM, stem, id->netns);
	taken = withholds(node_named(id->name), self);
	return taken > 0 ? -EEXIST : taken;
}

static int take_given_address(struct node_identity *id, const struct gid *address,
			      const struct node *self, struct run_options *options)
{
	const struct node *holder = node_given(address);
	int taken = withholds(holder, self);
	char text[ADDRESS_TEXT_SIZE];

	if (taken > 0)
		return run_refuse(options, "node %s cannot have address %s: node %s is using it",
				  id->name, address_text(address, text), holder->id.name);
	id->addressing = NODE_ADDRESS_GIVEN;
	id->address = *address;
	return taken;
}

static int take_further_address(struct node_identity *id, const struct node *self,
				struct run_options *options)
{
	id->addressing = NODE_ADDRESS_CHOSEN;
	for (int host = FIRST_FURTHER_HOST; host <= LAST_FURTHER_HOST; host++) {
		int taken;

		id->address = gid_from_ipv4((uint8_t[]){ 127, 0, 0, host });
		taken = withholds(node_given(&id->address), self);
		if (taken <= 0)
			return taken;
	}
	return run_refuse(options, "no 127.0.0.x is free for node %s: give it an --address",
			  id->name);
}

static int choose_address(struct node_identity *id, const struct core_run_request *request,
			  const struct node *self, struct run_options *options)
{
	int taken;

	if (!gid_is_zero(&request->address))
		return take_given_address(id, &request->address, self, options);
	if (request->netdev) {
		id->addressing = NODE_OWNS_INTERFACE;
		return 0;
	}
	taken = withholds_namespace(id->netns, self);
	if (taken > 0)
		return take_further_address(id, self, options);
	id->addressing = NODE_OWNS_NAMESPACE;
	return taken;
}

/* As withholds(), for the first address of the further adapters that is taken: `address`. */
static int withholds_further(const struct node_identity *id, const struct node *self,
			     struct gid *address)
{
	int taken = 0;

	for (uint32_t index = 1; index < id->adapter_count && !taken; index++) {
		*address = identity_further_address(&id->base_address, index);
		taken = withholds(node_given(address), self);
	}
	return taken;
}

/* A namespace's addresses differ between machines, so its owner counts from 127.0.x.1. */
static int choose_base_address(struct node_identity *id, const struct node *self,
			       struct run_options *options)
{
	bool is_fixed = node_has_own_address(id);
	char text[ADDRESS_TEXT_SIZE];
	struct gid address;
	uint8_t network = 0;
	int taken;

	do {
		id->base_address =
			is_fixed ? id->address : gid_from_ipv4((uint8_t[]){ 127, 0, network, 1 });
		taken = withholds_further(id, self, &address);
	} while (taken > 0 && !is_fixed && ++network);
	if (taken > 0)
		return run_refuse(
			options,
			"--adapters %u: node %s cannot have address %s: node %s is using it",
			id->adapter_count, id->name, address_text(&address, text),
			node_given(&address)->id.name);
	return taken;
}

static uint32_t adapters_meant(const struct core_run_request *request, const struct run *parent)
{
	if (request->adapter_count)
		return request->adapter_count;
	return parent && !request->netdev ? parent->node->id.adapter_count : 1;
}

static int check_interface(const struct node_identity *id, const struct core_run_request *request,
			   const struct interface *interface, const struct node *self,
			   struct run_options *options)
{
	const struct core_port_claim claim = claim_of(request);
	const struct node *holder;
	int taken = withholds_port(&claim, self, &holder);
	char text[ADDRESS_TEXT_SIZE];

	if (taken > 0 && fabric.kind == DEVICE_IWARP)
		return run_refuse(options,
				  "node %s cannot have the addresses of %s: node %s has them; "
				  "nodes share an interface only if each has its own --address",
				  id->name, interface->name, holder->id.name);
	if (taken > 0)
		return run_refuse(
			options,
			"node %s cannot have UDP port %d on %s: node %s is using it; nodes "
			"share an interface only if each has its own --address",
			id->name, ROCE_UDP_PORT, interface->name, holder->id.name);
	if (fabric.kind == DEVICE_ROCE && interface->mtu < INTERFACE_LEAST_MTU)
		return run_refuse(options, "--netdev %s: its MTU is %u, and RoCE needs at least %d",
				  interface->name, interface->mtu, INTERFACE_LEAST_MTU);
	if (id->addressing == NODE_ADDRESS_GIVEN && !interface->address_count)
		return run_refuse(options, "--address %s is not an address of --netdev %s%s",
				  address_text(&id->address, text), interface->name,
				  gid_is_ipv4(&id->address) ? "" : ", or is still tentative");
	return taken;
}

/* The node that the request would get if `self` and all unused nodes had gone. */
static int design(struct node_identity *id, const struct core_run_request *request,
		  const struct interface *interface, const struct node *self,
		  struct run_options *options)
{
	const struct run *parent = run_find(request->parent_run_id);
	const char *name = request->device_name;
	char last_name[DEVICE_NAME_SIZE];
	int error;

	memset(id, 0, sizeof *id);
	id->netns = request->netns.inode;
	id->adapter_count = adapters_meant(request, parent);
	id->device.limits = parent ? parent->node->id.device.limits : device_limits_max;
	limits_grant(&id->device.limits, &request->limits);
	error = choose_name(id, request, self);
	if (!error)
		error = choose_address(id, request, self, options);
	if (!error && id->adapter_count > 1)
		error = choose_base_address(id, self, options);
	if (!error && request->netdev)
		error = check_interface(id, request, interface, self, options);
	if (error)
		return error;
	if (!name[0])
		name = request->default_device_name;
	if (!name[0])
		name = DEFAULT_DEVICE_NAME;
	if (id->adapter_count > 1 && !identity_further_name(name, id->adapter_count - 1, last_name))
		return run_refuse(options, "--adapters %u: the name %s is too long to be numbered",
				  id->adapter_count, name);
	if (request->netdev)
		identity_equip_on(id, name, interface);
	else
		identity_equip(id, name, &request->netns);
	return 0;
}

/* Nobody gets on the network without asking, but a run inside one that has asked may stay there. */
static int check_netdev_agreement(const struct node_identity *id,
				  const struct core_run_request *request,
				  const struct interface *interface, bool is_nested,
				  struct run_options *options)
{
	if (request->netdev && !id->device.netdev)
		return run_refuse(
			options,
			"--netdev %s contradicts node %s, which is in use without --netdev",
			interface->name, id->name);
	if (!id->device.netdev)
		return 0;
	if (!request->netdev && !is_nested)
		return run_refuse(
			options,
			"node %s is in use with --netdev %s, and this run has no --netdev: "
			"give it the same, or another --node",
			id->name, id->netdev);
	if (request->netns.inode != id->netns)
		return run_refuse(options,
				  "node %s is in use with --netdev %s of another network namespace",
				  id->name, id->netdev);
	if (request->netdev && request->netdev != id->device.netdev)
		return run_refuse(
			options,
			"--netdev %s contradicts node %s, which is in use with %s--netdev %s",
			interface->name, id->name,
			strcmp(interface->name, id->netdev) == 0 ? "a former " : "", id->netdev);
	return 0;
}

static bool goes_by(const struct node *node, const struct gid *address)
{
	for_each_adapter(adapter, node)
		if (gid_equal(address, &adapter->id.address))
			return true;
	return false;
}

static int check_agreement(const struct node *node, const struct core_run_request *request,
			   struct run_options *options)
{
	const struct node_identity *id = &node->id;
	char asked[ADDRESS_TEXT_SIZE], held[ADDRESS_TEXT_SIZE];
	const struct limit_key *key = limits_contradict(&id->device.limits, &request->limits);

	if (key)
		return run_refuse(
			options, "the limit %s=%s contradicts node %s, which is in use with %s=%s",
			key->name, limit_text(key, limit_get(&request->limits.values, key), asked),
			id->name, key->name,
			limit_text(key, limit_get(&id->device.limits, key), held));
	if (request->adapter_count && request->adapter_count != id->adapter_count)
		return run_refuse(
			options,
			"--adapters %u contradicts node %s, which is in use with --adapters %u",
			request->adapter_count, id->name, id->adapter_count);
	if (request->device_name[0] && strcmp(request->device_name, id->device.name) != 0)
		return run_refuse(options,
				  "--name %s contradicts node %s, which is in use with device %s",
				  request->device_name, id->name, id->device.name);
	if (!gid_is_zero(&request->address) && !goes_by(node, &request->address))
		return run_refuse(
			options,
			"--address %s contradicts node %s, which is in use with address %s",
			address_text(&request->address, asked), id->name,
			address_text(&id->address, held));
	return 0;
}

static void clear_port(const struct core_port_claim *claim)
{
	list_for_each_safe(node, &fabric.nodes, struct node, in_fabric)
		if (is_in_way_of(&node->id, claim))
			runs_evict_node(node);
}

int admission_yield_port(const struct core_port_claim *claim, const struct node **holder)
{
	int taken = withholds_port(claim, NULL, holder);

	if (!taken) {
		*holder = NULL;
		clear_port(claim);
	}
	return MIN_OF(taken, 0);
}

/* design() has found that none of those in the way is in use. */
static void clear_way(struct node *self, const struct node_identity *id,
		      const struct core_run_request *request)
{
	const struct core_port_claim claim = claim_of(request);

	runs_evict_node(self);
	runs_evict_node(node_named(id->name));
	if (id->addressing == NODE_OWNS_NAMESPACE)
		runs_evict_node(namespace_owner(id->netns));
	else if (node_has_own_address(id))
		runs_evict_node(node_given(&id->address));
	for (uint32_t index = 1; index < id->adapter_count; index++) {
		const struct gid address = identity_further_address(&id->base_address, index);

		runs_evict_node(node_given(&address));
	}
	clear_port(&claim);
}

static int *netdev_fds_of(struct control_message *message)
{
	return message->fd_count < CORE_NETDEV_FDS
		       ? NULL
		       : &message->fds[message->fd_count - CORE_NETDEV_FDS];
}

static int describe_interface(const struct core_run_request *request, struct run_options *options,
			      struct interface *interface)
{
	const int *fds = netdev_fds_of(options->message);
	int error = fds ? netlink_describe(fds[CORE_FD_QUESTIONS], request->netdev,
					   &request->address, interface)
			: -EPROTO;

	return error ? run_refuse(options, "--netdev: cannot ask the kernel about it: %s",
				  strerror(-error))
		     : 0;
}

static int create(const struct node_identity *id, const struct core_namespace *netns,
		  struct run_options *options, struct node **placed)
{
	int error = node_add(id, netdev_fds_of(options->message), placed);

	for (uint32_t index = 1; index < id->adapter_count && !error; index++) {
		struct node_identity further;

		identity_equip_further(&further, id, index, netns);
		error = node_add_adapter(*placed, &further);
	}
	if (error == -EXFULL)
		return run_refuse(options, "no room for node %s: fabric %s's switch has %d ports",
				  id->name, fabric.name, SUBNET_PORTS - 1);
	if (!error || !id->device.netdev || error == -EADDRINUSE)
		return error;
	return run_refuse(options, "cannot put node %s on --netdev %s: %s%s", id->name, id->netdev,
			  strerror(-error),
			  error == -EPERM ? " (before Linux 5.7 that takes CAP_NET_RAW)" : "");
}

int admission_settle_kind(const struct core_run_request *request, struct run_options *options)
{
	int in_use = request->kind == fabric.kind ? 0 : run_has_company(NULL);

	if (in_use > 0 && request->kind_is_given)
		return run_refuse(options,
				  "--device %s contradicts fabric %s, in use with --device %s",
				  device_kind_name(request->kind), fabric.name,
				  device_kind_name(fabric.kind));
	if (in_use || request->kind == fabric.kind)
		return MIN_OF(in_use, 0);
	list_for_each_safe(node, &fabric.nodes, struct node, in_fabric)
		runs_evict_node(node);
	fabric.kind = request->kind;
	return 0;
}

/* One test's pulled cable must not be the next one's, however soon that follows. */
static bool has_pulled_cable(const struct node *node)
{
	for_each_adapter(adapter, node)
		if (cable_is_pulled(adapter))
			return true;
	return false;
}

int admission_place(const struct core_run_request *request, const struct run *parent,
		    struct run_options *options, struct node **placed)
{
	struct node *self = node_meant(request, parent);
	struct interface interface = { 0 };
	struct node_identity id;
	int error = request->netdev ? describe_interface(request, options, &interface) : 0;
	int in_use;

	if (error)
		return error;
	if (request->netdev && fabric.kind == DEVICE_IB)
		return run_refuse(options,
				  "--netdev %s: an ib subnet ends at this machine; "
				  "only roce and iwarp reach other hosts",
				  interface.name);
	/* The run may have come ahead of the news of a change that its script has just made. */
	if (self && self->netdev)
		netdev_refresh(self->netdev);
	error = design(&id, request, &interface, self, options);
	*placed = self;
	if (!error && self && identity_equal(&id, &self->id) && !has_pulled_cable(self))
		return 0;
	in_use = self ? runs_use_node(self) : 0;
	if (in_use < 0)
		return in_use;
	if (in_use) {
		error = check_netdev_agreement(&self->id, request, &interface,
					       parent && parent->node == self, options);
		return error ? error : check_agreement(self, request, options);
	}
	if (error)
		return error;
	clear_way(self, &id, request);
	return create(&id, &request->netns, options, placed);
}
