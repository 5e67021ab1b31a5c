#include "rig.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static char folder[sizeof "/tmp/nohca-unit.XXXXXX"];

int rig_start(void **state)
{
	(void)state;
	snprintf(folder, sizeof folder, "/tmp/nohca-unit.XXXXXX");
	return mkdtemp(folder) && chdir(folder) == 0 ? fabric_start("test", DEVICE_ROCE) : -1;
}

int rig_stop(void **state)
{
	(void)state;
	fabric_stop();
	assert_true(list_is_empty(&fabric.objects.alive) && list_is_empty(&fabric.objects.dying));
	assert_int_equal(loop_timers.count, 0);
	return rmdir(folder);
}

static void do_nothing(struct timer *timer)
{
	(void)timer;
}

void rig_turn(void)
{
	struct timer now;

	timer_init(&now, do_nothing);
	timer_start(&loop_timers, &now, 0);
	fabric_turn();
}

int rig_connect(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	client_accept(ends[0]);
	return ends[1];
}

struct client *rig_newest_client(void)
{
	return container_of(fabric.clients.prev, struct client, in_fabric);
}

int rig_call(int fd, const struct control_message *request, struct control_message *reply)
{
	int error = control_send(fd, request, 0);

	rig_turn();
	if (!error)
		error = control_receive(fd, reply, MSG_DONTWAIT);
	return error ? error : reply->status;
}

int rig_join(uint64_t run_id, int notice_fd)
{
	struct core_hello hello = { CONTROL_VERSION, run_id };
	struct control_message request = CONTROL_MESSAGE(CORE_HELLO, &hello, .fds = { notice_fd },
							 .fd_count = notice_fd >= 0);
	struct core_welcome welcome;
	int fd = rig_connect();

	assert_int_equal(rig_call(fd, &request, &CONTROL_BUFFER(&welcome)), 0);
	control_close_fds(&request);
	return fd;
}

const struct gid *ip(const char *text)
{
	static struct gid ring[4];
	static unsigned next;
	struct gid *gid = &ring[next++ % ARRAY_SIZE(ring)];
	struct in_addr ipv4;

	if (inet_pton(AF_INET, text, &ipv4) == 1)
		*gid = gid_from_ipv4(&ipv4);
	else
		assert_int_equal(inet_pton(AF_INET6, text, gid), 1);
	return gid;
}

void assert_address(const struct gid *address, const char *text)
{
	char actual[ADDRESS_TEXT_SIZE];

	assert_string_equal(address_text(address, actual), text);
}

static struct core_run_request request_for(const struct wish *wish)
{
	struct core_run_request request = { .host_name = "host", .netns.inode = wish->netns };

	request.parent_run_id = wish->parent ? wish->parent->id : 0;
	snprintf(request.node, sizeof request.node, "%s", wish->node ? wish->node : "");
	snprintf(request.device_name, sizeof request.device_name, "%s",
		 wish->name ? wish->name : "");
	if (wish->address)
		request.address = *ip(wish->address);
	for (size_t i = 0; i < ARRAY_SIZE(wish->netns_addresses) && wish->netns_addresses[i]; i++)
		request.netns.addresses[request.netns.address_count++] =
			(struct core_address){ { *ip(wish->netns_addresses[i]), 2 }, "eth0" };
	return request;
}

struct attempt rig_run(const struct wish *wish)
{
	struct core_run_request request = request_for(wish);
	struct attempt outcome = { .fd = rig_join(0, -1) };
	struct core_run_reply reply = { 0 };

	outcome.status = rig_call(outcome.fd, &CONTROL_MESSAGE(CORE_START_RUN, &request, ),
				  &CONTROL_BUFFER(&reply));
	memcpy(outcome.error, reply.error, sizeof outcome.error);
	outcome.run = run_find(reply.run_id);
	outcome.node = outcome.run ? outcome.run->node : NULL;
	return outcome;
}

void rig_leave(struct attempt *outcome, uint64_t empty_ms)
{
	control_close_fd(&outcome->fd);
	rig_turn();
	assert_int_not_equal(outcome->run->empty_since_ns, TIME_NEVER);
	outcome->run->empty_since_ns -= empty_ms * NS_PER_MS;
	/* The test decides when the run is looked at again. */
	timer_stop(&loop_timers, &outcome->run->probe);
}
