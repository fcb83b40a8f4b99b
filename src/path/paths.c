/* The life of a peer's paths, and what changes at either end mean for them. */
#include <stdlib.h>

#include "base/log.h"
#include "path/internal.h"

/* More flows cost sockets or queue pairs, so they wait until this much bulk data has moved. */
#define HEAVY_BYTES (2 * BRAID_MIB)

void braid_paths_init(struct braid_paths *paths, const struct braid_paths_setup *setup,
		      const struct braid_paths_upcalls *upcalls)
{
	paths->local = setup->local;
	paths->network = setup->network;
	paths->record = setup->record;
	paths->upcalls = upcalls;
	paths->task = (struct braid_task){.agenda = setup->agenda, .timed_link = setup->timed_link};
	braid_list_init(&paths->task.ready_link);
	braid_lane_init(paths, &paths->first_lane);
	paths->primary = &paths->first_lane;
	paths->search.told_revision = paths->search.round_revision =
		setup->local->published_revision;
	paths->search.best_heard = BRAID_NO_WAY;
	paths->arrival_way = BRAID_NO_ARRIVAL;
	braid_ways_find_clashes(paths);
}

bool braid_paths_begin(struct braid_paths *paths)
{
	return paths->first_lane.path.way.rail != BRAID_NO_RAIL || braid_ways_guess(paths);
}

void braid_paths_stop(struct braid_paths *paths)
{
	paths->is_stopped = true;
}

void braid_paths_drop_connections(struct braid_paths *paths)
{
	braid_each_lane (lane, paths)
		braid_promotion_drop(lane);
}

void braid_paths_destroy(struct braid_paths *paths)
{
	while (paths->lane_count > 1)
		free(paths->lanes[--paths->lane_count]);
	braid_list_remove(&paths->task.ready_link);
}

/* Further flows are soon found again, but what is known of other rails is worth its memory. */
bool braid_paths_are_idle(const struct braid_paths *paths)
{
	braid_each_lane (lane, paths)
		if (lane->rc.state != BRAID_RC_NONE ||
		    paths->local->now_ns < lane->rc.cool_until_ns ||
		    (lane->state != BRAID_LANE_VACANT &&
		     !braid_ways_share_pair(lane->path.way, paths->primary->path.way)))
			return false;
	return paths->is_known && braid_lane_is_trusted(paths->primary) &&
	       paths->search.told_revision == paths->local->self.revision &&
	       braid_task_is_idle(&paths->task);
}

struct braid_paths_snapshot braid_paths_save(const struct braid_paths *paths)
{
	const struct braid_lane *lane = paths->primary;

	return (struct braid_paths_snapshot){
		.attempt_count = paths->attempt_count,
		.low_mtu = lane->mtu.confirmations ? lane->path.route.mtu : 0,
		.rail = lane->path.way.rail,
		.peer_rail = lane->path.way.peer_rail,
		.flow = lane->path.way.flow,
		.told_revision = paths->search.told_revision,
		.rc_failures = lane->rc.failures,
		.is_proven = braid_lane_has_worked(lane),
		.moves_bulk = paths->moves_bulk,
		.is_heavy = paths->is_heavy};
}

void braid_paths_restore(struct braid_paths *paths, const struct braid_paths_snapshot *snapshot)
{
	struct braid_lane *lane = &paths->first_lane;

	paths->attempt_count = snapshot->attempt_count;
	paths->search.told_revision = paths->search.round_revision = snapshot->told_revision;
	paths->moves_bulk = snapshot->moves_bulk;
	paths->is_heavy = snapshot->is_heavy;
	paths->is_known = true;
	if (!braid_lane_open(paths, braid_way_assess(paths, snapshot->rail, snapshot->peer_rail,
						     snapshot->flow))) {
		braid_paths_begin(paths);
		return;
	}
	if (snapshot->is_proven)
		braid_lane_prove(lane);
	if (snapshot->low_mtu && snapshot->low_mtu < lane->path.route.mtu) {
		lane->path.route.mtu = snapshot->low_mtu;
		lane->mtu.confirmations = 1;
	}
	lane->rc.failures = snapshot->rc_failures;
}

void braid_paths_forget_return(struct braid_paths *paths)
{
	paths->return_path.route.carrier = NULL;
	paths->arrival_way = BRAID_NO_ARRIVAL;
}

void braid_paths_note_arrival(struct braid_paths *paths, uint16_t way)
{
	if (way == paths->arrival_way)
		return;
	if (braid_path_aim(paths, braid_way_back(paths, way), &paths->return_path))
		paths->arrival_way = way;
	else
		braid_paths_begin(paths);
}

/* The live lane on which a packet has come back, or NULL. */
static struct braid_lane *lane_of(const struct braid_paths *paths, uint16_t way)
{
	struct braid_lane *lane = braid_lane_find(
		paths, (struct braid_way){braid_way_to_rail(way), braid_way_from_rail(way),
					  .flow = braid_way_flow(way)});

	return lane && braid_lane_is_live(lane) ? lane : NULL;
}

/* If the answer to a lane's probe comes back by that lane, it works in both directions. */
void braid_paths_note_ack(struct braid_paths *paths, uint16_t way)
{
	struct braid_lane *lane = lane_of(paths, way);

	if (lane && !lane->congestion.is_probing &&
	    lane->congestion.probe_serial == lane->congestion.serial)
		braid_lane_note_answer(lane);
}

void braid_paths_take_ping(struct braid_paths *paths, const struct braid_header *header,
			   size_t size)
{
	struct braid_lane *lane = lane_of(paths, header->way);
	struct braid_path path;

	if (header->kind == BRAID_PACKET_PING) {
		if (braid_path_aim(paths, braid_way_back(paths, header->way), &path) &&
		    size <= path.route.mtu)
			paths->upcalls->send_ping(paths, &path.route, BRAID_PACKET_PONG,
						  header->serial, size);
	} else if (lane && header->serial & BRAID_RACE_PING && size == BRAID_SOUNDING_SIZE) {
		braid_sounding_take_pong(lane, header->serial);
	} else if (lane && header->serial & BRAID_RACE_PING) {
		braid_race_take_pong(lane, header->serial);
	} else if (lane) {
		braid_mtu_take_pong(lane, header->serial, size);
	}
}

static bool has_moved(const struct braid_paths *paths, const struct braid_record *old,
		      unsigned peer_rail)
{
	const struct braid_locator *before = braid_record_locator(old, peer_rail);
	const struct braid_locator *now = braid_record_locator(paths->record, peer_rail);

	return !before || !now || !braid_locators_coincide(before, now);
}

/* Call it once the lanes whose rails have moved are dead. */
static void follow_traits(struct braid_paths *paths)
{
	braid_paths_forget_return(paths);
	braid_ways_find_clashes(paths);
	braid_each_lane (lane, paths) {
		struct braid_way way = lane->path.way;

		if (!braid_lane_is_live(lane))
			continue;
		way = braid_way_assess(paths, way.rail, way.peer_rail, way.flow);
		if (way.grade == BRAID_UNUSABLE) {
			braid_lane_kill(lane);
			continue;
		}
		lane->path.way = way;
		braid_mtu_follow_ports(lane);
	}
	if (!paths->is_stopped)
		braid_lanes_review(paths);
}

void braid_paths_take_record(struct braid_paths *paths, const struct braid_record *record)
{
	const struct braid_record *old = paths->record;

	paths->record = record;
	if (paths->is_stopped)
		return;
	braid_each_lane (lane, paths)
		if (has_moved(paths, old, lane->path.way.peer_rail))
			braid_lane_kill(lane);
	follow_traits(paths);
}

void braid_paths_follow_rail(struct braid_paths *paths, unsigned rail, bool has_moved)
{
	braid_each_lane (lane, paths)
		if (has_moved && lane->path.way.rail == rail)
			braid_lane_kill(lane);
	if (!paths->is_stopped)
		follow_traits(paths);
	else if (paths->return_path.way.rail == rail)
		braid_paths_forget_return(paths);
}

void braid_paths_note_size(struct braid_paths *paths, size_t size)
{
	if (paths->is_heavy || size < BRAID_BULK_SIZE)
		return;
	paths->bulk_bytes += braid_min(size, HEAVY_BYTES);
	paths->is_heavy = paths->bulk_bytes >= HEAVY_BYTES;
	if (paths->moves_bulk && !paths->is_heavy)
		return;
	paths->moves_bulk = true;
	braid_lanes_review(paths);
}

bool braid_paths_tick(struct braid_paths *paths, uint32_t frames_sent, bool awaits_answer)
{
	bool is_running = braid_search_tick(paths, awaits_answer);

	braid_health_watch_connections(paths);
	braid_race_tick(paths, frames_sent);
	if (paths->is_heavy)
		is_running |= braid_flows_tick(paths);
	is_running |= braid_promotion_tick(paths);
	braid_each_lane (lane, paths)
		is_running |= braid_mtu_tick(lane) || braid_lane_has_rdma_under_way(lane);
	return is_running;
}

bool braid_paths_may_meet_firewall(const struct braid_paths *paths)
{
	bool has_tried_udp = false;

	braid_each_lane (lane, paths)
		if (braid_lane_has_worked(lane))
			return false;
	for (unsigned rails = paths->search.rails_tried; rails; rails &= rails - 1)
		has_tried_udp |= !braid_locator_has_ud(
			&paths->local->rails->rails[__builtin_ctz(rails)].locator);
	return has_tried_udp;
}

void braid_paths_name_rails_tried(const struct braid_paths *paths, char *text, size_t capacity)
{
	const struct braid_rail *rails = paths->local->rails->rails;
	const char *separator = "";

	for (unsigned left = paths->search.rails_tried; left;) {
		const struct braid_rail *rail = &rails[__builtin_ctz(left)];

		braid_append(text, capacity, "%s%s", separator, rail->name);
		separator = ", ";
		for (unsigned i = 0; i < paths->local->rails->count; i++)
			left &= ~((unsigned)!strcmp(rails[i].name, rail->name) << i);
	}
}
