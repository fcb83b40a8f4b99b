#include "ops/completions.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 256

bool braid_completions_grow(struct braid_completions *queue)
{
	size_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
	struct braid_completion *ring = malloc(capacity * sizeof(*ring));

	if (!ring)
		return false;
	for (size_t i = 0; i < queue->count; i++)
		ring[i] = queue->ring[(queue->first + i) & (queue->capacity - 1)];
	free(queue->ring);
	queue->ring = ring;
	queue->capacity = capacity;
	queue->first = 0;
	return true;
}

struct braid_completion *braid_completions_fail(struct braid_completions *queue,
						struct fi_cq_tagged_entry entry, int error,
						const char *text)
{
	struct braid_completion *completion = braid_completions_push(queue, entry);

	completion->error = error;
	completion->overflow = 0;
	completion->text = text ? strdup(text) : NULL;
	return completion;
}

void braid_completions_destroy(struct braid_completions *queue)
{
	for (struct braid_completion *completion; (completion = braid_completions_first(queue));) {
		if (completion->error)
			free(completion->text);
		braid_completions_pop(queue, 1);
	}
	free(queue->ring);
	braid_waiter_destroy(&queue->waiter);
}
