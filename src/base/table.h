/* An intrusive hash table whose nodes may share a hash, and then keep their order. */
#ifndef BRAID_BASE_TABLE_H
#define BRAID_BASE_TABLE_H

#include "base/list.h"

struct braid_table_node {
	struct braid_list link;
	uint64_t hash;
};

/* All zeroes is an empty table, and one that is emptied holds no memory. */
struct braid_table {
	struct braid_list *buckets;
	size_t capacity, count;
};

static inline uint64_t braid_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* The nodes with this hash, among others. The table must not be empty. */
static inline struct braid_list *braid_table_bucket(const struct braid_table *table, uint64_t hash)
{
	return &table->buckets[braid_mix(0, hash) & (table->capacity - 1)];
}

/* Fails only on an empty table, if memory is short. */
bool braid_table_add(struct braid_table *table, struct braid_table_node *node, uint64_t hash);
void braid_table_remove(struct braid_table *table, struct braid_table_node *node);
/* Forgets its nodes, and leaves them as they are. */
void braid_table_clear(struct braid_table *table);

#endif
