/*
 * Where a fabric lives, and how a program finds its run there.
 *
 *   $NOHCA_DIR/$NOHCA_FABRIC.fabric/  locked by the fabric's daemon for as long as that lives
 *       socket
 *       node-N/                       what node N sees of /sys and /dev
 *       run-ID                        locked, shared, by each process of the run
 *
 * $NOHCA_RUN is "N.ID".
 */
#pragma once

#include <inttypes.h>
#include <limits.h>
#include <sys/un.h>

#include "base/util.h"

#define ENV_DIR "NOHCA_DIR"
#define ENV_FABRIC "NOHCA_FABRIC"
#define ENV_RUN "NOHCA_RUN"
#define ENV_LAZY "NOHCA_LAZY" /* the seed */

#define PLACE_FABRIC_SUFFIX ".fabric"
#define PLACE_SOCKET "socket"
#define PLACE_NODE_FORMAT "node-%" PRIu32
#define PLACE_RUN_FORMAT "run-%016" PRIx64
#define ENV_RUN_FORMAT "%" PRIu32 ".%016" PRIx64

enum {
	PLACE_ENTRY_SIZE = 32,
	/* Leaves room in a path for a fabric's folder and the deepest file in it. */
	PLACE_MAX_DIR = PATH_MAX - 512,
};

/* The numbers of the device files, as a Linux host might have them. */
enum { UVERBS_MAJOR = 231, UVERBS_FIRST_MINOR = 192, RDMA_CM_MAJOR = 10, RDMA_CM_MINOR = 121 };

enum { UMAD_MAJOR = 231, UMAD_FIRST_MINOR = 0, ISSM_FIRST_MINOR = 64 };

/* The descriptors that the daemon is started with. */
enum { DAEMON_FOLDER_FD = 3, DAEMON_LISTENER_FD = 4 };

struct place {
	uint64_t run_id;
	char folder[PATH_MAX];	  /* the fabric's */
	char node_root[PATH_MAX]; /* has sys and dev in it */
};

/* Whether `name` can name a fabric, node or device: it is safe in a path and on a terminal. */
bool place_name_is_valid(const char *name);

/* The run that this process started in, whatever it has done to its environment; or NULL. */
const struct place *place_of_process(void);

/* For a process with one thread, whose environment now names a run that it has started itself. */
void place_follow_environment(void);

/*
 * Tells the daemon that this process, and any that it forks, belongs to the run, until it exits or
 * execs. It leaves no descriptor open.
 */
void place_mark_presence(const struct place *place);

/* The address of the socket in the folder, however long its path. Valid while `folder_fd` is. */
struct sockaddr_un place_socket_address(const char *folder, int folder_fd);

/* Gives a connected socket. -ENOENT or -ECONNREFUSED: no daemon. -EACCES: another user's. */
MUST_USE int place_connect(const char *folder);
