/*
 * Fills a matched receive: from eager frames, by reading the sender's memory, or from the stream
 * that a CTS asks for. The receiver drives every rendezvous, and a stream works wherever a read
 * does not.
 */
#include "receive/internal.h"

BRAID_INLINE struct braid_inbox *source_of(const struct braid_receive *receive)
{
	return braid_inbox_at(receive->info.source);
}

BRAID_INLINE void enter(struct braid_receive *receive, enum braid_receive_state state)
{
	braid_receive_enter(source_of(receive)->matcher, receive, state);
}

static void reply_done(const struct braid_message_info *info, int error, bool prefers_rts)
{
	braid_outbox_answer(&braid_inbox_at(info->source)->outbox,
			    (struct braid_reply){.kind = BRAID_DONE,
						 .error = error,
						 .ticket = info->ticket,
						 .length = prefers_rts});
}

void braid_reply_done(const struct braid_message_info *info, int error)
{
	if (info->ticket)
		reply_done(info, error, false);
}

void braid_receive_end(struct braid_matcher *matcher, struct braid_receive *receive, int error,
		       const char *text)
{
	struct braid_request *request = braid_receive_request(receive);
	bool is_matched = receive->state >= BRAID_RECEIVE_MATCHED;

	braid_receive_enter(matcher, receive,
			    is_matched ? BRAID_RECEIVE_MATCHED : BRAID_RECEIVE_UNLISTED);
	if (is_matched)
		braid_status_describe(&request->status, &receive->info);
	else
		request->status = (struct braid_status){.context = request->status.context,
							.tag = receive->posting.tag,
							.source = BRAID_NO_NAME};
	request->status.length = 0;
	request->status.error = error;
	request->status.text = text;
	request->hook(request);
}

BRAID_INLINE void complete(struct braid_request *request, const struct braid_message_info *info)
{
	if (info->ticket && !(request->flags & BRAID_REPLIES_ITSELF))
		reply_done(info, 0, braid_copies_prefer_rts(request, info));
	braid_status_describe(&request->status, info);
	if (unlikely(info->length > request->buffer.length)) {
		request->status.error = EMSGSIZE;
		request->status.text = NULL;
	}
	request->hook(request);
}

static void complete_matched(struct braid_receive *receive)
{
	enter(receive, BRAID_RECEIVE_MATCHED);
	braid_copies_note_end(receive);
	complete(braid_receive_request(receive), &receive->info);
}

/* False if the rest of the message can no longer come. */
static bool expect_frames(struct braid_receive *receive)
{
	const struct braid_channel *channel = braid_inbox_channel(source_of(receive));

	if (!braid_channel_has_ended(channel))
		return true;
	braid_receive_end(source_of(receive)->matcher, receive, EHOSTUNREACH,
			  braid_channel_close_reason(channel));
	return false;
}

static void send_cts(struct braid_receive *receive)
{
	if (!expect_frames(receive))
		return;
	enter(receive, BRAID_RECEIVE_STREAMING);
	/* A response with no exposure needs no CTS, and is on its way already. */
	if (receive->info.flags & BRAID_IS_RESPONSE && !receive->info.arrived)
		return;
	braid_outbox_answer(&source_of(receive)->outbox,
			    (struct braid_reply){.kind = BRAID_CTS,
						 .ticket = receive->info.ticket,
						 .length = braid_receive_length(receive)});
}

void braid_pull_end(struct braid_pull *pull, bool has_succeeded)
{
	struct braid_receive *receive = pull->receive;

	braid_pool_put(&braid_inbox_receiver(source_of(receive))->pull_pool, pull);
	enter(receive, BRAID_RECEIVE_MATCHED);
	if (has_succeeded) {
		complete_matched(receive);
	} else {
		receive->copies = BRAID_UNMEASURED;
		send_cts(receive);
	}
}

static void finish_pull(struct braid_transfer *transfer, bool has_succeeded)
{
	struct braid_pull *pull = container_of(transfer, struct braid_pull, transfer);

	/* A NIC that cannot reach the GPU can still reach a bounce buffer. */
	if (!has_succeeded && braid_receive_buffer(pull->receive)->memory == BRAID_STAGED_MEMORY)
		braid_portions_read(pull, 0);
	else
		braid_pull_end(pull, has_succeeded);
}

BRAID_INLINE bool may_pull(const struct braid_receive *receive)
{
	const struct braid_buffer *buffer = braid_receive_buffer(receive);

	return receive->info.arrived &&
	       (!braid_buffer_is_packed(buffer) || buffer->memory == BRAID_STAGED_MEMORY) &&
	       !braid_channel_has_ended(braid_inbox_channel(source_of(receive)));
}

/* NULL if memory is short. */
BRAID_INLINE struct braid_pull *new_pull(struct braid_receive *receive, const char *exposure)
{
	struct braid_pull *pull =
		braid_pool_get(&braid_inbox_receiver(source_of(receive))->pull_pool);

	if (!pull)
		return NULL;
	pull->receive = receive;
	pull->transfer.is_write = false;
	memcpy(&pull->transfer.exposure, exposure, receive->info.arrived);
	enter(receive, BRAID_RECEIVE_PULLING);
	return pull;
}

/* False if the data must be streamed instead. */
static bool start_pull(struct braid_receive *receive, const char *exposure)
{
	struct braid_inbox *inbox = source_of(receive);

	if (!may_pull(receive))
		return false;
	if (braid_copies_prefer_stream(receive)) {
		braid_copies_note_start(receive, BRAID_TWO_COPIES);
		return false;
	}

	struct braid_pull *pull = new_pull(receive, exposure);
	if (!pull)
		return false;
	pull->transfer.local = braid_buffer_direct(braid_receive_buffer(receive));
	pull->transfer.start = receive->offset;
	pull->transfer.length = braid_receive_length(receive);
	pull->transfer.is_peer_busy = braid_outbox_awaits_reply(&inbox->outbox);
	pull->transfer.finish = finish_pull;
	braid_copies_note_start(receive, BRAID_ONE_COPY);
	if (likely(pull->transfer.local))
		braid_channel_transfer(braid_inbox_channel(inbox), &pull->transfer);
	else
		braid_portions_read(pull, 0);
	return true;
}

static bool start_portion(struct braid_receive *receive, const char *exposure)
{
	struct braid_pull *pull = may_pull(receive) ? new_pull(receive, exposure) : NULL;

	if (pull)
		braid_portions_read(pull, receive->offset);
	return pull;
}

static __attribute__((noinline)) void deliver_unfinished(struct braid_receive *receive,
							 const struct braid_message_info *info,
							 const char *bytes)
{
	if (unlikely(braid_is_absorbed(info))) {
		braid_absorption_deliver(*(struct braid_absorption *const *)bytes,
					 braid_receive_request(receive));
		return;
	}
	receive->info = *info;
	receive->posting.tag = info->tag;
	receive->offset = 0;
	receive->has_voids = false;
	receive->copies = BRAID_UNMEASURED;
	receive->state = BRAID_RECEIVE_UNLISTED;
	enter(receive, BRAID_RECEIVE_MATCHED);
	if (info->kind == BRAID_EAGER) {
		if (!expect_frames(receive))
			return;
		braid_copies_note_start(receive, BRAID_TWO_COPIES);
		braid_buffer_write(braid_receive_buffer(receive), 0, bytes, info->arrived);
		receive->offset = info->arrived;
		enter(receive, BRAID_RECEIVE_FILLING);
	} else if (!braid_receive_length(receive)) {
		complete_matched(receive);
	} else if (!start_pull(receive, bytes)) {
		send_cts(receive);
	}
}

void braid_inbox_deliver(struct braid_request *request, const struct braid_message_info *info,
			 const char *bytes)
{
	const struct braid_buffer *buffer = &request->buffer;

	if (unlikely(info->kind != BRAID_EAGER || info->arrived != info->length)) {
		deliver_unfinished(braid_receive_in(request), info, bytes);
		return;
	}
	if (likely(buffer->count && info->length <= buffer->segments[0].iov_len))
		braid_copy(buffer->segments[0].iov_base, bytes, info->length);
	else
		braid_buffer_write(buffer, 0, bytes, info->length);
	complete(request, info);
}

/* Returns whether the receive now has all `total` bytes. */
static bool fill(struct braid_inbox *inbox, struct braid_receive *receive, size_t total,
		 const char *bytes, size_t size)
{
	if (!receive || size > total - receive->offset) {
		braid_channel_reject_frame(braid_inbox_channel(inbox));
		return false;
	}
	braid_buffer_write(braid_receive_buffer(receive), receive->offset, bytes, size);
	receive->offset += size;
	return receive->offset == total;
}

void braid_receive_take_more(struct braid_inbox *inbox, const char *bytes, size_t size)
{
	struct braid_receive *receive = inbox->filling_receive;

	if (fill(inbox, receive, receive ? receive->info.length : 0, bytes, size))
		complete_matched(receive);
}

/* Streams come one after another, so all frames but a first one find theirs at the front. */
static struct braid_receive *find_streaming(struct braid_inbox *inbox, uint64_t ticket)
{
	braid_list_each (struct braid_receive, receive, &inbox->streaming, link) {
		if (receive->info.ticket == ticket) {
			braid_list_remove(&receive->link);
			braid_list_prepend(&inbox->streaming, &receive->link);
			return receive;
		}
	}
	return NULL;
}

void braid_inbox_take_data(struct braid_inbox *inbox, struct braid_prefix prefix, const char *bytes,
			   size_t size)
{
	struct braid_receive *receive = find_streaming(inbox, prefix.ticket);

	if (receive)
		receive->has_voids |= prefix.kind == BRAID_VOID;
	if (!fill(inbox, receive, receive ? braid_receive_length(receive) : 0, bytes, size))
		return;
	if (!receive->has_voids) {
		complete_matched(receive);
		return;
	}
	braid_reply_done(&receive->info, EFAULT);
	braid_receive_end(inbox->matcher, receive, EREMOTEIO,
			  "the sender could not read its buffer");
}

static bool is_valid_length(const struct braid_receive *receive, unsigned kind, uint64_t length)
{
	return kind == BRAID_EXPOSURE
		       ? length == receive->info.length
		       : length && length <= braid_receive_length(receive) - receive->offset;
}

void braid_inbox_take_exposure(struct braid_inbox *inbox, struct braid_prefix prefix,
			       const char *bytes, size_t size)
{
	struct braid_receive *receive = find_streaming(inbox, prefix.ticket);
	struct braid_exposure exposure;
	uint64_t length;

	if (!receive || !braid_exposure_decode(&exposure, bytes, size, &length) ||
	    !is_valid_length(receive, prefix.kind, length) || !exposure.rail_count) {
		braid_channel_reject_frame(braid_inbox_channel(inbox));
		return;
	}
	receive->info.arrived = size;
	enter(receive, BRAID_RECEIVE_MATCHED);
	if (receive->has_voids ||
	    !(prefix.kind == BRAID_EXPOSURE ? start_pull : start_portion)(receive, bytes))
		send_cts(receive);
}
