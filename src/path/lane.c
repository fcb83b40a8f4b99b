/* The life of a lane, and the choice of the primary one. */
#include <stdlib.h>

#include "path/internal.h"

#define DEATHS_MAX 5
/* A lane that has lived this long is not flapping. */
#define STEADY_NS (30 * BRAID_SECOND)

static void enter(struct braid_lane *lane, enum braid_lane_state state)
{
	/* Any lane is made vacant when its place is needed for another way. */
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
	*lane = (struct braid_lane){
		.path.way = BRAID_NO_WAY, .index = paths->lane_count, .paths = paths};
	paths->lanes[paths->lane_count++] = lane;
}

struct braid_lane *braid_lane_find(const struct braid_paths *paths, struct braid_way way)
{
	struct braid_lane *dead = NULL;

	braid_each_lane (lane, paths) {
		if (!braid_ways_share_pair(lane->path.way, way))
			continue;
		if (braid_lane_is_live(lane) && lane->path.way.flow == way.flow)
			return lane;
		if (!braid_lane_is_live(lane) && (!dead || lane->state == BRAID_LANE_DOWN))
			dead = lane;
	}
	return dead;
}

bool braid_lane_is_on_pair(const struct braid_lane *lane, struct braid_way way)
{
	return braid_lane_is_live(lane) && braid_ways_share_pair(lane->path.way, way);
}

unsigned braid_lanes_on_pair(const struct braid_paths *paths, struct braid_way way)
{
	unsigned count = 0;

	braid_each_lane (lane, paths)
		count += braid_lane_is_on_pair(lane, way);
	return count;
}

/* Something must carry it, even if the primary lane is all that is left. */
bool braid_lane_may_take_bulk(const struct braid_lane *lane)
{
	if (lane == lane->paths->primary)
		return braid_lane_is_live(lane);
	return braid_lane_is_trusted(lane) && !lane->is_draining &&
	       braid_way_suits_bulk(lane->paths, lane->path.way);
}

static void explain_udp(struct braid_paths *paths)
{
	bool has_match = braid_ways_include_rdma(paths);

	braid_each_lane (lane, paths)
		has_match |= braid_lane_is_rdma(lane);
	braid_network_explain_udp(paths->network, paths->record, has_match);
}

uint32_t braid_lane_cost(const struct braid_lane *lane)
{
	return braid_way_cost(lane->paths, lane->path.way, lane->form.is_sluggish);
}

/* Among equally good rails, one with a connection wins, since that saves making another. */
static uint64_t cost_as_primary(const struct braid_lane *lane)
{
	uint64_t cost = (uint64_t)lane->health.is_suspect << 32 | braid_lane_cost(lane);

	if (!braid_lane_is_live(lane))
		return UINT64_MAX - (lane->state == BRAID_LANE_DOWN);
	return (cost << 2 | lane->is_draining << 1 | !braid_lane_connection(lane)) *
		       BRAID_RAIL_MAX +
	       lane->path.way.rail;
}

static bool finds_sibling(const struct braid_lane *lane)
{
	braid_each_lane (other, lane->paths)
		if (other != lane && braid_lane_connection(other) &&
		    braid_ways_share_pair(other->path.way, lane->path.way))
			return true;
	return false;
}

void braid_lanes_review(struct braid_paths *paths)
{
	struct braid_lane *primary = paths->primary;
	unsigned bulk_count = 0;

	braid_each_lane (lane, paths)
		if (cost_as_primary(lane) < cost_as_primary(primary))
			primary = lane;
	paths->primary = primary;
	paths->rdma_rails = 0;
	braid_each_lane (lane, paths) {
		if (braid_lane_connection(lane) && braid_way_suits_bulk(paths, lane->path.way))
			paths->rdma_rails |= 1U << lane->path.way.rail;
		bulk_count += braid_lane_may_take_bulk(lane);
		lane->has_sibling = finds_sibling(lane);
		lane->pace.fresh_bytes = 0;
	}
	paths->stripes_frames =
		paths->moves_bulk && bulk_count > 1 && !braid_lane_connection(primary);
	if (braid_lane_is_live(primary) && !braid_lane_is_rdma(primary) && !paths->is_stopped &&
	    braid_network_should_explain_udp(paths->network))
		explain_udp(paths);
	braid_search_review(paths);
	braid_task_make_ready(&paths->task);
}

static bool is_idle_spare(const struct braid_lane *lane)
{
	const struct braid_paths *paths = lane->paths;

	return lane != paths->primary && !braid_lane_has_work(lane) &&
	       lane->rc.state == BRAID_RC_NONE &&
	       (!braid_way_suits_bulk(paths, lane->path.way) ||
		braid_lanes_on_pair(paths, lane->path.way) > 1);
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

/* What was learnt of the pair's rails holds for each of its flows. */
static void inherit(struct braid_lane *lane)
{
	lane->mtu = (struct braid_mtu_check){0};
	lane->form = (struct braid_form){0};
	braid_each_lane (other, lane->paths) {
		if (other == lane || !braid_lane_is_on_pair(other, lane->path.way))
			continue;
		lane->form = other->form;
		if (other->mtu.confirmations) {
			lane->path.route.mtu =
				braid_min(lane->path.route.mtu, other->path.route.mtu);
			lane->mtu.confirmations = other->mtu.confirmations;
			lane->mtu.due_ns = other->mtu.due_ns;
		}
	}
}

struct braid_lane *braid_lane_open(struct braid_paths *paths, struct braid_way way)
{
	struct braid_lane *lane = braid_lane_find(paths, way);
	struct braid_path path;

	if (lane && braid_lane_is_live(lane))
		return lane;
	if (!braid_path_aim(paths, way, &path))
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
	lane->rc = (struct braid_promotion){0};
	braid_pace_begin(lane);
	inherit(lane);
	lane->health.strikes = lane->health.answers = 0;
	lane->health.is_suspect = lane->health.has_progressed = false;
	lane->health.quiet_since_ns = lane->health.changed_at_ns = paths->local->now_ns;
	braid_lane_restart_congestion(lane);
	braid_congestion_share_out(lane);
	if (lane->health.was_death_logged)
		braid_network_report_reach(paths->network, way.rail, paths->record, true);
	lane->health.was_death_logged = false;
	paths->upcalls->rerouted(paths, lane);
	braid_lanes_review(paths);
	return lane;
}

void braid_lane_prove(struct braid_lane *lane)
{
	if (!lane || lane->state != BRAID_LANE_GUESSED)
		return;
	enter(lane, BRAID_LANE_PROVEN);
	braid_network_note_reach(lane->paths->network, lane->path.way.rail, true);
	if (!lane->paths->is_stopped)
		braid_mtu_follow_ports(lane);
}

void braid_lane_kill(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;
	struct braid_health *health = &lane->health;

	if (!braid_lane_is_live(lane))
		return;

	/* One lane stands for a pair that is down. */
	bool is_last = braid_lanes_on_pair(paths, lane->path.way) == 1;
	if (lane->state == BRAID_LANE_PROVEN && is_last && !paths->is_stopped)
		braid_network_record_of(paths->network, lane->path.way.rail)->failovers++;
	enter(lane,
	      lane->state == BRAID_LANE_PROVEN && is_last ? BRAID_LANE_DOWN : BRAID_LANE_VACANT);
	lane->is_draining = false;
	if (braid_ways_share_pair(paths->return_path.way, lane->path.way))
		braid_paths_forget_return(paths);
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
