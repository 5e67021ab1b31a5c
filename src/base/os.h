/* The clock, entropy, memory, threads and eventfds. Protocol cores never include this. */
#pragma once

#include <pthread.h>
#include <time.h>

#include "base/util.h"

/* CLOCK_MONOTONIC. */
uint64_t os_now_ns(void);

static inline struct timespec os_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

/* A seed that nobody can predict. */
uint64_t os_random(void);

/*
 * Gives `*place`, after mapping zeroes for it if it is NULL; or NULL without memory. It keeps errno
 * and takes no lock, so a signal handler may call it.
 */
void *os_map_once(void *_Atomic *place, size_t size);

/* Starts a thread with every signal blocked, so that the program's signals never land on it. */
MUST_USE int os_start_thread(pthread_t *thread, const char *name, void *(*run)(void *argument),
			     void *argument);

/* Called on the main thread as it ends. From then on such threads keep no process alive. */
void os_main_thread_ends(void);

/* Called in a forked child, which has none of them. */
void os_forget_threads(void);

/*
 * These are not cancellation points, so they may be called with a lock held. They do nothing to a
 * negative descriptor.
 */
void os_close(int fd);
void os_eventfd_raise(int fd);
void os_eventfd_clear(int fd);

static inline void os_cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}
