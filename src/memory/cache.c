#include "memory/cache.h"

#include <stdlib.h>

#include "base/host.h"
#include "memory/watch.h"

/* A buffer that fills the cache to the byte still has a partial page at each end. */
#define SLACK_SHARE 256
/* A merge registers its whole result anew, so that may be only so many times the new buffer. */
#define MERGE_GROWTH_MAX 4
/* A registration keeps freed memory on its GPU, and nothing tells us that it was freed. */
#define GPU_REVIEW_NS (100 * BRAID_MS)

void braid_cache_open(struct braid_cache *cache, uint64_t byte_limit, struct braid_rails *rails)
{
	*cache = (struct braid_cache){.nics = rails->nics};
	pthread_mutex_init(&cache->mutex, NULL);
	braid_list_init(&cache->by_use);
	if (!rails->nic_count || !braid_cache_survives_fork())
		return;
	cache->lock_limit = rails->nics[0].lockable_bytes / 2;
	byte_limit = braid_min(byte_limit, cache->lock_limit);
	cache->byte_limit = byte_limit + byte_limit / SLACK_SHARE;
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

static struct braid_cache_entry *entry_of(struct braid_extent *extent)
{
	return container_of(extent, struct braid_cache_entry, extent);
}

static struct iovec range_of(struct braid_extent extent)
{
	return (struct iovec){(void *)extent.start, braid_extent_size(extent)};
}

static struct braid_extents *set_for(struct braid_cache *cache, int access)
{
	return access & IBV_ACCESS_REMOTE_READ ? &cache->readable : &cache->local;
}

static void evict(struct braid_cache_entry *entry)
{
	struct braid_cache *cache = entry->cache;

	braid_extents_remove(set_for(cache, entry->region.access), &entry->extent);
	braid_list_remove(&entry->link);
	cache->locked_bytes -= braid_extent_size(entry->extent);
	braid_cache_release(entry);
}

/* Evicts the oldest that no transfer uses. False if there is none. */
static bool evict_idle(struct braid_cache *cache)
{
	braid_list_each (struct braid_cache_entry, entry, &cache->by_use, link) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): eviction unlinks what it frees. */
		if (entry->users == 1) {
			evict(entry);
			return true;
		}
	}
	return false;
}

static void evict_range(struct braid_cache *cache, struct braid_extent extent)
{
	struct braid_extent *held;

	while ((held = braid_extents_overlapping(&cache->local, extent)) ||
	       (held = braid_extents_overlapping(&cache->readable, extent)))
		evict(entry_of(held));
}

static void evict_changed(struct braid_cache *cache)
{
	struct braid_extent change;

	while (cache->byte_limit && braid_watch_next_change(&cache->cursor, &change))
		evict_range(cache, change);
}

static bool is_still_allocated(const struct braid_region *region)
{
	struct braid_allocation now;

	return braid_gpus_vendor(region->gpus)->find((void *)region->allocation.start, &now) &&
	       now.id == region->allocation.id;
}

static void review_gpu_entries(struct braid_cache *cache, uint64_t now_ns)
{
	cache->review_at_ns = 0;
	braid_list_each_safe (struct braid_cache_entry, entry, &cache->by_use, link) {
		if (entry->region.gpus && is_still_allocated(&entry->region))
			cache->review_at_ns = now_ns + GPU_REVIEW_NS;
		else if (entry->region.gpus)
			evict(entry);
	}
}

void braid_cache_tend(struct braid_cache *cache, uint64_t now_ns)
{
	if (!cache->byte_limit || pthread_mutex_trylock(&cache->mutex))
		return;
	evict_changed(cache);
	if (cache->review_at_ns && cache->review_at_ns <= now_ns)
		review_gpu_entries(cache, now_ns);
	pthread_mutex_unlock(&cache->mutex);
}

void braid_cache_close(struct braid_cache *cache)
{
	evict_range(cache, (struct braid_extent){0, UINTPTR_MAX});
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

static bool is_out_of_reach(const struct braid_cache_entry *entry, const struct braid_nic *nic)
{
	return entry->region.gpus && nic->cannot_reach_gpus;
}

static struct ibv_mr *register_entry(struct braid_cache_entry *entry, struct braid_nic *nic)
{
	struct ibv_mr *registration = entry->region.registrations[nic->index];
	bool has_evicted = false;

	if (registration || entry->is_closed || is_out_of_reach(entry, nic))
		return registration;
	if (!(registration = braid_region_on(&entry->region, nic)) &&
	    !is_out_of_reach(entry, nic)) {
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

static struct braid_cache_entry *search(struct braid_cache *cache, struct iovec range, int access)
{
	struct braid_extent pages = braid_watch_pages_of(range);
	struct braid_extent *held = braid_extents_holding(&cache->readable, pages);

	if (!held && !(access & IBV_ACCESS_REMOTE_READ))
		held = braid_extents_holding(&cache->local, pages);
	return held ? entry_of(held) : NULL;
}

static struct braid_cache_entry *use(struct braid_cache_entry *entry)
{
	braid_list_remove(&entry->link);
	braid_list_append(&entry->cache->by_use, &entry->link);
	entry->users++;
	entry->cache->hits++;
	return entry;
}

/* An address may pass from one allocation to another, or between a GPU and the host, whose id is 0.
 */
static struct braid_cache_entry *search_allocation(struct braid_cache *cache, struct iovec range,
						   int access, uint64_t id)
{
	struct braid_cache_entry *entry;

	while ((entry = search(cache, range, access)) && entry->region.allocation.id != id)
		evict(entry);
	return entry;
}

/* Only once the watch is current do its changes include every one that came before this call. */
static struct braid_cache_entry *find(struct braid_cache *cache, struct iovec range, int access)
{
	bool is_current = search(cache, range, access) && braid_watch_is_current(range);

	evict_changed(cache);
	if (!is_current) {
		for (struct braid_cache_entry *stale; (stale = search(cache, range, access));)
			evict(stale);
		return NULL;
	}
	return search_allocation(cache, range, access, 0);
}

/*
 * Takes in an entry that holds half of it, so that a window which slides in small steps does not
 * lock each page many times. Slices that only touch gain nothing by merging, and stay apart.
 */
static struct braid_extent merged(const struct braid_extents *set, struct braid_extent pages,
				  uint64_t id)
{
	size_t size = braid_extent_size(pages);
	const struct braid_extent halves[] = {{pages.start, pages.end - size / 2},
					      {pages.start + size / 2, pages.end}};

	for (size_t i = 0; i < BRAID_COUNT(halves); i++) {
		struct braid_extent *held = braid_extents_holding(set, halves[i]);

		if (!held || entry_of(held)->region.allocation.id != id)
			continue;

		struct braid_extent both = {braid_min(pages.start, held->start),
					    braid_max(pages.end, held->end)};
		if (braid_extent_size(both) <= MERGE_GROWTH_MAX * size)
			return both;
	}
	return pages;
}

static bool fits(const struct braid_cache *cache, size_t covered_bytes, size_t locked_bytes)
{
	return covered_bytes <= cache->byte_limit && locked_bytes <= cache->lock_limit;
}

static bool is_overfull(const struct braid_cache *cache)
{
	return !fits(cache, cache->local.covered_bytes + cache->readable.covered_bytes,
		     cache->locked_bytes);
}

/* With a user for the caller. NULL if memory is short, or busy entries leave no room. */
static struct braid_cache_entry *list(struct braid_cache *cache, struct braid_extent extent,
				      int access)
{
	struct braid_extents *set = set_for(cache, access);
	struct braid_extent *held;

	while ((held = braid_extents_within(set, extent)) ||
	       (held = braid_extents_within(&cache->local, extent)))
		evict(entry_of(held));

	struct braid_cache_entry *entry = new_entry(cache, range_of(extent), access);
	if (!entry)
		return NULL;
	entry->extent = extent;
	if (!braid_extents_add(set, &entry->extent)) {
		free(entry);
		return NULL;
	}
	braid_list_append(&cache->by_use, &entry->link);
	cache->locked_bytes += braid_extent_size(extent);
	entry->users++;
	while (is_overfull(cache) && evict_idle(cache))
		;
	if (!is_overfull(cache))
		return entry;
	entry->users--;
	evict(entry);
	return NULL;
}

bool braid_cache_would_keep(const struct braid_cache *cache, size_t size)
{
	return fits(cache, size, size) && braid_watch_state() == BRAID_WATCH_WORKS;
}

/*
 * The watch comes first, so that no change can slip in between it and the pinning. Earlier changes,
 * such as the one that a new watch lists, must not evict the entry that is yet to come.
 */
static bool may_keep(struct braid_cache *cache, struct braid_extent extent)
{
	if (!fits(cache, braid_extent_size(extent), braid_extent_size(extent)) ||
	    !braid_watch_range(range_of(extent)))
		return false;
	evict_changed(cache);
	return true;
}

/* No entry may serve the range already. */
static struct braid_cache_entry *add(struct braid_cache *cache, struct iovec range, int access)
{
	struct braid_extent pages = braid_watch_pages_of(range);
	struct braid_extent both = merged(set_for(cache, access), pages, 0);
	struct braid_cache_entry *entry = NULL;

	if (braid_extent_size(both) > braid_extent_size(pages) && may_keep(cache, both))
		entry = list(cache, both, access);
	return entry || !may_keep(cache, pages) ? entry : list(cache, pages, access);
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
	if ((entry = find(cache, range, cached_access)))
		return use(entry);
	cache->misses++;
	/* The rest of an MR is likely to follow. */
	if (mr && holds(mr, range))
		entry = add(cache, mr->region.range,
			    cached_access | (mr->region.access & IBV_ACCESS_REMOTE_READ));
	return entry ?: add(cache, range, cached_access) ?: new_entry(cache, range, access);
}

void braid_cache_count(struct braid_cache *cache, uint64_t *hits, uint64_t *misses)
{
	pthread_mutex_lock(&cache->mutex);
	*hits = cache->hits;
	*misses = cache->misses;
	pthread_mutex_unlock(&cache->mutex);
}

struct braid_cache_entry *braid_cache_acquire(struct braid_cache *cache, struct iovec range,
					      int access, const void *descriptor)
{
	pthread_mutex_lock(&cache->mutex);

	struct braid_cache_entry *entry = acquire(cache, range, access, descriptor);
	pthread_mutex_unlock(&cache->mutex);
	return entry;
}

static struct braid_cache_entry *add_on_gpu(struct braid_cache *cache, struct braid_gpus *gpus,
					    struct iovec range, int access,
					    const struct braid_allocation *allocation)
{
	struct braid_extent extent =
		merged(set_for(cache, access), braid_watch_pages_of(range), allocation->id);
	size_t size = braid_extent_size(extent);
	struct braid_cache_entry *entry =
		fits(cache, size, size) ? list(cache, extent, access) : NULL;

	cache->misses++;
	if (entry && !cache->review_at_ns)
		cache->review_at_ns = braid_host_now_ns() + GPU_REVIEW_NS;
	if (!entry && !(entry = new_entry(cache, range_of(extent), access)))
		return NULL;
	/* Small allocations share pages. */
	extent.start = braid_max(extent.start, allocation->start);
	extent.end = braid_min(extent.end, allocation->start + allocation->size);
	entry->region.range = range_of(extent);
	entry->region.gpus = gpus;
	entry->region.allocation = *allocation;
	return entry;
}

struct braid_cache_entry *braid_cache_acquire_on_gpu(struct braid_cache *cache,
						     struct braid_gpus *gpus, struct iovec range,
						     int access,
						     const struct braid_allocation *allocation)
{
	access |= IBV_ACCESS_LOCAL_WRITE;
	pthread_mutex_lock(&cache->mutex);

	struct braid_cache_entry *entry = search_allocation(cache, range, access, allocation->id);
	entry = entry ? use(entry) : add_on_gpu(cache, gpus, range, access, allocation);
	pthread_mutex_unlock(&cache->mutex);
	return entry;
}
