/*
 * A datagram endpoint finds its peers and their lanes as any other does. Its frames have no number,
 * are sent once, and are forgotten.
 */
#include "reliable/internal.h"

/* Datagrams use one kind of link, so that their size does not depend on where they go. */
unsigned braid_datagram_links(const struct braid_rail_view *rails)
{
	for (unsigned i = 0; i < rails->count; i++)
		if (braid_locator_has_ud(&rails->rails[i].locator) && rails->rails[i].is_up)
			return BRAID_LINK_UD;
	return BRAID_LINK_UDP;
}

size_t braid_datagram_frame_max(const struct braid_rail_view *rails)
{
	size_t mtu = 0;

	for (const struct braid_rail *rail = rails->rails; rail < rails->rails + rails->count;
	     rail++)
		if (rail->is_up && braid_link_of(rail) == braid_datagram_links(rails))
			mtu = braid_min(mtu ? mtu : BRAID_PACKET_MAX, rail->locator.mtu);
	return mtu ? mtu - sizeof(struct braid_header) : 0;
}

/* False if the carrier is full. */
static bool send_once(struct braid_reliable *reliable, struct braid_frame *frame)
{
	struct braid_route *route =
		braid_lane_datagram_route(braid_paths_primary(&reliable->paths));
	struct braid_packet packet = {{&frame->header, sizeof(frame->header) + frame->body_size},
				      {0}};
	struct braid_carrier *carrier = route->carrier;

	/* The peer's MTU is smaller than ours. A network would drop it too. */
	if (packet.head.iov_len > route->mtu) {
		carrier->stats.dropped++;
		return true;
	}
	frame->header = (struct braid_header){.kind = BRAID_PACKET_DATAGRAM, .way = route->way};
	braid_reliable_address(reliable, &frame->header);
	braid_reliable_use(reliable, route);
	if (!carrier->ops->send(route, &packet, 1))
		return false;
	carrier->stats.messages++;
	carrier->stats.bytes += frame->body_size;
	return true;
}

void braid_datagram_transmit(struct braid_reliable *reliable)
{
	struct braid_outbound *out = &reliable->out;
	struct braid_frame *frame;

	/* Until the peer has answered, timers repeat the hello and look for another lane. */
	reliable->timer.wants_answer |= !braid_paths_are_known(&reliable->paths);
	while ((frame = out->oldest) && braid_lane_is_live(braid_paths_primary(&reliable->paths))) {
		if (!send_once(reliable, frame)) {
			braid_reliable_make_ready(reliable);
			return;
		}
		out->oldest = out->unsent = frame->next;
		out->queued--;
		braid_frame_free(reliable, frame);
	}
}
