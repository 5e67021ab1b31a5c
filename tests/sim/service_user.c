#include "sim/service_user.h"

static void note(void *context, struct ib_cm_conn *conn, enum ib_cm_event event,
		 const struct cm_mad *mad)
{
	struct service_user *user = context;

	assert_int_equal(user->event, IB_CM_EVENT_NONE);
	user->conn = conn;
	user->event = event;
	if (mad)
		user->mad = *mad;
}

static enum ib_cm_verdict admit(void *user, const struct cm_adapter *adapter,
				const struct cm_mad *request, struct ib_cm_owner *owner)
{
	(void)adapter;
	(void)request;
	*owner = (struct ib_cm_owner){ .handle = note, .context = user };
	return IB_CM_ADMIT;
}

struct ib_cm_service *user_listen(struct sim *s, enum sim_side side, struct service_user *user)
{
	struct ib_cm_service *service;

	ok(ib_cm_listen(s->nodes[side].cm, SERVICE_ID, admit, user, &service));
	return service;
}

struct cm_path user_path(enum sim_side side, uint8_t gid_index)
{
	return (struct cm_path){
		.sgid = sim_device(side, 0)->gids[gid_index].gid,
		.dgid = sim_device(side == A ? B : A, 0)->gids[gid_index].gid,
		.sgid_index = gid_index,
		.pkey = DEVICE_PKEY,
		.hop_limit = 2,
		.mtu_code = IBV_MTU_512,
		.packet_life_time = 18,
	};
}

int user_connect(struct sim *s, enum sim_side side, struct service_user *user,
		 enum ibv_qp_type qp_type, const struct ib_cm_offer *offer)
{
	const struct cm_path path = user_path(side, 1);
	const struct ib_cm_owner owner = { .handle = note, .context = user };
	const struct ib_cm_request request = {
		.adapter = s->nodes[side].adapters[0],
		.service_id = SERVICE_ID,
		.path = &path,
		.alternate = user->alternate,
		.qp_type = qp_type,
		.offer = *offer,
	};

	return ib_cm_connect(&request, &owner, &user->conn);
}

void user_expect(struct service_user *user, enum ib_cm_event event)
{
	assert_string_equal(ib_cm_event_names[user->event], ib_cm_event_names[event]);
	user->event = IB_CM_EVENT_NONE;
}
