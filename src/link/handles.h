/* Address handles. All carriers on a NIC share one for each remote port. */
#ifndef BRAID_LINK_HANDLES_H
#define BRAID_LINK_HANDLES_H

#include "base/attention.h"
#include "rail/rail.h"

/* The handles that one carrier holds, which it finds with no lock. All zeroes is an empty set. */
struct BRAID_PRIVATE braid_handles {
	struct braid_map held;
	struct braid_map orders; /* for those that it still lacks, under the same keys */
};

/* Gives the key of the handle to a remote port. False if memory is short. */
bool braid_handles_order(struct braid_handles *handles, const struct braid_rail *rail,
			 const struct braid_locator *remote, uint64_t *key);
/*
 * Gives the handle, which lasts until the set is released. -EAGAIN while it is being made, and
 * -EHOSTUNREACH if none can be made now.
 */
int braid_handles_get(struct braid_handles *handles, uint64_t key,
		      struct braid_attention *attention, struct ibv_ah **ah);
/* Leaves the set empty. */
void braid_handles_release(struct braid_handles *handles, struct braid_nic *nic);

#endif
