/*
 * ICMP's "port unreachable", by which a host tells of a process that has died. A firewall on one
 * rail says the same, so the other rails get their chance before the peer is given up.
 */
#include "channel/remote.h"

/* Time for several rounds of hellos, which a live peer would answer. */
#define CONFIRMATION_NS (500 * BRAID_MS)

/* Only hosts on the packet's path have seen both ids, so nobody else can forge this. */
void braid_hub_take_unreachable(void *owner, struct braid_carrier *carrier, const char *packet,
				size_t size)
{
	struct braid_hub *hub = owner;
	struct braid_header header;

	if (size < sizeof(header))
		return;
	memcpy(&header, packet, sizeof(header));
	braid_list_each (struct braid_channel, channel, &hub->active, active_link) {
		struct braid_remote *remote = channel->remote;

		if (!remote || remote->peer_id != header.to || remote->own_id != header.from)
			continue;
		if (!remote->search.refused_rails)
			remote->search.refused_at_ns = hub->now_ns;
		remote->search.refused_rails |= 1U << carrier->locator.rail;
		return;
	}
}

void braid_unreachable_review(struct braid_remote *remote)
{
	const struct braid_search *search = &remote->search;
	struct braid_channel *channel = remote->channel;
	unsigned proven_rails = 0;

	if (!search->refused_rails || remote->hub->now_ns - search->refused_at_ns < CONFIRMATION_NS)
		return;
	braid_each_lane (lane, remote)
		proven_rails |= lane->health.is_proven ? 1U << lane->path.pair.rail : 0;

	/*
	 * Each rail that has worked must refuse. If none has, each that was tried must; except
	 * within a node, where there is no firewall.
	 */
	unsigned needed = proven_rails					    ? proven_rails
			  : channel->record->node == remote->hub->self.node ? 0
									    : search->rails_tried;
	if (needed & ~search->refused_rails)
		return;
	braid_channel_fail(channel,
			   "has died, or a firewall is in the way: its UDP port is closed");
}
