/*
 * Rounds of hellos. When a lane with work falls silent they test every pair of rails, and a lane is
 * blamed only if the peer answers elsewhere: silence everywhere may be a peer that is stopped.
 * Otherwise they look, ever less often, for pairs that would be of use.
 */
#include "channel/remote.h"

/* Far longer than the progress thread of a computing peer takes to answer. */
#define SILENCE_NS (100 * BRAID_MS)
#define ROUND_NS (25 * BRAID_MS)
#define REPAIR_INTERVAL_MAX_NS BRAID_SECOND
#define BACKOFF_MAX 9
#define CANDIDATES_PER_ROUND 16
/* Mere loss must not kill a lane, nor one lucky packet revive it. */
#define STRIKES_TO_DIE 6
#define ANSWERS_TO_REVIVE 3
/* Doubles with each death in a row. */
#define HOLD_DOWN_NS (100 * BRAID_MS)

static bool say_hello(struct braid_remote *remote, struct braid_route *route,
		      enum braid_packet_kind kind, uint16_t round)
{
	return braid_remote_signal(
		remote, route, (struct braid_header){.kind = kind, .serial = round},
		(struct iovec){remote->hub->encoded_record, remote->hub->encoded_record_size});
}

static void hello_to_pair(struct braid_remote *remote, struct braid_pair pair)
{
	struct braid_path path;

	if (braid_path_aim(remote, pair, &path))
		say_hello(remote, &path.route, BRAID_PACKET_HELLO, remote->search.round);
}

bool braid_search_send_hello(struct braid_remote *remote)
{
	/* After a second hello, a reply could be to either one, so only the first is timed. */
	remote->search.hello_at_ns = remote->timer.deadline_ns ? 0 : braid_host_now_ns();
	remote->search.owes_hello = !say_hello(remote, &remote->primary->path.route,
					       BRAID_PACKET_HELLO, remote->search.round);
	if (remote->search.owes_hello)
		braid_remote_make_ready(remote);
	return !remote->search.owes_hello;
}

static bool shares_a_rail(const struct braid_remote *remote, struct braid_pair pair)
{
	const struct braid_rail *rails = remote->hub->rails->rails;

	braid_each_lane (lane, remote) {
		struct braid_pair used = lane->path.pair;

		/* One interface is two rails if it has addresses of both families. */
		if (braid_lane_is_live(lane) && braid_pairs_are_alike(used, pair) &&
		    (used.peer_rail == pair.peer_rail ||
		     !strcmp(rails[used.rail].name, rails[pair.rail].name)))
			return true;
	}
	return false;
}

static bool is_better(const struct braid_remote *remote, struct braid_pair pair)
{
	return !braid_lane_is_live(remote->primary) ||
	       braid_pair_cost(remote, pair) < braid_pair_cost(remote, remote->primary->path.pair);
}

static bool is_wanted(const struct braid_remote *remote, struct braid_pair pair)
{
	const struct braid_lane *lane = braid_lane_find(remote, pair.rail, pair.peer_rail);

	if (lane && (braid_lane_is_live(lane) || lane->health.is_proven))
		return !braid_lane_is_live(lane);
	return is_better(remote, pair) ||
	       (remote->moves_bulk && remote->lane_count < BRAID_LANE_MAX &&
		pair.grade != BRAID_LOOPBACK &&
		braid_pairs_are_alike(pair, remote->primary->path.pair) &&
		!shares_a_rail(remote, pair));
}

/* If both ends have gained a rail, neither knows of a pair to try until it is told. */
static bool has_new_record(const struct braid_remote *remote)
{
	return remote->search.told_revision != remote->hub->self.revision;
}

static void hasten(struct braid_remote *remote)
{
	struct braid_search *search = &remote->search;

	search->backoff = 0;
	search->round_at_ns = braid_min(search->round_at_ns, remote->hub->now_ns + ROUND_NS);
}

void braid_search_review(struct braid_remote *remote)
{
	struct braid_pair pairs[BRAID_PAIR_MAX];
	unsigned count = braid_pairs_list(remote, pairs);

	remote->search.has_wanted = has_new_record(remote);
	for (unsigned i = 0; i < count; i++)
		remote->search.has_wanted |= is_wanted(remote, pairs[i]);
	hasten(remote);
}

static bool is_held_down(const struct braid_lane *lane)
{
	return lane->remote->hub->now_ns - lane->health.changed_at_ns <
	       HOLD_DOWN_NS << lane->health.deaths;
}

/*
 * Each lane gets a hello in every round; other pairs take turns. Returns whether a lane awaits
 * repair.
 */
static bool hello_to_all(struct braid_remote *remote)
{
	struct braid_search *search = &remote->search;
	struct braid_pair pairs[BRAID_PAIR_MAX];
	unsigned count = braid_pairs_list(remote, pairs), first = search->next_candidate, tried = 0;
	bool awaits_repair = false;

	for (unsigned i = 0; i < count; i++) {
		struct braid_pair pair = pairs[(first + i) % count];
		const struct braid_lane *lane = braid_lane_find(remote, pair.rail, pair.peer_rail);

		if (lane == remote->primary && braid_lane_is_live(lane) && has_new_record(remote)) {
			hello_to_pair(remote, pair);
			continue;
		}
		if (!search->is_urgent && !is_wanted(remote, pair))
			continue;
		awaits_repair |= lane && lane->health.is_proven;
		if (lane ? search->is_urgent || !is_held_down(lane)
			 : tried++ < CANDIDATES_PER_ROUND) {
			hello_to_pair(remote, pair);
			if (!lane)
				search->next_candidate = (first + i + 1) % count;
		}
	}
	return awaits_repair;
}

static bool has_rdma_pair(const struct braid_remote *remote)
{
	struct braid_pair pairs[BRAID_PAIR_MAX];

	return braid_pairs_list(remote, pairs) && braid_pair_is_rdma(pairs[0]);
}

/* Draws the conclusions of an urgent round that was answered. */
static void judge(struct braid_remote *remote)
{
	struct braid_search *search = &remote->search;
	struct braid_health *primary_health = &remote->primary->health;

	braid_each_lane (lane, remote) {
		struct braid_health *health = &lane->health;

		if (health->was_heard_in_round ||
		    (!braid_lane_is_live(lane) && lane != remote->primary))
			continue;
		health->strikes += health->strikes < STRIKES_TO_DIE;
		if (health->strikes < STRIKES_TO_DIE || !braid_lane_is_live(lane))
			continue;
		braid_lane_kill(lane);
		health->was_death_logged = health->is_proven && braid_outage_report_lane(lane);
	}

	/* UDP may just have been quicker to answer than the RDMA rails. */
	struct braid_pair best =
		braid_pair_assess(remote, search->best_heard.rail, search->best_heard.peer_rail);
	if (best.grade != BRAID_UNUSABLE && is_better(remote, best) &&
	    (braid_pair_is_rdma(best) || primary_health->strikes == STRIKES_TO_DIE ||
	     !has_rdma_pair(remote))) {
		struct braid_lane *lane = braid_lane_open(remote, best);

		if (lane)
			lane->health.is_proven = true;
		search->best_heard.rail = UINT8_MAX;
	}
}

static void start_round(struct braid_remote *remote)
{
	struct braid_search *search = &remote->search;

	if (search->is_urgent && search->was_answered)
		judge(remote);
	if (search->is_urgent)
		braid_channel_fetch_record(remote->channel);
	braid_each_lane (lane, remote)
		lane->health.was_heard_in_round = false;
	search->was_answered = false;
	search->hello_at_ns = 0;
	search->round++;
	search->round_revision = remote->hub->self.revision;

	uint64_t interval_ns = ROUND_NS << search->backoff;
	if (hello_to_all(remote) || search->is_urgent)
		interval_ns =
			braid_min(interval_ns, braid_min(REPAIR_INTERVAL_MAX_NS,
							 remote->hub->settings->timeout_ns / 16));
	search->round_at_ns = remote->hub->now_ns + braid_max(interval_ns, ROUND_NS);
	search->backoff += search->backoff < BACKOFF_MAX;
}

static bool has_rdma_under_way(const struct braid_lane *lane)
{
	return lane->rc.connection && lane->rc.connection->rdma_bytes;
}

static bool is_silent(struct braid_lane *lane)
{
	struct braid_remote *remote = lane->remote;
	struct braid_health *health = &lane->health;
	bool has_work =
		lane->congestion.datagram_count || lane->congestion.rc_count ||
		has_rdma_under_way(lane) ||
		(lane == remote->primary && (remote->out.oldest || remote->timer.wants_answer));

	if (!braid_lane_is_live(lane))
		return has_work;
	if (health->has_progressed) {
		health->is_proven = health->was_heard_in_round = true;
		health->strikes = remote->search.refused_rails = 0;
	}
	/* Ticks stop while nothing is under way, so the first one with work starts the clock. */
	if (!has_work || health->has_progressed || !health->quiet_since_ns)
		health->quiet_since_ns = has_work ? remote->hub->now_ns : 0;
	health->has_progressed = false;
	return has_work && remote->hub->now_ns - health->quiet_since_ns >= SILENCE_NS;
}

bool braid_search_tick(struct braid_remote *remote)
{
	struct braid_search *search = &remote->search;
	bool is_urgent = false, is_running = false;

	braid_each_lane (lane, remote) {
		is_urgent |= is_silent(lane);
		is_running |= has_rdma_under_way(lane);
	}
	if (is_urgent && !search->is_urgent) {
		search->round_at_ns = search->backoff = search->was_answered = 0;
		search->best_heard.rail = UINT8_MAX;
	}
	search->is_urgent = is_urgent;
	if (is_urgent)
		braid_unreachable_review(remote);
	if ((is_urgent || (search->has_wanted && remote->is_known)) &&
	    remote->hub->now_ns >= search->round_at_ns)
		start_round(remote);
	return is_running;
}

static void hear_live_lane(struct braid_lane *lane)
{
	struct braid_remote *remote = lane->remote;

	lane->health.has_progressed = true;
	if (lane != remote->primary)
		return;
	if (remote->search.hello_at_ns)
		braid_timer_take_sample(&remote->timer,
					braid_host_now_ns() - remote->search.hello_at_ns);
	remote->search.hello_at_ns = 0;
	braid_timer_note_answer(remote);
}

/* Returns whether the lane has now answered often enough to be revived. */
static bool hear_dead_lane(struct braid_lane *lane, uint16_t round)
{
	struct braid_health *health = &lane->health;

	if (round != health->answered_round)
		health->answers =
			round == (uint16_t)(health->answered_round + 1) ? health->answers + 1 : 1;
	health->answered_round = round;
	hasten(lane->remote);
	return health->answers >= ANSWERS_TO_REVIVE;
}

static void take_reply(struct braid_remote *remote, struct braid_pair pair, uint16_t round)
{
	struct braid_lane *lane = braid_lane_find(remote, pair.rail, pair.peer_rail);
	struct braid_search *search = &remote->search;
	struct braid_pair best =
		braid_pair_assess(remote, search->best_heard.rail, search->best_heard.peer_rail);

	/*
	 * A stopped peer answers many rounds at once when it resumes, so only the last one counts.
	 */
	if (search->is_urgent && round == search->round) {
		search->was_answered = true;
		hasten(remote);
	}
	if (round == search->round && search->told_revision != search->round_revision) {
		search->told_revision = search->round_revision;
		braid_search_review(remote);
	}
	if (lane && braid_lane_is_live(lane)) {
		hear_live_lane(lane);
		return;
	}
	if (round == search->round && braid_pair_cost(remote, pair) < braid_pair_cost(remote, best))
		search->best_heard = pair;

	bool is_due = !lane || !lane->health.is_proven || hear_dead_lane(lane, round);
	if (is_due && is_wanted(remote, pair) &&
	    (braid_lane_is_live(remote->primary) || braid_pair_is_rdma(pair)) &&
	    (lane = braid_lane_open(remote, pair)))
		lane->health.is_proven = true;
}

void braid_search_take_hello(struct braid_remote *remote, struct braid_carrier *carrier,
			     const struct braid_header *header)
{
	struct braid_pair pair = braid_pair_assess(remote, carrier->locator.rail, header->rail);
	struct braid_path path;

	if (braid_channel_has_ended(remote->channel) || !braid_path_aim(remote, pair, &path))
		return;
	remote->search.refused_rails = 0;
	remote->search.has_heard_near |= pair.grade == BRAID_RDMA_NEAR;
	if (header->kind == BRAID_PACKET_HELLO_REPLY) {
		take_reply(remote, pair, header->serial);
		return;
	}
	say_hello(remote, &path.route, BRAID_PACKET_HELLO_REPLY, header->serial);
	if (remote->first_lane.path.pair.grade == BRAID_UNUSABLE)
		braid_lane_open(remote, pair);
}
