/*
 * Rounds of hellos. When a lane with work falls silent they are urgent, and test every lane: at
 * first with a few other ways, and then with all in turn. Otherwise they look, ever less often, for
 * ways that would be of use.
 */
#include "path/internal.h"

#define ROUND_NS (25 * BRAID_MS)
#define REPAIR_INTERVAL_MAX_NS BRAID_SECOND
#define BACKOFF_MAX 9
/* Rounds go on for so many doublings with no other reason for ticks. */
#define BACKOFF_UNAIDED 5
#define CANDIDATES_PER_ROUND 16
#define EARLY_CANDIDATES 4
#define FLOWS_PER_ROUND 2
/* The flows on which a pair is tried, unless all is silent. Each costs a socket or a handle. */
#define CANDIDATE_FLOWS 4
/* Lanes that a peer gets only so that they can race. */
#define RIVAL_PAIRS_MAX 4
/* One lucky packet must not revive a lane. */
#define ANSWERS_TO_REVIVE 3
/* A dead lane keeps to a flow for so many rounds after an answer, since the flow may die too. */
#define ROUNDS_ON_A_FLOW 4
/* Doubles with each death in a row. */
#define HOLD_DOWN_NS (100 * BRAID_MS)

static void hello_by(struct braid_paths *paths, struct braid_way way)
{
	struct braid_path path;

	if (!braid_path_aim(paths, way, &path))
		return;
	if (paths->search.is_silent && path.route.carrier->ops->doubt)
		path.route.carrier->ops->doubt(&path.route);
	paths->upcalls->send_hello(paths, &path.route, BRAID_PACKET_HELLO, paths->search.round);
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

/* Whether it would add a port at each end to those in use. */
static bool widens(const struct braid_paths *paths, struct braid_way way)
{
	uint32_t rails = 0;

	if (!(paths->moves_bulk || paths->race.is_busy) || way.grade == BRAID_LOOPBACK ||
	    !braid_way_suits_bulk(paths, way) ||
	    way.is_doubtful > paths->primary->path.way.is_doubtful)
		return false;
	braid_each_lane (lane, paths) {
		struct braid_way used = lane->path.way;

		if (!braid_lane_is_live(lane) || !braid_way_suits_bulk(paths, used))
			continue;
		if (used.peer_rail == way.peer_rail ||
		    braid_rails_share_port(braid_way_rail(paths, used), braid_way_rail(paths, way)))
			return false;
		rails |= 1U << used.rail;
	}
	return __builtin_popcount(rails) < (paths->moves_bulk ? BRAID_STRIPE_MAX : RIVAL_PAIRS_MAX);
}

bool braid_way_is_better(const struct braid_paths *paths, struct braid_way way)
{
	return !braid_lane_is_live(paths->primary) ||
	       braid_way_cost(paths, way, false) < braid_lane_cost(paths->primary);
}

static bool is_wanted(const struct braid_paths *paths, struct braid_way way)
{
	const struct braid_lane *lane = braid_lane_find(paths, way);

	if (lane && lane->state == BRAID_LANE_DOWN)
		return true;
	if (braid_lanes_on_pair(paths, way))
		return braid_flows_lacking(paths, way);
	return braid_way_is_better(paths, way) || widens(paths, way);
}

/* If both ends have gained a rail, neither knows of a way to try until it is told. */
static bool has_new_record(const struct braid_paths *paths)
{
	return paths->search.told_revision != paths->local->self.revision;
}

/* Until a lane has had its first strikes, rounds keep the pace of its round trips. */
static uint64_t shortest_interval_ns(const struct braid_paths *paths)
{
	uint64_t interval_ns = ROUND_NS;

	braid_each_lane (lane, paths)
		if (paths->search.is_urgent && braid_lane_is_trusted(lane) &&
		    lane->health.quiet_since_ns && lane->health.strikes < 2)
			interval_ns = braid_min(interval_ns, braid_lane_patience_ns(lane) * 3 / 4);
	return interval_ns;
}

static void hasten(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;

	search->backoff = 0;
	search->round_at_ns =
		braid_min(search->round_at_ns, paths->local->now_ns + shortest_interval_ns(paths));
}

void braid_search_review(struct braid_paths *paths)
{
	paths->search.needs_review = true;
	hasten(paths);
	if (has_new_record(paths) && !paths->is_stopped)
		braid_task_ask_for_ticks(&paths->task);
}

static bool is_held_down(const struct braid_lane *lane)
{
	return lane->paths->local->now_ns - lane->health.changed_at_ns <
	       HOLD_DOWN_NS << lane->health.deaths;
}

/* The first flow of a pair may cross a dead link. */
static struct braid_way on_next_flow(const struct braid_paths *paths, struct braid_way way)
{
	unsigned pass = paths->search.pass;
	unsigned count =
		paths->search.is_silent && !way.is_doubtful ? BRAID_FLOW_MAX : CANDIDATE_FLOWS;

	if (braid_way_is_hashed(paths, way) && pass % 2)
		way.flow = 1 + pass / 2 % (count - 1);
	return way;
}

/* Up to `count` free flows of the pair, after skipping `skip` of them. */
static void hello_by_flows(struct braid_paths *paths, struct braid_way way, unsigned flows,
			   unsigned skip, unsigned count)
{
	unsigned free_count = __builtin_popcount(flows), at = 0;

	for (; flows; flows &= flows - 1, at++) {
		way.flow = __builtin_ctz(flows);
		if ((at + free_count - skip % free_count) % free_count < count)
			hello_by(paths, way);
	}
}

static void test_lanes(struct braid_paths *paths)
{
	struct braid_way primary = paths->primary->path.way;
	unsigned flows = (1U << BRAID_FLOW_MAX) - 1;

	braid_each_lane (lane, paths) {
		if (!braid_lane_is_live(lane))
			continue;
		hello_by(paths, lane->path.way);
		if (braid_ways_share_pair(lane->path.way, primary))
			flows &= ~(1U << lane->path.way.flow);
	}
	if (paths->search.is_silent)
		hello_by(paths, braid_search_best(paths));
	primary = braid_way_assess(paths, primary.rail, primary.peer_rail, 0);
	if (braid_way_is_hashed(paths, primary) && !paths->search.has_only_suspects)
		hello_by_flows(paths, primary, flows, FLOWS_PER_ROUND * paths->search.urgent_rounds,
			       FLOWS_PER_ROUND);
}

/* A short silence is most often a busy peer, so it gets only ways that add a rail to the test. */
static void try_a_few(struct braid_paths *paths, const struct braid_way *ways, unsigned count)
{
	uint32_t rails = 0, peer_rails = 0;
	unsigned tried = 0;

	braid_each_lane (lane, paths) {
		rails |= braid_lane_is_live(lane) ? 1U << lane->path.way.rail : 0;
		peer_rails |= braid_lane_is_live(lane) ? 1U << lane->path.way.peer_rail : 0;
	}
	for (const struct braid_way *way = ways; way < ways + count && tried < EARLY_CANDIDATES;
	     way++) {
		if (way->is_doubtful || way->grade != paths->primary->path.way.grade ||
		    (rails >> way->rail & peer_rails >> way->peer_rail & 1))
			continue;
		hello_by(paths, *way);
		rails |= 1U << way->rail;
		peer_rails |= 1U << way->peer_rail;
		tried++;
	}
}

/* Of a pair that has lanes. In a silence they may all cross a dead link, and none is blamed. */
static void try_further_flows(struct braid_paths *paths, struct braid_way way)
{
	const struct braid_search *search = &paths->search;
	unsigned lacking = braid_flows_lacking(paths, way);

	if (search->is_silent && braid_way_is_hashed(paths, way) &&
	    !braid_ways_share_pair(way, paths->primary->path.way))
		hello_by_flows(paths, way, braid_flows_free(paths, way), search->urgent_rounds, 1);
	if (lacking)
		hello_by_flows(paths, way, braid_flows_free(paths, way), 0,
			       lacking + search->backoff);
}

/* Returns whether it awaits repair. */
static bool try_dead_lane(struct braid_lane *lane, struct braid_way way)
{
	struct braid_paths *paths = lane->paths;

	if (lane->health.answers &&
	    (uint16_t)(paths->search.round - lane->health.answered_round) <= ROUNDS_ON_A_FLOW)
		way.flow = lane->path.way.flow;
	if (paths->search.is_silent || !is_held_down(lane))
		hello_by(paths, way);
	return lane->state == BRAID_LANE_DOWN;
}

/*
 * Lanes get a hello in each round, and other pairs take turns. Returns whether one awaits repair.
 */
static bool try_in_turn(struct braid_paths *paths, const struct braid_way *ways, unsigned count)
{
	struct braid_search *search = &paths->search;
	unsigned first = search->next_candidate, tried = 0;
	bool awaits_repair = false;

	for (unsigned i = 0; i < count; i++) {
		struct braid_way way = ways[(first + i) % count];
		struct braid_lane *lane = braid_lane_find(paths, way);

		if (!search->is_silent && !is_wanted(paths, way))
			continue;
		if (braid_lanes_on_pair(paths, way)) {
			try_further_flows(paths, way);
		} else if (lane) {
			awaits_repair |= try_dead_lane(lane, on_next_flow(paths, way));
		} else if (tried++ < CANDIDATES_PER_ROUND) {
			hello_by(paths, on_next_flow(paths, way));
			search->next_candidate = (first + i + 1) % count;
		}
	}
	search->pass += tried <= CANDIDATES_PER_ROUND || search->next_candidate <= first;
	return awaits_repair;
}

/* Returns whether a lane awaits repair. */
static bool send_hellos(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;
	struct braid_way ways[BRAID_PAIR_MAX];
	unsigned count = braid_ways_list(paths, ways);

	if (search->is_urgent)
		test_lanes(paths);
	else if (has_new_record(paths) && braid_lane_is_live(paths->primary))
		hello_by(paths, paths->primary->path.way);
	if (!search->is_urgent || search->is_silent)
		return try_in_turn(paths, ways, count);
	if (!search->has_only_suspects)
		try_a_few(paths, ways, count);
	return false;
}

static void start_round(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;
	const struct braid_local *local = paths->local;

	if (search->is_urgent && search->was_answered)
		braid_health_judge(paths, search->round_started_ns);
	if (search->is_urgent)
		paths->upcalls->wants_record(paths);
	braid_each_lane (lane, paths)
		lane->health.was_heard_in_round = false;
	search->was_answered = false;
	search->hello_at_ns = 0;
	search->round++;
	search->round_revision = local->self.revision;
	search->round_started_ns = local->now_ns;

	uint64_t shortest_ns = shortest_interval_ns(paths);
	uint64_t interval_ns = shortest_ns << search->backoff;
	if (send_hellos(paths) || search->is_urgent)
		interval_ns = braid_min(interval_ns, braid_min(REPAIR_INTERVAL_MAX_NS,
							       local->settings->timeout_ns / 16));
	search->round_at_ns = local->now_ns + braid_max(interval_ns, shortest_ns);
	search->backoff += search->backoff < BACKOFF_MAX;
	search->urgent_rounds += search->is_urgent;
}

static void take_stock(struct braid_paths *paths)
{
	struct braid_way ways[BRAID_PAIR_MAX];
	unsigned count = braid_ways_list(paths, ways);

	paths->search.needs_review = false;
	paths->search.has_wanted = has_new_record(paths);
	for (unsigned i = 0; i < count && !paths->search.has_wanted; i++)
		paths->search.has_wanted = is_wanted(paths, ways[i]);
}

/* Returns whether a lane is suspect. */
static bool listen_to_lanes(struct braid_paths *paths, bool awaits_answer)
{
	struct braid_search *search = &paths->search;
	bool is_late = false, is_silent = false, has_suspect = false;

	braid_each_lane (lane, paths) {
		uint64_t silence_ns = braid_lane_silence_ns(lane, awaits_answer);

		is_late |= silence_ns && silence_ns >= braid_lane_patience_ns(lane);
		is_silent |= silence_ns >= BRAID_SILENCE_NS;
		has_suspect |= braid_lane_is_live(lane) && lane->health.is_suspect;
	}
	if ((is_late && (!search->is_urgent || search->has_only_suspects)) ||
	    (is_silent && !search->is_silent))
		search->round_at_ns = search->backoff = search->was_answered = 0;
	if (is_late && !search->is_urgent) {
		search->urgent_rounds = search->pass = search->next_candidate = 0;
		search->best_heard = BRAID_NO_WAY;
	}
	search->is_urgent = is_late || has_suspect;
	search->has_only_suspects = !is_late;
	search->is_silent = is_silent;
	return has_suspect;
}

/* An answer shows that the silence is the lane's fault, and not that of a crowd. */
static bool take_turn(struct braid_paths *paths)
{
	struct braid_search *search = &paths->search;

	if (search->was_answered)
		return true;
	if (!search->is_silent)
		return braid_network_may_ask_early(paths->network);
	if (!search->turn_at_ns)
		search->turn_at_ns = braid_network_book_round(paths->network);
	if (paths->local->now_ns < search->turn_at_ns)
		return false;
	search->turn_at_ns = 0;
	return true;
}

bool braid_search_tick(struct braid_paths *paths, bool awaits_answer)
{
	struct braid_search *search = &paths->search;
	bool has_suspect = listen_to_lanes(paths, awaits_answer);
	bool is_due = paths->local->now_ns >= search->round_at_ns;

	if (search->is_silent)
		braid_unreachable_review(paths);
	if (is_due && search->needs_review && paths->is_known)
		take_stock(paths);
	if (is_due &&
	    (search->is_urgent ? take_turn(paths) : search->has_wanted && paths->is_known))
		start_round(paths);
	return search->backoff < BACKOFF_UNAIDED &&
	       (has_suspect || (has_new_record(paths) && paths->is_known));
}

struct braid_way braid_search_best(const struct braid_paths *paths)
{
	struct braid_way heard = paths->search.best_heard;

	return braid_way_assess(paths, heard.rail, heard.peer_rail, heard.flow);
}

static void hear_live_lane(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;

	braid_lane_note_answer(lane);
	if (lane != paths->primary)
		return;

	uint64_t hello_at_ns = paths->search.hello_at_ns;
	uint64_t round_trip_ns = hello_at_ns ? braid_max(braid_host_now_ns() - hello_at_ns, 1) : 0;
	paths->search.hello_at_ns = 0;
	if (round_trip_ns)
		braid_lane_note_round_trip(lane, round_trip_ns);
	paths->upcalls->answered(paths, round_trip_ns);
}

/* Returns whether the lane has now answered often enough to be revived. */
static bool hear_dead_lane(struct braid_lane *lane, struct braid_way way, uint16_t round)
{
	struct braid_health *health = &lane->health;

	if (round != health->answered_round)
		health->answers =
			round == (uint16_t)(health->answered_round + 1) ? health->answers + 1 : 1;
	health->answered_round = round;
	lane->path.way.flow = way.flow;
	hasten(lane->paths);
	return health->answers >= ANSWERS_TO_REVIVE;
}

static void take_reply(struct braid_paths *paths, struct braid_way way, uint16_t round)
{
	struct braid_lane *lane = braid_lane_find(paths, way);
	struct braid_search *search = &paths->search;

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
	if (lane)
		braid_lane_note_reply(lane, round);
	if (lane && braid_lane_is_live(lane)) {
		hear_live_lane(lane);
		return;
	}
	if (round == search->round &&
	    braid_way_cost(paths, way, false) <
		    braid_way_cost(paths, braid_search_best(paths), false))
		search->best_heard = way;

	bool is_due = !lane || lane->state == BRAID_LANE_VACANT || hear_dead_lane(lane, way, round);
	if (is_due && is_wanted(paths, way) &&
	    (braid_lane_is_live(paths->primary) || braid_way_is_rdma(way)))
		braid_lane_prove(braid_lane_open(paths, way));
}

void braid_paths_take_hello(struct braid_paths *paths, const struct braid_header *header)
{
	struct braid_way way = braid_way_back(paths, header->way);
	struct braid_path path;

	if (paths->is_stopped || !braid_path_aim(paths, way, &path))
		return;
	paths->search.refused_rails = 0;
	if (header->kind == BRAID_PACKET_HELLO_REPLY) {
		paths->search.backlogged_rails = header->sequence;
		take_reply(paths, way, header->serial);
		return;
	}
	/* The peer keeps asking, so our answers may be going to a neighbour that has moved. */
	if (header->serial > BACKOFF_UNAIDED && path.route.carrier->ops->doubt)
		path.route.carrier->ops->doubt(&path.route);
	paths->upcalls->send_hello(paths, &path.route, BRAID_PACKET_HELLO_REPLY, header->serial);
	if (paths->first_lane.path.way.grade != BRAID_UNUSABLE)
		return;
	/* A peer that we kept waiting has tried every rail, and UDP may merely be read first. */
	if (braid_way_is_rdma(way) || !braid_ways_include_rdma(paths) ||
	    !braid_network_should_explain_udp(paths->network) || !braid_paths_begin(paths))
		braid_lane_open(paths, way);
}
