/* Puts queued frames on the wire, within the peer's window and the congestion window. */
#include "reliable/internal.h"

/* Fills in what every packet has, with the ack and the window for the other direction. */
static void stamp(const struct braid_reliable *reliable, const struct braid_route *route,
		  struct braid_header *header)
{
	const struct braid_inbound *in = &reliable->in;
	const struct braid_carrier *rx = braid_inbound_carrier(in, route);

	braid_reliable_address(reliable, header);
	header->way = route->way;
	header->ack = in->expected;
	header->window = rx->window;
	/*
	 * A new sender that is met in a backlog may be the first of thousands, which are not
	 * counted yet. So it gets the smallest window until they are.
	 */
	if (unlikely(in->expected - in->first <= 1) && braid_carrier_has_backlog(rx))
		header->window = braid_window_encode(1);
}

bool braid_transmit_signal(struct braid_reliable *reliable, struct braid_route *route,
			   struct braid_header header, struct iovec body)
{
	if (!route->carrier)
		return true;
	stamp(reliable, route, &header);
	if (!braid_packet_is_of_round(&header))
		braid_reliable_use(reliable, route);
	return route->carrier->ops->send(
		route, &(struct braid_packet){{&header, sizeof(header)}, body}, 1);
}

static size_t payload_size(const struct braid_frame *frame)
{
	return frame->body_size + frame->lent.iov_len;
}

void braid_frame_note_sent(struct braid_outbound *out, struct braid_lane *lane,
			   struct braid_frame *frame, struct braid_carrier *carrier, bool is_rc)
{
	if (unlikely(frame->state == BRAID_FRAME_LOST)) {
		out->lost_count--;
		carrier->stats.resends++;
	} else {
		BRAID_ASSERT(frame->state == BRAID_FRAME_UNSENT && frame == out->unsent);
		BRAID_ASSERT(frame->header.sequence == out->sent);
		BRAID_ASSERT(out->sent - out->acked < BRAID_WINDOW_MAX);
		out->unsent = frame->next;
		out->sent++;
		carrier->stats.messages++;
		carrier->stats.bytes += payload_size(frame);
	}
	frame->pieces_sent = 0;
	frame->state = is_rc ? BRAID_FRAME_ON_RC : BRAID_FRAME_ON_DATAGRAM;
	frame->lane = braid_lane_index(lane);
	if (is_rc)
		braid_lane_note_sent_on_rc(lane);
	else
		frame->serial = braid_lane_note_sent(lane, payload_size(frame));
}

/* For a frame that was cut for a larger link. False if the carrier filled up; it goes on later. */
static BRAID_SLOW bool send_in_pieces(struct braid_reliable *reliable, struct braid_lane *lane,
				      struct braid_frame *frame)
{
	struct braid_route *route = braid_lane_datagram_route(lane);
	struct {
		struct braid_header header;
		struct braid_piece piece;
	} head = {frame->header,
		  {.frame_size = payload_size(frame), .frame_kind = frame->header.kind}};
	size_t step = (route->mtu - sizeof(head)) / BRAID_PIECE_UNIT * BRAID_PIECE_UNIT;
	size_t count = braid_round_up(head.piece.frame_size, step) / step;
	/* A short queue drops the end of every burst, so each resend starts at another piece. */
	size_t first = braid_hash(BRAID_HASH_START, &frame->serial, sizeof(frame->serial)) % count;
	char whole[BRAID_FRAME_MAX];

	memcpy(whole, frame->body, frame->body_size);
	braid_brief_restore(frame, whole);
	braid_copy(whole + frame->body_size, frame->lent.iov_base, frame->lent.iov_len);
	stamp(reliable, route, &head.header);
	head.header.kind = BRAID_PACKET_PIECE;
	for (; frame->pieces_sent < count; frame->pieces_sent++) {
		size_t offset = (first + frame->pieces_sent) % count * step;
		bool is_last = frame->pieces_sent + 1U == count;
		struct braid_packet packet = {
			{&head, sizeof(head)},
			{whole + offset, braid_min(step, head.piece.frame_size - offset)}};

		/* Only the last piece has the serial, so no echo calls the frame lost too soon. */
		head.header.serial = braid_lane_serial(lane) + is_last;
		head.header.flags =
			braid_lane_index(lane) << BRAID_LANE_SHIFT | (is_last ? BRAID_ACK_NOW : 0);
		head.piece.offset = offset;
		if (!route->carrier->ops->send(route, &packet, 1))
			return false;
	}
	braid_frame_note_sent(&reliable->out, lane, frame, route->carrier, false);
	return true;
}

/* Lists frames that may go now, lost ones first. `fills_window` if no more may follow them. */
BRAID_INLINE unsigned gather(const struct braid_outbound *out, struct braid_lane *lane, bool is_rc,
			     unsigned limit, struct braid_frame *frames[BRAID_BATCH_MAX],
			     bool *fills_window)
{
	uint32_t room = is_rc ? UINT32_MAX : braid_lane_room(lane);
	uint32_t new_room = out->peer_window - braid_min(out->sent - out->acked, out->peer_window);
	struct braid_frame *frame;
	unsigned count = 0;

	limit = braid_min(limit, room);
	for (frame = out->oldest; frame && count < braid_min(limit, out->lost_count);
	     frame = frame->next)
		if (frame->state == BRAID_FRAME_LOST)
			frames[count++] = frame;
	BRAID_ASSERT(count == braid_min(limit, out->lost_count));
	for (frame = out->unsent; frame && count < limit && new_room; frame = frame->next) {
		frames[count++] = frame;
		new_room--;
	}
	if (count == room)
		braid_lane_note_window_full(lane);
	*fills_window = count == room || !new_room;
	return count;
}

/* The start of a packet. */
struct head {
	struct braid_header header;
	char first_word[sizeof(struct braid_brief_header)];
};

/* A NIC may still be reading a frame when it goes again, so what changes then is a copy. */
BRAID_INLINE struct braid_packet packet_of(struct braid_frame *frame, struct head *copy)
{
	const size_t word = sizeof(copy->first_word);

	if (likely(frame->state != BRAID_FRAME_LOST) ||
	    (frame->pool != BRAID_IN_SEND_BUFFER && !braid_frame_is_brief(frame)))
		return (struct braid_packet){
			{&frame->header, sizeof(frame->header) + frame->body_size}, frame->lent};
	BRAID_ASSERT(frame->body_size > word);
	memcpy(copy, (char *)frame + offsetof(struct braid_frame, header), sizeof(*copy));
	braid_brief_restore(frame, copy->first_word);
	return (struct braid_packet){{copy, sizeof(*copy)},
				     {frame->body + word, frame->body_size - word}};
}

/* False if the carrier is full. */
BRAID_INLINE bool send_frames(struct braid_reliable *reliable, struct braid_lane *lane,
			      struct braid_route *route, bool is_rc, struct braid_frame **frames,
			      unsigned count, bool wants_ack)
{
	struct braid_packet packets[BRAID_BATCH_MAX];
	struct head copies[BRAID_BATCH_MAX];
	struct braid_header *header = NULL;
	unsigned whole = 0;

	braid_reliable_use(reliable, route);
	for (; whole < count; whole++) {
		struct braid_frame *frame = frames[whole];

		if (unlikely(sizeof(frame->header) + payload_size(frame) > route->mtu))
			break;
		packets[whole] = packet_of(frame, &copies[whole]);
		header = packets[whole].head.iov_base;
		stamp(reliable, route, header);
		header->flags = braid_lane_index(lane) << BRAID_LANE_SHIFT;
		header->serial = braid_lane_serial(lane) + 1 + whole;
	}
	if (unlikely(!whole))
		return send_in_pieces(reliable, lane, frames[0]);
	if (wants_ack) {
		header->flags |= BRAID_ACK_NOW;
		if (!is_rc)
			braid_timer_time(&reliable->timer, lane, braid_lane_serial(lane) + whole);
	}

	unsigned taken =
		is_rc ? braid_brief_send(braid_lane_connection(lane), frames, packets, whole)
		      : route->carrier->ops->send(route, packets, whole);
	for (unsigned i = 0; i < braid_min(taken, whole); i++)
		braid_frame_note_sent(&reliable->out, lane, frames[i], route->carrier, is_rc);
	if (likely(taken))
		braid_inbound_note_acked(&reliable->in);
	if (likely(!route->carrier->has_met_fault))
		return taken == whole;
	route->carrier->has_met_fault = false;
	braid_frame_lend_zeroes(frames[taken]);
	reliable->common->upcalls.void_frame(frames[taken]->body);
	return true;
}

/* Streamed frames and resends are spread over the lanes, and the rest take the primary one. */
static struct braid_lane *choose_lane(struct braid_reliable *reliable, unsigned *limit)
{
	const struct braid_frame *frame = reliable->out.unsent;
	unsigned count = reliable->out.lost_count;
	bool is_bulk = count || frame->lent.iov_len;
	struct braid_lane *lane = is_bulk ? braid_paths_lane_for_frames(&reliable->paths, limit)
					  : braid_paths_primary(&reliable->paths);

	if (!count)
		for (; frame && (frame->lent.iov_len != 0) == is_bulk && count < *limit;
		     frame = frame->next)
			count++;
	*limit = braid_min(count, *limit);
	return lane;
}

__attribute__((noinline)) void braid_reliable_transmit(struct braid_reliable *reliable)
{
	struct braid_outbound *out = &reliable->out;
	struct braid_paths *paths = &reliable->paths;
	struct braid_frame *frames[BRAID_BATCH_MAX];

	/* Frames that came before the hello would be dropped. */
	if (unlikely(braid_paths_owe_hello(paths)) && !braid_reliable_send_hello(reliable))
		return;
	if (unlikely(reliable->common->sends_datagrams)) {
		braid_datagram_transmit(reliable);
		return;
	}
	while (out->unsent || out->lost_count) {
		unsigned limit = BRAID_BATCH_MAX;
		struct braid_lane *lane = unlikely(braid_paths_stripe_frames(paths))
						  ? choose_lane(reliable, &limit)
						  : braid_paths_primary(paths);

		/* This runs again when an ack comes, or when the search has found a lane. */
		if (unlikely(!lane || !braid_lane_is_live(lane)))
			return;

		struct braid_route *route = braid_lane_route(lane);
		bool is_rc = route != braid_lane_datagram_route(lane), fills_window;
		unsigned count = gather(out, lane, is_rc, limit, frames, &fills_window);
		if (!count) {
			/*
			 * The window is full. These sends may have completed, so the application
			 * may not poll again, and the progress thread must send their frames.
			 */
			braid_ask_for_promptness(reliable->common->local->attention);
			return;
		}
		if (!send_frames(reliable, lane, route, is_rc, frames, count,
				 fills_window || out->lost_count)) {
			braid_reliable_make_ready(reliable);
			return;
		}
	}
}

bool braid_transmit_lone_frame(struct braid_reliable *reliable)
{
	struct braid_outbound *out = &reliable->out;
	struct braid_lane *lane = braid_paths_primary(&reliable->paths);
	struct braid_route *route = braid_lane_route(lane);
	struct braid_frame *frame = out->reserved;

	if (route == braid_lane_datagram_route(lane) || out->unsent != frame || out->lost_count ||
	    out->queued - out->acked >= out->peer_window || braid_paths_owe_hello(&reliable->paths))
		return false;
	BRAID_ASSERT(!braid_paths_stripe_frames(&reliable->paths));
	return send_frames(reliable, lane, route, true, &frame, 1, false);
}
