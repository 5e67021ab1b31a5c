/* What nohca needs of a machine, tried out. Nothing here sends a packet or changes a setting. */
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/doctor.h"
#include "cli/failure.h"
#include "cli/host.h"
#include "cli/reach.h"
#include "cli/state_dir.h"
#include "link/udp_io.h"

enum { WANTED_FILES = 4096, LINE_SIZE = 256 };

/* The first line of a file of /proc, or "". */
static char *setting(const char *path)
{
	char line[LINE_SIZE] = "";
	FILE *file = fopen(path, "re");

	if (file && !fgets(line, sizeof line, file))
		line[0] = '\0';
	if (file)
		fclose(file);
	return format_text("%.*s", (int)strcspn(line, "\n"), line);
}

static bool setting_is(const char *path, const char *value)
{
	char *actual = setting(path);
	bool same = strcmp(actual, value) == 0;

	free(actual);
	return same;
}

static void probe_installation(const char *name)
{
	char *library = host_find_part("lib/nohca/libibverbs.so.1");
	char *daemon = host_find_part("libexec/nohca/nohcad");
	struct statvfs mount;

	(void)name;
	if (statvfs(library, &mount) == 0 && mount.f_flag & ST_NOEXEC)
		probe_ends(HEALTH_FAILED, "install nohca on a file system without noexec",
			   "%s cannot be loaded", library);
	if (access(daemon, X_OK) < 0)
		probe_ends(HEALTH_FAILED, "make it executable, or install nohca again",
			   "%s cannot be run: %s", daemon, strerror(errno));
	probe_ends(HEALTH_OK, NULL, "nohca " NOHCA_VERSION ", with %s", library);
}

static void probe_state_folder(const char *name)
{
	char path[PATH_MAX], *trial;

	(void)name;
	state_dir_find(path, true);
	trial = format_text("%s/.doctor-XXXXXX", path);
	if (!mkdtemp(trial))
		probe_ends(HEALTH_FAILED, "set NOHCA_DIR to a folder that you can write to",
			   "cannot write to %s: %s", path, strerror(errno));
	rmdir(trial);
	probe_ends(HEALTH_OK, NULL, "%s", path);
}

static void probe_shared_memory(const char *name)
{
	int fd = memfd_create("probe", MFD_ALLOW_SEALING);

	(void)name;
	if (fd < 0 || ftruncate(fd, 1) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0 ||
	    mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED)
		probe_ends(HEALTH_FAILED, "allow memfd_create in the sandbox's seccomp profile",
			   "no sealed memfd: %s", strerror(errno));
	probe_ends(HEALTH_OK, NULL, "sealed memfd; /dev/shm is not used");
}

/* The name is "KIND device". */
static void probe_device(const char *name)
{
	char program[PATH_MAX] = "", *kind = format_text("%.*s", (int)strcspn(name, " "), name);

	if (readlink("/proc/self/exe", program, sizeof program - 1) > 0 &&
	    setenv(ENV_DOCTOR_INSIDE, "1", 1) == 0)
		execl(program, program, "run", "--private", "--device", kind, "--", program,
		      "doctor", NULL);
	probe_ends(HEALTH_FAILED, "mount /proc", "cannot start nohca again: %s", strerror(errno));
}

static pid_t fork_or_die(void)
{
	pid_t child = fork();

	if (child < 0)
		die("cannot fork: %s", strerror(errno));
	return child;
}

/* Between siblings, as two programs from one shell are: Yama would let a parent reach its child. */
static int reach_sibling(void)
{
	static uint64_t word;
	struct iovec place = { &word, sizeof word };
	pid_t target = fork_or_die(), initiator;
	int status = 0;

	if (!target) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
		_exit(0);
	}
	initiator = fork_or_die();
	if (!initiator)
		_exit(process_vm_readv(target, &place, 1, &place, 1, 0) < 0 ||
				      process_vm_writev(target, &place, 1, &place, 1, 0) < 0
			      ? errno
			      : 0);
	waitpid(initiator, &status, 0);
	kill(target, SIGKILL);
	waitpid(target, NULL, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void probe_placement(const char *name)
{
	int error = reach_sibling();
	/* With nothing to copy, only a filter or a kernel without the call refuses. */
	bool filtered = error && process_vm_writev(getpid(), NULL, 0, NULL, 0, 0) < 0;

	(void)name;
	if (!error)
		probe_ends(HEALTH_OK, NULL, "reads and writes go straight to the peer's memory");
	probe_ends(
		HEALTH_LIMITED,
		filtered ? "allow process_vm_readv and process_vm_writev; in Docker, --cap-add "
			   "SYS_PTRACE"
		: access("/proc/sys/kernel/yama/ptrace_scope", F_OK) == 0 &&
				!setting_is("/proc/sys/kernel/yama/ptrace_scope", "0")
			? "if your programs may trace each other: sysctl kernel.yama.ptrace_scope=0"
			: "let your programs trace each other in the security module's policy",
		"refused (%s): reads and writes work, but slower", strerror(error));
}

static void probe_processors(const char *name)
{
	cpu_set_t set;

	(void)name;
	if (sched_getaffinity(0, sizeof set, &set) < 0)
		probe_ends(HEALTH_OK, NULL, "more than %d", CPU_SETSIZE);
	if (CPU_COUNT(&set) < 2)
		probe_ends(HEALTH_LIMITED, "give it two; see taskset, or Docker's --cpuset-cpus",
			   "only 1: two programs that poll take turns, and latency is high");
	probe_ends(HEALTH_OK, NULL, "%d", CPU_COUNT(&set));
}

static void probe_open_files(const char *name)
{
	struct rlimit limit = { 0 };

	(void)name;
	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_max < WANTED_FILES)
		probe_ends(HEALTH_LIMITED,
			   "raise the hard limit: ulimit -Hn, or Docker's --ulimit nofile",
			   "at most %ju, which limits processes and iWARP connections",
			   (uintmax_t)limit.rlim_max);
	probe_ends(HEALTH_OK, NULL, "%ju, and up to %ju with ulimit -n", (uintmax_t)limit.rlim_cur,
		   (uintmax_t)limit.rlim_max);
}

/* Binding the port to find out could take it from a run that is just starting. */
static bool roce_port_is_listed(const char *table)
{
	char line[LINE_SIZE];
	FILE *file = fopen(table, "re");
	bool listed = false;

	while (file && !listed && fgets(line, sizeof line, file)) {
		const char *slot = strchr(line, ':'), *port = slot ? strchr(slot + 1, ':') : NULL;

		listed = port && strtoul(port + 1, NULL, 16) == ROCE_UDP_PORT;
	}
	if (file)
		fclose(file);
	return listed;
}

static void probe_network(const char *name)
{
	int fd = udp_socket_create(), loopback = (int)if_nametoindex("lo");

	(void)name;
	if (fd < 0)
		probe_ends(
			HEALTH_LIMITED, "use Linux 5.7 or later, outside sandboxes such as gVisor",
			"--netdev gets no UDP socket with the options it needs: %s", strerror(-fd));
	if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &loopback, sizeof loopback) < 0)
		probe_ends(HEALTH_LIMITED, "use Linux 5.7 or later",
			   "--netdev cannot bind a socket to an interface: %s", strerror(errno));
	if (roce_port_is_listed("/proc/net/udp") || roce_port_is_listed("/proc/net/udp6"))
		probe_ends(HEALTH_LIMITED,
			   access("/sys/module/rdma_rxe", F_OK) == 0
				   ? "unload rdma_rxe, or use another network namespace"
				   : "see who has it with 'ss -uanp', or use another network "
				     "namespace",
			   "UDP port %d is in use, so --netdev may not get it", ROCE_UDP_PORT);
	probe_ends(HEALTH_OK, NULL, "UDP port %d is free for --netdev", ROCE_UDP_PORT);
}

static int granted_buffer(int fd, int option)
{
	int size = UDP_WANTED_BUFFER;
	socklen_t length = sizeof size;

	if (setsockopt(fd, SOL_SOCKET, option, &size, length) < 0 ||
	    getsockopt(fd, SOL_SOCKET, option, &size, &length) < 0)
		die("cannot size a socket's buffer: %s", strerror(errno));
	return size / 2; /* Linux reports double, for its bookkeeping */
}

static void probe_buffers(const char *name)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	int receive = granted_buffer(fd, SO_RCVBUF), send = granted_buffer(fd, SO_SNDBUF);

	(void)name;
	if (MIN_OF(receive, send) < UDP_WANTED_BUFFER)
		probe_ends(HEALTH_LIMITED,
			   "sysctl net.core.rmem_max=4194304 net.core.wmem_max=4194304",
			   "%d KiB: with --netdev, many busy senders cause retransmissions",
			   MIN_OF(receive, send) >> 10);
	probe_ends(HEALTH_OK, NULL, "%d KiB", UDP_WANTED_BUFFER >> 10);
}

static int enter_own_network(void)
{
	return unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 ? 0
											: -errno;
}

static const char *namespace_remedy(void)
{
	if (setting_is("/proc/sys/user/max_user_namespaces", "0"))
		return "sysctl user.max_user_namespaces=10000";
	if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
		return "sysctl kernel.unprivileged_userns_clone=1";
	if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
		return "sysctl kernel.apparmor_restrict_unprivileged_userns=0";
	return "be root; in Docker, --cap-add SYS_ADMIN --cap-add NET_ADMIN";
}

static void probe_namespaces(const char *name)
{
	int error = enter_own_network();

	(void)name;
	if (error)
		probe_ends(HEALTH_LIMITED, namespace_remedy(),
			   "refused (%s); nodes can still share one with --address",
			   strerror(-error));
	probe_ends(HEALTH_OK, NULL, "you can give each node a network namespace");
}

/* Only in a namespace of its own, where the interface disturbs nobody. */
static void probe_tun(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int error = enter_own_network(), fd = open("/dev/net/tun", O_RDWR);

	(void)name;
	if (fd < 0)
		probe_ends(HEALTH_LIMITED,
			   errno == EACCES ? "chmod 666 /dev/net/tun, as most systems have it"
					   : "modprobe tun; in Docker, --device /dev/net/tun",
			   "'nohca ipoib' cannot open /dev/net/tun: %s", strerror(errno));
	if (error)
		probe_ends(HEALTH_LIMITED, namespace_remedy(),
			   "without namespaces, 'nohca ipoib' needs CAP_NET_ADMIN");
	if (ioctl(fd, TUNSETIFF, &request) < 0)
		probe_ends(HEALTH_LIMITED, namespace_remedy(),
			   "'nohca ipoib' gets no interface: %s", strerror(errno));
	probe_ends(HEALTH_OK, NULL, "'nohca ipoib' can make an interface");
}

static bool is_on_path(const char *program)
{
	char *path = reach_find_program(program);
	bool found = path;

	free(path);
	return found;
}

static void probe_programs(const char *name)
{
	static const struct {
		const char *program, *package;
	} usual[] = { { "ibv_devinfo", "ibverbs-utils" },
		      { "rping", "rdmacm-utils" },
		      { "ib_send_lat", "perftest" } };
	char programs[LINE_SIZE] = "", remedy[LINE_SIZE] = "on Debian: apt install";

	(void)name;
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
		if (is_on_path(usual[i].program))
			continue;
		snprintf(strchr(programs, '\0'), LINE_SIZE / 4, "%s%s", *programs ? ", " : "",
			 usual[i].program);
		snprintf(strchr(remedy, '\0'), LINE_SIZE / 4, " %s", usual[i].package);
	}
	if (*programs)
		probe_ends(HEALTH_LIMITED, remedy, "the docs use %s, not found here", programs);
	probe_ends(HEALTH_OK, NULL, "ibv_devinfo, rping and perftest are there to try");
}

const struct probe doctor_probes[] = {
	{ "installation", probe_installation, true },
	{ "state folder", probe_state_folder, true },
	{ "shared memory", probe_shared_memory, true },
	{ "roce device", probe_device, true },
	{ "iwarp device", probe_device, true },
	{ "ib device", probe_device, true },
	{ "direct placement", probe_placement, false },
	{ "processors", probe_processors, false },
	{ "open files", probe_open_files, false },
	{ "other hosts", probe_network, false },
	{ "socket buffers", probe_buffers, false },
	{ "namespaces", probe_namespaces, false },
	{ "ipoib", probe_tun, false },
	{ "programs", probe_programs, false },
};

const size_t doctor_probe_count = ARRAY_SIZE(doctor_probes);
