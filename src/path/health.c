/*
 * Judges lanes. One is blamed only if the peer answers elsewhere, since silence everywhere may be a
 * peer that is stopped. Suspicion comes early, and only moves its frames; any answer ends it. Death
 * comes later, and is told to the user.
 */
#include "path/internal.h"

/* Until one is measured. A first contact may also wait for the peer to open its endpoint. */
#define FIRST_ROUND_TRIP_NS (5 * BRAID_MS)
#define USUAL_ROUND_TRIP_NS BRAID_MS
#define ROUND_TRIPS_OF_PATIENCE 4
/* A kernel may take this long to run a process that has become ready. */
#define PATIENCE_MIN_NS (5 * BRAID_MS)
#define STRIKES_TO_SUSPECT 2
/* Mere loss must not kill a lane. */
#define STRIKES_TO_DIE 6
#define DYING_NS (150 * BRAID_MS)
/* A queue may grow, so a lane gets several times the longest delay that has been seen. */
#define DELAYS_TO_DIE 4
#define DYING_MAX_NS (2 * BRAID_SECOND)
/* Other peers may keep a backlog up for good, and that must not hide a dead lane. */
#define BACKLOG_MAX_NS (3 * BRAID_SECOND)
/* RoCE's first packet waits for ARP, which asks again after a second. */
#define FIRST_CONTACT_NS (1500 * BRAID_MS)
/* A new connection costs more than a resend, so it gets so many times as long. */
#define CONNECTION_PATIENCE 3
/* For each lane: several times the fragments that it has under way. */
#define STEPS_TO_OUTRUN 16

uint64_t braid_lane_round_trip_ns(const struct braid_lane *lane)
{
	uint64_t round_trip_ns = lane->health.round_trip_ns
					 ? lane->health.round_trip_ns
					 : lane->paths->primary->health.round_trip_ns;

	if (round_trip_ns)
		return round_trip_ns;
	return lane->state == BRAID_LANE_PROVEN ? USUAL_ROUND_TRIP_NS : FIRST_ROUND_TRIP_NS;
}

/* A long sample is more often a busy process than a slow network, so the least one counts most. */
void braid_lane_note_round_trip(struct braid_lane *lane, uint64_t sample_ns)
{
	uint64_t known_ns = lane->health.round_trip_ns;
	uint64_t most_ns = known_ns ? known_ns + known_ns / 8 + BRAID_US : USUAL_ROUND_TRIP_NS;

	sample_ns = braid_min(sample_ns, BRAID_SECOND) | 1;
	lane->health.round_trip_ns = braid_min(sample_ns, most_ns) | 1;
	if (!lane->health.least_sample_ns || sample_ns < lane->health.least_sample_ns)
		lane->health.least_sample_ns = sample_ns;
}

uint64_t braid_lane_patience_ns(const struct braid_lane *lane)
{
	uint64_t least_ns = braid_max(PATIENCE_MIN_NS, lane->paths->tolerance_ns);

	return braid_min(
		braid_max(ROUND_TRIPS_OF_PATIENCE * braid_lane_round_trip_ns(lane), least_ns),
		BRAID_SILENCE_NS);
}

/* Queues in the network can keep one lane waiting this long while another answers. */
static void tolerate(struct braid_paths *paths, uint64_t delay_ns)
{
	paths->tolerance_ns = braid_max(paths->tolerance_ns, braid_min(delay_ns, BRAID_SILENCE_NS));
}

/* A hello that earned a strike, and is answered after all, was waiting in a queue. */
void braid_lane_note_reply(struct braid_lane *lane, uint16_t round)
{
	const struct braid_health *health = &lane->health;
	uint64_t delay_ns = lane->paths->local->now_ns - health->struck_at_ns;

	if (health->struck_at_ns && delay_ns < DYING_MAX_NS &&
	    (int16_t)(round - health->struck_round) <= 0)
		braid_network_note_delay(lane->paths->network, delay_ns);
}

void braid_lane_note_answer(struct braid_lane *lane)
{
	struct braid_promotion *rc = &lane->rc;

	braid_lane_note_progress(lane);
	if (!rc->stalled_since_ns)
		return;
	rc->heard_at_ns = rc->heard_at_ns ? rc->heard_at_ns : lane->paths->local->now_ns;
	rc->last_heard_at_ns = lane->paths->local->now_ns;
}

static void acquit(struct braid_lane *lane)
{
	struct braid_health *health = &lane->health;

	braid_lane_prove(lane);
	if (health->strikes)
		tolerate(lane->paths, lane->paths->local->now_ns - health->struck_at_ns);
	health->was_heard_in_round = true;
	health->strikes = lane->paths->search.refused_rails = 0;
	if (!health->is_suspect)
		return;
	health->is_suspect = false;
	braid_lanes_review(lane->paths);
}

uint64_t braid_lane_silence_ns(struct braid_lane *lane, bool awaits_answer)
{
	struct braid_health *health = &lane->health;
	uint64_t now_ns = lane->paths->local->now_ns;

	if (braid_lane_is_live(lane) && health->has_progressed)
		acquit(lane);

	bool has_work =
		braid_lane_has_work(lane) || (lane == lane->paths->primary && awaits_answer);
	if (!braid_lane_is_live(lane))
		return has_work ? BRAID_SILENCE_NS : 0;
	/* Ticks stop while nothing is under way, so the first one with work starts the clock. */
	if (!has_work || health->has_progressed || !health->quiet_since_ns)
		health->quiet_since_ns = has_work ? now_ns : 0;
	health->has_progressed = false;
	return has_work ? now_ns - health->quiet_since_ns : 0;
}

/* Once one peer has needed UDP, others are not waited for: each would cost that time again. */
static bool has_waited_for_rdma(const struct braid_paths *paths)
{
	const struct braid_lane *primary = paths->primary;
	const struct braid_local *local = paths->local;

	return !braid_lane_is_live(primary) && primary->health.strikes == STRIKES_TO_DIE &&
	       (braid_lane_has_worked(primary) ||
		!braid_network_should_explain_udp(paths->network) ||
		local->now_ns - primary->health.quiet_since_ns >=
			braid_min(FIRST_CONTACT_NS, local->settings->timeout_ns / 4));
}

static bool has_stand_in(const struct braid_lane *lane)
{
	braid_each_lane (other, lane->paths)
		if (braid_lane_is_trusted(other) && !other->health.strikes &&
		    other->path.way.grade <= lane->path.way.grade)
			return true;
	return false;
}

static bool has_struck_out(const struct braid_lane *lane, unsigned strikes, uint64_t duration_ns)
{
	return braid_lane_is_live(lane) && lane->health.strikes >= strikes &&
	       lane->paths->local->now_ns - lane->health.struck_at_ns >= duration_ns;
}

static bool is_due_for_suspicion(const struct braid_lane *lane)
{
	return has_struck_out(lane, STRIKES_TO_SUSPECT, braid_lane_patience_ns(lane));
}

/* UDP may just have been quicker to answer than the RDMA rails. */
static void open_best_heard(struct braid_paths *paths)
{
	struct braid_way best = braid_search_best(paths);
	const struct braid_lane *primary = paths->primary;
	bool is_needed = is_due_for_suspicion(primary) && !has_stand_in(primary) &&
			 best.grade <= primary->path.way.grade;

	if (best.grade == BRAID_UNUSABLE || !(is_needed || braid_way_is_better(paths, best)) ||
	    !(braid_way_is_rdma(best) || has_waited_for_rdma(paths) ||
	      !braid_ways_include_rdma(paths) || (braid_lane_is_live(primary) && is_needed)))
		return;
	braid_lane_prove(braid_lane_open(paths, best));
	paths->search.best_heard = BRAID_NO_WAY;
}

/* If another flow of its pair works, a link inside the fabric is to blame, and no rail is lost. */
static void condemn(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;

	if (!braid_lane_has_worked(lane))
		braid_network_note_reach(paths->network, lane->path.way.rail, false);
	braid_flows_shun(paths, lane->path.way.flow);
	braid_lane_kill(lane);
	lane->health.was_death_logged =
		lane->state == BRAID_LANE_DOWN &&
		braid_network_report_reach(paths->network, lane->path.way.rail, paths->record,
					   false);
}

/* A process that seldom gets a core is far behind on a busy rail, yet answers at once elsewhere. */
static bool may_wait_in_backlog(const struct braid_lane *lane)
{
	const struct braid_paths *paths = lane->paths;

	return braid_lane_is_live(lane) &&
	       paths->local->now_ns - lane->health.struck_at_ns < BACKLOG_MAX_NS &&
	       (paths->search.backlogged_rails >> lane->path.way.peer_rail & 1 ||
		braid_network_backlogged_rails(paths->network) >> lane->path.way.rail & 1);
}

static uint64_t dying_ns(const struct braid_paths *paths)
{
	uint64_t queued_ns = DELAYS_TO_DIE * braid_network_recent_delay_ns(paths->network);

	return braid_min(braid_max(DYING_NS, queued_ns), DYING_MAX_NS);
}

void braid_health_judge(struct braid_paths *paths, uint64_t round_started_ns)
{
	braid_each_lane (lane, paths) {
		struct braid_health *health = &lane->health;

		if (health->was_heard_in_round ||
		    (!braid_lane_is_live(lane) && lane != paths->primary))
			continue;
		if (!health->strikes)
			health->struck_at_ns = round_started_ns;
		health->struck_round = paths->search.round;
		health->strikes =
			braid_min(health->strikes + 1,
				  may_wait_in_backlog(lane) ? STRIKES_TO_SUSPECT : STRIKES_TO_DIE);
	}
	braid_each_lane (lane, paths)
		if (has_struck_out(lane, STRIKES_TO_DIE, dying_ns(paths)))
			condemn(lane);
	open_best_heard(paths);
	braid_each_lane (lane, paths) {
		if (lane->health.is_suspect || !is_due_for_suspicion(lane) || !has_stand_in(lane))
			continue;
		lane->health.is_suspect = true;
		lane->health.was_primary |= lane == paths->primary;
		paths->upcalls->rerouted(paths, lane);
		braid_lanes_review(paths);
	}
}

/*
 * In a crowded fabric every read is slow, and new connections would only add to that. So reads are
 * given up only if the other connections have far outrun them, or long ago finished all their work.
 */
static bool is_left_behind(const struct braid_lane *lane, uint64_t stalled_ns)
{
	const struct braid_paths *paths = lane->paths;
	uint32_t steps = paths->rc_steps - lane->rc.stalled_at_step;

	if (steps >= STEPS_TO_OUTRUN * paths->lane_count)
		return true;
	return steps && paths->rc_stepped_at_ns - lane->rc.stalled_since_ns <= stalled_ns / 2;
}

/* A connection is a flow of its own, so its lane's hellos may pass where its packets do not. */
static bool is_stuck(struct braid_lane *lane)
{
	struct braid_promotion *rc = &lane->rc;
	uint64_t now_ns = lane->paths->local->now_ns, stalled_ns = now_ns - rc->stalled_since_ns;
	uint64_t patience_ns = CONNECTION_PATIENCE * braid_lane_patience_ns(lane);

	if (!braid_lane_has_rdma_under_way(lane))
		return rc->heard_at_ns && rc->last_heard_at_ns - rc->heard_at_ns >= patience_ns;

	uint64_t usual_ns =
		(uint64_t)((double)rc->connection->rdma_bytes / braid_lane_bytes_per_ns(lane));
	return stalled_ns >= patience_ns + 2 * usual_ns &&
	       (lane->health.is_suspect || is_left_behind(lane, stalled_ns));
}

void braid_health_watch_connections(struct braid_paths *paths)
{
	braid_each_lane (lane, paths) {
		struct braid_promotion *rc = &lane->rc;
		bool has_work = lane->congestion.rc_count || braid_lane_has_rdma_under_way(lane);

		if (!braid_lane_connection(lane))
			continue;
		if (rc->has_progressed) {
			paths->rc_steps++;
			paths->rc_stepped_at_ns = paths->local->now_ns;
		}
		if (rc->has_progressed || !has_work || !rc->stalled_since_ns) {
			rc->stalled_since_ns = has_work ? paths->local->now_ns : 0;
			rc->stalled_at_step = paths->rc_steps;
			rc->heard_at_ns = rc->has_progressed = 0;
		} else if (is_stuck(lane)) {
			/*
			 * The next one takes another path, and is tested before it carries
			 * anything.
			 */
			rc->failures = braid_min(rc->failures, 1);
			if (!lane->health.is_suspect)
				tolerate(paths, braid_lane_patience_ns(lane) * 3 / 2);
			braid_promotion_drop(lane);
		}
	}
}
