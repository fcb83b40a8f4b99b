/*
 * Fills a matched receive: from eager frames, by reading the sender's memory, or from the stream
 * that a CTS asks for. The receiver drives every rendezvous, and a stream works wherever a read
 * does not.
 */
#include "ops/state.h"

/* For a receive that has its message. */
BRAID_INLINE void enter(struct braid_receive *receive, enum braid_receive_state state)
{
	braid_receive_enter(receive->info.source->matcher, receive, state);
}

void braid_reply_done(const struct braid_message_info *info, int error)
{
	if (info->ticket)
		braid_queue_reply(info->source, (struct braid_reply){.kind = BRAID_DONE,
								     .error = error,
								     .ticket = info->ticket});
}

bool braid_receive_bind(struct braid_receive *receive, const struct braid_bindings *bound)
{
	if (!receive->bound && bound && braid_completions_promise(bound->received)) {
		receive->bound = bound;
		receive->flags |= bound->receive_flags;
	}
	return receive->bound;
}

static struct braid_completion *report_success(const struct braid_receive *receive,
					       const struct braid_message_info *info)
{
	size_t capacity = receive->flags & FI_DISCARD ? SIZE_MAX : receive->buffer.length;

	braid_reply_done(info, 0);
	if (info->length <= capacity)
		return braid_receive_report_whole(receive, info);

	struct braid_completion *completion = braid_completions_fail(
		receive->bound->received,
		braid_receive_entry(receive->posting.context, info, capacity), FI_ETRUNC, NULL);
	completion->overflow = info->length - capacity;
	braid_count(braid_counter_of(receive->bound, FI_RECV), FI_ETRUNC);
	return completion;
}

struct braid_completion *braid_receive_report(const struct braid_receive *receive, int error,
					      const char *text)
{
	struct fi_cq_tagged_entry entry = {.op_context = receive->posting.context,
					   .flags = FI_RECV |
						    (receive->flags & (FI_MSG | FI_TAGGED)),
					   .tag = receive->posting.tag};

	if (!error)
		return report_success(receive, &receive->info);
	if (error == BRAID_DISCARDED) {
		braid_completions_release(receive->bound->received);
		return NULL;
	}
	if (error != FI_ENOMSG)
		braid_count(braid_counter_of(receive->bound, FI_RECV), error);
	if (receive->state >= BRAID_RECEIVE_MATCHED)
		entry = braid_receive_entry(receive->posting.context, &receive->info, 0);
	return braid_completions_fail(receive->bound->received, entry, error, text);
}

void braid_receive_fail(struct braid_matcher *matcher, struct braid_receive *receive, int error,
			const char *text)
{
	if (receive->flags & FI_MULTI_RECV) {
		braid_multi_release(matcher, receive, error);
		return;
	}
	braid_receive_enter(matcher, receive,
			    receive->state < BRAID_RECEIVE_MATCHED ? BRAID_RECEIVE_UNLISTED
								   : BRAID_RECEIVE_MATCHED);
	if (receive->flags & BRAID_IS_PART)
		receive->finish(receive, error, text);
	else if (braid_receive_bind(receive, matcher->fallback))
		braid_receive_report(receive, error, text);
	braid_pool_put(&matcher->receive_pool, receive);
}

BRAID_INLINE void complete(struct braid_receive *receive, const struct braid_message_info *info)
{
	struct braid_matcher *matcher = info->source->matcher;

	if (unlikely(receive->flags & BRAID_IS_PART)) {
		receive->info = *info;
		receive->finish(receive, 0, NULL);
	} else {
		report_success(receive, info);
	}
	braid_pool_put(&matcher->receive_pool, receive);
}

/* False if the rest of the message can no longer come. */
static bool expect_frames(struct braid_receive *receive)
{
	struct braid_peer *peer = receive->info.source;

	if (!braid_channel_has_ended(&peer->channel))
		return true;
	braid_receive_fail(peer->matcher, receive, FI_EHOSTUNREACH,
			   braid_channel_close_reason(&peer->channel));
	return false;
}

static void send_cts(struct braid_receive *receive)
{
	struct braid_peer *peer = receive->info.source;

	if (!expect_frames(receive))
		return;
	receive->has_voids = false;
	enter(receive, BRAID_RECEIVE_STREAMING);
	/* A response with no exposure needs no CTS, and is on its way already. */
	if (receive->info.flags & BRAID_IS_RESPONSE && !receive->info.arrived)
		return;
	braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_CTS,
						     .ticket = receive->info.ticket,
						     .length = braid_receive_length(receive)});
}

static void finish_pull(struct braid_transfer *pull, bool has_succeeded)
{
	struct braid_receive *receive = container_of(pull, struct braid_receive, pull);

	enter(receive, BRAID_RECEIVE_MATCHED);
	if (has_succeeded)
		complete(receive, &receive->info);
	else
		send_cts(receive);
}

static void start_rendezvous(struct braid_receive *receive, const char *exposure)
{
	struct braid_peer *peer = receive->info.source;
	struct braid_transfer *pull = &receive->pull;

	receive->offset = 0;
	if (!braid_receive_length(receive)) {
		complete(receive, &receive->info);
	} else if (!receive->info.arrived) {
		send_cts(receive);
	} else if (expect_frames(receive)) {
		pull->local = &receive->buffer;
		pull->is_write = false;
		pull->length = braid_receive_length(receive);
		pull->is_peer_busy = !braid_list_is_empty(&peer->awaiting);
		pull->finish = finish_pull;
		memcpy(&pull->exposure, exposure, receive->info.arrived);
		enter(receive, BRAID_RECEIVE_PULLING);
		braid_channel_transfer(&peer->channel, pull);
	}
}

static __attribute__((noinline)) void match_unfinished(struct braid_receive *receive,
						       const struct braid_message_info *info,
						       const char *bytes)
{
	receive->info = *info;
	enter(receive, BRAID_RECEIVE_MATCHED);
	if (info->kind == BRAID_RTS) {
		start_rendezvous(receive, bytes);
	} else if (expect_frames(receive)) {
		braid_buffer_write(&receive->buffer, 0, bytes, info->arrived);
		receive->offset = info->arrived;
		enter(receive, BRAID_RECEIVE_FILLING);
	}
}

void braid_receive_match(struct braid_receive *receive, const struct braid_message_info *info,
			 const char *bytes)
{
	BRAID_ASSERT(receive->state == BRAID_RECEIVE_UNLISTED);
	if (unlikely(info->kind != BRAID_EAGER || info->arrived != info->length)) {
		match_unfinished(receive, info, bytes);
		return;
	}
	if (likely(receive->buffer.count && info->length <= receive->buffer.segments[0].iov_len))
		braid_copy(receive->buffer.segments[0].iov_base, bytes, info->length);
	else
		braid_buffer_write(&receive->buffer, 0, bytes, info->length);
	complete(receive, info);
}

/* Returns whether the receive now has all `total` bytes. */
static bool fill(struct braid_peer *peer, struct braid_receive *receive, size_t total,
		 const char *bytes, size_t size)
{
	if (!receive || size > total - receive->offset) {
		braid_reject_frame(peer);
		return false;
	}
	braid_buffer_write(&receive->buffer, receive->offset, bytes, size);
	receive->offset += size;
	return receive->offset == total;
}

void braid_receive_take_more(struct braid_peer *peer, const char *bytes, size_t size)
{
	struct braid_receive *receive = peer->filling_receive;

	if (fill(peer, receive, receive ? receive->info.length : 0, bytes, size)) {
		enter(receive, BRAID_RECEIVE_MATCHED);
		complete(receive, &receive->info);
	}
}

/* Streams come one after another, so all frames but a first one find theirs at the front. */
static struct braid_receive *find_streaming(struct braid_peer *peer, uint64_t ticket)
{
	braid_list_each (struct braid_receive, receive, &peer->streaming, link) {
		if (receive->info.ticket == ticket) {
			braid_list_remove(&receive->link);
			braid_list_prepend(&peer->streaming, &receive->link);
			return receive;
		}
	}
	return NULL;
}

void braid_receive_take_data(struct braid_peer *peer, struct braid_prefix prefix, const char *bytes,
			     size_t size)
{
	struct braid_receive *receive = find_streaming(peer, prefix.ticket);

	if (receive)
		receive->has_voids |= prefix.kind == BRAID_VOID;
	if (!fill(peer, receive, receive ? braid_receive_length(receive) : 0, bytes, size))
		return;
	enter(receive, BRAID_RECEIVE_MATCHED);
	if (receive->has_voids) {
		braid_reply_done(&receive->info, FI_EFAULT);
		braid_receive_fail(peer->matcher, receive, FI_EREMOTEIO,
				   "the sender could not read its buffer");
	} else {
		complete(receive, &receive->info);
	}
}
