/* A range of memory, registered with each NIC when that NIC first needs it. */
#ifndef BRAID_MEMORY_REGION_H
#define BRAID_MEMORY_REGION_H

#include "gpu/gpus.h"

#define BRAID_SLAB_COUNT_MIN 16

struct braid_region {
	struct iovec range;
	int access;
	bool keeps_order;	 /* a read of it must not pass earlier writes */
	struct braid_gpus *gpus; /* NULL for the host's memory, whose allocation is all zeroes */
	struct braid_allocation allocation;
	struct ibv_mr *_Atomic registrations[BRAID_NIC_MAX];
};

/* For an error of ibv_reg_dmabuf_mr: whether the kernel or the NIC's driver lacks that call. */
static inline bool braid_means_no_dmabuf(int error)
{
	return error == EOPNOTSUPP || error == EPROTONOSUPPORT;
}

/* NULL if the NIC refuses; callers then copy instead. */
struct ibv_mr *braid_region_on(struct braid_region *region, struct braid_nic *nic);
void braid_region_release(struct braid_region *region);

/* Equal buffers of our own, registered with one NIC for as long as a link is open. */
struct braid_slab {
	struct braid_region region;
	uint32_t key;
	uint32_t stride;
	uint32_t count;
};

/* Memory that holds nothing, and that peers read to flush their writes. */
int braid_slab_open_readable(struct braid_slab *slab, const struct braid_nic *nic, uint32_t size);
/* How many receive buffers one queue may have, so that the first does not lock all there is. */
uint32_t braid_slab_share(const struct braid_nic *nic, uint32_t buffer_size, uint32_t wanted);
/* Gives fewer than `count` buffers when the limit on locked memory allows no more. */
int braid_slab_open(struct braid_slab *slab, const struct braid_nic *nic, uint32_t buffer_size,
		    uint32_t count);
void braid_slab_close(struct braid_slab *slab);

static inline char *braid_slab_buffer(const struct braid_slab *slab, uint32_t index)
{
	return (char *)slab->region.range.iov_base + (size_t)index * slab->stride;
}

#endif
