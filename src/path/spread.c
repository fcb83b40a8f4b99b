/*
 * Spreads streamed frames over a peer's datagram lanes, in runs, so that their delays stay equal.
 */
#include "path/internal.h"

#define RUN_NS (200.0 * BRAID_US)

uint32_t braid_paths_striped_mtu(const struct braid_paths *paths)
{
	uint32_t mtu = BRAID_PACKET_MAX;

	braid_each_lane (lane, paths)
		if (braid_lane_may_take_bulk(lane))
			mtu = braid_min(mtu, lane->path.route.mtu);
	return mtu;
}

__attribute__((noinline)) void braid_paths_note_acks(struct braid_paths *paths)
{
	braid_each_lane (lane, paths) {
		if (lane->pace.fresh_bytes)
			braid_lane_note_moved(lane, lane->pace.fresh_bytes);
		lane->pace.fresh_bytes = 0;
	}
}

/* Frames are delivered in order, so a lane that lagged far behind would hold up the others. */
static struct braid_bid bid_for_run(struct braid_lane *lane)
{
	size_t mtu = lane->path.route.mtu, load = lane->congestion.datagram_count * mtu;
	size_t count = 1 + (size_t)(braid_lane_bytes_per_ns(lane) * RUN_NS / (double)mtu);
	size_t size = braid_min(count, BRAID_BATCH_MAX) * mtu;

	if (!braid_lane_room(lane))
		braid_lane_note_window_full(lane);
	return (struct braid_bid){lane, load, braid_lane_room(lane) ? size : 0, 2 * (load + size)};
}

struct braid_lane *braid_paths_lane_for_frames(struct braid_paths *paths, unsigned *count)
{
	struct braid_bid bids[BRAID_LANE_MAX];
	unsigned bid_count = 0;

	braid_each_lane (lane, paths)
		if (braid_lane_may_take_bulk(lane))
			bids[bid_count++] = bid_for_run(lane);

	const struct braid_bid *chosen = braid_pick_lane(bids, bid_count);
	if (!chosen)
		return NULL;
	if (!chosen->load)
		braid_lane_start_timing(chosen->lane);
	*count = chosen->size / chosen->lane->path.route.mtu;
	return chosen->lane;
}
