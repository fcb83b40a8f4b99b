/*
 * The lock between an application and braid's progress thread.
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

struct braid_lock {
	atomic_bool inside;   /* the application holds the lock, without the mutex */
	atomic_bool diverted; /* the application must go through the mutex */
	bool is_mutex;
	pthread_mutex_t mutex;
};

void braid_lock_init(struct braid_lock *lock, bool has_concurrent_callers);
void braid_lock_destroy(struct braid_lock *lock);
void braid_lock_through_mutex(struct braid_lock *lock);

BRAID_INLINE void braid_lock(struct braid_lock *lock)
{
	atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(atomic_load_explicit(&lock->diverted, memory_order_relaxed)))
		braid_lock_through_mutex(lock);
	atomic_signal_fence(memory_order_seq_cst);
}

BRAID_INLINE void braid_unlock(struct braid_lock *lock)
{
	/* Pairs with the acquire in braid_lock_try_for_control. */
	atomic_store_explicit(&lock->inside, false, memory_order_release);
	if (unlikely(lock->is_mutex))
		pthread_mutex_unlock(&lock->mutex);
}

bool braid_lock_try_for_control(struct braid_lock *lock);
/* For control calls, which any thread may make at any time. braid_unlock_control releases it. */
void braid_lock_for_control(struct braid_lock *lock);
void braid_unlock_control(struct braid_lock *lock);

#endif
