/* Registers memory that a peer is to reach, and lists its keys. */
#include "bulk/bulk.h"

/* Adds the keys of each rail on which every span can be registered. Each span has one entry. */
static bool add_keys(const struct braid_bulk *bulk, struct braid_cache_entry **entries,
		     struct braid_exposure *exposure)
{
	for (unsigned rails = braid_paths_rdma_rails(bulk->paths); rails; rails &= rails - 1) {
		const struct braid_rail *rail = &bulk->common->rails->rails[__builtin_ctz(rails)];
		struct braid_rail_keys *keys = &exposure->rails[exposure->rail_count];
		const struct ibv_mr *registration;
		unsigned span = 0;

		BRAID_ASSERT(exposure->rail_count < BRAID_LANE_MAX);
		*keys = (struct braid_rail_keys){.rail = rail->locator.rail};
		while (span < exposure->span_count &&
		       (registration = braid_cache_entry_on(entries[span], rail->nic)))
			keys->keys[span++] = registration->rkey;
		exposure->rail_count += span == exposure->span_count;
	}
	return exposure->rail_count;
}

struct braid_pinning *braid_bulk_expose(struct braid_bulk *bulk, const struct braid_buffer *buffer,
					struct braid_exposure *exposure)
{
	struct braid_pinning *pinning =
		braid_pin(bulk->common->cache, buffer, buffer->length, IBV_ACCESS_REMOTE_READ);

	if (pinning && add_keys(bulk, pinning->entries, exposure))
		return pinning;
	braid_unpin(pinning);
	return NULL;
}

bool braid_bulk_expose_mr(struct braid_bulk *bulk, struct braid_cache_entry *entry,
			  struct braid_exposure *exposure)
{
	return add_keys(bulk, &entry, exposure);
}
