#include "base/lock.h"

#include "base/host.h"

void braid_lock_init(struct braid_lock *lock, bool has_concurrent_callers)
{
	lock->is_mutex = has_concurrent_callers || !braid_host_can_fence_threads();
	atomic_init(&lock->inside, false);
	atomic_init(&lock->diverted, lock->is_mutex);
	pthread_mutex_init(&lock->mutex, NULL);
}

void braid_lock_destroy(struct braid_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

__attribute__((noinline)) void braid_lock_through_mutex(struct braid_lock *lock)
{
	/*
	 * Ends: whoever holds the mutex makes a bounded number of polls, or releases it to sleep.
	 */
	pthread_mutex_lock(&lock->mutex);
	if (lock->is_mutex)
		return;
	atomic_store_explicit(&lock->diverted, false, memory_order_relaxed);
	pthread_mutex_unlock(&lock->mutex);
}

/* Entered with the mutex held, and releases it on failure. */
static bool divert(struct braid_lock *lock)
{
	if (lock->is_mutex)
		return true;
	/*
	 * `diverted` stays set until the application returns, so a long computation costs one
	 * barrier.
	 */
	if (!atomic_exchange_explicit(&lock->diverted, true, memory_order_relaxed))
		braid_host_fence_threads();
	if (!atomic_load_explicit(&lock->inside, memory_order_acquire))
		return true;
	pthread_mutex_unlock(&lock->mutex);
	return false;
}

bool braid_lock_try_for_control(struct braid_lock *lock)
{
	return !pthread_mutex_trylock(&lock->mutex) && divert(lock);
}

void braid_lock_for_control(struct braid_lock *lock)
{
	/* Ends: no data call blocks, so the application is soon between two of them. */
	for (pthread_mutex_lock(&lock->mutex); !divert(lock); pthread_mutex_lock(&lock->mutex))
		braid_host_yield();
}

void braid_unlock_control(struct braid_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}
