/* An intrusive hash table whose nodes may share a hash, and then keep their order. */
#ifndef BRAID_BASE_TABLE_H
#define BRAID_BASE_TABLE_H

#include "base/list.h"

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

typedef uint64_t braid_hash_fn(const struct braid_table *table, const struct braid_list *node);

/* Fails only on an empty table, if memory is short. */
bool braid_table_add(struct braid_table *table, struct braid_list *node, braid_hash_fn *hash_of);
void braid_table_remove(struct braid_table *table, struct braid_list *node);
/* Forgets its nodes, and leaves them as they are. */
void braid_table_clear(struct braid_table *table);

#endif
