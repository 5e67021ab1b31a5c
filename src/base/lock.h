/*
 * A lock for threads that poll. Taking it is one atomic instruction and releasing it none, and a
 * thread that takes it in a loop does not starve the others. All zeroes is unlocked.
 */
#pragma once

#include "base/futex.h"

struct lock {
	_Atomic uint32_t taken;
	_Atomic uint32_t waiters;
};

void lock_acquire_contended(struct lock *lock);
MUST_USE bool lock_acquire_within(struct lock *lock, uint64_t patience_ns);

static inline void lock_acquire(struct lock *lock)
{
	if (unlikely(atomic_load_explicit(&lock->waiters, memory_order_relaxed) ||
		     atomic_exchange_explicit(&lock->taken, 1, memory_order_acquire)))
		lock_acquire_contended(lock);
}

/* With no fence here a waiter can be missed, which is why waiters only nap. */
static inline void lock_release(struct lock *lock)
{
	atomic_store_explicit(&lock->taken, 0, memory_order_release);
	if (unlikely(atomic_load_explicit(&lock->waiters, memory_order_relaxed)))
		futex_wake(&lock->taken, 1, FUTEX_EVERYONE);
}
