/*
 * A queue of completions. Space is promised when an operation is accepted, so that finishing one
 * never fails and the queue never overruns.
 */
#ifndef BRAID_OPS_COMPLETIONS_H
#define BRAID_OPS_COMPLETIONS_H

#include <rdma/fi_eq.h>

#include "base/waiter.h"

struct braid_completion {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	int error; /* positive, or 0; the rest is valid only with an error */
	size_t overflow;
	char *text; /* owned; may be NULL */
};

struct braid_completions {
	struct braid_completion *ring;
	size_t capacity; /* a power of two */
	size_t first, count;
	size_t promised; /* those queued too */
	struct braid_waiter waiter;
};

/* By fields: a whole-structure copy would reload them wider than they were stored, and stall. */
BRAID_INLINE void braid_copy_entry(struct fi_cq_tagged_entry *to,
				   const struct fi_cq_tagged_entry *from)
{
	to->op_context = from->op_context;
	to->flags = from->flags;
	to->len = from->len;
	to->buf = from->buf;
	to->data = from->data;
	to->tag = from->tag;
}

bool braid_completions_grow(struct braid_completions *queue);
void braid_completions_destroy(struct braid_completions *queue);

/* If this succeeds, so does the next promise. */
BRAID_INLINE bool braid_completions_make_room(struct braid_completions *queue)
{
	return likely(queue->promised != queue->capacity) || braid_completions_grow(queue);
}

BRAID_INLINE bool braid_completions_promise(struct braid_completions *queue)
{
	if (!braid_completions_make_room(queue))
		return false;
	queue->promised++;
	return true;
}

/* Each promise ends in a push, a failure or this. */
BRAID_INLINE void braid_completions_release(struct braid_completions *queue)
{
	BRAID_ASSERT(queue->promised > queue->count);
	queue->promised--;
}

BRAID_INLINE struct braid_completion *braid_completions_push(struct braid_completions *queue,
							     struct fi_cq_tagged_entry entry)
{
	BRAID_ASSERT(queue->count < queue->promised && queue->promised <= queue->capacity);

	struct braid_completion *completion =
		&queue->ring[(queue->first + queue->count++) & (queue->capacity - 1)];

	braid_copy_entry(&completion->entry, &entry);
	completion->source = FI_ADDR_NOTAVAIL;
	completion->error = 0;
	braid_waiter_note_change(&queue->waiter);
	return completion;
}

struct braid_completion *braid_completions_fail(struct braid_completions *queue,
						struct fi_cq_tagged_entry entry, int error,
						const char *text);

BRAID_INLINE struct braid_completion *braid_completions_first(struct braid_completions *queue)
{
	return queue->count ? &queue->ring[queue->first] : NULL;
}

/* How many, from the first, lie before the ring wraps. */
BRAID_INLINE size_t braid_completions_in_a_row(const struct braid_completions *queue)
{
	return braid_min(queue->count, queue->capacity - queue->first);
}

BRAID_INLINE void braid_completions_pop(struct braid_completions *queue, size_t count)
{
	queue->count -= count;
	queue->promised -= count;
	/* Starting again at the front keeps a shallow queue in a few cache lines. */
	queue->first = queue->count ? (queue->first + count) & (queue->capacity - 1) : 0;
}

#endif
