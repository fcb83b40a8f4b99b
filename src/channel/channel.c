/* The life of a channel: fetching its peer's record, choosing its link, ending it. */
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "channel/cm.h"
#include "channel/remote.h"
#include "pmix/client.h"

#define RETRY_MIN_NS BRAID_MS
#define RETRY_MAX_NS (250 * BRAID_MS)

void braid_channel_stop_fetching(struct braid_channel *channel)
{
	if (channel->fetch)
		braid_pmix_end_fetch(channel->fetch);
	channel->fetch = NULL;
}

static bool can_fetch_more(const struct braid_channel *channel)
{
	return !channel->record->is_whole && braid_hub_has_in_job(channel->hub, channel->record) &&
	       braid_pmix_has_joined();
}

static void start_fetch(struct braid_channel *channel, bool refresh)
{
	const struct braid_record *record = channel->record;

	if (!channel->fetch && can_fetch_more(channel))
		channel->fetch = braid_pmix_start_fetch(record->rank, record->index, refresh);
	braid_channel_activate(channel);
}

void braid_channel_fetch_record(struct braid_channel *channel)
{
	start_fetch(channel, true);
}

static void poll_fetch(struct braid_channel *channel)
{
	uint8_t bytes[BRAID_RECORD_SIZE_MAX];
	ssize_t size = braid_pmix_fetch_result(channel->fetch, bytes, sizeof(bytes));

	if (size == -FI_EAGAIN)
		return;
	braid_channel_stop_fetching(channel);
	if (size > 0)
		braid_channel_take_record(channel, bytes, size);
}

static bool is_on_this_node(const struct braid_channel *channel)
{
	const struct braid_record *self = &channel->hub->self, *record = channel->record;

	return (record->id == self->id && !channel->is_connection) ||
	       (record->node == self->node && record->shares_memory && self->shares_memory);
}

static struct braid_shm_peer *shm_peer_of(struct braid_channel *channel)
{
	if (!channel->shm)
		channel->shm = braid_shm_add_peer(&channel->hub->shm, channel->record->id,
						  braid_hub_mask(channel->hub, channel->record->id),
						  braid_channel_own_id(channel), channel);
	return channel->shm;
}

/* -FI_EAGAIN to try again; after any other error the network is tried. */
static int connect_by_shm(struct braid_channel *channel)
{
	if (!shm_peer_of(channel))
		return -FI_EAGAIN;

	int error = braid_shm_connect(channel->shm);
	/*
	 * The peer may have sent to us and left. Its greeting then says so, and the channel will
	 * end.
	 */
	if (error == -FI_ECONNREFUSED || error == -EPIPE) {
		braid_shm_accept(&channel->hub->shm);
		if (channel->shm->reader.ring)
			return -FI_EAGAIN;
	}
	if (!error) {
		channel->shm_tx = channel->shm;
	} else if (error != -FI_EAGAIN && !channel->shm->reader.ring) {
		braid_shm_remove_peer(channel->shm, BRAID_RING_ABANDONED, true);
		channel->shm = NULL;
	}
	return error;
}

/* A rail that has worked may come back, so a peer that only it can reach is worth waiting for. */
static bool has_lost_rail(const struct braid_hub *hub)
{
	for (unsigned i = 0; i < hub->rails->count; i++)
		if (hub->by_rail[i] && !hub->by_rail[i]->rail->is_up)
			return true;
	return false;
}

static int connect_by_network(struct braid_channel *channel, int shm_error, bool is_first_try)
{
	struct braid_remote *remote = braid_channel_remote(channel);

	if (!remote)
		return -FI_EAGAIN;
	start_fetch(channel, !is_first_try);
	if (!braid_lanes_begin(remote)) {
		if (shm_error)
			braid_channel_fail(
				channel,
				"cannot be reached by shared memory (%s), and has no rail in common with %s",
				fi_strerror(-shm_error), channel->hub->self.host);
		else if (!can_fetch_more(channel) && !has_lost_rail(channel->hub))
			braid_channel_fail(channel, "has no link or rail in common with %s",
					   channel->hub->self.host);
		return -FI_EAGAIN;
	}
	if (shm_error && shm_error != -FI_ECONNREFUSED && shm_error != -EPIPE)
		braid_notice("%s cannot share memory with a peer (%s): using the network",
			     channel->hub->self.host, fi_strerror(-shm_error));
	if (!remote->is_known)
		braid_search_send_hello(remote);
	if (channel->is_connection)
		braid_promotion_urge(remote);
	channel->network_tx = remote;
	return 0;
}

void braid_channel_connect(struct braid_channel *channel)
{
	struct braid_hub *hub = channel->hub;
	bool is_first_try = channel->state == BRAID_CHANNEL_IDLE;
	int error = -FI_EAGAIN;

	if (is_first_try) {
		channel->state = BRAID_CHANNEL_CONNECTING;
		braid_channel_activate(channel);
	}
	if (!channel->record->id && channel->is_connection) {
		braid_connector_repeat(channel);
	} else if (!channel->record->id && channel->record->has_bootstrap) {
		braid_bootstrap_query(channel);
	} else if (!channel->record->id) {
		start_fetch(channel, !is_first_try);
	} else {
		bool is_local = is_on_this_node(channel);

		error = is_local ? connect_by_shm(channel) : 0;
		if (!is_local || (error && error != -FI_EAGAIN))
			error = connect_by_network(channel, error, is_first_try);
	}
	if (!error)
		channel->state = BRAID_CHANNEL_OPEN;

	uint64_t waited_ns = is_first_try ? 0 : hub->now_ns - channel->connecting_since_ns;
	channel->retry_at_ns =
		hub->now_ns + braid_min(braid_max(waited_ns / 4, RETRY_MIN_NS), RETRY_MAX_NS);
}

static void keep_connecting(struct braid_channel *channel)
{
	const struct braid_hub *hub = channel->hub;

	/* The first tick starts the clock, which is stale when a send comes after a long pause. */
	if (!channel->connecting_since_ns)
		channel->connecting_since_ns = hub->now_ns;

	uint64_t waited_ns = hub->now_ns - channel->connecting_since_ns;
	if (waited_ns >= hub->settings->timeout_ns)
		braid_channel_fail(
			channel, "%s in %.1f s (FI_BRAID_TIMEOUT)",
			channel->record->id ? "could not be connected to"
			: channel->record->has_bootstrap
				? "did not answer"
				: "published no such endpoint through PMIx (a rank that names no peer needs FI_BRAID_PMIX=1)",
			(double)waited_ns / BRAID_SECOND);
	else if (hub->now_ns >= channel->retry_at_ns)
		braid_channel_connect(channel);
}

bool braid_channel_tick(struct braid_channel *channel)
{
	struct braid_remote *remote;

	channel->quiet_visits = 0;
	if (channel->fetch)
		poll_fetch(channel);
	if (channel->is_connection && channel->connector)
		braid_connector_tick(channel);
	if (channel->state == BRAID_CHANNEL_CONNECTING)
		keep_connecting(channel);
	if (braid_channel_has_ended(channel))
		return channel->remote && braid_fin_tick(channel->remote);

	bool is_running = channel->fetch || channel->state == BRAID_CHANNEL_CONNECTING;
	if (!(remote = channel->remote))
		return is_running;
	is_running |= braid_inbound_tick(remote);
	if (channel->hub->is_leaving)
		return braid_fin_tick(remote) || is_running;
	is_running |= braid_search_tick(remote);
	braid_promotion_tick(remote);
	return braid_timer_tick(remote) || is_running;
}

/* The caller may be deep in a link's poll, so braid_channel_finish does the rest later. */
static void end(struct braid_channel *channel, enum braid_channel_state state, const char *reason)
{
	char text[BRAID_TEXT_SIZE] = "";

	if (braid_channel_has_ended(channel))
		return;
	braid_record_describe(channel->record, text, sizeof(text));
	braid_append(text, sizeof(text), " %s", reason);
	channel->close_reason = strdup(text);
	channel->state = state;
	channel->quiet_visits = 0;
	channel->shm_tx = NULL;
	channel->network_tx = NULL;
	braid_list_enlist(&channel->hub->ending, &channel->ending_link);
}

void braid_channel_fail(struct braid_channel *channel, const char *format, ...)
{
	char reason[BRAID_TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	end(channel, BRAID_CHANNEL_FAILED, reason);
}

void braid_channel_fail_for_version(struct braid_channel *channel, unsigned version)
{
	braid_channel_fail(channel, "speaks wire version %u, and this process version %u", version,
			   BRAID_WIRE_VERSION);
}

void braid_channel_note_closed(struct braid_channel *channel)
{
	channel->is_gone = true;
	end(channel, BRAID_CHANNEL_CLOSED, "has closed its endpoint");
}

const char *braid_channel_close_reason(const struct braid_channel *channel)
{
	return channel->close_reason ? channel->close_reason : "a peer is gone";
}

/* The remote stays, emptied, to answer a peer that has not heard of the end. */
void braid_channel_finish(struct braid_channel *channel)
{
	struct braid_remote *remote =
		braid_channel_uses_network(channel) ? braid_channel_remote(channel) : NULL;
	bool has_lost_frames = channel->has_unheard_frames;

	braid_channel_stop_fetching(channel);
	braid_connector_end(channel);
	if (channel->shm) {
		has_lost_frames |= braid_shm_unread(channel->shm);
		channel->is_gone |= channel->shm->has_vanished;
		braid_shm_remove_peer(
			channel->shm,
			channel->was_disconnected ? BRAID_RING_CLOSED : BRAID_RING_ABANDONED,
			channel->shm->has_vanished || channel->state == BRAID_CHANNEL_CLOSED);
		channel->shm = NULL;
	}
	if (remote) {
		braid_each_lane (lane, remote)
			braid_promotion_drop(lane);
		braid_stripe_abandon(remote);
		has_lost_frames |= braid_outbound_discard(remote);
		braid_reorder_discard(&remote->in);
		braid_list_remove(&remote->ready_link);
		remote->fins_left = 0;
		if (channel->state == BRAID_CHANNEL_FAILED)
			braid_remote_send_fin(remote, BRAID_PACKET_FIN);
		else if (channel->was_disconnected)
			braid_fin_start(remote);
	}
	channel->hub->upcalls.ended(channel, has_lost_frames);
}

void braid_channel_disconnect(struct braid_channel *channel)
{
	channel->was_disconnected |= !braid_channel_has_ended(channel);
	end(channel, BRAID_CHANNEL_CLOSED, "was disconnected by this process");
	if (!braid_list_is_linked(&channel->ending_link))
		return;
	braid_list_remove(&channel->ending_link);
	braid_channel_finish(channel);
}

void braid_channel_destroy(struct braid_channel *channel)
{
	braid_connector_end(channel);
	braid_channel_stop_fetching(channel);
	if (channel->remote) {
		braid_stripe_abandon(channel->remote);
		braid_outbound_discard(channel->remote);
		braid_reorder_discard(&channel->remote->in);
		braid_lanes_destroy(channel->remote);
		braid_list_remove(&channel->remote->ready_link);
	}
	braid_list_remove(&channel->link);
	braid_list_remove(&channel->active_link);
	braid_list_remove(&channel->ending_link);
	free(channel->dormant);
	free(channel->remote);
	/* Destroying the peer recalls its lent frames, which must not find the freed remote. */
	channel->remote = NULL;
	free(channel->record);
	free(channel->close_reason);
	channel->hub->upcalls.destroy(channel);
}

static int take_greeting(void *hub, const struct braid_shm_greeting *greeting, size_t size,
			 struct braid_shm_peer **peer)
{
	struct braid_channel *channel;
	struct braid_record record;
	int error = braid_record_decode(&record, greeting->encoded_record, size);

	if (error == -FI_ENOPROTOOPT)
		braid_hub_explain_version(hub, (uint8_t)greeting->encoded_record[0]);
	if (error || record.id != greeting->from)
		return -FI_EINVAL;
	if ((error = braid_channel_introduced(hub, greeting->key, &record, &channel)))
		return error == -FI_EINVAL ? -FI_ECONNRESET : error;
	if (braid_channel_has_ended(channel))
		return -FI_ECONNRESET;
	*peer = shm_peer_of(channel);
	return *peer ? 0 : -FI_ENOMEM;
}

static void take_departure(void *owner, enum braid_shm_departure departure, unsigned version)
{
	struct braid_channel *channel = owner;

	channel->has_unheard_frames |= departure == BRAID_SHM_UNHEARD;
	if (departure == BRAID_SHM_CLOSED)
		braid_channel_note_closed(channel);
	else if (departure == BRAID_SHM_UNHEARD)
		braid_channel_fail(
			channel,
			"was given up: this process lacks the memory or the descriptors to share memory with it; check `ulimit -v` and `ulimit -n`");
	else if (departure == BRAID_SHM_OTHER_VERSION)
		braid_channel_fail(channel,
				   "has shared-memory version %u, and this process version %u",
				   version, BRAID_SHM_VERSION);
	else
		braid_channel_fail(channel, "has died or given up on this process (shared memory)");
}

const struct braid_shm_upcalls braid_channel_shm_upcalls = {.greeted = take_greeting,
							    .departed = take_departure};
