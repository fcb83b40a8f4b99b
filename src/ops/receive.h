/* Posting a receive, with the common case inlined into the caller. */
#ifndef BRAID_OPS_RECEIVE_H
#define BRAID_OPS_RECEIVE_H

#include "ops/state.h"

ssize_t braid_receive_slowly(const struct braid_receiver *receiver, struct braid_peer *source,
			     const struct braid_operation *operation);

BRAID_INLINE void braid_receive_describe(struct braid_receive *receive,
					 const struct braid_operation *operation)
{
	receive->tag = operation->tag;
	receive->ignore = operation->ignore;
	receive->flags = operation->flags;
	receive->context = operation->context;
	receive->info.source = NULL;
	braid_buffer_init(&receive->buffer, operation->segments, operation->count);
	receive->buffer.descriptor = operation->descriptor;
}

/*
 * Lists a plain receive that no message awaits. False if it needs braid_receive_slowly, which takes
 * FI_PEEK, FI_CLAIM, FI_DISCARD and FI_MULTI_RECV too. `source` is NULL for any.
 */
BRAID_INLINE bool braid_receive_quickly(const struct braid_receiver *receiver,
					struct braid_peer *source,
					const struct braid_operation *operation)
{
	struct braid_matcher *matcher = receiver->matcher;
	const struct braid_bindings *bound = receiver->bound;
	struct braid_queues *queues =
		&(source ? source->queues : matcher->queues)[(operation->flags & FI_TAGGED) != 0];

	if (unlikely(operation->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_MULTI_RECV) ||
		     operation->count > 1 || !braid_list_is_empty(&queues->unexpected) ||
		     !matcher->receive_pool.spare || !bound ||
		     bound->received->promised == bound->received->capacity ||
		     (source && braid_channel_has_failed(&source->channel))))
		return false;

	struct braid_receive *receive = braid_pool_get(&matcher->receive_pool);
	bound->received->promised++;
	braid_receive_describe(receive, operation);
	receive->bound = bound;
	receive->order = matcher->posting_count++;
	braid_list_append(&queues->posted, &receive->link);
	return true;
}

#endif
