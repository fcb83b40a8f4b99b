/* Finds the memory of GPUs, and keeps a copier and bounce buffers for each that is in use. */
#include <stdlib.h>
#include <unistd.h>

#include "base/errand.h"
#include "base/host.h"
#include "gpu/internal.h"

/* For each GPU and size. Further transfers wait for each of their copies, and so are only slower.
 */
#define BOUNCE_BYTES_MAX (64 * BRAID_MIB)

struct pooled_bounce {
	struct braid_bounce bounce;
	struct braid_list link;
};

int braid_gpus_open(struct braid_gpus *gpus, bool is_allowed, struct braid_rails *rails)
{
	const struct braid_vendor *vendor = is_allowed ? braid_find_vendor(false) : NULL;

	if (!vendor)
		return 0;

	int error = braid_host_random(&gpus->token);
	if (error || !(gpus->helpers = braid_helpers_open()))
		return error ?: -ENOMEM;
	gpus->vendor = vendor;
	gpus->rails = rails;
	pthread_mutex_init(&gpus->mutex, NULL);
	braid_list_init(&gpus->known);
	braid_list_init(&gpus->mappings);
	braid_list_init(&gpus->closing);
	return 0;
}

bool braid_gpu_is_lost(struct braid_gpu *gpu)
{
	if (!gpu->is_lost && gpu->gpus->vendor->is_lost(gpu->copier))
		gpu->is_lost = true;
	return gpu->is_lost;
}

static void close_bounces(struct braid_gpu *gpu, struct braid_bounces *bounces)
{
	braid_list_each_safe (struct pooled_bounce, pooled, &bounces->spare, link) {
		if (!braid_gpu_is_lost(gpu))
			gpu->gpus->vendor->close_bounce(gpu->copier, &pooled->bounce);
		free(pooled->bounce.bytes);
		free(pooled);
	}
}

static void close_gpu(struct braid_gpu *gpu)
{
	close_bounces(gpu, &gpu->small);
	close_bounces(gpu, &gpu->large);
	gpu->gpus->vendor->close_copier(gpu->copier);
	free(gpu);
}

void braid_gpus_close(struct braid_gpus *gpus)
{
	if (!gpus->vendor)
		return;
	braid_mappings_close(gpus);
	braid_helpers_close(gpus->helpers);
	braid_list_each_safe (struct braid_gpu, gpu, &gpus->known, link)
		close_gpu(gpu);
	pthread_mutex_destroy(&gpus->mutex);
}

void braid_gpus_locate(struct braid_gpus *gpus, struct braid_buffer *buffer)
{
	struct braid_allocation allocation;

	for (unsigned i = 0; gpus->vendor && i < buffer->count; i++) {
		if (!buffer->segments[i].iov_len ||
		    !gpus->vendor->find(buffer->segments[i].iov_base, &allocation))
			continue;
		if (!allocation.is_ordered)
			gpus->vendor->order(&allocation);
		buffer->memory = BRAID_GPU_MEMORY;
		buffer->gpus = gpus;
	}
}

bool braid_gpus_find_shareable(const struct braid_gpus *gpus, struct iovec range,
			       struct braid_allocation *allocation)
{
	return gpus->vendor->find(range.iov_base, allocation) && allocation->is_shareable &&
	       braid_range_is_within((uintptr_t)range.iov_base, range.iov_len, allocation->start,
				     allocation->size);
}

static struct braid_gpu *find_or_open(struct braid_gpus *gpus,
				      const struct braid_allocation *allocation)
{
	braid_list_each (struct braid_gpu, gpu, &gpus->known, link)
		if (gpu->context == allocation->context && gpu->number == allocation->gpu &&
		    !braid_gpu_is_lost(gpu))
			return gpu;

	struct braid_gpu *gpu = malloc(sizeof(*gpu));
	struct braid_copier *copier = gpu ? gpus->vendor->open_copier(allocation) : NULL;
	if (!copier) {
		free(gpu);
		return NULL;
	}
	*gpu = (struct braid_gpu){.gpus = gpus,
				  .context = allocation->context,
				  .number = allocation->gpu,
				  .copier = copier,
				  .small.size = BRAID_SMALL_BOUNCE_SIZE,
				  .large.size = BRAID_LARGE_BOUNCE_SIZE};
	braid_list_init(&gpu->small.spare);
	braid_list_init(&gpu->large.spare);
	braid_list_prepend(&gpus->known, &gpu->link);
	return gpu;
}

struct braid_gpu *braid_gpu_of(struct braid_gpus *gpus, const struct braid_allocation *allocation)
{
	pthread_mutex_lock(&gpus->mutex);

	struct braid_gpu *gpu = find_or_open(gpus, allocation);
	pthread_mutex_unlock(&gpus->mutex);
	return gpu;
}

/* The driver's own pinned memory is a shared mapping, whose registrations could not be cached. */
static struct pooled_bounce *new_bounce(struct braid_gpu *gpu, struct braid_bounces *bounces)
{
	struct pooled_bounce *pooled =
		bounces->total_size < BOUNCE_BYTES_MAX ? malloc(sizeof(*pooled)) : NULL;

	if (!pooled)
		return NULL;
	pooled->bounce = (struct braid_bounce){.bytes = aligned_alloc(getpagesize(), bounces->size),
					       .size = bounces->size};
	if (pooled->bounce.bytes && gpu->gpus->vendor->open_bounce(gpu->copier, &pooled->bounce)) {
		bounces->total_size += bounces->size;
		return pooled;
	}
	free(pooled->bounce.bytes);
	free(pooled);
	return NULL;
}

static struct pooled_bounce *take(struct braid_gpu *gpu, struct braid_bounces *bounces)
{
	return braid_list_pop(&bounces->spare, struct pooled_bounce, link)
		       ?: new_bounce(gpu, bounces);
}

struct braid_bounce *braid_bounce_take(struct braid_gpu *gpu, size_t size)
{
	pthread_mutex_lock(&gpu->gpus->mutex);

	struct pooled_bounce *pooled = size > gpu->small.size ? take(gpu, &gpu->large) : NULL;
	pooled = pooled ?: take(gpu, &gpu->small);
	pthread_mutex_unlock(&gpu->gpus->mutex);
	return pooled ? &pooled->bounce : NULL;
}

void braid_bounce_give_back(struct braid_gpu *gpu, struct braid_bounce *bounce)
{
	struct braid_bounces *bounces = bounce->size == gpu->small.size ? &gpu->small : &gpu->large;

	pthread_mutex_lock(&gpu->gpus->mutex);
	braid_list_prepend(&bounces->spare,
			   &container_of(bounce, struct pooled_bounce, bounce)->link);
	pthread_mutex_unlock(&gpu->gpus->mutex);
}

/* That is slow, so it waits until there is a choice among NICs that it has not measured. */
static void measure_distances(struct braid_gpu *gpu, unsigned nics)
{
	struct braid_gpu_facts facts;

	if (nics & (nics - 1) && nics >> gpu->measured_nic_count &&
	    gpu->gpus->vendor->describe(gpu->number, &facts))
		gpu->measured_nic_count =
			braid_measure_pci_distances(gpu->gpus->rails, facts.bus_id, gpu->distances);
}

unsigned braid_gpus_nearest_nics(struct braid_gpus *gpus, const struct braid_allocation *allocation,
				 unsigned nics)
{
	struct braid_gpu *gpu = allocation->is_shareable ? braid_gpu_of(gpus, allocation) : NULL;

	if (!gpu)
		return 0;
	for (unsigned left = nics; left; left &= left - 1)
		if (gpus->rails->nics[__builtin_ctz(left)].cannot_reach_gpus)
			nics &= ~(left & -left);
	pthread_mutex_lock(&gpus->mutex);
	measure_distances(gpu, nics);
	nics = braid_nearest_nics(gpu->distances, nics);
	pthread_mutex_unlock(&gpus->mutex);
	return nics;
}
