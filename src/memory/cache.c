#include "memory/cache.h"

#include <stdlib.h>

#include "memory/watch.h"

void braid_cache_open(struct braid_cache *cache, uint64_t byte_limit, struct braid_rails *rails)
{
	*cache = (struct braid_cache){.nics = rails->nics};
	pthread_mutex_init(&cache->mutex, NULL);
	if (rails->nic_count && braid_cache_survives_fork())
		cache->byte_limit = braid_min(byte_limit, rails->nics[0].lockable_bytes / 2);
}

static void init_entry(struct braid_cache_entry *entry, struct braid_cache *cache,
		       struct iovec range, int access)
{
	*entry = (struct braid_cache_entry){
		.region = {.range = range, .access = access}, .cache = cache, .users = 1};
}

static struct braid_cache_entry *new_entry(struct braid_cache *cache, struct iovec range,
					   int access)
{
	struct braid_cache_entry *entry = malloc(sizeof(*entry));

	if (entry)
		init_entry(entry, cache, range, access);
	return entry;
}

void braid_cache_release(struct braid_cache_entry *entry)
{
	if (--entry->users)
		return;
	braid_region_release(&entry->region);
	free(entry);
}

static struct braid_cache_entry *unlist(struct braid_cache *cache, size_t at)
{
	struct braid_cache_entry *entry = cache->entries[at];

	cache->bytes -= entry->region.range.iov_len;
	memmove(&cache->entries[at], &cache->entries[at + 1],
		(--cache->count - at) * sizeof(struct braid_cache_entry *));
	return entry;
}

static struct braid_cache_entry *list_as_newest(struct braid_cache *cache,
						struct braid_cache_entry *entry)
{
	cache->bytes += entry->region.range.iov_len;
	return cache->entries[cache->count++] = entry;
}

/* Evicts the oldest that no transfer uses. False if there is none. */
static bool evict_idle(struct braid_cache *cache)
{
	for (size_t at = 0; at < cache->count; at++) {
		if (cache->entries[at]->users == 1) {
			braid_cache_release(unlist(cache, at));
			return true;
		}
	}
	return false;
}

static void evict_range(struct braid_cache *cache, struct braid_change range)
{
	for (size_t at = cache->count; at--;) {
		struct iovec held = cache->entries[at]->region.range;

		if ((uintptr_t)held.iov_base < range.end &&
		    range.start < (uintptr_t)held.iov_base + held.iov_len)
			braid_cache_release(unlist(cache, at));
	}
}

static void evict_changed(struct braid_cache *cache)
{
	struct braid_change change;

	while (cache->byte_limit && braid_watch_next_change(&cache->cursor, &change))
		evict_range(cache, change);
}

void braid_cache_tend(struct braid_cache *cache)
{
	if (!cache->byte_limit || pthread_mutex_trylock(&cache->mutex))
		return;
	evict_changed(cache);
	pthread_mutex_unlock(&cache->mutex);
}

void braid_cache_close(struct braid_cache *cache)
{
	evict_range(cache, (struct braid_change){0, UINTPTR_MAX});
	braid_map_destroy(&cache->mrs);
	pthread_mutex_destroy(&cache->mutex);
}

int braid_cache_add_mr(struct braid_cache *cache, struct braid_cache_entry *mr, struct iovec range,
		       int access, bool is_stable)
{
	init_entry(mr, cache, range, access);
	mr->is_stable = is_stable;
	pthread_mutex_lock(&cache->mutex);

	int error = braid_map_put(&cache->mrs, (uintptr_t)mr, mr);
	pthread_mutex_unlock(&cache->mutex);
	return error;
}

void braid_cache_remove_mr(struct braid_cache_entry *mr)
{
	pthread_mutex_lock(&mr->cache->mutex);
	braid_map_remove(&mr->cache->mrs, (uintptr_t)mr);
	braid_region_release(&mr->region);
	mr->is_closed = true;
	pthread_mutex_unlock(&mr->cache->mutex);
	braid_cache_release(mr);
}

void braid_cache_renew_mr(struct braid_cache_entry *mr)
{
	pthread_mutex_lock(&mr->cache->mutex);
	braid_region_release(&mr->region);
	pthread_mutex_unlock(&mr->cache->mutex);
}

static struct ibv_mr *register_entry(struct braid_cache_entry *entry, struct braid_nic *nic)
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

struct ibv_mr *braid_cache_entry_on(struct braid_cache_entry *entry, struct braid_nic *nic)
{
	struct ibv_mr *registration = entry->region.registrations[nic->index];

	if (registration)
		return registration;
	pthread_mutex_lock(&entry->cache->mutex);
	registration = register_entry(entry, nic);
	pthread_mutex_unlock(&entry->cache->mutex);
	return registration;
}

static bool holds(const struct braid_cache_entry *entry, struct iovec range)
{
	return braid_range_is_within((uintptr_t)range.iov_base, range.iov_len,
				     (uintptr_t)entry->region.range.iov_base,
				     entry->region.range.iov_len);
}

static bool serves(const struct braid_cache_entry *entry, struct iovec range, int access)
{
	return holds(entry, range) && !(access & ~entry->region.access);
}

static bool search(const struct braid_cache *cache, struct iovec range, int access, size_t *at)
{
	for (*at = cache->count; (*at)--;)
		if (serves(cache->entries[*at], range, access))
			return true;
	return false;
}

/* Only once the watch is current do its changes include every one that came before this call. */
static struct braid_cache_entry *find(struct braid_cache *cache, struct iovec range, int access)
{
	size_t at;
	bool is_current = search(cache, range, access, &at) && braid_watch_is_current(range);

	evict_changed(cache);
	if (!search(cache, range, access, &at))
		return NULL;
	if (is_current)
		return list_as_newest(cache, unlist(cache, at));
	braid_cache_release(unlist(cache, at));
	return NULL;
}

/* The watch comes first, so that no change can slip in between it and the pinning. */
static struct braid_cache_entry *add(struct braid_cache *cache, struct iovec range, int access)
{
	const struct braid_cache_entry wanted = {.region = {.range = range, .access = access}};

	if (range.iov_len > cache->byte_limit || !braid_watch_range(range))
		return NULL;
	for (size_t at = cache->count; at--;)
		if (serves(&wanted, cache->entries[at]->region.range,
			   cache->entries[at]->region.access))
			braid_cache_release(unlist(cache, at));
	while (cache->count == BRAID_CACHE_ENTRY_MAX ||
	       cache->bytes + range.iov_len > cache->byte_limit)
		if (!evict_idle(cache))
			return NULL;

	struct braid_cache_entry *entry = new_entry(cache, range, access);
	return entry ? list_as_newest(cache, entry) : NULL;
}

static struct braid_cache_entry *acquire(struct braid_cache *cache, struct iovec range, int access,
					 const void *descriptor)
{
	struct braid_cache_entry *mr = braid_map_get(&cache->mrs, (uintptr_t)descriptor), *entry;

	if (mr && mr->is_stable && serves(mr, range, access)) {
		mr->users++;
		return mr;
	}
	/*
	 * Pinning for write breaks copy-on-write now; otherwise a later store would move the page.
	 */
	int cached_access = access | IBV_ACCESS_LOCAL_WRITE;
	if (!(entry = find(cache, range, cached_access)) && mr && holds(mr, range))
		entry = add(cache, mr->region.range,
			    cached_access | (mr->region.access & IBV_ACCESS_REMOTE_READ));
	if (!entry && !(entry = add(cache, range, cached_access)))
		return new_entry(cache, range, access);
	entry->users++;
	return entry;
}

struct braid_cache_entry *braid_cache_acquire(struct braid_cache *cache, struct iovec range,
					      int access, const void *descriptor)
{
	pthread_mutex_lock(&cache->mutex);

	struct braid_cache_entry *entry = acquire(cache, range, access, descriptor);
	pthread_mutex_unlock(&cache->mutex);
	return entry;
}
