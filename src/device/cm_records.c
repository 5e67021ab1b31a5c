/* The tables of ids and memberships, and what the daemon's updates do to them. */
#include "device/cm_records.h"

#include <errno.h>
#include <pthread.h>

static const struct object_type record_type = { "id", object_free_allocation };
static const struct object_type membership_type = { "membership", object_free_allocation };

struct object_registry cm_objects = { { &cm_objects.alive, &cm_objects.alive },
				      { &cm_objects.dying, &cm_objects.dying } };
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

static void forget(struct cm_record *record)
{
	cm_record_return(record, -ECONNABORTED);
	object_release(&record->in_parent);
	cm_handles_remove(&record_handles, record->handle);
	if (record->hh.tbl)
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has this record
		HASH_DELETE(hh, by_key, record);
	object_destroy(&record->object);
}

static int create_record(struct object *parent, const struct cm_origin *origin,
			 struct cm_record **created)
{
	struct cm_record *record = calloc(1, sizeof *record);

	if (!record || cm_handles_add(&record_handles, record, &record->handle) < 0) {
		free(record);
		return -ENOMEM;
	}
	record->origin = *origin;
	list_init(&record->events);
	object_init(&record->object, &record_type, &cm_objects, record->handle);
	HASH_ADD(hh, by_key, origin.key, sizeof origin->key, record);

	int error = record->hh.tbl
			    ? object_attach(&record->in_parent, parent, &record->object, "events")
			    : -ENOMEM;

	if (error)
		forget(record);
	else
		*created = record;
	return error;
}

int cm_record_await_return(struct cm_record *record)
{
	struct cm_caller caller;
	int cancellation;

	sem_init(&caller.wake, 0, 0);
	record->caller = &caller;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	cm_unlock();
	while (sem_wait(&caller.wake) < 0)
		;
	cm_lock();
	pthread_setcancelstate(cancellation, NULL);
	sem_destroy(&caller.wake);
	// NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): whoever woke us has cleared it
	return caller.status;
}

void cm_record_return(struct cm_record *record, int status)
{
	if (!record->caller)
		return;
	record->caller->status = status;
	sem_post(&record->caller->wake);
	record->caller = NULL;
}

int cm_record_new(struct cm_channel *channel, const struct cm_origin *origin,
		  struct cm_record **record)
{
	int error = create_record(&channel->object, origin, record);

	if (!error)
		(*record)->channel = channel;
	return error;
}

static struct cm_membership *membership_of(struct object *object)
{
	return container_of(object, struct cm_membership, object);
}

void cm_record_free(struct cm_record *record)
{
	list_for_each_safe(pending, &record->events, struct cm_pending, in_record) {
		/* A request that was never taken has neither events nor memberships. */
		if (pending->request)
			forget(pending->request);
		cm_pending_free(pending);
	}
	list_for_each_safe(child, &record->object.children, struct ref, link)
		cm_membership_free(membership_of(child->holder));
	forget(record);
}

int cm_record_find(uint32_t handle, struct cm_record **record)
{
	*record = cm_handles_find(&record_handles, handle);
	return *record && (*record)->channel ? 0 : -ENOENT;
}

int cm_record_move(struct cm_record *record, struct cm_channel *channel)
{
	int error = object_reattach(&record->in_parent, &channel->object);

	if (error)
		return error;
	list_for_each(pending, &record->events, struct cm_pending, in_record)
		cm_pending_move(pending, channel);
	record->channel = channel;
	return 0;
}

int cm_membership_new(struct cm_record *record, uint64_t uid, struct cm_membership **created)
{
	static uint32_t last_number;
	struct cm_membership *membership = calloc(1, sizeof *membership);

	if (!membership ||
	    cm_handles_add(&membership_handles, membership, &membership->handle) < 0) {
		free(membership);
		return -ENOMEM;
	}
	membership->record = record;
	membership->uid = uid;
	membership->number = ++last_number;
	object_init(&membership->object, &membership_type, &cm_objects, membership->handle);

	int error = object_attach(&membership->in_record, &record->object, &membership->object,
				  "attachment");

	if (error)
		cm_membership_free(membership);
	else
		*created = membership;
	return error;
}

void cm_membership_free(struct cm_membership *membership)
{
	list_for_each_safe(pending, &membership->record->events, struct cm_pending, in_record)
		if (pending->membership == membership)
			cm_pending_free(pending);
	object_release(&membership->in_record);
	cm_handles_remove(&membership_handles, membership->handle);
	object_destroy(&membership->object);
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

	struct cm_record *request;
	int error = create_record(&listener->object, &origin, &request);

	if (error)
		return error;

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
	/* An id that has joined a group may go on to listen, and have requests for children too. */
	list_for_each(child, &record->object.children, struct ref, link) {
		if (child->holder->type != &membership_type)
			continue;

		struct cm_membership *membership = membership_of(child->holder);

		if (membership->number != event->membership)
			continue;

		struct cm_pending *pending = cm_pending_new(record, event);

		if (!pending)
			return -ENOMEM;
		pending->membership = membership;
	}
	return 0;
}

void cm_records_return(const struct cm_update *update)
{
	struct cm_record *record = record_of_key(update->key);

	if (!record)
		return;
	take_snapshot(record, update);
	cm_record_return(record, update->event.status);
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
	if (update->event.type == CM_EVENT_MULTICAST_JOIN ||
	    update->event.type == CM_EVENT_MULTICAST_ERROR)
		return queue_join(record, &update->event);
	return cm_pending_new(record, &update->event) ? 0 : -ENOMEM;
}
