/* The life of a peer's paths, and what changes at either end mean for them. */
#include <stdlib.h>

#include "base/log.h"
#include "path/internal.h"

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
	paths->search.best_heard = paths->first_lane.path.pair;
}

bool braid_paths_begin(struct braid_paths *paths)
{
	struct braid_pair pairs[BRAID_PAIR_MAX];

	if (paths->first_lane.path.pair.rail != BRAID_NO_RAIL)
		return true;

	unsigned count = braid_pairs_list(paths, pairs);
	for (unsigned i = 0; i < count && !braid_lane_open(paths, pairs[i]); i++)
		;
	return count > 0;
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

bool braid_paths_are_idle(const struct braid_paths *paths)
{
	const struct braid_lane *lane = &paths->first_lane;

	return paths->is_known && paths->lane_count == 1 && braid_lane_is_live(lane) &&
	       lane->rc.state == BRAID_RC_NONE && paths->local->now_ns >= lane->rc.cool_until_ns &&
	       braid_task_is_idle(&paths->task);
}

struct braid_paths_snapshot braid_paths_save(const struct braid_paths *paths)
{
	const struct braid_lane *lane = &paths->first_lane;

	return (struct braid_paths_snapshot){.serial = lane->congestion.serial,
					     .attempt_count = paths->attempt_count,
					     .pair = lane->path.pair,
					     .told_revision = paths->search.told_revision,
					     .rc_failures = lane->rc.failures,
					     .is_proven = braid_lane_has_worked(lane),
					     .moves_bulk = paths->moves_bulk,
					     .has_heard_near = paths->search.has_heard_near};
}

void braid_paths_restore(struct braid_paths *paths, const struct braid_paths_snapshot *snapshot)
{
	struct braid_pair pair = snapshot->pair;
	struct braid_lane *lane = &paths->first_lane;

	paths->attempt_count = snapshot->attempt_count;
	paths->search.told_revision = paths->search.round_revision = snapshot->told_revision;
	paths->search.has_heard_near = snapshot->has_heard_near;
	paths->moves_bulk = snapshot->moves_bulk;
	paths->is_known = true;
	lane->congestion.serial = snapshot->serial;
	if (!braid_lane_open(paths, braid_pair_assess(paths, pair.rail, pair.peer_rail))) {
		braid_paths_begin(paths);
		return;
	}
	if (snapshot->is_proven)
		braid_lane_prove(lane);
	lane->rc.failures = snapshot->rc_failures;
}

void braid_paths_note_arrival(struct braid_paths *paths, const struct braid_carrier *carrier,
			      unsigned peer_rail)
{
	unsigned rail = carrier->locator.rail;
	const struct braid_lane *lane = braid_lane_find(paths, rail, peer_rail);

	if (lane && braid_lane_is_live(lane))
		paths->return_path = lane->path;
	else if (!braid_path_aim(paths, braid_pair_assess(paths, rail, peer_rail),
				 &paths->return_path))
		braid_paths_begin(paths);
}

/* If the answer to a lane's probe comes back by that lane, it works in both directions. */
void braid_paths_note_ack(struct braid_paths *paths, const struct braid_carrier *carrier,
			  unsigned peer_rail)
{
	struct braid_lane *lane = braid_lane_find(paths, carrier->locator.rail, peer_rail);

	if (lane && braid_lane_is_live(lane) && !lane->congestion.is_probing &&
	    lane->congestion.probe_serial == lane->congestion.serial)
		braid_lane_note_progress(lane);
}

static bool has_moved(const struct braid_paths *paths, const struct braid_record *old,
		      unsigned peer_rail)
{
	const struct braid_locator *before = braid_record_locator(old, peer_rail);
	const struct braid_locator *now = braid_record_locator(paths->record, peer_rail);

	return !before || !now || !braid_locators_are_equal(before, now);
}

void braid_paths_take_record(struct braid_paths *paths, const struct braid_record *record)
{
	const struct braid_record *old = paths->record;

	paths->record = record;
	if (paths->is_stopped)
		return;
	if (has_moved(paths, old, paths->return_path.pair.peer_rail))
		paths->return_path.route.carrier = NULL;
	braid_each_lane (lane, paths)
		if (has_moved(paths, old, lane->path.pair.peer_rail))
			braid_lane_kill(lane);
	braid_search_review(paths);
}

void braid_paths_follow_rail(struct braid_paths *paths, unsigned rail)
{
	if (paths->return_path.pair.rail == rail)
		paths->return_path.route.carrier = NULL;
	braid_each_lane (lane, paths)
		if (lane->path.pair.rail == rail)
			braid_lane_kill(lane);
	braid_search_review(paths);
}

void braid_paths_note_size(struct braid_paths *paths, size_t size)
{
	if (paths->moves_bulk || size < BRAID_BULK_SIZE)
		return;
	paths->moves_bulk = true;
	braid_search_review(paths);
}

bool braid_paths_tick(struct braid_paths *paths, bool awaits_answer)
{
	bool is_running = braid_search_tick(paths, awaits_answer);

	return braid_promotion_tick(paths) || is_running;
}

static void describe_lane(const struct braid_lane *lane, char *text, size_t capacity)
{
	if (lane->path.pair.rail == BRAID_NO_RAIL)
		return;

	const struct braid_rail *rail = &lane->paths->local->rails->rails[lane->path.pair.rail];
	braid_append(text, capacity, "    rail %s: ", rail->name);
	if (braid_lane_is_live(lane))
		braid_append(text, capacity, "%s, %u frames not acked\n",
			     braid_lane_connection(lane) ? "rc"
							 : lane->path.route.carrier->ops->link,
			     lane->congestion.datagram_count + lane->congestion.rc_count);
	else
		braid_append(text, capacity, "%s\n",
			     rail->is_up ? "does not reach the peer" : rail->problem);
}

void braid_paths_describe(const struct braid_paths *paths, char *text, size_t capacity)
{
	braid_each_lane (lane, paths)
		describe_lane(lane, text, capacity);
}

void braid_paths_name_rails_tried(const struct braid_paths *paths, char *text, size_t capacity)
{
	const char *separator = "";

	for (unsigned rails = paths->search.rails_tried; rails; rails &= rails - 1) {
		braid_append(text, capacity, "%s%s", separator,
			     paths->local->rails->rails[__builtin_ctz(rails)].name);
		separator = ", ";
	}
}
