/* What the application does with receives: post, peek, claim, discard and cancel. */
#include "ops/state.h"

BRAID_INLINE struct braid_receive *new_receive(struct braid_engine *engine,
					       const struct braid_operation *operation)
{
	struct braid_receive *receive = braid_pool_get(&engine->receive_pool);

	if (unlikely(!receive))
		return NULL;
	if (unlikely(!braid_completions_promise(engine->received))) {
		braid_pool_put(&engine->receive_pool, receive);
		return NULL;
	}
	braid_list_init(&receive->link);
	receive->tag = operation->tag;
	receive->ignore = operation->ignore;
	receive->flags = operation->flags;
	receive->context = operation->context;
	receive->label.source = NULL;
	braid_buffer_init(&receive->buffer, operation->segments,
			  operation->flags & FI_DISCARD ? 0 : operation->count);
	return receive;
}

static void take_message(struct braid_receive *receive, struct braid_message *message)
{
	struct braid_peer *peer = message->label.source;

	braid_receive_match(receive, &message->label, message->bytes);
	braid_message_free(message);
	/* The sender may be waiting for our reply, and the application may not poll for a while. */
	if (!braid_list_is_empty(&peer->replies))
		braid_pump(peer);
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

	struct braid_message *message = braid_message_find(engine, source, operation);
	struct braid_operation bare = *operation;
	int error = 0;

	bare.count = 0;
	struct braid_receive *receive = new_receive(engine, &bare);
	if (!receive)
		return -FI_ENOMEM;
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
		braid_receive_discard(engine, receive);
	} else {
		braid_completions_push(engine->received,
				       braid_receive_entry(operation->context, &message->label,
							   message->label.length));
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

ssize_t braid_receive(struct braid_engine *engine, struct braid_peer *source,
		      const struct braid_operation *operation)
{
	if (unlikely(operation->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)))
		return probe(engine, source, operation);

	struct braid_receive *receive = new_receive(engine, operation);
	if (unlikely(!receive))
		return -FI_ENOMEM;

	struct braid_message *message = braid_message_find(engine, source, operation);
	struct braid_queues *queues = source ? source->queues : engine->queues;
	if (message) {
		take_message(receive, message);
	} else if (unlikely(source && source->channel.state == BRAID_CHANNEL_FAILED)) {
		braid_receive_fail(engine, receive, FI_EHOSTUNREACH,
				   braid_channel_epitaph(&source->channel));
	} else {
		receive->order = engine->posting_count++;
		braid_list_append(&queues[(operation->flags & FI_TAGGED) != 0].posted,
				  &receive->link);
	}
	return 0;
}

static struct braid_receive *find_posted(struct braid_queues queues[2], const void *context)
{
	for (unsigned set = 0; set < 2; set++)
		braid_list_each (struct braid_receive, receive, &queues[set].posted, link)
			if (receive->context == context)
				return receive;
	return NULL;
}

void braid_cancel(struct braid_engine *engine, const void *context)
{
	struct braid_receive *receive = find_posted(engine->queues, context);

	braid_each_peer (peer, engine)
		if (!receive)
			receive = find_posted(peer->queues, context);
	if (receive)
		braid_receive_fail(engine, receive, FI_ECANCELED, NULL);
}
