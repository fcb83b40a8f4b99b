/* A growable sequence of pointers, cheap to take from at the front. All zeroes is empty. */
#ifndef BRAID_SIM_QUEUE_H
#define BRAID_SIM_QUEUE_H

#include <stdbool.h>
#include <stddef.h>

#define SIM_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define SIM_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct sim_queue {
	void **items;
	size_t first, count, capacity;
};

/* Zeroed memory; never NULL. */
void *sim_allocate(size_t size) __attribute__((returns_nonnull));

/* NULL past the end. */
static inline void *sim_queue_at(const struct sim_queue *queue, size_t index)
{
	if (index >= queue->count)
		return NULL;
	return queue->items[(queue->first + index) & (queue->capacity - 1)];
}

void sim_queue_push(struct sim_queue *queue, void *item);
/* Removes an item and keeps the order of the rest. NULL past the end. */
void *sim_queue_take(struct sim_queue *queue, size_t index);
void sim_queue_remove(struct sim_queue *queue, const void *item);
/* Forgets the items without freeing them. */
void sim_queue_clear(struct sim_queue *queue);
/* Frees every item, and the queue's own storage. */
void sim_queue_free(struct sim_queue *queue);

#endif
