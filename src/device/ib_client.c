#include "device/ib_client.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/hash.h"
#include "cm/ib_cm.h"
#include "control/connection.h"

/* Events that are on their way when a key is released find it gone from here. */
struct live_key {
	uint64_t key;
	UT_hash_handle hh;
};

struct ib_client {
	struct control_connection daemon;
	struct live_key *keys;
};

static int call(struct ib_client *client, const struct ib_command *command, union ib_reply *reply)
{
	union ib_reply unused;

	return control_call(&client->daemon, &CONTROL_MESSAGE(IB_CALL, command, ),
			    &CONTROL_BUFFER(reply ? reply : &unused));
}

static int tell(struct ib_client *client, enum ib_operation operation, uint64_t key,
		uint32_t number)
{
	return call(client,
		    &(struct ib_command){ .operation = operation, .key = key, .number = number },
		    NULL);
}

int ib_client_open(uint32_t adapter_index, struct ib_client **opened)
{
	struct ib_client *client = calloc(1, sizeof *client);
	int error = client ? control_open(&client->daemon) : -ENOMEM;

	if (!error && (error = tell(client, IB_DO_OPEN, 0, adapter_index)))
		control_close(&client->daemon);
	if (error)
		free(client);
	else
		*opened = client;
	return error;
}

void ib_client_close(struct ib_client *client)
{
	hash_free_all(client->keys);
	control_close(&client->daemon);
	free(client);
}

int ib_client_fd(const struct ib_client *client)
{
	return client->daemon.notice_fd;
}

static struct live_key *find(const struct ib_client *client, uint64_t key)
{
	struct live_key *live;

	HASH_FIND(hh, client->keys, &key, sizeof key, live);
	return live;
}

static bool remember(struct ib_client *client, uint64_t key)
{
	struct live_key *live = calloc(1, sizeof *live);

	if (!live)
		return false;
	live->key = key;
	HASH_ADD(hh, client->keys, key, sizeof key, live);
	if (live->hh.tbl)
		return true;
	free(live);
	return false;
}

static void forget(struct ib_client *client, uint64_t key)
{
	struct live_key *live = find(client, key);

	if (live)
		HASH_DEL(client->keys, live);
	free(live);
}

void ib_client_release(struct ib_client *client, uint64_t key)
{
	forget(client, key);
	/* If it fails, the key has ended already or the daemon has. */
	tell(client, IB_DO_RELEASE, key, 0);
}

static bool is_wanted(struct ib_client *client, const struct ib_event *event)
{
	if (event->type == IB_EVENT_PORT)
		return true;
	if (event->type == IB_EVENT_REQUEST) {
		if (find(client, event->listener_key) && remember(client, event->key))
			return true;
		ib_client_release(client, event->key);
		return false;
	}
	if (!find(client, event->key))
		return false;
	if (event->type == IB_EVENT_PATH || (event->type == IB_EVENT_GROUP && event->status))
		forget(client, event->key);
	return true;
}

int ib_client_take(struct ib_client *client, struct ib_event *event)
{
	int error;

	do
		error = control_receive_notice(client->daemon.notice_fd, SERVICE_IB,
					       &CONTROL_BUFFER(event), MSG_DONTWAIT);
	while (!error && !is_wanted(client, event));
	return error;
}

int ib_client_query_port(struct ib_client *client, struct ib_port_status *port)
{
	union ib_reply reply;
	int error = call(client, &(struct ib_command){ .operation = IB_DO_QUERY_PORT }, &reply);

	if (!error)
		*port = reply.port;
	return error;
}

/* For the commands that make a key. */
static int begin(struct ib_client *client, const struct ib_command *command)
{
	if (find(client, command->key))
		return -EEXIST;
	if (!remember(client, command->key))
		return -ENOMEM;

	int error = call(client, command, NULL);

	if (error)
		forget(client, command->key);
	return error;
}

int ib_client_query_path(struct ib_client *client, uint64_t key, const struct path_record *wanted,
			 uint64_t components, uint32_t timeout_ms)
{
	return begin(client, &(struct ib_command){ .operation = IB_DO_QUERY_PATH,
						   .number = timeout_ms,
						   .key = key,
						   .components = components,
						   .path = *wanted });
}

int ib_client_join(struct ib_client *client, uint64_t key, const struct member_record *wanted,
		   uint64_t components)
{
	return begin(client, &(struct ib_command){ .operation = IB_DO_JOIN,
						   .key = key,
						   .components = components,
						   .group = *wanted });
}

int ib_client_listen(struct ib_client *client, uint64_t key, uint64_t service_id)
{
	return begin(client, &(struct ib_command){ .operation = IB_DO_LISTEN,
						   .key = key,
						   .service_id = service_id });
}

int ib_client_connect(struct ib_client *client, uint64_t key, uint64_t service_id,
		      const struct path_record *path, const struct ib_offer *offer)
{
	return begin(client, &(struct ib_command){ .operation = IB_DO_CONNECT,
						   .key = key,
						   .service_id = service_id,
						   .offer = *offer,
						   .path = *path });
}

int ib_client_accept(struct ib_client *client, uint64_t key, const struct ib_offer *offer)
{
	return call(client,
		    &(struct ib_command){ .operation = IB_DO_ACCEPT, .key = key, .offer = *offer },
		    NULL);
}

int ib_client_establish(struct ib_client *client, uint64_t key)
{
	return tell(client, IB_DO_ESTABLISH, key, 0);
}

int ib_client_notify(struct ib_client *client, uint64_t key)
{
	return tell(client, IB_DO_NOTIFY, key, 0);
}

static struct ibv_ah_attr address_of(struct ib_uverbs_ah_attr from)
{
	struct ibv_ah_attr attr = { .grh = { .flow_label = from.grh.flow_label,
					     .sgid_index = from.grh.sgid_index,
					     .hop_limit = from.grh.hop_limit,
					     .traffic_class = from.grh.traffic_class },
				    .dlid = from.dlid,
				    .sl = from.sl,
				    .src_path_bits = from.src_path_bits,
				    .static_rate = from.static_rate,
				    .is_global = from.is_global,
				    .port_num = from.port_num };

	memcpy(&attr.grh.dgid, from.grh.dgid, sizeof attr.grh.dgid);
	return attr;
}

int ib_client_qp_attr(struct ib_client *client, uint64_t key, enum ibv_qp_state state,
		      struct ibv_qp_attr *attr, uint32_t *mask)
{
	const struct ib_command command = { .operation = IB_DO_QUERY_QP,
					    .key = key,
					    .number = state };
	union ib_reply reply;
	int error = call(client, &command, &reply);

	if (error)
		return error;
	/* The transport has no alternate paths. */
	*mask = reply.qp.qp_attr_mask & ~(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
	*attr = (struct ibv_qp_attr){ .qp_state = state,
				      .path_mtu = reply.qp.path_mtu,
				      .rq_psn = reply.qp.rq_psn,
				      .sq_psn = reply.qp.sq_psn,
				      .dest_qp_num = reply.qp.dest_qp_num,
				      .qp_access_flags = reply.qp.qp_access_flags,
				      .ah_attr = address_of(reply.qp.ah_attr),
				      .pkey_index = reply.qp.pkey_index,
				      .max_rd_atomic = reply.qp.max_rd_atomic,
				      .max_dest_rd_atomic = reply.qp.max_dest_rd_atomic,
				      .min_rnr_timer = reply.qp.min_rnr_timer,
				      .port_num = reply.qp.port_num,
				      .timeout = reply.qp.timeout,
				      .retry_cnt = reply.qp.retry_cnt,
				      .rnr_retry = reply.qp.rnr_retry };
	return 0;
}

struct ibv_ah_attr ib_address_of_path(const struct path_record *path)
{
	const struct cm_path way = cm_path_of_record(path);

	return address_of(ib_cm_ah_attr(&way));
}

struct ibv_ah_attr ib_address_of_group(const struct member_record *group)
{
	const struct cm_path way = cm_path_of_group(group);

	return address_of(ib_cm_ah_attr(&way));
}
