/* The life of a peer's lanes, and the choice of the primary one. Each side chooses for itself. */
#include "base/log.h"
#include "channel/remote.h"

#define NO_RAIL UINT8_MAX
#define DEATHS_MAX 5
/* A lane that has lived this long is not flapping. */
#define STEADY_NS (30 * BRAID_SECOND)

static void init_lane(struct braid_remote *remote, struct braid_lane *lane)
{
	*lane = (struct braid_lane){.path.pair = {NO_RAIL, NO_RAIL, BRAID_UNUSABLE},
				    .index = remote->lane_count,
				    .remote = remote};
	remote->lanes[remote->lane_count++] = lane;
}

void braid_lanes_init(struct braid_remote *remote)
{
	init_lane(remote, &remote->first_lane);
	remote->primary = &remote->first_lane;
	remote->search.told_revision = remote->search.round_revision = remote->hub->first_revision;
	remote->search.best_heard = remote->first_lane.path.pair;
}

void braid_lanes_destroy(struct braid_remote *remote)
{
	while (remote->lane_count > 1)
		free(remote->lanes[--remote->lane_count]);
}

struct braid_lane *braid_lane_find(const struct braid_remote *remote, unsigned rail,
				   unsigned peer_rail)
{
	braid_each_lane (lane, remote)
		if (lane->path.pair.rail == rail && lane->path.pair.peer_rail == peer_rail)
			return lane;
	return NULL;
}

static void explain_udp(struct braid_remote *remote)
{
	struct braid_hub *hub = remote->hub;
	struct braid_pair pairs[BRAID_PAIR_MAX];
	char peer[BRAID_TEXT_SIZE] = "";
	bool has_rdma = false;

	for (unsigned i = 0; i < hub->rails->count; i++)
		has_rdma |= hub->by_rail[i] && hub->by_rail[i]->rail->nic;
	if (hub->has_explained_udp || (!has_rdma && !hub->rejections[0]))
		return;
	hub->has_explained_udp = true;

	bool has_match = braid_pairs_list(remote, pairs) && braid_pair_is_rdma(pairs[0]);
	braid_each_lane (lane, remote)
		has_match |= braid_pair_is_rdma(lane->path.pair);
	braid_record_describe(remote->channel->record, peer, sizeof(peer));
	braid_notice("%s uses UDP, not RDMA, to reach %s: %s", hub->self.host, peer,
		     !has_rdma	 ? hub->rejections
		     : has_match ? "no RDMA rail reaches it"
				 : "it has no matching RDMA rail");
}

/* Among equally near rails, one with a connection wins, since that saves making another. */
static unsigned cost_as_primary(const struct braid_lane *lane)
{
	unsigned cost = braid_pair_cost(lane->remote, lane->path.pair);

	if (!braid_lane_is_live(lane))
		return UINT32_MAX;
	return (2 * cost + !lane->rc.is_open) * BRAID_RAIL_MAX + lane->path.pair.rail;
}

void braid_lanes_review(struct braid_remote *remote)
{
	struct braid_lane *primary = remote->primary;
	unsigned alike_count = 0;

	braid_each_lane (lane, remote)
		if (cost_as_primary(lane) < cost_as_primary(primary))
			primary = lane;
	remote->primary = primary;
	remote->rdma_rails = 0;
	braid_each_lane (lane, remote) {
		remote->rdma_rails |= lane->rc.is_open ? 1U << lane->path.pair.rail : 0;
		alike_count += braid_lane_may_take_bulk(lane);
		lane->pace.fresh_bytes = 0;
	}
	remote->stripes_frames = alike_count > 1 && !primary->rc.is_open;
	if (braid_lane_is_live(primary) && !braid_pair_is_rdma(primary->path.pair) &&
	    !braid_channel_has_ended(remote->channel))
		explain_udp(remote);
	braid_search_review(remote);
	braid_remote_make_ready(remote);
}

static bool is_idle_spare(const struct braid_lane *lane)
{
	const struct braid_lane *primary = lane->remote->primary;

	return !braid_pairs_are_alike(lane->path.pair, primary->path.pair) &&
	       !lane->congestion.datagram_count && !lane->rc.connection;
}

/* A dead lane that once worked is kept if possible, since it is probed until it is repaired. */
static struct braid_lane *find_room(struct braid_remote *remote)
{
	struct braid_lane *added;

	braid_each_lane (lane, remote)
		if (!braid_lane_is_live(lane) && !lane->health.is_proven)
			return lane;
	if (remote->lane_count < BRAID_LANE_MAX && (added = malloc(sizeof(*added)))) {
		init_lane(remote, added);
		return added;
	}
	braid_each_lane (lane, remote)
		if (!braid_lane_is_live(lane) || is_idle_spare(lane))
			return lane;
	return NULL;
}

struct braid_lane *braid_lane_open(struct braid_remote *remote, struct braid_pair pair)
{
	struct braid_lane *lane = braid_lane_find(remote, pair.rail, pair.peer_rail);
	struct braid_path path;

	if (lane && braid_lane_is_live(lane))
		return lane;
	if (!braid_path_aim(remote, pair, &path))
		return NULL;
	if (!lane && (lane = find_room(remote)))
		lane->health = (struct braid_health){0};
	if (!lane)
		return NULL;
	lane->path = path;
	lane->pace = (struct braid_pace){0};
	lane->rc = (struct braid_promotion){0};
	lane->health.strikes = lane->health.answers = 0;
	lane->health.quiet_since_ns = lane->health.changed_at_ns = remote->hub->now_ns;
	braid_congestion_restart(&lane->congestion);
	if (lane->health.was_death_logged)
		braid_outage_report_lane(lane);
	lane->health.was_death_logged = false;
	braid_timer_restart(remote);
	braid_lanes_review(remote);
	return lane;
}

void braid_lane_kill(struct braid_lane *lane)
{
	struct braid_remote *remote = lane->remote;
	struct braid_health *health = &lane->health;
	struct braid_pair back = remote->return_path.pair;

	if (!braid_lane_is_live(lane))
		return;
	if (remote->hub->now_ns - health->changed_at_ns >= STEADY_NS)
		health->deaths = 0;
	health->deaths += health->deaths < DEATHS_MAX;
	health->changed_at_ns = remote->hub->now_ns;
	health->was_primary |= lane == remote->primary;
	lane->path.route.carrier = NULL;
	if (back.rail == lane->path.pair.rail && back.peer_rail == lane->path.pair.peer_rail)
		remote->return_path.route.carrier = NULL;
	braid_promotion_drop(lane);
	braid_lane_declare_lost(lane, BRAID_FRAME_ON_DATAGRAM);
	braid_timer_restart(remote);
	braid_lanes_review(remote);
	braid_channel_activate(remote->channel);
}

bool braid_lanes_begin(struct braid_remote *remote)
{
	struct braid_pair pairs[BRAID_PAIR_MAX];

	if (remote->first_lane.path.pair.rail != NO_RAIL)
		return true;

	unsigned count = braid_pairs_list(remote, pairs);
	for (unsigned i = 0; i < count && !braid_lane_open(remote, pairs[i]); i++)
		;
	return count > 0;
}

static bool has_moved(const struct braid_remote *remote, const struct braid_record *old,
		      unsigned peer_rail)
{
	const struct braid_locator *before = braid_record_locator(old, peer_rail);
	const struct braid_locator *now = braid_record_locator(remote->channel->record, peer_rail);

	return !before || !now || !braid_locators_are_equal(before, now);
}

void braid_lanes_take_record(struct braid_remote *remote, const struct braid_record *old)
{
	if (has_moved(remote, old, remote->return_path.pair.peer_rail))
		remote->return_path.route.carrier = NULL;
	braid_each_lane (lane, remote)
		if (has_moved(remote, old, lane->path.pair.peer_rail))
			braid_lane_kill(lane);
	braid_search_review(remote);
}
