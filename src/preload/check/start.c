/* Installs the checker as the library is loaded, and has its last word as the process exits. */
#include "preload/check/check.h"

static void opened(struct context *context)
{
	context->adapter->hca.observer = &work_observer;
	work_watch_calls(context);
	watchdog_start();
}

static const struct checker hooks = {
	.opened = opened,
	.closing = lifetimes_closing,
	.destroying = lifetimes_destroying,
	.created = dossier_open,
	.reregistered = region_changed,
	.freed = dossier_close,
	.refused = refused_verb,
};

__attribute__((constructor)) static void start_checking(void)
{
	int programs_errno = errno;
	struct trail first;

	if (!say_start())
		return;
	trail_take(&first);
	refusals_want();
	monitors_start();
	heap_start();
	dossiers_watch_forks();
	connections_watch_forks();
	checker = &hooks;
	errno = programs_errno;
}

__attribute__((destructor)) static void finish_checking(void)
{
	if (!checker)
		return;
	regions_look();
	connections_at_exit();
	lifetimes_at_exit();
}
