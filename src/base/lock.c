#include "base/lock.h"

#include <sched.h>

#include "base/os.h"

enum { SPINS = 100, YIELDS = 4 };

static bool try_acquire(struct lock *lock)
{
	return !atomic_load_explicit(&lock->taken, memory_order_relaxed) &&
	       !atomic_exchange_explicit(&lock->taken, 1, memory_order_acquire);
}

static bool spin(struct lock *lock)
{
	for (int i = 0; i < SPINS; i++) {
		if (try_acquire(lock))
			return true;
		os_cpu_relax();
	}
	return false;
}

void lock_acquire_contended(struct lock *lock)
{
	/* Those that sleep came first. They get a chance to wake, but cannot hold us up for long.
	 */
	for (int i = 0; i < YIELDS && atomic_load(&lock->waiters); i++)
		sched_yield();
	if (spin(lock))
		return;

	atomic_fetch_add(&lock->waiters, 1);
	while (!spin(lock))
		futex_nap(&lock->taken, 1, NS_PER_MS);
	atomic_fetch_sub(&lock->waiters, 1);
}

bool lock_acquire_within(struct lock *lock, uint64_t patience_ns)
{
	uint64_t deadline = os_now_ns() + patience_ns;

	while (!spin(lock)) {
		if (os_now_ns() > deadline)
			return false;
		sched_yield();
	}
	return true;
}
