/* Opening an adapter, and what becomes of it in a forked child. */
#include <stdlib.h>
#include <unistd.h>

#include "base/mappings.h"
#include "base/own_fd.h"
#include "base/shared_memory.h"
#include "control/place.h"
#include "device/adapter_internal.h"
#include "transport/subnet.h"

#define EXIT_PATIENCE_NS (20 * NS_PER_MS)

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct adapter *opened[CORE_MAX_ADAPTERS];

static bool qpn_is_held(struct hca *hca, uint32_t qpn)
{
	return atomic_load(&adapter_of(hca)->board->held_qpns[qpn / 8]) & 1U << qpn % 8;
}

static void revoke_access(struct hca *hca, uint32_t rkey, uint32_t qpn)
{
	shm_revoke(&adapter_of(hca)->shm, rkey, qpn);
}

static uint64_t now_ns(struct hca *hca)
{
	(void)hca;
	return os_now_ns();
}

static const struct hca_host host = {
	.now_ns = now_ns,
	.find_links = routes_find_links,
	.set_membership = routes_set_membership,
	.qpn_is_held = qpn_is_held,
	.revoke = revoke_access,
	.page_in = mappings_check,
	.xrc_open = xrc_client_open,
	.xrc_ask = xrc_client_ask,
	.xrc_unmap = xrc_client_unmap,
	.tap_send = tap_send,
	.tap_receive = tap_receive,
	.ask_failure = tap_ask_failure,
	.start_timer = progress_start_timer,
	.stop_timer = progress_stop_timer,
};

static int plug_into_subnet(struct adapter *adapter, int tables_fd, uint8_t port)
{
	const struct subnet_tables *tables = shared_memory_map(tables_fd, sizeof *tables, false);

	if (!tables)
		return -ENOMEM;
	subnet_plug(&adapter->hca, tables, port);
	return 0;
}

/* Takes `fd`. */
static int open_udp_port(struct adapter *adapter, int fd)
{
	int error = udp_port_open(&adapter->udp, &adapter->hca, fd);

	if (error)
		os_close(fd);
	return error;
}

/* Sets the transport and the network port up as the daemon's answer says. */
static int start(struct adapter *adapter, const struct adapter_attached *attached,
		 struct control_message *reply)
{
	int error = hca_init(&adapter->hca, &host, &adapter->shm.segment->tables, &attached->info,
			     attached->slot, os_random(), attached->qpn_seed);
	const char *lazy_seed = getenv(ENV_LAZY);

	if (error)
		return error;
	tap_start(adapter);
	if (lazy_seed)
		lazy_start(&adapter->lazy, &adapter->hca, strtoull(lazy_seed, NULL, 10));
	if (attached->info.kind == DEVICE_IWARP)
		error = tcp_port_open(&adapter->tcp);
	else if (attached->info.kind == DEVICE_IB)
		error = plug_into_subnet(adapter, reply->fds[1], attached->subnet_port);
	else if (attached->info.netdev)
		error = open_udp_port(adapter, own_fd_adopt(control_take_fd(reply, 1)));
	if (!error)
		error = helper_start(adapter);
	if (error) {
		udp_port_close(&adapter->udp);
		tcp_port_close(&adapter->tcp);
		shared_memory_unmap(adapter->hca.subnet, sizeof *adapter->hca.subnet);
		hca_finish(&adapter->hca);
	}
	return error;
}

/* Only a process in the node's namespace can make a socket there, so it offers the daemon one. */
static int introduce(struct adapter *adapter, const struct device_info *info,
		     const struct shm_access *access, struct control_message *reply)
{
	struct adapter_attach body = { info->index };
	bool uses_udp = info->netdev && info->kind == DEVICE_ROCE;
	int offered = uses_udp ? udp_socket_create() : -1;
	struct control_message request = CONTROL_MESSAGE(
		ADAPTER_ATTACH, &body, .fd_count = ADAPTER_FD_SOCKET + (offered >= 0),
		.fds = { [ADAPTER_FD_SEGMENT] = access->segment,
			 [ADAPTER_FD_BELL] = access->bell,
			 [ADAPTER_FD_DOORBELL] = access->doorbell,
			 [ADAPTER_FD_SOCKET] = offered });

	if (uses_udp && offered < 0)
		return offered;

	int error = control_call(&adapter->daemon, &request, reply);

	os_close(offered);
	return error;
}

static int attach(struct adapter *adapter, const struct device_info *info,
		  const struct shm_access *access)
{
	struct adapter_attached attached;
	struct control_message reply = CONTROL_BUFFER(&attached);
	int error = introduce(adapter, info, access, &reply);

	if (error)
		return error;
	adapter->board = shared_memory_map(reply.fds[0], sizeof *adapter->board, false);
	error = adapter->board ? start(adapter, &attached, &reply) : -ENOMEM;
	control_close_fds(&reply);
	if (error)
		shared_memory_unmap(adapter->board, sizeof *adapter->board);
	return error;
}

static int open_port(struct adapter *adapter, const struct device_info *info)
{
	struct shm_access access;
	int error = shm_port_open(&adapter->shm, &adapter->hca, &access);

	if (error)
		return error;
	error = attach(adapter, info, &access);
	os_close(access.segment);
	os_close(access.bell);
	if (error)
		shm_port_close(&adapter->shm);
	return error;
}

static int create(const struct device_info *info, struct adapter **created)
{
	struct adapter *adapter = calloc(1, sizeof *adapter);

	if (!adapter)
		return -ENOMEM;
	list_init(&adapter->watchers);

	int error = control_open(&adapter->daemon);

	if (!error && (error = open_port(adapter, info)))
		control_close(&adapter->daemon);
	if (error)
		free(adapter);
	else
		*created = adapter;
	return error;
}

static void before_fork(void)
{
	pthread_mutex_lock(&opening);
	for (size_t i = 0; i < ARRAY_SIZE(opened); i++)
		if (opened[i])
			adapter_enter(opened[i]);
}

static void after_fork_in_parent(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(opened); i++)
		if (opened[i])
			adapter_leave(opened[i]);
	pthread_mutex_unlock(&opening);
}

/* The child's copy reaches nobody, but its objects can be destroyed. Opening gives a new one. */
static void after_fork_in_child(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(opened); i++) {
		struct adapter *adapter = opened[i];

		if (!adapter)
			continue;
		control_close(&adapter->daemon);
		routes_forget(adapter);
		shm_port_disown(&adapter->shm);
		udp_port_disown(&adapter->udp);
		adapter->lost = adapter->inherited = true;
		tcp_port_disown(&adapter->tcp);
		adapter->lock = (struct lock){ 0 };
		opened[i] = NULL;
	}
	pthread_mutex_unlock(&opening);
}

/* The wait is bounded since this very thread has the lock if it exits from a signal handler. */
void adapters_send_what_is_owed(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(opened); i++) {
		struct adapter *adapter = opened[i];

		/* A child of a bare clone() has run no fork handler. */
		if (adapter && adapter->shm.segment->pid == getpid() &&
		    lock_acquire_within(&adapter->lock, EXIT_PATIENCE_NS)) {
			hca_send_owed_acks(&adapter->hca);
			tap_flush(adapter);
			shm_send_kept_datagrams(&adapter->shm);
			adapter_leave(adapter);
		}
	}
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int adapter_open(const struct device_info *info, struct adapter **adapter)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t index = info->index;
	int error = 0;

	if (index >= ARRAY_SIZE(opened))
		return -ENODEV;
	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&opening);
	if (!opened[index])
		error = create(info, &opened[index]);
	*adapter = opened[index];
	pthread_mutex_unlock(&opening);
	return error;
}

void adapter_report_dying(struct adapter *adapter)
{
	char *text = adapter->shm.segment->dying;
	size_t used = 0;

	list_for_each(object, &adapter->hca.objects.dying, struct object, in_registry) {
		if (used + 2 >= DYING_REPORT_SIZE)
			break;
		object_describe(object, text + used, DYING_REPORT_SIZE - used - 1);
		used += strlen(text + used);
		text[used++] = '\n';
	}
	text[used] = '\0';
}
