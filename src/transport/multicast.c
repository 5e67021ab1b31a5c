/* The multicast groups that this process's QPs are attached to. A group lives while it has one. */
#include "transport/datagram.h"

#include <stdlib.h>

struct group {
	struct list in_hca;
	struct gid gid;
	uint32_t count;
	struct qp *members[]; /* room for limits.max_mcast_qp_attach */
};

static struct group *find_group(const struct hca *hca, const struct gid *gid)
{
	list_for_each(group, &hca->groups, struct group, in_hca)
		if (gid_equal(&group->gid, gid))
			return group;
	return NULL;
}

/* The QP's place among the members, or their count. */
static uint32_t find_member(const struct group *group, const struct qp *qp)
{
	uint32_t i = 0;

	while (i < group->count && group->members[i] != qp)
		i++;
	return i;
}

static int join_group(struct hca *hca, const struct gid *gid, struct group **joined)
{
	const struct device_limits *limits = &hca->info.limits;
	struct group *group;

	if (hca->count.group >= limits->max_mcast_grp)
		return refusal(-ENOMEM, "the adapter's max_mcast_grp is %u", limits->max_mcast_grp);
	if (!(group = calloc(1, sizeof *group + limits->max_mcast_qp_attach * sizeof(struct qp *))))
		return -ENOMEM;

	int error = hca->host->set_membership(hca, gid, true);

	if (error) {
		free(group);
		return error;
	}
	group->gid = *gid;
	list_append(&hca->groups, &group->in_hca);
	hca->count.group++;
	*joined = group;
	return 0;
}

int multicast_attach(struct qp *qp, const struct gid *gid)
{
	struct group *group = find_group(qp->hca, gid);

	if (qp->object.dying || qp->type != IBV_QPT_UD || !gid_is_multicast(gid))
		return refusal(-EINVAL, "it takes a UD QP and a multicast GID");
	if (group && find_member(group, qp) < group->count)
		return 0;
	if ((group ? group->count : 0) >= qp->hca->info.limits.max_mcast_qp_attach)
		return refusal(-ENOMEM, "the adapter's max_mcast_qp_attach is %u",
			       qp->hca->info.limits.max_mcast_qp_attach);

	int error = group ? 0 : join_group(qp->hca, gid, &group);

	if (error)
		return error;
	group->members[group->count++] = qp;
	qp->groups++;
	return 0;
}

/* Returns whether the QP was a member. */
static bool leave_group(struct qp *qp, struct group *group)
{
	struct hca *hca = qp->hca;
	uint32_t place = find_member(group, qp);

	if (place == group->count)
		return false;
	group->members[place] = group->members[--group->count];
	qp->groups--;
	if (!group->count) {
		/* If this fails, datagrams still come, and find no group. */
		(void)hca->host->set_membership(hca, &group->gid, false);
		list_remove(&group->in_hca);
		hca->count.group--;
		free(group);
	}
	return true;
}

int multicast_detach(struct qp *qp, const struct gid *gid)
{
	struct group *group = find_group(qp->hca, gid);

	return group && leave_group(qp, group)
		       ? 0
		       : refusal(-EINVAL, "the QP is not attached to that group");
}

void multicast_detach_all(struct qp *qp)
{
	list_for_each_safe(group, &qp->hca->groups, struct group, in_hca)
		leave_group(qp, group);
}

void datagram_receive_multicast(struct hca *hca, const struct train *train, const uint8_t *payload)
{
	const struct group *group;
	struct grh grh;

	if (train->length < GRH_SIZE || !grh_decode(&grh, payload)) {
		hca_counters(hca)->dropped_malformed++;
		return;
	}
	group = find_group(hca, &grh.dgid);
	if (!group) {
		hca_counters(hca)->dropped_unknown_qp++;
		return;
	}
	for (uint32_t i = 0; i < group->count; i++)
		if (qp_can_receive(group->members[i]))
			datagram_receive(group->members[i], train, payload);
}
