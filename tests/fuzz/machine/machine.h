/*
 * A fabric in one thread: the real daemon, and the real library code that talks to it over socket
 * pairs. Time is virtual and entropy is seeded, so an input does the same every time. A call that
 * waits for the daemon turns its loop. The linker's --wrap makes these joints.
 */
#pragma once

#include "control/core_messages.h"

#include "fuzz.h"

/* The first byte of an input: an enum device_kind, and these. */
enum machine_setting {
	SETTING_KIND = 3,
	SETTING_TAPPED = 4, /* with a trace, a capture and an account */
	SETTING_FAULTY = 8,
	SETTING_NETDEV = 16,
	SETTING_UNMANAGED = 32,
	SETTING_TWO_ADAPTERS = 64,
	SETTING_OWN_ADDRESS =
		128, /* with --netdev, other loopback addresses are then other hosts */
};

#define MACHINE_OWN_ADDRESS "127.0.0.2"

struct machine {
	enum device_kind kind;
	struct device_info device; /* the first adapter of the one run */
	uint64_t run_id;
	int starter; /* that run's `nohca run` */
	/* These may be set after machine_start(). The first sees what programs send. */
	void (*on_sending)(int fd, const struct control_message *message);
	/* May change what a program has received, up to `room` bytes of body. */
	void (*on_receiving)(struct control_message *message, size_t room);
	/* If set, it is called where a receive would wait, and does not return. */
	void (*instead_of_waiting)(void);
};

extern struct machine machine;

/* Starts the daemon, and the run that the library's connections join. */
void machine_start(uint8_t setting);
/* Aborts if an object, a timer, a file, a descriptor or a mapping is left. */
void machine_stop(void);

/* Turns the daemon's loop until it would sleep. Aborts if it never would. */
void machine_settle(void);
/* Lets that much time pass for the daemon, or less if it has very many timers to run. */
void machine_wait(uint64_t duration_ns);
/* Lets time pass up to the daemon's next timer. False if it has none. */
bool machine_next_timer(void);

/* Has the daemon end the connection of every program. */
void machine_drop_programs(void);

/* Connects and greets as the CLI does. Gives a descriptor or an error. */
int machine_connect_cli(void);
/* The request for a run on `node`, whose `options` end in an empty string. */
struct core_run_request machine_run_request(const char *node, const char *options, size_t size);

/* One end of a socket pair. All that is sent on it is read and thrown away. */
int machine_open_drain(void);

/* sandbox.c. Whether there are IP sockets: only in a network namespace of our own. */
bool sandbox_has_network(void);
/* The descriptors that are open and the mappings that were made, to be compared later. */
unsigned sandbox_count_resources(void);
