/*
 * Importing a context, and its objects, within the process that opened it. A context's `cmd_fd` is
 * an empty file by whose inode any duplicate of it is known. An import is the object itself, so
 * unimporting has nothing to free, and a context closes when each import has been closed too.
 */
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/os.h"
#include "preload/verbs/face.h"

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;
static struct context *open_contexts;

static void lock_list(void)
{
	pthread_mutex_lock(&listing);
}

static void unlock_list(void)
{
	pthread_mutex_unlock(&listing);
}

static void after_fork_in_child(void)
{
	for (struct context *context = open_contexts; context; context = context->next_open) {
		context->inode = 0; /* the file is the parent's */
		inheritance_set_aside(context);
	}
	unlock_list();
}

static void watch_forks(void)
{
	pthread_atfork(lock_list, unlock_list, after_fork_in_child);
}

/* Gives 0 for what is not a file in memory. */
static uint64_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !status.st_nlink
		       ? status.st_ino
		       : 0;
}

int import_offer(struct context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int fd = memfd_create("nohca-context", MFD_CLOEXEC);

	if (fd < 0)
		return -errno;
	context->verbs.context.cmd_fd = fd;
	context->inode = inode_of(fd);
	pthread_once(&once, watch_forks);
	lock_list();
	context->next_open = open_contexts;
	open_contexts = context;
	unlock_list();
	return 0;
}

bool import_withdraw(struct context *context)
{
	struct context **place = &open_contexts;

	lock_list();

	bool last = !context->imports;

	context->imports -= !last;
	while (*place && *place != context)
		place = &(*place)->next_open;
	if (last && *place)
		*place = context->next_open;
	unlock_list();
	if (last)
		os_close(context->verbs.context.cmd_fd);
	return last;
}

EXPORT struct ibv_context *ibv_import_device(int cmd_fd)
{
	uint64_t inode = inode_of(cmd_fd);
	struct context *context;

	lock_list();
	for (context = open_contexts; context; context = context->next_open)
		if (inode && context->inode == inode)
			break;
	if (context)
		context->imports++;
	unlock_list();
	if (!context) {
		verb_result(
			inode ? refusal(-EOPNOTSUPP,
					"only the process that opened a context can import it")
			      : refusal(-EINVAL, "descriptor %d is no context's cmd_fd", cmd_fd));
		return NULL;
	}
	/* The descriptor is ours now, and the context has one. */
	if (cmd_fd != context->verbs.context.cmd_fd)
		os_close(cmd_fd);
	return &context->verbs.context;
}

/* Gives the public structure, or NULL with errno set. */
static void *find(const char *verb, struct ibv_context *verbs, enum handle_kind kind,
		  uint32_t number)
{
	struct context *context = context_of(verbs);
	void *found = NULL;

	adapter_enter(context->adapter);
	list_for_each(handle, &context->object.children, struct handle, in_context.link)
		if (handle->type->kind == kind && handle->in_context.holder->number == number)
			found = (char *)handle - handle->type->offset;
	adapter_leave(context->adapter);
	if (!found)
		verb_result_of(verb, NULL,
			       refusal(-ENOENT, "the context has none with handle %u", number));
	return found;
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	return find(__func__, context, HANDLE_PD, pd_handle);
}

EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	return find(__func__, pd->context, HANDLE_MR, mr_handle);
}

EXPORT struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	return find(__func__, context, HANDLE_DM, dm_handle);
}

EXPORT void ibv_unimport_pd(struct ibv_pd *pd)
{
	(void)pd;
}

EXPORT void ibv_unimport_mr(struct ibv_mr *mr)
{
	(void)mr;
}

EXPORT void ibv_unimport_dm(struct ibv_dm *dm)
{
	(void)dm;
}
