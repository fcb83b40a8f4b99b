/*
 * Tells when the pages behind an address may have been replaced, by any thread and any means. One
 * watch serves the whole process. The simulator links its own version of this interface.
 */
#ifndef BRAID_MEMORY_WATCH_H
#define BRAID_MEMORY_WATCH_H

#include <sys/uio.h>

#include "memory/extents.h"

enum braid_watch_state {
	BRAID_WATCH_WORKS,
	BRAID_WATCH_IS_DENIED,	  /* userfaultfd is refused, or the process lacks what it takes */
	BRAID_WATCH_NEEDS_KERNEL, /* that has userfaultfd as of Linux 5.13 */
	BRAID_WATCH_NEEDS_PROTECTION, /* of writes, which each architecture gained in its own time
				       */
};

/* Starts the watch if this is the first call. */
enum braid_watch_state braid_watch_state(void);
/* The whole pages that hold a range. They are watched, and pinned, all or nothing. */
struct braid_extent braid_watch_pages_of(struct iovec range);
/* False if changes to this range could go unseen. */
bool braid_watch_range(struct iovec range);
/*
 * False if any of the range is not watched, or a change somewhere has yet to be listed. It takes
 * one system call for a range within one mapping, and leaves the range's page tables alone.
 */
bool braid_watch_is_current(struct iovec range);
/* The next change since `cursor`, which starts at 0. One that fell behind gets all of memory. */
bool braid_watch_next_change(uint64_t *cursor, struct braid_extent *change);

#endif
