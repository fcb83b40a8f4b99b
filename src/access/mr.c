#include "access/mr.h"

void braid_mr_table_init(struct braid_mr_table *table)
{
	*table = (struct braid_mr_table){0};
	pthread_mutex_init(&table->mutex, NULL);
}

void braid_mr_table_destroy(struct braid_mr_table *table)
{
	braid_map_destroy(&table->by_key);
	pthread_mutex_destroy(&table->mutex);
}

int braid_mr_table_add(struct braid_mr_table *table, struct braid_mr *mr)
{
	pthread_mutex_lock(&table->mutex);

	int error = braid_map_get(&table->by_key, mr->key)
			    ? -ENOKEY
			    : braid_map_put(&table->by_key, mr->key, mr);
	table->count = table->by_key.count;
	pthread_mutex_unlock(&table->mutex);
	return error;
}

void braid_mr_table_remove(struct braid_mr_table *table, const struct braid_mr *mr)
{
	pthread_mutex_lock(&table->mutex);
	braid_map_remove(&table->by_key, mr->key);
	table->count = table->by_key.count;
	pthread_mutex_unlock(&table->mutex);
}

struct braid_mr *braid_mr_table_hold(struct braid_mr_table *table, uint64_t key)
{
	pthread_mutex_lock(&table->mutex);

	struct braid_mr *mr = braid_map_get(&table->by_key, key);
	if (mr)
		mr->holder_count++;
	pthread_mutex_unlock(&table->mutex);
	return mr;
}
