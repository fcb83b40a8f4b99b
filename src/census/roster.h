/*
 * The endpoints of a job, in an order on which all of them agree. Each has a *key*: under PMIx its
 * rank, scrambled, and otherwise its id. Either way the ranks of one host lie far apart, so a dead
 * host takes no whole branch of a census with it.
 */
#ifndef BRAID_CENSUS_ROSTER_H
#define BRAID_CENSUS_ROSTER_H

#include "base/bindings.h"
#include "channel/hub.h"

struct braid_member {
	uint64_t key;
	uint32_t rank;		      /* under PMIx */
	struct braid_address address; /* without */
};

struct braid_roster {
	struct braid_member *members; /* by key; for free() */
	size_t count, capacity;
	uint64_t first_key, last_key, own_key;
};

/* All in that range but the hub itself. Some may be missing if memory is short. */
struct braid_roster braid_roster_list(struct braid_hub *hub, const struct braid_bindings *bound,
				      uint64_t first_key, uint64_t last_key);
/* The most that the hub knows of it. */
struct braid_record braid_member_record(const struct braid_hub *hub,
					const struct braid_member *member);

#endif
