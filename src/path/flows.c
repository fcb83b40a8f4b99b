/*
 * A switch or a bond keeps each flow to one path, by a hash of its ports. So a pair of rails that
 * carries much bulk data gets several lanes, each a flow with its own window and connection. One
 * that falls behind its siblings is replaced, which draws another path.
 */
#include "path/internal.h"

/* Eight flows miss one of four equal paths about one time in three, and replacing mends that. */
#define FLOWS_PER_PAIR 8
/* These are left for failover and for replacements. */
#define SPARE_LANES 2
#define REVIEW_NS (20 * BRAID_MS)
/* A flow is judged only after it has been busy for so long. */
#define TRIAL_NS (50 * BRAID_MS)
/* Of its fastest sibling's speed. Three flows on a path have two thirds of the speed of two. */
#define SLOW_SHARE 0.7
/* Where all flows share one path, no replacement helps, so reviews grow rare. */
#define REPLACEMENTS_PER_DOUBLING 4
#define REPLACEMENTS_MAX (8 * REPLACEMENTS_PER_DOUBLING)
/*
 * Flows that fell evenly on a few of the paths are all as fast as each other. So the slowest is
 * replaced this often even if it keeps up.
 */
#define BLIND_DRAWS 4

/*
 * Over RDMA, bulk data needs a connection for each flow. On InfiniBand only that tells them apart.
 */
static bool gains_by_flows(const struct braid_paths *paths, struct braid_way way)
{
	if (!paths->is_heavy || !braid_way_suits_bulk(paths, way))
		return false;
	if (braid_lane_connection(paths->primary))
		return braid_promotion_has_room_for_flow(paths);
	return braid_way_is_hashed(paths, way) &&
	       !(braid_way_is_rdma(way) && braid_network_may_connect(paths->network));
}

unsigned braid_flows_lacking(const struct braid_paths *paths, struct braid_way way)
{
	unsigned count = 0, live_count = 0;
	uint32_t rails = 1U << way.rail;

	if (!gains_by_flows(paths, way))
		return 0;
	braid_each_lane (lane, paths) {
		count += braid_lane_is_on_pair(lane, way) && !lane->is_draining;
		live_count += braid_lane_is_live(lane) && !lane->is_draining;
		if (lane->state != BRAID_LANE_VACANT && braid_way_suits_bulk(paths, lane->path.way))
			rails |= 1U << lane->path.way.rail;
	}

	unsigned usable = BRAID_LANE_MAX - SPARE_LANES;
	unsigned quota = braid_min(usable / __builtin_popcount(rails), FLOWS_PER_PAIR);
	return braid_min(quota - braid_min(count, quota), usable - braid_min(live_count, usable));
}

unsigned braid_flows_free(const struct braid_paths *paths, struct braid_way way)
{
	unsigned unused = (1U << BRAID_FLOW_MAX) - 1;

	braid_each_lane (lane, paths)
		if (braid_lane_is_on_pair(lane, way))
			unused &= ~(1U << lane->path.way.flow);
	return unused & ~paths->flows.shunned ? unused & ~paths->flows.shunned : unused;
}

/* Once most have had their turn, all get another. */
void braid_flows_shun(struct braid_paths *paths, unsigned flow)
{
	if (__builtin_popcount(paths->flows.shunned) >= BRAID_FLOW_MAX - FLOWS_PER_PAIR)
		paths->flows.shunned = 0;
	paths->flows.shunned |= 1U << flow;
}

static bool has_stood_trial(const struct braid_lane *lane)
{
	return braid_lane_may_take_bulk(lane) && lane->pace.busy_ns >= TRIAL_NS;
}

/* Its speed over that of its fastest sibling. */
static double share_of(const struct braid_lane *lane)
{
	double speed = braid_lane_bytes_per_ns(lane), best = speed;

	braid_each_lane (other, lane->paths)
		if (braid_lane_is_on_pair(other, lane->path.way) && has_stood_trial(other) &&
		    braid_lane_bytes_per_ns(other) > best)
			best = braid_lane_bytes_per_ns(other);
	return speed / best;
}

static void review(struct braid_paths *paths)
{
	struct braid_flows *flows = &paths->flows;
	struct braid_lane *slowest = NULL;
	double least = flows->blind_draws < BLIND_DRAWS ? 1 : SLOW_SHARE;

	braid_each_lane (lane, paths) {
		if (has_stood_trial(lane) && braid_way_is_hashed(paths, lane->path.way) &&
		    share_of(lane) < least) {
			least = share_of(lane);
			slowest = lane;
		}
	}
	if (slowest) {
		if (least >= SLOW_SHARE)
			flows->blind_draws++;
		else
			flows->replacements += flows->replacements < REPLACEMENTS_MAX;
		slowest->is_draining = true;
		braid_lanes_review(paths);
	} else {
		flows->replacements -= flows->replacements > 0;
	}
	flows->review_at_ns = paths->local->now_ns +
			      (REVIEW_NS << flows->replacements / REPLACEMENTS_PER_DOUBLING);
}

/* Both ends know a lane with a connection by its flow, so that keeps its number. */
static void replace(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;

	lane->is_draining = false;
	lane->pace = (struct braid_pace){0};
	if (lane->rc.state != BRAID_RC_NONE) {
		braid_promotion_replace(lane);
	} else if (braid_lanes_on_pair(paths, lane->path.way) > 1) {
		braid_flows_shun(paths, lane->path.way.flow);
		braid_lane_kill(lane);
	}
	braid_lanes_review(paths);
}

bool braid_flows_tick(struct braid_paths *paths)
{
	bool is_draining = false, has_work = false;

	braid_each_lane (lane, paths) {
		if (lane->is_draining && !braid_lane_has_work(lane))
			replace(lane);
		is_draining |= lane->is_draining;
		has_work |= lane != paths->primary && braid_lane_has_work(lane);
	}
	if (has_work && !is_draining && paths->local->now_ns >= paths->flows.review_at_ns)
		review(paths);
	return is_draining;
}
