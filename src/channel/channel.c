/* A channel's states, its ticks and its end. docs/architecture.md has the transitions. */
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "channel/internal.h"

#define TO_ANY_END \
	(BRAID_TO(BRAID_CHANNEL_CLOSED) | BRAID_TO(BRAID_CHANNEL_DISCONNECTED) | \
	 BRAID_TO(BRAID_CHANNEL_FAILED))

void braid_channel_enter(struct braid_channel *channel, enum braid_channel_state state)
{
	static const unsigned may_follow[BRAID_CHANNEL_FAILED + 1] = {
		[BRAID_CHANNEL_IDLE] = BRAID_TO(BRAID_CHANNEL_CONNECTING) |
				       BRAID_TO(BRAID_CHANNEL_MERGED) | TO_ANY_END,
		[BRAID_CHANNEL_CONNECTING] =
			BRAID_TO(BRAID_CHANNEL_OPEN) | BRAID_TO(BRAID_CHANNEL_MERGED) | TO_ANY_END,
		[BRAID_CHANNEL_OPEN] = TO_ANY_END,
	};

	BRAID_ASSERT(may_follow[channel->state] & BRAID_TO(state));
	BRAID_ASSERT(state != BRAID_CHANNEL_OPEN || !channel->shm_tx != !channel->network_tx);
	channel->state = state;
	if (!braid_channel_has_ended(channel))
		return;
	channel->quiet_visits = 0;
	channel->shm_tx = NULL;
	channel->network_tx = NULL;
	if (channel->remote)
		braid_reliable_stop(&channel->remote->reliable, state == BRAID_CHANNEL_FAILED);
}

bool braid_channel_tick(struct braid_channel *channel)
{
	channel->quiet_visits = 0;
	braid_lookup_tick(channel);
	if (channel->state == BRAID_CHANNEL_CONNECTING)
		braid_channel_keep_connecting(channel);

	bool is_looking = channel->state == BRAID_CHANNEL_CONNECTING ||
			  (channel->fetch && !braid_channel_has_ended(channel));
	return (channel->remote && braid_reliable_tick(&channel->remote->reliable)) || is_looking;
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
	braid_channel_enter(channel, state);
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

BRAID_SLOW void braid_channel_reject_frame(struct braid_channel *channel)
{
	braid_channel_fail(channel, "sent a frame that breaks the protocol");
}

BRAID_SLOW void braid_channel_give_up_for_memory(struct braid_channel *channel)
{
	braid_channel_fail(channel, "was given up: this process is out of memory");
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

bool braid_channel_peer_is_gone(const struct braid_channel *channel)
{
	return braid_channel_has_ended(channel) &&
	       (channel->state == BRAID_CHANNEL_CLOSED || channel->has_left_node ||
		(channel->remote && braid_paths_are_refused(braid_remote_paths(channel->remote))));
}

/* Returns whether the peer has left frames unread. */
static bool finish_shm(struct braid_channel *channel)
{
	struct braid_shm_peer *peer = channel->shm;
	bool has_lost_frames = braid_shm_unread(peer);

	channel->is_gone |= peer->has_vanished;
	channel->has_left_node |= peer->has_vanished;
	channel->shm = NULL;
	braid_shm_remove_peer(peer,
			      channel->state == BRAID_CHANNEL_DISCONNECTED ? BRAID_RING_CLOSED
									   : BRAID_RING_ABANDONED,
			      peer->has_vanished || channel->state != BRAID_CHANNEL_FAILED);
	return has_lost_frames;
}

void braid_channel_finish(struct braid_channel *channel)
{
	bool has_lost_frames = channel->has_unheard_frames;

	BRAID_ASSERT(braid_channel_has_ended(channel) && channel->state != BRAID_CHANNEL_MERGED);
	braid_lookup_end(channel);
	if (channel->shm)
		has_lost_frames |= finish_shm(channel);
	if (braid_channel_uses_network(channel))
		has_lost_frames |= braid_remote_finish(channel);
	channel->hub->upcalls.ended(channel, has_lost_frames);
}

void braid_channel_disconnect(struct braid_channel *channel)
{
	end(channel, BRAID_CHANNEL_DISCONNECTED, "was disconnected by this process");
	if (!braid_list_is_linked(&channel->ending_link))
		return;
	braid_list_remove(&channel->ending_link);
	braid_channel_finish(channel);
}

void braid_channel_destroy(struct braid_channel *channel)
{
	braid_lookup_end(channel);
	braid_remote_destroy(channel);
	braid_list_remove(&channel->link);
	braid_list_remove(&channel->timed_link);
	braid_list_remove(&channel->ending_link);
	free(channel->record);
	free(channel->close_reason);
	channel->hub->upcalls.destroy(channel);
}
