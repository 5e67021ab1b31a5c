/*
 * floor [--across NAMESPACE NEAR_IP FAR_IP] [NAME...]: what this machine can do with no RDMA stack
 * in the way, as "name value unit".
 *
 * Each floor has two processes, pinned to the first two CPUs that we may use. UDP and TCP run on
 * loopback, or from NEAR_IP to FAR_IP in another network namespace (/proc/PID/ns/net). The
 * statistics are perftest's and UCX's, so that ratios mean something: a latency is the median of
 * single round trips, and a rate is the total over the whole run. On a virtual machine the floors
 * drift by 2x within a minute, so measure them interleaved with what they are set against.
 */
#include "base/util.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SMALL = 8, CALL = 256, BLOCK = 65536, IN_FLIGHT = 8, BLOCKS_IN_MIB = 16 };
enum { PAYLOAD = 4096, SEGMENT = PAYLOAD + 16, SEGMENTS = 15, TRAIN = SEGMENT * SEGMENTS };
enum { MAX_SAMPLES = 1 << 20, BATCH = 32, TIME_LIMIT_S = 20 };
static const uint64_t RUN_NS = 400 * NS_PER_MS;

/* Where each end's sockets are. End 0 measures, and is in our own namespace. */
static struct in_addr addresses[2];
static int namespaces[2] = { -1, -1 };

/* The state of one floor. Each runs in a new process, so all of this starts from zero. */
static _Alignas(4096) char buffer[BLOCKS_IN_MIB * BLOCK];
static size_t ring_blocks = 1; /* of the buffer, which the two ends of a ring go through */
static volatile unsigned char target[SMALL];
static struct shared {
	_Alignas(128) atomic_ulong ping;
	_Alignas(128) atomic_ulong pong;
	_Alignas(4096) char ring[IN_FLIGHT][BLOCK];
} * shared;
static unsigned long steps; /* that this end has made */
static pid_t other_end;
static int sockets[2], own_socket, poller;
static struct sockaddr_in listening;

static void must(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void publish(atomic_ulong *counter, unsigned long value)
{
	atomic_store_explicit(counter, value, memory_order_release);
}

static void shm_ping(void)
{
	publish(&shared->ping, ++steps);
	while (shared->pong != steps) {
	}
}

static void shm_pong(void)
{
	while (shared->ping == steps) {
	}
	publish(&shared->pong, ++steps);
}

static void copy_block(void)
{
	memcpy(shared->ring[0], buffer, BLOCK);
}

static void ring_put(void)
{
	while (steps - shared->pong == IN_FLIGHT) {
	}
	memcpy(shared->ring[steps % IN_FLIGHT], buffer + steps % ring_blocks * BLOCK, BLOCK);
	publish(&shared->ping, ++steps);
}

static void ring_take(void)
{
	while (shared->ping == steps) {
	}
	memcpy(buffer + steps % ring_blocks * BLOCK, shared->ring[steps % IN_FLIGHT], BLOCK);
	publish(&shared->pong, ++steps);
}

static void use_whole_buffer(void)
{
	ring_blocks = BLOCKS_IN_MIB;
}

static void fetch_small(void)
{
	unsigned char message[SMALL];
	struct iovec to = { message, SMALL }, from = { (void *)target, SMALL };

	must(process_vm_readv(other_end, &to, 1, &from, 1, 0) == SMALL, "process_vm_readv");
}

static void place_block(void)
{
	struct iovec block = { buffer, BLOCK };

	must(process_vm_writev(other_end, &block, 1, &block, 1, 0) == BLOCK, "process_vm_writev");
}

/* The last byte goes last, as the other end spins on it. */
static void place_small(void)
{
	unsigned char message[SMALL] = { [SMALL - 1] = steps };
	struct iovec from = { message, SMALL };
	struct iovec to[] = { { (void *)target, SMALL - 1 }, { (void *)&target[SMALL - 1], 1 } };

	must(process_vm_writev(other_end, &from, 1, to, 2, 0) == SMALL, "process_vm_writev");
}

static void place_ping(void)
{
	steps++;
	place_small();
	while (target[SMALL - 1] != (unsigned char)steps) {
	}
}

static void place_pong(void)
{
	for (steps++; target[SMALL - 1] != (unsigned char)steps;) {
	}
	place_small();
}

static void set_option(int fd, int level, int name, int value)
{
	must(!setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

/* A socket stays in the namespace where it was made. */
static int socket_of(int end, int type)
{
	bool away = end == 1 && namespaces[1] >= 0;

	must(!away || !setns(namespaces[1], CLONE_NEWNET), "setns");

	int fd = socket(AF_INET, type, 0);

	must(!away || !setns(namespaces[0], CLONE_NEWNET), "setns");
	return fd;
}

static int bound_socket(int end, int type, struct sockaddr_in *address)
{
	int fd = socket_of(end, type);
	socklen_t length = sizeof(*address);

	*address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = addresses[end] };
	must(!bind(fd, (void *)address, length) && !getsockname(fd, (void *)address, &length),
	     "bind");
	return fd;
}

static void connect_to(int fd, const struct sockaddr_in *address)
{
	must(!connect(fd, (const void *)address, sizeof(*address)), "connect");
}

static void open_udp(void)
{
	struct sockaddr_in bound[2];

	for (int end = 0; end < 2; end++)
		sockets[end] = bound_socket(end, SOCK_DGRAM, &bound[end]);
	for (int end = 0; end < 2; end++)
		connect_to(sockets[end], &bound[!end]);
}

static void allow_trains(void)
{
	set_option(sockets[0], SOL_UDP, UDP_SEGMENT, SEGMENT);
	set_option(sockets[1], SOL_UDP, UDP_GRO, 1);
	set_option(sockets[1], SOL_SOCKET, SO_RCVBUF, 4 << 20);
}

static void open_udp_trains(void)
{
	open_udp();
	allow_trains();
}

static void open_udp_unconnected(void)
{
	for (int end = 0; end < 2; end++)
		sockets[end] = bound_socket(end, SOCK_DGRAM, &listening);
	set_option(sockets[0], IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
	allow_trains();
}

static void open_listener(void)
{
	sockets[1] = bound_socket(1, SOCK_STREAM, &listening);
	must(!listen(sockets[1], SOMAXCONN), "listen");
}

static void open_tcp(void)
{
	open_listener();
	sockets[0] = socket(AF_INET, SOCK_STREAM, 0);
	connect_to(sockets[0], &listening);
	sockets[1] = accept(sockets[1], NULL, NULL);
	for (int end = 0; end < 2; end++)
		set_option(sockets[end], IPPROTO_TCP, TCP_NODELAY, 1);
}

static void open_unix(void)
{
	must(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "socketpair");
}

static void send_bytes(size_t length)
{
	must(send(own_socket, buffer, length, 0) == (ssize_t)length, "send");
}

static void receive(void)
{
	must(recv(own_socket, buffer, BLOCK, 0) > 0, "recv");
}

/* Spins on epoll, not on recv, which would fight the sender for the socket's lock. */
static void spin_and_receive(void)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (!poller) {
		poller = epoll_create1(0);
		must(!epoll_ctl(poller, EPOLL_CTL_ADD, own_socket, &event), "epoll_ctl");
	}
	while (epoll_wait(poller, &event, 1, 0) < 1) {
	}
	receive();
}

static void socket_ping(void)
{
	send_bytes(SMALL);
	spin_and_receive();
}

static void socket_pong(void)
{
	spin_and_receive();
	send_bytes(SMALL);
}

static void call(void)
{
	send_bytes(CALL);
	receive();
}

static void answer(void)
{
	receive();
	send_bytes(CALL);
}

static void send_block(void)
{
	send_bytes(BLOCK);
}

static void send_train(void)
{
	while (steps * TRAIN - shared->pong >= (unsigned long)IN_FLIGHT * TRAIN) {
	}
	send_bytes(TRAIN);
	steps++;
}

/*
 * The datagrams of a 64 KiB RDMA write and nothing else: no ICRC, no ACK. The socket must be
 * unconnected, for the IPv4 id to be known. The first packet is longer than the others, and GSO
 * lets only the last one be shorter, so it takes two datagrams.
 */
static void send_write(void)
{
	enum {
		FIRST = SEGMENT + 16,
		PACKETS = BLOCK / PAYLOAD,
		SIZE = FIRST + (PACKETS - 1) * SEGMENT
	};
	union {
		struct cmsghdr header;
		uint8_t room[CMSG_SPACE(sizeof(uint16_t))];
	} first = { .header = { CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT } };
	struct iovec parts[] = { { buffer, FIRST + SEGMENT }, { buffer, SIZE - FIRST - SEGMENT } };
	struct mmsghdr datagrams[2] = { { .msg_hdr = { .msg_control = &first,
						       .msg_controllen = sizeof(first) } } };

	memcpy(CMSG_DATA(&first.header), &(uint16_t){ FIRST }, sizeof(uint16_t));
	for (int i = 0; i < 2; i++) {
		datagrams[i].msg_hdr.msg_name = &listening;
		datagrams[i].msg_hdr.msg_namelen = sizeof(listening);
		datagrams[i].msg_hdr.msg_iov = &parts[i];
		datagrams[i].msg_hdr.msg_iovlen = 1;
	}
	while (steps * SIZE - shared->pong >= (unsigned long)IN_FLIGHT * SIZE) {
	}
	must(sendmmsg(own_socket, datagrams, 2, 0) == 2, "sendmmsg");
	steps++;
}

static void take_train(void)
{
	ssize_t length = recv(own_socket, buffer, BLOCK, MSG_DONTWAIT);

	if (length > 0)
		shared->pong += length;
}

/* Closing with a reset leaves nothing in timewait. */
static void connect_once(void)
{
	struct linger reset = { .l_onoff = 1 };

	own_socket = socket(AF_INET, SOCK_STREAM, 0);
	connect_to(own_socket, &listening);
	receive();
	setsockopt(own_socket, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	close(own_socket);
}

static void accept_once(void)
{
	own_socket = accept(sockets[1], NULL, NULL);
	send_bytes(1);
	close(own_socket);
}

static void stay_idle(void)
{
	pause();
}

static int compare_samples(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static double median_us(void (*step)(void))
{
	static uint32_t samples[MAX_SAMPLES];
	size_t count = 0;

	for (uint64_t start = now_ns(), last = start;
	     count < MAX_SAMPLES && last - start < RUN_NS;) {
		step();

		uint64_t now = now_ns();

		samples[count++] = now - last;
		last = now;
	}
	qsort(samples, count, sizeof(*samples), compare_samples);

	uint32_t median_ns = samples[count / 2];

	return median_ns / 1e3;
}

static double per_second(void (*step)(void))
{
	uint64_t start = now_ns(), spent, count = 0;

	do {
		for (int i = 0; i < BATCH; i++, count++)
			step();
		spent = now_ns() - start;
	} while (spent < RUN_NS);
	return (double)count * 1e9 / (double)spent;
}

static const struct floor {
	const char *name, *unit;
	double (*statistic)(void (*step)(void));
	double scale; /* 0.5 makes a round trip one way */
	void (*step)(void), (*other_step)(void), (*prepare)(void);
} floors[] = {
	{ "shm_latency", "us", median_us, 0.5, shm_ping, shm_pong, NULL },
	{ "cross_process_latency", "us", median_us, 0.5, place_ping, place_pong, NULL },
	{ "cross_process_read", "us", median_us, 1, fetch_small, stay_idle, NULL },
	{ "udp_latency", "us", median_us, 0.5, socket_ping, socket_pong, open_udp },
	{ "tcp_latency", "us", median_us, 0.5, socket_ping, socket_pong, open_tcp },
	{ "half_unix_call", "us", median_us, 0.5, call, answer, open_unix },
	{ "one_copy", "GB/s", per_second, BLOCK / 1e9, copy_block, stay_idle, NULL },
	{ "two_copy_ring", "GB/s", per_second, BLOCK / 1e9, ring_put, ring_take, NULL },
	{ "two_copy_ring_1m", "GB/s", per_second, BLOCK / 1e9, ring_put, ring_take,
	  use_whole_buffer },
	{ "cross_process_write", "GB/s", per_second, BLOCK / 1e9, place_block, stay_idle, NULL },
	{ "udp_stream", "GB/s", per_second, PAYLOAD / 1e9 * SEGMENTS, send_train, take_train,
	  open_udp_trains },
	{ "udp_write_stream", "GB/s", per_second, BLOCK / 1e9, send_write, take_train,
	  open_udp_unconnected },
	{ "tcp_stream", "GB/s", per_second, BLOCK / 1e9, send_block, receive, open_tcp },
	{ "tcp_connect", "1/s", per_second, 1, connect_once, accept_once, open_listener },
};

static void become_end(int end)
{
	cpu_set_t cpus;
	int cpu = 0;

	must(!sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
	if (CPU_COUNT(&cpus) < 2) {
		fputs("floor: two CPUs are needed\n", stderr);
		exit(EXIT_FAILURE);
	}
	for (int skip = end; !CPU_ISSET(cpu, &cpus) || skip-- > 0;)
		cpu++;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	must(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
	own_socket = sockets[end];
	alarm(TIME_LIMIT_S);
}

static void measure(const struct floor *floor)
{
	pid_t measurer = getpid();

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	must(shared != MAP_FAILED, "mmap");
	memset(buffer, 1, sizeof(buffer));
	target[0] = 1;
	if (floor->prepare)
		floor->prepare();
	other_end = fork();
	must(other_end >= 0, "fork");
	if (other_end == 0) {
		other_end = measurer;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (become_end(1);;)
			floor->other_step();
	}
	/* Yama lets us write into our child, and the child into us only by invitation. */
	prctl(PR_SET_PTRACER, other_end);
	become_end(0);
	printf("%-22s %10.3f %s\n", floor->name, floor->scale * floor->statistic(floor->step),
	       floor->unit);
	kill(other_end, SIGKILL);
	waitpid(other_end, NULL, 0);
}

static bool measure_apart(const struct floor *floor)
{
	pid_t measurer = fork();
	int status;

	must(measurer >= 0, "fork");
	if (measurer == 0) {
		measure(floor);
		exit(EXIT_SUCCESS);
	}
	return waitpid(measurer, &status, 0) == measurer && status == 0;
}

static const struct floor *find_floor(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(floors); i++)
		if (strcmp(floors[i].name, name) == 0)
			return &floors[i];
	fprintf(stderr, "floor: there is no floor named '%s'\n", name);
	exit(EXIT_FAILURE);
}

/* Returns how many arguments it has used. */
static int choose_path(int argc, char **argv)
{
	enum { WORDS = 4 };

	addresses[0].s_addr = addresses[1].s_addr = htonl(INADDR_LOOPBACK);
	if (argc < 2 || strcmp(argv[1], "--across") != 0)
		return 0;
	if (argc <= WORDS || !inet_aton(argv[3], &addresses[0]) ||
	    !inet_aton(argv[4], &addresses[1])) {
		fputs("floor: --across needs a namespace and two IPv4 addresses\n", stderr);
		exit(EXIT_FAILURE);
	}
	namespaces[0] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	namespaces[1] = open(argv[2], O_RDONLY | O_CLOEXEC);
	must(namespaces[0] >= 0 && namespaces[1] >= 0, argv[2]);
	return WORDS;
}

int main(int argc, char **argv)
{
	int used = choose_path(argc, argv);

	argc -= used;
	argv += used;

	size_t count = argc > 1 ? (size_t)argc - 1 : ARRAY_SIZE(floors);
	bool ok = true;

	for (size_t i = 0; i < count; i++)
		ok &= measure_apart(argc > 1 ? find_floor(argv[i + 1]) : &floors[i]);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
