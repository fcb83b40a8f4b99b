/* What the application does with receives: post, peek, claim, discard and cancel. */
#include "ops/receive.h"

static struct braid_receive *new_receive(const struct braid_receiver *receiver,
					 const struct braid_operation *operation)
{
	struct braid_receive *receive = braid_pool_get(&receiver->matcher->receive_pool);

	if (!receive)
		return NULL;
	if (receiver->bound && !braid_completions_promise(receiver->bound->received)) {
		braid_pool_put(&receiver->matcher->receive_pool, receive);
		return NULL;
	}
	braid_posting_init(&receive->posting);
	receive->bound = receiver->bound;
	braid_receive_describe(receive, operation);
	if (operation->flags & FI_DISCARD)
		braid_buffer_init(&receive->buffer, NULL, 0);
	return receive;
}

struct braid_receive *braid_receive_part(struct braid_peer *peer, void *whole,
					 const struct braid_buffer *buffer,
					 void (*finish)(struct braid_receive *, int, const char *))
{
	struct braid_receive *receive = braid_pool_get(&peer->matcher->receive_pool);

	if (!receive) {
		braid_give_up_for_memory(peer);
		return NULL;
	}
	braid_posting_init(&receive->posting);
	receive->bound = peer->bound;
	receive->state = BRAID_RECEIVE_UNLISTED;
	receive->posting.tag = 0;
	receive->flags = BRAID_IS_PART;
	receive->posting.context = whole;
	receive->buffer = *buffer;
	receive->finish = finish;
	return receive;
}

static void free_taken(struct braid_message *message)
{
	struct braid_peer *peer = message->info.source;

	braid_message_free(message);
	/* The sender may be waiting for our reply, and the application may not poll for a while. */
	if (!braid_list_is_empty(&peer->replies))
		braid_pump(peer);
}

static void take_message(struct braid_receive *receive, struct braid_message *message)
{
	braid_receive_match(receive, &message->info, message->bytes);
	free_taken(message);
}

/* For a shared receive that has found a message. If this fails, the receive is gone. */
static int bind_to_source(struct braid_receive *receive, const struct braid_message *message)
{
	const struct braid_peer *source = message->info.source;

	if (likely(braid_receive_bind(receive, source->bound)))
		return 0;
	braid_pool_put(&source->matcher->receive_pool, receive);
	return -FI_ENOMEM;
}

static ssize_t take_claimed(const struct braid_receiver *receiver,
			    const struct braid_operation *operation)
{
	struct braid_message *message =
		braid_match_claimed(&receiver->matcher->match, operation->context);
	struct braid_receive *receive = message ? new_receive(receiver, operation) : NULL;

	if (!receive || bind_to_source(receive, message))
		return message ? -FI_ENOMEM : -FI_EINVAL;
	take_message(receive, message);
	return 0;
}

BRAID_INLINE struct braid_message *find_message(struct braid_matcher *matcher,
						struct braid_peer *source,
						const struct braid_receive *receive)
{
	return braid_match_find_message(&matcher->match, braid_queues_of(matcher, source),
					receive->flags & FI_TAGGED, &receive->posting);
}

static ssize_t peek(const struct braid_receiver *receiver, struct braid_peer *source,
		    const struct braid_operation *operation)
{
	struct braid_matcher *matcher = receiver->matcher;
	struct braid_operation bare = *operation;
	int error = 0;

	if (!receiver->bound && !matcher->fallback)
		return -FI_ENOCQ;
	bare.count = 0;

	struct braid_receive *receive = new_receive(receiver, &bare);
	if (!receive)
		return -FI_ENOMEM;

	struct braid_message *message = find_message(matcher, source, receive);
	if (message && bind_to_source(receive, message))
		return -FI_ENOMEM;
	if (!message && source && braid_channel_has_failed(&source->channel)) {
		braid_receive_fail(matcher, receive, FI_EHOSTUNREACH,
				   braid_channel_close_reason(&source->channel));
	} else if (!message) {
		braid_receive_fail(matcher, receive, FI_ENOMSG, NULL);
		if (source)
			source->was_peeked_at = true;
	} else if (operation->flags & FI_DISCARD) {
		take_message(receive, message);
	} else if (operation->flags & FI_CLAIM &&
		   (error = braid_match_claim(&matcher->match, &message->info.source->queues,
					      message, operation->context))) {
		braid_receive_fail(matcher, receive, BRAID_DISCARDED, NULL);
	} else {
		braid_completions_push(receive->bound->received,
				       braid_receive_entry(operation->context, &message->info,
							   message->info.length))
			->source = message->info.source->name;
		braid_pool_put(&matcher->receive_pool, receive);
	}
	return error;
}

static __attribute__((noinline)) ssize_t peek_or_claim(const struct braid_receiver *receiver,
						       struct braid_peer *source,
						       const struct braid_operation *operation)
{
	if (operation->flags & FI_PEEK)
		return peek(receiver, source, operation);
	return operation->flags & FI_CLAIM ? take_claimed(receiver, operation) : -FI_EBADFLAGS;
}

BRAID_INLINE void list(struct braid_matcher *matcher, struct braid_peer *source,
		       struct braid_receive *receive)
{
	if (unlikely(source && braid_channel_has_failed(&source->channel))) {
		braid_receive_fail(matcher, receive, FI_EHOSTUNREACH,
				   braid_channel_close_reason(&source->channel));
		return;
	}
	braid_receive_enter(matcher, receive, BRAID_RECEIVE_POSTED);
	braid_match_add(&matcher->match, braid_queues_of(matcher, source),
			receive->flags & FI_TAGGED, &receive->posting);
}

static void post_multi(struct braid_matcher *matcher, struct braid_peer *source,
		       struct braid_receive *whole)
{
	struct braid_message *message;

	/* Counting one more part keeps the receive alive while the loop needs it. */
	whole->part_count++;
	while (whole->buffer.count && (message = find_message(matcher, source, whole)) &&
	       braid_multi_match(whole, &message->info, message->bytes))
		free_taken(message);
	whole->part_count--;
	if (whole->buffer.count)
		list(matcher, source, whole);
	else
		braid_multi_release(matcher, whole, 0);
}

BRAID_INLINE int post(struct braid_matcher *matcher, struct braid_peer *source,
		      struct braid_receive *receive)
{
	struct braid_message *message;

	if (unlikely(receive->flags & FI_MULTI_RECV))
		post_multi(matcher, source, receive);
	else if (!(message = find_message(matcher, source, receive)))
		list(matcher, source, receive);
	else if (bind_to_source(receive, message))
		return -FI_ENOMEM;
	else
		take_message(receive, message);
	return 0;
}

int braid_receive_post(struct braid_matcher *matcher, struct braid_peer *source,
		       struct braid_receive *receive)
{
	return post(matcher, source, receive);
}

static bool has_too_long_segments(const struct braid_operation *operation)
{
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, operation->segments, operation->count);
	return buffer.length == SIZE_MAX;
}

ssize_t braid_receive_slowly(const struct braid_receiver *receiver, struct braid_peer *source,
			     const struct braid_operation *operation)
{
	if (unlikely(operation->count > 1) && has_too_long_segments(operation))
		return -FI_EMSGSIZE;
	if (unlikely(operation->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)))
		return peek_or_claim(receiver, source, operation);

	struct braid_receive *receive = new_receive(receiver, operation);
	if (unlikely(!receive))
		return -FI_ENOMEM;
	if (unlikely(operation->flags & FI_MULTI_RECV)) {
		receive->offset = receive->part_count = receive->error = 0;
		receive->least_left = braid_max(receiver->multi_receive_min, 1);
	}
	braid_match_number(&receiver->matcher->match, &receive->posting);
	return post(receiver->matcher, source, receive);
}

struct braid_receive *braid_first_posted(const struct braid_queues *queues)
{
	struct braid_posting *untagged = braid_queues_first_posting(queues, false);

	return braid_receive_of(untagged ? untagged : braid_queues_first_posting(queues, true));
}

void braid_cancel(struct braid_matcher *matcher, const void *context)
{
	struct braid_posting *posting = braid_match_find_context(&matcher->match, context);

	if (posting)
		braid_receive_fail(matcher, braid_receive_of(posting), FI_ECANCELED, NULL);
}
