/*
 * Moves a busy lane from UD to an RC connection, and back if that fails. The handshake travels as
 * sequenced frames, so it needs no timer and data keeps flowing. docs/wire.md has its table.
 */
#include "base/log.h"
#include "channel/remote.h"

/* Recent traffic counts frames plus KiB sent, and is halved about every second. */
#define TRAFFIC_TO_PROMOTE 32
#define COOL_DOWN_NS (250 * BRAID_MS)
#define FAILURES_MAX 8
/* Only a connection this idle gives way. Taking from busy peers would thrash in an all-to-all. */
#define COLD_NS (2 * BRAID_SECOND)

static bool tell(struct braid_remote *remote, struct braid_control control)
{
	return !braid_channel_has_ended(remote->channel) && !remote->hub->is_leaving &&
	       braid_remote_queue_control(remote, &control);
}

static bool tell_of(struct braid_lane *lane, enum braid_control_kind kind)
{
	return tell(lane->remote, (struct braid_control){.kind = kind,
							 .sender_rail = lane->path.pair.rail,
							 .receiver_rail = lane->path.pair.peer_rail,
							 .sender_attempt = lane->rc.attempt,
							 .receiver_attempt = lane->rc.peer_attempt,
							 .offer = lane->rc.connection->offer});
}

static void cool_down(struct braid_lane *lane)
{
	struct braid_promotion *rc = &lane->rc;

	rc->cool_until_ns = lane->remote->hub->now_ns + (COOL_DOWN_NS << rc->failures);
	rc->failures += rc->failures < FAILURES_MAX;
}

static void retire(struct braid_lane *lane)
{
	struct braid_remote *remote = lane->remote;
	struct braid_promotion *rc = &lane->rc;

	/*
	 * This is the write fence: the peer stops its queue pair before it reads any later frame.
	 */
	if (!tell_of(lane, BRAID_CONTROL_CLOSE) && !remote->hub->is_leaving)
		braid_channel_fail(remote->channel, "was given up: this process is out of memory");
	braid_rc_retire(rc->connection);
	rc->connection = NULL;
	rc->peer_attempt = 0;
	rc->is_open = false;
	braid_lane_declare_lost(lane, BRAID_FRAME_ON_RC);
	braid_lanes_review(remote);
}

void braid_promotion_drop(struct braid_lane *lane)
{
	if (!lane->rc.connection)
		return;
	retire(lane);
	cool_down(lane);
	braid_timer_restart(lane->remote);
}

static void take_breakage(void *lane)
{
	braid_promotion_drop(lane);
}

/* Opened when first needed, so that a job which stays on UD pins no memory for it. */
static struct braid_rc *carrier_for(struct braid_hub *hub, const struct braid_rail *rail)
{
	unsigned nic = rail->nic->index;

	if (hub->rc_by_nic[nic] || hub->nic_lacks_rc[nic])
		return hub->rc_by_nic[nic];

	int error = braid_rc_open(rail, hub->settings->rc_max, &hub->rc_by_nic[nic]);
	if (error) {
		braid_warn("%s stays on UD: %s\n", rail->name, fi_strerror(-error));
		hub->nic_lacks_rc[nic] = true;
		return NULL;
	}
	hub->rc_by_nic[nic]->broken = take_breakage;
	braid_hub_add_carrier(hub, &hub->rc_by_nic[nic]->carrier);
	return hub->rc_by_nic[nic];
}

/* Queue pairs that are being connected or retired count too. */
static size_t connection_count(const struct braid_hub *hub)
{
	size_t count = 0;

	for (unsigned i = 0; i < hub->rails->nic_count; i++)
		count += hub->rc_by_nic[i] ? hub->rc_by_nic[i]->by_serial.count : 0;
	return count;
}

static uint32_t traffic_of(const struct braid_lane *lane)
{
	return lane->rc.connection->posted + lane->remote->in.expected;
}

void braid_promotion_visit(struct braid_remote *remote)
{
	remote->recent_traffic /= 2;
	braid_each_lane (lane, remote) {
		struct braid_rc_connection *connection = lane->rc.connection;

		if (connection &&
		    (connection->traffic != traffic_of(lane) || connection->rdma_bytes)) {
			connection->traffic = traffic_of(lane);
			connection->used_at_ns = remote->hub->now_ns;
		}
	}
}

/* Returns the coldest peer to UD. Its queue pair is free after a cool-down. */
static bool evict(struct braid_hub *hub)
{
	const struct braid_rc_connection *coldest = NULL;

	for (unsigned i = 0; i < hub->rails->nic_count; i++) {
		if (!hub->rc_by_nic[i])
			continue;
		braid_list_each (struct braid_rc_connection, connection,
				 &hub->rc_by_nic[i]->connections, link)
			if (connection->owner && !connection->rdma_bytes &&
			    connection->traffic == traffic_of(connection->owner) &&
			    (!coldest || connection->used_at_ns < coldest->used_at_ns))
				coldest = connection;
	}
	if (!coldest || hub->now_ns - coldest->used_at_ns < COLD_NS)
		return false;
	retire(coldest->owner);
	return true;
}

static bool create(struct braid_lane *lane)
{
	struct braid_hub *hub = lane->remote->hub;
	const struct braid_rail *rail = &hub->rails->rails[lane->path.pair.rail];
	bool is_allowed =
		hub->links & BRAID_LINK_RC && connection_count(hub) < hub->settings->rc_max;
	struct braid_rc *carrier = is_allowed ? carrier_for(hub, rail) : NULL;
	uint64_t first_psn;

	if (carrier && !braid_host_random(&first_psn))
		lane->rc.connection = braid_rc_create(carrier, rail, first_psn, lane);
	if (!lane->rc.connection) {
		/*
		 * Checking our own budget costs little, so only a refusal by the peer or the device
		 * backs off.
		 */
		if (evict(hub) || !is_allowed)
			lane->rc.failures = braid_min(lane->rc.failures, 1);
		cool_down(lane);
		return false;
	}
	lane->rc.attempt = ++lane->remote->attempt_count;
	lane->rc.connection->used_at_ns = hub->now_ns;
	return true;
}

/* A peer's further connections leave a quarter of the budget for other peers' first ones. */
static bool deserves_connection(const struct braid_lane *lane)
{
	const struct braid_remote *remote = lane->remote;
	unsigned budget = remote->hub->settings->rc_max;

	if (lane == remote->primary)
		return remote->recent_traffic >= TRAFFIC_TO_PROMOTE;
	return remote->primary->rc.is_open &&
	       (remote->moves_bulk || lane->health.was_primary ||
		braid_pair_cost(remote, lane->path.pair) <
			braid_pair_cost(remote, remote->primary->path.pair)) &&
	       connection_count(remote->hub) < budget - budget / 4;
}

void braid_promotion_urge(struct braid_remote *remote)
{
	remote->recent_traffic = braid_max(remote->recent_traffic, 8 * TRAFFIC_TO_PROMOTE);
}

void braid_promotion_tick(struct braid_remote *remote)
{
	braid_each_lane (lane, remote) {
		if (lane->rc.connection || !braid_lane_is_live(lane) ||
		    !braid_pair_is_rdma(lane->path.pair) || !remote->is_known ||
		    remote->hub->now_ns < lane->rc.cool_until_ns || !deserves_connection(lane))
			continue;
		if (!create(lane))
			continue;
		remote->recent_traffic = 0;
		if (!tell_of(lane, BRAID_CONTROL_OFFER))
			braid_promotion_drop(lane);
	}
}

/* Connects, and tells the peer. False if the connection had to be dropped. */
static bool accept_offer(struct braid_lane *lane, const struct braid_control *offer,
			 enum braid_control_kind answer)
{
	const struct braid_locator *locator =
		braid_record_locator(lane->remote->channel->record, offer->sender_rail);

	lane->rc.peer_attempt = offer->sender_attempt;
	if (locator && !braid_rc_connect(lane->rc.connection, locator, &offer->offer) &&
	    tell_of(lane, answer))
		return true;
	braid_promotion_drop(lane);
	return false;
}

static void open_connection(struct braid_lane *lane)
{
	lane->rc.is_open = true;
	lane->remote->timer.stuck_since_ns = 0;
	lane->pace = (struct braid_pace){0};
	braid_hub_use(lane->remote->hub, lane->rc.connection->route.carrier);
	braid_lanes_review(lane->remote);
}

/* An offer may be older than a failure that we have seen, so it revives no lane. */
static void answer(struct braid_remote *remote, struct braid_lane *lane,
		   const struct braid_control *offer)
{
	struct braid_pair pair =
		braid_pair_assess(remote, offer->receiver_rail, offer->sender_rail);

	/*
	 * The peer's hello was lost, and its address may lack this rail. Its reply will bring the
	 * whole record.
	 */
	if (!remote->channel->record->is_whole)
		braid_search_send_hello(remote);
	if (braid_pair_is_rdma(pair) && (!lane || !lane->health.is_proven))
		lane = braid_lane_open(remote, pair);
	if (lane && braid_lane_is_live(lane) && braid_pair_is_rdma(pair) && create(lane)) {
		accept_offer(lane, offer, BRAID_CONTROL_OFFER);
		return;
	}
	tell(remote, (struct braid_control){.kind = BRAID_CONTROL_CLOSE,
					    .sender_rail = offer->receiver_rail,
					    .receiver_rail = offer->sender_rail,
					    .receiver_attempt = offer->sender_attempt});
	/*
	 * The peer now backs off, so if room turns up in the next seconds, we must make the offer.
	 */
	braid_promotion_urge(remote);
}

static void take_offer(struct braid_remote *remote, struct braid_lane *lane,
		       const struct braid_control *offer)
{
	bool is_offering = lane && lane->rc.connection && !lane->rc.peer_attempt;
	bool is_answer = offer->receiver_attempt != 0;

	if (is_offering && (!is_answer || offer->receiver_attempt == lane->rc.attempt)) {
		if (accept_offer(lane, offer, BRAID_CONTROL_READY) && is_answer)
			open_connection(lane);
		return;
	}
	if (is_answer) /* to an attempt that we gave up */
		return;
	if (lane && lane->rc.connection)
		retire(lane);
	answer(remote, lane, offer);
}

void braid_promotion_take_control(struct braid_remote *remote, const char *frame, size_t size)
{
	struct braid_control control;

	if (size != sizeof(control) || braid_channel_has_ended(remote->channel))
		return;
	memcpy(&control, frame, size);

	struct braid_lane *lane =
		braid_lane_find(remote, control.receiver_rail, control.sender_rail);
	const struct braid_promotion *rc = lane && lane->rc.connection ? &lane->rc : NULL;
	bool names_ours = rc && control.receiver_attempt == rc->attempt;
	bool names_theirs = rc && rc->peer_attempt && control.sender_attempt == rc->peer_attempt;

	if (control.kind == BRAID_CONTROL_OFFER && control.sender_attempt)
		take_offer(remote, lane, &control);
	else if (control.kind == BRAID_CONTROL_READY && names_ours && names_theirs)
		open_connection(lane);
	else if (control.kind == BRAID_CONTROL_CLOSE && (names_ours || names_theirs))
		braid_promotion_drop(lane);
}
