#include "base/table.h"

#include <stdlib.h>

static void grow(struct braid_table *table)
{
	struct braid_table larger = {.capacity = braid_max(256, 4 * table->capacity),
				     .count = table->count};
	struct braid_table_node *node;

	larger.buckets = malloc(larger.capacity * sizeof(*larger.buckets));
	if (!larger.buckets)
		return;
	for (size_t i = 0; i < larger.capacity; i++)
		braid_list_init(&larger.buckets[i]);
	for (size_t i = 0; i < table->capacity; i++)
		while ((node = braid_list_pop(&table->buckets[i], struct braid_table_node, link)))
			braid_list_append(braid_table_bucket(&larger, node->hash), &node->link);
	free(table->buckets);
	*table = larger;
}

bool braid_table_add(struct braid_table *table, struct braid_table_node *node, uint64_t hash)
{
	if (table->count == table->capacity)
		grow(table);
	if (!table->buckets)
		return false;
	node->hash = hash;
	braid_list_append(braid_table_bucket(table, hash), &node->link);
	table->count++;
	return true;
}

void braid_table_remove(struct braid_table *table, struct braid_table_node *node)
{
	braid_list_remove(&node->link);
	if (!--table->count)
		braid_table_clear(table);
}

void braid_table_clear(struct braid_table *table)
{
	free(table->buckets);
	*table = (struct braid_table){0};
}
