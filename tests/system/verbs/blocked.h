/* A call that is expected to block, made in a thread of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct blocked_call {
	pthread_t thread;
	int (*function)(void *argument);
	void *argument;
	atomic_int tid;
	atomic_bool has_returned;
	int result, error;
};

/* Returns once the thread sleeps inside the call, and fails the test if the call returns instead.
 */
void start_blocked(struct blocked_call *call, int (*function)(void *), void *argument);
/* Waits for the thread's end. Gives the call's result, or -1 if it was cancelled. */
int finish_blocked(struct blocked_call *call);
/* Signals the thread, with a handler that does not restart calls, until the call returns. */
int interrupt_blocked(struct blocked_call *call);
