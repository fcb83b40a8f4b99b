#include "memory/cache.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "memory/watch.h"

/* Few enough that a search of the list costs less than the system call that follows it. */
#define ENTRY_MAX 256

void braid_cache_open(struct braid_cache *cache, uint64_t byte_limit, unsigned nic_count)
{
	struct rlimit lockable;

	*cache = (struct braid_cache){0};
	braid_list_init(&cache->entries);
	/* An older kernel's fork protection would hide cached buffers from a child. */
	if (!nic_count || ibv_is_fork_initialized() != IBV_FORK_UNNEEDED)
		return;
	cache->byte_limit = byte_limit;
	/* Each NIC's registration counts against the limit, from which root is exempt. */
	if (geteuid() && !getrlimit(RLIMIT_MEMLOCK, &lockable))
		cache->byte_limit = braid_min(byte_limit, lockable.rlim_cur / 2 / nic_count);
}

static struct braid_entry *new_entry(struct braid_cache *cache, struct iovec range, int access)
{
	struct braid_entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return NULL;
	*entry = (struct braid_entry){
		.region = {.range = range, .access = access}, .cache = cache, .users = 1};
	braid_list_init(&entry->link);
	return entry;
}

static void release(struct braid_entry *entry)
{
	if (--entry->users)
		return;
	braid_region_release(&entry->region);
	free(entry);
}

static void evict(struct braid_entry *entry)
{
	entry->cache->bytes -= entry->region.range.iov_len;
	entry->cache->count--;
	braid_list_remove(&entry->link);
	release(entry);
}

/* Evicts the oldest that no transfer uses. False if there is none. */
static bool evict_idle(struct braid_cache *cache)
{
	for (struct braid_list *at = cache->entries.previous; at != &cache->entries;
	     at = at->previous) {
		struct braid_entry *entry = braid_list_entry(at, struct braid_entry, link);

		if (entry->users == 1) {
			evict(entry);
			return true;
		}
	}
	return false;
}

static void evict_range(struct braid_cache *cache, struct braid_change range)
{
	braid_list_each_safe (struct braid_entry, entry, &cache->entries, link) {
		uintptr_t start = (uintptr_t)entry->region.range.iov_base;

		if (start < range.end && range.start < start + entry->region.range.iov_len)
			evict(entry);
	}
}

void braid_cache_tend(struct braid_cache *cache)
{
	struct braid_change change;

	while (cache->byte_limit && braid_watch_next_change(&cache->cursor, &change))
		evict_range(cache, change);
}

void braid_cache_close(struct braid_cache *cache)
{
	evict_range(cache, (struct braid_change){0, UINTPTR_MAX});
	braid_map_destroy(&cache->pools);
}

struct braid_entry *braid_cache_add_pool(struct braid_cache *cache, struct iovec range, int access,
					 bool is_stable)
{
	struct braid_entry *pool = new_entry(cache, range, access);

	if (!pool || braid_map_put(&cache->pools, (uintptr_t)pool, pool)) {
		free(pool);
		return NULL;
	}
	pool->is_stable = is_stable;
	return pool;
}

void braid_cache_remove_pool(struct braid_entry *pool)
{
	braid_map_remove(&pool->cache->pools, (uintptr_t)pool);
	braid_region_release(&pool->region);
	pool->is_closed = true;
	release(pool);
}

struct ibv_mr *braid_entry_on(struct braid_entry *entry, struct braid_nic *nic)
{
	struct ibv_mr *registration = entry->region.registrations[nic->index];
	bool has_evicted = false;

	if (registration || entry->is_closed)
		return registration;
	if (!(registration = braid_region_on(&entry->region, nic))) {
		while (evict_idle(entry->cache))
			has_evicted = true;
		registration = has_evicted ? braid_region_on(&entry->region, nic) : NULL;
	}
	nic->registration_count += registration != NULL;
	return registration;
}

static bool holds(const struct braid_entry *entry, struct iovec range)
{
	return braid_range_is_within((uintptr_t)range.iov_base, range.iov_len,
				     (uintptr_t)entry->region.range.iov_base,
				     entry->region.range.iov_len);
}

static bool serves(const struct braid_entry *entry, struct iovec range, int access)
{
	return holds(entry, range) && !(access & ~entry->region.access);
}

static struct braid_entry *search(struct braid_cache *cache, struct iovec range, int access)
{
	braid_list_each (struct braid_entry, entry, &cache->entries, link)
		if (serves(entry, range, access))
			return entry;
	return NULL;
}

/* Only once the watch is current do its changes include every one that came before this call. */
static struct braid_entry *find(struct braid_cache *cache, struct iovec range, int access)
{
	bool is_current = search(cache, range, access) && braid_watch_is_current(range.iov_base);

	braid_cache_tend(cache);

	struct braid_entry *entry = search(cache, range, access);
	if (entry && !is_current) {
		evict(entry);
		return NULL;
	}
	return entry;
}

/* The watch comes first, so that no change can slip in between it and the pinning. */
static struct braid_entry *add(struct braid_cache *cache, struct iovec range, int access)
{
	if (range.iov_len > cache->byte_limit || !braid_watch_range(range))
		return NULL;
	braid_list_each_safe (struct braid_entry, entry, &cache->entries, link)
		if (!(entry->region.access & ~access) &&
		    braid_range_is_within((uintptr_t)entry->region.range.iov_base,
					  entry->region.range.iov_len, (uintptr_t)range.iov_base,
					  range.iov_len))
			evict(entry);
	while (cache->count == ENTRY_MAX || cache->bytes + range.iov_len > cache->byte_limit)
		if (!evict_idle(cache))
			return NULL;

	struct braid_entry *entry = new_entry(cache, range, access);
	if (entry) {
		cache->bytes += range.iov_len;
		cache->count++;
	}
	return entry;
}

static struct braid_entry *acquire(struct braid_cache *cache, struct iovec range, int access,
				   const void *descriptor)
{
	struct braid_entry *pool = braid_map_get(&cache->pools, (uintptr_t)descriptor), *entry;

	if (pool && pool->is_stable && serves(pool, range, access)) {
		pool->users++;
		return pool;
	}
	/* Pinning for write breaks copy-on-write now; otherwise a later store would move the page.
	 */
	int cached_access = access | IBV_ACCESS_LOCAL_WRITE;
	if (!(entry = find(cache, range, cached_access)) && pool && holds(pool, range))
		entry = add(cache, pool->region.range,
			    cached_access | (pool->region.access & IBV_ACCESS_REMOTE_READ));
	if (!entry && !(entry = add(cache, range, cached_access)))
		return new_entry(cache, range, access);
	braid_list_remove(&entry->link);
	braid_list_prepend(&cache->entries, &entry->link);
	entry->users++;
	return entry;
}

struct braid_pinning *braid_pin(struct braid_cache *cache, const struct braid_buffer *buffer,
				size_t length, int access)
{
	struct iovec runs[BRAID_IOV_LIMIT];
	unsigned count = braid_buffer_runs(buffer, 0, length, runs);
	struct braid_pinning *pinning = calloc(1, sizeof(*pinning));

	for (unsigned i = 0; pinning && i < count; pinning->count = ++i) {
		pinning->lengths[i] = runs[i].iov_len;
		pinning->entries[i] = acquire(cache, runs[i], access, buffer->descriptor);
		if (!pinning->entries[i]) {
			braid_unpin(pinning);
			return NULL;
		}
	}
	return pinning;
}

struct ibv_mr *braid_pinning_on(struct braid_pinning *pinning, size_t offset, struct braid_nic *nic)
{
	unsigned run = 0;

	for (; offset >= pinning->lengths[run]; run++)
		offset -= pinning->lengths[run];
	return braid_entry_on(pinning->entries[run], nic);
}

void braid_unpin(struct braid_pinning *pinning)
{
	for (unsigned i = 0; pinning && i < pinning->count; i++)
		release(pinning->entries[i]);
	free(pinning);
}
