/* Says in words how a channel reaches its peer, and what is under way. */
#include "base/log.h"
#include "channel/remote.h"

static void describe_lane(const struct braid_lane *lane, char *text, size_t capacity)
{
	const struct braid_hub *hub = lane->remote->hub;
	const struct braid_rail *rail = &hub->rails->rails[lane->path.pair.rail];
	uint32_t unacked = lane->congestion.datagram_count + lane->congestion.rc_count;

	braid_append(text, capacity, "    rail %s: ", rail->name);
	if (!braid_lane_is_live(lane)) {
		braid_append(text, capacity, "%s\n",
			     rail->is_up ? "does not reach the peer" : rail->problem);
		return;
	}
	braid_append(text, capacity, "%s, %u frames not acked\n",
		     lane->rc.is_open ? "rc" : lane->path.route.carrier->ops->link, unacked);
}

static void describe_remote(const struct braid_remote *remote, char *text, size_t capacity)
{
	const struct braid_outbound *out = &remote->out;
	uint64_t silent_ns = remote->hub->now_ns - remote->timer.progressed_at_ns;

	braid_each_lane (lane, remote)
		describe_lane(lane, text, capacity);
	if (out->acked != out->queued && remote->timer.deadline_ns && silent_ns > BRAID_SECOND)
		braid_append(text, capacity, "    the peer has acked nothing for %.1f s\n",
			     (double)silent_ns / BRAID_SECOND);
}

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
		describe_remote(channel->remote, text, capacity);
	else
		braid_append(text, capacity, "    %s\n",
			     channel->dormant ? "the network to it is idle"
					      : "nothing has passed either way yet");
}
