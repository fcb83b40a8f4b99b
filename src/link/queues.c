#include "link/queues.h"

#include <fcntl.h>

/* A longer chain would only take more of the caller's stack. */
#define CHAIN_MAX 16

void braid_queue_domain_open(struct braid_queue_domain *domain, const struct braid_nic *nic)
{
	struct ibv_parent_domain_init_attr parent = {
		.pd = nic->protection,
		.td = ibv_alloc_td(nic->context, &(struct ibv_td_init_attr){0})};
	struct ibv_pd *protection =
		parent.td ? ibv_alloc_parent_domain(nic->context, &parent) : NULL;

	if (parent.td && !protection)
		ibv_dealloc_td(parent.td);
	*domain = protection ? (struct braid_queue_domain){nic, protection, parent.td}
			     : (struct braid_queue_domain){nic, nic->protection, NULL};
}

void braid_queue_domain_close(struct braid_queue_domain *domain)
{
	if (!domain->thread)
		return;
	ibv_dealloc_pd(domain->protection);
	ibv_dealloc_td(domain->thread);
}

/* Soft-RoCE's extended poll loses completions before rdma-core 55, and then unlocks twice until 59.
 */
static struct ibv_cq_ex *create_extended_cq(const struct braid_queue_domain *domain,
					    struct ibv_cq_init_attr_ex attributes)
{
	if (braid_nic_is_soft_roce(domain->nic))
		return NULL;
	attributes.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM;
	if (domain->thread) {
		attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
		attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
		attributes.parent_domain = domain->protection;
	}
	return ibv_create_cq_ex(domain->nic->context, &attributes);
}

bool braid_verbs_cq_create(struct braid_verbs_cq *cq, const struct braid_queue_domain *domain,
			   uint32_t size, struct braid_queue_events *events, bool wakes_sleepers)
{
	struct ibv_context *context = domain->nic->context;
	struct ibv_comp_channel *channel = wakes_sleepers ? ibv_create_comp_channel(context) : NULL;

	*cq = (struct braid_verbs_cq){0};
	if (!wakes_sleepers || (channel && !fcntl(channel->fd, F_SETFL, O_NONBLOCK))) {
		cq->extended = create_extended_cq(
			domain, (struct ibv_cq_init_attr_ex){
					.cqe = size, .cq_context = events, .channel = channel});
		cq->plain = cq->extended ? ibv_cq_ex_to_cq(cq->extended)
					 : ibv_create_cq(context, (int)size, events, channel, 0);
	}
	if (channel && !cq->plain)
		ibv_destroy_comp_channel(channel);
	return cq->plain;
}

int braid_verbs_cq_arm(struct braid_verbs_cq *cq)
{
	struct ibv_comp_channel *channel = cq->plain->channel;
	void *context;

	/* Ends: each arming gives one event. Unacknowledged, it would block the queue's destroy. */
	for (struct ibv_cq *notified; !ibv_get_cq_event(channel, &notified, &context);)
		ibv_ack_cq_events(notified, 1);
	return ibv_req_notify_cq(cq->plain, 0) ? -1 : channel->fd;
}

void braid_verbs_cq_destroy(struct braid_verbs_cq *cq)
{
	struct ibv_comp_channel *channel = cq->plain ? cq->plain->channel : NULL;

	if (cq->plain && !ibv_destroy_cq(cq->plain) && channel)
		ibv_destroy_comp_channel(channel);
	*cq = (struct braid_verbs_cq){0};
}

int braid_verbs_cq_poll_extended(struct ibv_cq_ex *cq, struct ibv_wc completions[BRAID_POLL_BATCH])
{
	int count = 0;

	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}))
		return 0;
	do {
		struct ibv_wc *completion = &completions[count++];

		completion->wr_id = cq->wr_id;
		completion->status = cq->status;
		completion->qp_num = ibv_wc_read_qp_num(cq);
		completion->byte_len = cq->status == IBV_WC_SUCCESS ? ibv_wc_read_byte_len(cq) : 0;
	} while (count < BRAID_POLL_BATCH && !ibv_next_poll(cq));
	ibv_end_poll(cq);
	return count;
}

static bool try_qp(struct braid_qp *qp, const struct braid_queue_domain *domain,
		   struct ibv_qp_init_attr plain)
{
	struct ibv_qp_init_attr_ex extended = {.qp_context = plain.qp_context,
					       .send_cq = plain.send_cq,
					       .recv_cq = plain.recv_cq,
					       .srq = plain.srq,
					       .cap = plain.cap,
					       .qp_type = plain.qp_type,
					       .comp_mask = IBV_QP_INIT_ATTR_PD |
							    IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					       .pd = domain->protection,
					       .send_ops_flags = IBV_QP_EX_WITH_SEND};

	if (plain.qp_type == IBV_QPT_RC)
		extended.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE;
	*qp = (struct braid_qp){.plain = ibv_create_qp_ex(domain->nic->context, &extended)};
	if (qp->plain) {
		qp->extended = ibv_qp_to_qp_ex(qp->plain);
		qp->inline_max = extended.cap.max_inline_data;
	} else if (errno != ENOMEM) {
		qp->plain = ibv_create_qp(domain->protection, &plain);
		qp->inline_max = plain.cap.max_inline_data;
	}
	return qp->plain;
}

bool braid_qp_create(struct braid_qp *qp, const struct braid_queue_domain *domain,
		     const struct ibv_qp_init_attr *attributes)
{
	static const uint32_t inline_sizes[] = {256, 128, 96, 64, 32, 0};
	struct ibv_qp_init_attr wanted = *attributes;

	for (size_t i = 0; i < BRAID_COUNT(inline_sizes); i++) {
		wanted.cap.max_inline_data = inline_sizes[i];
		if (try_qp(qp, domain, wanted))
			return true;
	}
	return false;
}

void braid_qp_destroy(struct braid_qp *qp)
{
	if (qp->plain)
		ibv_destroy_qp(qp->plain);
	qp->plain = NULL;
	qp->extended = NULL;
}

static void build_plain(struct ibv_send_wr *wr, const struct braid_work *work, bool is_ud)
{
	wr->wr_id = work->id;
	wr->next = wr + 1;
	wr->sg_list = (struct ibv_sge *)&work->data;
	wr->num_sge = 1;
	wr->opcode = work->opcode;
	wr->send_flags = work->flags;
	if (is_ud) {
		wr->wr.ud.ah = work->ah;
		wr->wr.ud.remote_qpn = work->key;
		wr->wr.ud.remote_qkey = BRAID_QKEY;
	} else if (work->opcode != IBV_WR_SEND) {
		wr->wr.rdma.remote_addr = work->address;
		wr->wr.rdma.rkey = work->key;
	}
}

__attribute__((noinline)) bool braid_post_plainly(struct ibv_qp *qp, const struct braid_work *works,
						  unsigned count)
{
	struct ibv_send_wr wrs[CHAIN_MAX], *refused;

	for (unsigned length; (length = braid_min(count, CHAIN_MAX)); count -= length) {
		for (unsigned i = 0; i < length; i++)
			build_plain(&wrs[i], works++, qp->qp_type == IBV_QPT_UD);
		wrs[length - 1].next = NULL;
		if (unlikely(ibv_post_send(qp, wrs, &refused)))
			return false;
	}
	return true;
}
