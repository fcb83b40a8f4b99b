/* The life of a lane, and the choice of the primary one. */
#include <stdlib.h>

#include "path/internal.h"

#define DEATHS_MAX 5
/* A lane that has lived this long is not flapping. */
#define STEADY_NS (30 * BRAID_SECOND)

static void enter(struct braid_lane *lane, enum braid_lane_state state)
{
	/* Any lane is made vacant when its place is needed for another pair. */
	static const unsigned may_follow[] = {
		[BRAID_LANE_VACANT] = BRAID_TO(BRAID_LANE_GUESSED) | BRAID_TO(BRAID_LANE_VACANT),
		[BRAID_LANE_GUESSED] = BRAID_TO(BRAID_LANE_PROVEN) | BRAID_TO(BRAID_LANE_VACANT),
		[BRAID_LANE_PROVEN] = BRAID_TO(BRAID_LANE_DOWN) | BRAID_TO(BRAID_LANE_VACANT),
		[BRAID_LANE_DOWN] = BRAID_TO(BRAID_LANE_PROVEN) | BRAID_TO(BRAID_LANE_VACANT),
	};

	BRAID_ASSERT(may_follow[lane->state] & BRAID_TO(state));
	lane->state = state;
	if (!braid_lane_is_live(lane))
		lane->path.route.carrier = NULL;
	BRAID_ASSERT(braid_lane_is_live(lane) == !!lane->path.route.carrier);
}

void braid_lane_init(struct braid_paths *paths, struct braid_lane *lane)
{
	*lane = (struct braid_lane){.path.pair = {BRAID_NO_RAIL, BRAID_NO_RAIL, BRAID_UNUSABLE},
				    .index = paths->lane_count,
				    .paths = paths};
	paths->lanes[paths->lane_count++] = lane;
}

struct braid_lane *braid_lane_find(const struct braid_paths *paths, unsigned rail,
				   unsigned peer_rail)
{
	braid_each_lane (lane, paths)
		if (lane->path.pair.rail == rail && lane->path.pair.peer_rail == peer_rail)
			return lane;
	return NULL;
}

static void explain_udp(struct braid_paths *paths)
{
	bool has_match = braid_pairs_include_rdma(paths);

	braid_each_lane (lane, paths)
		has_match |= braid_lane_is_rdma(lane);
	braid_network_explain_udp(paths->network, paths->record, has_match);
}

/* Among equally near rails, one with a connection wins, since that saves making another. */
static unsigned cost_as_primary(const struct braid_lane *lane)
{
	unsigned cost = braid_pair_cost(lane->paths, lane->path.pair);

	if (!braid_lane_is_live(lane))
		return UINT32_MAX;
	return (2 * cost + !braid_lane_connection(lane)) * BRAID_RAIL_MAX + lane->path.pair.rail;
}

void braid_lanes_review(struct braid_paths *paths)
{
	struct braid_lane *primary = paths->primary;
	unsigned alike_count = 0;

	braid_each_lane (lane, paths)
		if (cost_as_primary(lane) < cost_as_primary(primary))
			primary = lane;
	paths->primary = primary;
	paths->rdma_rails = 0;
	braid_each_lane (lane, paths) {
		paths->rdma_rails |= braid_lane_connection(lane) ? 1U << lane->path.pair.rail : 0;
		alike_count += braid_lane_may_take_bulk(lane);
		lane->pace.fresh_bytes = 0;
	}
	paths->stripes_frames = alike_count > 1 && !braid_lane_connection(primary);
	if (braid_lane_is_live(primary) && !braid_lane_is_rdma(primary) && !paths->is_stopped &&
	    braid_network_should_explain_udp(paths->network))
		explain_udp(paths);
	braid_search_review(paths);
	braid_task_make_ready(&paths->task);
}

static bool is_idle_spare(const struct braid_lane *lane)
{
	return !braid_pairs_are_alike(lane->path.pair, lane->paths->primary->path.pair) &&
	       !lane->congestion.datagram_count && lane->rc.state == BRAID_RC_NONE;
}

/* A lane that is down is kept if possible, since it is probed until it is repaired. */
static struct braid_lane *find_room(struct braid_paths *paths)
{
	struct braid_lane *added;

	braid_each_lane (lane, paths)
		if (lane->state == BRAID_LANE_VACANT)
			return lane;
	if (paths->lane_count < BRAID_LANE_MAX && (added = malloc(sizeof(*added)))) {
		braid_lane_init(paths, added);
		return added;
	}
	braid_each_lane (lane, paths)
		if (!braid_lane_is_live(lane) || is_idle_spare(lane))
			return lane;
	return NULL;
}

struct braid_lane *braid_lane_open(struct braid_paths *paths, struct braid_pair pair)
{
	struct braid_lane *lane = braid_lane_find(paths, pair.rail, pair.peer_rail);
	struct braid_path path;

	if (lane && braid_lane_is_live(lane))
		return lane;
	if (!braid_path_aim(paths, pair, &path))
		return NULL;
	if (!lane && (lane = find_room(paths))) {
		enter(lane, BRAID_LANE_VACANT);
		lane->health = (struct braid_health){0};
	}
	if (!lane)
		return NULL;

	BRAID_ASSERT(lane->rc.state == BRAID_RC_NONE);
	lane->path = path;
	enter(lane, lane->state == BRAID_LANE_DOWN ? BRAID_LANE_PROVEN : BRAID_LANE_GUESSED);
	lane->pace = (struct braid_pace){0};
	lane->rc = (struct braid_promotion){0};
	lane->health.strikes = lane->health.answers = 0;
	lane->health.quiet_since_ns = lane->health.changed_at_ns = paths->local->now_ns;
	braid_lane_restart_congestion(lane);
	if (lane->health.was_death_logged)
		braid_network_report_reach(paths->network, pair.rail, paths->record, true);
	lane->health.was_death_logged = false;
	paths->upcalls->rerouted(paths, lane);
	braid_lanes_review(paths);
	return lane;
}

void braid_lane_prove(struct braid_lane *lane)
{
	if (lane && lane->state == BRAID_LANE_GUESSED)
		enter(lane, BRAID_LANE_PROVEN);
}

void braid_lane_kill(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;
	struct braid_health *health = &lane->health;
	struct braid_pair back = paths->return_path.pair;

	if (!braid_lane_is_live(lane))
		return;
	enter(lane, lane->state == BRAID_LANE_PROVEN ? BRAID_LANE_DOWN : BRAID_LANE_VACANT);
	if (back.rail == lane->path.pair.rail && back.peer_rail == lane->path.pair.peer_rail)
		paths->return_path.route.carrier = NULL;
	if (paths->is_stopped)
		return;

	if (paths->local->now_ns - health->changed_at_ns >= STEADY_NS)
		health->deaths = 0;
	health->deaths += health->deaths < DEATHS_MAX;
	health->changed_at_ns = paths->local->now_ns;
	health->was_primary |= lane == paths->primary;
	braid_promotion_drop(lane);
	paths->upcalls->rerouted(paths, lane);
	braid_lanes_review(paths);
	braid_task_ask_for_ticks(&paths->task);
}
