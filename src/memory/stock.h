/*
 * Equal buffers of our own, registered with one NIC. A stock may start small and grow, so that a
 * link pins what its traffic needs. It never shrinks.
 */
#ifndef BRAID_MEMORY_STOCK_H
#define BRAID_MEMORY_STOCK_H

#include "memory/region.h"

/* Each growth at least doubles it. */
#define BRAID_STOCK_SLABS 6

struct braid_stock {
	struct ibv_sge *buffers; /* by index */
	uint32_t *spare;	 /* indices; the last is taken first */
	uint32_t spare_count, count, limit;
	unsigned slab_count;
	struct braid_slab slabs[BRAID_STOCK_SLABS];

	const struct braid_nic *nic;
	struct braid_errand *growth; /* opens the next slab */
	uint32_t growth_count;
};

/* It has fewer than `count` buffers, for good, if the limit on locked memory allows no more. */
int braid_stock_open(struct braid_stock *stock, const struct braid_nic *nic, uint32_t buffer_size,
		     uint32_t count, uint32_t limit);
/* Accepts one that is all zeroes. */
void braid_stock_close(struct braid_stock *stock);
/* Grows towards `wanted` buffers by an errand, so call it now and then. New ones are spare. */
void braid_stock_grow(struct braid_stock *stock, uint32_t wanted);

static inline char *braid_stock_buffer(const struct braid_stock *stock, uint32_t index)
{
	return (char *)(uintptr_t)stock->buffers[index].addr;
}

/* The start of the buffer that an address lies in, or NULL. */
static inline char *braid_stock_find(const struct braid_stock *stock, char *address)
{
	for (const struct braid_slab *slab = stock->slabs; slab < stock->slabs + stock->slab_count;
	     slab++) {
		size_t offset = (uintptr_t)address - (uintptr_t)slab->region.range.iov_base;

		if (offset < slab->region.range.iov_len)
			return address - (uint32_t)offset % slab->stride;
	}
	return NULL;
}

#endif
