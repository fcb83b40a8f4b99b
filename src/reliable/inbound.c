/* Checks arriving packets, delivers their frames once and in order, and acks them. */
#include "base/log.h"
#include "channel/remote.h"

#define FRAMES_PER_ACK 16

static void ack_after_this_poll(struct braid_remote *remote)
{
	remote->in.wants_ack_now = true;
	braid_remote_make_ready(remote);
}

/* An ack is always a datagram: it must not queue behind data, nor depend on a connection. */
void braid_remote_send_ack(struct braid_remote *remote)
{
	struct braid_inbound *in = &remote->in;
	struct {
		struct braid_echoes echoes;
		uint8_t bitmap[BRAID_WINDOW_MAX / 8];
	} body;

	body.echoes = in->echoes;
	in->owed_count = 0;
	in->wants_ack_now = in->has_owed_for_a_tick = false;
	if (!braid_remote_signal(
		    remote, braid_remote_return_route(remote),
		    (struct braid_header){.kind = BRAID_PACKET_ACK},
		    (struct iovec){&body,
				   sizeof(body.echoes) + braid_reorder_list(in, body.bitmap)}))
		ack_after_this_poll(remote);
}

/* An ack waits at least one whole tick for a reply to ride on. */
bool braid_inbound_tick(struct braid_remote *remote)
{
	if (remote->in.has_owed_for_a_tick)
		braid_remote_send_ack(remote);
	return remote->in.has_owed_for_a_tick = remote->in.owed_count != 0;
}

BRAID_INLINE void deliver(struct braid_remote *remote, uint8_t kind, const char *body, size_t size)
{
	remote->in.expected++;
	if (likely(kind == BRAID_PACKET_FRAME))
		remote->hub->upcalls.deliver(remote->channel, body, size);
	else
		braid_promotion_take_control(remote, body, size);
}

static BRAID_SLOW void take_out_of_order(struct braid_remote *remote, struct braid_carrier *carrier,
					 const struct braid_header *header, const char *body,
					 size_t size)
{
	struct braid_inbound *in = &remote->in;
	struct braid_early_frame *early;

	ack_after_this_poll(remote);
	if (header->sequence - in->expected >= BRAID_WINDOW_MAX)
		return; /* a duplicate */
	if (header->sequence == in->expected && header->kind != BRAID_PACKET_PIECE) {
		braid_reorder_drop(in, in->expected);
		deliver(remote, header->kind, body, size);
	} else if (!braid_reorder_hold(in, header, body, size)) {
		carrier->stats.dropped++;
	}
	while ((early = braid_reorder_take(in, in->expected))) {
		deliver(remote, early->kind, early->body, early->size);
		free(early);
	}
}

BRAID_INLINE void take_sequenced(struct braid_remote *remote, struct braid_carrier *carrier,
				 const struct braid_header *header, const char *body, size_t size)
{
	struct braid_inbound *in = &remote->in;

	in->carrier = carrier;
	if (unlikely(in->epoch != remote->hub->epoch)) {
		in->epoch = remote->hub->epoch;
		remote->hub->sender_count++;
		braid_hub_share_windows(remote->hub);
	}
	if (unlikely(header->sequence != in->expected || in->early ||
		     header->kind == BRAID_PACKET_PIECE)) {
		take_out_of_order(remote, carrier, header, body, size);
		return;
	}
	deliver(remote, header->kind, body, size);
	braid_channel_activate(remote->channel);
	if (++in->owed_count >= FRAMES_PER_ACK || header->flags & BRAID_ACK_NOW)
		ack_after_this_poll(remote);
}

void braid_hub_explain_version(struct braid_hub *hub, unsigned version)
{
	if (!hub->has_explained_version)
		braid_notice("a peer speaks wire version %u, and %s version %u; they cannot talk",
			     version, hub->self.host, BRAID_WIRE_VERSION);
	hub->has_explained_version = true;
}

/* Only a hello can bring a peer that the application has not named. */
static struct braid_remote *find_sender(struct braid_hub *hub, const struct braid_header *header,
					const char *body, size_t size)
{
	struct braid_channel *channel = NULL;
	struct braid_record record;

	if (header->kind != BRAID_PACKET_HELLO && header->kind != BRAID_PACKET_HELLO_REPLY)
		channel = braid_map_get(&hub->by_id, header->from);
	else if (braid_record_decode(&record, body, size) || !record.is_whole ||
		 braid_channel_introduced(hub, header->from, &record, &channel))
		return NULL;
	if (!channel || !channel->record->id || header->from == hub->self.id)
		return NULL;
	return braid_channel_remote(channel);
}

static __attribute__((noinline)) bool take_unusual(struct braid_hub *hub,
						   struct braid_carrier *carrier,
						   const struct braid_header *header,
						   const char *body, size_t size)
{
	bool is_rc = braid_carrier_is_rc(carrier);
	uint8_t last_kind =
		hub->kind == BRAID_HUB_DATAGRAMS ? BRAID_PACKET_DATAGRAM : BRAID_PACKET_FIN_REPLY;
	struct braid_remote *remote = NULL;

	if (header->kind <= (is_rc ? BRAID_PACKET_CONTROL : last_kind) &&
	    (header->kind != BRAID_PACKET_ACK || size >= sizeof(struct braid_echoes)))
		remote = find_sender(hub, header, body, size);
	if (!remote)
		return false;
	remote->is_known = true;
	if (header->kind == BRAID_PACKET_DATAGRAM) {
		remote->channel->quiet_visits = 0;
		hub->upcalls.deliver(remote->channel, body, size);
		return true;
	}
	if (header->kind == BRAID_PACKET_HELLO || header->kind == BRAID_PACKET_HELLO_REPLY) {
		braid_remote_take_ack(remote, header);
		braid_search_take_hello(remote, carrier, header);
		if (!braid_channel_has_ended(remote->channel))
			return true;
	}
	if (!is_rc && header->kind != BRAID_PACKET_ACK)
		braid_path_note_arrival(remote, carrier, header->rail);
	if (header->kind >= BRAID_PACKET_FIN || braid_channel_has_ended(remote->channel)) {
		braid_remote_take_fin(remote, header);
		return true;
	}

	bool is_current = braid_remote_take_ack(remote, header);
	if (header->kind == BRAID_PACKET_ACK) {
		struct braid_lane *lane =
			braid_lane_find(remote, carrier->locator.rail, header->rail);

		if (is_current)
			braid_remote_take_report(remote, body, size);
		/*
		 * If the answer to a lane's probe comes back by that lane, it works in both
		 * directions.
		 */
		if (lane && braid_lane_is_live(lane) &&
		    lane->congestion.probe_serial == lane->congestion.serial &&
		    !lane->congestion.is_probing)
			lane->health.has_progressed = true;
		return true;
	}
	if (!is_rc)
		remote->in.echoes.serials[header->flags >> BRAID_LANE_SHIFT] = header->serial;
	if (header->kind == BRAID_PACKET_PROBE)
		ack_after_this_poll(remote);
	else
		take_sequenced(remote, carrier, header, body, size);
	return true;
}

/* The common case: a frame on an open channel, by RC or by the way the last datagram came. */
BRAID_INLINE bool take_usual(struct braid_hub *hub, struct braid_carrier *carrier,
			     const struct braid_header *header, const char *body, size_t size)
{
	struct braid_channel *channel = braid_map_get(&hub->by_id, header->from);
	struct braid_remote *remote = channel ? channel->remote : NULL;

	if (header->kind != BRAID_PACKET_FRAME || !remote || braid_channel_has_ended(channel))
		return false;
	if (!braid_carrier_is_rc(carrier)) {
		if (carrier != remote->return_path.route.carrier ||
		    header->rail != remote->return_path.pair.peer_rail)
			return false;
		remote->in.echoes.serials[header->flags >> BRAID_LANE_SHIFT] = header->serial;
	}
	braid_remote_take_ack(remote, header);
	take_sequenced(remote, carrier, header, body, size);
	return true;
}

BRAID_FLAT void braid_hub_receive(void *owner, struct braid_carrier *carrier, const char *packet,
				  size_t size)
{
	struct braid_hub *hub = owner;
	struct braid_header header;

	if (likely(size >= sizeof(header) && size <= BRAID_PACKET_MAX)) {
		memcpy(&header, packet, sizeof(header));
		packet += sizeof(header);
		size -= sizeof(header);
		if (unlikely(header.to != hub->masked_id))
			goto drop;
		if (unlikely(header.version != BRAID_WIRE_VERSION))
			braid_hub_explain_version(hub, header.version);
		else if (take_usual(hub, carrier, &header, packet, size) ||
			 take_unusual(hub, carrier, &header, packet, size))
			return;
	}
drop:
	carrier->stats.dropped++;
}
