/*
 * The daemon's side of device/ib_client.h. A client has a table from its keys to path queries,
 * memberships, listeners and connections, and its end releases them all.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/hash.h"
#include "cm/ib_cm.h"
#include "cm/sa_client.h"
#include "control/ib_messages.h"
#include "daemon/cm_host.h"
#include "daemon/fabric.h"
#include "daemon/run.h"

/* In client->state[SERVICE_IB]. */
struct user {
	struct client *client;
	struct gsi *gsi;
	struct entry *entries;
	uint32_t unanswered; /* requests */
};

/* One of the four pointers is set. */
struct entry {
	uint64_t key;
	struct user *user;
	struct sa_query *query;
	struct sa_member *member;
	struct ib_cm_service *listener;
	struct ib_cm_conn *conn;
	bool is_unanswered;
	UT_hash_handle hh;
};

static struct entry *entry_add(struct user *user, uint64_t key)
{
	struct entry *entry = calloc(1, sizeof *entry);

	if (!entry)
		return NULL;
	entry->key = key;
	entry->user = user;
	HASH_ADD(hh, user->entries, key, sizeof key, entry);
	if (entry->hh.tbl)
		return entry;
	free(entry);
	return NULL;
}

static void mark_answered(struct entry *entry)
{
	entry->user->unanswered -= entry->is_unanswered;
	entry->is_unanswered = false;
}

static void entry_release(struct entry *entry)
{
	if (entry->query)
		sa_cancel(entry->query);
	if (entry->member)
		sa_leave(entry->member);
	if (entry->listener)
		ib_cm_unlisten(entry->listener);
	if (entry->conn)
		ib_cm_destroy(entry->conn);
	mark_answered(entry);
	HASH_DELETE(hh, entry->user->entries, entry);
	free(entry);
}

static void tell(const struct user *user, const struct ib_event *event)
{
	client_notify(user->client, &CONTROL_MESSAGE(IB_NOTICE, event, ));
}

static void on_path(void *context, int status, const struct path_record *path)
{
	struct entry *entry = context;
	struct ib_event event = { .type = IB_EVENT_PATH, .status = status, .key = entry->key };

	if (path)
		event.path = *path;
	tell(entry->user, &event);
	entry->query = NULL;
	entry_release(entry);
}

static void on_group(void *context, int status, const struct member_record *group)
{
	struct entry *entry = context;
	struct ib_event event = { .type = IB_EVENT_GROUP, .status = status, .key = entry->key };

	if (group)
		event.group = *group;
	tell(entry->user, &event);
	if (status) {
		entry->member = NULL;
		entry_release(entry);
	}
}

static struct ib_offer offer_in(const struct cm_mad *mad)
{
	const struct cm_mad_qp *qp = mad->kind == CM_MAD_REQ   ? &mad->req.qp
				     : mad->kind == CM_MAD_REP ? &mad->rep.qp
							       : &(struct cm_mad_qp){ 0 };
	struct ib_offer offer = { .qpn = qp->qpn,
				  .responder_resources = qp->responder_resources,
				  .initiator_depth = qp->initiator_depth,
				  .retry_count = mad->kind == CM_MAD_REQ ? mad->req.retry_count : 0,
				  .rnr_retry_count = qp->rnr_retry_count,
				  .srq = qp->srq,
				  .private_size = (uint8_t)cm_mad_private_size(mad->kind) };

	memcpy(offer.private_data, mad->private_data, offer.private_size);
	return offer;
}

/* Copies of the message get an MRA while the program thinks. */
static void defer_answer(struct ib_cm_conn *conn)
{
	int error = ib_cm_defer(conn);

	(void)error;
}

static void on_request(const struct entry *listener, struct ib_cm_conn *conn,
		       const struct cm_mad *req)
{
	struct entry *entry =
		entry_add(listener->user, IB_KEY_OF_REQUEST | ++fabric.last.ib_request);

	if (!entry) {
		ib_cm_abandon(conn);
		return;
	}
	entry->conn = conn;
	entry->is_unanswered = true;
	entry->user->unanswered++;
	ib_cm_set_context(conn, entry);
	defer_answer(conn);
	tell(entry->user, &(struct ib_event){ .type = IB_EVENT_REQUEST,
					      .key = entry->key,
					      .listener_key = listener->key,
					      .offer = offer_in(req),
					      .path = cm_path_to_record(ib_cm_path(conn)) });
}

static void on_event(void *context, struct ib_cm_conn *conn, enum ib_cm_event happened,
		     const struct cm_mad *mad)
{
	const struct entry *entry = context;
	struct ib_event event = { .key = entry->key };

	switch (happened) {
	case IB_CM_EVENT_REQUEST:
		on_request(entry, conn, mad);
		return;
	case IB_CM_EVENT_REPLY:
		event.type = IB_EVENT_REPLY;
		defer_answer(conn);
		break;
	case IB_CM_EVENT_ESTABLISHED:
		event.type = IB_EVENT_ESTABLISHED;
		break;
	case IB_CM_EVENT_REJECTED:
		event.type = IB_EVENT_REJECTED;
		event.status = mad->rej.reason;
		break;
	case IB_CM_EVENT_UNREACHABLE:
		event.type = IB_EVENT_UNREACHABLE;
		event.status = -ETIMEDOUT;
		break;
	case IB_CM_EVENT_DISCONNECTED:
	case IB_CM_EVENT_DREQ_UNANSWERED:
		event.type = IB_EVENT_DISCONNECTED;
		event.status = happened == IB_CM_EVENT_DISCONNECTED ? 0 : -ETIMEDOUT;
		break;
	case IB_CM_EVENT_TIMEWAIT_EXIT:
		event.type = IB_EVENT_TIMEWAIT_EXIT;
		break;
	default:
		return; /* there are no alternate paths: a LAP goes unanswered */
	}
	if (mad)
		event.offer = offer_in(mad);
	tell(entry->user, &event);
}

static struct ib_cm_owner owner_of(struct entry *entry)
{
	return (struct ib_cm_owner){ on_event, entry, entry->user->client->run->id };
}

static enum ib_cm_verdict screen(void *context, const struct cm_adapter *adapter,
				 const struct cm_mad *request, struct ib_cm_owner *owner)
{
	struct entry *listener = context;

	if (adapter != listener->user->gsi->adapter)
		return IB_CM_NOT_HEARD;
	*owner = owner_of(listener);
	if (request->kind != CM_MAD_REQ || request->req.transport != CM_TRANSPORT_RC)
		return IB_CM_REFUSE;
	return listener->user->unanswered < CM_BACKLOG_MAX ? IB_CM_ADMIT : IB_CM_BUSY;
}

/* No message holds more private data than the command does, so a size beyond that is refused. */
static struct ib_cm_offer cm_offer_of(const struct ib_offer *offer)
{
	return (struct ib_cm_offer){ .qpn = offer->qpn,
				     .responder_resources = offer->responder_resources,
				     .initiator_depth = offer->initiator_depth,
				     .rnr_retry_count = offer->rnr_retry_count,
				     .srq = offer->srq,
				     .data = { offer->private_data, offer->private_size } };
}

static int connect_entry(struct entry *entry, const struct ib_command *command)
{
	const struct cm_path path = cm_path_of_record(&command->path);
	const struct ib_cm_owner owner = owner_of(entry);
	const struct ib_cm_request request = { .adapter = entry->user->gsi->adapter,
					       .service_id = command->service_id,
					       .path = &path,
					       .qp_type = IBV_QPT_RC,
					       .retry_count = command->offer.retry_count,
					       .offer = cm_offer_of(&command->offer) };

	return cm_path_is_usable(&path) ? ib_cm_connect(&request, &owner, &entry->conn) : -EINVAL;
}

static int start_entry(struct entry *entry, const struct ib_command *command)
{
	const struct client *client = entry->user->client;
	struct cm_adapter *adapter = entry->user->gsi->adapter;

	switch (command->operation) {
	case IB_DO_QUERY_PATH:
		return sa_query_path(adapter,
				     &(struct sa_path_question){ command->path, command->components,
								 command->number * NS_PER_MS,
								 client->run->id, on_path, entry },
				     &entry->query);
	case IB_DO_JOIN:
		return sa_join(adapter,
			       &(struct sa_join){ command->group, command->components,
						  client->run->id, on_group, entry },
			       &entry->member);
	case IB_DO_LISTEN:
		return ib_cm_listen(cm_station_of(client->node)->core, command->service_id, screen,
				    entry, &entry->listener);
	default:
		return connect_entry(entry, command);
	}
}

static int begin(struct user *user, const struct ib_command *command)
{
	if (command->key & IB_KEY_OF_REQUEST)
		return -EINVAL;

	struct entry *entry = entry_add(user, command->key);
	int error = entry ? start_entry(entry, command) : -ENOMEM;

	if (error && entry)
		entry_release(entry);
	return error;
}

static int act_on_conn(struct entry *entry, const struct ib_command *command, union ib_reply *reply)
{
	const struct ib_cm_offer offer = cm_offer_of(&command->offer);

	switch (command->operation) {
	case IB_DO_ACCEPT:
		mark_answered(entry);
		return ib_cm_accept(entry->conn, &offer);
	case IB_DO_ESTABLISH:
		return ib_cm_establish(entry->conn, IB_CM_NO_DATA);
	case IB_DO_NOTIFY:
		return ib_cm_notify(entry->conn, IBV_EVENT_COMM_EST);
	case IB_DO_QUERY_QP:
		ib_cm_qp_attr(entry->conn, command->number, &reply->qp);
		return reply->qp.qp_attr_mask ? 0 : -EINVAL;
	default:
		return -EINVAL;
	}
}

static struct ib_port_status status_of(const struct port_table *port)
{
	return (struct ib_port_status){ .state = port->state,
					.gid = port_gid(port),
					.lid = port->lid,
					.sm_lid = port->sm_lid,
					.pkey = port->pkeys[0],
					.mtu_code = port->mtu_code };
}

static int open_user(struct client *client, uint32_t adapter_index)
{
	const struct node *adapter = node_adapter(client->node, adapter_index);
	struct gsi *gsi = adapter ? cm_gsi_of(adapter) : NULL;
	struct user *user;

	if (!gsi)
		return fabric.kind == DEVICE_IB ? -ENODEV : -EOPNOTSUPP;
	user = client->state[SERVICE_IB] = calloc(1, sizeof *user);
	if (!user)
		return -ENOMEM;
	user->client = client;
	user->gsi = gsi;
	return 0;
}

static int execute(struct user *user, const struct ib_command *command, union ib_reply *reply)
{
	struct entry *entry;

	HASH_FIND(hh, user->entries, &command->key, sizeof command->key, entry);
	switch (command->operation) {
	case IB_DO_QUERY_PORT:
		reply->port = status_of(user->gsi->port);
		return 0;
	case IB_DO_QUERY_PATH:
	case IB_DO_JOIN:
	case IB_DO_LISTEN:
	case IB_DO_CONNECT:
		return entry ? -EEXIST : begin(user, command);
	case IB_DO_RELEASE:
		if (entry)
			entry_release(entry);
		return 0;
	default:
		return entry && entry->conn ? act_on_conn(entry, command, reply) : -ENOENT;
	}
}

static void on_call(struct client *client, struct control_message *message)
{
	const struct ib_command *command = message->body;
	struct user *user = client->state[SERVICE_IB];
	union ib_reply reply;
	int status = -EINVAL;

	memset(&reply, 0, sizeof reply);
	if (user)
		status = execute(user, command, &reply);
	else if (command->operation == IB_DO_OPEN)
		status = open_user(client, command->number);
	client_reply(client, &CONTROL_MESSAGE(IB_CALL, &reply, .status = status));
}

static void port_changed(struct node *node, unsigned events)
{
	const struct gsi *gsi = cm_gsi_of(node);

	if (!gsi)
		return;
	list_for_each(client, &fabric.clients, struct client, in_fabric) {
		const struct user *user = client->state[SERVICE_IB];

		if (user && user->gsi == gsi)
			tell(user, &(struct ib_event){ .type = IB_EVENT_PORT,
						       .port_events = events,
						       .port = status_of(gsi->port) });
	}
}

static void client_gone(struct client *client)
{
	struct user *user = client->state[SERVICE_IB];

	while (user && user->entries)
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it has moved the table's head on
		entry_release(user->entries);
	free(user);
	client->state[SERVICE_IB] = NULL;
}

static const struct handler handlers[] = {
	{ IB_CALL, on_call, sizeof(struct ib_command), 0 },
};

const struct service ib_service = {
	.handlers = handlers,
	.handler_count = ARRAY_SIZE(handlers),
	.port_changed = port_changed,
	.client_gone = client_gone,
};
