/*
 * Rounds of hellos. When a lane with work falls silent they test every pair of rails, and a lane is
 * blamed only if the peer answers elsewhere: silence everywhere may be a peer that is stopped.
 * Otherwise they look, ever less often, for pairs that would be of use.
 */
#include "path/internal.h"

/* Far longer than the progress thread of a computing peer takes to answer. */
#define SILENCE_NS (100 * BRAID_MS)
/* RoCE's first packet waits for ARP, which asks again after a second. */
#define FIRST_CONTACT_NS (1500 * BRAID_MS)
#define ROUND_NS (25 * BRAID_MS)
#define REPAIR_INTERVAL_MAX_NS BRAID_SECOND
#define BACKOFF_MAX 9
#define CANDIDATES_PER_ROUND 16
/* Mere loss must not kill a lane, nor one lucky packet revive it. */
#define STRIKES_TO_DIE 6
#define ANSWERS_TO_REVIVE 3
/* Doubles with each death in a row. */
#define HOLD_DOWN_NS (100 * BRAID_MS)

static void hello_to_pair(struct braid_paths *paths, struct braid_pair pair)
{
	struct braid_path path;

	if (braid_path_aim(paths, pair, &path))
		paths->upcalls->send_hello(paths, &path.route, BRAID_PACKET_HELLO,
					   paths->search.round);
}

bool braid_paths_send_hello(struct braid_paths *paths, bool is_timed)
{
	struct braid_search *search = &paths->search;

	search->hello_at_ns = is_timed ? braid_host_now_ns() : 0;
	search->owes_hello = !paths->upcalls->send_hello(paths, &paths->primary->path.route,
							 BRAID_PACKET_HELLO, search->round);
	if (search->owes_hello)
		braid_task_make_ready(&paths->task);
	return !search->owes_hello;
}

static bool shares_a_rail(const struct braid_paths *paths, struct braid_pair pair)
{
	const struct braid_rail *rails = paths->local->rails->rails;

	braid_each_lane (lane, paths) {
		struct braid_pair used = lane->path.pair;

		/* One interface is two rails if it has addresses of both families. */
		if (braid_lane_is_live(lane) && braid_pairs_are_alike(used, pair) &&
		    (used.peer_rail == pair.peer_rail ||
		     !strcmp(rails[used.rail].name, rails[pair.rail].name)))
			return true;
	}
	return false;
}

static bool is_better(const struct braid_paths *paths, struct braid_pair pair)
{
	return !braid_lane_is_live(paths->primary) ||
	       braid_pair_cost(paths, pair) < braid_pair_cost(paths, paths->primary->path.pair);
}

static bool is_wanted(const struct braid_paths *paths, struct braid_pair pair)
{
	const struct braid_lane *lane = braid_lane_find(paths, pair.rail, pair.peer_rail);

	if (lane && lane->state != BRAID_LANE_VACANT)
		return lane->state == BRAID_LANE_DOWN;
	return is_better(paths, pair) || (paths->moves_bulk && paths->lane_count < BRAID_LANE_MAX &&
					  pair.grade != BRAID_LOOPBACK &&
					  braid_pairs_are_alike(pair, paths->primary->path.pair) &&
					  !shares_a_rail(paths, pair));
}

/* If both ends have gained a rail, neither knows of a pair to try until it is told. */
static bool has_new_record(const struct braid_paths *paths)
{
	return paths->search.told_revision != paths->local->self.revision;
}

static void hasten(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;

	search->backoff = 0;
	search->round_at_ns = braid_min(search->round_at_ns, paths->local->now_ns + ROUND_NS);
}

void braid_search_review(struct braid_paths *paths)
{
	struct braid_pair pairs[BRAID_PAIR_MAX];
	unsigned count = braid_pairs_list(paths, pairs);

	paths->search.has_wanted = has_new_record(paths);
	for (unsigned i = 0; i < count; i++)
		paths->search.has_wanted |= is_wanted(paths, pairs[i]);
	hasten(paths);
}

static bool is_held_down(const struct braid_lane *lane)
{
	return lane->paths->local->now_ns - lane->health.changed_at_ns <
	       HOLD_DOWN_NS << lane->health.deaths;
}

/*
 * Each lane gets a hello in every round; other pairs take turns. Returns whether a lane awaits
 * repair.
 */
static bool hello_to_all(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;
	struct braid_pair pairs[BRAID_PAIR_MAX];
	unsigned count = braid_pairs_list(paths, pairs), first = search->next_candidate, tried = 0;
	bool awaits_repair = false;

	for (unsigned i = 0; i < count; i++) {
		struct braid_pair pair = pairs[(first + i) % count];
		const struct braid_lane *lane = braid_lane_find(paths, pair.rail, pair.peer_rail);

		if (lane == paths->primary && braid_lane_is_live(lane) && has_new_record(paths)) {
			hello_to_pair(paths, pair);
			continue;
		}
		if (!search->is_urgent && !is_wanted(paths, pair))
			continue;
		awaits_repair |= lane && braid_lane_has_worked(lane);
		if (lane ? search->is_urgent || !is_held_down(lane)
			 : tried++ < CANDIDATES_PER_ROUND) {
			hello_to_pair(paths, pair);
			if (!lane)
				search->next_candidate = (first + i + 1) % count;
		}
	}
	return awaits_repair;
}

/* Once one peer has needed UDP, others are not waited for: each would cost that time again. */
static bool has_waited_for_rdma(const struct braid_paths *paths)
{
	const struct braid_lane *primary = paths->primary;
	const struct braid_local *local = paths->local;

	return primary->health.strikes == STRIKES_TO_DIE &&
	       (braid_lane_has_worked(primary) ||
		!braid_network_should_explain_udp(paths->network) ||
		local->now_ns - primary->health.quiet_since_ns >=
			braid_min(FIRST_CONTACT_NS, local->settings->timeout_ns / 4));
}

/* Draws the conclusions of an urgent round that was answered. */
static void judge(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;

	braid_each_lane (lane, paths) {
		struct braid_health *health = &lane->health;

		if (health->was_heard_in_round ||
		    (!braid_lane_is_live(lane) && lane != paths->primary))
			continue;
		health->strikes += health->strikes < STRIKES_TO_DIE;
		if (health->strikes < STRIKES_TO_DIE || !braid_lane_is_live(lane))
			continue;
		braid_lane_kill(lane);
		health->was_death_logged =
			lane->state == BRAID_LANE_DOWN &&
			braid_network_report_reach(paths->network, lane->path.pair.rail,
						   paths->record, false);
	}

	/* UDP may just have been quicker to answer than the RDMA rails. */
	struct braid_pair best =
		braid_pair_assess(paths, search->best_heard.rail, search->best_heard.peer_rail);
	if (best.grade != BRAID_UNUSABLE && is_better(paths, best) &&
	    (braid_pair_is_rdma(best) || has_waited_for_rdma(paths) ||
	     !braid_pairs_include_rdma(paths))) {
		braid_lane_prove(braid_lane_open(paths, best));
		search->best_heard.rail = BRAID_NO_RAIL;
	}
}

static void start_round(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;

	if (search->is_urgent && search->was_answered)
		judge(paths);
	if (search->is_urgent)
		paths->upcalls->wants_record(paths);
	braid_each_lane (lane, paths)
		lane->health.was_heard_in_round = false;
	search->was_answered = false;
	search->hello_at_ns = 0;
	search->round++;
	search->round_revision = paths->local->self.revision;

	uint64_t interval_ns = ROUND_NS << search->backoff;
	if (hello_to_all(paths) || search->is_urgent)
		interval_ns =
			braid_min(interval_ns, braid_min(REPAIR_INTERVAL_MAX_NS,
							 paths->local->settings->timeout_ns / 16));
	search->round_at_ns = paths->local->now_ns + braid_max(interval_ns, ROUND_NS);
	search->backoff += search->backoff < BACKOFF_MAX;
}

static bool has_rdma_under_way(const struct braid_lane *lane)
{
	return lane->rc.connection && lane->rc.connection->rdma_bytes;
}

static bool is_silent(struct braid_lane *lane, bool awaits_answer)
{
	struct braid_paths *paths = lane->paths;
	struct braid_health *health = &lane->health;
	bool has_work = lane->congestion.datagram_count || lane->congestion.rc_count ||
			has_rdma_under_way(lane) || (lane == paths->primary && awaits_answer);

	if (!braid_lane_is_live(lane))
		return has_work;
	if (health->has_progressed) {
		braid_lane_prove(lane);
		health->was_heard_in_round = true;
		health->strikes = paths->search.refused_rails = 0;
	}
	/* Ticks stop while nothing is under way, so the first one with work starts the clock. */
	if (!has_work || health->has_progressed || !health->quiet_since_ns)
		health->quiet_since_ns = has_work ? paths->local->now_ns : 0;
	health->has_progressed = false;
	return has_work && paths->local->now_ns - health->quiet_since_ns >= SILENCE_NS;
}

bool braid_search_tick(struct braid_paths *paths, bool awaits_answer)
{
	struct braid_search *search = &paths->search;
	bool is_urgent = false, is_running = false;

	braid_each_lane (lane, paths) {
		is_urgent |= is_silent(lane, awaits_answer);
		is_running |= has_rdma_under_way(lane);
	}
	if (is_urgent && !search->is_urgent) {
		search->round_at_ns = search->backoff = search->was_answered = 0;
		search->best_heard.rail = BRAID_NO_RAIL;
	}
	search->is_urgent = is_urgent;
	if (is_urgent)
		braid_unreachable_review(paths);
	if ((is_urgent || (search->has_wanted && paths->is_known)) &&
	    paths->local->now_ns >= search->round_at_ns)
		start_round(paths);
	return is_running;
}

static void hear_live_lane(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;

	braid_lane_note_progress(lane);
	if (lane != paths->primary)
		return;

	uint64_t hello_at_ns = paths->search.hello_at_ns;
	paths->search.hello_at_ns = 0;
	paths->upcalls->answered(paths,
				 hello_at_ns ? braid_max(braid_host_now_ns() - hello_at_ns, 1) : 0);
}

/* Returns whether the lane has now answered often enough to be revived. */
static bool hear_dead_lane(struct braid_lane *lane, uint16_t round)
{
	struct braid_health *health = &lane->health;

	if (round != health->answered_round)
		health->answers =
			round == (uint16_t)(health->answered_round + 1) ? health->answers + 1 : 1;
	health->answered_round = round;
	hasten(lane->paths);
	return health->answers >= ANSWERS_TO_REVIVE;
}

static void take_reply(struct braid_paths *paths, struct braid_pair pair, uint16_t round)
{
	struct braid_lane *lane = braid_lane_find(paths, pair.rail, pair.peer_rail);
	struct braid_search *search = &paths->search;
	struct braid_pair best =
		braid_pair_assess(paths, search->best_heard.rail, search->best_heard.peer_rail);

	/*
	 * A stopped peer answers many rounds at once when it resumes, so only the last one counts.
	 */
	if (search->is_urgent && round == search->round) {
		search->was_answered = true;
		hasten(paths);
	}
	if (round == search->round && search->told_revision != search->round_revision) {
		search->told_revision = search->round_revision;
		braid_search_review(paths);
	}
	if (lane && braid_lane_is_live(lane)) {
		hear_live_lane(lane);
		return;
	}
	if (round == search->round && braid_pair_cost(paths, pair) < braid_pair_cost(paths, best))
		search->best_heard = pair;

	bool is_due = !lane || lane->state == BRAID_LANE_VACANT || hear_dead_lane(lane, round);
	if (is_due && is_wanted(paths, pair) &&
	    (braid_lane_is_live(paths->primary) || braid_pair_is_rdma(pair)))
		braid_lane_prove(braid_lane_open(paths, pair));
}

void braid_paths_take_hello(struct braid_paths *paths, const struct braid_carrier *carrier,
			    const struct braid_header *header)
{
	struct braid_pair pair = braid_pair_assess(paths, carrier->locator.rail, header->rail);
	struct braid_path path;

	if (paths->is_stopped || !braid_path_aim(paths, pair, &path))
		return;
	paths->search.refused_rails = 0;
	paths->search.has_heard_near |= pair.grade == BRAID_RDMA_NEAR;
	if (header->kind == BRAID_PACKET_HELLO_REPLY) {
		take_reply(paths, pair, header->serial);
		return;
	}
	paths->upcalls->send_hello(paths, &path.route, BRAID_PACKET_HELLO_REPLY, header->serial);
	if (paths->first_lane.path.pair.grade != BRAID_UNUSABLE)
		return;
	/* A peer that we kept waiting has tried every rail, and UDP may merely be read first. */
	if (braid_pair_is_rdma(pair) || !braid_pairs_include_rdma(paths) ||
	    !braid_network_should_explain_udp(paths->network) || !braid_paths_begin(paths))
		braid_lane_open(paths, pair);
}
