#include "base/os.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/own_fd.h"

uint64_t os_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t os_random(void)
{
	uint64_t seed[2];

	if (getrandom(seed, sizeof seed[0], GRND_NONBLOCK) == sizeof seed[0])
		return seed[0];
	/* A sandbox may refuse the call, but every process is given random bytes at exec. */
	memcpy(seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
	return seed[0] ^ seed[1] ^ os_now_ns();
}

/* ThreadSanitizer must hear of a close, or it takes the number's next use for a race. */
__attribute__((weak)) extern void __sanitizer_syscall_pre_impl_close(long fd);

void os_close(int fd)
{
	if (fd < 0)
		return;
	own_fd_forget(fd);
	if (__sanitizer_syscall_pre_impl_close)
		__sanitizer_syscall_pre_impl_close(fd);
	syscall(SYS_close, fd);
}

void os_eventfd_raise(int fd)
{
	const uint64_t one = 1;

	if (fd >= 0)
		syscall(SYS_write, fd, &one, sizeof one);
}

void os_eventfd_clear(int fd)
{
	uint64_t count;
	struct iovec room = { &count, sizeof count };

	/* A program may have read it empty. An older kernel cannot be told not to wait then. */
	if (fd >= 0 && syscall(SYS_preadv2, fd, &room, 1, -1L, -1L, RWF_NOWAIT) < 0 &&
	    errno != EAGAIN)
		syscall(SYS_read, fd, &count, sizeof count);
}

void *os_map_once(void *_Atomic *place, size_t size)
{
	if (*place)
		return *place;

	int saved = errno;
	void *none = NULL,
	     *zeroes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (zeroes != MAP_FAILED && !atomic_compare_exchange_strong(place, &none, zeroes))
		munmap(zeroes, size);
	errno = saved;
	return *place;
}
