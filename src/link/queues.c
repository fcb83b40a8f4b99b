#include "link/queues.h"

#include <fcntl.h>
#include <stdlib.h>

#define INLINE_WANTED 256
#define INLINE_LEAST 32

int braid_inbox_repost(struct braid_inbox *inbox)
{
	struct ibv_recv_wr wrs[BRAID_REPOST_BATCH], *refused = wrs;
	struct ibv_sge entries[BRAID_REPOST_BATCH];
	unsigned count = braid_min(inbox->spent_count, BRAID_REPOST_BATCH);

	for (unsigned i = 0; i < count; i++) {
		uint32_t index = inbox->spent[inbox->spent_count - 1 - i];

		entries[i] =
			(struct ibv_sge){.addr = (uintptr_t)braid_slab_buffer(&inbox->slab, index),
					 .length = inbox->slab.stride,
					 .lkey = inbox->slab.key};
		wrs[i] = (struct ibv_recv_wr){.wr_id = BRAID_WORK_IS_RECEIVE | index,
					      .next = i + 1 < count ? &wrs[i + 1] : NULL,
					      .sg_list = &entries[i],
					      .num_sge = 1};
	}

	int error = inbox->srq ? ibv_post_srq_recv(inbox->srq, wrs, &refused)
			       : ibv_post_recv(inbox->qp, wrs, &refused);
	inbox->spent_count -= error ? refused - wrs : count;
	return error ? -FI_EIO : 0;
}

int braid_inbox_fill(struct braid_inbox *inbox)
{
	uint32_t count = inbox->slab.count;
	int error = 0;

	if (!inbox->spent && !(inbox->spent = calloc(count, sizeof(*inbox->spent))))
		return -FI_ENOMEM;
	inbox->batch = braid_max(1, braid_min(BRAID_REPOST_BATCH, count / 8));
	for (inbox->spent_count = 0; inbox->spent_count < count; inbox->spent_count++)
		inbox->spent[inbox->spent_count] = inbox->spent_count;
	while (inbox->spent_count && !error)
		error = braid_inbox_repost(inbox);
	return error;
}

void braid_inbox_close(struct braid_inbox *inbox)
{
	braid_slab_close(&inbox->slab);
	free(inbox->spent);
}

struct ibv_cq *braid_verbs_cq_create(const struct braid_nic *nic, uint32_t size)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(nic->context);
	struct ibv_cq *cq = NULL;

	if (channel && !fcntl(channel->fd, F_SETFL, O_NONBLOCK))
		cq = ibv_create_cq(nic->context, (int)size, NULL, channel, 0);
	if (channel && !cq)
		ibv_destroy_comp_channel(channel);
	return cq;
}

int braid_verbs_cq_arm(struct ibv_cq *cq)
{
	void *context;

	/* Ends: each arming gives one event. Unacknowledged, it would block the queue's destroy. */
	for (struct ibv_cq *notified; !ibv_get_cq_event(cq->channel, &notified, &context);)
		ibv_ack_cq_events(notified, 1);
	return ibv_req_notify_cq(cq, 0) ? -1 : cq->channel->fd;
}

void braid_verbs_cq_destroy(struct ibv_cq *cq)
{
	struct ibv_comp_channel *channel = cq ? cq->channel : NULL;

	if (cq && !ibv_destroy_cq(cq) && channel)
		ibv_destroy_comp_channel(channel);
}

struct ibv_qp *braid_create_qp(const struct braid_nic *nic, struct ibv_qp_init_attr *attributes)
{
	const struct ibv_qp_cap wanted = attributes->cap;

	for (uint32_t inline_max = INLINE_WANTED;;
	     inline_max = inline_max > INLINE_LEAST ? inline_max / 2 : 0) {
		attributes->cap = wanted;
		attributes->cap.max_inline_data = inline_max;

		struct ibv_qp *qp = ibv_create_qp(nic->protection, attributes);
		if (qp || !inline_max)
			return qp;
	}
}
