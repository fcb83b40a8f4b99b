/*
 * The end of a network channel. A FIN carries our last ack, without which the peer would wait for
 * its timeout. No last packet can be made certain, so it is repeated a bounded number of times.
 */
#include "channel/remote.h"

#define FIN_TRIES 10
#define FIN_INTERVAL_MAX_NS (100 * BRAID_MS)

void braid_remote_send_fin(struct braid_remote *remote, enum braid_packet_kind kind)
{
	struct braid_header header = {
		.kind = kind,
		.flags = remote->channel->state == BRAID_CHANNEL_FAILED ? BRAID_GAVE_UP : 0};

	braid_remote_signal(remote, braid_remote_return_route(remote), header, (struct iovec){0});
}

/* A peer that writes to us by shared memory has not finished until its ring says so. */
static bool ends_by_shm(struct braid_channel *channel)
{
	if (channel->record->node == channel->hub->self.node)
		braid_shm_accept(&channel->hub->shm);
	return channel->shm && channel->shm->reader.ring;
}

/* Also takes any packet for a channel that has ended, and tells its sender so. */
void braid_remote_take_fin(struct braid_remote *remote, const struct braid_header *header)
{
	struct braid_channel *channel = remote->channel;

	braid_remote_take_ack(remote, header);
	if (header->kind != BRAID_PACKET_FIN_REPLY)
		braid_remote_send_fin(remote, header->kind == BRAID_PACKET_FIN
						      ? BRAID_PACKET_FIN_REPLY
						      : BRAID_PACKET_FIN);
	remote->fins_left = 0;
	if (header->kind != BRAID_PACKET_FIN)
		return;
	if (header->flags & BRAID_GAVE_UP) {
		channel->is_gone = true;
		braid_channel_fail(channel, "has given up on this process");
	} else if (!ends_by_shm(channel)) {
		braid_channel_note_closed(channel);
	}
}

bool braid_fin_tick(struct braid_remote *remote)
{
	struct braid_timer *timer = &remote->timer;

	if (remote->fins_left && remote->hub->now_ns >= timer->deadline_ns && --remote->fins_left) {
		braid_remote_send_fin(remote, BRAID_PACKET_FIN);
		timer->backoff++;
		timer->deadline_ns = remote->hub->now_ns +
				     braid_min(braid_timer_delay_ns(remote), FIN_INTERVAL_MAX_NS);
	}
	return remote->fins_left;
}

void braid_fin_start(struct braid_remote *remote)
{
	remote->fins_left = FIN_TRIES + 1;
	remote->timer.backoff = 0;
	remote->timer.deadline_ns = 0;
	braid_fin_tick(remote);
	braid_channel_activate(remote->channel);
}

void braid_hub_leave(struct braid_hub *hub)
{
	hub->is_leaving = true;
	braid_list_each (struct braid_channel, channel, &hub->channels, link) {
		struct braid_remote *remote;

		if (!braid_channel_uses_network(channel) || braid_channel_has_ended(channel) ||
		    !(remote = braid_channel_remote(channel)))
			continue;
		braid_fin_start(remote);
	}
}

bool braid_hub_has_left(const struct braid_hub *hub)
{
	braid_list_each (struct braid_channel, channel, &hub->active, active_link)
		if (channel->remote && channel->remote->fins_left)
			return false;
	return braid_list_is_empty(&hub->ending);
}
