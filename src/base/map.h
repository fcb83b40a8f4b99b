/* A hash table from 64-bit keys to pointers that are not NULL. All zeroes is an empty table. */
#ifndef BRAID_BASE_MAP_H
#define BRAID_BASE_MAP_H

#include "base/common.h"

struct braid_map_slot {
	uint64_t key;
	void *value;
};

struct braid_map {
	struct braid_map_slot *slots;
	uint32_t capacity; /* a power of two; about a third or more is free */
	uint32_t count;
};

static inline size_t braid_map_home(const struct braid_map *map, uint64_t key)
{
	return (key * 0x9e3779b97f4a7c15ULL) >> 32 & (map->capacity - 1);
}

/* The key's slot, or the free one where it would go. */
static inline struct braid_map_slot *braid_map_probe(const struct braid_map *map, uint64_t key)
{
	size_t at = braid_map_home(map, key);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->slots[at];
}

static inline void *braid_map_get(const struct braid_map *map, uint64_t key)
{
	return likely(map->slots) ? braid_map_probe(map, key)->value : NULL;
}

/* The key must be absent. */
BRAID_EXPORT int braid_map_put(struct braid_map *map, uint64_t key, void *value);
BRAID_EXPORT void braid_map_remove(struct braid_map *map, uint64_t key);
BRAID_EXPORT void braid_map_destroy(struct braid_map *map);

#endif
