/* Keeps a bounded number of freed objects of one size, so that steady traffic never allocates. */
#ifndef BRAID_BASE_POOL_H
#define BRAID_BASE_POOL_H

#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/* Zeroed memory, for free(), whose cache lines no other object shares. */
static inline void *braid_allocate_lines(size_t size)
{
	/* Processors fetch lines in pairs. */
	const size_t unit = 2 * (size_t)BRAID_CACHE_LINE;
	void *memory = aligned_alloc(unit, braid_round_up(size, unit));

	return memory ? memset(memory, 0, size) : NULL;
}

struct braid_pool {
	void *spare;
	size_t object_size;
	size_t room; /* for more spares */
};

static inline void braid_pool_init(struct braid_pool *pool, size_t object_size, size_t keep_bytes)
{
#ifdef __SANITIZE_ADDRESS__
	keep_bytes = 0; /* Recycling would hide a use after free. */
#endif
	*pool = (struct braid_pool){.object_size = object_size, .room = keep_bytes / object_size};
}

static inline bool braid_pool_has_spare(const struct braid_pool *pool)
{
	return pool->spare;
}

static inline void *braid_pool_get(struct braid_pool *pool)
{
	void *object = pool->spare;

	if (unlikely(!object))
		return malloc(pool->object_size);
	pool->spare = *(void **)object;
	pool->room++;
	return object;
}

static inline void braid_pool_put(struct braid_pool *pool, void *object)
{
	if (unlikely(!pool->room)) {
		free(object);
		return;
	}
	*(void **)object = pool->spare;
	pool->spare = object;
	pool->room--;
}

static inline void braid_pool_destroy(struct braid_pool *pool)
{
	while (pool->spare)
		free(braid_pool_get(pool));
}

#endif
