/*
 * Remembers peers after their channels. A new channel would start the sequence again, and take an
 * old frame for a new one. A peer that is gone is remembered while its packets could still be under
 * way; one that we only gave up on may come back at any time, and is never forgotten.
 */
#include "channel/departed.h"

#include <stdlib.h>

#define RECENT_MAX 1024

bool braid_departed_add(struct braid_departed *departed, uint64_t id, bool is_gone)
{
	if (braid_map_get(&departed->ids, id))
		return true;
	if (!departed->recent)
		departed->recent = calloc(RECENT_MAX, sizeof(*departed->recent));
	if (!departed->recent || braid_map_put(&departed->ids, id, departed))
		return false;
	if (is_gone) {
		uint64_t *slot = &departed->recent[departed->recent_count++ % RECENT_MAX];

		braid_map_remove(&departed->ids, *slot);
		*slot = id;
	}
	return true;
}

void braid_departed_destroy(struct braid_departed *departed)
{
	braid_map_destroy(&departed->ids);
	free(departed->recent);
}
