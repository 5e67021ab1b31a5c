#include "cli/session.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/failure.h"
#include "cli/host.h"
#include "cli/reach.h"
#include "cli/state_dir.h"
#include "control/connection.h"
#include "control/device_kind.h"
#include "control/folder.h"
#include "control/place.h"

#define DAEMON_PART "libexec/nohca/nohcad"

/* While a daemon starts or leaves we try again, ever more slowly, for this long. */
enum { FIRST_PAUSE_US = 200, LONGEST_PAUSE_US = 20000, PATIENCE_S = 20 };
/* For another fabric's daemon, which may be stopped. */
enum { VISIT_PATIENCE_S = 5 };

static void choose_fabric(struct session *session, const struct options *options)
{
	const char *outer = getenv(ENV_FABRIC);
	char *name = session->fabric;

	if (options->private)
		snprintf(name, CORE_NAME_SIZE, "private-%016" PRIx64, os_random());
	else if (options->fabric)
		snprintf(name, CORE_NAME_SIZE, "%s", options->fabric);
	else if (!outer || !*outer)
		snprintf(name, CORE_NAME_SIZE, "default-%s-%" PRIu64,
			 device_kind_name(options->kind), host_namespace_inode());
	else if (place_name_is_valid(outer))
		snprintf(name, CORE_NAME_SIZE, "%s", outer);
	else
		die(ENV_FABRIC " is '%s', which is not the name of a fabric", outer);
}

/* Gives the locked folder. -EAGAIN: it is a daemon's, or has just gone. */
static int lock_folder(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat locked, named;
	int error = -EAGAIN;

	if (fd < 0)
		return errno == ENOENT ? -EAGAIN : -errno;
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		error = -errno;
	else if (fstat(fd, &locked) == 0 && stat(path, &named) == 0 &&
		 locked.st_ino == named.st_ino)
		return fd;
	close(fd);
	return error;
}

static bool is_fabric_folder(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return suffix && suffix != name && strcmp(suffix, PLACE_FABRIC_SUFFIX) == 0;
}

/* Clears away what killed daemons have left. Their sockets tell their folders from any other. */
static void sweep(const char *dir)
{
	DIR *listing = opendir(dir);

	if (!listing)
		return;
	for (struct dirent *entry; (entry = readdir(listing));) {
		struct stat status;
		char *path;
		int fd;

		if (!is_fabric_folder(entry->d_name))
			continue;
		path = format_text("%s/%s", dir, entry->d_name);
		fd = lock_folder(path);
		if (fd >= 0 && fstatat(fd, PLACE_SOCKET, &status, 0) == 0 &&
		    S_ISSOCK(status.st_mode))
			folder_remove(path);
		else if (fd >= 0)
			rmdir(path); /* its starter was killed before it had made the socket */
		control_close_fd(&fd);
		free(path);
	}
	closedir(listing);
}

static int listen_in(const char *folder, int folder_fd)
{
	struct sockaddr_un address = place_socket_address(folder, folder_fd);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	error = -errno;
	close(fd);
	return error;
}

/* In a child. It exits with an errno value if it fails, as the daemon's first process does. */
_Noreturn static void exec_daemon(const struct session *session, const char *program, int folder_fd,
				  int listener)
{
	/* By way of higher numbers, in case each has the other's. */
	folder_fd = fcntl(folder_fd, F_DUPFD_CLOEXEC, DAEMON_LISTENER_FD + 1);
	listener = fcntl(listener, F_DUPFD_CLOEXEC, DAEMON_LISTENER_FD + 1);
	/* The daemon is no part of a run that we may be in, and must not keep that alive. */
	unsetenv("LD_PRELOAD");
	unsetenv(ENV_RUN);
	if (folder_fd >= 0 && listener >= 0 && dup2(folder_fd, DAEMON_FOLDER_FD) >= 0 &&
	    dup2(listener, DAEMON_LISTENER_FD) >= 0)
		execl(program, "nohcad", session->fabric, device_kind_name(session->kind),
		      session->folder, NULL);
	_exit(folder_fd < 0 || listener < 0 ? EMFILE : errno);
}

static int spawn_daemon(const struct session *session, const char *program, int folder_fd,
			int listener)
{
	pid_t child = fork();
	int status = 0;

	if (child < 0)
		return errno == EAGAIN ? -ENOMEM : -errno;
	if (child == 0)
		exec_daemon(session, program, folder_fd, listener);
	/* If our caller ignores SIGCHLD there is no status, and the greeting will tell. */
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EAGAIN;
}

/* Connects first, so that the daemon never starts idle. Gives the connection. */
static int start_in_folder(const struct session *session, const char *program, int folder_fd)
{
	int listener, fd, error;

	folder_empty(session->folder);
	listener = listen_in(session->folder, folder_fd);
	fd = listener < 0 ? listener : place_connect(session->folder);
	error = fd < 0 ? fd : spawn_daemon(session, program, folder_fd, listener);
	control_close_fd(&listener);
	if (!error)
		return fd;
	control_close_fd(&fd);
	folder_remove(session->folder);
	return error;
}

/* Gives a connection, or -EAGAIN if another daemon is starting or leaving. */
static int start(const struct session *session)
{
	char *program = host_find_part(DAEMON_PART);
	int folder_fd, fd;

	if (mkdir(session->folder, S_IRWXU) < 0 && errno != EEXIST)
		die("cannot create %s: %s", session->folder, strerror(errno));
	folder_fd = lock_folder(session->folder);
	fd = folder_fd < 0 ? folder_fd : start_in_folder(session, program, folder_fd);
	if (fd < 0 && fd != -EAGAIN)
		die("cannot start %s in %s: %s", program, session->folder, strerror(-fd));
	control_close_fd(&folder_fd);
	free(program);
	if (fd >= 0)
		sweep(session->dir);
	return fd;
}

/* False if the daemon left before it had accepted us. */
static bool greet(struct session *session)
{
	struct core_welcome welcome;
	int error = control_greet(session->fd, 0, -1, &welcome);

	if (error == -EPROTONOSUPPORT)
		die("fabric %s is run by nohca %.*s, and this is " CONTROL_VERSION
		    ": let its programs end, or use --private",
		    session->fabric, CORE_VERSION_SIZE, welcome.version);
	if (error == -ECONNRESET)
		control_close_fd(&session->fd);
	else if (error)
		session_fail(session, error);
	else
		session->daemon_pid = welcome.daemon_pid;
	return !error;
}

/* False if it is worth trying again. */
static bool try_to_connect(struct session *session, bool start_daemon)
{
	int fd = place_connect(session->folder);

	if (fd == -ENOENT || fd == -ECONNREFUSED) {
		if (!start_daemon) {
			sweep(session->dir);
			return true;
		}
		fd = start(session);
	}
	if (fd == -EAGAIN)
		return false;
	if (fd < 0)
		session_fail(session, fd);
	session->fd = fd;
	return greet(session);
}

static void connect_patiently(struct session *session, bool start_daemon)
{
	unsigned pause_us = FIRST_PAUSE_US;
	uint64_t waited_us = 0;

	while (!try_to_connect(session, start_daemon)) {
		if (waited_us * NS_PER_US > PATIENCE_S * NS_PER_S)
			die("the daemon of fabric %s has let nobody in for %d s; it may have run "
			    "out of descriptors",
			    session->fabric, PATIENCE_S);
		usleep(pause_us);
		waited_us += pause_us;
		pause_us = MIN_OF(2 * pause_us, LONGEST_PAUSE_US);
	}
}

void session_open(struct session *session, const struct options *options, bool start_daemon)
{
	const struct place *outer = place_of_process();
	mode_t users_mask = umask(S_IRWXG | S_IRWXO);

	*session = (struct session){ .kind = options->kind, .fd = -1 };
	if (start_daemon)
		reach_check_limits();
	choose_fabric(session, options);
	if (state_dir_find(session->dir, start_daemon)) {
		snprintf(session->folder, PATH_MAX, "%.*s/%s" PLACE_FABRIC_SUFFIX, PLACE_MAX_DIR,
			 session->dir, session->fabric);
		if (outer && strcmp(outer->folder, session->folder) == 0)
			session->outer_run_id = outer->run_id;
		connect_patiently(session, start_daemon);
	}
	umask(users_mask);
}

void session_fail(const struct session *session, int error)
{
	if (error == -ECONNRESET)
		die("the daemon of fabric %s has gone", session->fabric);
	if (error == -ENFILE)
		die("the daemon of fabric %s, or the whole system, has run out of descriptors",
		    session->fabric);
	die("cannot use fabric %s in %s: %s", session->fabric, session->dir, strerror(-error));
}

static int greet_other(const char *folder)
{
	const struct timeval patience = { .tv_sec = VISIT_PATIENCE_S };
	struct core_welcome welcome;
	int fd = place_connect(folder);

	if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
			control_greet(fd, 0, -1, &welcome) != 0))
		control_close_fd(&fd);
	return fd;
}

void session_visit_others(const struct session *session,
			  void (*visit)(const char *fabric, int fd, const void *context),
			  const void *context)
{
	DIR *listing = opendir(session->dir);

	if (!listing)
		return;
	for (struct dirent *entry; (entry = readdir(listing));) {
		char *path = format_text("%s/%s", session->dir, entry->d_name);
		bool is_other =
			is_fabric_folder(entry->d_name) && strcmp(path, session->folder) != 0;
		int fd = is_other ? greet_other(path) : -1;

		if (fd >= 0) {
			*strrchr(path, '.') = '\0';
			visit(basename(path), fd, context);
		}
		control_close_fd(&fd);
		free(path);
	}
	closedir(listing);
}
