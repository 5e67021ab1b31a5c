#include "daemon/admission.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/fabric.h"
#include "daemon/identity.h"

#define DEFAULT_DEVICE_NAME "nohca0"

enum { FIRST_FURTHER_HOST = 2, LAST_FURTHER_HOST = 254 };

/* The node that has `address` for itself, and not as one of its namespace's. */
static struct node *node_given(const struct gid *address)
{
	list_for_each(node, &fabric.nodes, struct node, in_fabric)
		if (node->id.addressing != NODE_OWNS_NAMESPACE &&
		    gid_equal(&node->id.address, address))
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
	taken = withholds(namespace_owner(id->netns), self);
	if (taken > 0)
		return take_further_address(id, self, options);
	id->addressing = NODE_OWNS_NAMESPACE;
	return taken;
}

/* The node that the request would get if `self` and all unused nodes had gone. */
static int design(struct node_identity *id, const struct core_run_request *request,
		  const struct node *self, struct run_options *options)
{
	const char *name = request->device_name;
	int error;

	memset(id, 0, sizeof *id);
	id->netns = request->netns.inode;
	error = choose_name(id, request, self);
	if (!error)
		error = choose_address(id, request, self, options);
	if (error)
		return error;
	if (!name[0])
		name = request->default_device_name;
	identity_equip(id, name[0] ? name : DEFAULT_DEVICE_NAME, &request->netns);
	return 0;
}

static int check_agreement(const struct node_identity *id, const struct core_run_request *request,
			   struct run_options *options)
{
	char asked[ADDRESS_TEXT_SIZE], held[ADDRESS_TEXT_SIZE];

	if (request->device_name[0] && strcmp(request->device_name, id->device.name) != 0)
		return run_refuse(options,
				  "--name %s contradicts node %s, which is in use with device %s",
				  request->device_name, id->name, id->device.name);
	if (!gid_is_zero(&request->address) && !gid_equal(&request->address, &id->address))
		return run_refuse(
			options,
			"--address %s contradicts node %s, which is in use with address %s",
			address_text(&request->address, asked), id->name,
			address_text(&id->address, held));
	return 0;
}

static void evict(struct node *node)
{
	if (!node)
		return;
	runs_end_on_node(node);
	node_remove(node);
}

/* design() has found that none of those in the way is in use. */
static int replace(struct node *self, const struct node_identity *id, struct node **placed)
{
	evict(self);
	evict(node_named(id->name));
	evict(id->addressing == NODE_OWNS_NAMESPACE ? namespace_owner(id->netns)
						    : node_given(&id->address));
	return node_add(id, placed);
}

int admission_place(const struct core_run_request *request, const struct run *parent,
		    struct run_options *options, struct node **placed)
{
	struct node *self = node_meant(request, parent);
	struct node_identity id;
	int error = design(&id, request, self, options);
	int in_use;

	*placed = self;
	if (!error && self && identity_equal(&id, &self->id))
		return 0;
	in_use = self ? runs_use_node(self) : 0;
	if (in_use < 0)
		return in_use;
	if (in_use)
		return check_agreement(&self->id, request, options);
	return error ? error : replace(self, &id, placed);
}
