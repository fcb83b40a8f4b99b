/*
 * The lock of a worker.
 *
 * An application that serialises its own calls pays two plain stores and a load. That is Dekker's
 * protocol with the barrier moved to the rare side: the progress thread raises `diverted`, forces a
 * barrier on every thread, and only then reads `inside`. Where calls are concurrent, or the host
 * has no such barrier, the lock is an ordinary mutex.
 */
#ifndef BRAID_BASE_LOCK_H
#define BRAID_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/common.h"

struct BRAID_PRIVATE braid_lock {
	atomic_bool inside;   /* the application holds the lock, without the mutex */
	atomic_bool diverted; /* the application must go through the mutex */
	bool is_mutex;
	atomic_uint waiter_count;
	atomic_uint handover_count; /* how often a thread that had to wait has got the mutex */
	pthread_mutex_t mutex;
};

void braid_lock_init(struct braid_lock *lock, bool has_concurrent_callers);
void braid_lock_destroy(struct braid_lock *lock);
/* Call it with the lock for control. */
void braid_lock_become_mutex(struct braid_lock *lock);

/* For the application's data calls. After false, braid_lock_slowly must follow. */
BRAID_INLINE bool braid_lock_quickly(struct braid_lock *lock)
{
	atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);

	bool is_diverted = atomic_load_explicit(&lock->diverted, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	return likely(!is_diverted);
}

void braid_lock_slowly(struct braid_lock *lock);

/* False if the lock is a mutex, which braid_unlock must release. */
BRAID_INLINE bool braid_unlock_quickly(struct braid_lock *lock)
{
	if (unlikely(lock->is_mutex))
		return false;
	/* Pairs with the acquire in braid_lock_try_for_control. */
	atomic_store_explicit(&lock->inside, false, memory_order_release);
	return true;
}

bool braid_lock_try_for_control(struct braid_lock *lock);
/* For control calls, which any thread may make at any time. braid_unlock releases it. */
void braid_lock_for_control(struct braid_lock *lock);
void braid_unlock(struct braid_lock *lock);
/* The same, but a thread that waits gets it before this one can again. */
void braid_unlock_and_give_way(struct braid_lock *lock);

static inline bool braid_lock_is_wanted(const struct braid_lock *lock)
{
	return atomic_load_explicit(&lock->waiter_count, memory_order_relaxed);
}

#endif
