/* memory/watch.h. The verbs model reads memory by address, so no registration can go stale. */
#include "memory/watch.h"

#include "tests/sim/core/process.h"

/* Some memory cannot be watched, and now and then something changes. */
bool braid_watch_range(struct iovec range)
{
	(void)range;
	return !sim_one_in(4);
}

bool braid_watch_is_current(const void *address)
{
	(void)address;
	return !sim_one_in(16);
}

bool braid_watch_next_change(uint64_t *cursor, struct braid_change *change)
{
	++*cursor;
	*change = (struct braid_change){0, UINTPTR_MAX};
	return sim_one_in(16);
}
