/* memory/watch.h. The verbs model reads memory by address, so no registration can go stale. */
#include "memory/watch.h"

#include "tests/sim/core/process.h"
#include "tests/sim/model/cluster.h"

/* Some memory cannot be watched, and now and then something changes. */
static bool happens(unsigned one_in)
{
	return !sim_self()->host->has_steady_memory && sim_one_in(one_in);
}

bool braid_watch_range(struct iovec range)
{
	(void)range;
	return !happens(4);
}

bool braid_watch_is_current(struct iovec range)
{
	(void)range;
	return !happens(16);
}

bool braid_watch_next_change(uint64_t *cursor, struct braid_change *change)
{
	++*cursor;
	*change = (struct braid_change){0, UINTPTR_MAX};
	return happens(16);
}
