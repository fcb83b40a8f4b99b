/* A memory region (MR) that the application has opened to its peers, under a key. */
#ifndef BRAID_OPS_MR_H
#define BRAID_OPS_MR_H

#include "memory/cache.h"
#include "ops/counter.h"

struct braid_mr {
	struct braid_cache_entry *entry;
	uint64_t key;
	uint64_t base;	 /* the address by which accesses name the first byte */
	uint64_t rights; /* FI_REMOTE_READ and FI_REMOTE_WRITE */
	/* Whether peers may be given its RDMA keys, and so reach it unseen. */
	bool allows_rdma;
	unsigned users; /* accesses that are being served */
	struct braid_counter *write_counter;
};

#endif
