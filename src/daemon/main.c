/*
 * nohcad NAME KIND FOLDER: the daemon of one fabric. Only `nohca` starts it, handing it the locked
 * folder and a listening socket on which that `nohca` has connected already.
 *
 * It leaves as soon as it has neither a client nor a node. A newcomer that it has not yet accepted
 * then sees its connection reset, waits for the lock, which is released only after the folder has
 * gone, and starts the next daemon. So leaving needs no agreement with anyone.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/folder.h"
#include "control/place.h"
#include "daemon/client.h"
#include "daemon/fabric.h"
#include "daemon/janitor.h"

static bool told_to_stop;
static int spare_fd = -1;

static void listener_ready(struct watch *watch, uint32_t events)
{
	int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

	(void)events;
	if (fd >= 0) {
		client_accept(fd);
	} else if (errno == EMFILE || errno == ENFILE) {
		/* Turn the caller away, or it would wait for ever and we would spin. */
		control_close_fd(&spare_fd);
		fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
		control_close_fd(&fd);
		spare_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	}
}

static void signal_ready(struct watch *watch, uint32_t events)
{
	(void)watch;
	(void)events;
	told_to_stop = true;
}

static struct watch listener = { DAEMON_LISTENER_FD, listener_ready };
static struct watch signals = { -1, signal_ready };

static int close_inherited_fds(void)
{
	DIR *folder = opendir("/proc/self/fd");

	if (!folder)
		return -errno;
	for (struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > DAEMON_LISTENER_FD && fd != dirfd(folder))
			close(fd);
	}
	closedir(folder);
	return 0;
}

static int silence(int fd)
{
	int null = open("/dev/null", O_RDWR);

	if (null < 0 || (null != fd && (dup2(null, fd) < 0 || close(null) < 0)))
		return -errno;
	return 0;
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* Keeps nothing of the starter's: no descriptor, folder, session or umask. */
static int detach(void)
{
	int error = close_inherited_fds();

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !error; fd++)
		error = silence(fd);
	if (error)
		return error;
	if (fchdir(DAEMON_FOLDER_FD) < 0 || setsid() < 0)
		return -errno;
	umask(022);
	raise_descriptor_limit();
	return 0;
}

/* Output goes to pipes and files of the users', which may close or outgrow a limit. */
static int watch_signals(void)
{
	sigset_t ending;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_SETMASK, &ending, NULL);
	signals.fd = signalfd(-1, &ending, SFD_CLOEXEC);
	return signals.fd < 0 ? -errno : loop_watch(&signals, EPOLLIN);
}

static int serve(const char *name, enum device_kind kind)
{
	int error = fabric_start(name, kind);

	if (error)
		return error;
	spare_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	error = watch_signals();
	if (!error)
		error = loop_watch(&listener, EPOLLIN);
	while (!error && !told_to_stop) {
		fabric_turn();
		if (fabric_is_idle() && !janitor_keeps_daemon())
			break;
	}
	fabric_stop();
	return error;
}

static bool is_listening(int fd)
{
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof listening });
	return listening;
}

/* The first process exits with 0 or an errno value, and so the daemon is no child of a command. */
int main(int argc, char **argv)
{
	enum device_kind kind;
	pid_t child;
	int error;

	if (argc != 4 || !device_kind_parse(argv[2], &kind) || !is_listening(DAEMON_LISTENER_FD)) {
		fputs("nohcad: nohca starts this daemon by itself; see 'nohca --help'\n", stderr);
		return EINVAL;
	}
	error = detach();
	if (error)
		return -error;
	child = fork();
	if (child < 0)
		return errno;
	if (child > 0)
		_exit(0);
	error = serve(argv[1], kind);
	folder_empty(".");
	rmdir(argv[3]);
	return -error;
}
