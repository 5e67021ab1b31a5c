/* The tables of ids and memberships, and what the daemon's updates do to them. */
#include "device/cm_records.h"

#include <errno.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cm_record *by_key;
static struct cm_handles record_handles, membership_handles;

void cm_lock(void)
{
	pthread_mutex_lock(&lock);
}

void cm_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct cm_record *cm_record_new(const struct cm_origin *origin)
{
	struct cm_record *record = calloc(1, sizeof *record);

	if (!record || cm_handles_add(&record_handles, record, &record->handle) < 0) {
		free(record);
		return NULL;
	}
	record->origin = *origin;
	list_init(&record->in_channel);
	list_init(&record->events);
	list_init(&record->memberships);
	HASH_ADD(hh, by_key, origin.key, sizeof origin->key, record);
	if (record->hh.tbl)
		return record;
	cm_handles_remove(&record_handles, record->handle);
	free(record);
	return NULL;
}

static void forget(struct cm_record *record)
{
	list_remove(&record->in_channel);
	cm_handles_remove(&record_handles, record->handle);
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has this record in it
	HASH_DELETE(hh, by_key, record);
	free(record);
}

void cm_record_free(struct cm_record *record)
{
	list_for_each_safe(pending, &record->events, struct cm_pending, in_record) {
		/* A request that was never taken has neither events nor memberships. */
		if (pending->request)
			forget(pending->request);
		cm_pending_free(pending);
	}
	list_for_each_safe(membership, &record->memberships, struct cm_membership, in_record)
		cm_membership_free(membership);
	forget(record);
}

int cm_record_find(uint32_t handle, struct cm_record **record)
{
	*record = cm_handles_find(&record_handles, handle);
	return *record && (*record)->channel ? 0 : -ENOENT;
}

void cm_record_move(struct cm_record *record, struct cm_channel *channel)
{
	list_for_each(pending, &record->events, struct cm_pending, in_record)
		cm_pending_move(pending, channel);
	list_remove(&record->in_channel);
	list_append(&channel->ids, &record->in_channel);
	record->channel = channel;
}

struct cm_membership *cm_membership_new(struct cm_record *record, uint64_t uid)
{
	static uint32_t last_number;
	struct cm_membership *membership = calloc(1, sizeof *membership);

	if (!membership ||
	    cm_handles_add(&membership_handles, membership, &membership->handle) < 0) {
		free(membership);
		return NULL;
	}
	membership->record = record;
	membership->uid = uid;
	membership->number = ++last_number;
	list_append(&record->memberships, &membership->in_record);
	return membership;
}

void cm_membership_free(struct cm_membership *membership)
{
	list_for_each_safe(pending, &membership->record->events, struct cm_pending, in_record)
		if (pending->membership == membership)
			cm_pending_free(pending);
	list_remove(&membership->in_record);
	cm_handles_remove(&membership_handles, membership->handle);
	free(membership);
}

int cm_membership_find(uint32_t handle, struct cm_membership **membership)
{
	*membership = cm_handles_find(&membership_handles, handle);
	return *membership ? 0 : -ENOENT;
}

static struct cm_record *record_of_key(uint64_t key)
{
	struct cm_record *record;

	HASH_FIND(hh, by_key, &key, sizeof key, record);
	return record;
}

static void take_snapshot(struct cm_record *record, const struct cm_update *update)
{
	if (update->version <= record->version)
		return;
	record->version = update->version;
	record->snapshot = update->snapshot;
}

static int queue_request(struct cm_record *listener, const struct cm_update *update)
{
	struct cm_origin origin = listener->origin;

	origin.key = update->key;

	struct cm_record *request = cm_record_new(&origin);

	if (!request)
		return -ENOMEM;

	struct cm_pending *pending = cm_pending_new(listener, &update->event);

	if (!pending) {
		forget(request);
		return -ENOMEM;
	}
	pending->request = request;
	request->in_daemon = true;
	take_snapshot(request, update);
	return 0;
}

static int queue_join(struct cm_record *record, const struct cm_event *event)
{
	list_for_each(membership, &record->memberships, struct cm_membership, in_record) {
		if (membership->number != event->membership)
			continue;

		struct cm_pending *pending = cm_pending_new(record, event);

		if (!pending)
			return -ENOMEM;
		pending->membership = membership;
	}
	return 0;
}

int cm_records_update(const struct cm_update *update)
{
	bool is_request = update->has_event && update->event.type == CM_EVENT_CONNECT_REQUEST;
	struct cm_record *record = record_of_key(is_request ? update->listener_key : update->key);

	/* It was destroyed meanwhile. The daemon refuses a listener's requests by itself. */
	if (!record || !record->channel)
		return 0;
	if (is_request)
		return queue_request(record, update);
	take_snapshot(record, update);
	if (!update->has_event)
		return 0;
	if (update->event.type == CM_EVENT_MULTICAST_JOIN)
		return queue_join(record, &update->event);
	return cm_pending_new(record, &update->event) ? 0 : -ENOMEM;
}
