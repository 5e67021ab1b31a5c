/*
 * Our own descriptors are known by any number. Few machines let a test open the high ones, so the
 * test answers fstat itself.
 */
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/own_fd.h"
#include "testing.h"

static const int numbers[] = { 32, 65535, 65536, 65537, 1 << 20, INT_MAX - 1, INT_MAX };
static ino_t inode = 1; /* of every descriptor */

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
long syscall(long number, ...)
{
	va_list arguments;

	assert_int_equal(number, SYS_fstat);
	va_start(arguments, number);
	(void)va_arg(arguments, int);
	*va_arg(arguments, struct stat *) = (struct stat){ .st_ino = inode };
	va_end(arguments);
	return 0;
}

static void each_is_ours_until_it_is_forgotten(void **state)
{
	unsigned from = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		assert_false(own_fd_is(numbers[i]));
		errno = EDOM;
		assert_int_equal(own_fd_adopt(numbers[i]), numbers[i]);
		assert_int_equal(errno, EDOM);
		assert_true(own_fd_is(numbers[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		assert_int_equal(own_fd_next(from, (unsigned)numbers[i] - 1), -1);
		assert_int_equal(own_fd_next(from, UINT_MAX), numbers[i]);
		from = (unsigned)numbers[i] + 1;
	}
	assert_int_equal(own_fd_next(from, UINT_MAX), -1);
	assert_false(own_fd_is(-1));
	assert_false(own_fd_is(1 << 24));
	own_fd_forget(1 << 24);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		assert_true(own_fd_is(numbers[i]));
		own_fd_forget(numbers[i]);
		assert_false(own_fd_is(numbers[i]));
	}
}

static void another_file_under_the_same_number_is_not_ours(void **state)
{
	(void)state;
	assert_int_equal(own_fd_adopt(1 << 20), 1 << 20);
	assert_true(own_fd_is(1 << 20));
	inode++;
	assert_false(own_fd_is(1 << 20));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_is_ours_until_it_is_forgotten),
		cmocka_unit_test(another_file_under_the_same_number_is_not_ours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
