/* Decides what memory a peer is to reach, and lists its keys. */
#include "bulk/bulk.h"

#include "gpu/staging.h"

static const struct braid_rail *lowest_rail(const struct braid_bulk *bulk, unsigned rails)
{
	return &bulk->common->rails->rails[__builtin_ctz(rails)];
}

/* Frames would cost such a buffer a copy by the GPU, which takes longer than a round trip. */
static BRAID_SLOW bool can_reach_on_gpu(const struct braid_bulk *bulk,
					const struct braid_buffer *direct)
{
	return direct && braid_gpus_nearest_nics(direct->gpus, braid_direct_allocation(direct),
						 braid_bulk_nics(bulk));
}

bool braid_bulk_favours_reading(const struct braid_bulk *bulk, const struct braid_buffer *buffer)
{
	unsigned rails = braid_paths_rdma_rails(bulk->paths);

	if (!rails || buffer->length <= BRAID_CROSSOVER_MIN)
		return false;
	if (unlikely(braid_buffer_is_packed(buffer)))
		return can_reach_on_gpu(bulk, braid_buffer_direct(buffer));

	const struct braid_rc *rc = braid_network_rc_on(braid_paths_network(bulk->paths),
							lowest_rail(bulk, rails)->nic->index);
	enum braid_registering registering =
		buffer->descriptor ? BRAID_BY_DESCRIPTOR
		: braid_cache_would_keep(bulk->common->pinner->cache, buffer->length)
			? BRAID_FROM_CACHE
			: BRAID_EACH_TIME;
	return braid_reading_wins(&rc->crossover, buffer->length, registering,
				  braid_lane_round_trip_ns(braid_paths_primary(bulk->paths)));
}

unsigned braid_bulk_nics(const struct braid_bulk *bulk)
{
	unsigned nics = 0;

	for (unsigned rails = braid_paths_rdma_rails(bulk->paths); rails; rails &= rails - 1)
		nics |= 1U << lowest_rail(bulk, rails)->nic->index;
	return nics;
}

/* A rail counts only if every span can be registered on it. */
bool braid_bulk_expose(struct braid_bulk *bulk, struct braid_pinning *pinning,
		       struct braid_exposure *exposure)
{
	for (unsigned rails = braid_paths_rdma_rails(bulk->paths);
	     rails && exposure->rail_count < BRAID_STRIPE_MAX; rails &= rails - 1) {
		const struct braid_rail *rail = lowest_rail(bulk, rails);
		struct braid_rail_keys *keys = &exposure->rails[exposure->rail_count];
		const struct ibv_mr *registration;
		unsigned span = 0;
		size_t offset = 0;

		*keys = (struct braid_rail_keys){.rail = rail->locator.rail};
		while (span < exposure->span_count &&
		       (registration = braid_pinning_on(pinning, offset, rail->nic))) {
			keys->keys[span] = registration->rkey;
			offset += exposure->spans[span++].length;
		}
		exposure->rail_count += span == exposure->span_count;
	}
	return exposure->rail_count;
}
