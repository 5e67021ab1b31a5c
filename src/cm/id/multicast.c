/*
 * Multicast memberships. On RoCEv2 a group's GID is its IP address and nobody has to be asked, so
 * a join succeeds at once. Attaching a QP to the group is a verb, and the program's business.
 */
#include <errno.h>

#include "cm/id/state.h"

struct membership {
	struct object object; /* its number is the host's handle */
	struct ref in_id;
	struct list link;
	struct cm_node *node;
};

static void free_membership(struct object *object)
{
	struct membership *membership = container_of(object, struct membership, object);

	cm_release_child(membership->node, membership, &membership->in_id);
}

static const struct object_type membership_type = { "membership", free_membership };

static struct membership *find_membership(const struct cm_id *id, uint32_t handle)
{
	list_for_each(membership, &id->memberships, struct membership, link)
		if (membership->object.number == handle)
			return membership;
	return NULL;
}

static void announce_join(struct cm_id *id, const struct gid *group, uint32_t handle)
{
	const struct cm_path path = cm_id_make_path(id, group);
	const struct cm_event event = {
		.type = CM_EVENT_MULTICAST_JOIN,
		.param.qp_num = QPN_MULTICAST,
		.qkey = CM_UDP_QKEY,
		.ah_attr = ib_cm_ah_attr(&path),
		.membership = handle,
	};

	cm_id_raise(id, &event);
}

int cm_id_join(struct cm_id *id, const struct cm_address *group, uint32_t handle)
{
	if ((id->state != CM_ID_ADDR_BOUND && id->state != CM_ID_ADDR_RESOLVED) || !id->adapter ||
	    id->params.qp_type != IBV_QPT_UD || !gid_is_multicast(&group->ip) ||
	    find_membership(id, handle))
		return -EINVAL;
	if (id->node->protocol->runs_on_tcp)
		return -ENOSYS;

	struct membership *membership = cm_allocate(id->node, sizeof *membership);

	if (!membership)
		return -ENOMEM;
	membership->node = id->node;
	object_init(&membership->object, &membership_type, id->node->config.registry, handle);

	int error =
		object_attach(&membership->in_id, &id->object, &membership->object, "attachment");

	if (error) {
		object_destroy(&membership->object);
		return error;
	}
	list_append(&id->memberships, &membership->link);
	announce_join(id, &group->ip, handle);
	return 0;
}

static void leave(struct membership *membership)
{
	list_remove(&membership->link);
	object_destroy(&membership->object);
}

int cm_id_leave(struct cm_id *id, uint32_t handle)
{
	struct membership *membership = find_membership(id, handle);

	if (!membership)
		return -ENOENT;
	leave(membership);
	return 0;
}

void cm_id_leave_all(struct cm_id *id)
{
	list_for_each_safe(membership, &id->memberships, struct membership, link)
		leave(membership);
}
