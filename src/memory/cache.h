/*
 * The registrations of a domain's application memory. A buffer is served from the MR that its
 * descriptor names, from the cache, or by a registration for one transfer. Callers hold the
 * domain's lock.
 */
#ifndef BRAID_MEMORY_CACHE_H
#define BRAID_MEMORY_CACHE_H

#include "base/map.h"
#include "memory/region.h"

/* With so few entries, a search costs less than the system call that follows it. */
#define BRAID_CACHE_ENTRY_MAX 256

struct braid_cache {
	struct braid_cache_entry *entries[BRAID_CACHE_ENTRY_MAX]; /* most recently used last */
	size_t bytes, count, byte_limit;
	uint64_t cursor;      /* among the watch's changes */
	struct braid_map mrs; /* by descriptor */
};

/* A region that lives on while transfers use it, even after its eviction or the close of its MR. */
struct braid_cache_entry {
	struct braid_region region;
	struct braid_cache *cache;
	unsigned users;
	bool is_stable; /* an MR whose pages the application has promised to keep */
	bool is_closed; /* an MR that must not be registered again */
};

/* An older kernel's fork protection would hide cached buffers from a child. */
static inline bool braid_cache_survives_fork(void)
{
	return ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;
}

void braid_cache_open(struct braid_cache *cache, uint64_t byte_limit,
		      const struct braid_rails *rails);
/* Lets go of memory that the application has freed. */
void braid_cache_tend(struct braid_cache *cache);
void braid_cache_close(struct braid_cache *cache);

/* The application's own registration. The result is its descriptor; NULL if memory is short. */
struct braid_cache_entry *braid_cache_add_mr(struct braid_cache *cache, struct iovec range,
					     int access, bool is_stable);
/* On return no NIC can reach it. */
void braid_cache_remove_mr(struct braid_cache_entry *mr);

/* NULL if the NIC refuses, even after the cache has given back what it can. */
struct ibv_mr *braid_cache_entry_on(struct braid_cache_entry *entry, struct braid_nic *nic);

/* The first bytes of an application's buffer, held for one transfer: an entry for each run. */
struct braid_pinning {
	unsigned count;
	struct braid_cache_entry *entries[BRAID_IOV_LIMIT];
	size_t lengths[BRAID_IOV_LIMIT];
};

/* NULL if memory is short. */
struct braid_pinning *braid_pin(struct braid_cache *cache, const struct braid_buffer *buffer,
				size_t length, int access);
/* The registration that covers the byte at `offset`, and the rest of its run. */
struct ibv_mr *braid_pinning_on(struct braid_pinning *pinning, size_t offset,
				struct braid_nic *nic);
/* Accepts NULL. */
void braid_unpin(struct braid_pinning *pinning);

#endif
