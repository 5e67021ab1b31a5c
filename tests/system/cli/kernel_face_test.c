/* The libc hooks, spelling by spelling, and the table of emulated descriptors. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "testing.h"

#define ADAPTER "/sys/class/infiniband/nohca0"
#define ATTRIBUTE ADAPTER "/node_type"
#define UVERBS "/dev/infiniband/uverbs0"
#define UVERBS_NUMBER makedev(231, 192)

/* Headers declare only some spellings, and rename others. */
#define CALL(name, type, ...) (((type)dlsym(RTLD_DEFAULT, name))(__VA_ARGS__))

static void assert_is_attribute(int fd)
{
	char text[16] = "";

	assert_int_equal(read(fd, text, sizeof text - 1), 6);
	assert_string_equal(text, "1: CA\n");
	close(fd);
}

static void every_open_is_redirected(void **state)
{
	static const char *const plain[] = { "open", "open64", "__open_2", "__open64_2" };
	static const char *const at[] = { "openat", "openat64", "__openat_2", "__openat64_2" };
	static const char *const streams[] = { "fopen", "fopen64" };
	int sys = open("/sys", O_PATH);

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++) {
		assert_is_attribute(CALL(plain[i], __typeof__(&open), ATTRIBUTE, O_RDONLY));
		assert_is_attribute(CALL(at[i], __typeof__(&openat), sys,
					 "class/infiniband/nohca0/node_type", O_RDONLY));
	}
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		FILE *file = CALL(streams[i], __typeof__(&fopen), ATTRIBUTE, "r");

		assert_non_null(file);
		assert_is_attribute(dup(fileno(file)));
		fclose(file);
	}
	close(sys);
}

static void assert_device(int result, struct stat *status)
{
	assert_int_equal(result, 0);
	assert_true(S_ISCHR(status->st_mode));
	assert_int_equal(status->st_rdev, UVERBS_NUMBER);
	*status = (struct stat){ 0 };
}

static void every_stat_shows_a_character_device(void **state)
{
	typedef int (*old_by_path)(int, const char *, struct stat *);
	typedef int (*old_by_fd)(int, int, struct stat *);
	typedef int (*old_at)(int, int, const char *, struct stat *, int);
	static const char *const names[][8] = {
		{ "stat", "lstat", "fstat", "fstatat", "__xstat", "__lxstat", "__fxstat",
		  "__fxstatat" },
		{ "stat64", "lstat64", "fstat64", "fstatat64", "__xstat64", "__lxstat64",
		  "__fxstat64", "__fxstatat64" },
	};
	int fd = open(UVERBS, O_RDWR);
	struct stat s = { 0 };
	struct statx extended;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *const *name = names[i];

		assert_device(CALL(name[0], __typeof__(&stat), UVERBS, &s), &s);
		assert_device(CALL(name[1], __typeof__(&lstat), UVERBS, &s), &s);
		assert_device(CALL(name[2], __typeof__(&fstat), fd, &s), &s);
		assert_device(CALL(name[3], __typeof__(&fstatat), fd, "", &s, AT_EMPTY_PATH), &s);
		assert_device(CALL(name[4], old_by_path, 1, UVERBS, &s), &s);
		assert_device(CALL(name[5], old_by_path, 1, UVERBS, &s), &s);
		assert_device(CALL(name[6], old_by_fd, 1, fd, &s), &s);
		assert_device(CALL(name[7], old_at, 1, AT_FDCWD, UVERBS, &s, 0), &s);
	}
	assert_int_equal(statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &extended), 0);
	assert_int_equal(makedev(extended.stx_rdev_major, extended.stx_rdev_minor), UVERBS_NUMBER);
	assert_int_equal(access(UVERBS, R_OK | W_OK), 0);
	close(fd);
}

static void listings_and_real_paths_stay_in_sys(void **state)
{
	typedef char *(*checked_realpath)(const char *, char *, size_t);
	char path[PATH_MAX], *allocated = realpath(ADAPTER "/ports/..", NULL);
	struct dirent **entries;
	glob_t found;
	int count;

	(void)state;
	assert_string_equal(allocated, ADAPTER);
	free(allocated);
	assert_string_equal(CALL("__realpath_chk", checked_realpath, UVERBS, path, PATH_MAX),
			    UVERBS);

	assert_int_equal(glob("/sys/class/infiniband/*/node_t*", 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	assert_string_equal(found.gl_pathv[0], ATTRIBUTE);
	globfree(&found);

	count = scandir("/sys/class/infiniband", &entries, NULL, alphasort);
	assert_int_equal(count, 3);
	assert_string_equal(entries[2]->d_name, "nohca0");
	while (count > 0)
		free(entries[--count]);
	free(entries);
}

static void assert_fails(long result, int error)
{
	int actual = errno;

	assert_int_equal(result, -1);
	assert_int_equal(actual, error);
}

static void refusals_are_the_kernels(void **state)
{
	(void)state;
	assert_fails(open(ATTRIBUTE, O_WRONLY), EACCES);
	assert_fails(open(ADAPTER "/new", O_CREAT | O_RDONLY, 0600), EACCES);
	assert_fails(open(ATTRIBUTE "/", O_RDONLY), ENOTDIR);
	assert_fails(open(UVERBS, O_RDONLY | O_DIRECTORY), ENOTDIR);
	assert_fails(open("/dev/infiniband/uverbs1", O_RDWR), ENOENT);
	assert_fails(socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA), EPROTONOSUPPORT);
	assert_fails(write(-1, "", 1), EBADF);
	assert_fails(close(INT_MAX), EBADF);
}

static void ordinary_calls_keep_their_mode_and_errno(void **state)
{
	struct stat status;
	int fd;

	(void)state;
	umask(0);
	errno = EDOM;
	fd = open("infiniband.txt", O_CREAT | O_WRONLY, 0641);
	assert_true(write(fd, "x", 1) == 1 && fstat(fd, &status) == 0 && close(fd) == 0);
	assert_int_equal(errno, EDOM);
	assert_int_equal(stat("infiniband.txt", &status), 0);
	assert_int_equal(status.st_mode, S_IFREG | 0641);
}

/* The stand-in would take the byte; the device refuses it. */
static bool is_emulated(int fd)
{
	return write(fd, "x", 1) < 0 && errno == EOPNOTSUPP;
}

/* Puts the stand-in at `fd` without the hooks' knowledge, so that a stale entry would show. */
static void assert_forgotten(int fd)
{
	int null = (int)syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);

	if (null != fd) {
		assert_int_equal(syscall(SYS_dup3, null, fd, 0), fd);
		close(null);
	}
	assert_false(is_emulated(fd));
	close(fd);
}

static void copies_share_the_device_until_each_is_closed(void **state)
{
	int fd = open(UVERBS, O_RDWR | O_CLOEXEC);
	int copies[] = { dup(fd), dup2(fd, 100), dup3(fd, 101, O_CLOEXEC), fcntl(fd, F_DUPFD, 102),
			 fcntl(fd, F_DUPFD_CLOEXEC, 200) };

	(void)state;
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(dup2(fd, fd), fd);
	assert_true(is_emulated(fd));
	close(fd);
	assert_forgotten(fd);
	assert_int_equal(close_range(100, 101, CLOSE_RANGE_CLOEXEC), 0);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		assert_true(is_emulated(copies[i]));

	assert_int_equal(close_range(100, 101, 0), 0);
	assert_forgotten(100);
	assert_forgotten(101);
	assert_true(is_emulated(102));
	closefrom(150);
	assert_forgotten(200);

	fd = open("/dev/null", O_RDWR);
	assert_int_equal(dup2(fd, 102), 102);
	assert_false(is_emulated(102));
	close(102);
	close(fd);
	close(copies[0]);
}

static void the_highest_descriptor_works(void **state)
{
	int fd = open(UVERBS, O_RDWR), highest;
	struct rlimit limit;

	(void)state;
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN_OF(limit.rlim_max, 10000);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	highest = dup2(fd, (int)limit.rlim_cur - 1);
	assert_true(is_emulated(highest));
	close(highest);
	close(fd);
}

static void a_close_that_we_miss_does_not_capture_the_next_file(void **state)
{
	int fd = open(UVERBS, O_RDWR);

	(void)state;
	fclose(fdopen(fd, "r"));
	assert_int_equal(open("next.txt", O_CREAT | O_WRONLY, 0600), fd);
	assert_int_equal(write(fd, "x", 1), 1);
	close(fd);
}

static void assert_succeeds(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static int close_everything(void *unused)
{
	(void)unused;
	return close_range(STDERR_FILENO + 1, UINT_MAX, 0);
}

static void children_leave_the_parents_table_alone(void **state)
{
	static _Alignas(16) char stack[1 << 18];
	int fd = open(UVERBS, O_RDWR);
	pid_t child = fork();

	(void)state;
	if (child == 0)
		_exit(!is_emulated(fd) || close(fd) < 0);
	assert_succeeds(child);
	/* As Python's subprocess does, after vfork. */
	assert_succeeds(clone(close_everything, stack + sizeof stack,
			      CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
	assert_true(is_emulated(fd));
	close(fd);
}

static void *churn(void *failures)
{
	for (int i = 0; i < 2000; i++) {
		int fd = open(UVERBS, O_RDWR), copy = dup(fd), plain;

		close(fd);
		plain = open("/dev/null", O_RDWR);
		*(atomic_int *)failures += !is_emulated(copy) + is_emulated(plain);
		close(plain);
		close(copy);
	}
	return NULL;
}

static void threads_reuse_each_others_numbers(void **state)
{
	atomic_int failures = 0;
	pthread_t threads[4];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn, &failures), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_open_is_redirected),
		cmocka_unit_test(every_stat_shows_a_character_device),
		cmocka_unit_test(listings_and_real_paths_stay_in_sys),
		cmocka_unit_test(refusals_are_the_kernels),
		cmocka_unit_test(ordinary_calls_keep_their_mode_and_errno),
		cmocka_unit_test(copies_share_the_device_until_each_is_closed),
		cmocka_unit_test(the_highest_descriptor_works),
		cmocka_unit_test(a_close_that_we_miss_does_not_capture_the_next_file),
		cmocka_unit_test(children_leave_the_parents_table_alone),
		cmocka_unit_test(threads_reuse_each_others_numbers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
