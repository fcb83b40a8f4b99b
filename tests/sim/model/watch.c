/* memory/watch.h. The verbs model reads memory by address, so no registration can go stale. */
#include "memory/watch.h"

#include "tests/sim/core/process.h"
#include "tests/sim/model/cluster.h"

/* Some memory cannot be watched, and now and then something changes. */
static bool happens(unsigned one_in)
{
	return !sim_self()->host->has_steady_memory && sim_one_in(one_in);
}

/* Where malloc puts a buffer must not change a run, and the model checks bounds to the byte. */
struct braid_extent braid_watch_pages_of(struct iovec range)
{
	return (struct braid_extent){(uintptr_t)range.iov_base,
				     (uintptr_t)range.iov_base + range.iov_len};
}

enum braid_watch_state braid_watch_state(void)
{
	return sim_self()->host->lacks_watch ? BRAID_WATCH_IS_DENIED : BRAID_WATCH_WORKS;
}

bool braid_watch_range(struct iovec range)
{
	(void)range;
	return !sim_self()->host->lacks_watch && !happens(4);
}

bool braid_watch_is_current(struct iovec range)
{
	(void)range;
	return !happens(16);
}

bool braid_watch_next_change(uint64_t *cursor, struct braid_extent *change)
{
	++*cursor;
	*change = (struct braid_extent){0, UINTPTR_MAX};
	return happens(16);
}
