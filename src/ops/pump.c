/*
 * Turns a peer's replies, outbox and streams into frames. Only the channel's room and the clock
 * limit this, never the peer's application, so nothing here can wait on a match.
 */
#include "ops/state.h"

void braid_queue_reply(struct braid_peer *peer, struct braid_reply reply)
{
	if (braid_channel_has_ended(&peer->channel))
		return;

	struct braid_queued_reply *queued = braid_pool_get(&braid_engine_of(peer)->reply_pool);
	if (unlikely(!queued)) {
		braid_give_up_for_memory(peer);
		return;
	}
	queued->reply = reply;
	braid_list_append(&peer->replies, &queued->link);
	braid_peer_make_pending(peer);
}

/* False if the channel has no room. */
static bool send_whole(struct braid_peer *peer, const void *bytes, size_t size)
{
	void *frame = braid_channel_reserve_whole(&peer->channel, size);

	if (!frame)
		return false;
	memcpy(frame, bytes, size);
	braid_channel_commit(&peer->channel, size);
	return true;
}

static bool send_key(struct braid_peer *peer, uint64_t key)
{
	struct braid_key frame;
	size_t size = braid_keys_describe(peer, key, &frame);

	return !size || send_whole(peer, &frame, size);
}

static bool send_reply(struct braid_peer *peer)
{
	struct braid_queued_reply *queued =
		braid_list_first(&peer->replies, struct braid_queued_reply, link);

	if (!queued || !(queued->reply.kind == BRAID_KEY
				 ? send_key(peer, queued->reply.ticket)
				 : send_whole(peer, &queued->reply, sizeof(queued->reply))))
		return false;
	braid_list_shift(&peer->replies);
	braid_pool_put(&braid_engine_of(peer)->reply_pool, queued);
	return true;
}

static bool send_receipts(struct braid_peer *peer)
{
	struct braid_reply reply = {.kind = BRAID_RECEIPTS};
	void *frame = braid_receipts_are_due(peer)
			      ? braid_channel_reserve_whole(&peer->channel, sizeof(reply))
			      : NULL;

	if (!frame)
		return false;
	reply.length = braid_receipts_hand_over(peer, false);
	memcpy(frame, &reply, sizeof(reply));
	braid_channel_commit(&peer->channel, sizeof(reply));
	return true;
}

static size_t head_size(const struct braid_send *send)
{
	const struct braid_access *access = braid_access_of(send);

	if (send->state == BRAID_SEND_STARTED)
		return sizeof(struct braid_prefix);
	return sizeof(struct braid_envelope) +
	       (send->ticket ? sizeof(struct braid_ticket_header) : 0) +
	       (access ? braid_access_head_size(&access->head) : 0);
}

static void write_head(struct braid_send *send, char *frame)
{
	static const struct braid_prefix more = {.kind = BRAID_MORE};
	const struct braid_access *access = braid_access_of(send);
	struct braid_ticket_header ticket_header = {send->ticket, send->buffer.length};

	if (send->state == BRAID_SEND_STARTED) {
		memcpy(frame, &more, sizeof(more));
		return;
	}
	if (send->peer->receipts_owed) {
		send->envelope.flags |= BRAID_HAS_RECEIPTS;
		send->envelope.receipts = braid_receipts_hand_over(send->peer, true);
	}
	frame = mempcpy(frame, &send->envelope, sizeof(send->envelope));
	if (send->ticket)
		frame = mempcpy(frame, &ticket_header, sizeof(ticket_header));
	if (access)
		memcpy(frame, &access->head, braid_access_head_size(&access->head));
}

static void await_reply(struct braid_send *send, enum braid_send_state state)
{
	braid_send_move(send, state, &send->peer->awaiting);
}

static bool send_rts(struct braid_send *send)
{
	struct braid_channel *channel = &send->peer->channel;
	size_t size = BRAID_RTS_MAX;
	char *frame = braid_channel_reserve(channel, &size, size);
	struct braid_exposure exposure;

	if (!frame)
		return false;
	write_head(send, frame);
	size = head_size(send);
	send->pinning = braid_channel_expose(channel, &send->buffer, &exposure);
	if (exposure.span_count) {
		memcpy(frame + size, &exposure, braid_exposure_size(&exposure));
		size += braid_exposure_size(&exposure);
	}
	braid_channel_commit(channel, size);
	/* The read that asked for this response serves as its CTS. */
	if (send->envelope.flags & BRAID_IS_RESPONSE && !exposure.span_count)
		braid_send_start_streaming(send, send->buffer.length);
	else
		await_reply(send, BRAID_SEND_RTS_SENT);
	return true;
}

static bool send_eager_frame(struct braid_send *send)
{
	struct braid_channel *channel = &send->peer->channel;
	size_t head = head_size(send), size = head + send->buffer.length - send->offset;
	char *frame = braid_channel_reserve(channel, &size, head);

	if (!frame)
		return false;
	write_head(send, frame);
	braid_buffer_read(&send->buffer, send->offset, frame + head, size - head);
	braid_channel_commit(channel, size);
	send->offset += size - head;
	send->state = BRAID_SEND_STARTED;
	if (send->offset < send->buffer.length)
		return true;
	if (send->ticket)
		await_reply(send, BRAID_SEND_SENT);
	else if (send->envelope.flags & BRAID_WANTS_RECEIPT)
		braid_send_move(send, BRAID_SEND_SENT, &send->peer->unconfirmed);
	else
		braid_send_finish(send, 0, NULL);
	return true;
}

static bool send_next_frame(struct braid_send *send)
{
	return send->envelope.kind == BRAID_RTS ? send_rts(send) : send_eager_frame(send);
}

/* The protocol is chosen again, since a pause may have come while the send was queued. */
static BRAID_SLOW bool start_under_limits(struct braid_send *send)
{
	struct braid_peer *peer = send->peer;
	uint64_t cost_ns = braid_flow_control_cost_ns(send);

	if (cost_ns && peer->paid_until_ns > braid_hub_now_ns(braid_channel_hub(&peer->channel)))
		return false;
	if (braid_is_message(send) && !braid_send_choose_protocol(send)) {
		braid_give_up_for_memory(peer);
		return false;
	}
	if (!send_next_frame(send))
		return false;
	braid_flow_control_pay(peer, cost_ns);
	return true;
}

static bool advance_outbox(struct braid_peer *peer)
{
	struct braid_send *send = braid_list_first(&peer->outbox, struct braid_send, link);

	if (!send)
		return false;
	if (send->state == BRAID_SEND_QUEUED && braid_access_of(send) &&
	    braid_access_try_rdma(braid_access_of(send)))
		return true;
	if (unlikely(peer->own_flow_limits) && send->state == BRAID_SEND_QUEUED)
		return start_under_limits(send);
	return send_next_frame(send);
}

/* The receiver's BRAID_DONE answers these frames, so they may borrow the application's buffer. */
static bool advance_stream(struct braid_peer *peer)
{
	struct braid_send *send = braid_list_first(&peer->streams, struct braid_send, link);

	if (!send)
		return false;

	struct braid_prefix prefix = {BRAID_DATA, send->ticket};
	size_t taken = braid_channel_lend(
		&peer->channel, (struct iovec){&prefix, sizeof(prefix)},
		braid_buffer_run(&send->buffer, send->offset, send->end - send->offset));
	send->offset += taken;
	send->lent_until = braid_channel_lending_mark(&peer->channel);
	if (send->offset == send->end)
		await_reply(send, BRAID_SEND_SENT);
	return taken;
}

void braid_void_frame(void *prefix)
{
	*(uint8_t *)prefix = BRAID_VOID;
}

/* The outbox and the streams take turns, so a flood of one cannot starve the other. */
static bool advance(struct braid_peer *peer)
{
	/*
	 * Receipts go first, or a long stream would hold them up. But if a message is about to
	 * leave, they ride in its envelope for free.
	 */
	if ((!peer->outbox_count && send_receipts(peer)) || send_reply(peer))
		return true;
	if (!(peer->prefers_streams ? advance_stream(peer) || advance_outbox(peer)
				    : advance_outbox(peer) || advance_stream(peer)))
		return send_receipts(peer);
	peer->prefers_streams = !peer->prefers_streams;
	return true;
}

static bool has_work(const struct braid_peer *peer)
{
	return !braid_list_is_empty(&peer->outbox) || !braid_list_is_empty(&peer->replies) ||
	       !braid_list_is_empty(&peer->streams) || peer->receipts_owed;
}

unsigned braid_pump(struct braid_peer *peer)
{
	unsigned steps = 0, steps_before;

	if (unlikely(peer->its_flow_limits & BRAID_OVERRUN))
		braid_flow_control_review_cq(peer);
	/* A flush may make room. Ends: each step consumes work, or tries RDMA for the only time. */
	do {
		for (steps_before = steps; advance(peer);)
			steps++;
		if (steps != steps_before)
			braid_channel_flush(&peer->channel);
	} while (steps != steps_before && has_work(peer));
	if (has_work(peer) || peer->its_flow_limits & BRAID_OVERRUN)
		braid_peer_make_pending(peer);
	else
		braid_list_remove(&peer->pending_link);
	return steps;
}
