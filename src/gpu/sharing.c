#include "gpu/sharing.h"

#include <stdlib.h>

#include "base/errand.h"
#include "base/host.h"
#include "gpu/internal.h"
#include "gpu/staging.h"

/* A mapping keeps its memory on the GPU after the owner has freed it, and nothing tells us. */
#define MAPPING_IDLE_NS (2 * BRAID_SECOND)
#define MAPPING_COUNT_MAX 1024

struct mapping {
	struct braid_list link;
	struct braid_gpu *gpu;
	struct braid_gpu_offer offer;
	char *start; /* NULL if the driver has refused, so that it is not asked for each message */
	uint64_t used_at_ns;
	unsigned users;
	bool is_stale;
};

bool braid_gpu_offer(const struct braid_buffer *direct, struct braid_gpu_offer *offer)
{
	const struct braid_gpus *gpus = direct->gpus;
	struct braid_allocation allocation;

	if (!braid_gpus_find_shareable(gpus, direct->segments[0], &allocation))
		return false;
	*offer = (struct braid_gpu_offer){.owner = gpus->token,
					  .id = allocation.id,
					  .start = allocation.start,
					  .size = allocation.size};
	return gpus->vendor->export_handle(&allocation, &offer->handle);
}

static bool overlap(const struct braid_gpu_offer *a, const struct braid_gpu_offer *b)
{
	return a->owner == b->owner && a->start < b->start + b->size &&
	       b->start < a->start + a->size;
}

/* Another allocation at an address shows that the owner has freed the one before. */
static struct mapping *find(const struct braid_gpu *gpu, const struct braid_gpu_offer *offer)
{
	braid_list_each (struct mapping, mapping, &gpu->gpus->mappings, link) {
		if (!overlap(&mapping->offer, offer))
			continue;
		if (mapping->offer.id != offer->id)
			mapping->is_stale = true;
		else if (mapping->gpu == gpu)
			return mapping;
	}
	return NULL;
}

static struct mapping *add(struct braid_gpu *gpu, const struct braid_gpu_offer *offer)
{
	struct braid_gpus *gpus = gpu->gpus;
	struct mapping *mapping =
		gpus->mapping_count < MAPPING_COUNT_MAX ? malloc(sizeof(*mapping)) : NULL;

	if (!mapping)
		return NULL;
	*mapping = (struct mapping){.gpu = gpu,
				    .offer = *offer,
				    .start = gpus->vendor->open_handle(gpu->copier, &offer->handle),
				    .used_at_ns = braid_host_now_ns()};
	braid_list_append(&gpus->mappings, &mapping->link);
	gpus->mapping_count++;
	gpus->stats.ipc_opens += !!mapping->start;
	return mapping;
}

/* With one more user. NULL if the allocation cannot be mapped. */
static struct mapping *acquire(struct braid_gpu *gpu, const struct braid_gpu_offer *offer)
{
	pthread_mutex_lock(&gpu->gpus->mutex);

	struct mapping *mapping = find(gpu, offer) ?: add(gpu, offer);
	if (mapping && mapping->start) {
		mapping->users++;
		braid_list_remove(&mapping->link);
		braid_list_prepend(&gpu->gpus->mappings, &mapping->link);
	} else {
		mapping = NULL;
	}
	pthread_mutex_unlock(&gpu->gpus->mutex);
	return mapping;
}

static void release(struct mapping *mapping)
{
	struct braid_gpus *gpus = mapping->gpu->gpus;

	pthread_mutex_lock(&gpus->mutex);
	mapping->users--;
	mapping->used_at_ns = braid_host_now_ns();
	pthread_mutex_unlock(&gpus->mutex);
}

bool braid_gpu_pull(const struct braid_buffer *direct, size_t offset,
		    const struct braid_gpu_offer *offer, uint64_t address, size_t size)
{
	struct braid_gpus *gpus = direct->gpus;
	struct braid_gpu *gpu = braid_gpu_of(gpus, braid_direct_allocation(direct));
	/* A process cannot open its own handle. */
	bool is_own = offer->owner == gpus->token;
	struct mapping *mapping = gpu && !is_own ? acquire(gpu, offer) : NULL;

	if (!gpu || (!is_own && !mapping))
		return false;

	bool has_copied = gpus->vendor->copy(
		gpu->copier, (char *)direct->segments[0].iov_base + offset,
		is_own ? (char *)(uintptr_t)address : mapping->start + (address - offer->start),
		size, NULL);
	if (mapping)
		release(mapping);
	gpus->stats.ipc_bytes += has_copied ? size : 0;
	return has_copied;
}

static void close_each(void *list)
{
	struct mapping *mapping;

	while ((mapping = braid_list_pop((struct braid_list *)list, struct mapping, link))) {
		if (mapping->start && !braid_gpu_is_lost(mapping->gpu))
			mapping->gpu->gpus->vendor->close_handle(mapping->gpu->copier,
								 mapping->start);
		free(mapping);
	}
}

/* Closing is an errand, since it waits for kernels, and one of those may wait for a message. */
void braid_gpus_tend(struct braid_gpus *gpus, uint64_t now_ns)
{
	if (!gpus->vendor || !braid_errand_is_over(&gpus->closer) ||
	    pthread_mutex_trylock(&gpus->mutex))
		return;
	braid_list_each_safe (struct mapping, mapping, &gpus->mappings, link) {
		if (!mapping->users &&
		    (mapping->is_stale || mapping->used_at_ns + MAPPING_IDLE_NS <= now_ns)) {
			braid_list_move(&gpus->closing, &mapping->link);
			gpus->mapping_count--;
		}
	}
	pthread_mutex_unlock(&gpus->mutex);
	if (!braid_list_is_empty(&gpus->closing))
		gpus->closer = braid_errand_start(gpus->helpers, close_each, &gpus->closing);
}

void braid_mappings_close(struct braid_gpus *gpus)
{
	braid_errand_cancel(&gpus->closer);
	close_each(&gpus->closing);
	close_each(&gpus->mappings);
}
