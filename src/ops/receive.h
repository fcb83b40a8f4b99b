/* Posting a receive, with the common case inlined into the caller. */
#ifndef BRAID_OPS_RECEIVE_H
#define BRAID_OPS_RECEIVE_H

#include "ops/state.h"

ssize_t braid_receive_slowly(const struct braid_receiver *receiver, struct braid_peer *source,
			     const struct braid_operation *operation);

BRAID_INLINE void braid_receive_describe(struct braid_receive *receive,
					 const struct braid_operation *operation)
{
	receive->posting.tag = operation->tag;
	receive->posting.ignore = operation->ignore;
	receive->posting.context = operation->context;
	receive->state = BRAID_RECEIVE_UNLISTED;
	receive->flags = operation->flags;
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
	struct braid_queues *queues = braid_queues_of(matcher, source);
	bool is_tagged = operation->flags & FI_TAGGED;

	if (unlikely(braid_skips_fast_paths ||
		     operation->flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_MULTI_RECV) ||
		     operation->count > 1 || !braid_queues_take_quickly(queues, is_tagged) ||
		     !matcher->receive_pool.spare || !bound ||
		     bound->received->promised == bound->received->capacity))
		return false;

	struct braid_receive *receive = braid_pool_get(&matcher->receive_pool);
	bound->received->promised++;
	braid_receive_describe(receive, operation);
	receive->bound = bound;
	braid_receive_enter(matcher, receive, BRAID_RECEIVE_POSTED);
	braid_match_add_quickly(&matcher->match, queues, is_tagged, &receive->posting);
	return true;
}

#endif
