/*
 * Spreads streamed frames over a peer's datagram lanes, in runs, so that their delays stay equal.
 */
#include "channel/remote.h"

#define FRAME_RUN_NS (200.0 * BRAID_US)

void braid_spread_note_acks(struct braid_remote *remote)
{
	uint64_t now_ns = braid_host_now_ns();

	braid_each_lane (lane, remote) {
		if (lane->pace.fresh_bytes)
			braid_pace_note_moved(&lane->pace, lane->pace.fresh_bytes, now_ns);
		lane->pace.fresh_bytes = 0;
	}
}

static unsigned frames_per_run(const struct braid_lane *lane)
{
	return braid_min(
		1 + (uint64_t)(braid_lane_bytes_per_ns(lane) * FRAME_RUN_NS / lane->path.route.mtu),
		BRAID_BATCH_MAX);
}

static double frames_delay_ns(const struct braid_lane *lane)
{
	double delay_ns = (double)(lane->congestion.datagram_count + frames_per_run(lane)) *
			  lane->path.route.mtu / braid_lane_bytes_per_ns(lane);

	return braid_lane_is_due_for_trial(lane, lane->congestion.datagram_count, delay_ns)
		       ? 0
		       : delay_ns;
}

/* Frames are delivered in order, so a lane that lagged far behind would hold up the others. */
static struct braid_lane *lane_for_frames(struct braid_remote *remote)
{
	struct braid_lane *quickest = NULL, *chosen = NULL;

	braid_each_lane (lane, remote) {
		if (!braid_lane_may_take_bulk(lane))
			continue;
		if (!quickest || frames_delay_ns(lane) < frames_delay_ns(quickest))
			quickest = lane;
		if (lane->congestion.datagram_count >= lane->congestion.window)
			lane->congestion.was_limited = true;
		else if (!chosen || frames_delay_ns(lane) < frames_delay_ns(chosen))
			chosen = lane;
	}
	return chosen && frames_delay_ns(chosen) <= 2 * frames_delay_ns(quickest) ? chosen : NULL;
}

struct braid_lane *braid_spread_frames(struct braid_remote *remote, unsigned *limit)
{
	const struct braid_frame *frame = remote->out.unsent;
	bool is_bulk = remote->out.lost_count || frame->lent.iov_len; /* resends count too */
	struct braid_lane *lane = is_bulk ? lane_for_frames(remote) : remote->primary;
	unsigned count = 0;

	if (!lane)
		return NULL;
	if (remote->out.lost_count)
		count = remote->out.lost_count;
	else
		for (; frame && (frame->lent.iov_len != 0) == is_bulk && count < *limit;
		     frame = frame->next)
			count++;
	*limit = braid_min(count, is_bulk ? frames_per_run(lane) : *limit);
	/* Small frames show the delay of an ack, not the speed of a lane. */
	if (!lane->congestion.datagram_count && is_bulk)
		lane->pace.since_ns = braid_host_now_ns();
	return lane;
}
