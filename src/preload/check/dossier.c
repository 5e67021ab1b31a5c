/* The list of a process's objects, with their names and origins. */
#include <stdio.h>
#include <stdlib.h>

#include "preload/check/check.h"

struct list dossiers = { &dossiers, &dossiers };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void dossiers_lock(void)
{
	pthread_mutex_lock(&lock);
}

void dossiers_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

/* The parent answers for what a child inherits. */
static void start_afresh(void)
{
	heap_after_fork();
	list_for_each_safe(dossier, &dossiers, struct dossier, in_process) {
		list_remove(&dossier->in_process);
		region_close(dossier);
	}
	dossiers_unlock();
}

void dossiers_watch_forks(void)
{
	pthread_atfork(dossiers_lock, dossiers_unlock, start_afresh);
}

void dossier_open(struct handle *handle)
{
	const struct object *object = handle->events.object;
	struct dossier *dossier = calloc(1, sizeof *dossier);

	if (!dossier)
		return;
	dossier->handle = handle;
	dossier->type = object->type->name;
	snprintf(dossier->subject.name, sizeof dossier->subject.name,
		 object->hexadecimal ? "%s 0x%06x" : "%s %u", dossier->type, object->number);
	trail_take(&dossier->subject.created);
	dossier->is_rdmacms = trail_is_rdmacms(&dossier->subject.created);
	dossiers_lock();
	region_open(dossier);
	list_append(&dossiers, &dossier->in_process);
	handle->dossier = dossier;
	dossiers_unlock();
}

void dossier_close(struct handle *handle)
{
	struct dossier *dossier = handle->dossier;

	if (!dossier)
		return;
	dossiers_lock();
	list_remove(&dossier->in_process);
	region_close(dossier);
	dossiers_unlock();
	free(dossier->fingerprints);
	free(dossier);
}
