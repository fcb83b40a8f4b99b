/*
 * A seat is an object's place at a worker of the core. Each queue, counter and endpoint starts with
 * a worker of its own, and binding two objects merges theirs. So threads share a lock only where
 * their objects are connected. Under FI_THREAD_DOMAIN there is one worker, whose lock is nearly
 * free until a second endpoint opens.
 */
#ifndef BRAID_FABRIC_SEAT_H
#define BRAID_FABRIC_SEAT_H

#include "core/core.h"

struct braid_seat {
	struct braid_worker *_Atomic worker; /* as of the last call */
	struct braid_worker *held;	     /* the first, which holds each later one */
	const struct braid_context *context;
};

struct braid_worker *braid_seat_enter_slowly(struct braid_seat *seat);
/* The same, but in a child of fork it gives NULL and takes no lock. */
struct braid_worker *braid_seat_try_slowly(struct braid_seat *seat);

BRAID_INLINE struct braid_worker *braid_seat_worker(const struct braid_seat *seat)
{
	return atomic_load_explicit(&seat->worker, memory_order_acquire);
}

BRAID_INLINE struct braid_worker *braid_seat_enter(struct braid_seat *seat)
{
	struct braid_worker *worker = braid_seat_worker(seat);

	return braid_enter_quickly(worker) ? worker : braid_seat_enter_slowly(seat);
}

/* For a call that starts an operation. False in a child of fork. */
BRAID_INLINE bool braid_seat_enter_to_post(struct braid_seat *seat, struct braid_worker **worker)
{
	*worker = braid_seat_worker(seat);
	return braid_enter_quickly(*worker) || (*worker = braid_seat_try_slowly(seat));
}

static inline struct braid_worker *braid_seat_enter_for_control(const struct braid_seat *seat)
{
	return braid_enter_for_control(braid_seat_worker(seat));
}

static inline void braid_seat_join(const struct braid_seat *seat, const struct braid_seat *other)
{
	braid_worker_merge(seat->held, other->held);
}

#endif
