/*
 * The registrations of a context's application memory. A buffer is served from the MR that its
 * descriptor names, from the cache, or by a registration for one transfer. Any thread may call.
 * The calls can take long, so a worker makes them through memory/pinning.h.
 */
#ifndef BRAID_MEMORY_CACHE_H
#define BRAID_MEMORY_CACHE_H

#include "base/list.h"
#include "base/map.h"
#include "memory/extents.h"
#include "memory/region.h"

struct braid_cache {
	pthread_mutex_t mutex;
	struct braid_nic *nics;
	/* Kept apart, so that no merge lets peers read what was never offered to them. */
	struct braid_extents local, readable;
	struct braid_list by_use; /* most recent last */
	size_t byte_limit;	  /* of the memory that entries cover */
	/* The kernel charges a page once for each registration that holds it. */
	size_t locked_bytes, lock_limit;
	uint64_t cursor;      /* among the watch's changes */
	struct braid_map mrs; /* by descriptor */
	uint64_t hits, misses;
	uint64_t review_at_ns; /* of the entries on GPUs; 0 if there is none */
};

/* A region that lives on while transfers use it, even after its eviction or the close of its MR. */
struct braid_cache_entry {
	struct braid_region region;
	struct braid_cache *cache;
	struct braid_extent extent; /* these two while the cache lists it */
	struct braid_list link;
	atomic_uint users;
	bool is_stable; /* an MR whose pages the application has promised to keep */
	bool is_closed; /* an MR that must not be registered again */
};

/* An older kernel's fork protection would hide cached buffers from a child. */
static inline bool braid_cache_survives_fork(void)
{
	return ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
}

void braid_cache_open(struct braid_cache *cache, uint64_t byte_limit, struct braid_rails *rails);
/* Whether it can keep a buffer of this size, if that is ordinary memory. */
bool braid_cache_would_keep(const struct braid_cache *cache, size_t size);
/* Lets go of memory that the application has freed, unless another thread is in the cache. */
void braid_cache_tend(struct braid_cache *cache, uint64_t now_ns);
void braid_cache_count(struct braid_cache *cache, uint64_t *hits, uint64_t *misses);
void braid_cache_close(struct braid_cache *cache);

/*
 * The application's own registration. `mr` is its descriptor, and starts a block from malloc that
 * the last user will free. If this fails, the block stays the caller's.
 */
int braid_cache_add_mr(struct braid_cache *cache, struct braid_cache_entry *mr, struct iovec range,
		       int access, bool is_stable);
/* On return no NIC can reach it. */
void braid_cache_remove_mr(struct braid_cache_entry *mr);
/* Its RDMA keys stop working, and it gets new ones when it is next used. */
void braid_cache_renew_mr(struct braid_cache_entry *mr);

/* An entry that covers the range, with one more user. NULL if memory is short. */
struct braid_cache_entry *braid_cache_acquire(struct braid_cache *cache, struct iovec range,
					      int access, const void *descriptor);
/* The same on a GPU, for a range of a shareable allocation. */
struct braid_cache_entry *braid_cache_acquire_on_gpu(struct braid_cache *cache,
						     struct braid_gpus *gpus, struct iovec range,
						     int access,
						     const struct braid_allocation *allocation);
void braid_cache_release(struct braid_cache_entry *entry);

/* NULL if the NIC refuses, even after the cache has given back what it can. */
struct ibv_mr *braid_cache_entry_on(struct braid_cache_entry *entry, struct braid_nic *nic);

#endif
