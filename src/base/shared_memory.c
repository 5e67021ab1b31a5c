#include "base/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"

/*
 * The limit on the size of files counts for this memory too, and going past it raises SIGXFSZ. A
 * soft limit is lifted for the moment.
 */
static int set_size(int fd, size_t size)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur >= size)
		return ftruncate(fd, (off_t)size);
	if (limit.rlim_max < size) {
		errno = EFBIG;
		return -1;
	}
	if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) < 0)
		return -1;

	int result = ftruncate(fd, (off_t)size);

	setrlimit(RLIMIT_FSIZE, &limit);
	return result;
}

int shared_memory_create(const char *name, size_t size)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	if (set_size(fd, size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
		return fd;

	int error = -errno;

	os_close(fd);
	return error;
}

void *shared_memory_map(int fd, size_t size, bool writable)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    (size_t)status.st_size != size)
		return NULL;

	void *mapping =
		mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);

	return mapping == MAP_FAILED ? NULL : mapping;
}

int shared_memory_publish(const char *name, size_t size, void **mapping)
{
	int fd = shared_memory_create(name, size);

	if (fd < 0)
		return fd;
	*mapping = shared_memory_map(fd, size, true);
	if (!*mapping) {
		os_close(fd);
		return -ENOMEM;
	}
	/* Before Linux 5.1 this fails, and readers are merely trusted to map it read-only. */
	fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
	return fd;
}

void shared_memory_unmap(const void *mapping, size_t size)
{
	if (mapping)
		munmap((void *)mapping, size);
}

void shared_memory_disown(const void *mapping, size_t size)
{
	if (mmap((void *)mapping, size, PROT_READ | PROT_WRITE,
		 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
		mprotect((void *)mapping, size, PROT_NONE);
}
