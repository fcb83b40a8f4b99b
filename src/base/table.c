#include "base/table.h"

#include <stdlib.h>

/* 4 MiB of buckets. A flood must not make the table grow with it. */
#define CAPACITY_MAX (256 * BRAID_KIB)

static void grow(struct braid_table *table, braid_hash_fn *hash_of)
{
	struct braid_table larger = {.capacity = braid_max(256, 4 * table->capacity),
				     .count = table->count};

	larger.buckets = malloc(larger.capacity * sizeof(*larger.buckets));
	if (!larger.buckets)
		return;
	for (size_t i = 0; i < larger.capacity; i++)
		braid_list_init(&larger.buckets[i]);
	for (size_t i = 0; i < table->capacity; i++) {
		while (!braid_list_is_empty(&table->buckets[i])) {
			struct braid_list *node = braid_list_shift(&table->buckets[i]);

			braid_list_append(braid_table_bucket(&larger, hash_of(table, node)), node);
		}
	}
	free(table->buckets);
	*table = larger;
}

bool braid_table_add(struct braid_table *table, struct braid_list *node, braid_hash_fn *hash_of)
{
	if (table->count == table->capacity && table->capacity < CAPACITY_MAX)
		grow(table, hash_of);
	if (!table->buckets)
		return false;
	braid_list_append(braid_table_bucket(table, hash_of(table, node)), node);
	table->count++;
	return true;
}

void braid_table_remove(struct braid_table *table, struct braid_list *node)
{
	braid_list_remove(node);
	if (!--table->count)
		braid_table_clear(table);
}

void braid_table_clear(struct braid_table *table)
{
	free(table->buckets);
	*table = (struct braid_table){0};
}
