/*
 * Standing in for libc's functions.
 *
 * Every program of a run calls these, RDMA or not, so a hook that has nothing to do makes one cheap
 * test and passes the call on, with errno untouched. It passes it to the next library, which need
 * not be libc: the user may have preloaded others.
 */
#pragma once

#include <errno.h>
#include <stdatomic.h>

#include "base/util.h"

/* The next definition of `name`, or NULL, which it also leaves in `slot`. */
void *hook_resolve(void *_Atomic *slot, const char *name);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists

/*
 * Begins the definition of the exported function `name`. In C it is called hook_NAME, which keeps
 * it clear of the headers' declarations, renamings and fortified wrappers.
 */
#define EXPORT_AS(type, name, parameters)                                                          \
	EXPORT type hook_##name parameters __asm__(#name);                                         \
	type hook_##name parameters

/*
 * The same, with NEXT(name) for the function that it hides. That is looked up at load, since dlsym
 * is not safe in a signal handler, or on first use by a library that is set up before ours.
 */
#define HOOK(type, name, parameters)                                                               \
	typedef type name##_function parameters;                                                   \
	static void *_Atomic name##_slot;                                                          \
	__attribute__((constructor)) static void name##_resolve(void)                              \
	{                                                                                          \
		hook_resolve(&name##_slot, #name);                                                 \
	}                                                                                          \
	EXPORT_AS(type, name, parameters)

#define NEXT(name) ((name##_function *)hook_next(&name##_slot, #name))

// NOLINTEND(bugprone-macro-parentheses)

static inline void *hook_next(void *_Atomic *slot, const char *name)
{
	void *next = atomic_load_explicit(slot, memory_order_relaxed);

	return likely(next) ? next : hook_resolve(slot, name);
}

/* Turns one of our results into one of libc's. */
static inline long hook_result(long result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}
