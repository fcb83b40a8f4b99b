/* Queues frames and puts them on the wire, within the peer's window and the congestion window. */
#include "channel/remote.h"

#define FIRST_PEER_WINDOW 8
#define FIRST_CONGESTION_WINDOW 16
/* Frames that may wait for a window. Beyond that the layer above keeps its data where it is. */
#define UNSENT_MAX BRAID_BATCH_MAX
#define POOL_KEEP_BYTES BRAID_MIB

static const size_t body_capacities[BRAID_FRAME_POOLS] = {120, 1500, BRAID_FRAME_MAX};

void braid_outbound_open_pools(struct braid_hub *hub)
{
	for (unsigned i = 0; i < BRAID_FRAME_POOLS; i++)
		braid_pool_init(&hub->frame_pools[i],
				sizeof(struct braid_frame) + body_capacities[i], POOL_KEEP_BYTES);
}

void braid_outbound_init(struct braid_remote *remote)
{
	uint32_t first = (uint32_t)remote->hub->self.id;

	remote->out = (struct braid_outbound){.acked = first,
					      .sent = first,
					      .queued = first,
					      .peer_window = FIRST_PEER_WINDOW,
					      .congestion_window = FIRST_CONGESTION_WINDOW,
					      .slow_start_limit = BRAID_WINDOW_MAX};
}

BRAID_INLINE struct braid_frame *new_frame(struct braid_remote *remote, size_t body_size)
{
	unsigned pool = 0;

	while (pool + 1 < BRAID_FRAME_POOLS && body_size > body_capacities[pool])
		pool++;

	struct braid_frame *frame = braid_pool_get(&remote->hub->frame_pools[pool]);
	if (likely(frame))
		*frame = (struct braid_frame){.pool = pool,
					      .header = {.version = BRAID_WIRE_VERSION,
							 .kind = BRAID_PACKET_FRAME,
							 .to = remote->channel->record->id,
							 .from = remote->hub->self.id}};
	return frame;
}

void braid_frame_free(struct braid_hub *hub, struct braid_frame *frame)
{
	braid_pool_put(&hub->frame_pools[frame->pool], frame);
}

BRAID_INLINE void queue(struct braid_remote *remote, struct braid_frame *frame, size_t body_size)
{
	struct braid_outbound *out = &remote->out;

	frame->body_size = body_size;
	frame->header.sequence = out->queued++;
	if (out->oldest) {
		out->newest->next = frame;
	} else {
		out->oldest = frame;
		braid_channel_activate(remote->channel);
	}
	out->newest = frame;
	if (!out->unsent)
		out->unsent = frame;
}

static struct braid_route *current_route(struct braid_remote *remote)
{
	if (remote->rc.is_open && likely(!braid_rc_is_starved(remote->rc.connection)))
		return &remote->rc.connection->route;
	return &remote->path.route;
}

static size_t frame_max(struct braid_remote *remote)
{
	return braid_max(current_route(remote)->mtu, BRAID_MTU_MIN) - sizeof(struct braid_header);
}

static bool has_room(const struct braid_remote *remote)
{
	return remote->out.queued - remote->out.sent < UNSENT_MAX;
}

void *braid_remote_reserve(struct braid_remote *remote, size_t *size, size_t least)
{
	if (*size > BRAID_FRAME_MIN)
		*size = braid_min(*size, frame_max(remote));
	if (!has_room(remote) || *size < least)
		return NULL;
	remote->out.reserved = new_frame(remote, *size);
	return remote->out.reserved ? remote->out.reserved->body : NULL;
}

void braid_remote_commit(struct braid_remote *remote, size_t size)
{
	queue(remote, remote->out.reserved, size);
}

size_t braid_remote_lend(struct braid_remote *remote, struct iovec prefix, struct iovec data)
{
	size_t step = frame_max(remote) - prefix.iov_len, taken = 0;
	struct braid_frame *frame;

	while (taken < data.iov_len && has_room(remote) &&
	       (frame = new_frame(remote, prefix.iov_len))) {
		braid_copy(frame->body, prefix.iov_base, prefix.iov_len);
		frame->lent = (struct iovec){(char *)data.iov_base + taken,
					     braid_min(step, data.iov_len - taken)};
		taken += frame->lent.iov_len;
		queue(remote, frame, prefix.iov_len);
	}
	return taken;
}

bool braid_remote_queue_control(struct braid_remote *remote, const struct braid_control *control)
{
	struct braid_frame *frame = new_frame(remote, sizeof(*control));

	if (!frame)
		return false;
	frame->header.kind = BRAID_PACKET_CONTROL;
	memcpy(frame->body, control, sizeof(*control));
	queue(remote, frame, sizeof(*control));
	braid_remote_make_ready(remote);
	return true;
}

bool braid_outbound_discard(struct braid_remote *remote)
{
	struct braid_outbound *out = &remote->out;
	bool has_lost_frames = false;

	while (out->oldest) {
		struct braid_frame *frame = out->oldest;

		has_lost_frames |= frame->header.kind == BRAID_PACKET_FRAME;
		out->oldest = frame->next;
		braid_frame_free(remote->hub, frame);
	}
	out->unsent = NULL;
	out->sent = out->queued = out->acked;
	out->datagram_count = out->lost_count = 0;
	return has_lost_frames;
}

/* What every packet says of the other direction. */
static void stamp(const struct braid_remote *remote, const struct braid_route *route,
		  struct braid_header *header)
{
	header->rail = route->carrier->locator.rail;
	header->ack = remote->in.expected;
	header->window = (remote->in.carrier ? remote->in.carrier : route->carrier)->window;
}

void braid_remote_signal(struct braid_remote *remote, struct braid_route *route,
			 struct braid_header header, struct iovec body)
{
	if (!route->carrier)
		return;
	header.version = BRAID_WIRE_VERSION;
	header.to = remote->channel->record->id;
	header.from = remote->hub->self.id;
	stamp(remote, route, &header);
	route->carrier->ops->send(route, &(struct braid_packet){{&header, sizeof(header)}, body},
				  1);
	braid_hub_use(remote->hub, route->carrier);
}

static size_t payload_size(const struct braid_frame *frame)
{
	return frame->body_size + frame->lent.iov_len;
}

BRAID_INLINE void note_sent(struct braid_remote *remote, struct braid_frame *frame,
			    struct braid_carrier *carrier, bool is_rc)
{
	struct braid_outbound *out = &remote->out;

	if (unlikely(frame->state == BRAID_FRAME_LOST)) {
		out->lost_count--;
		carrier->stats.resends++;
	} else {
		out->unsent = frame->next;
		out->sent++;
		carrier->stats.messages++;
		carrier->stats.bytes += payload_size(frame);
	}
	frame->pieces_sent_size = 0;
	frame->state = is_rc ? BRAID_FRAME_ON_RC : BRAID_FRAME_ON_DATAGRAM;
	if (!is_rc) {
		frame->serial = ++out->serial;
		out->datagram_count++;
		remote->rc.heat += 1 + payload_size(frame) / BRAID_KIB;
	}
}

/* For a frame that was cut for a larger link. False if the carrier filled up; it goes on later. */
static BRAID_SLOW bool send_in_pieces(struct braid_remote *remote, struct braid_route *route,
				      struct braid_frame *frame)
{
	struct {
		struct braid_header header;
		struct braid_piece piece;
	} head = {frame->header,
		  {.frame_size = payload_size(frame), .frame_kind = frame->header.kind}};
	size_t step = (route->mtu - sizeof(head)) / BRAID_PIECE_UNIT * BRAID_PIECE_UNIT;
	char whole[BRAID_FRAME_MAX];

	memcpy(whole, frame->body, frame->body_size);
	braid_copy(whole + frame->body_size, frame->lent.iov_base, frame->lent.iov_len);
	stamp(remote, route, &head.header);
	head.header.kind = BRAID_PACKET_PIECE;
	while (frame->pieces_sent_size < head.piece.frame_size) {
		size_t offset = frame->pieces_sent_size, left = head.piece.frame_size - offset;
		struct braid_packet packet = {{&head, sizeof(head)},
					      {whole + offset, braid_min(step, left)}};

		/* Only the last piece bears the frame's serial, so no echo calls it lost too soon.
		 */
		head.header.serial = remote->out.serial + (left <= step);
		head.header.flags = left <= step ? BRAID_ACK_NOW : 0;
		head.piece.offset = offset;
		if (!route->carrier->ops->send(route, &packet, 1))
			return false;
		frame->pieces_sent_size += packet.tail.iov_len;
	}
	note_sent(remote, frame, route->carrier, false);
	return true;
}

/* Lists frames that may go now, lost ones first. `fills_window` if no more may follow them. */
BRAID_INLINE unsigned gather(struct braid_remote *remote, bool is_rc,
			     struct braid_frame *frames[BRAID_BATCH_MAX], bool *fills_window)
{
	struct braid_outbound *out = &remote->out;
	uint32_t room = is_rc ? UINT32_MAX
			      : out->congestion_window -
					braid_min(out->datagram_count, out->congestion_window);
	uint32_t new_room = out->peer_window - braid_min(out->sent - out->acked, out->peer_window);
	unsigned limit = braid_min(room, BRAID_BATCH_MAX), count = 0;
	struct braid_frame *frame;

	for (frame = out->oldest; frame && count < braid_min(limit, out->lost_count);
	     frame = frame->next)
		if (frame->state == BRAID_FRAME_LOST)
			frames[count++] = frame;
	for (frame = out->unsent; frame && count < limit && new_room; frame = frame->next) {
		frames[count++] = frame;
		new_room--;
	}
	out->was_limited |= count == room;
	*fills_window = count == room || !new_room;
	return count;
}

/* False if the carrier is full. */
BRAID_INLINE bool send_frames(struct braid_remote *remote, struct braid_route *route, bool is_rc,
			      struct braid_frame **frames, unsigned count, bool wants_ack)
{
	struct braid_packet packets[BRAID_BATCH_MAX];
	unsigned whole = 0;

	for (; whole < count; whole++) {
		struct braid_frame *frame = frames[whole];

		if (unlikely(sizeof(frame->header) + payload_size(frame) > route->mtu))
			break;
		stamp(remote, route, &frame->header);
		frame->header.flags = 0;
		frame->header.serial = remote->out.serial + 1 + whole;
		packets[whole] = (struct braid_packet){
			{&frame->header, sizeof(frame->header) + frame->body_size}, frame->lent};
	}
	if (unlikely(!whole))
		return send_in_pieces(remote, route, frames[0]);
	if (wants_ack) {
		frames[whole - 1]->header.flags = BRAID_ACK_NOW;
		if (!is_rc)
			braid_timer_time(remote, remote->out.serial + whole);
	}

	unsigned taken = route->carrier->ops->send(route, packets, whole);
	for (unsigned i = 0; i < braid_min(taken, whole); i++)
		note_sent(remote, frames[i], route->carrier, is_rc);
	if (likely(taken)) {
		remote->in.owed_count = 0;
		remote->in.has_owed_for_a_tick = false;
	}
	return taken == whole;
}

void braid_remote_transmit(struct braid_remote *remote)
{
	struct braid_frame *frames[BRAID_BATCH_MAX];

	while (remote->out.unsent || remote->out.lost_count) {
		struct braid_route *route = current_route(remote);
		bool is_rc = route != &remote->path.route, fills_window;
		unsigned count = gather(remote, is_rc, frames, &fills_window);

		/* An ack brings us back, or the timer finds a path. */
		if (!count || unlikely(!route->carrier))
			return;
		braid_hub_use(remote->hub, route->carrier);
		if (!send_frames(remote, route, is_rc, frames, count,
				 fills_window || remote->out.lost_count)) {
			braid_remote_make_ready(remote);
			return;
		}
	}
}
