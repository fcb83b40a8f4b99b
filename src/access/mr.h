/* The memory regions (MRs) that a context's application has registered. Any thread may call. */
#ifndef BRAID_ACCESS_MR_H
#define BRAID_ACCESS_MR_H

#include "memory/cache.h"

struct braid_mr {
	struct braid_cache_entry entry; /* first, since the cache frees it */
	uint64_t key;
	uint64_t base; /* the address by which accesses name the first byte */
	unsigned rights;
	/* These two change only while the context has one worker, and under its lock. */
	bool allows_rdma;	  /* peers may be given its RDMA keys, and so reach it unseen */
	void *counter;		  /* the front end's, for `served` */
	atomic_uint holder_count; /* endpoints that have looked it up */
	uint64_t owner[];	  /* the front end's */
};

/* Those that peers may reach. Each endpoint looks one up once, so its mutex is seldom taken. */
struct BRAID_PRIVATE braid_mr_table {
	pthread_mutex_t mutex;
	struct braid_map by_key;
	atomic_size_t count;
};

void braid_mr_table_init(struct braid_mr_table *table);
void braid_mr_table_destroy(struct braid_mr_table *table);
/* -ENOKEY if the key is taken. */
int braid_mr_table_add(struct braid_mr_table *table, struct braid_mr *mr);
/* No endpoint becomes a holder of it afterwards. */
void braid_mr_table_remove(struct braid_mr_table *table, const struct braid_mr *mr);
/* Counts one more holder. NULL if there is no such key. */
struct braid_mr *braid_mr_table_hold(struct braid_mr_table *table, uint64_t key);

static inline bool braid_mr_table_is_empty(const struct braid_mr_table *table)
{
	return !table->count;
}

#endif
