/* Accepts sends that need state, orders them at fences, and finishes them. */
#include "send/internal.h"

/* Beyond this, an inject joins no backlog, so a sender's memory has a bound with many peers too. */
#define COPIED_BYTES_MAX (32 * BRAID_MIB)
#define NEEDS_REPLY (BRAID_AWAIT_ARRIVAL | BRAID_AWAIT_MATCH)

static bool is_response(const struct braid_send *send)
{
	return send->envelope.flags & BRAID_IS_RESPONSE;
}

void braid_send_move(struct braid_send *send, enum braid_send_state state, struct braid_list *list)
{
	BRAID_ASSERT(!list == (state == BRAID_SEND_AWAY));
	send->outbox->queued_count +=
		(state <= BRAID_SEND_STARTED) - (send->state <= BRAID_SEND_STARTED);
	send->state = state;
	braid_list_remove(&send->link);
	if (list)
		braid_list_append(list, &send->link);
}

void braid_send_take_away(struct braid_request *request)
{
	braid_send_move(braid_send_of(request), BRAID_SEND_AWAY, NULL);
}

void braid_send_put_back(struct braid_request *request)
{
	struct braid_send *send = braid_send_of(request);

	braid_send_move(send, BRAID_SEND_QUEUED, &send->outbox->queued);
	braid_outbox_make_pending(send->outbox);
}

static void let_through(struct braid_send *send)
{
	send->outbox->unfenced_count += !is_response(send);
	braid_send_put_back(braid_send_request(send));
}

static bool waits_for_earlier(const struct braid_send *send)
{
	return braid_send_has(send, BRAID_FENCE) && send->outbox->unfenced_count;
}

/* A response passes fences: the peer's own fence may be waiting for it. */
void braid_send_line_up(struct braid_send *send)
{
	struct braid_list *fenced = &send->outbox->fenced;

	if (!is_response(send) && (waits_for_earlier(send) || !braid_list_is_empty(fenced)))
		braid_send_move(send, BRAID_SEND_FENCED, fenced);
	else
		let_through(send);
}

static void lift_fence(struct braid_outbox *outbox)
{
	struct braid_send *send;

	while ((send = braid_list_first(&outbox->fenced, struct braid_send, link)) &&
	       !waits_for_earlier(send))
		let_through(send);
}

static void release(struct braid_send *send)
{
	struct braid_sender *sender = braid_outbox_sender(send->outbox);

	braid_send_move(send, BRAID_SEND_AWAY, NULL);
	if (send->ticket)
		braid_map_remove(&sender->by_ticket, send->ticket);
	if (send->pinning)
		braid_unpin(send->pinning);
	if (send->end) {
		braid_channel_recall(&send->outbox->channel, send->lent_until);
		braid_portion_end(send);
	}
	if (!send->copy)
		return;
	if (braid_send_is_message(send))
		sender->copied_bytes -= braid_send_buffer(send)->length;
	free(send->copy);
}

void braid_report_sent(struct braid_request *request, int error, const char *text)
{
	request->status = (struct braid_status){.context = request->status.context,
						.source = BRAID_NO_NAME,
						.error = error,
						.text = text};
	request->hook(request);
}

void braid_send_finish(struct braid_request *request, int error, const char *text)
{
	struct braid_send *send = braid_send_of(request);
	struct braid_outbox *outbox = send->outbox;
	bool is_counted = !is_response(send) && send->state != BRAID_SEND_FENCED;

	BRAID_ASSERT(outbox->unfenced_count || !is_counted);
	outbox->unfenced_count -= is_counted;
	release(send);
	lift_fence(outbox);
	braid_report_sent(request, error, text);
}

static int copy_payload(struct braid_send *send, const struct braid_buffer *appendix)
{
	struct braid_buffer *buffer = braid_send_buffer(send);
	size_t length = buffer->length, total = length + (appendix ? appendix->length : 0);

	if (!total)
		return 0;
	send->copy = malloc(total);
	if (!send->copy)
		return -ENOMEM;
	if (!braid_read_anywhere(buffer, send->copy) ||
	    (appendix && !braid_read_anywhere(appendix, (char *)send->copy + length))) {
		free(send->copy);
		send->copy = NULL;
		return -EIO;
	}
	braid_buffer_init(buffer, &(struct iovec){send->copy, total}, 1);
	if (braid_send_is_message(send))
		braid_outbox_sender(send->outbox)->copied_bytes += total;
	return 0;
}

/*
 * A long payload that did not fit would wait for our next poll, while an RTS needs only the peer.
 */
static bool may_go_eager(const struct braid_send *send)
{
	const struct braid_buffer *buffer = braid_send_buffer(send);
	struct braid_outbox *outbox = send->outbox;

	return buffer->length <= BRAID_EAGER_MAX ||
	       (braid_send_is_long_eager_size(send) && !outbox->queued_count &&
		(braid_buffer_is_packed(buffer) ? !braid_buffer_direct(buffer)
						: !outbox->is_asked_for_rts) &&
		braid_channel_takes_at_once(&outbox->channel, BRAID_RTS_MAX + buffer->length));
}

/* It is short enough to go eager, and like such a message it awaits no match. */
static bool is_read_by_choice(const struct braid_send *send)
{
	return send->envelope.kind == BRAID_RTS && send->envelope.flags & BRAID_WANTS_RECEIPT;
}

/* Only a message can lie unexpected, so only a message heeds a pause or awaits a match. */
bool braid_send_choose_protocol(struct braid_send *send)
{
	struct braid_sender *sender = braid_outbox_sender(send->outbox);
	size_t length = braid_send_buffer(send)->length;
	/* An inject has completed, and must never depend on its sender again. */
	bool is_paused = send->outbox->flow_limits & BRAID_PAUSED && length &&
			 !braid_send_has(send, BRAID_INJECT);
	bool must_wait = (send->envelope.kind == BRAID_RTS && !is_read_by_choice(send)) ||
			 !may_go_eager(send) || (braid_send_is_message(send) && is_paused);
	bool is_read =
		!must_wait && length > BRAID_INJECT_MAX && braid_send_is_message(send) &&
		!braid_send_has(send, BRAID_AWAIT_MATCH) &&
		(is_read_by_choice(send) ||
		 braid_channel_favours_rdma(&send->outbox->channel, braid_send_buffer(send)));
	bool is_rts = must_wait || is_read;
	bool awaits_match =
		is_rts || length > BRAID_EAGER_MAX ||
		(braid_send_is_message(send) && braid_send_has(send, BRAID_AWAIT_MATCH));

	send->envelope.kind = is_rts ? BRAID_RTS : BRAID_EAGER;
	send->envelope.length = is_rts ? 0 : length;
	send->envelope.flags &= ~BRAID_WANTS_RECEIPT;
	send->envelope.flags |= is_read ? BRAID_WANTS_RECEIPT : 0;
	if (send->ticket)
		return true;
	if (!awaits_match && !send->head) {
		send->envelope.flags |= braid_send_has(send, NEEDS_REPLY) ? BRAID_WANTS_RECEIPT : 0;
		return true;
	}
	if (braid_map_put(&sender->by_ticket, sender->ticket_count + 1, send))
		return false;
	send->ticket = ++sender->ticket_count;
	send->envelope.flags |= BRAID_HAS_TICKET;
	return true;
}

void braid_send_prepare(struct braid_request *request, struct braid_outbox *outbox,
			struct braid_envelope envelope, const struct braid_access_head *head)
{
	struct braid_send *send = braid_send_of(request);

	/*
	 * An initialiser would become `rep stos`, which takes longer than all the rest of a send.
	 */
	send->outbox = outbox;
	send->state = BRAID_SEND_AWAY;
	send->lent_until = 0;
	send->envelope = envelope;
	send->ticket = send->offset = send->end = 0;
	send->may_expose = send->takes_no_portions = false;
	send->portion_size = 0;
	send->copy = NULL;
	send->pinning = NULL;
	send->head = head;
	braid_list_init(&send->link);
}

struct braid_outbox *braid_send_outbox(const struct braid_request *request)
{
	return braid_send_of(request)->outbox;
}

int braid_send_queue(struct braid_request *request, const struct braid_buffer *appendix)
{
	struct braid_send *send = braid_send_of(request);
	bool needs_copy = request->flags & BRAID_INJECT || (appendix && appendix->length);
	int error = needs_copy ? copy_payload(send, appendix) : braid_stage_if_needed(request);

	if (error || !braid_send_choose_protocol(send)) {
		release(send);
		braid_unstage(request);
		return error ?: -ENOMEM;
	}
	braid_send_line_up(send);
	return 0;
}

int braid_send_start(struct braid_request *request, const struct braid_buffer *appendix)
{
	struct braid_send *send = braid_send_of(request);
	int error = braid_send_queue(request, appendix);

	if (!error && send->outbox->queued.next == &send->link)
		braid_outbox_pump(send->outbox);
	return error;
}

int braid_outbox_refuse(struct braid_outbox *outbox, unsigned flags, struct braid_request *request)
{
	if (flags & BRAID_UNAWAITED)
		return -EHOSTUNREACH;
	braid_report_sent(request, EHOSTUNREACH, braid_channel_close_reason(&outbox->channel));
	return 0;
}

static bool has_full_queue(const struct braid_outbox *outbox, unsigned flags)
{
	bool is_flooding = outbox->flow_limits & BRAID_THROTTLED ||
			   braid_outbox_sender(outbox)->copied_bytes >= COPIED_BYTES_MAX;

	return outbox->queued_count >=
	       (flags & BRAID_INJECT && is_flooding ? 1 : BRAID_BACKLOG_MAX);
}

int braid_outbox_find_room(struct braid_outbox **outbox, size_t needed, unsigned flags,
			   bool is_full)
{
	struct braid_outbox *found = *outbox;

	/* A sender that only injects never polls, and would never hear that there is room again. */
	if (found->queued_count || is_full || found->budget < needed) {
		if (!found->queued_count)
			braid_hub_expire_clock(braid_channel_hub(&found->channel));
		braid_sender_poll(braid_outbox_sender(found));
		*outbox = found = braid_outbox_of(braid_channel_survivor(&found->channel));
		found->budget = found->flow_limits ? 0 : BRAID_SEND_BUDGET;
	}
	if (braid_channel_has_ended(&found->channel))
		return -EHOSTUNREACH;
	return flags & BRAID_MAY_REFUSE && found->queued_count && has_full_queue(found, flags)
		       ? -EAGAIN
		       : 0;
}

BRAID_INLINE void address_envelope(struct braid_envelope *envelope, uint64_t tag, uint64_t data,
				   unsigned flags, size_t length)
{
	envelope->kind = BRAID_EAGER;
	envelope->flags = flags & (BRAID_TAGGED | BRAID_WITH_DATA);
	envelope->receipts = 0;
	envelope->length = length;
	envelope->tag = tag;
	envelope->data = data;
}

BRAID_INLINE void fill_frame(struct braid_outbox *outbox, struct braid_envelope *frame,
			     uint64_t tag, uint64_t data, const void *bytes, size_t length,
			     unsigned flags)
{
	outbox->budget -= sizeof(*frame) + length;
	address_envelope(frame, tag, data, flags, length);
	braid_copy(frame + 1, bytes, length);
}

/* Each of the next three is a fast path of its own, which ends in a jump to the one before. */
#define FAST_PATH static __attribute__((noinline)) BRAID_FLAT

FAST_PATH bool send_on_any_link(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
				const void *bytes, size_t length, unsigned flags)
{
	size_t size = sizeof(struct braid_envelope) + length;
	struct braid_envelope *frame = braid_channel_reserve_whole(&outbox->channel, size);

	if (unlikely(!frame))
		return false;
	fill_frame(outbox, frame, tag, data, bytes, length, flags);
	braid_channel_send(&outbox->channel, size, flags & BRAID_POLL_FOLLOWS);
	return true;
}

BRAID_INLINE bool send_briefly(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
			       const void *bytes, size_t length, unsigned flags, bool is_inline)
{
	size_t size = sizeof(struct braid_envelope) + length;
	struct braid_envelope *frame =
		braid_channel_reserve_brief(&outbox->channel, size, is_inline);

	if (!frame)
		return false;
	fill_frame(outbox, frame, tag, data, bytes, length, flags);
	braid_channel_send_brief(&outbox->channel, frame, size, is_inline);
	return true;
}

FAST_PATH bool send_in_place(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
			     const void *bytes, size_t length, unsigned flags)
{
	if (send_briefly(outbox, tag, data, bytes, length, flags, false))
		return true;
	return send_on_any_link(outbox, tag, data, bytes, length, flags);
}

FAST_PATH bool send_inline(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
			   const void *bytes, size_t length, unsigned flags)
{
	if (send_briefly(outbox, tag, data, bytes, length, flags, true))
		return true;
	return send_in_place(outbox, tag, data, bytes, length, flags);
}

/* The commonest case makes no call, and so saves no register. */
bool braid_outbox_send_now(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
			   const void *bytes, size_t length, unsigned flags)
{
	size_t size = sizeof(struct braid_envelope) + length;
	struct braid_envelope *frame;

	BRAID_ASSERT(length <= BRAID_INJECT_MAX);
	if (unlikely(braid_skips_fast_paths || outbox->queued_count || size > outbox->budget))
		return false;
	if (braid_channel_is_connected_by_rc(&outbox->channel))
		return send_inline(outbox, tag, data, bytes, length, flags);
	if (!braid_copy_is_inline(length) ||
	    !(frame = braid_channel_reserve_in_ring(&outbox->channel, size)))
		return send_on_any_link(outbox, tag, data, bytes, length, flags);
	fill_frame(outbox, frame, tag, data, bytes, length, flags);
	braid_channel_send_in_ring(&outbox->channel, size);
	return true;
}

static bool try_now(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
		    struct braid_request *request)
{
	const struct braid_buffer *buffer = &request->buffer;

	if (request->flags & (NEEDS_REPLY | BRAID_FENCE) || buffer->count != 1 ||
	    buffer->length > BRAID_INJECT_MAX || buffer->memory != BRAID_HOST_MEMORY ||
	    !braid_outbox_send_now(outbox, tag, data, buffer->segments->iov_base, buffer->length,
				   request->flags))
		return false;
	braid_report_sent(request, 0, NULL);
	return true;
}

int braid_outbox_send(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
		      struct braid_request *request)
{
	size_t length = request->buffer.length;
	size_t needed =
		sizeof(struct braid_envelope) + (length > BRAID_LONG_EAGER_MAX ? 0 : length);
	struct braid_envelope envelope;

	if (length > (request->flags & BRAID_INJECT ? BRAID_INJECT_MAX : BRAID_LENGTH_MAX))
		return -EMSGSIZE;

	int error = braid_outbox_find_room(&outbox, needed, request->flags, false);
	if (error)
		return error == -EAGAIN ? error
					: braid_outbox_refuse(outbox, request->flags, request);
	if (try_now(outbox, tag, data, request))
		return 0;
	outbox->budget -= braid_min(needed, outbox->budget);
	/* Nobody answers a datagram. */
	if (braid_hub_sends_datagrams(braid_channel_hub(&outbox->channel)))
		request->flags &= ~NEEDS_REPLY;
	address_envelope(&envelope, tag, data, request->flags, 0);
	braid_send_prepare(request, outbox, envelope, NULL);
	return braid_send_start(request, NULL);
}
