/* Says in words how a channel reaches its peer, and what is under way. */
#include "base/log.h"
#include "channel/internal.h"

void braid_channel_describe(const struct braid_channel *channel, char *text, size_t capacity)
{
	if (braid_channel_has_ended(channel))
		braid_append(text, capacity, "    %s\n", braid_channel_close_reason(channel));
	else if (channel->state == BRAID_CHANNEL_CONNECTING)
		braid_append(text, capacity, "    not yet %s\n",
			     channel->record->id ? "connected" : "found");
	else if (channel->shm)
		braid_append(text, capacity, "    shared memory: %zu bytes not read by the peer\n",
			     braid_shm_unread(channel->shm));
	else if (channel->remote)
		braid_reliable_describe(&channel->remote->reliable, text, capacity);
	else
		braid_append(text, capacity, "    %s\n",
			     channel->snapshot ? "the network to it is idle"
					       : "nothing has passed either way yet");
}
