/*
 * Moves a busy lane from UD to an RC connection, and back if that fails. The handshake travels as
 * sequenced frames, so it needs no timer and data keeps flowing. docs/wire.md has its table.
 */
#include "base/log.h"
#include "path/internal.h"

/* Recent traffic counts frames plus KiB sent, and is halved about every second. */
#define TRAFFIC_TO_PROMOTE 32
#define COOL_DOWN_NS (250 * BRAID_MS)
#define FAILURES_MAX 8
/* Time for the NIC to try three times. */
#define TEST_NS (600 * BRAID_MS)
/* Only a connection this idle gives way. Taking from busy peers would thrash in an all-to-all. */
#define COLD_NS (2 * BRAID_SECOND)

static void enter(struct braid_lane *lane, enum braid_rc_state state)
{
	static const unsigned may_follow[] = {
		[BRAID_RC_NONE] = BRAID_TO(BRAID_RC_BUILDING),
		[BRAID_RC_BUILDING] = BRAID_TO(BRAID_RC_OFFERED) | BRAID_TO(BRAID_RC_CONNECTING) |
				      BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_OFFERED] = BRAID_TO(BRAID_RC_CONNECTING) | BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_CONNECTING] = BRAID_TO(BRAID_RC_CONNECTED) | BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_CONNECTED] = BRAID_TO(BRAID_RC_TESTING) | BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_TESTING] = BRAID_TO(BRAID_RC_OPEN) | BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_OPEN] = BRAID_TO(BRAID_RC_NONE),
	};
	struct braid_promotion *rc = &lane->rc;

	BRAID_ASSERT(may_follow[rc->state] & BRAID_TO(state));
	BRAID_ASSERT(!rc->connection == (state < BRAID_RC_OFFERED));
	BRAID_ASSERT(!rc->peer_attempt == (state < BRAID_RC_CONNECTING));
	BRAID_ASSERT(state == BRAID_RC_NONE || braid_lane_is_live(lane));
	rc->state = state;
}

static bool tell(struct braid_paths *paths, struct braid_control control)
{
	return !paths->is_stopped && !paths->local->is_leaving &&
	       paths->upcalls->send_control(paths, &control);
}

static bool tell_of(struct braid_lane *lane, enum braid_control_kind kind)
{
	struct braid_control control = {.kind = kind,
					.sender_rail = lane->path.way.rail,
					.receiver_rail = lane->path.way.peer_rail,
					.flow = lane->path.way.flow,
					.sender_attempt = lane->rc.attempt,
					.receiver_attempt = lane->rc.peer_attempt};

	if (kind == BRAID_CONTROL_OFFER)
		control.offer = lane->rc.connection->offer;
	return tell(lane->paths, control);
}

static void cool_down(struct braid_lane *lane)
{
	struct braid_promotion *rc = &lane->rc;

	rc->cool_until_ns = lane->paths->local->now_ns + (COOL_DOWN_NS << rc->failures);
	rc->failures += rc->failures < FAILURES_MAX;
}

static void retire(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;
	struct braid_promotion *rc = &lane->rc;
	bool was_built = rc->state != BRAID_RC_BUILDING;

	/*
	 * This is the write fence: the peer stops its queue pair before it reads any later frame.
	 */
	if ((was_built || rc->peer_attempt) && !tell_of(lane, BRAID_CONTROL_CLOSE) &&
	    !paths->local->is_leaving)
		paths->upcalls->give_up(paths, "was given up: this process is out of memory");
	if (rc->connection)
		braid_rc_retire(rc->connection);
	rc->connection = NULL;
	rc->peer_attempt = 0;
	rc->has_offered = rc->is_peer_ready = false;
	rc->stalled_since_ns = 0;
	enter(lane, BRAID_RC_NONE);
	if (!was_built)
		return;
	paths->upcalls->rerouted(paths, lane);
	braid_lanes_review(paths);
}

void braid_promotion_drop(struct braid_lane *lane)
{
	if (lane->rc.state == BRAID_RC_NONE)
		return;
	retire(lane);
	cool_down(lane);
	/* It may have failed because the path's MTU has fallen. */
	lane->mtu.is_known = false;
}

void braid_promotion_replace(struct braid_lane *lane)
{
	retire(lane);
	braid_paths_urge_connection(lane->paths);
}

void braid_lane_drop_if_stuck(struct braid_lane *lane)
{
	if (lane == lane->paths->primary || lane->congestion.rc_count)
		braid_promotion_drop(lane);
}

static void take_breakage(void *lane)
{
	braid_promotion_drop(lane);
}

static uint32_t traffic_of(const struct braid_lane *lane)
{
	return lane->rc.connection->posted + lane->paths->upcalls->count_arrivals(lane->paths);
}

static bool is_in_use(const struct braid_lane *lane)
{
	return lane->rc.traffic != traffic_of(lane) || lane->rc.connection->rdma_bytes;
}

void braid_paths_visit(struct braid_paths *paths)
{
	paths->recent_traffic /= 2;
	paths->tolerance_ns /= 2;
	if (paths->is_known && paths->search.told_revision != paths->local->self.revision)
		braid_task_ask_for_ticks(&paths->task);
	braid_each_lane (lane, paths) {
		if (lane->rc.connection && is_in_use(lane)) {
			lane->rc.traffic = traffic_of(lane);
			lane->rc.used_at_ns = paths->local->now_ns;
			/* Rare failures in a long job must not add up to the longest back-off. */
			lane->rc.failures -= lane->rc.failures && lane->rc.state == BRAID_RC_OPEN;
		}
	}
}

static bool is_further_flow(const struct braid_lane *lane)
{
	return lane->has_sibling && lane != lane->paths->primary;
}

/* When it was last of use. A peer loses little with a further flow, so that counts as long ago. */
static uint64_t warmth_of(const struct braid_lane *lane)
{
	if (is_further_flow(lane) && !braid_lane_has_work(lane))
		return 0;
	return is_in_use(lane) ? UINT64_MAX : lane->rc.used_at_ns + COLD_NS;
}

/* Takes the endpoint's coldest connection. Its queue pair is free after a cool-down. */
static bool evict(const struct braid_paths *paths)
{
	struct braid_lane *coldest = NULL;

	for (unsigned nic = 0; nic < paths->local->rails->nic_count; nic++) {
		const struct braid_rc *rc = braid_network_rc_on(paths->network, nic);

		if (!rc)
			continue;
		braid_list_each (struct braid_rc_connection, connection, &rc->connections, link) {
			struct braid_lane *lane = connection->owner;

			if (lane && lane->rc.state != BRAID_RC_BUILDING &&
			    (!coldest || warmth_of(lane) < warmth_of(coldest)))
				coldest = lane;
		}
	}
	if (!coldest || warmth_of(coldest) > paths->local->now_ns)
		return false;
	retire(coldest);
	cool_down(coldest);
	return true;
}

static void refuse(struct braid_lane *lane, bool is_over_budget)
{
	/*
	 * The peer now backs off, so if room turns up in the next seconds, we must make the offer.
	 */
	if (lane->rc.peer_attempt)
		braid_paths_urge_connection(lane->paths);
	retire(lane);
	if (is_further_flow(lane)) {
		cool_down(lane);
		return;
	}
	/* Checking our own budget costs little, so only the device's refusal backs off. */
	if (evict(lane->paths) || is_over_budget)
		lane->rc.failures = braid_min(lane->rc.failures, 1);
	cool_down(lane);
}

/* -EINPROGRESS until it exists, and -EDQUOT if the settings allow no more. */
static int make_queue_pair(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;
	const struct braid_rail *rail = &paths->local->rails->rails[lane->path.way.rail];
	struct braid_rc *carrier;
	uint64_t first_psn;
	int error;

	if (!lane->rc.connection) {
		if (!braid_network_may_connect(paths->network) ||
		    (is_further_flow(lane) && !braid_promotion_has_room_for_flow(paths)))
			return -EDQUOT;
		if ((error = braid_network_open_rc(paths->network, rail, take_breakage,
						   &carrier)) ||
		    (error = braid_host_random(&first_psn)))
			return error;
		if (braid_rc_is_busy(carrier))
			return -EINPROGRESS;
		lane->rc.connection =
			braid_rc_create(carrier, rail, first_psn, lane->path.route.mtu, lane);
		if (!lane->rc.connection)
			return -ENOMEM;
	}
	if ((error = braid_rc_outcome(lane->rc.connection)) && error != -EINPROGRESS)
		braid_info("%s gave no RC queue pair: %s\n", rail->name, strerror(-error));
	return error;
}

static void start_connecting(struct braid_lane *lane)
{
	const struct braid_locator *locator =
		braid_record_locator(lane->paths->record, lane->path.way.peer_rail);

	/* A lane dies with its locator. */
	BRAID_ASSERT(locator);
	enter(lane, BRAID_RC_CONNECTING);
	braid_rc_connect(lane->rc.connection, locator, &lane->rc.peer_offer);
}

static void keep_building(struct braid_lane *lane)
{
	int error = make_queue_pair(lane);

	if (error == -EINPROGRESS)
		return;
	if (error) {
		refuse(lane, error == -EDQUOT);
		return;
	}
	lane->rc.traffic = 0;
	lane->rc.used_at_ns = lane->paths->local->now_ns;
	if (lane->rc.peer_attempt) {
		start_connecting(lane);
		return;
	}
	enter(lane, BRAID_RC_OFFERED);
	lane->paths->recent_traffic = 0;
	lane->rc.has_offered = true;
	if (!tell_of(lane, BRAID_CONTROL_OFFER))
		braid_promotion_drop(lane);
}

static void keep_connecting(struct braid_lane *lane)
{
	int error = braid_rc_outcome(lane->rc.connection);

	if (error == -EINPROGRESS)
		return;
	if (error)
		braid_warn("cannot connect an RC queue pair on %s: %s\n",
			   lane->rc.connection->rail->name, strerror(-error));
	if (error ||
	    !tell_of(lane, lane->rc.has_offered ? BRAID_CONTROL_READY : BRAID_CONTROL_OFFER))
		braid_promotion_drop(lane);
	else
		enter(lane, BRAID_RC_CONNECTED);
}

/* Its packets may take another path than the lane's hellos, and data must not be what finds out. */
static void start_test(struct braid_lane *lane)
{
	enter(lane, BRAID_RC_TESTING);
	lane->rc.stalled_since_ns = lane->paths->local->now_ns;
	braid_rc_flush(lane->rc.connection);
	braid_network_use(lane->paths->network, lane->rc.connection->route.carrier);
}

static void keep_testing(struct braid_lane *lane)
{
	if (!braid_rc_has_passed_test(lane->rc.connection)) {
		if (lane->paths->local->now_ns - lane->rc.stalled_since_ns >= TEST_NS)
			braid_promotion_drop(lane);
		return;
	}
	enter(lane, BRAID_RC_OPEN);
	lane->rc.stalled_since_ns = 0;
	braid_pace_begin(lane);
	lane->paths->upcalls->rerouted(lane->paths, lane);
	braid_lanes_review(lane->paths);
}

/* Takes each step that is possible now. Returns whether the next waits for the device. */
static bool advance(struct braid_lane *lane)
{
	const struct braid_promotion *rc = &lane->rc;

	if (rc->state == BRAID_RC_BUILDING)
		keep_building(lane);
	if (rc->state == BRAID_RC_OFFERED && rc->peer_attempt)
		start_connecting(lane);
	if (rc->state == BRAID_RC_CONNECTING)
		keep_connecting(lane);
	if (rc->state == BRAID_RC_CONNECTED && rc->is_peer_ready)
		start_test(lane);
	if (rc->state == BRAID_RC_TESTING)
		keep_testing(lane);
	return rc->state == BRAID_RC_BUILDING || rc->state == BRAID_RC_CONNECTING ||
	       rc->state == BRAID_RC_TESTING;
}

static void start_building(struct braid_lane *lane)
{
	enter(lane, BRAID_RC_BUILDING);
	lane->rc.attempt = ++lane->paths->attempt_count;
}

/* Further flows leave half of the budget for rails, and further rails a quarter for other peers. */
bool braid_promotion_has_room_for_flow(const struct braid_paths *paths)
{
	return braid_network_connection_count(paths->network) < paths->local->settings->rc_max / 2;
}

/* Such data takes few frames, so it hardly counts as traffic. */
static bool has_rdma_under_way(const struct braid_paths *paths)
{
	braid_each_lane (lane, paths)
		if (braid_lane_has_rdma_under_way(lane))
			return true;
	return false;
}

static bool deserves_connection(const struct braid_lane *lane)
{
	const struct braid_paths *paths = lane->paths;
	unsigned budget = paths->local->settings->rc_max;

	if (!(paths->local->settings->links & BRAID_LINK_RC) || !budget)
		return false;
	if (lane == paths->primary)
		return paths->recent_traffic >= TRAFFIC_TO_PROMOTE || has_rdma_under_way(paths);
	if (paths->primary->rc.state != BRAID_RC_OPEN || !braid_lane_may_take_bulk(lane))
		return false;
	if (is_further_flow(lane))
		return paths->is_heavy && braid_promotion_has_room_for_flow(paths);
	return (paths->moves_bulk || (lane->health.was_primary && !lane->form.is_sluggish)) &&
	       braid_network_connection_count(paths->network) < budget - budget / 4;
}

void braid_paths_urge_connection(struct braid_paths *paths)
{
	paths->recent_traffic = braid_max(paths->recent_traffic, 8 * TRAFFIC_TO_PROMOTE);
}

bool braid_paths_expect_connection(const struct braid_paths *paths)
{
	const struct braid_lane *lane = paths->primary;

	if (lane->rc.state != BRAID_RC_NONE)
		return lane->rc.state != BRAID_RC_OPEN;
	return braid_lane_is_live(lane) && braid_lane_is_rdma(lane) && !paths->is_stopped &&
	       paths->local->now_ns >= lane->rc.cool_until_ns &&
	       braid_network_may_connect(paths->network);
}

bool braid_paths_test_connection(const struct braid_paths *paths)
{
	braid_each_lane (lane, paths)
		if (lane->rc.state == BRAID_RC_TESTING &&
		    paths->local->now_ns - lane->rc.stalled_since_ns < braid_lane_patience_ns(lane))
			return true;
	return false;
}

/*
 * A guessed lane may join two planes. LIDs and queue pair numbers repeat between those, so a
 * connection on it would send to a stranger's queue pair. One with too large an MTU would hang.
 */
bool braid_promotion_tick(struct braid_paths *paths)
{
	bool is_running = false;

	braid_each_lane (lane, paths) {
		bool is_due = lane->rc.state == BRAID_RC_NONE && lane->state == BRAID_LANE_PROVEN &&
			      braid_lane_is_rdma(lane) && paths->is_known &&
			      paths->local->now_ns >= lane->rc.cool_until_ns &&
			      deserves_connection(lane);

		if (is_due && lane->mtu.is_known)
			start_building(lane);
		else if (is_due)
			braid_mtu_doubt(lane);
		is_running |= advance(lane);
	}
	return is_running;
}

/*
 * An offer may be older than a failure that we have seen, so it revives no lane. It proves a new
 * one.
 */
static struct braid_lane *lane_for_offer(struct braid_paths *paths, struct braid_lane *lane,
					 const struct braid_control *offer)
{
	struct braid_way way =
		braid_way_assess(paths, offer->receiver_rail, offer->sender_rail, offer->flow);

	/*
	 * The peer's hello was lost, and its address may lack this rail. Its reply will bring the
	 * whole record.
	 */
	if (!paths->record->is_whole)
		braid_paths_send_hello(paths, false);
	if (braid_way_is_rdma(way) && (!lane || !braid_lane_has_worked(lane)))
		braid_lane_prove(lane = braid_lane_open(paths, way));
	if (lane && braid_lane_is_live(lane) && braid_way_is_rdma(way))
		return lane;
	tell(paths, (struct braid_control){.kind = BRAID_CONTROL_CLOSE,
					   .sender_rail = offer->receiver_rail,
					   .receiver_rail = offer->sender_rail,
					   .flow = offer->flow,
					   .receiver_attempt = offer->sender_attempt});
	braid_paths_urge_connection(paths);
	return NULL;
}

/* Returns the lane that has taken it, or NULL. */
static struct braid_lane *take_offer(struct braid_paths *paths, struct braid_lane *lane,
				     const struct braid_control *offer)
{
	bool is_started = lane && lane->rc.state != BRAID_RC_NONE;
	bool awaits_offer = is_started && !lane->rc.peer_attempt;
	bool is_answer = offer->receiver_attempt != 0;

	/* It answers an attempt that we gave up. */
	if (is_answer &&
	    !(awaits_offer && lane->rc.has_offered && offer->receiver_attempt == lane->rc.attempt))
		return NULL;
	if (!awaits_offer) {
		if (is_started)
			retire(lane);
		if (!(lane = lane_for_offer(paths, lane, offer)))
			return NULL;
		start_building(lane);
	}
	lane->rc.peer_attempt = offer->sender_attempt;
	lane->rc.peer_offer = offer->offer;
	lane->rc.is_peer_ready = is_answer;
	return lane;
}

BRAID_SLOW void braid_paths_take_control(struct braid_paths *paths, const char *frame, size_t size)
{
	struct braid_control control;

	if (size != sizeof(control) || paths->is_stopped)
		return;
	memcpy(&control, frame, size);
	control.flow %= BRAID_FLOW_MAX;

	struct braid_lane *lane = braid_lane_find(paths, (struct braid_way){control.receiver_rail,
									    control.sender_rail,
									    .flow = control.flow});
	struct braid_promotion *rc = lane && lane->rc.state != BRAID_RC_NONE ? &lane->rc : NULL;
	bool names_ours = rc && control.receiver_attempt == rc->attempt;
	bool names_theirs = rc && rc->peer_attempt && control.sender_attempt == rc->peer_attempt;

	if (control.kind == BRAID_CONTROL_OFFER && control.sender_attempt)
		lane = take_offer(paths, lane, &control);
	else if (control.kind == BRAID_CONTROL_READY && names_ours && names_theirs)
		rc->is_peer_ready = true;
	else if (control.kind == BRAID_CONTROL_CLOSE && (names_ours || names_theirs))
		braid_promotion_drop(lane);
	if (lane && advance(lane))
		braid_task_ask_for_ticks(&paths->task);
}
