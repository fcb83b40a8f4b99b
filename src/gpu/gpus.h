/* A context's means to reach the memory of GPUs. Any thread may call. */
#ifndef BRAID_GPU_GPUS_H
#define BRAID_GPU_GPUS_H

#include "base/buffer.h"
#include "base/list.h"
#include "gpu/vendor.h"
#include "rail/rail.h"

/* Bytes by the way that they went. A copy between processes counts at its receiver. */
struct braid_gpu_stats {
	_Atomic uint64_t staged_bytes, ipc_bytes, ipc_opens;
};

struct BRAID_PRIVATE braid_gpus {
	const struct braid_vendor *vendor; /* NULL if this context takes only the host's memory */
	struct braid_rails *rails;
	uint64_t token; /* tells our allocations from those of others with the same address */
	struct braid_gpu_stats stats;

	pthread_mutex_t mutex; /* guards the rest, and the lists of each GPU */
	struct braid_list known;
	struct braid_list mappings, closing; /* see sharing.c */
	unsigned mapping_count;
	struct braid_helpers *helpers;
	struct braid_errand *closer;
};

/* For zeroed memory. `rails` must outlive it. */
int braid_gpus_open(struct braid_gpus *gpus, bool is_allowed, struct braid_rails *rails);
/* It may wait for the application's kernels. */
void braid_gpus_close(struct braid_gpus *gpus);

/* NULL if it takes only the host's memory. */
static inline const struct braid_vendor *braid_gpus_vendor(const struct braid_gpus *gpus)
{
	return gpus->vendor;
}

static inline const struct braid_gpu_stats *braid_gpus_stats(const struct braid_gpus *gpus)
{
	return &gpus->stats;
}

/*
 * Makes it BRAID_GPU_MEMORY if any of its segments is on a GPU. On first meeting an allocation it
 * waits for the application's default stream, so call it with no lock.
 */
void braid_gpus_locate(struct braid_gpus *gpus, struct braid_buffer *buffer);
/* False unless the range lies in one allocation that a NIC or a process may share. */
bool braid_gpus_find_shareable(const struct braid_gpus *gpus, struct iovec range,
			       struct braid_allocation *allocation);
/* Of a set of NICs, those that may reach the allocation and are nearest to it. */
unsigned braid_gpus_nearest_nics(struct braid_gpus *gpus, const struct braid_allocation *allocation,
				 unsigned nics);

#endif
