/* Address handles. All carriers on a NIC share one for each remote port. */
#ifndef BRAID_LINK_HANDLES_H
#define BRAID_LINK_HANDLES_H

#include "rail/rail.h"

/* The handles that one carrier holds, which it finds with no lock. All zeroes is an empty set. */
struct BRAID_PRIVATE braid_handles {
	struct braid_map held;
	struct braid_map retry_times; /* of those that could not be made */
};

/* Finds or makes one, which lasts until the set is released. NULL if none can be made now. */
struct ibv_ah *braid_handles_get(struct braid_handles *handles, const struct braid_rail *rail,
				 const struct braid_locator *remote);
/* Leaves the set empty. */
void braid_handles_release(struct braid_handles *handles, struct braid_nic *nic);

#endif
