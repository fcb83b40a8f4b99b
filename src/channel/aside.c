/*
 * An aside is a second channel to a peer, for a census. Like a connection it goes by a token, so it
 * can time out or be dropped while the application's channel to the same peer never knows. Unlike
 * one it needs no listener: a hello whose token derives from its sender's id makes the other end.
 */
#include "channel/internal.h"

/* A token is its maker's id, with a number mixed into the high half. Siblings differ in the low. */
#define NUMBER_SHIFT 32
#define QUESTION_WAIT_NS (10 * BRAID_SECOND)

static struct braid_channel *create(struct braid_hub *hub, const struct braid_record *record,
				    uint64_t token)
{
	struct braid_channel *channel = braid_channel_create(hub, record);

	if (!channel)
		return NULL;
	channel->is_connection = channel->is_aside = true;
	if (!braid_channel_list_by_token(channel, token))
		return channel;
	braid_channel_destroy(channel);
	return NULL;
}

struct braid_channel *braid_aside_open(struct braid_hub *hub, const struct braid_record *record)
{
	uint64_t number = hub->aside_count++ % UINT32_MAX + 1;
	struct braid_channel *aside =
		create(hub, record, ~(hub->local.self.id ^ number << NUMBER_SHIFT));

	if (aside)
		aside->is_client = true;
	return aside;
}

int braid_aside_accept(struct braid_hub *hub, uint64_t token, const struct braid_record *record,
		       struct braid_channel **channel)
{
	if ((uint32_t)token != (uint32_t)record->id || hub->kind != BRAID_HUB_PEERS ||
	    hub->local.is_leaving || braid_hub_is_public(hub))
		return -EINVAL;
	if (!(*channel = create(hub, record, token)))
		return -ENOMEM;
	(*channel)->connecting_since_ns = hub->local.now_ns;
	return 0;
}

/* A stale hello makes one whose other end is long gone. */
void braid_aside_visit(struct braid_channel *aside)
{
	if (aside->state == BRAID_CHANNEL_IDLE && !aside->is_client &&
	    aside->hub->local.now_ns - aside->connecting_since_ns >= QUESTION_WAIT_NS)
		braid_channel_fail(aside, "has asked nothing");
}

void braid_aside_send(struct braid_channel *aside, size_t size)
{
	aside->hub->aside_frames++;
	braid_channel_send(aside, size, false);
}

void braid_aside_give_up(struct braid_channel *aside)
{
	aside->is_parked = aside->is_client && aside->shm_tx && braid_channel_unread(aside);
	if (!aside->is_parked)
		braid_channel_disconnect(aside);
}

const struct braid_channel *braid_aside_find_parked(const struct braid_hub *hub,
						    const struct braid_record *record)
{
	braid_each_channel (channel, hub)
		if (channel->is_parked && !braid_channel_has_ended(channel) &&
		    braid_channel_unread(channel) &&
		    (record->id ? channel->record->id == record->id
				: channel->record->rank == record->rank))
			return channel;
	return NULL;
}
