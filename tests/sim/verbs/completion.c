/* Completion queues. Polling one is what frees a queue pair's send slots. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/sim/model/ticker.h"
#include "tests/sim/verbs/objects.h"

/* A channel serves one queue. Its descriptor is real, and counts that queue's events. */
struct sim_channel {
	struct ibv_comp_channel verbs;
	struct sim_cq *cq;
	unsigned events;
	bool known_nonblocking;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	if (SIM_REFUSES())
		return NULL;

	struct sim_channel *channel = sim_allocate(sizeof(*channel));

	channel->verbs =
		(struct ibv_comp_channel){context, eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), 0};
	sim_context_of(context)->children++;
	return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *verbs)
{
	SIM_REQUIRE(!((struct sim_channel *)verbs)->cq, "destroyed a channel that a CQ still uses");
	sim_context_of(verbs->context)->children--;
	close(verbs->fd);
	free(verbs);
	return 0;
}

int sim_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	if (SIM_REFUSES())
		return ENOMEM;
	SIM_REQUIRE(verbs->channel && !solicited_only, "armed a CQ in a way that is not modelled");
	((struct sim_cq *)verbs)->is_armed = true;
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **notified, void **context)
{
	if (SIM_REFUSES())
		return -1;

	struct sim_channel *channel = (struct sim_channel *)verbs;
	struct sim_cq *cq = channel->cq;
	eventfd_t one;

	SIM_REQUIRE(channel->known_nonblocking || fcntl(verbs->fd, F_GETFL) & O_NONBLOCK,
		    "ibv_get_cq_event could block");
	channel->known_nonblocking = true;
	if (!channel->events) {
		errno = EAGAIN;
		return -1;
	}
	eventfd_read(verbs->fd, &one);
	channel->events--;
	cq->unacked_events++;
	*notified = &cq->verbs;
	*context = cq->verbs.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *verbs, unsigned count)
{
	((struct sim_cq *)verbs)->unacked_events -= count;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	if (SIM_REFUSES())
		return NULL;
	SIM_REQUIRE(!comp_vector, "completion vectors are not modelled");
	if (cqe < 1 || cqe > sim_context_of(context)->device->limits.max_cqe)
		return sim_refuse(EINVAL);

	size_t size = sim_ring_bytes(cqe + 1, 64);
	if (!sim_lock(size))
		return sim_refuse(ENOMEM);

	struct sim_cq *cq = sim_allocate(sizeof(*cq));
	cq->locked_bytes = size;
	cq->verbs = (struct ibv_cq){
		.context = context, .cq_context = cq_context, .cqe = cqe, .channel = channel};
	if (channel)
		((struct sim_channel *)channel)->cq = cq;
	sim_context_of(context)->children++;
	return &cq->verbs;
}

int ibv_destroy_cq(struct ibv_cq *verbs)
{
	struct sim_cq *cq = (struct sim_cq *)verbs;

	SIM_REQUIRE(!cq->users, "destroyed a CQ that a queue pair still uses");
	SIM_REQUIRE(!cq->unacked_events, "destroyed a CQ with an unacked event, which blocks");
	if (verbs->channel)
		((struct sim_channel *)verbs->channel)->cq = NULL;
	sim_event_forget(sim_context_of(verbs->context), cq);
	sim_context_of(verbs->context)->children--;
	sim_queue_free(&cq->completions);
	sim_unlock(cq->locked_bytes);
	free(cq);
	return 0;
}

/* ibv_poll_cq(3) promises only four fields of a failed completion. */
static void spoil(struct ibv_wc *completion)
{
	struct ibv_wc kept = *completion;

	sim_scribble(completion, sizeof(*completion));
	completion->opcode = SIM_PICK(IBV_WC_SEND, IBV_WC_RECV, IBV_WC_RDMA_READ, 0xff);
	completion->wr_id = kept.wr_id;
	completion->status = kept.status;
	completion->qp_num = kept.qp_num;
	completion->vendor_err = 0;
}

void sim_complete(struct sim_qp *qp, struct sim_completion completion)
{
	struct sim_cq *cq =
		(struct sim_cq *)(completion.is_receive ? qp->verbs.recv_cq : qp->verbs.send_cq);

	if (cq->has_failed)
		return;

	struct sim_completion *queued = sim_allocate(sizeof(*queued));
	SIM_REQUIRE(cq->completions.count < (size_t)cq->verbs.cqe,
		    "a CQ of %d entries overran at rank %d", cq->verbs.cqe,
		    qp->context->owner->rank);
	*queued = completion;
	queued->qp = qp;
	queued->verbs.qp_num = qp->verbs.qp_num;
	if (queued->verbs.status != IBV_WC_SUCCESS)
		spoil(&queued->verbs);
	sim_queue_push(&cq->completions, queued);
	qp->context->owner->counters[SIM_SEND_COMPLETIONS] += !completion.is_receive;
	if (cq->is_armed) {
		eventfd_write(cq->verbs.channel->fd, 1);
		((struct sim_channel *)cq->verbs.channel)->events++;
		sim_note_readable(cq->verbs.channel->fd);
	}
	cq->is_armed = false;
	sim_stir(qp->context->owner);
}

void sim_cq_forget(struct ibv_cq *verbs, struct sim_qp *qp)
{
	struct sim_cq *cq = (struct sim_cq *)verbs;

	for (size_t i = cq->completions.count; i-- > 0;) {
		struct sim_completion *completion = sim_queue_at(&cq->completions, i);

		if (completion->qp != qp)
			continue;
		completion->qp = NULL;
		if (qp->context->device->soft)
			continue;
		if (completion->is_receive && qp->verbs.srq)
			((struct sim_srq *)qp->verbs.srq)->leaked_buffers = true;
		free(sim_queue_take(&cq->completions, i));
	}
}

int sim_poll_cq(struct ibv_cq *verbs, int capacity, struct ibv_wc *completions)
{
	if (SIM_REFUSES())
		return -1;

	struct sim_cq *cq = (struct sim_cq *)verbs;
	int count = 0;

	SIM_REQUIRE(
		!cq->has_no_lock || sim_now() >= cq->cleaned_until_ns || sim_self()->is_on_errand,
		"polled a CQ that has no lock while another thread destroyed a queue pair on it");
	if (cq->has_failed)
		return -1;
	while (count < capacity && cq->completions.count) {
		struct sim_completion *completion = sim_queue_take(&cq->completions, 0);

		if (completion->qp && !completion->is_receive)
			completion->qp->slots_freed = completion->send_slots_freed;
		completions[count++] = completion->verbs;
		free(completion);
	}
	return count;
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return "success";
	case IBV_WC_WR_FLUSH_ERR:
		return "flushed";
	case IBV_WC_RETRY_EXC_ERR:
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return "out of retries";
	default:
		return "failed";
	}
}
