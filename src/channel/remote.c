/*
 * The life of a channel's network half. Most peers of a large job are idle most of the time, so an
 * idle one's remote is replaced by a snapshot.
 */
#include "channel/internal.h"

static void fetch_record(void *channel)
{
	braid_lookup_fetch(channel, true);
}

/* A peer that writes to us by shared memory has not finished until its ring says so. */
static bool ends_by_shm(struct braid_channel *channel)
{
	if (braid_record_shares_node(channel->record, &channel->hub->local.self))
		braid_shm_accept(&channel->hub->shm);
	return channel->shm && channel->shm->reader.ring;
}

static void take_fin(void *owner, bool has_given_up)
{
	struct braid_channel *channel = owner;

	if (has_given_up) {
		channel->is_gone = true;
		braid_channel_fail(channel, "has given up on this process");
	} else if (!ends_by_shm(channel)) {
		braid_channel_note_closed(channel);
	}
}

static void give_up(void *channel, const char *reason)
{
	braid_channel_fail(channel, "%s%s", reason, braid_channel_address_hint(channel));
}

const struct braid_reliable_upcalls braid_remote_upcalls = {
	.wants_record = fetch_record, .peer_left = take_fin, .give_up = give_up};

static void init(struct braid_remote *remote, struct braid_channel *channel)
{
	struct braid_hub *hub = channel->hub;
	struct braid_reliable_setup setup = {.common = &hub->reliable,
					     .owner = channel,
					     .own_id = braid_channel_own_id(channel),
					     .peer_id = braid_channel_key(channel),
					     .masked_peer_id =
						     braid_hub_mask(hub, channel->record->id),
					     .paths = {&hub->local, &hub->network, &hub->agenda,
						       &channel->timed_link, channel->record}};

	braid_reliable_init(&remote->reliable, &setup);
	braid_bulk_init(&remote->bulk, &hub->bulk, braid_remote_paths(remote));
	if (braid_channel_has_ended(channel))
		braid_reliable_stop(&remote->reliable, channel->state == BRAID_CHANNEL_FAILED);
}

struct braid_remote *braid_channel_remote(struct braid_channel *channel)
{
	struct braid_remote *remote = channel->remote;

	if (remote)
		return remote;
	remote = channel->remote = calloc(1, sizeof(*remote));
	if (!remote)
		return NULL;
	init(remote, channel);
	channel->quiet_visits = 0;
	if (!channel->snapshot)
		return remote;

	braid_reliable_restore(&remote->reliable, channel->snapshot);
	free(channel->snapshot);
	channel->snapshot = NULL;
	if (channel->state == BRAID_CHANNEL_OPEN && !channel->shm_tx)
		channel->network_tx = &remote->reliable;
	return remote;
}

void braid_channel_try_sleeping(struct braid_channel *channel)
{
	struct braid_remote *remote = channel->remote;

	if (!braid_reliable_is_idle(&remote->reliable) || braid_bulk_has_waiting(&remote->bulk) ||
	    channel->hub->local.is_leaving ||
	    !(channel->snapshot = malloc(sizeof(*channel->snapshot))))
		return;
	*channel->snapshot = braid_reliable_save(&remote->reliable);
	channel->remote = NULL;
	channel->network_tx = NULL;
	braid_reliable_destroy(&remote->reliable);
	free(remote);
}

/* The remote stays, emptied, to answer a peer that has not heard of the end. */
bool braid_remote_finish(struct braid_channel *channel)
{
	struct braid_remote *remote = braid_channel_remote(channel);

	if (!remote)
		return false;
	braid_paths_drop_connections(braid_remote_paths(remote));
	braid_bulk_abandon(&remote->bulk);

	bool has_lost_frames = braid_reliable_discard(&remote->reliable);
	braid_list_remove(&braid_paths_task(braid_remote_paths(remote))->ready_link);
	if (channel->state == BRAID_CHANNEL_FAILED)
		braid_reliable_send_fin(&remote->reliable);
	else if (channel->state == BRAID_CHANNEL_DISCONNECTED)
		braid_reliable_start_leaving(&remote->reliable);
	return has_lost_frames;
}

void braid_remote_destroy(struct braid_channel *channel)
{
	if (channel->remote) {
		braid_bulk_abandon(&channel->remote->bulk);
		braid_reliable_destroy(&channel->remote->reliable);
	}
	free(channel->snapshot);
	free(channel->remote);
	/* Destroying the peer recalls its lent frames, which must not find the freed remote. */
	channel->remote = NULL;
}

void braid_hub_leave(struct braid_hub *hub)
{
	hub->local.is_leaving = true;
	braid_list_each (struct braid_channel, channel, &hub->channels, link)
		if (braid_channel_uses_network(channel) && !braid_channel_has_ended(channel) &&
		    braid_channel_remote(channel))
			braid_reliable_start_leaving(&channel->remote->reliable);
}

bool braid_hub_has_left(const struct braid_hub *hub)
{
	braid_list_each (struct braid_channel, channel, &hub->agenda.timed, timed_link)
		if (channel->remote && braid_reliable_is_leaving(&channel->remote->reliable))
			return false;
	return braid_list_is_empty(&hub->ending);
}
