/* A queue pair's life: creation, the state machine with its attributes, failure, destruction. */
#include <stdlib.h>

#include "tests/sim/verbs/objects.h"

#define FIRST_QP_NUMBER 0x11
#define PRIVILEGED_QKEY 0x80000000U
#define LONGEST_DRAIN_NS (300 * BRAID_US)

/* The required attributes are those of ibv_modify_qp(3). */
static const struct transition {
	enum ibv_qp_type type;
	enum ibv_qp_state from, to;
	int required, optional;
} transitions[] = {
	{IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
	{IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
	{IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
	{IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT,
	 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
	{IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
	 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		 IBV_QP_MIN_RNR_TIMER,
	 IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS},
	{IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
	 IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		 IBV_QP_TIMEOUT,
	 IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
};

struct sim_qp *sim_qp_find(const struct sim_device *device, uint32_t number)
{
	struct sim_qp *qp;

	for (size_t i = 0; (qp = sim_queue_at(&device->qps, i)); i++)
		if (qp->verbs.qp_num == number)
			return qp;
	return NULL;
}

static bool is_taken(const struct sim_device *device, uint32_t number)
{
	return sim_qp_find(device, number) ||
	       (device->second_port && sim_qp_find(device->second_port, number));
}

static uint32_t choose_number(struct sim_device *device)
{
	uint32_t number = FIRST_QP_NUMBER;

	if (!device->reuses_qp_numbers)
		return number + device->last_qp_number++;
	while (is_taken(device, number))
		number++;
	return number;
}

static bool is_within_limits(const struct sim_device *device, const struct ibv_qp_init_attr *wanted)
{
	const struct ibv_qp_cap *capacity = &wanted->cap;
	uint32_t requests = device->limits.max_qp_wr, entries = device->limits.max_sge;

	return capacity->max_send_wr <= requests && capacity->max_send_sge <= entries &&
	       capacity->max_inline_data <= device->max_inline &&
	       (wanted->srq ||
		(capacity->max_recv_wr <= requests && capacity->max_recv_sge <= entries));
}

/* A device may grant more than was asked for, and says so. */
static void round_up(const struct sim_device *device, struct ibv_qp_cap *capacity)
{
	uint32_t inline_size = (capacity->max_inline_data + 63) / 64 * 64;

	capacity->max_inline_data =
		inline_size < device->max_inline ? inline_size : device->max_inline;
	while (capacity->max_send_wr & (capacity->max_send_wr - 1))
		capacity->max_send_wr++;
}

/* A send request takes whole blocks of 64 bytes, of which one is for its header. */
static size_t ring_bytes(const struct ibv_qp_init_attr *wanted)
{
	const struct ibv_qp_cap *capacity = &wanted->cap;

	return sim_ring_bytes((size_t)capacity->max_send_wr *
				      (1 + (capacity->max_inline_data + 63) / 64),
			      64) +
	       (wanted->srq ? 0 : sim_ring_bytes(capacity->max_recv_wr, 16));
}

static bool admit_rc(struct sim_context *context)
{
	struct sim_process *owner = context->owner;
	const struct sim_qp *other;
	unsigned existing = 0;

	for (size_t i = 0; (other = sim_qp_of_device(context->device, i)); i++)
		existing += other->verbs.qp_type == IBV_QPT_RC;
	if (existing >= context->device->max_rc_qps || sim_chance(sim_faults.qp_refusal)) {
		owner->counters[SIM_QP_REFUSALS]++;
		return false;
	}
	owner->counters[SIM_RC_CREATED]++;
	if ((uint64_t)++owner->held[SIM_RC_QP] > owner->counters[SIM_RC_PEAK])
		owner->counters[SIM_RC_PEAK]++;
	return true;
}

/* A message may have been half received, so one shared buffer can come back flushed. */
static void reach_last_receive(struct sim_event *event)
{
	struct sim_qp *qp = SIM_CONTAINER(event, struct sim_qp, last_receive);

	if (qp->may_hold_shared_buffer && sim_one_in(2))
		sim_receive_flush_one(qp);
	sim_event_raise(qp->context, IBV_EVENT_QP_LAST_WQE_REACHED, qp);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	if (SIM_REFUSES())
		return NULL;
	sim_verbs_block();

	static uint64_t last_serial;
	const struct ibv_qp_init_attr *wanted = qp_init_attr;
	struct sim_context *context = sim_context_of(pd->context);

	SIM_REQUIRE(wanted->qp_type == IBV_QPT_UD || wanted->qp_type == IBV_QPT_RC,
		    "queue pairs of type %d are not modelled", wanted->qp_type);
	SIM_REQUIRE(wanted->send_cq && wanted->send_cq->context == pd->context && wanted->recv_cq &&
			    wanted->recv_cq->context == pd->context,
		    "a queue pair needs two CQs of its own device");
	sim_charge(sim_costs.command_ns);
	if (context->is_dead)
		return sim_refuse(EIO);
	if (wanted->qp_type == IBV_QPT_UD && context->device->lacks_ud)
		return sim_refuse(EOPNOTSUPP);
	if (!is_within_limits(context->device, wanted))
		return sim_refuse(EINVAL);
	round_up(context->device, &qp_init_attr->cap);

	size_t size = ring_bytes(wanted);
	if (!sim_lock(size))
		return sim_refuse(ENOMEM);
	if (wanted->qp_type == IBV_QPT_RC && !admit_rc(context)) {
		sim_unlock(size);
		return sim_refuse(ENOMEM);
	}

	struct sim_qp *qp = sim_allocate(sizeof(*qp));
	*qp = (struct sim_qp){
		.verbs = {.context = pd->context,
			  .qp_context = wanted->qp_context,
			  .pd = pd,
			  .send_cq = wanted->send_cq,
			  .recv_cq = wanted->recv_cq,
			  .srq = wanted->srq,
			  .qp_num = choose_number(context->device),
			  .qp_type = wanted->qp_type},
		.context = context,
		.port = context->device,
		.locked_bytes = size,
		.serial = ++last_serial,
		.capacity = wanted->cap,
		.signals_all = wanted->sq_sig_all,
		.own_receives = {.capacity = wanted->cap.max_recv_wr,
				 .max_sge = wanted->cap.max_recv_sge},
		.last_receive.fire = reach_last_receive,
		.transmitter.fire = sim_send_transmit,
		.retry_timer.fire = sim_rc_time_out,
		.placer.fire = sim_write_place_piece,
	};
	context->owner->counters[SIM_UD_QPS_CREATED] += wanted->qp_type == IBV_QPT_UD;
	((struct sim_pd *)pd)->queues++;
	((struct sim_cq *)wanted->send_cq)->users++;
	((struct sim_cq *)wanted->recv_cq)->users++;
	if (wanted->srq)
		((struct sim_srq *)wanted->srq)->users++;
	sim_queue_push(&context->device->qps, qp);
	return &qp->verbs;
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct sim_qp *qp = (struct sim_qp *)verbs;
	struct sim_srq *srq = (struct sim_srq *)verbs->srq;

	/* At a close, one with work under way goes at once, so that the work can be failed. */
	if (qp->posted == qp->slots_freed)
		sim_verbs_block();
	SIM_TRACE("destroys QP %ld", verbs->qp_num);
	SIM_REQUIRE(!qp->unacked_events, "an unacked event would block ibv_destroy_qp");
	sim_charge(sim_costs.command_ns);
	if (sim_self()->is_on_errand)
		((struct sim_cq *)verbs->recv_cq)->cleaned_until_ns =
			sim_now() + sim_costs.command_ns;
	sim_event_forget(qp->context, qp);
	sim_write_abandon(qp);
	sim_cancel(&qp->transmitter);
	sim_cancel(&qp->retry_timer);
	sim_cancel(&qp->last_receive);
	while (qp->sends.count)
		sim_send_free(sim_queue_take(&qp->sends, 0));
	sim_queue_free(&qp->sends);
	sim_receive_queue_free(&qp->own_receives);
	sim_cq_forget(verbs->send_cq, qp);
	sim_cq_forget(verbs->recv_cq, qp);
	((struct sim_cq *)verbs->send_cq)->users--;
	((struct sim_cq *)verbs->recv_cq)->users--;
	if (srq) {
		srq->users--;
		srq->leaked_buffers |= qp->may_hold_shared_buffer;
	}
	((struct sim_pd *)verbs->pd)->queues--;
	qp->context->owner->held[SIM_RC_QP] -= verbs->qp_type == IBV_QPT_RC;
	sim_unlock(qp->locked_bytes);
	sim_queue_remove(&qp->port->qps, qp);
	free(qp);
	return 0;
}

void sim_qp_fail(struct sim_qp *qp, enum ibv_wc_status status)
{
	if (qp->verbs.state == IBV_QPS_ERR)
		return;
	SIM_TRACE("QP %ld of rank %ld enters ERR with status %ld", qp->verbs.qp_num,
		  qp->context->owner->rank, status);
	qp->context->owner->counters[SIM_RC_ERRORS] += status != IBV_WC_WR_FLUSH_ERR;
	qp->has_failed_by_itself = status != IBV_WC_WR_FLUSH_ERR;
	qp->verbs.state = IBV_QPS_ERR;
	sim_write_abandon(qp);
	sim_cancel(&qp->transmitter);
	sim_cancel(&qp->retry_timer);
	for (; qp->sends.count; status = IBV_WC_WR_FLUSH_ERR)
		sim_send_finish_oldest(qp, status);
	while (!qp->verbs.srq && sim_receive_flush_one(qp))
		continue;
	if (qp->verbs.srq && !qp->context->device->soft)
		sim_schedule(&qp->last_receive, sim_now() + sim_spread(BRAID_US, LONGEST_DRAIN_NS));
}

static bool is_sending(const struct sim_qp *qp, enum ibv_qp_type type)
{
	return qp->verbs.qp_type == type && qp->verbs.state == IBV_QPS_RTS;
}

static void break_queue_pair(struct sim_qp *qp)
{
	sim_event_raise(qp->context, IBV_EVENT_QP_FATAL, qp);
	sim_qp_fail(qp, IBV_WC_FATAL_ERR);
}

bool sim_verbs_break_all(const struct sim_device *device, enum ibv_qp_type type)
{
	bool has_broken = false;
	struct sim_qp *qp;

	for (size_t i = 0; (qp = sim_queue_at(&device->qps, i)); i++) {
		if (is_sending(qp, type)) {
			break_queue_pair(qp);
			has_broken = true;
		}
	}
	return has_broken;
}

bool sim_verbs_break_connection(const struct sim_process *process)
{
	const struct sim_device *device;
	struct sim_qp *qp, *chosen = NULL;
	unsigned seen = 0;

	for (size_t i = 0; (device = sim_queue_at(&process->host->devices, i)); i++)
		for (size_t j = 0; (qp = sim_queue_at(&device->qps, j)); j++)
			if (qp->context->owner == process && is_sending(qp, IBV_QPT_RC) &&
			    sim_one_in(++seen))
				chosen = qp;
	if (chosen)
		break_queue_pair(chosen);
	return chosen;
}

static void check_transition(const struct ibv_qp *qp, enum ibv_qp_state to, int mask)
{
	for (size_t i = 0; i < SIM_LENGTH(transitions); i++) {
		const struct transition *rule = &transitions[i];

		if (rule->type != qp->qp_type || rule->from != qp->state || rule->to != to)
			continue;
		SIM_REQUIRE((mask & ~(rule->optional | IBV_QP_STATE)) == rule->required,
			    "attribute mask %#x is wrong for state %d, which needs %#x", mask, to,
			    rule->required | IBV_QP_STATE);
		return;
	}
	sim_fail("no transition leads from state %d to %d", qp->state, to);
}

static void move_to_port(struct sim_qp *qp, unsigned number)
{
	struct sim_device *port = sim_port_of(qp->context, number);

	SIM_REQUIRE(port, "no port %u", number);
	if (port == qp->port)
		return;
	sim_queue_remove(&qp->port->qps, qp);
	sim_queue_push(&port->qps, qp);
	qp->port = port;
}

static void set_common(struct sim_qp *qp, const struct ibv_qp_attr *wanted, int mask)
{
	struct ibv_qp_attr *kept = &qp->attributes;

	if (mask & IBV_QP_PORT)
		move_to_port(qp, wanted->port_num);
	if (mask & IBV_QP_PKEY_INDEX) {
		kept->pkey_index = wanted->pkey_index;
		SIM_REQUIRE(kept->pkey_index < SIM_PKEY_SLOTS &&
				    (qp->port->pkeys[kept->pkey_index] & 0x7fff ||
				     qp->port->has_moved_pkey),
			    "P_Key slot %d is empty", kept->pkey_index);
	}
	if (mask & IBV_QP_QKEY) {
		kept->qkey = wanted->qkey;
		SIM_REQUIRE(!(kept->qkey & PRIVILEGED_QKEY), "Q_Key %#x is privileged", kept->qkey);
	}
	if (mask & IBV_QP_ACCESS_FLAGS)
		kept->qp_access_flags = wanted->qp_access_flags;
	if (mask & IBV_QP_MIN_RNR_TIMER) {
		kept->min_rnr_timer = wanted->min_rnr_timer;
		SIM_REQUIRE(kept->min_rnr_timer < 32, "the RNR timer has five bits");
	}
	if (mask & IBV_QP_SQ_PSN) {
		kept->sq_psn = wanted->sq_psn;
		SIM_REQUIRE(kept->sq_psn <= SIM_PSN_MASK, "a PSN has 24 bits");
	}
}

static bool carries(const struct sim_device *device, enum ibv_mtu mtu)
{
	return mtu <= device->port.active_mtu || device->nic->has_changed_mtu;
}

static int prepare_to_receive(struct sim_qp *qp, const struct ibv_qp_attr *wanted)
{
	struct sim_device *device = qp->port;
	int error = sim_path_resolve(&qp->path, device, &wanted->ah_attr);
	const struct sim_device *peer = qp->path.destination;

	if (error)
		return error;
	SIM_REQUIRE(wanted->path_mtu >= IBV_MTU_256 && carries(device, wanted->path_mtu) &&
			    (!peer || carries(peer, wanted->path_mtu)),
		    "path MTU %u exceeds a port's", sim_mtu_bytes(wanted->path_mtu));
	SIM_REQUIRE(wanted->max_dest_rd_atomic <= qp->context->device->limits.max_qp_rd_atom,
		    "the responder's read depth exceeds the device's");
	SIM_REQUIRE(wanted->rq_psn <= SIM_PSN_MASK, "a PSN has 24 bits");
	qp->attributes.path_mtu = wanted->path_mtu;
	qp->attributes.dest_qp_num = wanted->dest_qp_num;
	qp->attributes.max_dest_rd_atomic = wanted->max_dest_rd_atomic;
	qp->attributes.rq_psn = qp->expected_psn = wanted->rq_psn;
	qp->may_hold_shared_buffer = qp->verbs.srq && !qp->context->device->soft;
	return 0;
}

static void prepare_to_send(struct sim_qp *qp, const struct ibv_qp_attr *wanted)
{
	SIM_REQUIRE(wanted->max_rd_atomic <= qp->context->device->limits.max_qp_init_rd_atom,
		    "the requester's read depth exceeds the device's");
	SIM_REQUIRE(wanted->retry_cnt <= 7 && wanted->rnr_retry <= 7,
		    "a retry count has three bits");
	SIM_REQUIRE(wanted->timeout && wanted->timeout < 32, "timeout %d never fires",
		    wanted->timeout);
	qp->attributes.max_rd_atomic = wanted->max_rd_atomic;
	qp->attributes.retry_cnt = wanted->retry_cnt;
	qp->attributes.rnr_retry = wanted->rnr_retry;
	qp->attributes.timeout = wanted->timeout;
	qp->context->owner->counters[SIM_RC_CONNECTED]++;
}

/* Whatever is posted goes without a completion. */
static void reset(struct sim_qp *qp)
{
	SIM_REQUIRE(qp->verbs.qp_type == IBV_QPT_UD, "resetting an RC queue pair is not modelled");
	sim_cancel(&qp->transmitter);
	while (qp->sends.count)
		sim_send_free(sim_queue_take(&qp->sends, 0));
	sim_receive_queue_free(&qp->own_receives);
	sim_cq_forget(qp->verbs.send_cq, qp);
	sim_cq_forget(qp->verbs.recv_cq, qp);
	qp->slots_freed = qp->posted;
	qp->verbs.state = IBV_QPS_RESET;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int attr_mask)
{
	if (SIM_REFUSES())
		return ENOMEM;

	struct sim_qp *qp = (struct sim_qp *)verbs;

	SIM_REQUIRE(attr_mask & IBV_QP_STATE, "only changes of state are modelled");
	/* Stopping one may not be put off. */
	if (attr->qp_state != IBV_QPS_ERR)
		sim_verbs_block();
	sim_charge(sim_costs.command_ns);
	if (qp->context->is_dead)
		return EIO;
	SIM_TRACE("moves QP %ld to state %ld", verbs->qp_num, attr->qp_state);
	if (attr->qp_state == IBV_QPS_ERR) {
		SIM_REQUIRE(attr_mask == IBV_QP_STATE, "the move to ERR takes no attribute mask");
		SIM_REQUIRE(verbs->state != IBV_QPS_RESET, "no transition leads from RESET to ERR");
		sim_qp_fail(qp, IBV_WC_WR_FLUSH_ERR);
		return 0;
	}
	if (attr->qp_state == IBV_QPS_RESET) {
		SIM_REQUIRE(attr_mask == IBV_QP_STATE, "the move to RESET takes no attribute mask");
		if (qp->context->device->never_leaves_reset)
			sim_qp_fail(qp, IBV_WC_FATAL_ERR);
		else
			reset(qp);
		return 0;
	}
	if (verbs->state == IBV_QPS_ERR && qp->has_failed_by_itself)
		return EINVAL;
	check_transition(verbs, attr->qp_state, attr_mask);

	int error = attr_mask & IBV_QP_AV ? prepare_to_receive(qp, attr) : 0;
	if (error)
		return error;
	if (attr_mask & IBV_QP_TIMEOUT)
		prepare_to_send(qp, attr);
	set_common(qp, attr, attr_mask);
	verbs->state = attr->qp_state;
	return 0;
}
