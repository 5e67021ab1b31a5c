/* A user of the IB CM by service id, for tests: it admits every request and notes every event. */
#pragma once

#include "cm/ib/conn.h"
#include "sim/ladder.h"

#define SERVICE_ID UINT64_C(0x1000000000000048)

struct service_user {
	const struct cm_path *alternate; /* for its REQ, or NULL */
	struct ib_cm_conn *conn;
	enum ib_cm_event event; /* the last, until it is taken */
	struct cm_mad mad;	/* that came with it */
};

struct ib_cm_service *user_listen(struct sim *s, enum sim_side side, struct service_user *user);

/* From `side` to the other node, by the given entry of both GID tables. */
struct cm_path user_path(enum sim_side side, uint8_t gid_index);
int user_connect(struct sim *s, enum sim_side side, struct service_user *user,
		 enum ibv_qp_type qp_type, const struct ib_cm_offer *offer);

/* IB_CM_EVENT_NONE expects that there was none. */
void user_expect(struct service_user *user, enum ib_cm_event event);
