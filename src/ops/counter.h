/* Counts operations that have succeeded and that have failed. */
#ifndef BRAID_OPS_COUNTER_H
#define BRAID_OPS_COUNTER_H

#include "base/waiter.h"

/* The flags that name what a counter counts. They are neighbouring bits. */
#define BRAID_COUNTED (FI_READ | FI_WRITE | FI_RECV | FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define BRAID_COUNTED_KINDS 6

_Static_assert(BRAID_COUNTED == ((1 << BRAID_COUNTED_KINDS) - 1) * FI_READ, "neighbouring bits");

struct braid_counter {
	uint64_t successes, failures;
	struct braid_waiter waiter;
};

/* `flags` holds exactly one of BRAID_COUNTED. */
BRAID_INLINE unsigned braid_counted_kind(uint64_t flags)
{
	return __builtin_ctzll((flags & BRAID_COUNTED) / FI_READ);
}

/* Accepts NULL. */
BRAID_INLINE void braid_count(struct braid_counter *counter, int error)
{
	if (likely(!counter))
		return;
	++*(error ? &counter->failures : &counter->successes);
	braid_waiter_note_change(&counter->waiter);
}

#endif
