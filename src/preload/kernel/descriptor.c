/*
 * Neither the table's pages nor its open files are ever freed, only reused. So a reader may follow
 * any pointer that it finds, and checks afterwards that it took its reference on the right file.
 */
#include "preload/kernel/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/kernel/char_device.h"

enum { PAGE_SLOTS = 4096, PAGES = 1024 };

struct open_file {
	atomic_uint references;
	atomic_bool vacant;
	struct open_file *next; /* of all there are */
	const struct char_device *device;
	void *state;
	dev_t real_device;
	ino_t real_inode;
};

typedef struct open_file *_Atomic file_slot;

static void *_Atomic pages[PAGES];
static struct open_file *_Atomic all_files;
static atomic_int vacancies;
static _Atomic pid_t owner;

/* A child of vfork shares the table with its parent, but not the descriptors. */
static bool table_is_ours(void)
{
	return getpid() == owner;
}

static void claim_table(void)
{
	owner = getpid();
}

static void follow_forks(void)
{
	claim_table();
	pthread_atfork(NULL, NULL, claim_table);
}

static file_slot *find_slot(int fd)
{
	unsigned number = (unsigned)fd / PAGE_SLOTS;
	file_slot *page = number < PAGES ? pages[number] : NULL;

	return page ? &page[fd % PAGE_SLOTS] : NULL;
}

/* dup may be called from a signal handler. */
static file_slot *make_slot(int fd)
{
	unsigned number = (unsigned)fd / PAGE_SLOTS;

	if (number < PAGES)
		os_map_once(&pages[number], PAGE_SLOTS * sizeof(file_slot));
	return find_slot(fd);
}

static struct open_file *allocate_file(void)
{
	struct open_file *file;

	for (file = all_files; file && vacancies > 0; file = file->next) {
		if (file->vacant && atomic_exchange(&file->vacant, false)) {
			vacancies--;
			return file;
		}
	}
	file = calloc(1, sizeof *file);
	if (!file)
		return NULL;
	file->next = all_files;
	while (!atomic_compare_exchange_weak(&all_files, &file->next, file))
		;
	return file;
}

static void vacate(struct open_file *file)
{
	file->vacant = true;
	vacancies++;
}

void open_file_put(struct open_file *file)
{
	int saved, cancel_state;

	if (!file || --file->references > 0)
		return;
	saved = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	file->device->ops->release(file->state);
	vacate(file);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved;
}

static bool hold_if_alive(struct open_file *file)
{
	unsigned count = file->references;

	while (count && !atomic_compare_exchange_weak(&file->references, &count, count + 1))
		;
	return count;
}

/* All zeroes if `fd` is closed. Not through libc, whose fstat is one of the hooks. */
static struct stat real_status(int fd)
{
	struct stat status = { 0 };
	int saved = errno;

	syscall(SYS_fstat, fd, &status);
	errno = saved;
	return status;
}

/* We do not see every close: fclose and io_uring bypass us, and the number may be in use again. */
static bool is_still_open(const struct open_file *file, int fd)
{
	struct stat status = real_status(fd);

	return status.st_dev == file->real_device && status.st_ino == file->real_inode;
}

struct open_file *descriptor_get(int fd)
{
	file_slot *slot = find_slot(fd);
	struct open_file *file;

	while (slot && (file = *slot) && table_is_ours()) {
		struct open_file *stale = file;

		if (!hold_if_alive(file))
			continue;
		if (*slot == file && is_still_open(file, fd))
			return file;
		if (atomic_compare_exchange_strong(slot, &stale, NULL))
			file->references--; /* not the last: we hold another */
		open_file_put(file);
	}
	return NULL;
}

struct open_file *descriptor_remove(int fd)
{
	file_slot *slot = find_slot(fd);

	return slot && *slot && table_is_ours() ? atomic_exchange(slot, NULL) : NULL;
}

int descriptor_assign(int fd, struct open_file *file)
{
	file_slot *slot;

	if (!file) {
		open_file_put(descriptor_remove(fd));
		return 0;
	}
	slot = make_slot(fd);
	if (!slot) {
		syscall(SYS_close, fd);
		open_file_put(file);
		return -EMFILE;
	}
	open_file_put(atomic_exchange(slot, file));
	return 0;
}

void descriptor_forget_range(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= last && fd < PAGES * PAGE_SLOTS; fd++) {
		if (pages[fd / PAGE_SLOTS])
			open_file_put(descriptor_remove((int)fd));
		else
			fd |= PAGE_SLOTS - 1;
	}
}

int descriptor_open(const struct char_device *device, int flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct open_file *file;
	struct stat status;
	int fd, error;

	pthread_once(&once, follow_forks);
	if (!table_is_ours())
		return -ENODEV;
	file = allocate_file();
	if (!file)
		return -ENOMEM;
	fd = device->ops->open(device, flags, &file->state);
	if (fd < 0) {
		vacate(file);
		return fd;
	}
	status = real_status(fd);
	file->device = device;
	file->real_device = status.st_dev;
	file->real_inode = status.st_ino;
	file->references = 1;
	error = descriptor_assign(fd, file);
	return error ? error : fd;
}

const struct char_device *descriptor_device(int fd)
{
	struct open_file *file = descriptor_get(fd);
	const struct char_device *device = file ? file->device : NULL;

	open_file_put(file);
	return device;
}

static void put_on_unwind(void *file)
{
	open_file_put(file);
}

ssize_t open_file_write(struct open_file *file, int fd, const void *data, size_t size)
{
	ssize_t result;

	pthread_cleanup_push(put_on_unwind, file);
	result = file->device->ops->write(file->state, fd, data, size);
	pthread_cleanup_pop(true);
	return result;
}

ssize_t open_file_read(struct open_file *file, int fd, void *data, size_t room)
{
	ssize_t result;

	pthread_cleanup_push(put_on_unwind, file);
	result = file->device->ops->read(file->state, fd, data, room);
	pthread_cleanup_pop(true);
	return result;
}

int open_file_ioctl(struct open_file *file, unsigned long request, void *argument)
{
	int result = file->device->ops->ioctl(file->state, request, argument);

	open_file_put(file);
	return result;
}

const struct char_device_ops *open_file_ops(const struct open_file *file)
{
	return file->device->ops;
}
