/* Chooses the link on which a channel sends, and takes the peers that come by shared memory. */
#include "base/log.h"
#include "channel/internal.h"

#define RETRY_MIN_NS BRAID_MS
#define RETRY_MAX_NS (250 * BRAID_MS)

static bool is_on_this_node(const struct braid_channel *channel)
{
	const struct braid_record *self = &channel->hub->local.self, *record = channel->record;

	return (record->id == self->id && !channel->is_connection) ||
	       (braid_record_shares_node(record, self) && record->shares_memory &&
		self->shares_memory);
}

static struct braid_shm_peer *shm_peer_of(struct braid_channel *channel)
{
	if (!channel->shm)
		channel->shm = braid_shm_add_peer(&channel->hub->shm, channel->record->id,
						  braid_hub_mask(channel->hub, channel->record->id),
						  braid_channel_own_id(channel), channel);
	return channel->shm;
}

/* -EAGAIN to try again; after any other error the network is tried. */
static int connect_by_shm(struct braid_channel *channel)
{
	if (!shm_peer_of(channel))
		return -EAGAIN;

	int error = braid_shm_connect(channel->shm);
	/*
	 * The peer may have sent to us and left. Its greeting then says so, and the channel ends.
	 */
	if (error == -ECONNREFUSED || error == -EPIPE) {
		channel->has_left_node = true;
		braid_shm_accept(&channel->hub->shm);
		if (channel->shm->reader.ring || braid_channel_has_ended(channel))
			return -EAGAIN;
	}
	if (!error) {
		channel->shm_tx = channel->shm;
	} else if (error != -EAGAIN && !channel->shm->reader.ring) {
		braid_shm_remove_peer(channel->shm, BRAID_RING_ABANDONED, true);
		channel->shm = NULL;
	}
	return error;
}

static bool has_unknown_rails(const struct braid_channel *channel)
{
	return channel->record->is_cut && !channel->record->is_whole;
}

const char *braid_channel_address_hint(const struct braid_channel *channel)
{
	return has_unknown_rails(channel)
		       ? "; its address has no room for all its rails, so name those that work in FI_BRAID_RAILS"
		       : "";
}

/* A peer whose address had no room for a rail in common may yet greet us on one. */
static bool may_gain_rails(const struct braid_channel *channel)
{
	return braid_lookup_can_fetch(channel) ||
	       braid_network_has_lost_rail(&channel->hub->network) || has_unknown_rails(channel);
}

static void fail_unless_rails_may_come(struct braid_channel *channel, int shm_error)
{
	const struct braid_hub *hub = channel->hub;

	if (shm_error)
		braid_channel_fail(
			channel,
			"cannot be reached by shared memory (%s), and has no rail in common with %s",
			strerror(-shm_error), hub->local.self.host);
	else if (!may_gain_rails(channel))
		braid_channel_fail(channel, "has no link or rail in common with %s",
				   hub->local.self.host);
}

static int connect_by_network(struct braid_channel *channel, int shm_error, bool is_first_try)
{
	const struct braid_record *record = channel->record;

	/* A peer that is known only through a sibling has no locator yet. */
	if (record->has_bootstrap && !record->is_whole && !record->locator_count) {
		braid_lookup_ask(channel, is_first_try);
		return -EAGAIN;
	}

	struct braid_remote *remote = braid_channel_remote(channel);
	if (!remote)
		return -EAGAIN;
	braid_lookup_fetch(channel, !is_first_try);
	if (!braid_paths_begin(braid_remote_paths(remote))) {
		fail_unless_rails_may_come(channel, shm_error);
		return -EAGAIN;
	}
	if (shm_error && shm_error != -ECONNREFUSED && shm_error != -EPIPE)
		braid_notice("%s cannot share memory with a peer (%s): using the network",
			     channel->hub->local.self.host, strerror(-shm_error));
	braid_reliable_introduce(&remote->reliable);
	if (channel->is_connection && !channel->is_aside)
		braid_paths_urge_connection(braid_remote_paths(remote));
	channel->network_tx = &remote->reliable;
	return 0;
}

void braid_channel_connect(struct braid_channel *channel)
{
	uint64_t now_ns = channel->hub->local.now_ns;
	bool is_first_try = channel->state == BRAID_CHANNEL_IDLE;
	int error = -EAGAIN;

	if (is_first_try) {
		braid_channel_enter(channel, BRAID_CHANNEL_CONNECTING);
		braid_channel_ask_for_ticks(channel);
	}
	BRAID_ASSERT(channel->state == BRAID_CHANNEL_CONNECTING);
	if (channel->record->id) {
		bool is_local = is_on_this_node(channel);

		error = is_local ? connect_by_shm(channel) : 0;
		if (!is_local || (error && error != -EAGAIN))
			error = connect_by_network(channel, error, is_first_try);
	} else {
		braid_lookup_ask(channel, is_first_try);
	}
	if (!error)
		braid_channel_enter(channel, BRAID_CHANNEL_OPEN);

	uint64_t waited_ns = is_first_try ? 0 : now_ns - channel->connecting_since_ns;
	channel->retry_at_ns =
		now_ns + braid_min(braid_max(waited_ns / 4, RETRY_MIN_NS), RETRY_MAX_NS);
}

static const char *name_failure(const struct braid_record *record)
{
	if (record->id || record->sibling)
		return "could not be connected to";
	return record->has_bootstrap
		       ? "did not answer"
		       : "published no such endpoint through PMIx (a rank that names no peer needs FI_BRAID_PMIX=1)";
}

void braid_channel_keep_connecting(struct braid_channel *channel)
{
	const struct braid_local *local = &channel->hub->local;

	/* The first tick starts the clock, which is stale when a send comes after a long pause. */
	if (!channel->connecting_since_ns)
		channel->connecting_since_ns = local->now_ns;

	uint64_t waited_ns = local->now_ns - channel->connecting_since_ns;
	if (waited_ns >= local->settings->timeout_ns)
		braid_channel_fail(channel, "%s in %.1f s (FI_BRAID_TIMEOUT)%s",
				   name_failure(channel->record), (double)waited_ns / BRAID_SECOND,
				   braid_channel_address_hint(channel));
	else if (local->now_ns >= channel->retry_at_ns)
		braid_channel_connect(channel);
}

static int take_greeting(void *hub, const struct braid_shm_greeting *greeting, size_t size,
			 struct braid_shm_peer **peer)
{
	struct braid_channel *channel;
	struct braid_record record;
	int error = braid_record_decode(&record, greeting->encoded_record, size);

	if (error == -ENOPROTOOPT)
		braid_hub_explain_version(hub, (uint8_t)greeting->encoded_record[0]);
	if (error || record.id != greeting->from)
		return -EINVAL;
	if ((error = braid_channel_introduced(hub, greeting->key, &record, &channel)))
		return error == -EINVAL ? -ECONNRESET : error;
	if (braid_channel_has_ended(channel))
		return -ECONNRESET;
	*peer = shm_peer_of(channel);
	return *peer ? 0 : -ENOMEM;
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
