#include "link/ud_queue.h"

#include <stdlib.h>
#include <unistd.h>

/*
 * Room for a hello and a frame from each of a thousand peers at once. One more would double the
 * ring of its completion queue.
 */
#define RECEIVE_DEPTH 2047
/* The buffers of a queue that starts small. */
#define FIRST_RECEIVES 96
#define FIRST_SENDS 32
/* A send slot is freed only by a later signalled completion, so one in this many is signalled. */
#define SIGNAL_INTERVAL 16
#define LAST_SEND_NS (50 * BRAID_US)

size_t braid_ud_least_locked(const struct braid_rail *rail)
{
	size_t stride = braid_round_up(BRAID_GRH_SIZE + rail->locator.mtu, BRAID_CACHE_LINE);

	return braid_round_up(BRAID_SLAB_COUNT_MIN * stride, getpagesize()) +
	       braid_round_up(sizeof(struct braid_send_buffer) + rail->locator.mtu, getpagesize());
}

static int open_buffers(struct braid_ud_queue *queue, uint32_t mtu, bool starts_small)
{
	const struct braid_nic *nic = queue->nic;
	uint32_t limit = braid_min(nic->limits.max_qp_wr, nic->limits.max_cqe / 2);
	uint32_t receive_depth = braid_slab_share(nic, BRAID_GRH_SIZE + mtu, RECEIVE_DEPTH);
	uint32_t send_depth = BRAID_UD_SEND_DEPTH;

	while (send_depth > braid_min(limit, (receive_depth + 1) / 4))
		send_depth /= 2;
	/* With little lockable memory, each attempt leaves more of it for the receive side. */
	for (; send_depth; send_depth /= 4) {
		queue->send_depth = send_depth;
		if (braid_send_buffers_open(&queue->sends, nic, mtu,
					    starts_small ? FIRST_SENDS : send_depth, send_depth))
			break;
		if (!braid_stock_open(&queue->receives.stock, nic, BRAID_GRH_SIZE + mtu,
				      starts_small ? FIRST_RECEIVES : RECEIVE_DEPTH,
				      braid_min(receive_depth, limit)))
			return 0;
		braid_stock_close(&queue->sends.stock);
	}
	return -ENOMEM;
}

static void place_on(struct braid_ud_queue *queue, const struct braid_rail *rail)
{
	queue->placement = (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT,
						.pkey_index = rail->pkey_index,
						.port_num = rail->port_number,
						.qkey = BRAID_QKEY};
}

static int start(struct braid_ud_queue *queue)
{
	struct ibv_qp_attr attributes = queue->placement;

	if (ibv_modify_qp(queue->qp.plain, &attributes,
			  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY))
		return -EIO;
	attributes.qp_state = IBV_QPS_RTR;
	if (ibv_modify_qp(queue->qp.plain, &attributes, IBV_QP_STATE))
		return -EIO;
	attributes.qp_state = IBV_QPS_RTS;
	if (ibv_modify_qp(queue->qp.plain, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN))
		return -EIO;
	return braid_receive_queue_fill(&queue->receives);
}

static int build(struct braid_ud_queue *queue)
{
	uint32_t receive_depth = queue->receives.stock.limit;

	if (!braid_verbs_cq_create(&queue->cq, &queue->domain, receive_depth, &queue->events,
				   true) ||
	    !braid_verbs_cq_create(&queue->send_cq, &queue->domain, queue->send_depth,
				   &queue->events, false))
		return errno == ENOMEM ? -ENOMEM : -ENOSPC;

	struct ibv_qp_init_attr init = {.send_cq = queue->send_cq.plain,
					.recv_cq = queue->cq.plain,
					.cap = {.max_send_wr = queue->send_depth,
						.max_recv_wr = receive_depth,
						.max_send_sge = 1,
						.max_recv_sge = 1},
					.qp_type = IBV_QPT_UD};
	if (!braid_qp_create(&queue->qp, &queue->domain, &init))
		return errno == ENOMEM ? -ENOMEM : -ENOSPC;
	queue->receives.qp = queue->qp.plain;
	return start(queue);
}

static void demolish(struct braid_ud_queue *queue)
{
	braid_qp_destroy(&queue->qp);
	braid_verbs_cq_destroy(&queue->cq);
	braid_verbs_cq_destroy(&queue->send_cq);
}

/* The queue pair keeps its number through a reset, so peers need not hear of it. */
static bool restart(struct braid_ud_queue *queue)
{
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RESET};
	struct ibv_wc stale[BRAID_POLL_BATCH];

	if (!queue->qp.plain || queue->events.has_failed ||
	    ibv_modify_qp(queue->qp.plain, &attributes, IBV_QP_STATE))
		return false;
	/* Ends: a queue pair in reset adds no completion. */
	while (braid_verbs_cq_poll(&queue->cq, stale) > 0 ||
	       braid_verbs_cq_poll(&queue->send_cq, stale) > 0)
		;
	return !start(queue);
}

/* A failed completion queue is of no more use, and irdma's queue pairs never leave a reset. */
static void repair(void *argument)
{
	struct braid_ud_queue *queue = argument;

	if ((queue->is_repaired = restart(queue)))
		return;
	demolish(queue);
	queue->events.has_failed = false;
	queue->is_repaired = !build(queue);
}

void braid_ud_queue_complete(struct braid_ud_queue *queue, uint64_t until)
{
	for (; queue->completed < until; queue->completed++)
		if (queue->held[queue->completed % BRAID_UD_SEND_DEPTH])
			braid_send_buffer_release(
				queue->held[queue->completed % BRAID_UD_SEND_DEPTH]);
}

void braid_ud_queue_grow(struct braid_ud_queue *queue, bool is_in_use)
{
	if (queue->is_broken)
		return;
	braid_receive_queue_tend(&queue->receives, is_in_use ? RECEIVE_DEPTH : 0);
	braid_stock_grow(&queue->sends.stock,
			 is_in_use && queue->sends.was_short ? BRAID_UD_SEND_DEPTH : 0);
}

void braid_ud_queue_tend(struct braid_ud_queue *queue, const struct braid_rail *rail)
{
	queue->is_broken |=
		queue->events.has_failed || queue->placement.pkey_index != rail->pkey_index;
	if (!queue->is_broken)
		return;
	if (!queue->repair) {
		place_on(queue, rail);
		queue->repair = braid_errand_start(queue->nic->helpers, repair, queue);
	}
	if (braid_errand_is_over(&queue->repair) && queue->is_repaired) {
		braid_ud_queue_complete(queue, queue->posted);
		queue->is_broken = queue->placement.pkey_index != rail->pkey_index;
	}
}

void braid_ud_queue_stop(struct braid_ud_queue *queue)
{
	braid_errand_cancel(&queue->repair);
	/* The last send is often a FIN or its reply, and goes down with the queue pair. */
	if (queue->qp.plain && queue->posted != queue->completed)
		braid_host_nap(LAST_SEND_NS);
	demolish(queue);
}

void braid_ud_queue_release(struct braid_ud_queue *queue)
{
	if (--queue->users)
		return;
	braid_ud_queue_stop(queue);
	braid_stock_close(&queue->sends.stock);
	braid_stock_close(&queue->receives.stock);
	braid_queue_domain_close(&queue->domain);
	free(queue);
}

int braid_ud_queue_open(const struct braid_rail *rail, bool starts_small,
			struct braid_ud_queue **opened)
{
	struct braid_ud_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return -ENOMEM;
	queue->nic = rail->nic;
	queue->users = 1;
	place_on(queue, rail);
	braid_queue_domain_open(&queue->domain, rail->nic);

	int error = open_buffers(queue, rail->locator.mtu, starts_small);
	if (error || (error = build(queue))) {
		braid_ud_queue_release(queue);
		return error;
	}
	/* Half of the buffers may be lent, and unsignalled sends must not hold all the rest. */
	for (queue->signal_mask = SIGNAL_INTERVAL - 1;
	     2 * queue->signal_mask >= queue->sends.stock.count;)
		queue->signal_mask /= 2;
	*opened = queue;
	return 0;
}
