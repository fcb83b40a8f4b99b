/*
 * Turns an outbox's replies, queue and streams into frames. Only the channel's room and the clock
 * limit this, never the peer's application, so nothing here can wait on a match.
 */
#include "send/internal.h"

/*
 * Bounds the time for which one peer can keep the lock. A step is a frame, or a few that are lent.
 */
#define STEPS_MAX 256

void braid_outbox_reply(struct braid_outbox *outbox, struct braid_reply reply)
{
	if (braid_channel_has_ended(&outbox->channel))
		return;

	struct braid_queued_reply *queued =
		braid_pool_get(&braid_outbox_sender(outbox)->reply_pool);
	if (unlikely(!queued)) {
		braid_channel_give_up_for_memory(&outbox->channel);
		return;
	}
	queued->reply = reply;
	braid_list_append(&outbox->replies, &queued->link);
	braid_outbox_make_pending(outbox);
}

void braid_outbox_answer(struct braid_outbox *outbox, struct braid_reply reply)
{
	struct braid_channel *channel = &outbox->channel;
	void *frame = NULL;

	if (!braid_skips_fast_paths && braid_list_is_empty(&outbox->replies) &&
	    !braid_channel_has_ended(channel))
		frame = braid_channel_reserve_in_ring(channel, sizeof(reply));
	if (!frame) {
		braid_outbox_reply(outbox, reply);
		return;
	}
	memcpy(frame, &reply, sizeof(reply));
	braid_channel_send_in_ring(channel, sizeof(reply));
	/* A message often follows. Its line is then fetched beside this one, and not after it. */
	braid_channel_prefetch_ring(channel);
}

/* False if the channel has no room. */
static bool send_whole(struct braid_outbox *outbox, const void *bytes, size_t size)
{
	void *frame = braid_channel_reserve_whole(&outbox->channel, size);

	if (!frame)
		return false;
	memcpy(frame, bytes, size);
	braid_channel_commit(&outbox->channel, size);
	return true;
}

static __attribute__((noinline)) bool send_described(struct braid_outbox *outbox,
						     const struct braid_reply *reply)
{
	uint64_t frame[BRAID_FRAME_MIN / sizeof(uint64_t)];
	ssize_t size = braid_outbox_sender(outbox)->upcalls->describe(outbox, reply, frame);

	return !size || (size > 0 && send_whole(outbox, frame, size));
}

static bool send_reply(struct braid_outbox *outbox)
{
	struct braid_queued_reply *queued =
		braid_list_first(&outbox->replies, struct braid_queued_reply, link);

	if (!queued || !(queued->reply.kind == BRAID_KEY || queued->reply.kind == BRAID_SIBLING
				 ? send_described(outbox, &queued->reply)
				 : send_whole(outbox, &queued->reply, sizeof(queued->reply))))
		return false;
	braid_list_shift(&outbox->replies);
	braid_pool_put(&braid_outbox_sender(outbox)->reply_pool, queued);
	return true;
}

static bool send_receipts(struct braid_outbox *outbox)
{
	struct braid_reply reply = {.kind = BRAID_RECEIPTS};
	void *frame = braid_receipts_are_due(outbox)
			      ? braid_channel_reserve_whole(&outbox->channel, sizeof(reply))
			      : NULL;

	if (!frame)
		return false;
	reply.length = braid_receipts_hand_over(outbox, false);
	memcpy(frame, &reply, sizeof(reply));
	braid_channel_commit(&outbox->channel, sizeof(reply));
	return true;
}

static size_t head_size(const struct braid_send *send)
{
	if (send->state == BRAID_SEND_STARTED)
		return sizeof(struct braid_prefix);
	return sizeof(struct braid_envelope) +
	       (send->ticket ? sizeof(struct braid_ticket_header) : 0) +
	       (send->head ? braid_access_head_size(send->head) : 0);
}

static void write_head(struct braid_send *send, char *frame)
{
	static const struct braid_prefix more = {.kind = BRAID_MORE};
	struct braid_ticket_header ticket_header = {send->ticket, braid_send_buffer(send)->length};

	if (send->state == BRAID_SEND_STARTED) {
		memcpy(frame, &more, sizeof(more));
		return;
	}
	if (send->outbox->receipts_owed) {
		send->envelope.flags |= BRAID_HAS_RECEIPTS;
		send->envelope.receipts = braid_receipts_hand_over(send->outbox, true);
	}
	frame = mempcpy(frame, &send->envelope, sizeof(send->envelope));
	if (send->ticket)
		frame = mempcpy(frame, &ticket_header, sizeof(ticket_header));
	if (send->head)
		memcpy(frame, send->head, braid_access_head_size(send->head));
}

static void await_reply(struct braid_send *send, enum braid_send_state state)
{
	braid_send_move(send, state, &send->outbox->awaiting);
}

/* False until the buffer is registered, if the peer is to read it by RDMA. */
static bool pin(struct braid_send *send)
{
	struct braid_channel *channel = &send->outbox->channel;

	if (!send->pinning)
		send->pinning = braid_channel_pin(channel, braid_send_buffer(send));
	return !send->pinning || braid_channel_is_pinned(channel, send->pinning);
}

/* Returns the exposure's size, or 0 if the peer cannot read the buffer. */
static size_t expose(struct braid_send *send, struct braid_exposure *exposure)
{
	if (braid_channel_expose(&send->outbox->channel, braid_send_buffer(send), send->pinning,
				 exposure))
		return braid_exposure_size(exposure);
	braid_unpin(send->pinning);
	send->pinning = NULL;
	return 0;
}

static bool send_rts(struct braid_send *send)
{
	struct braid_channel *channel = &send->outbox->channel;
	const struct braid_buffer *buffer = braid_send_buffer(send);
	struct braid_exposure exposure;
	char *frame = pin(send) ? braid_channel_reserve_whole(channel, BRAID_RTS_MAX) : NULL;

	if (!frame)
		return false;
	write_head(send, frame);

	size_t size = head_size(send), exposed_size = expose(send, &exposure);
	memcpy(frame + size, &exposure, exposed_size);
	braid_channel_commit(channel, size + exposed_size);
	send->may_expose = !exposed_size && buffer->length >= BRAID_LARGE_SIZE &&
			   braid_buffer_direct(buffer) && !braid_channel_rdma_rails(channel);
	if (send->may_expose)
		braid_channel_seek_rdma(channel);
	/* The read that asked for this response serves as its CTS. */
	if (send->envelope.flags & BRAID_IS_RESPONSE && !exposed_size)
		braid_send_start_streaming(send, buffer->length);
	else
		await_reply(send, BRAID_SEND_RTS_SENT);
	return true;
}

/* An eager message has no way to say that it is void, so the peer gets a frame that it must reject.
 */
static BRAID_SLOW bool give_up_unreadable(struct braid_channel *channel, char *frame)
{
	static const struct braid_prefix of_no_stream = {.kind = BRAID_VOID};

	memcpy(frame, &of_no_stream, sizeof(of_no_stream));
	braid_channel_send(channel, sizeof(of_no_stream), false);
	braid_channel_fail(channel, "was given up: " BRAID_GPU_FAILURE);
	return false;
}

static bool send_eager_frame(struct braid_send *send)
{
	struct braid_channel *channel = &send->outbox->channel;
	size_t head = head_size(send), size = head + braid_send_buffer(send)->length - send->offset;
	char *frame = braid_channel_reserve(channel, &size, head);

	if (!frame)
		return false;
	write_head(send, frame);
	if (unlikely(!braid_buffer_read(braid_send_buffer(send), send->offset, frame + head,
					size - head)))
		return give_up_unreadable(channel, frame);
	braid_channel_commit(channel, size);
	send->offset += size - head;
	send->state = BRAID_SEND_STARTED;
	if (send->offset < braid_send_buffer(send)->length)
		return true;
	if (send->ticket)
		await_reply(send, BRAID_SEND_SENT);
	else if (send->envelope.flags & BRAID_WANTS_RECEIPT)
		braid_send_move(send, BRAID_SEND_SENT, &send->outbox->unconfirmed);
	else
		braid_send_finish(braid_send_request(send), 0, NULL);
	return true;
}

static bool send_next_frame(struct braid_send *send)
{
	return send->envelope.kind == BRAID_RTS ? send_rts(send) : send_eager_frame(send);
}

/* The protocol is chosen again, since a pause may have come while the send was queued. */
static BRAID_SLOW bool start_under_limits(struct braid_send *send)
{
	struct braid_outbox *outbox = send->outbox;
	uint64_t cost_ns = braid_limits_cost_ns(send);

	if (cost_ns &&
	    outbox->paid_until_ns > braid_hub_now_ns(braid_channel_hub(&outbox->channel)))
		return false;
	if (braid_send_is_message(send) && !braid_send_choose_protocol(send)) {
		braid_channel_give_up_for_memory(&outbox->channel);
		return false;
	}
	if (!send_next_frame(send))
		return false;
	braid_limits_pay(outbox, cost_ns);
	return true;
}

static bool advance_queue(struct braid_outbox *outbox)
{
	struct braid_send *send = braid_list_first(&outbox->queued, struct braid_send, link);

	if (!send)
		return false;
	if (send->state == BRAID_SEND_QUEUED && send->head &&
	    braid_outbox_sender(outbox)->upcalls->try_rdma(braid_send_request(send)))
		return true;
	if (unlikely(outbox->flow_limits) && send->state == BRAID_SEND_QUEUED)
		return start_under_limits(send);
	return send_next_frame(send);
}

/* Returns the bytes of the buffer that the frame took. */
static size_t pack_frame(struct braid_send *send, struct braid_prefix prefix)
{
	size_t size = sizeof(prefix) + send->end - send->offset;
	char *frame = braid_channel_reserve(&send->outbox->channel, &size, sizeof(prefix) + 1);

	if (!frame)
		return 0;
	if (!braid_buffer_read(braid_send_buffer(send), send->offset, frame + sizeof(prefix),
			       size - sizeof(prefix)))
		prefix.kind = BRAID_VOID;
	memcpy(frame, &prefix, sizeof(prefix));
	braid_channel_commit(&send->outbox->channel, size);
	return size - sizeof(prefix);
}

/* The receiver's BRAID_DONE answers these frames, so they may borrow the application's buffer. */
static size_t lend_frames(struct braid_send *send, struct braid_prefix prefix)
{
	return braid_channel_lend(
		&send->outbox->channel, (struct iovec){&prefix, sizeof(prefix)},
		braid_buffer_run(braid_send_buffer(send), send->offset, send->end - send->offset));
}

bool braid_send_exposure(struct braid_send *send, enum braid_frame_kind kind,
			 const struct braid_exposure *exposure)
{
	const struct {
		struct braid_prefix prefix;
		struct braid_exposure exposure;
	} frame = {{kind, send->ticket}, *exposure};

	if (!send_whole(send->outbox, &frame, sizeof(frame.prefix) + braid_exposure_size(exposure)))
		return false;
	await_reply(send, BRAID_SEND_RTS_SENT);
	return true;
}

/* The receiver reads what has not been streamed. If that fails, another CTS resumes the stream. */
static bool expose_the_rest(struct braid_send *send)
{
	struct braid_exposure exposure;

	if (!pin(send) ||
	    (expose(send, &exposure) && !braid_send_exposure(send, BRAID_EXPOSURE, &exposure)))
		return false;
	send->may_expose = false;
	return true;
}

static bool advance_stream(struct braid_outbox *outbox)
{
	struct braid_send *send = braid_list_first(&outbox->streams, struct braid_send, link);

	if (!send)
		return false;
	if (unlikely(send->may_expose) && send->end - send->offset >= BRAID_LARGE_SIZE) {
		struct braid_channel *channel = &outbox->channel;

		if (braid_channel_rdma_rails(channel))
			return expose_the_rest(send);
		if (braid_hub_now_ns(braid_channel_hub(channel)) < send->wait_until_ns &&
		    braid_channel_seek_rdma(channel))
			return false;
	}

	const struct braid_buffer *buffer = braid_send_buffer(send);
	bool is_packed = braid_buffer_is_packed(buffer);
	if (is_packed && buffer->memory == BRAID_STAGED_MEMORY && braid_portions_suit(send))
		return braid_portion_send(send);

	struct braid_prefix prefix = {BRAID_DATA, send->ticket};
	size_t taken = is_packed ? pack_frame(send, prefix) : lend_frames(send, prefix);
	send->offset += taken;
	send->lent_until = braid_channel_lending_mark(&outbox->channel);
	if (send->offset == send->end)
		await_reply(send, BRAID_SEND_SENT);
	return taken;
}

void braid_void_frame(void *prefix)
{
	*(uint8_t *)prefix = BRAID_VOID;
}

/* The queue and the streams take turns, so a flood of one cannot starve the other. */
static bool advance(struct braid_outbox *outbox)
{
	/*
	 * Receipts go first, or a long stream would hold them up. But if a message is about to
	 * leave, they ride in its envelope for free.
	 */
	if ((!outbox->queued_count && send_receipts(outbox)) || send_reply(outbox))
		return true;
	if (!(outbox->prefers_streams ? advance_stream(outbox) || advance_queue(outbox)
				      : advance_queue(outbox) || advance_stream(outbox)))
		return send_receipts(outbox);
	outbox->prefers_streams = !outbox->prefers_streams;
	return true;
}

static bool has_frames(const struct braid_outbox *outbox)
{
	return !braid_list_is_empty(&outbox->queued) || !braid_list_is_empty(&outbox->streams) ||
	       braid_outbox_owes_replies(outbox);
}

void braid_outbox_set_watched(struct braid_outbox *outbox, bool is_watched)
{
	outbox->is_watched = is_watched;
	if (is_watched)
		braid_outbox_make_pending(outbox);
}

unsigned braid_outbox_pump(struct braid_outbox *outbox)
{
	unsigned steps = 0, steps_before;

	if (unlikely(outbox->is_watched))
		braid_outbox_sender(outbox)->upcalls->review(outbox);
	/*
	 * A flush may make room, and so may a peer that reads as fast as we write. The next poll
	 * goes on with what is left.
	 */
	do {
		for (steps_before = steps;
		     steps < STEPS_MAX && has_frames(outbox) && advance(outbox);)
			steps++;
		if (steps != steps_before)
			braid_channel_flush(&outbox->channel);
	} while (steps != steps_before && has_frames(outbox));
	if (has_frames(outbox) || outbox->is_watched)
		braid_outbox_make_pending(outbox);
	else
		braid_list_remove(&outbox->pending_link);
	return steps;
}

__attribute__((noinline)) unsigned braid_sender_pump(struct braid_sender *sender)
{
	unsigned steps = 0;

	braid_list_each_safe (struct braid_outbox, outbox, &sender->pending, pending_link)
		steps += braid_outbox_pump(outbox);
	return steps;
}
