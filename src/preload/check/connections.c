/*
 * Mistakes with rdma_cm ids. Acknowledging an event never reaches the kernel's interface, so this
 * stands in for librdmacm's own functions, and passes each call on.
 */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/os.h"
#include "cm/id.h"
#include "preload/check/check.h"
#include "preload/kernel/hook.h"

/* By then the peer has had to repeat its DREQ. */
#define ANSWER_PATIENCE_NS (5 * NS_PER_S)

struct connection {
	struct subject subject;
	const struct rdma_cm_id *id;
	uint32_t unacknowledged;
	enum rdma_cm_event_type last_event;
	bool has_disconnected;
	uint64_t disconnected_ns, destroy_began_ns; /* or 0 */
	struct trail called;			    /* where the later of those two was */
	UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct connection *connections;

/* A plug-in may have loaded librdmacm for itself, where RTLD_NEXT does not look. */
static void *real_function(void *_Atomic *slot, const char *name)
{
	if (!hook_next(slot, name))
		*slot = dlsym(dlopen("librdmacm.so.1", RTLD_LAZY), name);
	return *slot;
}

#define STAND_IN(name, parameters)                                                                 \
	static void *_Atomic name##_slot;                                                          \
	EXPORT_AS(int, name, parameters)
#define REAL(name) ((__typeof__(name) *)real_function(&name##_slot, #name))

static void lock_table(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_table(void)
{
	pthread_mutex_unlock(&lock);
}

/* The parent answers for what a child inherits. */
static void start_afresh(void)
{
	connections = NULL;
	unlock_table();
}

void connections_watch_forks(void)
{
	pthread_atfork(lock_table, unlock_table, start_afresh);
}

/* With the table locked. */
static struct connection *find(const struct rdma_cm_id *id)
{
	struct connection *connection;

	HASH_FIND_PTR(connections, &id, connection);
	return connection;
}

static void add(const struct rdma_cm_id *id)
{
	struct connection *connection = checker ? calloc(1, sizeof *connection) : NULL;

	if (!connection)
		return;
	connection->id = id;
	trail_take(&connection->subject.created);
	lock_table();
	/* One that is being destroyed may have had the address. The newer is found first. */
	if (!find(id) || find(id)->destroy_began_ns) {
		snprintf(connection->subject.name, sizeof connection->subject.name, "rdma_cm id %p",
			 (const void *)id);
		HASH_ADD_PTR(connections, id, connection);
	}
	if (!connection->hh.tbl)
		free(connection);
	unlock_table();
	watchdog_start();
}

static struct connection *begin_destroy(const struct rdma_cm_id *id)
{
	lock_table();

	struct connection *connection = find(id);

	if (connection && connection->destroy_began_ns) {
		connection = NULL; /* rdma_destroy_ep() has called rdma_destroy_id() */
	} else if (connection) {
		connection->disconnected_ns = 0;
		connection->destroy_began_ns = os_now_ns();
		trail_take(&connection->called);
	}
	unlock_table();
	return connection;
}

static void end_destroy(struct connection *connection)
{
	if (!connection)
		return;
	lock_table();
	HASH_DEL(connections, connection);
	unlock_table();
	free(connection);
}

/* A request counts against its listener. */
static const struct rdma_cm_id *owner_of(const struct rdma_cm_event *event)
{
	return event->listen_id ? event->listen_id : event->id;
}

static void take_event(const struct rdma_cm_event *event)
{
	struct trail trail;

	trail_take(&trail);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		add(event->id);
	lock_table();

	struct connection *connection = find(owner_of(event));

	if (connection) {
		connection->unacknowledged++;
		connection->last_event = event->event;
	}
	/* Under rsockets the program sees no event, and answers when it closes the socket. */
	if (connection && event->event == RDMA_CM_EVENT_DISCONNECTED &&
	    !connection->has_disconnected && !connection->destroy_began_ns &&
	    !trail_is_rdmacms(&trail)) {
		connection->disconnected_ns = os_now_ns();
		connection->called = trail;
	}
	unlock_table();
}

STAND_IN(rdma_create_id, (struct rdma_event_channel * channel, struct rdma_cm_id **id,
			  void *context, enum rdma_port_space space))
{
	int result = REAL(rdma_create_id)(channel, id, context, space);

	if (result == 0)
		add(*id);
	return result;
}

STAND_IN(rdma_create_ep, (struct rdma_cm_id * *id, struct rdma_addrinfo *address, struct ibv_pd *pd,
			  struct ibv_qp_init_attr *attr))
{
	int result = REAL(rdma_create_ep)(id, address, pd, attr);

	if (result == 0)
		add(*id);
	return result;
}

STAND_IN(rdma_get_cm_event, (struct rdma_event_channel * channel, struct rdma_cm_event **event))
{
	int result = REAL(rdma_get_cm_event)(channel, event);

	if (result == 0 && checker)
		take_event(*event);
	return result;
}

STAND_IN(rdma_ack_cm_event, (struct rdma_cm_event * event))
{
	lock_table();

	struct connection *connection = event ? find(owner_of(event)) : NULL;

	if (connection && connection->unacknowledged)
		connection->unacknowledged--;
	unlock_table();
	return REAL(rdma_ack_cm_event)(event);
}

STAND_IN(rdma_disconnect, (struct rdma_cm_id * id))
{
	lock_table();

	struct connection *connection = find(id);

	if (connection) {
		connection->has_disconnected = true;
		connection->disconnected_ns = 0;
	}
	unlock_table();
	return REAL(rdma_disconnect)(id);
}

STAND_IN(rdma_destroy_id, (struct rdma_cm_id * id))
{
	struct connection *connection = begin_destroy(id);
	int result = REAL(rdma_destroy_id)(id);

	end_destroy(connection);
	return result;
}

static void *_Atomic rdma_destroy_ep_slot;

EXPORT_AS(void, rdma_destroy_ep, (struct rdma_cm_id * id))
{
	struct connection *connection = begin_destroy(id);

	REAL(rdma_destroy_ep)(id);
	end_destroy(connection);
}

static void say_unanswered(struct connection *connection, const char *when)
{
	say(FINDING(UNANSWERED_DISCONNECT, &connection->subject, .called = &connection->called),
	    "it got DISCONNECTED and had not answered %s; the peer waits until it calls "
	    "rdma_disconnect or rdma_destroy_id",
	    when);
}

void connections_look(uint64_t now_ns)
{
	lock_table();
	for (struct connection *each = connections; each; each = each->hh.next) {
		if (each->disconnected_ns && now_ns >= each->disconnected_ns + ANSWER_PATIENCE_NS)
			say_unanswered(each, "5 s later");
		if (each->destroy_began_ns && each->unacknowledged &&
		    now_ns >= each->destroy_began_ns + CHECK_PATIENCE_NS)
			say(FINDING(UNACKNOWLEDGED_EVENT, &each->subject, .called = &each->called),
			    "its destroy is waiting for %u event%s that the program took and has "
			    "not acknowledged with rdma_ack_cm_event; the last one taken was %s",
			    each->unacknowledged, plural(each->unacknowledged),
			    cm_event_name((enum cm_event_type)each->last_event));
	}
	unlock_table();
}

void connections_at_exit(void)
{
	lock_table();
	for (struct connection *each = connections; each; each = each->hh.next) {
		if (each->disconnected_ns)
			say_unanswered(each, "when the program exited");
		say(&(struct statement){ REMARK_LEAK, TOPIC_LEAK, .subject = &each->subject },
		    "left at exit");
	}
	unlock_table();
}
