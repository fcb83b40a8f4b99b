/* Posting a receive, with the common case inlined into the caller. */
#ifndef BRAID_OPS_RECEIVE_H
#define BRAID_OPS_RECEIVE_H

#include "ops/state.h"

ssize_t braid_receive_slowly(struct braid_engine *engine, struct braid_peer *source,
			     const struct braid_operation *operation);

BRAID_INLINE void braid_receive_describe(struct braid_receive *receive,
					 const struct braid_operation *operation)
{
	receive->tag = operation->tag;
	receive->ignore = operation->ignore;
	receive->flags = operation->flags;
	receive->context = operation->context;
	receive->label.source = NULL;
	braid_buffer_init(&receive->buffer, operation->segments, operation->count);
	receive->buffer.descriptor = operation->descriptor;
}

/*
 * Lists a plain receive that no message awaits. False if it needs braid_receive_slowly, which takes
 * FI_PEEK, FI_CLAIM, FI_DISCARD and FI_MULTI_RECV too. `source` is NULL for any.
 */
BRAID_INLINE bool braid_receive_quickly(struct braid_engine *engine, struct braid_peer *source,
					const struct braid_operation *operation)
{
	struct braid_queues *queues =
		&(source ? source->queues : engine->queues)[(operation->flags & FI_TAGGED) != 0];
	struct braid_completions *received = engine->bound.received;

	if (unlikely(operation->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_MULTI_RECV) ||
		     !braid_list_is_empty(&queues->unexpected) || !engine->receive_pool.spare ||
		     received->promised == received->capacity ||
		     (source && source->channel.state == BRAID_CHANNEL_FAILED)))
		return false;

	struct braid_receive *receive = braid_pool_get(&engine->receive_pool);
	received->promised++;
	braid_receive_describe(receive, operation);
	receive->order = engine->posting_count++;
	braid_list_append(&queues->posted, &receive->link);
	return true;
}

#endif
