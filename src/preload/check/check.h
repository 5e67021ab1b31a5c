/*
 * The checker: it watches a program for mistakes, and changes nothing that the program can see.
 *
 * Only the checking build of the library has these files, so without `--check` nothing stands in
 * for munmap(), free() or for librdmacm's functions.
 */
#pragma once

#include "preload/check/say.h"
#include "preload/verbs/face.h"

/* A wait is a finding once it has lasted this long. */
#define CHECK_PATIENCE_NS NS_PER_S

struct stretch {
	uintptr_t start, end;
};

static inline bool stretch_holds(struct stretch outer, struct stretch inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

/* The pages that a card would pin for a region. For any other object `memory` is all zeroes. */
struct pinning {
	struct stretch memory;
	struct stretch gone; /* the first that munmap() has taken */
	uint64_t iova;
	uint32_t key;
	bool is_judged;
	struct list in_stale, in_bucket;
};

/* What is known of one object of the verbs. It outlasts the object for as long as its handle does.
 */
struct dossier {
	struct subject subject;
	struct list in_process;
	struct handle *handle;
	const char *type; /* "QP" */
	bool is_rdmacms;
	_Atomic uint64_t destroy_began_ns; /* or 0 */
	struct trail destroyer;

	struct pinning pinning;
	/* Of a QP or SRQ. */
	_Atomic bool has_had_receives;
	/* Of a QP, inside its adapter. */
	struct fingerprint *fingerprints; /* by place in the send queue */
	uint32_t fetches;		  /* reads and atomics that it has posted */
	uint64_t stalled_since_ns;
	uint32_t stalled_psn;
};

/* dossier.c. The lock is taken last of all, and nothing is allocated or freed under it. */
extern struct list dossiers;
void dossiers_lock(void);
void dossiers_unlock(void);
void dossiers_watch_forks(void);
void dossier_open(struct handle *handle);
void dossier_close(struct handle *handle);

/* NULL if there was no memory for one. */
static inline struct dossier *dossier_of(struct listener *listener)
{
	return container_of(listener, struct handle, listener)->dossier;
}

static inline struct subject *subject_of(struct dossier *dossier)
{
	return dossier ? &dossier->subject : NULL;
}

/* watchdog.c: a thread that looks at what has lasted too long, and at what is mapped. */
void watchdog_start(void);

/* lifetimes.c */
void lifetimes_destroying(struct handle *handle);
void lifetimes_closing(struct context *context);
void lifetimes_look(uint64_t now_ns);
void lifetimes_at_exit(void);

/* refused.c */
void refused_verb(const char *verb, const struct handle *handle, int error_number);

/* regions.c. The first three are called under the dossiers' lock, for any object. */
void region_open(struct dossier *dossier);
void region_close(struct dossier *dossier);
void region_look(struct dossier *dossier);
void region_changed(struct handle *handle);
void regions_look(void);
bool regions_are_mapped(const struct span *memory);
void regions_posted(const struct ibv_sge *sges, int count);
/* The same for entries of which some are not mapped. */
void regions_posted_in_vain(const struct ibv_sge *sges, int count);
void regions_freed(struct stretch block);

/* heap.c */
void heap_start(void);
void heap_after_fork(void);
void heap_add(struct pinning *pinning);
void heap_remove(struct pinning *pinning);

/* monitors.c */
void monitors_start(void);
bool unmapping_is_monitored(void);

/* work.c */
extern const struct observer work_observer;
void work_watch_calls(struct context *context);

/* buffers.c */
void buffers_posted(struct qp *qp, uint32_t place);
void buffers_released(struct qp *qp, uint32_t place);
void buffers_completed(struct qp *qp, uint32_t place);
void buffers_before_poll(struct adapter *adapter); /* outside the adapter */

/* signals.c */
void signals_posted(struct qp *qp, uint32_t place);
void signals_queue_full(struct qp *qp);
void signals_polled(struct face_cq *face, int taken); /* outside the adapter */

/* connections.c */
void connections_watch_forks(void);
void connections_look(uint64_t now_ns);
void connections_at_exit(void);
