#include "base/lock.h"

#include "base/host.h"

/* A waiter that takes longer to wake has lost its processor. */
#define HANDOVER_NS (500 * BRAID_US)
/* Long enough for a step of a copy. A thread that sleeps instead can take milliseconds to wake. */
#define SPIN_NS (200 * BRAID_US)

void braid_lock_init(struct braid_lock *lock, bool has_concurrent_callers)
{
	bool is_mutex = has_concurrent_callers || !braid_host_can_fence_threads();

	*lock = (struct braid_lock){.is_mutex = is_mutex, .diverted = is_mutex};
	pthread_mutex_init(&lock->mutex, NULL);
}

void braid_lock_destroy(struct braid_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

void braid_lock_become_mutex(struct braid_lock *lock)
{
	BRAID_ASSERT(lock->diverted);
	lock->is_mutex = true;
}

static bool spin_for_mutex(struct braid_lock *lock)
{
	for (uint64_t until_ns = braid_host_now_ns() + SPIN_NS; braid_host_now_ns() < until_ns;) {
		braid_host_yield();
		if (!pthread_mutex_trylock(&lock->mutex))
			return true;
	}
	return false;
}

/* Ends: whoever holds the mutex makes a bounded number of polls, or releases it to sleep. */
static void take_mutex(struct braid_lock *lock)
{
	if (likely(!pthread_mutex_trylock(&lock->mutex)))
		return;
	lock->waiter_count++;
	if (!spin_for_mutex(lock))
		pthread_mutex_lock(&lock->mutex);
	lock->waiter_count--;
	lock->handover_count++;
}

void braid_lock_slowly(struct braid_lock *lock)
{
	take_mutex(lock);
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
	for (take_mutex(lock); !divert(lock); take_mutex(lock))
		braid_host_yield();
}

void braid_unlock(struct braid_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

/* A mutex is not fair: a thread that polls takes it again long before a waiter has woken. */
void braid_unlock_and_give_way(struct braid_lock *lock)
{
	unsigned handover_count = lock->handover_count;
	uint64_t until_ns = braid_lock_is_wanted(lock) ? braid_host_now_ns() + HANDOVER_NS : 0;

	pthread_mutex_unlock(&lock->mutex);
	while (until_ns && lock->handover_count == handover_count && braid_host_now_ns() < until_ns)
		braid_host_yield();
}
