/*
 * Moves a busy lane from UD to an RC connection, and back if that fails. The handshake travels as
 * sequenced frames, so it needs no timer and data keeps flowing. docs/wire.md has its table.
 */
#include "path/internal.h"

/* Recent traffic counts frames plus KiB sent, and is halved about every second. */
#define TRAFFIC_TO_PROMOTE 32
#define COOL_DOWN_NS (250 * BRAID_MS)
#define FAILURES_MAX 8
/* Only a connection this idle gives way. Taking from busy peers would thrash in an all-to-all. */
#define COLD_NS (2 * BRAID_SECOND)

static void enter(struct braid_lane *lane, enum braid_rc_state state)
{
	static const unsigned may_follow[] = {
		[BRAID_RC_NONE] = BRAID_TO(BRAID_RC_OFFERED),
		[BRAID_RC_OFFERED] = BRAID_TO(BRAID_RC_CONNECTED) | BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_CONNECTED] = BRAID_TO(BRAID_RC_OPEN) | BRAID_TO(BRAID_RC_NONE),
		[BRAID_RC_OPEN] = BRAID_TO(BRAID_RC_NONE),
	};
	struct braid_promotion *rc = &lane->rc;

	BRAID_ASSERT(may_follow[rc->state] & BRAID_TO(state));
	BRAID_ASSERT(!rc->connection == (state == BRAID_RC_NONE));
	BRAID_ASSERT(!rc->peer_attempt == (state < BRAID_RC_CONNECTED));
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
	return tell(lane->paths, (struct braid_control){.kind = kind,
							.sender_rail = lane->path.pair.rail,
							.receiver_rail = lane->path.pair.peer_rail,
							.sender_attempt = lane->rc.attempt,
							.receiver_attempt = lane->rc.peer_attempt,
							.offer = lane->rc.connection->offer});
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

	/*
	 * This is the write fence: the peer stops its queue pair before it reads any later frame.
	 */
	if (!tell_of(lane, BRAID_CONTROL_CLOSE) && !paths->local->is_leaving)
		paths->upcalls->give_up(paths, "was given up: this process is out of memory");
	braid_rc_retire(rc->connection);
	rc->connection = NULL;
	rc->peer_attempt = 0;
	enter(lane, BRAID_RC_NONE);
	paths->upcalls->rerouted(paths, lane);
	braid_lanes_review(paths);
}

void braid_promotion_drop(struct braid_lane *lane)
{
	if (lane->rc.state == BRAID_RC_NONE)
		return;
	retire(lane);
	cool_down(lane);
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
	braid_each_lane (lane, paths) {
		if (lane->rc.state != BRAID_RC_NONE && is_in_use(lane)) {
			lane->rc.traffic = traffic_of(lane);
			lane->rc.used_at_ns = paths->local->now_ns;
		}
	}
}

/* Returns the endpoint's coldest peer to UD. Its queue pair is free after a cool-down. */
static bool evict(const struct braid_paths *paths)
{
	struct braid_lane *coldest = NULL;

	for (unsigned nic = 0; nic < paths->local->rails->nic_count; nic++) {
		const struct braid_rc *rc = braid_network_rc_on(paths->network, nic);

		if (!rc)
			continue;
		braid_list_each (struct braid_rc_connection, connection, &rc->connections, link) {
			struct braid_lane *lane = connection->owner;

			if (lane && !is_in_use(lane) &&
			    (!coldest || lane->rc.used_at_ns < coldest->rc.used_at_ns))
				coldest = lane;
		}
	}
	if (!coldest || paths->local->now_ns - coldest->rc.used_at_ns < COLD_NS)
		return false;
	retire(coldest);
	return true;
}

static bool create(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;
	const struct braid_rail *rail = &paths->local->rails->rails[lane->path.pair.rail];
	bool is_allowed = braid_network_may_connect(paths->network);
	struct braid_rc *carrier =
		is_allowed ? braid_network_open_rc(paths->network, rail, take_breakage) : NULL;
	uint64_t first_psn;

	if (carrier && !braid_host_random(&first_psn))
		lane->rc.connection = braid_rc_create(carrier, rail, first_psn, lane);
	if (!lane->rc.connection) {
		/* Checking our own budget costs little, so only the device's refusal backs off. */
		if (evict(paths) || !is_allowed)
			lane->rc.failures = braid_min(lane->rc.failures, 1);
		cool_down(lane);
		return false;
	}
	lane->rc.attempt = ++paths->attempt_count;
	lane->rc.traffic = 0;
	lane->rc.used_at_ns = paths->local->now_ns;
	enter(lane, BRAID_RC_OFFERED);
	return true;
}

/* A peer's further connections leave a quarter of the budget for other peers' first ones. */
static bool deserves_connection(const struct braid_lane *lane)
{
	const struct braid_paths *paths = lane->paths;
	unsigned budget = paths->local->settings->rc_max;

	if (lane == paths->primary)
		return paths->recent_traffic >= TRAFFIC_TO_PROMOTE;
	return paths->primary->rc.state == BRAID_RC_OPEN &&
	       (paths->moves_bulk || lane->health.was_primary ||
		braid_pair_cost(paths, lane->path.pair) <
			braid_pair_cost(paths, paths->primary->path.pair)) &&
	       braid_network_connection_count(paths->network) < budget - budget / 4;
}

void braid_paths_urge_connection(struct braid_paths *paths)
{
	paths->recent_traffic = braid_max(paths->recent_traffic, 8 * TRAFFIC_TO_PROMOTE);
}

/*
 * A guessed lane may join two planes. LIDs and queue pair numbers repeat between those, so a
 * connection on it would send to a stranger's queue pair.
 */
void braid_promotion_tick(struct braid_paths *paths)
{
	braid_each_lane (lane, paths) {
		if (lane->rc.state != BRAID_RC_NONE || lane->state != BRAID_LANE_PROVEN ||
		    !braid_pair_is_rdma(lane->path.pair) || !paths->is_known ||
		    paths->local->now_ns < lane->rc.cool_until_ns || !deserves_connection(lane))
			continue;
		if (!create(lane))
			continue;
		paths->recent_traffic = 0;
		if (!tell_of(lane, BRAID_CONTROL_OFFER))
			braid_promotion_drop(lane);
	}
}

/* Connects, and tells the peer. False if the connection had to be dropped. */
static bool accept_offer(struct braid_lane *lane, const struct braid_control *offer,
			 enum braid_control_kind answer)
{
	const struct braid_locator *locator =
		braid_record_locator(lane->paths->record, offer->sender_rail);

	lane->rc.peer_attempt = offer->sender_attempt;
	enter(lane, BRAID_RC_CONNECTED);
	if (locator && !braid_rc_connect(lane->rc.connection, locator, &offer->offer) &&
	    tell_of(lane, answer))
		return true;
	braid_promotion_drop(lane);
	return false;
}

static void open_connection(struct braid_lane *lane)
{
	enter(lane, BRAID_RC_OPEN);
	lane->pace = (struct braid_pace){0};
	braid_network_use(lane->paths->network, lane->rc.connection->route.carrier);
	lane->paths->upcalls->rerouted(lane->paths, lane);
	braid_lanes_review(lane->paths);
}

/* An offer may be older than a failure that we have seen, so it revives no lane. */
static void answer(struct braid_paths *paths, struct braid_lane *lane,
		   const struct braid_control *offer)
{
	struct braid_pair pair = braid_pair_assess(paths, offer->receiver_rail, offer->sender_rail);

	/*
	 * The peer's hello was lost, and its address may lack this rail. Its reply will bring the
	 * whole record.
	 */
	if (!paths->record->is_whole)
		braid_paths_send_hello(paths, false);
	if (braid_pair_is_rdma(pair) && (!lane || !braid_lane_has_worked(lane)))
		lane = braid_lane_open(paths, pair);
	if (lane && braid_lane_is_live(lane) && braid_pair_is_rdma(pair) && create(lane)) {
		accept_offer(lane, offer, BRAID_CONTROL_OFFER);
		return;
	}
	tell(paths, (struct braid_control){.kind = BRAID_CONTROL_CLOSE,
					   .sender_rail = offer->receiver_rail,
					   .receiver_rail = offer->sender_rail,
					   .receiver_attempt = offer->sender_attempt});
	/*
	 * The peer now backs off, so if room turns up in the next seconds, we must make the offer.
	 */
	braid_paths_urge_connection(paths);
}

static void take_offer(struct braid_paths *paths, struct braid_lane *lane,
		       const struct braid_control *offer)
{
	bool is_offering = lane && lane->rc.state == BRAID_RC_OFFERED;
	bool is_answer = offer->receiver_attempt != 0;

	if (is_offering && (!is_answer || offer->receiver_attempt == lane->rc.attempt)) {
		if (accept_offer(lane, offer, BRAID_CONTROL_READY) && is_answer)
			open_connection(lane);
		return;
	}
	if (is_answer) /* to an attempt that we gave up */
		return;
	if (lane && lane->rc.state != BRAID_RC_NONE)
		retire(lane);
	answer(paths, lane, offer);
}

BRAID_SLOW void braid_paths_take_control(struct braid_paths *paths, const char *frame, size_t size)
{
	struct braid_control control;

	if (size != sizeof(control) || paths->is_stopped)
		return;
	memcpy(&control, frame, size);

	struct braid_lane *lane =
		braid_lane_find(paths, control.receiver_rail, control.sender_rail);
	const struct braid_promotion *rc =
		lane && lane->rc.state != BRAID_RC_NONE ? &lane->rc : NULL;
	bool names_ours = rc && control.receiver_attempt == rc->attempt;
	bool names_theirs =
		rc && rc->state >= BRAID_RC_CONNECTED && control.sender_attempt == rc->peer_attempt;

	if (control.kind == BRAID_CONTROL_OFFER && control.sender_attempt)
		take_offer(paths, lane, &control);
	else if (control.kind == BRAID_CONTROL_READY && names_ours && names_theirs &&
		 rc->state == BRAID_RC_CONNECTED)
		open_connection(lane);
	else if (control.kind == BRAID_CONTROL_CLOSE && (names_ours || names_theirs))
		braid_promotion_drop(lane);
}
