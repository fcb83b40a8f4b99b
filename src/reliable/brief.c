/*
 * Brief headers. A connection delivers in order and loses nothing, so once a full header has named
 * the sender and a sequence number, a whole message that comes next needs neither. Its header takes
 * the place of the frame's first word, which a resend makes anew.
 */
#include "reliable/internal.h"
#include "wire/frames.h"

BRAID_INLINE void shorten(char *body, uint8_t window, uint32_t sequence, uint32_t ack)
{
	body[offsetof(struct braid_brief_header, mark)] = (char)BRAID_IS_BRIEF;
	body[offsetof(struct braid_brief_header, window)] = (char)window;
	body[offsetof(struct braid_brief_header, sequence)] = (char)sequence;
	memcpy(body + offsetof(struct braid_brief_header, ack), &ack, sizeof(ack));
}

static bool is_whole_message(const struct braid_frame *frame, const struct braid_packet *packet)
{
	return frame->header.kind == BRAID_PACKET_FRAME && !packet->tail.iov_len &&
	       braid_is_whole_message(frame->body, frame->body_size);
}

void braid_brief_restore(const struct braid_frame *frame, char *copy)
{
	if (braid_frame_is_brief(frame))
		braid_restore_message(copy, frame->body_size);
}

unsigned braid_brief_send(struct braid_rc_connection *connection, struct braid_frame **frames,
			  struct braid_packet *packets, unsigned count)
{
	uint32_t next = connection->next_sent;

	for (unsigned i = 0; i < count; i++) {
		struct braid_frame *frame = frames[i];
		const struct braid_header *header = &frame->header;

		if ((i || connection->brief_max) && header->sequence == next &&
		    !(header->flags & BRAID_ACK_NOW) && is_whole_message(frame, &packets[i])) {
			shorten(frame->body, header->window, next, header->ack);
			packets[i].head = (struct iovec){frame->body, frame->body_size};
		}
		next = header->sequence + 1;
	}

	unsigned taken = braid_rc_send(&connection->route, packets, count);
	for (unsigned i = taken; i < count; i++)
		if (packets[i].head.iov_base == frames[i]->body)
			braid_brief_restore(frames[i], frames[i]->body);
	if (taken) {
		connection->next_sent = frames[taken - 1]->header.sequence + 1;
		connection->brief_max =
			braid_min(braid_max(connection->qp.inline_max, 1), BRAID_SMALL_BODY_MAX);
	}
	return taken;
}

/* If the last frame that was queued left by this connection, none is unsent. */
BRAID_INLINE bool takes_next(const struct braid_rc_connection *connection,
			     const struct braid_outbound *out)
{
	return likely(connection->next_sent == out->queued &&
		      out->queued - out->acked < out->peer_window && braid_rc_has_room(connection));
}

void *braid_reliable_reserve_brief(struct braid_reliable *reliable, size_t size, bool is_inline)
{
	struct braid_rc_connection *connection =
		braid_lane_open_connection(braid_paths_primary(&reliable->paths));
	struct braid_pool *pool = &reliable->common->frame_pools[0];
	struct braid_frame *frame;

	if (is_inline) {
		if (size > connection->brief_max || !takes_next(connection, &reliable->out) ||
		    unlikely(!braid_pool_has_spare(pool)))
			return NULL;
		frame = braid_pool_get(pool);
	} else if (!connection->brief_max || size <= connection->qp.inline_max ||
		   !takes_next(connection, &reliable->out) ||
		   !(frame = braid_frame_borrow(connection->route.carrier, size))) {
		return NULL;
	}
	return frame->body;
}

/* The carrier may stay cold. Whatever needs its completions takes the slow path, which warms it. */
void braid_reliable_send_brief(struct braid_reliable *reliable, void *body, size_t size,
			       bool is_inline)
{
	struct braid_frame *frame = container_of(body, struct braid_frame, body);
	struct braid_lane *lane = braid_paths_primary(&reliable->paths);
	struct braid_rc_connection *connection = braid_lane_open_connection(lane);

	BRAID_ASSERT(!reliable->out.unsent && braid_is_whole_message(body, size));
	if (is_inline)
		braid_frame_init(frame, 0);
	braid_frame_queue(reliable, frame, size);
	braid_frame_note_sent(&reliable->out, lane, frame, connection->route.carrier, true);
	braid_inbound_note_acked(&reliable->in);
	shorten(body, braid_inbound_carrier(&reliable->in, &connection->route)->window,
		connection->next_sent++, reliable->in.expected);
	if (is_inline)
		braid_rc_send_inline(connection, body, size);
	else
		braid_rc_send_in_place(connection, braid_send_buffer_of(&frame->header), body,
				       size);
}

void braid_reliable_keep_step(struct braid_reliable *reliable,
			      struct braid_rc_connection *connection,
			      const struct braid_header *header)
{
	const struct braid_lane *lane = connection->owner;

	if (!lane || !braid_lane_belongs_to(lane, &reliable->paths))
		return;
	connection->reader = reliable;
	connection->next_received = header->sequence + 1;
}

bool braid_reliable_take_brief(struct braid_rc_connection *connection, char *packet, size_t size)
{
	struct braid_reliable *reliable = connection->reader;
	struct braid_brief_header brief;

	memcpy(&brief, packet, sizeof(brief));
	if (unlikely(!reliable || size < BRAID_WHOLE_MESSAGE_MIN ||
		     brief.sequence != (uint8_t)connection->next_received))
		return false;

	struct braid_header header = {.kind = BRAID_PACKET_FRAME,
				      .window = brief.window,
				      .sequence = connection->next_received++,
				      .ack = brief.ack};
	/* The peer's probes get the FIN that this would. */
	if (unlikely(braid_paths_are_stopped(&reliable->paths)))
		return true;
	braid_restore_message(packet, size);
	braid_inbound_take_frame(reliable, connection->route.carrier, &header, packet, size);
	return true;
}
