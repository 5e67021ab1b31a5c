/*
 * crowd SCENE N: forks processes that make many connections, all on one node. What a scene has
 * measured is printed as lines of a name and a figure.
 *
 *   alone    one process holds both ends of N connections
 *   mesh     N processes are connected all to all
 *   cost     two processes add N connections to a few: the time and memory for each
 *   churn    two processes make and end N connections: how many a second
 *   beside   two processes use one of N connections: the time of a message
 *   serve    one process prints its port, and takes N connections from one that may be elsewhere
 *   dial     one process makes them, to the port that it reads from its input
 *   orphans  two processes hold N connections, say so, and expect the daemon to be killed
 */
#include "ends.h"
#include "resident.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CLIENT, SERVER, MOST_MEMBERS = 512, MOST_CONNECTIONS = 1000000 };

static struct {
	pthread_barrier_t barrier;
	uint16_t ports[MOST_MEMBERS];
	pid_t pids[MOST_MEMBERS];
} * shared;

static struct ends ends;
static uint32_t me;

static void meet(void)
{
	pthread_barrier_wait(&shared->barrier);
}

static void open_ends(uint32_t room)
{
	shared->pids[me] = getpid();
	shared->ports[me] = ends_open(&ends, room);
	meet();
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The client adds `count` connections, and both wait until `counter` says that they are done. */
static double connect_pair(uint32_t count, const uint32_t *counter)
{
	const uint32_t goal = *counter + count;
	const double begin = seconds();

	for (uint32_t i = 0; i < count && me == CLIENT; i++)
		ends_dial(&ends, shared->ports[SERVER]);
	ends_await(&ends, counter, goal);
	meet();
	return seconds() - begin;
}

static void exchange(void)
{
	ends_exchange(&ends);
	meet();
}

static void alone(uint32_t count)
{
	open_ends(2 * count);
	for (uint32_t i = 0; i < count; i++)
		ends_dial(&ends, shared->ports[me]);
	ends_await(&ends, &ends.established, 2 * count);
	exchange();
	ends_hang_up(&ends);
}

static void mesh(uint32_t members)
{
	open_ends(members - 1);
	for (uint32_t other = 0; other < me; other++)
		ends_dial(&ends, shared->ports[other]);
	ends_await(&ends, &ends.established, members - 1);
	meet();
	exchange();
	ends_hang_up(&ends);
}

struct kib {
	long client, server, daemon;
};

/* Only the client gets the figures. */
static struct kib resident(void)
{
	struct kib kib = { 0 };

	if (me == CLIENT)
		kib = (struct kib){ resident_kib(shared->pids[CLIENT]),
				    resident_kib(shared->pids[SERVER]), daemon_resident_kib() };
	meet();
	return kib;
}

/* The first few take what is paid once, which would flatter the ratio of two sizes. */
static void cost(uint32_t count)
{
	open_ends(AT_A_TIME + count);
	connect_pair(AT_A_TIME, &ends.established);

	const struct kib before = resident();
	const double time = connect_pair(count, &ends.established);

	/* Queues that have never been used may not be resident yet. */
	exchange();

	const struct kib after = resident();
	const double client = (double)(after.client - before.client) / count;
	const double server = (double)(after.server - before.server) / count;
	const double daemon = (double)(after.daemon - before.daemon) / count;

	if (me == CLIENT)
		printf("us %.1f\nKiB %.2f\nKiB/end %.2f\n", time * 1e6 / count,
		       client + server + daemon, MAX_OF(client, server) + daemon);
	ends_hang_up(&ends);
}

static void churn(uint32_t count)
{
	ends.brief = true;
	open_ends(count);

	const double time = connect_pair(count, &ends.closed);

	must(ends.established == count);
	if (me == CLIENT)
		printf("1/s %.0f\n", count / time);
}

static void beside(uint32_t count)
{
	enum { ROUNDS = 1000000 };

	open_ends(count);
	connect_pair(count, &ends.established);

	const double begin = seconds();

	ends_ping_pong(&ends, ROUNDS);
	if (me == CLIENT)
		printf("us %.3f\n", (seconds() - begin) * 1e6 / ROUNDS / 2);
}

static void serve(uint32_t count)
{
	open_ends(count);
	printf("%u\n", ntohs(shared->ports[me]));
	fflush(stdout);
	ends_await(&ends, &ends.established, count);
	exchange();
	ends_hang_up(&ends);
}

static void dial(uint32_t count)
{
	char port[16];

	must(fgets(port, sizeof port, stdin));
	shared->ports[SERVER] = htons(strtoul(port, NULL, 10));
	open_ends(count);
	connect_pair(count, &ends.established);
	exchange();
	ends_hang_up(&ends);
}

static void orphans(uint32_t count)
{
	open_ends(count);
	connect_pair(count, &ends.established);
	if (me == CLIENT)
		puts("connected");
	fflush(stdout);
	ends_expect_removal(&ends);
}

/* The first member to fail ends this process, and with it the others. */
static void play(void (*scene)(uint32_t), uint32_t size, uint32_t members)
{
	pthread_barrierattr_t attr;
	int status;

	must(members <= MOST_MEMBERS);
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	must(shared != MAP_FAILED);
	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	must(!pthread_barrier_init(&shared->barrier, &attr, members));
	for (me = 0; me < members; me++) {
		const pid_t child = fork();

		must(child >= 0);
		if (child)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		scene(size);
		meet();
		ends_close(&ends);
		return;
	}
	while (wait(&status) > 0)
		if (status)
			errx(EXIT_FAILURE, "a process ended with the wait status %#x", status);
}

int main(int argc, char **argv)
{
	const uint32_t size = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	const struct {
		const char *name;
		void (*scene)(uint32_t);
		uint32_t members;
	} scenes[] = {
		{ "alone", alone, 1 }, { "mesh", mesh, size },	{ "cost", cost, 2 },
		{ "churn", churn, 2 }, { "beside", beside, 2 }, { "orphans", orphans, 2 },
		{ "serve", serve, 1 }, { "dial", dial, 1 },
	};

	for (size_t i = 0; size > 0 && size <= MOST_CONNECTIONS && i < ARRAY_SIZE(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			play(scenes[i].scene, size, scenes[i].members);
			return 0;
		}
	}
	fputs("usage: crowd alone|mesh|cost|churn|beside|serve|dial|orphans N\n", stderr);
	return 2;
}
