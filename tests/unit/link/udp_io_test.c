/* Batches through real sockets, on the loopback interface of a network namespace of our own. */
#include "link/udp.h"
#include "link/udp_io.h"

#include <linux/filter.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "testing.h"

enum { SLOTS = 2, MOST_PACKETS = 64, PATIENCE_MS = 60000 };

/* One process of the node at 127.0.0.1. */
static struct process {
	int fd;
	struct udp_receiver *receiver;
	struct udp_recipient recipient;
	struct transport_counters counters;
	struct roce_route route;
	uint32_t psns[MOST_PACKETS], count;
} processes[SLOTS];

static struct device_info node = { .gid_count = 1 };
static struct roce_route route = { .source_port = ROCE_UDP_PORT,
				   .hop_limit = 9,
				   .traffic_class = 8 };
static int other_host = -1;

static void take(struct udp_recipient *recipient, const struct roce_route *came,
		 const struct roce_packet *packet)
{
	struct process *process = container_of(recipient, struct process, recipient);

	assert_true(process->count < MOST_PACKETS);
	process->route = *came;
	process->psns[process->count++] = packet->psn;
}

static int bound_socket(const struct gid *gid)
{
	int fd = udp_socket_create(), on = 1;
	union udp_address address;

	assert_true(fd >= 0);
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on), 0);
	assert_int_equal(
		bind(fd, &address.any, udp_address_of(&address, udp_socket_family(fd), gid, 0)), 0);
	return fd;
}

static void steer_by_slot(int fd)
{
	struct sock_filter code[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 4),
				      BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, QPN_INDEX_BITS),
				      BPF_STMT(BPF_RET | BPF_A, 0) };
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	assert_int_equal(
		setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program), 0);
}

static int set_up(void **state)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	(void)state;
	assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &loopback), 0);
	close(fd);
	route.destination = node.gids[0].gid = gid_from_ipv4((uint8_t[]){ 127, 0, 0, 1 });
	route.source = gid_from_ipv4((uint8_t[]){ 127, 0, 0, 2 });
	other_host = bound_socket(&route.source);
	for (uint32_t slot = 0; slot < SLOTS; slot++) {
		struct process *process = &processes[slot];

		*process = (struct process){ .fd = bound_socket(&route.destination),
					     .recipient = { take } };
		process->receiver =
			udp_receiver_create(process->fd, slot, &node, &process->counters);
	}
	steer_by_slot(processes[0].fd);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	close(other_host);
	for (uint32_t slot = 0; slot < SLOTS; slot++) {
		close(processes[slot].fd);
		free(processes[slot].receiver);
	}
	return 0;
}

static void receive(struct process *process, uint32_t count)
{
	while (process->count < count) {
		assert_int_equal(poll(&(struct pollfd){ process->fd, POLLIN, 0 }, 1, PATIENCE_MS),
				 1);
		udp_receive(process->receiver, &process->recipient);
	}
	assert_true(gid_equal(&process->route.source, &route.source));
	assert_int_equal(process->route.hop_limit, route.hop_limit);
	assert_int_equal(process->route.traffic_class, route.traffic_class);
}

static struct roce_packet packet_for(uint32_t slot, uint32_t psn, size_t size)
{
	static const uint8_t zeroes[ROCE_MAX_PAYLOAD];

	return (struct roce_packet){ .opcode = ROCE_SEND_ONLY,
				     .pkey = DEVICE_PKEY,
				     .dest_qpn = slot << QPN_INDEX_BITS | 2,
				     .psn = psn,
				     .payload = zeroes,
				     .payload_size = size };
}

static void packets_of_any_size_arrive_in_order_at_their_own_process(void **state)
{
	static const size_t sizes[] = { 1024, 1024, 4096, 4096, 4096, 7, 0, 4096, 8, 8 };
	struct transport_counters counters = { 0 };
	struct udp_sender *sender = udp_sender_create(other_host, 0, &counters);

	(void)state;
	for (uint32_t psn = 0; psn < 40; psn++) {
		struct roce_packet packet =
			packet_for(psn / 4 % SLOTS, psn, sizes[psn % ARRAY_SIZE(sizes)]);

		udp_send(sender, &route, &packet);
	}
	udp_flush(sender);
	free(sender);
	assert_int_equal(counters.wire_packets_sent, 40);
	for (uint32_t slot = 0; slot < SLOTS; slot++) {
		receive(&processes[slot], 20);
		for (uint32_t i = 0; i < 20; i++)
			assert_int_equal(processes[slot].psns[i], i / 4 * 8 + slot * 4 + i % 4);
		assert_int_equal(processes[slot].counters.wire_packets_forwarded, 0);
	}
}

/* An interface joins what comes from one port, whichever QPs it is for. */
static void strays_in_a_joined_datagram_reach_their_process(void **state)
{
	enum { PACKETS = 4, COVERED = ROCE_BTH_SIZE + 8, SIZE = COVERED + ROCE_ICRC_SIZE };
	uint8_t joined[PACKETS][SIZE];
	union udp_address to;
	int segment = SIZE, traffic_class = route.traffic_class, hop_limit = route.hop_limit;

	(void)state;
	for (uint32_t psn = 0; psn < PACKETS; psn++) {
		struct roce_packet packet = packet_for(psn % SLOTS, psn, 8);

		assert_int_equal(roce_packet_encode(&packet, joined[psn], COVERED), COVERED);

		uint32_t icrc = htole32(roce_icrc(&route, joined[psn], COVERED));

		memcpy(joined[psn] + COVERED, &icrc, sizeof icrc);
	}
	setsockopt(other_host, IPPROTO_UDP, UDP_SEGMENT, &segment, sizeof segment);
	setsockopt(other_host, IPPROTO_IP, IP_TOS, &traffic_class, sizeof traffic_class);
	setsockopt(other_host, IPPROTO_IP, IP_TTL, &hop_limit, sizeof hop_limit);
	assert_int_equal(
		sendto(other_host, joined, sizeof joined, 0, &to.any,
		       udp_address_of(&to, udp_socket_family(other_host), &route.destination, 0)),
		sizeof joined);

	receive(&processes[0], 2);
	receive(&processes[1], 2);
	assert_int_equal(processes[0].counters.wire_packets_forwarded, 2);
	assert_int_equal(processes[1].psns[0], 1);
	assert_int_equal(processes[1].psns[1], 3);
}

static void a_port_that_is_not_open_has_no_links(void **state)
{
	struct udp_port closed = { 0 };

	(void)state;
	assert_null(udp_link_to(&closed, &(struct gid){ .raw[15] = 1 }));
}

int main(void)
{
#define ON_LOOPBACK(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_port_that_is_not_open_has_no_links),
		ON_LOOPBACK(packets_of_any_size_arrive_in_order_at_their_own_process),
		ON_LOOPBACK(strays_in_a_joined_datagram_reach_their_process),
	};

	if (unshare(CLONE_NEWUSER | CLONE_NEWNET)) {
		print_message("skipped: this machine allows no user namespace\n");
		return TEST_SKIPPED;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
