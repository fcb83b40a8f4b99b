/* What the application does with receives: post, peek, claim, discard and cancel. */
#include "ops/receive.h"

static struct braid_receive *new_receive(struct braid_engine *engine,
					 const struct braid_operation *operation)
{
	struct braid_receive *receive = braid_pool_get(&engine->receive_pool);

	if (!receive)
		return NULL;
	if (!braid_completions_promise(engine->bound.received)) {
		braid_pool_put(&engine->receive_pool, receive);
		return NULL;
	}
	braid_list_init(&receive->link);
	braid_receive_describe(receive, operation);
	if (operation->flags & FI_DISCARD)
		braid_buffer_init(&receive->buffer, NULL, 0);
	return receive;
}

struct braid_receive *braid_receive_part(struct braid_peer *peer, void *whole,
					 const struct braid_buffer *buffer,
					 void (*finish)(struct braid_receive *, int, const char *))
{
	struct braid_receive *receive = braid_pool_get(&braid_engine_of(peer)->receive_pool);

	if (!receive) {
		braid_give_up_for_memory(peer);
		return NULL;
	}
	braid_list_init(&receive->link);
	receive->tag = 0;
	receive->flags = BRAID_IS_PART;
	receive->context = whole;
	receive->buffer = *buffer;
	receive->finish = finish;
	return receive;
}

static void free_taken(struct braid_message *message)
{
	struct braid_peer *peer = message->label.source;

	braid_message_free(message);
	/* The sender may be waiting for our reply, and the application may not poll for a while. */
	if (!braid_list_is_empty(&peer->replies))
		braid_pump(peer);
}

static void take_message(struct braid_receive *receive, struct braid_message *message)
{
	braid_receive_match(receive, &message->label, message->bytes);
	free_taken(message);
}

static ssize_t take_claimed(struct braid_engine *engine, const struct braid_operation *operation)
{
	struct braid_message *message =
		braid_map_get(&engine->claims, (uintptr_t)operation->context);
	struct braid_receive *receive = message ? new_receive(engine, operation) : NULL;

	if (!receive)
		return message ? -FI_ENOMEM : -FI_EINVAL;
	braid_map_remove(&engine->claims, (uintptr_t)operation->context);
	take_message(receive, message);
	return 0;
}

static int claim(struct braid_engine *engine, struct braid_message *message, const void *context)
{
	if (!context || braid_map_get(&engine->claims, (uintptr_t)context))
		return -FI_EINVAL;
	if (braid_map_put(&engine->claims, (uintptr_t)context, message))
		return -FI_ENOMEM;
	braid_message_unlist(message);
	return 0;
}

static ssize_t peek(struct braid_engine *engine, struct braid_peer *source,
		    const struct braid_operation *operation)
{
	/* A caller may loop on peeks alone. */
	braid_engine_poll(engine);
	source = braid_peer_follow(source);

	struct braid_operation bare = *operation;
	int error = 0;

	bare.count = 0;
	struct braid_receive *receive = new_receive(engine, &bare);
	if (!receive)
		return -FI_ENOMEM;

	struct braid_message *message = braid_message_find(engine, source, receive);
	if (!message && source && source->channel.state == BRAID_CHANNEL_FAILED) {
		braid_receive_fail(engine, receive, FI_EHOSTUNREACH,
				   braid_channel_epitaph(&source->channel));
	} else if (!message) {
		braid_receive_fail(engine, receive, FI_ENOMSG, NULL);
		if (source)
			source->was_peeked_at = true;
	} else if (operation->flags & FI_DISCARD) {
		take_message(receive, message);
	} else if (operation->flags & FI_CLAIM &&
		   (error = claim(engine, message, operation->context))) {
		braid_receive_fail(engine, receive, BRAID_DISCARDED, NULL);
	} else {
		braid_completions_push(engine->bound.received,
				       braid_receive_entry(operation->context, &message->label,
							   message->label.length))
			->source = message->label.source->name;
		braid_pool_put(&engine->receive_pool, receive);
	}
	return error;
}

static __attribute__((noinline)) ssize_t probe(struct braid_engine *engine,
					       struct braid_peer *source,
					       const struct braid_operation *operation)
{
	if (operation->flags & FI_PEEK)
		return peek(engine, source, operation);
	return operation->flags & FI_CLAIM ? take_claimed(engine, operation) : -FI_EBADFLAGS;
}

/* Lists it in the order of posting, which puts it last unless it comes from a merged peer. */
BRAID_INLINE void list(struct braid_engine *engine, struct braid_peer *source,
		       struct braid_receive *receive)
{
	struct braid_queues *queues = source ? source->queues : engine->queues;
	struct braid_list *posted = &queues[(receive->flags & FI_TAGGED) != 0].posted,
			  *next = posted;

	if (unlikely(source && source->channel.state == BRAID_CHANNEL_FAILED)) {
		braid_receive_fail(engine, receive, FI_EHOSTUNREACH,
				   braid_channel_epitaph(&source->channel));
		return;
	}
	while (unlikely(receive->order + 1 != engine->posting_count) && next->previous != posted &&
	       braid_list_entry(next->previous, struct braid_receive, link)->order > receive->order)
		next = next->previous;
	braid_list_append(next, &receive->link);
}

static void post_multi(struct braid_engine *engine, struct braid_peer *source,
		       struct braid_receive *whole)
{
	struct braid_message *message;

	/* Holding a part of our own keeps the receive alive while the loop needs it. */
	whole->part_count++;
	while (whole->buffer.count && (message = braid_message_find(engine, source, whole)) &&
	       braid_multi_match(whole, &message->label, message->bytes))
		free_taken(message);
	whole->part_count--;
	if (whole->buffer.count)
		list(engine, source, whole);
	else
		braid_multi_release(engine, whole, 0);
}

BRAID_INLINE void post(struct braid_engine *engine, struct braid_peer *source,
		       struct braid_receive *receive)
{
	struct braid_message *message;

	if (unlikely(receive->flags & FI_MULTI_RECV))
		post_multi(engine, source, receive);
	else if ((message = braid_message_find(engine, source, receive)))
		take_message(receive, message);
	else
		list(engine, source, receive);
}

void braid_receive_post(struct braid_engine *engine, struct braid_peer *source,
			struct braid_receive *receive)
{
	post(engine, source, receive);
}

ssize_t braid_receive_slowly(struct braid_engine *engine, struct braid_peer *source,
			     const struct braid_operation *operation)
{
	if (unlikely(operation->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)))
		return probe(engine, source, operation);

	struct braid_receive *receive = new_receive(engine, operation);
	if (unlikely(!receive))
		return -FI_ENOMEM;
	if (unlikely(operation->flags & FI_MULTI_RECV))
		receive->offset = receive->part_count = receive->error = 0;
	receive->order = engine->posting_count++;
	post(engine, source, receive);
	return 0;
}

struct braid_receive *braid_find_posted(struct braid_queues queues[2], const void *const *context)
{
	struct braid_list *lists[] = {&queues[0].posted, &queues[1].indexed, &queues[1].posted};

	for (unsigned i = 0; i < BRAID_COUNT(lists); i++)
		braid_list_each (struct braid_receive, receive, lists[i], link)
			if (!context || receive->context == *context)
				return receive;
	return NULL;
}

void braid_cancel(struct braid_engine *engine, const void *context)
{
	struct braid_receive *receive = braid_find_posted(engine->queues, &context);

	braid_each_peer (peer, engine)
		if (!receive)
			receive = braid_find_posted(peer->queues, &context);
	if (receive)
		braid_receive_fail(engine, receive, FI_ECANCELED, NULL);
}
