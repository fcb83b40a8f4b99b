/*
 * Moves a busy peer from UD to an RC connection, and back if that fails. The handshake travels as
 * sequenced frames, so it needs no timer and data keeps flowing. docs/wire.md has its table.
 */
#include "base/log.h"
#include "channel/remote.h"

/* In frames plus KiB sent, halved about every second. */
#define HEAT_TO_PROMOTE 32
#define COOL_DOWN_NS (250 * BRAID_MS)
#define FAILURES_MAX 8

static bool tell(struct braid_remote *remote, enum braid_control_kind kind, uint32_t peer_attempt)
{
	const struct braid_rc_connection *connection = remote->rc.connection;
	struct braid_control control = {.kind = kind, .receiver_attempt = peer_attempt};

	if (connection) {
		control.sender_attempt = remote->rc.attempt;
		control.sender_rail = connection->rail->locator.rail;
		control.receiver_rail = remote->rc.peer_rail;
		control.offer = connection->offer;
	}
	return !braid_channel_has_ended(remote->channel) && !remote->hub->is_leaving &&
	       braid_remote_queue_control(remote, &control);
}

static void cool_down(struct braid_remote *remote)
{
	struct braid_promotion *rc = &remote->rc;

	rc->cool_until_ns = remote->hub->now_ns + (COOL_DOWN_NS << rc->failures);
	rc->failures += rc->failures < FAILURES_MAX;
}

static void retire(struct braid_remote *remote)
{
	struct braid_promotion *rc = &remote->rc;

	/* This is the write fence: the peer stops its queue pair before it reads any later frame.
	 */
	if (!tell(remote, BRAID_CONTROL_CLOSE, rc->peer_attempt) && !remote->hub->is_leaving)
		braid_channel_fail(remote->channel, "was given up: this process is out of memory");
	braid_rc_retire(rc->connection, remote->hub->now_ns);
	rc->connection = NULL;
	rc->peer_attempt = 0;
	rc->is_open = false;
	braid_remote_declare_lost(remote, BRAID_FRAME_ON_RC);
}

void braid_promotion_drop(struct braid_remote *remote)
{
	if (!remote->rc.connection)
		return;
	retire(remote);
	cool_down(remote);
	braid_timer_restart(remote);
}

static void take_breakage(void *remote)
{
	braid_promotion_drop(remote);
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
static bool is_within_budget(const struct braid_hub *hub)
{
	size_t count = 0;

	for (unsigned i = 0; i < hub->rails->nic_count; i++)
		count += hub->rc_by_nic[i] ? hub->rc_by_nic[i]->by_serial.count : 0;
	return hub->settings->links & BRAID_LINK_RC && count < hub->settings->rc_max;
}

static bool create(struct braid_remote *remote, const struct braid_rail *rail, unsigned peer_rail)
{
	struct braid_rc *carrier =
		is_within_budget(remote->hub) ? carrier_for(remote->hub, rail) : NULL;
	uint64_t first_psn;

	if (!carrier || braid_host_random(&first_psn))
		return false;
	remote->rc.connection = braid_rc_create(carrier, rail, first_psn, remote);
	remote->rc.peer_rail = peer_rail;
	remote->rc.attempt++;
	return remote->rc.connection;
}

void braid_promotion_tick(struct braid_remote *remote)
{
	struct braid_promotion *rc = &remote->rc;
	const struct braid_carrier *carrier = remote->path.route.carrier;

	if (rc->heat < HEAT_TO_PROMOTE || rc->connection || !carrier || !carrier->rail->nic ||
	    !remote->is_known || remote->hub->now_ns < rc->cool_until_ns)
		return;
	rc->heat = 0;
	if (!create(remote, carrier->rail, remote->path.peer_rail))
		cool_down(remote);
	else if (!tell(remote, BRAID_CONTROL_OFFER, 0))
		braid_promotion_drop(remote);
}

static bool connect_to(struct braid_remote *remote, const struct braid_control *offer)
{
	const struct braid_locator *locator =
		braid_record_locator(remote->channel->record, offer->sender_rail);

	remote->rc.peer_attempt = offer->sender_attempt;
	return locator && !braid_rc_connect(remote->rc.connection, locator, &offer->offer);
}

static void answer(struct braid_remote *remote, const struct braid_control *offer)
{
	const struct braid_carrier *carrier = offer->receiver_rail < BRAID_RAIL_MAX
						      ? remote->hub->by_rail[offer->receiver_rail]
						      : NULL;

	/* Its hello was lost, and its address left this rail out. Next time we shall know it. */
	if (!remote->channel->record->is_whole)
		braid_path_greet(remote);
	if (!carrier || !carrier->rail->nic || !create(remote, carrier->rail, offer->sender_rail))
		tell(remote, BRAID_CONTROL_CLOSE, offer->sender_attempt);
	else if (!connect_to(remote, offer) ||
		 !tell(remote, BRAID_CONTROL_OFFER, offer->sender_attempt))
		braid_promotion_drop(remote);
}

static void open_connection(struct braid_remote *remote)
{
	remote->rc.is_open = true;
	remote->rc.stuck_since_ns = 0;
	braid_hub_use(remote->hub, remote->rc.connection->route.carrier);
	braid_remote_make_ready(remote);
}

static void take_offer(struct braid_remote *remote, const struct braid_control *offer)
{
	struct braid_promotion *rc = &remote->rc;
	bool is_offering = rc->connection && !rc->peer_attempt;
	bool has_same_rails = is_offering && offer->sender_rail == rc->peer_rail &&
			      offer->receiver_rail == rc->connection->rail->locator.rail;
	bool is_answer = offer->receiver_attempt != 0;

	if (has_same_rails && (!is_answer || offer->receiver_attempt == rc->attempt)) {
		if (!connect_to(remote, offer) ||
		    !tell(remote, BRAID_CONTROL_READY, rc->peer_attempt))
			braid_promotion_drop(remote);
		else if (is_answer)
			open_connection(remote);
		return;
	}
	/* An answer to an attempt that we gave up, or a crossed offer that ours outranks. */
	if (is_answer || (is_offering && remote->hub->self.id < remote->channel->record->id))
		return;
	if (rc->connection)
		retire(remote);
	answer(remote, offer);
}

void braid_promotion_take_control(struct braid_remote *remote, const char *frame, size_t size)
{
	struct braid_promotion *rc = &remote->rc;
	struct braid_control control;

	if (size != sizeof(control) || braid_channel_has_ended(remote->channel))
		return;
	memcpy(&control, frame, size);

	bool names_ours = rc->connection && control.receiver_attempt == rc->attempt;
	bool names_theirs = rc->peer_attempt && control.sender_attempt == rc->peer_attempt;

	if (control.kind == BRAID_CONTROL_OFFER && control.sender_attempt)
		take_offer(remote, &control);
	else if (control.kind == BRAID_CONTROL_READY && names_ours && names_theirs)
		open_connection(remote);
	else if (control.kind == BRAID_CONTROL_CLOSE && (names_ours || names_theirs))
		braid_promotion_drop(remote);
}
