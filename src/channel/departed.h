/* The ids of peers whose channels were destroyed, so that a late packet cannot start one anew. */
#ifndef BRAID_CHANNEL_DEPARTED_H
#define BRAID_CHANNEL_DEPARTED_H

#include "base/map.h"

/* All zeroes is an empty one. */
struct BRAID_PRIVATE braid_departed {
	struct braid_map ids;
	uint64_t *recent; /* a ring of those that may be forgotten in their turn */
	size_t recent_count;
};

/* False if memory is short. */
bool braid_departed_add(struct braid_departed *departed, uint64_t id, bool is_gone);
void braid_departed_destroy(struct braid_departed *departed);

static inline bool braid_departed_has(const struct braid_departed *departed, uint64_t id)
{
	return braid_map_get(&departed->ids, id);
}

#endif
