/* The simulator's one container: a ring of pointers whose capacity is a power of two. */
#include "tests/sim/core/queue.h"

#include <stdlib.h>

void *sim_allocate(size_t size)
{
	void *memory = calloc(1, size ? size : 1);

	if (!memory)
		abort();
	return memory;
}

static void **slot(const struct sim_queue *queue, size_t index)
{
	return &queue->items[(queue->first + index) & (queue->capacity - 1)];
}

void sim_queue_push(struct sim_queue *queue, void *item)
{
	if (queue->count == queue->capacity) {
		size_t capacity = queue->capacity ? 2 * queue->capacity : 8;
		void **items = sim_allocate(capacity * sizeof(void *));

		for (size_t i = 0; i < queue->count; i++)
			items[i] = *slot(queue, i);
		free(queue->items);
		*queue = (struct sim_queue){items, 0, queue->count, capacity};
	}
	*slot(queue, queue->count++) = item;
}

void *sim_queue_take(struct sim_queue *queue, size_t index)
{
	if (index >= queue->count)
		return NULL;

	void *item = *slot(queue, index);
	for (size_t i = index; i > 0; i--)
		*slot(queue, i) = *slot(queue, i - 1);
	/* A pointer left behind would hide a leak from LeakSanitizer. */
	*slot(queue, 0) = NULL;
	queue->first++;
	queue->count--;
	return item;
}

void sim_queue_remove(struct sim_queue *queue, const void *item)
{
	for (size_t i = 0; i < queue->count; i++) {
		if (*slot(queue, i) == item) {
			sim_queue_take(queue, i);
			return;
		}
	}
}

void sim_queue_clear(struct sim_queue *queue)
{
	free(queue->items);
	*queue = (struct sim_queue){0};
}

void sim_queue_free(struct sim_queue *queue)
{
	while (queue->count)
		free(sim_queue_take(queue, 0));
	sim_queue_clear(queue);
}
