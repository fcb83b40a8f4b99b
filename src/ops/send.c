/* Accepts sends that need state, orders them at fences, follows the replies, and completes them. */
#include "ops/state.h"

/* Beyond this, an inject joins no backlog, so a sender's memory has a bound with many peers too. */
#define COPIED_BYTES_MAX (32 * BRAID_MIB)

static bool is_response(const struct braid_send *send)
{
	return send->envelope.flags & BRAID_IS_RESPONSE;
}

void braid_send_move(struct braid_send *send, enum braid_send_state state, struct braid_list *list)
{
	BRAID_ASSERT(!list == (state == BRAID_SEND_AWAY));
	send->peer->outbox_count +=
		(state <= BRAID_SEND_STARTED) - (send->state <= BRAID_SEND_STARTED);
	send->state = state;
	braid_list_remove(&send->link);
	if (list)
		braid_list_append(list, &send->link);
}

static void let_through(struct braid_send *send)
{
	send->peer->unfenced_count += !is_response(send);
	braid_send_move(send, BRAID_SEND_QUEUED, &send->peer->outbox);
	braid_peer_make_pending(send->peer);
}

static bool waits_for_earlier(const struct braid_send *send)
{
	return send->flags & FI_FENCE && send->peer->unfenced_count;
}

/* A response passes fences: the peer's own fence may be waiting for it. */
void braid_send_queue(struct braid_send *send)
{
	struct braid_peer *peer = send->peer;

	if (!is_response(send) && (waits_for_earlier(send) || !braid_list_is_empty(&peer->fenced)))
		braid_send_move(send, BRAID_SEND_FENCED, &peer->fenced);
	else
		let_through(send);
}

static void lift_fence(struct braid_peer *peer)
{
	struct braid_send *send;

	while ((send = braid_list_first(&peer->fenced, struct braid_send, link)) &&
	       !waits_for_earlier(send))
		let_through(send);
}

static void release(struct braid_send *send, int error)
{
	struct braid_engine *engine = braid_engine_of(send->peer);

	braid_send_move(send, BRAID_SEND_AWAY, NULL);
	if (send->ticket)
		braid_map_remove(&engine->by_ticket, send->ticket);
	if (send->pinning)
		braid_unpin(send->pinning);
	if (send->end)
		braid_channel_recall(&send->peer->channel, send->lent_until);
	if (send->copy && braid_is_message(send))
		engine->copied_bytes -= send->buffer.length;
	free(send->copy);
	if (is_response(send)) {
		braid_service_finish_response(send, error);
	} else if (braid_access_of(send)) {
		send->peer->access_count--;
		braid_pool_put(&engine->access_pool, send);
	} else {
		braid_pool_put(&engine->send_pool, send);
	}
}

/* Returns whether it reported an error. The caller holds the promise of a completion. */
static bool report(const struct braid_bindings *bound, uint64_t flags, void *context, int error,
		   const char *text)
{
	struct braid_completions *sent = bound->sent;

	if (error > 0)
		braid_completions_fail(sent, braid_send_entry(context, flags), error, text);
	else if (!error && flags & FI_COMPLETION)
		braid_completions_push(sent, braid_send_entry(context, flags));
	else
		braid_completions_release(sent);
	return error > 0;
}

static void count(const struct braid_bindings *bound, uint64_t flags, int error)
{
	if (error != BRAID_DISCARDED)
		braid_count(braid_counter_of(bound, braid_send_entry(NULL, flags).flags), error);
}

bool braid_send_finish(struct braid_send *send, int error, const char *text)
{
	struct braid_peer *peer = send->peer;
	const struct braid_bindings *bound = peer->bound;
	bool is_reported = false;

	if (is_response(send)) {
		release(send, error);
		return false;
	}
	if (!(send->envelope.flags & BRAID_IS_CM_REPLY))
		count(bound, send->flags, error);
	/*
	 * Injects that are lost with their peer share one error entry; a refused one gets its own.
	 */
	if (!(send->flags & BRAID_UNREPORTED) ||
	    (error > 0 && error != FI_EHOSTUNREACH && error != FI_ECANCELED &&
	     braid_completions_promise(bound->sent)))
		is_reported = report(bound, send->flags, send->context, error, text);
	BRAID_ASSERT(peer->unfenced_count || send->state == BRAID_SEND_FENCED);
	peer->unfenced_count -= send->state != BRAID_SEND_FENCED;
	release(send, error);
	lift_fence(peer);
	return is_reported;
}

static bool copy_payload(struct braid_send *send, const struct braid_buffer *appendix)
{
	size_t length = send->buffer.length, total = length + (appendix ? appendix->length : 0);

	if (!total)
		return true;
	send->copy = malloc(total);
	if (!send->copy)
		return false;
	braid_buffer_read(&send->buffer, 0, send->copy, length);
	if (appendix)
		braid_buffer_read(appendix, 0, (char *)send->copy + length, appendix->length);
	braid_buffer_init(&send->buffer, &(struct iovec){send->copy, total}, 1);
	if (braid_is_message(send))
		braid_engine_of(send->peer)->copied_bytes += total;
	return true;
}

/*
 * A long payload that did not fit would wait for our next poll, while an RTS needs only the peer.
 */
static bool may_go_eager(const struct braid_send *send)
{
	size_t length = send->buffer.length;

	return length <= BRAID_EAGER_MAX ||
	       (length <= BRAID_LONG_EAGER_MAX && braid_is_message(send) &&
		!send->peer->outbox_count &&
		braid_channel_takes_at_once(&send->peer->channel, BRAID_RTS_MAX + length));
}

/* Only a message can lie unexpected, so only a message heeds a pause or awaits a match. */
bool braid_send_choose_protocol(struct braid_send *send)
{
	struct braid_engine *engine = braid_engine_of(send->peer);
	size_t length = send->buffer.length;
	/* An inject has completed, and must never depend on its sender again. */
	bool is_paused =
		send->peer->own_flow_limits & BRAID_PAUSED && length && !(send->flags & FI_INJECT);
	bool is_rts = send->envelope.kind == BRAID_RTS || !may_go_eager(send) ||
		      (braid_is_message(send) && (send->flags & FI_MATCH_COMPLETE || is_paused));

	send->envelope.kind = is_rts ? BRAID_RTS : BRAID_EAGER;
	send->envelope.length = is_rts ? 0 : length;
	send->envelope.flags &= ~BRAID_WANTS_RECEIPT;
	if (send->ticket)
		return true;
	if (!braid_awaits_match(send->envelope.kind, length) && !braid_access_of(send)) {
		send->envelope.flags |= send->flags & BRAID_NEEDS_REPLY ? BRAID_WANTS_RECEIPT : 0;
		return true;
	}
	if (braid_map_put(&engine->by_ticket, engine->ticket_count + 1, send))
		return false;
	send->ticket = ++engine->ticket_count;
	send->envelope.flags |= BRAID_HAS_TICKET;
	return true;
}

ssize_t braid_send_start(struct braid_send *send, const struct braid_buffer *appendix)
{
	struct braid_peer *peer = send->peer;
	bool needs_copy = send->flags & FI_INJECT || (appendix && appendix->length);

	send->state = BRAID_SEND_AWAY;
	braid_list_init(&send->link);
	if ((needs_copy && !copy_payload(send, appendix)) || !braid_send_choose_protocol(send) ||
	    (!(send->flags & BRAID_UNREPORTED) && !braid_completions_promise(peer->bound->sent))) {
		release(send, BRAID_DISCARDED);
		return -FI_ENOMEM;
	}
	braid_send_queue(send);
	if (peer->outbox.next == &send->link)
		braid_pump(peer);
	return 0;
}

static ssize_t refuse(struct braid_peer *peer, uint64_t flags, void *context)
{
	const struct braid_bindings *bound = peer->bound;

	if (flags & BRAID_UNREPORTED)
		return -FI_EHOSTUNREACH;
	if (!braid_completions_promise(bound->sent))
		return -FI_ENOMEM;
	count(bound, flags, FI_EHOSTUNREACH);
	report(bound, flags, context, FI_EHOSTUNREACH, braid_channel_close_reason(&peer->channel));
	return 0;
}

static bool is_full(const struct braid_peer *peer, uint64_t flags)
{
	bool is_flooding = peer->own_flow_limits & BRAID_THROTTLED ||
			   braid_engine_of(peer)->copied_bytes >= COPIED_BYTES_MAX;

	return peer->outbox_count >= (flags & FI_INJECT && is_flooding ? 1 : BRAID_BACKLOG_MAX) ||
	       (flags & (FI_RMA | FI_ATOMIC) && peer->access_count >= BRAID_BACKLOG_MAX);
}

ssize_t braid_send_find_room(struct braid_peer **peer, size_t needed, uint64_t flags, void *context)
{
	/* A sender that only injects never polls, and would never hear that there is room again. */
	if ((*peer)->outbox_count || is_full(*peer, flags) || (*peer)->send_budget < (int)needed) {
		if (!(*peer)->outbox_count)
			braid_hub_expire_clock(braid_channel_hub(&(*peer)->channel));
		braid_engine_poll(braid_engine_of(*peer));
		*peer = braid_peer_follow(*peer);
		(*peer)->send_budget = (*peer)->own_flow_limits ? 0 : BRAID_SEND_BUDGET;
	}
	if (braid_channel_has_ended(&(*peer)->channel))
		return refuse(*peer, flags, context);
	return is_full(*peer, flags) ? -FI_EAGAIN : 1;
}

ssize_t braid_send_slowly(struct braid_peer *peer, const struct braid_operation *operation)
{
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, operation->segments, operation->count);
	buffer.descriptor = operation->descriptor;
	if ((operation->flags & FI_INJECT && buffer.length > peer->bound->inject_max) ||
	    buffer.length > peer->bound->size_max)
		return -FI_EMSGSIZE;

	size_t needed = sizeof(struct braid_envelope) +
			(buffer.length > BRAID_LONG_EAGER_MAX ? 0 : buffer.length);
	ssize_t room = braid_send_find_room(&peer, needed, operation->flags, operation->context);
	if (room <= 0 || braid_send_quickly(peer, operation))
		return room < 0 ? room : 0;
	peer->send_budget -= (int)braid_min(needed, peer->send_budget);

	struct braid_send *send = braid_pool_get(&braid_engine_of(peer)->send_pool);
	if (!send)
		return -FI_ENOMEM;
	*send = (struct braid_send){.peer = peer,
				    .flags = operation->flags,
				    .context = operation->context,
				    .buffer = buffer};
	/* Nobody answers a datagram. */
	if (braid_hub_sends_datagrams(braid_channel_hub(&peer->channel)))
		send->flags &= ~BRAID_NEEDS_REPLY;
	braid_address_envelope(&send->envelope, operation, 0);
	return braid_send_start(send, NULL);
}

void braid_send_start_streaming(struct braid_send *send, size_t length)
{
	braid_unpin(send->pinning);
	send->pinning = NULL;
	send->end = length;
	send->lent_until = braid_channel_lending_mark(&send->peer->channel);
	braid_send_move(send, BRAID_SEND_STREAMING, &send->peer->streams);
	braid_peer_make_pending(send->peer);
}

static void take_done(struct braid_send *send, uint32_t error)
{
	bool is_access = braid_access_of(send);

	if (!error && !(send->flags & FI_READ))
		braid_send_finish(send, 0, NULL);
	else if (error == FI_EFAULT && send->end)
		braid_send_finish(send, FI_EFAULT, "this process cannot read the buffer");
	else if (is_access && error == FI_ENOKEY)
		braid_send_finish(send, FI_ENOKEY, "the target has no open region with this key");
	else if (is_access && error == FI_EACCES)
		braid_send_finish(send, FI_EACCES,
				  "the range is outside the target's region, or lacks permission");
	else
		braid_reject_frame(send->peer);
}

void braid_send_take_reply(struct braid_peer *peer, const struct braid_reply *reply)
{
	struct braid_send *send = braid_map_get(&braid_engine_of(peer)->by_ticket, reply->ticket);
	bool is_ours = send && send->peer == peer;
	bool has_sent_rts = is_ours && send->state == BRAID_SEND_RTS_SENT;
	bool is_awaited = has_sent_rts || (is_ours && send->state == BRAID_SEND_SENT);

	if (reply->kind == BRAID_RECEIPTS)
		braid_receipts_take(peer, reply->length);
	else if (reply->kind == BRAID_CLOSING)
		peer->is_closing = true;
	else if (reply->kind == BRAID_FLOW_CONTROL && reply->length <= BRAID_FLOW_LIMITS)
		braid_flow_control_take(peer, reply);
	else if (reply->kind == BRAID_REVOKE)
		braid_keys_forget(peer, reply->ticket);
	else if (reply->kind == BRAID_CTS && has_sent_rts && reply->length &&
		 reply->length <= send->buffer.length)
		braid_send_start_streaming(send, reply->length);
	else if (reply->kind == BRAID_DONE && is_awaited)
		take_done(send, reply->error);
	else if (reply->kind == BRAID_REFUSED && is_awaited &&
		 braid_awaits_match(send->envelope.kind, send->buffer.length))
		braid_send_finish(send, FI_EHOSTUNREACH,
				  "the peer closed its endpoint without receiving this message");
	else
		braid_reject_frame(peer);
}
