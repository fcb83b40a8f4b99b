/*
 * Wakes those who sleep until a queue or a counter changes: threads inside a blocking call, and an
 * application that polls a descriptor. The lock of that queue or counter guards its waiter.
 */
#ifndef BRAID_BASE_WAITER_H
#define BRAID_BASE_WAITER_H

#include <stdatomic.h>

#include "base/common.h"

struct braid_waiter {
	bool is_armed; /* the next change must wake someone */
	bool file_is_armed;
	unsigned sleeper_count;
	atomic_uint wakings;
	int file;		  /* an eventfd, or -1 until one is asked for */
	atomic_uint *armed_count; /* shared by waiters; may be NULL */
};

BRAID_EXPORT void braid_waiter_init(struct braid_waiter *waiter);
/* From now on it is counted there, and no longer where it was. */
BRAID_EXPORT void braid_waiter_move(struct braid_waiter *waiter, atomic_uint *armed_count);
BRAID_EXPORT void braid_waiter_destroy(struct braid_waiter *waiter);

/* Enter with the lock, sleep without it, and leave with it. A sleep may end for no reason. */
BRAID_EXPORT unsigned braid_waiter_enter(struct braid_waiter *waiter);
BRAID_EXPORT void braid_waiter_sleep(struct braid_waiter *waiter, unsigned entered,
				     uint64_t limit_ns);
BRAID_EXPORT void braid_waiter_leave(struct braid_waiter *waiter);

/* The descriptor, or an error. */
BRAID_EXPORT int braid_waiter_file(struct braid_waiter *waiter);
/* Makes the descriptor unreadable until the next change. */
BRAID_EXPORT int braid_waiter_arm_file(struct braid_waiter *waiter);

BRAID_EXPORT void braid_waiter_wake_all(struct braid_waiter *waiter);

BRAID_INLINE void braid_waiter_note_change(struct braid_waiter *waiter)
{
	if (unlikely(waiter->is_armed))
		braid_waiter_wake_all(waiter);
}

#endif
