#include "link/receive_queue.h"

__attribute__((noinline)) int braid_receive_queue_repost(struct braid_receive_queue *receives)
{
	struct braid_stock *stock = &receives->stock;
	struct ibv_recv_wr wrs[BRAID_REPOST_BATCH], *refused = wrs;
	unsigned count = braid_min(stock->spare_count, BRAID_REPOST_BATCH);
	const uint32_t *index = stock->spare + stock->spare_count;
	uint64_t tag = receives->tag;

	BRAID_ASSERT(count);
	for (struct ibv_recv_wr *wr = wrs; wr < wrs + count; wr++) {
		index--;
		wr->wr_id = tag | *index;
		wr->next = wr + 1;
		wr->sg_list = &stock->buffers[*index];
		wr->num_sge = 1;
	}
	wrs[count - 1].next = NULL;

	int error = receives->srq ? ibv_post_srq_recv(receives->srq, wrs, &refused)
				  : ibv_post_recv(receives->qp, wrs, &refused);
	stock->spare_count -= error ? refused - wrs : count;
	return error ? -EIO : 0;
}

static int repost_down_to(struct braid_receive_queue *receives, uint32_t spare_max)
{
	int error = 0;

	while (receives->stock.spare_count > spare_max && !error)
		error = braid_receive_queue_repost(receives);
	return error;
}

int braid_receive_queue_fill(struct braid_receive_queue *receives)
{
	struct braid_stock *stock = &receives->stock;

	receives->batch = braid_repost_batch(stock->count);
	for (stock->spare_count = 0; stock->spare_count < stock->count; stock->spare_count++)
		stock->spare[stock->spare_count] = stock->spare_count;
	return repost_down_to(receives, 0);
}

void braid_receive_queue_tend(struct braid_receive_queue *receives, uint32_t wanted)
{
	braid_stock_grow(&receives->stock, wanted);
	receives->batch = braid_repost_batch(receives->stock.count);
	repost_down_to(receives, receives->batch - 1);
}
