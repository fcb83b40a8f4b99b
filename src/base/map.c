#include "base/map.h"

#include <stdlib.h>

static int grow(struct braid_map *map)
{
	struct braid_map larger = {.capacity = braid_max(16, 2 * map->capacity),
				   .count = map->count};

	if (larger.capacity > map->capacity)
		larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
	if (!larger.slots)
		return -ENOMEM;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*braid_map_probe(&larger, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = larger;
	return 0;
}

int braid_map_put(struct braid_map *map, uint64_t key, void *value)
{
	if (3 * (uint64_t)map->count >= 2 * (uint64_t)map->capacity && grow(map))
		return -ENOMEM;
	*braid_map_probe(map, key) = (struct braid_map_slot){key, value};
	map->count++;
	return 0;
}

void braid_map_remove(struct braid_map *map, uint64_t key)
{
	if (!braid_map_get(map, key))
		return;

	size_t mask = map->capacity - 1;
	size_t hole = braid_map_probe(map, key) - map->slots;

	/* Pull back each later entry that a probe would otherwise no longer reach. */
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = braid_map_home(map, map->slots[at].key);

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
}

void braid_map_destroy(struct braid_map *map)
{
	free(map->slots);
	*map = (struct braid_map){0};
}
