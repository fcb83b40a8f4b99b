/* Receive buffers, posted to one queue pair or to a shared receive queue. */
#ifndef BRAID_LINK_RECEIVE_QUEUE_H
#define BRAID_LINK_RECEIVE_QUEUE_H

#include "memory/stock.h"

#define BRAID_REPOST_BATCH 16

struct braid_receive_queue {
	struct braid_stock stock; /* whose spare buffers are those that are not posted */
	struct ibv_qp *qp;
	struct ibv_srq *srq;
	uint64_t tag; /* in the work id of each receive, above its buffer's index */
	unsigned batch;
};

static inline unsigned braid_repost_batch(uint32_t buffer_count)
{
	return braid_max(1, braid_min(BRAID_REPOST_BATCH, buffer_count / 8));
}

/* How many of so many buffers are posted at the least. */
static inline uint32_t braid_receive_capacity(uint32_t buffer_count)
{
	return buffer_count - braid_repost_batch(buffer_count);
}

/* Posts every buffer, once `qp` or `srq` is set. */
int braid_receive_queue_fill(struct braid_receive_queue *receives);
int braid_receive_queue_repost(struct braid_receive_queue *receives);
/* Grows towards `wanted` buffers, and posts what the device has refused. Call it now and then. */
void braid_receive_queue_tend(struct braid_receive_queue *receives, uint32_t wanted);

static inline char *braid_receive_queue_buffer(const struct braid_receive_queue *receives,
					       uint64_t work_id)
{
	return braid_stock_buffer(&receives->stock, (uint32_t)work_id);
}

/* Takes back the buffer of a completion. */
static inline void braid_receive_queue_recycle(struct braid_receive_queue *receives,
					       uint64_t work_id)
{
	struct braid_stock *stock = &receives->stock;
	uint32_t count = stock->spare_count++;

	stock->spare[count] = (uint32_t)work_id;
	if (unlikely(count + 1 >= receives->batch))
		braid_receive_queue_repost(receives);
}

#endif
