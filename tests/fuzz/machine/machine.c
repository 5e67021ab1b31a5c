#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os.h"
#include "base/rng.h"
#include "control/connection.h"
#include "control/place.h"
#include "link/udp_io.h"
#include "unit/daemon/rig.h"

enum { MOST_TURNS = 100000, MOST_TIMERS = 200, MOST_DRAINS = 16, LOOPBACK = 1 };

__typeof__(os_now_ns) __wrap_os_now_ns;
__typeof__(os_random) __wrap_os_random;
__typeof__(epoll_wait) __real_epoll_wait, __wrap_epoll_wait;
__typeof__(place_of_process) __wrap_place_of_process;
__typeof__(place_connect) __wrap_place_connect;
__typeof__(control_send) __real_control_send, __wrap_control_send;
__typeof__(control_receive) __real_control_receive, __wrap_control_receive;

struct machine machine;

static uint64_t now_ns;
/* Apart, so that the daemon draws the same numbers whatever the programs do. */
static struct rng daemons_rng, programs_rng;
static bool in_daemon, any_was_ready;
static int drains[MOST_DRAINS], home;
static unsigned drain_count, resources;

uint64_t __wrap_os_now_ns(void)
{
	return ++now_ns;
}

uint64_t __wrap_os_random(void)
{
	return rng_next(in_daemon ? &daemons_rng : &programs_rng);
}

int __wrap_epoll_wait(int fd, struct epoll_event *events, int most, int timeout_ms)
{
	int count = __real_epoll_wait(fd, events, most, 0);

	(void)timeout_ms;
	any_was_ready = count != 0;
	return count;
}

const struct place *__wrap_place_of_process(void)
{
	static struct place place;

	place.run_id = machine.run_id;
	return &place;
}

int __wrap_place_connect(const char *folder)
{
	(void)folder;
	return rig_connect();
}

int __wrap_control_send(int socket, const struct control_message *message, int flags)
{
	if (!in_daemon && machine.on_sending)
		machine.on_sending(socket, message);
	return __real_control_send(socket, message, flags);
}

/* A wait that nothing will end is given up, as if the daemon had been killed. */
int __wrap_control_receive(int socket, struct control_message *message, int flags)
{
	bool waits = !(flags & MSG_DONTWAIT);
	size_t room = message->size;
	int error, timers = 0;

	if (waits && !machine.instead_of_waiting)
		machine_settle();
	while ((error = __real_control_receive(socket, message, flags | MSG_DONTWAIT)) == -EAGAIN &&
	       waits) {
		if (machine.instead_of_waiting)
			machine.instead_of_waiting();
		if (++timers > MOST_TIMERS || !machine_next_timer())
			return -ECONNRESET;
	}
	if (!error && !in_daemon && machine.on_receiving)
		machine.on_receiving(message, room);
	return error;
}

int machine_open_drain(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	if (drain_count < MOST_DRAINS)
		drains[drain_count++] = ends[0];
	else
		close(ends[0]);
	return ends[1];
}

void machine_settle(void)
{
	unsigned turns = 0;

	in_daemon = true;
	do {
		assert(++turns < MOST_TURNS);
		fabric_turn();
	} while (any_was_ready || timer_queue_deadline(&loop_timers) <= now_ns);
	in_daemon = false;
}

static void empty_drains(void)
{
	char byte;

	for (unsigned i = 0; i < drain_count; i++)
		while (recv(drains[i], &byte, 1, MSG_DONTWAIT) > 0)
			;
}

bool machine_next_timer(void)
{
	uint64_t deadline_ns = timer_queue_deadline(&loop_timers);

	if (deadline_ns == TIME_NEVER)
		return false;
	now_ns = MAX_OF(now_ns, deadline_ns);
	machine_settle();
	return true;
}

void machine_wait(uint64_t duration_ns)
{
	uint64_t end_ns = now_ns + duration_ns;

	empty_drains();
	machine_settle();
	for (int timers = 0; timer_queue_deadline(&loop_timers) <= end_ns; timers++)
		if (timers == MOST_TIMERS || !machine_next_timer())
			return;
	now_ns = MAX_OF(now_ns, end_ns);
}

void machine_drop_programs(void)
{
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (client->run)
			client_drop(client);
}

int machine_connect_cli(void)
{
	struct core_welcome welcome;
	int fd = rig_connect(), error = control_greet(fd, 0, -1, &welcome);

	if (error)
		close(fd);
	return error ? error : fd;
}

struct core_run_request machine_run_request(const char *node, const char *options, size_t size)
{
	struct core_run_request request = {
		.kind = machine.kind,
		.host_name = "host",
		.netns = { .inode = 1,
			   .address_count = 1,
			   .addresses = { { { *ip("192.0.2.1"), 2 }, "eth0" } } },
	};

	snprintf(request.node, sizeof request.node, "%s", node);
	memcpy(request.options, options, size);
	return request;
}

#define ADD_OPTIONS(writer, text) write_bytes(writer, text, sizeof(text))

static void choose_options(uint8_t setting, struct core_run_request *request,
			   struct control_message *message)
{
	struct writer options = writer_over(request->options, sizeof request->options);

	ADD_OPTIONS(&options, "seed=1");
	if (setting & (SETTING_TAPPED | SETTING_FAULTY)) {
		ADD_OPTIONS(&options, "tap=\0#=0\0trace=\0pcap=\0account=\0#=1");
		message->fds[message->fd_count++] = machine_open_drain();
		message->fds[message->fd_count++] = memfd_create("account", MFD_CLOEXEC);
	}
	if (setting & SETTING_FAULTY && machine.kind == DEVICE_IWARP)
		ADD_OPTIONS(&options, "fault=delay data rate=30% by=1ms\0fault=close cm nth=4");
	else if (setting & SETTING_FAULTY)
		ADD_OPTIONS(&options, "fault=duplicate cm\0fault=drop cm rate=20%\0"
				      "fault=reorder data nth=2");
	if (setting & SETTING_OWN_ADDRESS)
		request->address = *ip(MACHINE_OWN_ADDRESS);
	if (setting & SETTING_UNMANAGED && machine.kind == DEVICE_IB)
		ADD_OPTIONS(&options, "sm=none");
	if (setting & SETTING_NETDEV && machine.kind != DEVICE_IB && sandbox_has_network()) {
		request->netdev = LOOPBACK;
		for (int i = CORE_FD_QUESTIONS; i <= CORE_FD_NEWS; i++)
			message->fds[message->fd_count++] =
				socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
		message->fds[message->fd_count++] = udp_socket_create();
	} else if (setting & SETTING_TWO_ADAPTERS) {
		request->adapter_count = 2;
	}
}

void machine_start(uint8_t setting)
{
	machine = (struct machine){ .kind = MIN_OF(setting & SETTING_KIND, DEVICE_IB) };
	now_ns = NS_PER_S;
	daemons_rng.state = 1;
	programs_rng.state = 2;
	resources = sandbox_count_resources();
	home = open(".", O_PATH | O_CLOEXEC);
	assert_int_equal(rig_start(NULL), 0);

	struct core_run_request request = machine_run_request("a", "", 1);
	struct control_message message = CONTROL_MESSAGE(CORE_START_RUN, &request, );
	struct core_run_reply reply = { 0 };

	choose_options(setting, &request, &message);
	machine.starter = machine_connect_cli();
	if (control_exchange(machine.starter, &message, &CONTROL_BUFFER(&reply)))
		fail_msg("the run was refused: %s", reply.error);
	control_close_fds(&message);
	machine.run_id = reply.run_id;
	machine.device = run_find(reply.run_id)->node->id.device;
}

void machine_stop(void)
{
	const struct control_message finish = { .type = CORE_FINISH_RUN };

	machine.on_sending = NULL;
	machine.on_receiving = NULL;
	/* Whatever the others have done, this client is still served. */
	assert_int_equal(control_exchange(machine.starter, &finish, NULL), 0);
	close(machine.starter);
	machine_wait(2 * NS_PER_S);
	assert_int_equal(rig_stop(NULL), 0);
	while (drain_count)
		close(drains[--drain_count]);
	assert_int_equal(fchdir(home), 0);
	close(home);
	assert_int_equal(sandbox_count_resources(), resources);
}
