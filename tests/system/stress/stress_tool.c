/*
 * Random verbs and CM calls from many threads and processes, checked against a model (script.h).
 *
 * This process is the conductor. It starts workers on two nodes of a fabric of its own, and plays
 * bouts of mischief on them, with a calm after each, until the time is up.
 */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "crew.h"
#include "fabric.h"
#include "footprint.h"
#include "mischief.h"
#include "worker.h"

enum { EXIT_USAGE = 2, WATCHED = 1 + LONG_LIVED, LOOPBACK_NETWORK = 127 << 24 };

/*
 * By so many ends of connections the tables that fill by design are full: each node's last 4096
 * requests, and the pages of a process's table of QP numbers.
 */
enum { WARM_UP_ENDS = 25000 };

enum setting { SEED, SECONDS, WORKERS, LANES, PAUSE, ACT, PATIENCE, FLAT, SETTING_COUNT };

static struct {
	const char *name, *meaning;
	uint32_t value, least, most;
} settings[SETTING_COUNT] = {
	[SEED] = { "seed", "of every choice", 1, 0, UINT32_MAX },
	[SECONDS] = { "seconds", "after which no bout begins", 0, 0, 1000000 },
	[WORKERS] = { "workers", "processes", 4, LONG_LIVED + 1, MOST_WORKERS },
	[LANES] = { "lanes", "listening threads in each", 3, 1, MOST_LANES },
	[PAUSE] = { "pause", "mean ms between a lane's bursts of connections", 100, 1, 2000 },
	[ACT] = { "act", "mean ms of an act of mischief", 100, 1, 10000 },
	[PATIENCE] = { "patience", "seconds without progress that make a hang", 60, 1, 100000 },
	[FLAT] = { "flat", "1 to fail if memory or descriptors grow", 0, 0, 1 },
};

_Noreturn static void usage(void)
{
	fprintf(stderr, "usage: stress [--SETTING=NUMBER...] roce|ib|iwarp\n");
	for (enum setting i = 0; i < SETTING_COUNT; i++)
		fprintf(stderr, "  --%-9s %s (%u to %u)\n", settings[i].name, settings[i].meaning,
			settings[i].least, settings[i].most);
	exit(EXIT_USAGE);
}

/* Returns the kind of device. */
static const char *parse(int argc, char **argv)
{
	struct option options[SETTING_COUNT + 1] = { 0 };
	int i;

	for (i = 0; i < SETTING_COUNT; i++)
		options[i] = (struct option){ settings[i].name, required_argument, NULL, i };
	while ((i = getopt_long(argc, argv, "", options, NULL)) >= 0) {
		if (i >= SETTING_COUNT)
			usage();

		char *end;
		const long long value = strtoll(optarg, &end, 10);

		if (end == optarg || *end || value < settings[i].least || value > settings[i].most)
			errx(EXIT_USAGE, "--%s is '%s', and must be a number from %u to %u",
			     settings[i].name, optarg, settings[i].least, settings[i].most);
		settings[i].value = (uint32_t)value;
	}
	if (optind + 1 != argc)
		usage();
	return argv[optind];
}

static double cpu_seconds_of_children(void)
{
	struct rusage usage;

	must(!getrusage(RUSAGE_CHILDREN, &usage));
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static void report(const char *device, const struct mischief *mischief, double seconds, double cpu)
{
	const _Atomic uint64_t *totals = board->totals;

	printf("%s: seed %" PRIu64 ", %.0f s, %.2f cores; %" PRIu64 " kills, %" PRIu64
	       " stops, %" PRIu64 " faults\n",
	       device, board->plan.seed, seconds, cpu / seconds, mischief->kills, mischief->stops,
	       mischief->hits);
	printf("%s: ends of connections: %" PRIu64 " whole, %" PRIu64 " refused, %" PRIu64
	       " broken on purpose\n",
	       device, totals[TOTAL_WHOLE], totals[TOTAL_REFUSED], totals[TOTAL_EXCUSED]);
	printf("%s: checked %" PRIu64 " completions, %" PRIu64 " MiB, %" PRIu64
	       " datagrams, %" PRIu64 " errands\n",
	       device, totals[TOTAL_COMPLETIONS], totals[TOTAL_BYTES] >> 20,
	       totals[TOTAL_DATAGRAMS], totals[TOTAL_ERRANDS]);
}

static bool is_warm(void)
{
	const _Atomic uint64_t *totals = board->totals;

	return totals[TOTAL_WHOLE] + totals[TOTAL_REFUSED] + totals[TOTAL_EXCUSED] >= WARM_UP_ENDS;
}

static void expect_flat(const char *device, const struct footprint footprints[WATCHED])
{
	bool flat = true;

	if (footprints[0].count < LEAST_SAMPLES) {
		printf("%s: memory and descriptors NOT checked: that takes %d bouts after %d "
		       "ends\n",
		       device, LEAST_SAMPLES, WARM_UP_ENDS);
		return;
	}
	for (uint32_t i = 0; i < WATCHED; i++)
		flat &= footprint_report(&footprints[i], device);
	if (!flat)
		fail("a process holds more than it did");
}

static void conduct(const char *device)
{
	static struct footprint footprints[WATCHED] = { { .name = "the daemon" },
							{ .name = "worker 0" },
							{ .name = "worker 1" } };
	const uint64_t start_ms = now_ms();
	struct mischief mischief = { .rng = { board->plan.seed },
				     .daemon = fabric_daemon(),
				     .act_ms = settings[ACT].value };

	for (uint32_t i = 0; i < WATCHED; i++)
		footprints[i].pid = i ? crew_pid(i - 1) : mischief.daemon;
	do {
		board->phase = PHASE_BUSY;
		mischief_play_bout(&mischief);
		crew_calm();
		for (uint32_t i = 0; i < WATCHED && is_warm(); i++)
			footprint_note(&footprints[i]);
	} while (now_ms() - start_ms < settings[SECONDS].value * UINT64_C(1000));

	const double daemon_cpu = cpu_seconds_of(mischief.daemon);

	crew_dismiss();
	report(device, &mischief, (double)(now_ms() - start_ms) / 1000,
	       daemon_cpu + cpu_seconds_of_children() + cpu_seconds_of(getpid()));
	if (settings[FLAT].value)
		expect_flat(device, footprints);
	if (!board->plan.iwarp && !board->totals[TOTAL_DATAGRAMS])
		fail("no datagram has arrived");
}

int main(int argc, char **argv)
{
	static const char role[] = "--worker=";

	if (argc == 2 && strncmp(argv[1], role, strlen(role)) == 0) {
		char *comma;
		const uint32_t worker = strtoul(argv[1] + strlen(role), &comma, 10);

		must(*comma == ',' && worker < MOST_WORKERS);
		board_map((int)strtol(comma + 1, NULL, 10));
		worker_run(worker);
		return 0;
	}

	const char *device = parse(argc, argv);
	/* iWARP's ports are TCP's. With addresses of our own, a stale one leads to no stranger. */
	const struct plan plan = { .seed = settings[SEED].value,
				   .workers = settings[WORKERS].value,
				   .lanes = settings[LANES].value,
				   .pause_ms = settings[PAUSE].value,
				   .patience_s = settings[PATIENCE].value,
				   .network = LOOPBACK_NETWORK | (1 + getpid() % 0xfffe) << 8,
				   .iwarp = strcmp(device, "iwarp") == 0 };

	fabric_choose(device);
	crew_start(board_create(&plan));
	conduct(device);
	return 0;
}
