#include "memory/region.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

/*
 * One receive queue gets at most this share of a NIC's lockable memory. The rest is for the other
 * queue, their send buffers, often a second endpoint, and the application's memory.
 */
#define RECEIVE_SHARE 8

static struct ibv_mr *register_pages(const struct braid_region *region, const struct braid_nic *nic)
{
	/* Nobody takes the order of bytes for a sign: a completion or a flush tells that all are
	 * in. */
	int ordering = region->keeps_order || region->gpus ? 0 : IBV_ACCESS_RELAXED_ORDERING;

	return ibv_reg_mr_iova2(nic->protection, region->range.iov_base, region->range.iov_len,
				(uintptr_t)region->range.iov_base, region->access | ordering);
}

/* It gives EOPNOTSUPP too if the GPU exports none. */
static struct ibv_mr *register_dmabuf(const struct braid_region *region,
				      const struct braid_nic *nic)
{
	uintptr_t start = (uintptr_t)region->range.iov_base, offset = start % getpagesize();
	int file = braid_gpus_vendor(region->gpus)
			   ->export_dmabuf(
				   &region->allocation, (void *)(start - offset),
				   braid_round_up(offset + region->range.iov_len, getpagesize()));

	if (file < 0) {
		errno = EOPNOTSUPP;
		return NULL;
	}

	struct ibv_mr *registration = ibv_reg_dmabuf_mr(
		nic->protection, offset, region->range.iov_len, start, file, region->access);
	int error = errno;
	close(file);
	errno = error;
	return registration;
}

/* A kernel with a peer-memory module takes a GPU's addresses as it does the host's. */
static struct ibv_mr *register_on_gpu(const struct braid_region *region, struct braid_nic *nic)
{
	struct ibv_mr *registration = register_dmabuf(region, nic);
	bool lacks_dmabuf = !registration && braid_means_no_dmabuf(errno);

	if (!registration && !(registration = register_pages(region, nic)) && lacks_dmabuf &&
	    errno == EFAULT)
		nic->cannot_reach_gpus = true;
	return registration;
}

struct ibv_mr *braid_region_on(struct braid_region *region, struct braid_nic *nic)
{
	struct ibv_mr *registration = region->registrations[nic->index];

	if (!registration && !(registration = region->gpus ? register_on_gpu(region, nic)
							   : register_pages(region, nic)))
		braid_info("%s cannot register %zu bytes: %s\n", nic->name, region->range.iov_len,
			   strerror(errno));
	region->registrations[nic->index] = registration;
	return registration;
}

void braid_region_release(struct braid_region *region)
{
	for (unsigned i = 0; i < BRAID_NIC_MAX; i++) {
		struct ibv_mr *registration = region->registrations[i];

		if (!registration)
			continue;
		region->registrations[i] = NULL;
		ibv_dereg_mr(registration);
	}
}

static bool try_slab(struct braid_slab *slab, const struct braid_nic *nic, int access)
{
	size_t size = (size_t)slab->stride * slab->count;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return false;
	/* Spares a fork from copying pinned pages that the child cannot use. */
	madvise(memory, size, MADV_DONTFORK);
	slab->region = (struct braid_region){.range = {memory, size},
					     .access = access,
					     .keeps_order = access & IBV_ACCESS_REMOTE_READ};

	struct ibv_mr *registration = register_pages(&slab->region, nic);
	if (!registration) {
		braid_info("%s cannot register %zu bytes: %s\n", nic->name, size, strerror(errno));
		braid_slab_close(slab);
		return false;
	}
	slab->region.registrations[nic->index] = registration;
	slab->key = registration->lkey;
	return true;
}

int braid_slab_open_readable(struct braid_slab *slab, const struct braid_nic *nic, uint32_t size)
{
	*slab = (struct braid_slab){.stride = size, .count = 1};
	return try_slab(slab, nic, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ) ? 0 : -ENOMEM;
}

uint32_t braid_slab_share(const struct braid_nic *nic, uint32_t buffer_size, uint32_t wanted)
{
	return braid_min(wanted, braid_max(nic->lockable_bytes / RECEIVE_SHARE / buffer_size,
					   BRAID_SLAB_COUNT_MIN));
}

int braid_slab_open(struct braid_slab *slab, const struct braid_nic *nic, uint32_t buffer_size,
		    uint32_t count)
{
	*slab = (struct braid_slab){.stride = braid_round_up(buffer_size, BRAID_CACHE_LINE),
				    .count = count};
	while (!try_slab(slab, nic, IBV_ACCESS_LOCAL_WRITE)) {
		if (slab->count <= BRAID_SLAB_COUNT_MIN)
			return -ENOMEM;
		slab->count = braid_max(slab->count / 2, BRAID_SLAB_COUNT_MIN);
	}
	return 0;
}

void braid_slab_close(struct braid_slab *slab)
{
	braid_region_release(&slab->region);
	if (slab->region.range.iov_base)
		munmap(slab->region.range.iov_base, slab->region.range.iov_len);
	slab->region.range.iov_base = NULL;
}
