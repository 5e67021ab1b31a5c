/*
 * Multicast memberships. On RoCEv2 a group's GID is its IP address and nobody has to be asked, so
 * a join succeeds at once. On a subnet it goes to the SA. Attaching a QP to the group is a verb,
 * and the program's business.
 */
#include <errno.h>

#include "cm/id/state.h"

struct membership {
	struct object object; /* its number is the host's handle */
	struct ref in_id;
	struct list link;
	struct cm_node *node;
	struct sa_member *member; /* on a subnet, until it fails */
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

static void announce_join(struct cm_id *id, struct cm_path path, uint32_t qkey, uint32_t handle)
{
	const struct cm_event event = {
		.type = CM_EVENT_MULTICAST_JOIN,
		.param.qp_num = QPN_MULTICAST,
		.qkey = qkey,
		.ah_attr = ib_cm_ah_attr(&path),
		.membership = handle,
	};

	cm_id_raise(id, &event);
}

static void on_group(void *context, int status, const struct member_record *group)
{
	struct membership *membership = context;
	struct cm_id *id = cm_id_of(membership->in_id.target);
	uint32_t handle = membership->object.number;

	if (!status) {
		announce_join(id, cm_path_of_group(group), group->qkey, handle);
		return;
	}
	membership->member = NULL;
	cm_id_raise(id, &(struct cm_event){ .type = CM_EVENT_MULTICAST_ERROR,
					    .status = status,
					    .membership = handle });
}

static int ask_sa(struct cm_id *id, const struct cm_address *group, bool send_only,
		  struct membership *membership)
{
	struct sa_join join = { .wanted.join_state = send_only ? JOIN_SEND_ONLY_FULL : JOIN_FULL,
				.owner = id->params.owner,
				.answer = on_group,
				.context = membership };
	int error = cm_id_describe_join(id, group, &join);

	return error ? error : sa_join(id->adapter, &join, &membership->member);
}

int cm_id_join(struct cm_id *id, const struct cm_address *group, uint32_t handle, bool send_only)
{
	if ((id->state != CM_ID_ADDR_BOUND && id->state != CM_ID_ADDR_RESOLVED) || !id->adapter ||
	    id->params.qp_type != IBV_QPT_UD || find_membership(id, handle) ||
	    (!id->adapter->port && !gid_is_multicast(&group->ip)))
		return -EINVAL;
	if (!id->adapter->port && group->family == AF_IB)
		return -EAFNOSUPPORT;
	if (id->node->protocol->runs_on_tcp)
		return -ENOSYS;

	struct membership *membership = cm_allocate(id->node, sizeof *membership);

	if (!membership)
		return -ENOMEM;
	membership->node = id->node;
	object_init(&membership->object, &membership_type, id->node->config.registry, handle);

	int error =
		object_attach(&membership->in_id, &id->object, &membership->object, "attachment");

	if (!error && id->adapter->port)
		error = ask_sa(id, group, send_only, membership);
	if (error) {
		object_destroy(&membership->object);
		return error;
	}
	list_append(&id->memberships, &membership->link);
	if (!id->adapter->port)
		announce_join(id, cm_id_make_path(id, &group->ip), CM_UDP_QKEY, handle);
	return 0;
}

static void leave(struct membership *membership)
{
	if (membership->member)
		sa_leave(membership->member);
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
