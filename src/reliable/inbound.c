/* Takes a peer's packets, delivers their frames once and in order, and acks them. */
#include "reliable/internal.h"

#define FRAMES_PER_ACK 16

static void ack_after_this_poll(struct braid_reliable *reliable)
{
	reliable->in.wants_ack_now = true;
	braid_reliable_make_ready(reliable);
}

/*
 * The sender's window is full, so it depends on our polls, however seldom the application makes
 * them.
 */
static void ack_to_waiting_sender(struct braid_reliable *reliable)
{
	ack_after_this_poll(reliable);
	braid_ask_for_promptness(reliable->common->local->attention);
}

/* An ack is always a datagram: it must not queue behind data, nor depend on a connection. */
void braid_inbound_send_ack(struct braid_reliable *reliable)
{
	struct braid_inbound *in = &reliable->in;
	struct {
		struct braid_echoes echoes;
		uint8_t bitmap[BRAID_WINDOW_MAX / 8];
	} body;

	body.echoes = in->echoes;
	in->owed_count = 0;
	in->wants_ack_now = in->has_owed_for_a_tick = false;

	size_t size = sizeof(body.echoes) + braid_reorder_list(in, body.bitmap);
	if (!braid_transmit_signal(reliable, braid_paths_return_route(&reliable->paths),
				   (struct braid_header){.kind = BRAID_PACKET_ACK},
				   (struct iovec){&body, size}))
		ack_after_this_poll(reliable);
}

/* An ack waits at least one whole tick for a reply to ride on. */
bool braid_inbound_tick(struct braid_reliable *reliable)
{
	if (reliable->in.has_owed_for_a_tick)
		braid_inbound_send_ack(reliable);
	return reliable->in.has_owed_for_a_tick = reliable->in.owed_count != 0;
}

BRAID_INLINE void deliver(struct braid_reliable *reliable, uint8_t kind, const char *body,
			  size_t size)
{
	reliable->in.expected++;
	if (likely(kind == BRAID_PACKET_FRAME))
		reliable->common->upcalls.deliver(reliable->owner, body, size);
	else
		braid_paths_take_control(&reliable->paths, body, size);
}

static BRAID_SLOW void take_out_of_order(struct braid_reliable *reliable,
					 struct braid_carrier *carrier, uint32_t sequence,
					 uint8_t kind, const char *body, size_t size)
{
	const struct braid_header *header =
		&(struct braid_header){.kind = kind, .sequence = sequence};
	struct braid_inbound *in = &reliable->in;
	struct braid_early_frame *early;

	ack_after_this_poll(reliable);
	if (header->sequence - in->expected >= BRAID_WINDOW_MAX)
		return; /* a duplicate */
	if (header->sequence == in->expected && header->kind != BRAID_PACKET_PIECE) {
		braid_reorder_drop(in, in->expected);
		deliver(reliable, header->kind, body, size);
	} else if (!braid_reorder_hold(in, header, body, size)) {
		carrier->stats.dropped++;
	}
	while ((early = braid_reorder_take(in, in->expected))) {
		deliver(reliable, early->kind, early->body, early->size);
		free(early);
	}
}

BRAID_INLINE void take_sequenced(struct braid_reliable *reliable, struct braid_carrier *carrier,
				 const struct braid_header *header, const char *body, size_t size)
{
	struct braid_inbound *in = &reliable->in;

	braid_network_count_sender(braid_paths_network(&reliable->paths), &in->sender, carrier);
	if (unlikely(header->sequence != in->expected || in->early ||
		     header->kind == BRAID_PACKET_PIECE)) {
		take_out_of_order(reliable, carrier, header->sequence, header->kind, body, size);
		return;
	}
	deliver(reliable, header->kind, body, size);
	braid_reliable_ask_for_ticks(reliable);
	if (unlikely(header->flags & BRAID_ACK_NOW))
		ack_to_waiting_sender(reliable);
	if (++in->owed_count >= FRAMES_PER_ACK)
		ack_after_this_poll(reliable);
}

static void note_serial(struct braid_inbound *in, const struct braid_header *header)
{
	in->echoes.serials[header->flags >> BRAID_LANE_SHIFT] = header->serial;
}

bool braid_reliable_admits(const struct braid_reliable_common *common,
			   const struct braid_carrier *carrier, unsigned kind, size_t size)
{
	if (braid_carrier_is_rc(carrier))
		return kind <= BRAID_PACKET_CONTROL;
	if (kind == BRAID_PACKET_ACK)
		return size >= sizeof(struct braid_echoes);
	return kind <= (common->sends_datagrams ? BRAID_PACKET_DATAGRAM : BRAID_PACKET_FIN_REPLY);
}

void braid_reliable_take(struct braid_reliable *reliable, struct braid_carrier *carrier,
			 const struct braid_header *header, const char *body, size_t size)
{
	struct braid_paths *paths = &reliable->paths;
	bool is_rc = braid_carrier_is_rc(carrier);

	braid_paths_note_known(paths);
	if (header->kind == BRAID_PACKET_DATAGRAM) {
		reliable->common->upcalls.deliver(reliable->owner, body, size);
		return;
	}
	if (braid_packet_is_hello(header)) {
		braid_loss_take_ack(reliable, header);
		braid_paths_take_hello(paths, header);
		if (!braid_paths_are_stopped(paths))
			return;
	}
	if ((header->kind == BRAID_PACKET_PING || header->kind == BRAID_PACKET_PONG) &&
	    !braid_paths_are_stopped(paths)) {
		braid_paths_take_ping(paths, header, sizeof(*header) + size);
		return;
	}
	if (header->kind == BRAID_PACKET_ACK)
		braid_loss_find_mistakes(reliable, header, body);
	else if (!is_rc)
		braid_paths_note_arrival(paths, header->way);

	bool is_current = braid_loss_take_ack(reliable, header);
	if (header->kind >= BRAID_PACKET_FIN || braid_paths_are_stopped(paths)) {
		braid_fin_take(reliable, header);
	} else if (header->kind == BRAID_PACKET_ACK) {
		if (is_current)
			braid_loss_take_report(reliable, body, size);
		braid_paths_note_ack(paths, header->way);
	} else {
		if (!is_rc)
			note_serial(&reliable->in, header);
		if (header->kind == BRAID_PACKET_PROBE)
			ack_after_this_poll(reliable);
		else
			take_sequenced(reliable, carrier, header, body, size);
	}
}

void braid_inbound_take_frame(struct braid_reliable *reliable, struct braid_carrier *carrier,
			      const struct braid_header *header, const char *body, size_t size)
{
	braid_loss_take_ack(reliable, header);
	take_sequenced(reliable, carrier, header, body, size);
}

bool braid_reliable_take_usual(struct braid_reliable *reliable, struct braid_carrier *carrier,
			       const struct braid_header *header, const char *body, size_t size)
{
	if (header->kind != BRAID_PACKET_FRAME || braid_paths_are_stopped(&reliable->paths))
		return false;
	if (!braid_carrier_is_rc(carrier)) {
		if (!braid_paths_is_return_way(&reliable->paths, header->way))
			return false;
		note_serial(&reliable->in, header);
	}
	braid_inbound_take_frame(reliable, carrier, header, body, size);
	return true;
}
