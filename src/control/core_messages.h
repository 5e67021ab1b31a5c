/* The core service: greeting the daemon, and what the CLI asks of it. */
#pragma once

#include "control/limits.h"
#include "control/message.h"

/* Raise the number with any change to a message of any service. */
#define CONTROL_VERSION NOHCA_VERSION "/11"

enum core_message_type {
	/*
	 * Every connection's first call: core_hello and perhaps the notice socket -> core_welcome.
	 * -EPROTONOSUPPORT: another version. -ESRCH: no such run. The type and the `version` fields
	 * are the same in all versions.
	 */
	CORE_HELLO = CONTROL_FIRST_TYPE(SERVICE_CORE),
	/* nothing -> a device_info for each adapter of the caller's node */
	CORE_LIST_DEVICES,
	/*
	 * core_run_request and the options' descriptors -> core_run_reply. -EAGAIN: whether a node
	 * in the way is still in use will be known in a moment. -EADDRINUSE: port 4791 is taken.
	 */
	CORE_START_RUN,
	/* One way, with a pidfd: the run lasts at least as long as that process. */
	CORE_WATCH_COMMAND,
	/* nothing -> nothing, once the output of the run that the caller started is complete */
	CORE_FINISH_RUN,
	/* nothing -> nothing: the run that the caller started lasts until CORE_DOWN */
	CORE_KEEP_RUN,
	/*
	 * core_down -> 1 if other runs keep the daemon, else 0. Lets the kept runs end and, unless
	 * it names a node, clears the fabric's rules. -ENOENT: no such node.
	 */
	CORE_DOWN,
	/* core_wait -> nothing, once something listens */
	CORE_WAIT,
	/* nothing -> a descriptor of a file of JSON */
	CORE_STATUS,
	/*
	 * core_port_claim -> the name of a node that is using that port, or an empty one. Nodes
	 * that only linger on it are removed. -EAGAIN as for CORE_START_RUN.
	 */
	CORE_YIELD_PORT,
	/* core_link -> nothing. -ENOENT: no such node. -ENODEV: no such adapter. */
	CORE_LINK,
};

enum {
	CORE_VERSION_SIZE = 32,
	CORE_NAME_SIZE = 64,
	CORE_INTERFACE_SIZE = 16,
	CORE_ERROR_SIZE = 512,
	CORE_OPTIONS_SIZE = 8192,
	CORE_MAX_ADAPTERS = 8,
	/* GID 0 and the two loopback addresses take the rest of the table. */
	CORE_MAX_ADDRESSES = DEVICE_MAX_GIDS - 3,
};

struct core_hello {
	char version[CORE_VERSION_SIZE];
	uint64_t run_id; /* 0 from the CLI */
};

struct core_welcome {
	char version[CORE_VERSION_SIZE];
	int32_t daemon_pid;
};

struct core_address {
	struct device_gid entry;
	char interface[CORE_INTERFACE_SIZE];
};

/* A network namespace, as the CLI found it: the daemon cannot look inside. */
struct core_namespace {
	uint64_t inode;
	uint32_t address_count;
	struct core_address addresses[CORE_MAX_ADDRESSES]; /* none of them loopback */
};

/* UDP port 4791 on an interface: at one address, or at all if that is zero. */
struct core_port_claim {
	uint64_t netns;
	uint32_t netdev;
	struct gid address;
};

/* A request with a `netdev` ends with these descriptors: two of NETLINK_ROUTE and a UDP socket. */
enum { CORE_FD_QUESTIONS, CORE_FD_NEWS, CORE_FD_UDP, CORE_NETDEV_FDS };

#define CORE_OPTION_FD "#"

/* An option that was left out is all zeroes. */
struct core_run_request {
	uint64_t parent_run_id;
	enum device_kind kind;
	bool kind_is_given;
	char node[CORE_NAME_SIZE];
	char device_name[DEVICE_NAME_SIZE];
	char default_device_name[DEVICE_NAME_SIZE]; /* for a new node */
	char host_name[CORE_NAME_SIZE];
	struct gid address;
	uint32_t netdev; /* the index of that interface */
	uint32_t adapter_count;
	struct core_namespace netns;
	struct limit_wishes limits;
	/* The services' options, "name=value" each with its NUL, and then an empty string.
	 * One that came with a descriptor is followed by CORE_OPTION_FD and that descriptor's
	 * index. */
	char options[CORE_OPTIONS_SIZE];
};

struct core_run_reply {
	uint64_t run_id;
	uint32_t node_number;
	enum device_kind kind;
	char device_name[DEVICE_NAME_SIZE];
	char error[CORE_ERROR_SIZE]; /* why the run was refused, for the user */
};

struct core_link {
	char node[CORE_NAME_SIZE];
	bool plugged;
	bool names_adapter; /* or else all of the node's are meant */
	uint32_t adapter_index;
};

struct core_down {
	char node[CORE_NAME_SIZE]; /* or empty */
};

struct core_wait {
	uint64_t run_id;	   /* of the run that the caller is in, or 0 */
	char node[CORE_NAME_SIZE]; /* if empty, that run's if it is a named one, and else any */
	uint16_t port;
};
