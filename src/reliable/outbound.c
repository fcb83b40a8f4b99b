/* Makes frames and queues them. transmit.c puts them on the wire. */
#include "reliable/internal.h"

/*
 * Every rank of a job may make its first contact with one peer at once, so their first windows add
 * up to about this many frames.
 */
#define FIRST_FRAMES_IN_ALL 1024
#define FIRST_WINDOW_MAX 8
/* Frames that may wait for a window. Beyond that the layer above keeps its data where it is. */
#define UNSENT_MAX BRAID_BATCH_MAX
#define UNSENT_MIN 4
/* A burst of UDP sends starts with this many single datagrams, and goes on in batches as large. */
#define BURST_BATCH 8
#define POSTED_AT_ONCE (2 * BRAID_KIB)
#define POOL_KEEP_BYTES BRAID_MIB

static const size_t body_capacities[BRAID_FRAME_POOLS] = {BRAID_SMALL_BODY_MAX, 1500,
							  BRAID_FRAME_MAX};

void braid_reliable_common_init(struct braid_reliable_common *common,
				const struct braid_local *local, const unsigned *poll_count,
				struct braid_reliable_upcalls upcalls)
{
	*common = (struct braid_reliable_common){.upcalls = upcalls,
						 .local = local,
						 .poll_count = poll_count,
						 .sends_datagrams = local->sends_datagrams};
	for (unsigned i = 0; i < BRAID_FRAME_POOLS; i++)
		braid_pool_init(&common->frame_pools[i],
				sizeof(struct braid_frame) + body_capacities[i], POOL_KEEP_BYTES);
}

void braid_reliable_common_trim(struct braid_reliable_common *common)
{
	for (unsigned i = 0; i < BRAID_FRAME_POOLS; i++)
		braid_pool_destroy(&common->frame_pools[i]);
}

void braid_outbound_init(struct braid_reliable *reliable)
{
	uint32_t first = (uint32_t)reliable->own_id;
	uint32_t share = FIRST_FRAMES_IN_ALL / braid_max(reliable->common->peers_expected, 1);

	reliable->out = (struct braid_outbound){
		.acked = first,
		.sent = first,
		.queued = first,
		.peer_window = braid_min(braid_max(share, 1), FIRST_WINDOW_MAX)};
}

/*
 * There is no memory for a frame. The layer above asks again at each poll, so this bounds its wait.
 */
static BRAID_SLOW void note_starving(struct braid_reliable *reliable)
{
	struct braid_outbound *out = &reliable->out;
	uint64_t now_ns = braid_reliable_now_ns(reliable);

	if (!out->starved_since_ns || out->starved_at != out->queued) {
		out->starved_at = out->queued;
		out->starved_since_ns = now_ns;
	} else if (now_ns - out->starved_since_ns >= BRAID_SHORTAGE_MAX_NS) {
		reliable->common->upcalls.give_up(reliable->owner,
						  "was given up: this process is out of memory");
	}
}

BRAID_INLINE struct braid_frame *new_frame(struct braid_reliable *reliable, size_t body_size)
{
	unsigned pool = 0;

	while (pool + 1 < BRAID_FRAME_POOLS && body_size > body_capacities[pool])
		pool++;

	struct braid_frame *frame = braid_pool_get(&reliable->common->frame_pools[pool]);
	if (likely(frame))
		braid_frame_init(frame, pool);
	else
		note_starving(reliable);
	return frame;
}

struct braid_frame *braid_frame_borrow(const struct braid_carrier *carrier, size_t body_size)
{
	struct braid_send_buffer *buffer = braid_send_buffers_lend(
		carrier->send_buffers, sizeof(struct braid_header) + body_size);

	if (!buffer)
		return NULL;

	struct braid_frame *frame =
		container_of((void *)buffer->packet, struct braid_frame, header);
	braid_frame_init(frame, BRAID_IN_SEND_BUFFER);
	return frame;
}

void braid_frame_free(struct braid_reliable *reliable, struct braid_frame *frame)
{
	if (frame->pool == BRAID_IN_SEND_BUFFER)
		braid_send_buffer_release(braid_send_buffer_of(&frame->header));
	else
		braid_pool_put(&reliable->common->frame_pools[frame->pool], frame);
}

void braid_frame_queue(struct braid_reliable *reliable, struct braid_frame *frame, size_t body_size)
{
	struct braid_outbound *out = &reliable->out;

	BRAID_ASSERT(frame->pool == BRAID_IN_SEND_BUFFER ||
		     body_size <= body_capacities[frame->pool]);
	BRAID_ASSERT(!out->oldest == (out->acked == out->queued));
	frame->body_size = body_size;
	frame->header.sequence = out->queued++;
	if (out->oldest) {
		out->newest->next = frame;
	} else {
		out->oldest = frame;
		braid_reliable_ask_for_ticks(reliable);
	}
	out->newest = frame;
	if (!out->unsent)
		out->unsent = frame;
}

static size_t frame_max(struct braid_reliable *reliable)
{
	uint32_t mtu = braid_lane_route(braid_paths_primary(&reliable->paths))->mtu;

	if (unlikely(reliable->common->sends_datagrams))
		return BRAID_FRAME_MAX;
	if (unlikely(braid_paths_stripe_frames(&reliable->paths)))
		mtu = braid_paths_striped_mtu(&reliable->paths);
	return braid_max(mtu, BRAID_MTU_MIN) - sizeof(struct braid_header);
}

/* Flow control cannot hold back a frame once it is queued, so each sender queues only a few. */
BRAID_INLINE bool has_room(const struct braid_reliable *reliable)
{
	const struct braid_outbound *out = &reliable->out;

	if (unlikely(!braid_paths_are_known(&reliable->paths)))
		return out->queued - out->acked < braid_max(out->peer_window, UNSENT_MIN);

	uint32_t unsent = out->queued - out->sent;
	if (likely(!unsent))
		return true;

	uint32_t window = braid_lane_window(braid_paths_primary(&reliable->paths));
	return unsent < braid_min(braid_min(UNSENT_MAX, out->peer_window),
				  braid_max(window / 2, UNSENT_MIN));
}

void *braid_reliable_reserve(struct braid_reliable *reliable, size_t *size, size_t least)
{
	if (*size > BRAID_FRAME_MIN)
		*size = braid_min(*size, frame_max(reliable));
	if (!has_room(reliable) || *size < least)
		return NULL;

	const struct braid_carrier *carrier =
		*size > BRAID_SMALL_BODY_MAX
			? braid_lane_route(braid_paths_primary(&reliable->paths))->carrier
			: NULL;
	struct braid_frame *frame =
		carrier && carrier->send_buffers ? braid_frame_borrow(carrier, *size) : NULL;
	reliable->out.reserved = frame ? frame : new_frame(reliable, *size);
	return reliable->out.reserved ? reliable->out.reserved->body : NULL;
}

/* A NIC can send one frame while the next is filled, and that takes longer than a doorbell. */
void braid_reliable_commit(struct braid_reliable *reliable, size_t size)
{
	braid_frame_queue(reliable, reliable->out.reserved, size);
	if (size >= POSTED_AT_ONCE && braid_lane_is_rdma(braid_paths_primary(&reliable->paths)))
		braid_reliable_transmit(reliable);
}

BRAID_FLAT void braid_reliable_send(struct braid_reliable *reliable, size_t size, bool poll_follows)
{
	const struct braid_reliable_common *common = reliable->common;
	struct braid_outbound *out = &reliable->out;

	braid_frame_queue(reliable, out->reserved, size);
	if (!braid_skips_fast_paths && braid_transmit_lone_frame(reliable))
		return;

	unsigned poll_count = *common->poll_count;
	out->burst_length = out->burst_poll == poll_count ? out->burst_length + 1 : 1;
	out->burst_poll = poll_count;
	if (out->burst_length > BURST_BATCH && out->burst_length % BURST_BATCH && poll_follows &&
	    !braid_lane_is_rdma(braid_paths_primary(&reliable->paths))) {
		braid_reliable_make_ready(reliable);
		common->local->attention->has_deferred_frames = true;
	} else {
		braid_reliable_transmit(reliable);
	}
}

size_t braid_reliable_lend(struct braid_reliable *reliable, struct iovec prefix, struct iovec data)
{
	size_t step = frame_max(reliable) - prefix.iov_len, taken = 0;
	struct braid_frame *frame;

	while (taken < data.iov_len && has_room(reliable) &&
	       (frame = new_frame(reliable, prefix.iov_len))) {
		braid_copy(frame->body, prefix.iov_base, prefix.iov_len);
		frame->lent = (struct iovec){(char *)data.iov_base + taken,
					     braid_min(step, data.iov_len - taken)};
		taken += frame->lent.iov_len;
		braid_frame_queue(reliable, frame, prefix.iov_len);
	}
	return taken;
}

void braid_frame_lend_zeroes(struct braid_frame *frame)
{
	static char zeroes[BRAID_FRAME_MAX];

	frame->lent.iov_base = zeroes;
}

void braid_reliable_recall(struct braid_reliable *reliable, uint32_t mark)
{
	for (struct braid_frame *frame = reliable->out.oldest;
	     frame && braid_is_before(frame->header.sequence, mark); frame = frame->next)
		braid_frame_lend_zeroes(frame);
}

bool braid_outbound_queue_control(struct braid_reliable *reliable,
				  const struct braid_control *control)
{
	struct braid_frame *frame = new_frame(reliable, sizeof(*control));

	if (!frame)
		return false;
	frame->header.kind = BRAID_PACKET_CONTROL;
	memcpy(frame->body, control, sizeof(*control));
	braid_frame_queue(reliable, frame, sizeof(*control));
	braid_reliable_make_ready(reliable);
	return true;
}

bool braid_outbound_discard(struct braid_reliable *reliable)
{
	struct braid_outbound *out = &reliable->out;
	bool has_lost_frames = false;

	while (out->oldest) {
		struct braid_frame *frame = out->oldest;

		has_lost_frames |= frame->header.kind == BRAID_PACKET_FRAME;
		out->oldest = frame->next;
		braid_frame_free(reliable, frame);
	}
	out->unsent = NULL;
	out->sent = out->queued = out->acked;
	out->lost_count = 0;
	braid_each_lane (lane, &reliable->paths)
		braid_lane_restart_congestion(lane);
	return has_lost_frames;
}
