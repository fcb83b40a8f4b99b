/*
 * The verbs plumbing that UD and RC share. It uses thread domains and the extended calls where a
 * device has them, and the plain ones elsewhere.
 */
#ifndef BRAID_LINK_QUEUES_H
#define BRAID_LINK_QUEUES_H

#include "link/link.h"

#define BRAID_POLL_BATCH 16
/* Any value below 2^31 will do; those above are privileged. */
#define BRAID_QKEY 0x0b4a1d00

/*
 * The domain of one carrier's queues. With a thread domain, the provider takes no lock for them.
 * Destroying a queue pair then must not overlap a poll of its queue, which it cleans.
 */
struct braid_queue_domain {
	const struct braid_nic *nic;
	struct ibv_pd *protection; /* the NIC's, or a parent domain over it */
	struct ibv_td *thread;	   /* or NULL */
};

void braid_queue_domain_open(struct braid_queue_domain *domain, const struct braid_nic *nic);
/* Accepts one that is all zeroes. */
void braid_queue_domain_close(struct braid_queue_domain *domain);

struct braid_verbs_cq {
	struct ibv_cq *plain;
	struct ibv_cq_ex *extended; /* the same queue, or NULL */
};

/* False if the device has none to give. */
bool braid_verbs_cq_create(struct braid_verbs_cq *cq, const struct braid_queue_domain *domain,
			   uint32_t size, struct braid_queue_events *events, bool wakes_sleepers);
/* Returns the descriptor that the next completion makes readable. */
int braid_verbs_cq_arm(struct braid_verbs_cq *cq);
/* Accepts one that is all zeroes. */
void braid_verbs_cq_destroy(struct braid_verbs_cq *cq);
int braid_verbs_cq_poll_extended(struct ibv_cq_ex *cq, struct ibv_wc completions[BRAID_POLL_BATCH]);

/* Gives their number, or a negative one. Only the id, status, queue pair and length are set. */
static inline int braid_verbs_cq_poll(struct braid_verbs_cq *cq,
				      struct ibv_wc completions[BRAID_POLL_BATCH])
{
	return cq->extended ? braid_verbs_cq_poll_extended(cq->extended, completions)
			    : ibv_poll_cq(cq->plain, BRAID_POLL_BATCH, completions);
}

struct braid_qp {
	struct ibv_qp *plain;
	struct ibv_qp_ex *extended; /* the same queue pair, or NULL */
	uint32_t inline_max;
};

/* Asks for less inline data until the device agrees. False, with errno, if it never does. */
bool braid_qp_create(struct braid_qp *qp, const struct braid_queue_domain *domain,
		     const struct ibv_qp_init_attr *attributes);
/* Accepts one that is all zeroes. */
void braid_qp_destroy(struct braid_qp *qp);

static inline bool braid_fits_inline(const struct braid_packet *packet, const struct braid_qp *qp)
{
	return !packet->tail.iov_len && packet->head.iov_len <= qp->inline_max;
}

struct braid_work {
	uint64_t id;
	struct ibv_sge data;
	enum ibv_wr_opcode opcode;
	unsigned flags; /* IBV_SEND_INLINE and IBV_SEND_SIGNALED */
	/* Of RDMA, the peer's address and key. Of a datagram, its handle and queue pair. */
	union {
		uint64_t address;
		struct ibv_ah *ah;
	};
	uint32_t key;
};

bool braid_post_plainly(struct ibv_qp *qp, const struct braid_work *works, unsigned count);

BRAID_INLINE void braid_build_extended(struct ibv_qp_ex *qp, struct braid_work work, bool is_ud)
{
	qp->wr_id = work.id;
	qp->wr_flags = work.flags;
	if (is_ud || work.opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (work.opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, work.key, work.address);
	else
		ibv_wr_rdma_write(qp, work.key, work.address);
	if (is_ud)
		ibv_wr_set_ud_addr(qp, work.ah, work.key, BRAID_QKEY);
	if (work.flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)work.data.addr, work.data.length);
	else
		ibv_wr_set_sge(qp, work.data.lkey, work.data.addr, work.data.length);
}

/*
 * Posts at least one, with one doorbell. There must be room, so false means that the queue pair is
 * broken. Some of them may have been posted even then.
 */
BRAID_INLINE bool braid_post(const struct braid_qp *qp, const struct braid_work *works,
			     unsigned count, bool is_ud)
{
	struct ibv_qp_ex *extended = qp->extended;

	if (!extended)
		return braid_post_plainly(qp->plain, works, count);
	ibv_wr_start(extended);
	for (unsigned i = 0; i < count; i++)
		braid_build_extended(extended, works[i], is_ud);
	return !ibv_wr_complete(extended);
}

#endif
