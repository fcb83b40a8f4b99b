/*
 * The send queue. Posting only records a request; the NIC reads its buffers some time later, and
 * again for each retry.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/verbs/objects.h"

#define LONGEST_STALL_NS (3 * BRAID_MS)

static void check_request(const struct sim_qp *qp, const struct ibv_send_wr *request)
{
	bool is_read = request->opcode == IBV_WR_RDMA_READ;
	bool is_rdma = is_read || request->opcode == IBV_WR_RDMA_WRITE;

	SIM_REQUIRE(qp->verbs.state == IBV_QPS_RTS || qp->verbs.state == IBV_QPS_SQE ||
			    qp->verbs.state == IBV_QPS_ERR,
		    "posted a send in state %d", qp->verbs.state);
	SIM_REQUIRE(qp->posted - qp->slots_freed < qp->capacity.max_send_wr,
		    "a send queue overflowed: only a polled completion frees slots");
	SIM_REQUIRE(request->opcode == IBV_WR_SEND || (is_rdma && qp->verbs.qp_type == IBV_QPT_RC),
		    "opcode %d is not modelled on this queue pair", request->opcode);
	SIM_REQUIRE((uint32_t)request->num_sge <= qp->capacity.max_send_sge,
		    "a send has too many scatter entries");
	if (!is_read)
		return;
	SIM_REQUIRE(!(request->send_flags & IBV_SEND_INLINE), "a read cannot be inline");
	SIM_REQUIRE(request->num_sge <= qp->context->device->limits.max_sge_rd,
		    "a read has too many scatter entries");
	SIM_REQUIRE(qp->attributes.max_rd_atomic, "posted a read with a read depth of 0");
}

static struct sim_send *copy_inline(const struct sim_qp *qp, const struct ibv_send_wr *request)
{
	struct sim_send *send = sim_allocate(sizeof(*send) + qp->capacity.max_inline_data);
	size_t size = 0;

	for (int i = 0; i < request->num_sge; i++) {
		const struct ibv_sge *entry = &request->sg_list[i];

		SIM_REQUIRE(size + entry->length <= qp->capacity.max_inline_data,
			    "an inline send exceeds the %u bytes granted",
			    qp->capacity.max_inline_data);
		if (entry->length)
			memcpy(send->inline_bytes + size, (void *)(uintptr_t)entry->addr,
			       entry->length);
		size += entry->length;
	}
	send->scatter = (struct sim_scatter){
		.size = size, .count = 1, .pieces = {{send->inline_bytes, size, NULL}}};
	return send;
}

static struct sim_send *record(struct sim_qp *qp, const struct ibv_send_wr *request)
{
	struct sim_send *send;

	if (request->send_flags & IBV_SEND_INLINE) {
		send = copy_inline(qp, request);
	} else {
		send = sim_allocate(sizeof(*send));
		sim_scatter_acquire(&send->scatter, qp->verbs.pd, request->sg_list,
				    request->num_sge, request->opcode == IBV_WR_RDMA_READ);
	}
	SIM_REQUIRE(send->scatter.size <= qp->port->port.max_msg_sz,
		    "a request exceeds the port's largest message");
	send->request = *request;
	send->number = qp->posted++;
	if (qp->signals_all)
		send->request.send_flags |= IBV_SEND_SIGNALED;
	if (qp->verbs.qp_type == IBV_QPT_UD) {
		send->ah = (struct sim_ah *)request->wr.ud.ah;
		SIM_REQUIRE(send->ah && send->ah->verbs.pd == &sim_pd_of(qp->verbs.pd)->verbs,
			    "a UD send needs an address handle of its own PD");
		send->ah->requests++;
	}
	return send;
}

static void count(const struct sim_qp *qp, const struct sim_send *send)
{
	uint64_t *counters = qp->context->owner->counters;
	bool is_ud = qp->verbs.qp_type == IBV_QPT_UD,
	     is_read = send->request.opcode == IBV_WR_RDMA_READ;

	if (send->request.opcode != IBV_WR_SEND) {
		SIM_TRACE(is_read ? "rc: QP %ld posts a read of %ld bytes"
				  : "rc: QP %ld posts a write of %ld bytes",
			  qp->verbs.qp_num, send->scatter.size);
		counters[is_read ? SIM_RC_READS : SIM_RC_WRITES]++;
		return;
	}
	SIM_TRACE(is_ud ? "ud: QP %ld posts %ld bytes" : "rc: QP %ld posts a send of %ld bytes",
		  qp->verbs.qp_num, send->scatter.size);
	counters[is_ud ? SIM_UD_SENDS : SIM_RC_SENDS]++;
	counters[is_ud ? SIM_UD_BYTES : SIM_RC_BYTES] += send->scatter.size;
	counters[SIM_INLINE_SENDS] += !!(send->request.send_flags & IBV_SEND_INLINE);
	counters[SIM_SIGNALLED_SENDS] += !!(send->request.send_flags & IBV_SEND_SIGNALED);
}

int sim_post_send(struct ibv_qp *verbs, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	struct sim_qp *qp = (struct sim_qp *)verbs;

	if (SIM_REFUSES()) {
		*bad = request;
		return ENOMEM;
	}
	for (; request; request = request->next) {
		check_request(qp, request);

		struct sim_send *send = record(qp, request);
		count(qp, send);
		sim_queue_push(&qp->sends, send);
		if (verbs->state != IBV_QPS_RTS)
			sim_send_finish_oldest(qp, IBV_WC_WR_FLUSH_ERR);
	}
	qp->context->owner->counters[SIM_DOORBELLS]++;
	qp->context->owner->counters[SIM_LOCKED_POSTS] += !((struct sim_pd *)verbs->pd)->underlying;
	sim_send_wake(qp);
	sim_stir(qp->context->owner);
	return 0;
}

void sim_send_wake(struct sim_qp *qp)
{
	if (qp->transmitter.position || qp->transmitted == qp->sends.count)
		return;

	uint64_t stall_ns = sim_chance(sim_faults.nic_stall) ? sim_spread(0, LONGEST_STALL_NS) : 0;
	sim_schedule(&qp->transmitter, sim_now() + sim_costs.doorbell_ns + stall_ns);
}

void sim_send_transmit(struct sim_event *event)
{
	struct sim_qp *qp = SIM_CONTAINER(event, struct sim_qp, transmitter);
	struct sim_send *send = sim_queue_at(&qp->sends, qp->transmitted);

	if (!send || qp->context->owner->killed)
		return;

	uint64_t done_ns = (send->ah ? sim_ud_transmit : sim_rc_transmit)(qp, send);
	if (done_ns)
		sim_schedule(event, done_ns);
}

void sim_send_free(struct sim_send *send)
{
	sim_scatter_release(&send->scatter);
	if (send->ah)
		send->ah->requests--;
	free(send);
}

void sim_send_finish_oldest(struct sim_qp *qp, enum ibv_wc_status status)
{
	struct sim_send *send = sim_queue_take(&qp->sends, 0);
	bool is_read = send->request.opcode == IBV_WR_RDMA_READ;
	bool is_write = send->request.opcode == IBV_WR_RDMA_WRITE;
	struct sim_completion completion = {
		.verbs = {.wr_id = send->request.wr_id,
			  .status = status,
			  .opcode = is_read    ? IBV_WC_RDMA_READ
				    : is_write ? IBV_WC_RDMA_WRITE
					       : IBV_WC_SEND,
			  .byte_len = is_read ? send->scatter.size : 0},
		.send_slots_freed = send->number + 1,
	};

	if (qp->transmitted)
		qp->transmitted--;
	/* A failure completes even if it was not signalled. */
	if (status != IBV_WC_SUCCESS || send->request.send_flags & IBV_SEND_SIGNALED)
		sim_complete(qp, completion);
	sim_send_free(send);
}
