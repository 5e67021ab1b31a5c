#include "mischief.h"

#include <signal.h>

#include "crew.h"
#include "fabric.h"

/* Well within the patience of the CM, whose timers go on. */
enum { LONGEST_STOP_MS = 1500, LONGEST_DAEMON_STOP_MS = 300 };

enum harm {
	HARMLESS, /* the transport repairs it */
	LOSSY,	  /* the CM repairs it, unless the sender has gone */
	ROUGH,
};

/* In each, the first rule strikes soon. */
struct weather {
	enum harm harm;
	bool iwarp;
	const char *rules[6];
};

static const struct weather weathers[] = {
	{ HARMLESS, false, { "drop data rate=1%", "drop ack rate=1%", "corrupt data rate=0.2%" } },
	{ HARMLESS,
	  false,
	  { "duplicate data rate=3%", "reorder data rate=2% by=1ms", "delay ack rate=3% by=2ms",
	    "duplicate ack rate=3% by=1ms", "duplicate data rate=1% by=20ms" } },
	{ LOSSY, false, { "drop cm rate=5%", "corrupt cm rate=1%" } },
	{ LOSSY,
	  false,
	  { "duplicate cm rate=10%", "reorder cm rate=10% by=5ms", "delay cm rate=5% by=30ms",
	    "duplicate cm rate=5% by=300ms" } },
	{ ROUGH, false, { "fail completion rate=1%" } },
	{ ROUGH, false, { "drop ack rate=80%", "drop cm rate=20%" } },
	{ ROUGH, false, { "unplug data nth=50" } },
	{ HARMLESS, true, { "delay data rate=2% by=2ms" } },
	{ LOSSY, true, { "delay cm rate=20% by=30ms" } },
	{ ROUGH, true, { "fail completion rate=1%" } },
	{ ROUGH, true, { "reset data rate=0.5%", "close data rate=0.5%" } },
	{ ROUGH, true, { "close cm rate=10%", "reset cm rate=10%", "reset cm rate=10% by=1ms" } },
};

static uint64_t a_while(struct mischief *mischief)
{
	return 1 + rng_below(&mischief->rng, 2 * mischief->act_ms);
}

static void do_nothing(struct mischief *mischief)
{
	crew_wait(a_while(mischief));
}

static uint32_t any_mortal(struct mischief *mischief)
{
	return LONG_LIVED + rng_below(&mischief->rng, board->plan.workers - LONG_LIVED);
}

static void kill_worker(struct mischief *mischief)
{
	crew_replace(any_mortal(mischief));
	mischief->kills++;
}

static void stop(struct mischief *mischief, pid_t pid, uint64_t longest_ms)
{
	const uint64_t ms = a_while(mischief);

	must(!kill(pid, SIGSTOP));
	crew_wait(MIN_OF(ms, longest_ms));
	mischief->stops++;
}

static void stop_worker(struct mischief *mischief)
{
	const pid_t pid = crew_pid(rng_below(&mischief->rng, board->plan.workers));

	stop(mischief, pid, LONGEST_STOP_MS);
	must(!kill(pid, SIGCONT));
}

/* By then its peers have work waiting for it. */
static void kill_stopped_worker(struct mischief *mischief)
{
	const uint32_t worker = any_mortal(mischief);

	stop(mischief, crew_pid(worker), LONGEST_STOP_MS);
	crew_replace(worker);
	mischief->kills++;
}

static void stop_daemon(struct mischief *mischief)
{
	stop(mischief, mischief->daemon, LONGEST_DAEMON_STOP_MS);
	must(!kill(mischief->daemon, SIGCONT));
}

static const struct weather *pick_weather(struct mischief *mischief, enum harm harm)
{
	for (;;) {
		const struct weather *weather =
			&weathers[rng_below(&mischief->rng, ARRAY_SIZE(weathers))];

		if (weather->harm == harm && weather->iwarp == board->plan.iwarp)
			return weather;
	}
}

static void turn_spells(enum harm harm)
{
	board->lossy += harm >= LOSSY;
	board->rough += harm >= ROUGH;
}

static void brew(struct mischief *mischief, enum harm harm)
{
	static void (*const meanwhile[])(struct mischief *) = { do_nothing, kill_worker,
								stop_worker };
	const struct weather *weather = pick_weather(mischief, harm);
	const uint64_t deadline = now_ms() + board->plan.patience_s * UINT64_C(1000);
	uint64_t hits;

	turn_spells(harm);
	for (const char *const *rule = weather->rules; *rule; rule++)
		fabric_add_rule(*rule);
	do_nothing(mischief);
	meanwhile[rng_below(&mischief->rng, ARRAY_SIZE(meanwhile))](mischief);
	while (!(hits = fabric_hits())) {
		if (now_ms() > deadline)
			fail("'%s' never strikes", weather->rules[0]);
		do_nothing(mischief);
	}
	mischief->hits += hits;
	fabric_clear_rules();
	/* A port takes a moment to come back. */
	crew_await_progress();
	turn_spells(harm);
}

static void harm_packets(struct mischief *mischief)
{
	brew(mischief, HARMLESS);
}

static void harm_handshakes(struct mischief *mischief)
{
	brew(mischief, LOSSY);
}

static void break_connections(struct mischief *mischief)
{
	brew(mischief, ROUGH);
}

void mischief_play_bout(struct mischief *mischief)
{
	void (*acts[])(struct mischief *) = { kill_worker,	stop_worker,  kill_stopped_worker,
					      stop_daemon,	harm_packets, harm_handshakes,
					      break_connections };

	for (uint32_t left = ARRAY_SIZE(acts); left; left--) {
		const uint32_t pick = rng_below(&mischief->rng, left);

		do_nothing(mischief);
		acts[pick](mischief);
		acts[pick] = acts[left - 1];
		crew_await_progress();
	}
}
