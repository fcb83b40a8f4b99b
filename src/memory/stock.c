#include "memory/stock.h"

#include <stdlib.h>

static void add_slab(struct braid_stock *stock, uint32_t asked_count)
{
	const struct braid_slab *slab = &stock->slabs[stock->slab_count];
	uint32_t count = slab->region.range.iov_base ? slab->count : 0;

	for (uint32_t i = 0; i < count; i++) {
		stock->buffers[stock->count] = (struct ibv_sge){
			(uintptr_t)braid_slab_buffer(slab, i), slab->stride, slab->key};
		stock->spare[stock->spare_count++] = stock->count++;
	}
	stock->slab_count += count > 0;
	if (count < asked_count || stock->slab_count == BRAID_STOCK_SLABS)
		stock->limit = stock->count;
}

int braid_stock_open(struct braid_stock *stock, const struct braid_nic *nic, uint32_t buffer_size,
		     uint32_t count, uint32_t limit)
{
	count = braid_min(count, limit);
	*stock = (struct braid_stock){.buffers = calloc(limit, sizeof(*stock->buffers)),
				      .spare = calloc(limit, sizeof(*stock->spare)),
				      .limit = limit,
				      .nic = nic};
	if (!stock->buffers || !stock->spare ||
	    braid_slab_open(stock->slabs, nic, buffer_size, count)) {
		braid_stock_close(stock);
		return -ENOMEM;
	}
	add_slab(stock, count);
	return 0;
}

void braid_stock_close(struct braid_stock *stock)
{
	braid_errand_cancel(&stock->growth);
	for (unsigned i = 0; i < BRAID_STOCK_SLABS; i++)
		braid_slab_close(&stock->slabs[i]);
	free(stock->buffers);
	free(stock->spare);
	*stock = (struct braid_stock){0};
}

static void open_next_slab(void *argument)
{
	struct braid_stock *stock = argument;

	braid_slab_open(&stock->slabs[stock->slab_count], stock->nic, stock->slabs[0].stride,
			stock->growth_count);
}

void braid_stock_grow(struct braid_stock *stock, uint32_t wanted)
{
	if (!stock->growth) {
		if (stock->count >= braid_min(wanted, stock->limit))
			return;
		stock->growth_count =
			braid_min(braid_max(wanted, 2ULL * stock->count), stock->limit) -
			stock->count;
		stock->growth = braid_errand_start(stock->nic->helpers, open_next_slab, stock);
	}
	if (braid_errand_is_over(&stock->growth))
		add_slab(stock, stock->growth_count);
}
