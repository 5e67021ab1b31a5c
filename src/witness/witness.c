/*
 * A library that only `nohca explore` preloads. It reports children that died of a signal, which a
 * script would otherwise hide, and where each thread of a hung program is. ptrace could do both,
 * but containers often forbid it, and it stops LeakSanitizer and debuggers from working.
 */
#include "control/witness.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_DEPTH = 48 };

static char path[PATH_MAX];
static pid_t (*next_wait4)(pid_t pid, int *status, int options, struct rusage *usage);
static int (*next_waitid)(idtype_t type, id_t id, siginfo_t *info, int options);

/* Safe in a signal handler, and no cancellation point. */
static void testify(const struct testimony *testimony, const struct site *site)
{
	const struct iovec parts[] = { { (void *)testimony, sizeof *testimony },
				       { (void *)site, site ? sizeof *site : 0 } };
	int callers_errno = errno;
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd >= 0) {
		syscall(SYS_writev, fd, parts, ARRAY_SIZE(parts));
		syscall(SYS_close, fd);
	}
	errno = callers_errno;
}

static void copy_text(char *to, size_t size, const char *text)
{
	memcpy(to, text, strnlen(text, size - 1));
}

static void report_start(void)
{
	struct testimony testimony = { .kind = TESTIMONY_STARTED, .pid = getpid() };

	copy_text(testimony.name, sizeof testimony.name, program_invocation_short_name);
	testify(&testimony, NULL);
}

static void report_death(pid_t pid, int number)
{
	testify(&(struct testimony){ .kind = TESTIMONY_KILLED, .pid = pid, .signal = number },
		NULL);
}

static bool is_named(const char *module, const char *start)
{
	return strncmp(basename(module), start, strlen(start)) == 0;
}

static bool is_programs(const char *module)
{
	static const char *const others[] = { "libc.",	      "libpthread.", "libibverbs.",
					      "librdmacm.",   "libasan.",    "linux-vdso.",
					      WITNESS_LIBRARY };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (is_named(module, others[i]))
			return false;
	return true;
}

static void describe_frame(struct site_frame *frame, const char *address,
			   const struct link_map *module)
{
	frame->address = (uintptr_t)address - module->l_addr;
	if (module->l_name[0])
		copy_text(frame->module, sizeof frame->module, module->l_name);
	else
		syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", frame->module,
			sizeof frame->module - 1);
}

/* Finds the program's innermost frames, and what it has called there. */
static void locate(struct testimony *testimony, struct site *site)
{
	void *returns[MAX_DEPTH];
	int depth = backtrace(returns, MAX_DEPTH), count = 0;
	const char *called = NULL;

	for (int i = 0; i < depth && count < SITE_FRAMES; i++) {
		const char *call = (const char *)returns[i] - 1;
		struct link_map *module;
		Dl_info symbol;

		if (!dladdr1(call, &symbol, (void **)&module, RTLD_DL_LINKMAP))
			break;
		if (is_programs(module->l_name)) {
			describe_frame(&site->frames[count++], call, module);
		} else if (count) {
			break;
		} else {
			called = symbol.dli_sname;
			testimony->is_in_verbs = is_named(module->l_name, "libibverbs.");
		}
	}
	if (count && called)
		copy_text(testimony->name, sizeof testimony->name, called + strspn(called, "_"));
}

/* To return would interrupt the thread's call, and change what the other threads wait for. */
static void answer(int number)
{
	struct testimony testimony = { .kind = TESTIMONY_WAITS, .pid = (pid_t)syscall(SYS_gettid) };
	struct site site = { 0 };

	(void)number;
	locate(&testimony, &site);
	testify(&testimony, &site);
	for (;;)
		pause();
}

static void find_libc(void)
{
	next_wait4 = dlsym(RTLD_NEXT, "wait4");
	next_waitid = dlsym(RTLD_NEXT, "waitid");
}

__attribute__((constructor)) static void start(void)
{
	const char *file = getenv(ENV_WITNESS);
	struct sigaction action = { .sa_handler = answer };

	find_libc();
	if (!file)
		return;
	copy_text(path, sizeof path, file);
	sigfillset(&action.sa_mask);
	sigaction(WITNESS_SIGNAL, &action, NULL);
	pthread_atfork(NULL, NULL, report_start);
	report_start();
}

static pid_t reap(pid_t pid, int *status, int options, struct rusage *usage)
{
	int own = 0;

	if (!next_wait4)
		find_libc();
	pid = next_wait4(pid, &own, options, usage);
	if (pid > 0 && WIFSIGNALED(own))
		report_death(pid, WTERMSIG(own));
	if (pid > 0 && status)
		*status = own;
	return pid;
}

EXPORT pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
	return reap(pid, status, options, usage);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
	return reap(-1, status, options, usage);
}

EXPORT pid_t waitpid(pid_t pid, int *status, int options)
{
	return reap(pid, status, options, NULL);
}

EXPORT pid_t wait(int *status)
{
	return reap(-1, status, 0, NULL);
}

EXPORT int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
	if (!next_waitid)
		find_libc();

	int result = next_waitid(type, id, info, options);

	if (result == 0 && info && info->si_pid &&
	    (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
		report_death(info->si_pid, info->si_status);
	return result;
}
