/* Queues frames and puts them on the wire, within the peer's window and the congestion window. */
#include "channel/remote.h"

/*
 * Every rank of a job may make its first contact with one peer at once, so their first windows add
 * up to about this many frames.
 */
#define FIRST_FRAMES_IN_ALL 1024
#define FIRST_WINDOW_MAX 8
/* So many arrivals with no idle poll between them show that the receive queue has a backlog. */
#define BACKLOG_STREAK 16
/* Frames that may wait for a window. Beyond that the layer above keeps its data where it is. */
#define UNSENT_MAX BRAID_BATCH_MAX
#define UNSENT_MIN 4
/* A burst of UDP sends starts with this many single datagrams, and goes on in batches as large. */
#define BURST_BATCH 8
#define POOL_KEEP_BYTES BRAID_MIB

static const size_t body_capacities[BRAID_FRAME_POOLS] = {120, 1500, BRAID_FRAME_MAX};

void braid_outbound_open_pools(struct braid_hub *hub)
{
	for (unsigned i = 0; i < BRAID_FRAME_POOLS; i++)
		braid_pool_init(&hub->frame_pools[i],
				sizeof(struct braid_frame) + body_capacities[i], POOL_KEEP_BYTES);
}

void braid_outbound_empty_pools(struct braid_hub *hub)
{
	for (unsigned i = 0; i < BRAID_FRAME_POOLS; i++)
		braid_pool_destroy(&hub->frame_pools[i]);
}

void braid_outbound_init(struct braid_remote *remote)
{
	uint32_t first = (uint32_t)remote->own_id;
	uint32_t share = FIRST_FRAMES_IN_ALL / braid_max(remote->hub->peers_expected, 1);

	remote->out = (struct braid_outbound){
		.acked = first,
		.sent = first,
		.queued = first,
		.peer_window = braid_min(braid_max(share, 1), FIRST_WINDOW_MAX)};
}

/*
 * There is no memory for a frame. The layer above asks again at each poll, so this bounds its wait.
 */
static BRAID_SLOW void note_starving(struct braid_remote *remote)
{
	struct braid_outbound *out = &remote->out;

	if (!out->starved_since_ns || out->starved_at != out->queued) {
		out->starved_at = out->queued;
		out->starved_since_ns = remote->hub->now_ns;
	} else if (remote->hub->now_ns - out->starved_since_ns >= BRAID_SHORTAGE_MAX_NS) {
		braid_channel_fail(remote->channel, "was given up: this process is out of memory");
	}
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
							 .to = remote->peer_id,
							 .from = remote->own_id}};
	else
		note_starving(remote);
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

static struct braid_route *route_of(struct braid_lane *lane)
{
	if (lane->rc.is_open && likely(!braid_rc_is_starved(lane->rc.connection)))
		return &lane->rc.connection->route;
	return &lane->path.route;
}

static size_t frame_max(struct braid_remote *remote)
{
	uint32_t mtu = route_of(remote->primary)->mtu;

	if (unlikely(remote->hub->kind == BRAID_HUB_DATAGRAMS))
		return BRAID_FRAME_MAX;
	if (unlikely(remote->stripes_frames))
		braid_each_lane (lane, remote)
			if (braid_lane_may_take_bulk(lane))
				mtu = braid_min(mtu, lane->path.route.mtu);
	return braid_max(mtu, BRAID_MTU_MIN) - sizeof(struct braid_header);
}

/* Flow control cannot hold back a frame once it is queued, so each sender queues only a few. */
BRAID_INLINE bool has_room(const struct braid_remote *remote)
{
	const struct braid_outbound *out = &remote->out;

	if (unlikely(!remote->is_known))
		return out->queued - out->acked < braid_max(out->peer_window, UNSENT_MIN);

	uint32_t unsent = out->queued - out->sent;
	if (likely(!unsent))
		return true;

	uint32_t allowed = braid_max(remote->primary->congestion.window / 2, UNSENT_MIN);
	return unsent < braid_min(UNSENT_MAX, braid_min(out->peer_window, allowed));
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

static void lend_zeroes(struct braid_frame *frame)
{
	static char zeroes[BRAID_FRAME_MAX];

	frame->lent.iov_base = zeroes;
}

void braid_remote_recall(struct braid_remote *remote, uint32_t mark)
{
	for (struct braid_frame *frame = remote->out.oldest;
	     frame && braid_is_before(frame->header.sequence, mark); frame = frame->next)
		lend_zeroes(frame);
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
	out->lost_count = 0;
	braid_each_lane (lane, remote)
		braid_congestion_restart(&lane->congestion);
	return has_lost_frames;
}

/* Fills in the ack and the window, which every packet carries for the other direction. */
static void stamp(const struct braid_remote *remote, const struct braid_route *route,
		  struct braid_header *header)
{
	const struct braid_carrier *rx = remote->in.carrier ? remote->in.carrier : route->carrier;

	header->rail = route->carrier->locator.rail;
	header->ack = remote->in.expected;
	header->window = rx->window;
	/*
	 * A new sender that is met in a backlog may be the first of thousands, which are not
	 * counted yet. So it gets the smallest window until they are.
	 */
	if (unlikely(remote->in.expected - remote->in.first <= 1) && rx->streak >= BACKLOG_STREAK)
		header->window = 1;
}

bool braid_remote_signal(struct braid_remote *remote, struct braid_route *route,
			 struct braid_header header, struct iovec body)
{
	if (!route->carrier)
		return true;
	header.version = BRAID_WIRE_VERSION;
	header.to = remote->peer_id;
	header.from = remote->own_id;
	stamp(remote, route, &header);
	braid_hub_use(remote->hub, route->carrier);
	return route->carrier->ops->send(
		route, &(struct braid_packet){{&header, sizeof(header)}, body}, 1);
}

static size_t payload_size(const struct braid_frame *frame)
{
	return frame->body_size + frame->lent.iov_len;
}

BRAID_INLINE void note_sent(struct braid_lane *lane, struct braid_frame *frame,
			    struct braid_carrier *carrier, bool is_rc)
{
	struct braid_outbound *out = &lane->remote->out;

	if (unlikely(frame->state == BRAID_FRAME_LOST)) {
		out->lost_count--;
		carrier->stats.resends++;
	} else {
		out->unsent = frame->next;
		out->sent++;
		carrier->stats.messages++;
		carrier->stats.bytes += payload_size(frame);
	}
	frame->pieces_sent = 0;
	frame->state = is_rc ? BRAID_FRAME_ON_RC : BRAID_FRAME_ON_DATAGRAM;
	frame->lane = lane->index;
	if (is_rc) {
		lane->congestion.rc_count++;
	} else {
		frame->serial = ++lane->congestion.serial;
		lane->congestion.datagram_count++;
		lane->remote->recent_traffic += 1 + payload_size(frame) / BRAID_KIB;
	}
}

/* For a frame that was cut for a larger link. False if the carrier filled up; it goes on later. */
static BRAID_SLOW bool send_in_pieces(struct braid_lane *lane, struct braid_frame *frame)
{
	struct braid_route *route = &lane->path.route;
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
	braid_copy(whole + frame->body_size, frame->lent.iov_base, frame->lent.iov_len);
	stamp(lane->remote, route, &head.header);
	head.header.kind = BRAID_PACKET_PIECE;
	for (; frame->pieces_sent < count; frame->pieces_sent++) {
		size_t offset = (first + frame->pieces_sent) % count * step;
		bool is_last = frame->pieces_sent + 1U == count;
		struct braid_packet packet = {
			{&head, sizeof(head)},
			{whole + offset, braid_min(step, head.piece.frame_size - offset)}};

		/*
		 * Only the last piece has the serial, so that no echo calls the frame lost too
		 * soon.
		 */
		head.header.serial = lane->congestion.serial + is_last;
		head.header.flags = lane->index << BRAID_LANE_SHIFT | (is_last ? BRAID_ACK_NOW : 0);
		head.piece.offset = offset;
		if (!route->carrier->ops->send(route, &packet, 1))
			return false;
	}
	note_sent(lane, frame, route->carrier, false);
	return true;
}

/* Lists frames that may go now, lost ones first. `fills_window` if no more may follow them. */
BRAID_INLINE unsigned gather(struct braid_lane *lane, bool is_rc, unsigned limit,
			     struct braid_frame *frames[BRAID_BATCH_MAX], bool *fills_window)
{
	struct braid_outbound *out = &lane->remote->out;
	struct braid_congestion *congestion = &lane->congestion;
	uint32_t room = is_rc ? UINT32_MAX
			      : congestion->window -
					braid_min(congestion->datagram_count, congestion->window);
	uint32_t new_room = out->peer_window - braid_min(out->sent - out->acked, out->peer_window);
	struct braid_frame *frame;
	unsigned count = 0;

	limit = braid_min(limit, room);
	for (frame = out->oldest; frame && count < braid_min(limit, out->lost_count);
	     frame = frame->next)
		if (frame->state == BRAID_FRAME_LOST)
			frames[count++] = frame;
	for (frame = out->unsent; frame && count < limit && new_room; frame = frame->next) {
		frames[count++] = frame;
		new_room--;
	}
	congestion->was_limited |= count == room;
	*fills_window = count == room || !new_room;
	return count;
}

/* False if the carrier is full. */
BRAID_INLINE bool send_frames(struct braid_lane *lane, struct braid_route *route, bool is_rc,
			      struct braid_frame **frames, unsigned count, bool wants_ack)
{
	struct braid_remote *remote = lane->remote;
	struct braid_packet packets[BRAID_BATCH_MAX];
	unsigned whole = 0;

	for (; whole < count; whole++) {
		struct braid_frame *frame = frames[whole];

		if (unlikely(sizeof(frame->header) + payload_size(frame) > route->mtu))
			break;
		stamp(remote, route, &frame->header);
		frame->header.flags = lane->index << BRAID_LANE_SHIFT;
		frame->header.serial = lane->congestion.serial + 1 + whole;
		packets[whole] = (struct braid_packet){
			{&frame->header, sizeof(frame->header) + frame->body_size}, frame->lent};
	}
	if (unlikely(!whole))
		return send_in_pieces(lane, frames[0]);
	if (wants_ack) {
		frames[whole - 1]->header.flags |= BRAID_ACK_NOW;
		if (!is_rc)
			braid_timer_time(lane, lane->congestion.serial + whole);
	}

	unsigned taken = route->carrier->ops->send(route, packets, whole);
	for (unsigned i = 0; i < braid_min(taken, whole); i++)
		note_sent(lane, frames[i], route->carrier, is_rc);
	if (likely(taken)) {
		remote->in.owed_count = 0;
		remote->in.has_owed_for_a_tick = false;
	}
	if (likely(!route->carrier->has_met_fault))
		return taken == whole;
	route->carrier->has_met_fault = false;
	lend_zeroes(frames[taken]);
	remote->hub->upcalls.void_frame(frames[taken]->body);
	return true;
}

void braid_remote_transmit(struct braid_remote *remote)
{
	struct braid_frame *frames[BRAID_BATCH_MAX];

	/* Frames that came before the hello would be dropped. */
	if (unlikely(remote->search.owes_hello) && !braid_search_send_hello(remote))
		return;
	if (unlikely(remote->hub->kind == BRAID_HUB_DATAGRAMS)) {
		braid_datagram_transmit(remote);
		return;
	}
	while (remote->out.unsent || remote->out.lost_count) {
		unsigned limit = BRAID_BATCH_MAX;
		struct braid_lane *lane = unlikely(remote->stripes_frames)
						  ? braid_spread_frames(remote, &limit)
						  : remote->primary;

		/* This runs again when an ack comes, or when the search has found a lane. */
		if (unlikely(!lane || !braid_lane_is_live(lane)))
			return;

		struct braid_route *route = route_of(lane);
		bool is_rc = route != &lane->path.route, fills_window;
		unsigned count = gather(lane, is_rc, limit, frames, &fills_window);
		if (!count) {
			/*
			 * The window is full. These sends may have completed, so the application
			 * may not poll again, and the progress thread must send their frames.
			 */
			braid_ask_for_promptness(remote->hub->attention);
			return;
		}
		braid_hub_use(remote->hub, route->carrier);
		if (!send_frames(lane, route, is_rc, frames, count,
				 fills_window || remote->out.lost_count)) {
			braid_remote_make_ready(remote);
			return;
		}
	}
}

/* The common case on RC: the new frame is the only one to send, and the window stays open. */
BRAID_INLINE bool send_lone_frame(struct braid_remote *remote)
{
	struct braid_outbound *out = &remote->out;
	struct braid_lane *lane = remote->primary;
	struct braid_route *route = route_of(lane);
	struct braid_frame *frame = out->reserved;

	if (route == &lane->path.route || out->unsent != frame || out->lost_count ||
	    out->queued - out->acked >= out->peer_window || remote->stripes_frames ||
	    remote->search.owes_hello)
		return false;
	braid_hub_use(remote->hub, route->carrier);
	return send_frames(lane, route, true, &frame, 1, false);
}

void braid_remote_send(struct braid_remote *remote, size_t size, bool poll_follows)
{
	struct braid_outbound *out = &remote->out;

	queue(remote, out->reserved, size);
	if (send_lone_frame(remote))
		return;

	unsigned poll_count = braid_hub_poll_count(remote->hub);
	out->burst_length = out->burst_poll == poll_count ? out->burst_length + 1 : 1;
	out->burst_poll = poll_count;
	if (out->burst_length > BURST_BATCH && out->burst_length % BURST_BATCH && poll_follows &&
	    !braid_pair_is_rdma(remote->primary->path.pair)) {
		braid_remote_make_ready(remote);
		remote->hub->attention->has_deferred_frames = true;
	} else {
		braid_remote_transmit(remote);
	}
}
