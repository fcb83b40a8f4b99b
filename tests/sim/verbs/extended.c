/*
 * Thread domains, and the extended calls for queues. Each ends in its plain counterpart, so the
 * same rules hold for both.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/verbs/objects.h"

#define BUILT_MAX 128
#define INLINE_MAX 1024

struct sim_td {
	struct ibv_td verbs;
	int parents;
};

/* The requests between ibv_wr_start and ibv_wr_complete. Nothing else runs meanwhile. */
static struct {
	struct ibv_qp_ex *qp;
	unsigned count;
	struct ibv_send_wr requests[BUILT_MAX];
	struct ibv_sge entries[BUILT_MAX];
	char inline_bytes[BUILT_MAX][INLINE_MAX];
} building;

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attributes)
{
	if (SIM_REFUSES())
		return NULL;
	SIM_REQUIRE(!attributes->comp_mask, "a thread domain takes no attribute");

	struct sim_td *td = sim_allocate(sizeof(*td));
	td->verbs.context = context;
	sim_context_of(context)->children++;
	return &td->verbs;
}

static int dealloc_td(struct ibv_td *td)
{
	SIM_REQUIRE(!((struct sim_td *)td)->parents, "freed a thread domain that is in use");
	sim_context_of(td->context)->children--;
	free(td);
	return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attributes)
{
	SIM_REQUIRE(attributes->pd && attributes->td && !attributes->comp_mask,
		    "only a parent domain with a thread domain is modelled");

	struct sim_pd *parent = (struct sim_pd *)ibv_alloc_pd(context);
	if (!parent)
		return NULL;
	parent->underlying = (struct sim_pd *)attributes->pd;
	parent->underlying->queues++;
	parent->td_parents = &((struct sim_td *)attributes->td)->parents;
	++*parent->td_parents;
	return &parent->verbs;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	struct sim_cq *cq = (struct sim_cq *)verbs;

	SIM_REQUIRE(cq->is_in_poll, "ibv_next_poll came with no ibv_start_poll");
	if (sim_poll_cq(&cq->verbs, 1, &cq->current) != 1)
		return ENOENT;
	verbs->wr_id = cq->current.wr_id;
	verbs->status = cq->current.status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attributes)
{
	struct sim_cq *cq = (struct sim_cq *)verbs;

	SIM_REQUIRE(!cq->is_in_poll && !attributes->comp_mask, "a poll started within another");
	cq->is_in_poll = true;

	int error = next_poll(verbs);
	cq->is_in_poll = !error;
	sim_self()->counters[SIM_EXTENDED_POLLS] += !error;
	return error;
}

static void end_poll(struct ibv_cq_ex *verbs)
{
	SIM_REQUIRE(((struct sim_cq *)verbs)->is_in_poll, "ended a poll that had not started");
	((struct sim_cq *)verbs)->is_in_poll = false;
}

static uint32_t read_qp_number(struct ibv_cq_ex *verbs)
{
	return ((struct sim_cq *)verbs)->current.qp_num;
}

static uint32_t read_length(struct ibv_cq_ex *verbs)
{
	return ((struct sim_cq *)verbs)->current.byte_len;
}

static struct ibv_cq_ex *create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted)
{
	struct sim_cq *cq =
		(struct sim_cq *)ibv_create_cq(context, (int)wanted->cqe, wanted->cq_context,
					       wanted->channel, (int)wanted->comp_vector);

	if (!cq)
		return NULL;
	cq->has_no_lock = wanted->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS &&
			  wanted->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
	cq->extended.start_poll = start_poll;
	cq->extended.next_poll = next_poll;
	cq->extended.end_poll = end_poll;
	if (wanted->wc_flags & IBV_WC_EX_WITH_QP_NUM)
		cq->extended.read_qp_num = read_qp_number;
	if (wanted->wc_flags & IBV_WC_EX_WITH_BYTE_LEN)
		cq->extended.read_byte_len = read_length;
	return &cq->extended;
}

static void start_building(struct ibv_qp_ex *qp)
{
	SIM_REQUIRE(!building.qp, "ibv_wr_start came within another");
	building.qp = qp;
	building.count = 0;
}

static struct ibv_send_wr *add(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
	unsigned at = building.count++;

	SIM_REQUIRE(building.qp == qp && at < BUILT_MAX, "built a request with no ibv_wr_start");
	if (at)
		building.requests[at - 1].next = &building.requests[at];
	building.requests[at] = (struct ibv_send_wr){.wr_id = qp->wr_id,
						     .sg_list = &building.entries[at],
						     .opcode = opcode,
						     .send_flags = qp->wr_flags & ~IBV_SEND_INLINE};
	return &building.requests[at];
}

static struct ibv_send_wr *last(const struct ibv_qp_ex *qp)
{
	SIM_REQUIRE(building.qp == qp && building.count, "a setter came before its request");
	return &building.requests[building.count - 1];
}

static void add_send(struct ibv_qp_ex *qp)
{
	add(qp, IBV_WR_SEND);
}

static void add_rdma(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t key,
		     uint64_t address)
{
	struct ibv_send_wr *request = add(qp, opcode);

	request->wr.rdma.rkey = key;
	request->wr.rdma.remote_addr = address;
}

static void add_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	add_rdma(qp, IBV_WR_RDMA_READ, key, address);
}

static void add_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	add_rdma(qp, IBV_WR_RDMA_WRITE, key, address);
}

static void set_address(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
	last(qp)->wr.ud.ah = ah;
	last(qp)->wr.ud.remote_qpn = number;
	last(qp)->wr.ud.remote_qkey = qkey;
}

static void set_entry(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t size)
{
	SIM_REQUIRE(!last(qp)->num_sge++, "a request's data was set twice");
	*last(qp)->sg_list = (struct ibv_sge){address, size, key};
}

static void set_inline(struct ibv_qp_ex *qp, void *bytes, size_t size)
{
	SIM_REQUIRE(size <= INLINE_MAX, "no device takes %zu bytes inline", size);
	last(qp)->send_flags |= IBV_SEND_INLINE;
	set_entry(qp, 0, (uintptr_t)memcpy(building.inline_bytes[building.count - 1], bytes, size),
		  size);
}

static int complete(struct ibv_qp_ex *qp)
{
	struct ibv_send_wr *refused;

	last(qp);
	building.qp = NULL;
	sim_self()->counters[SIM_EXTENDED_POSTS]++;
	return sim_post_send(&qp->qp_base, building.requests, &refused);
}

static struct ibv_qp *create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted)
{
	SIM_REQUIRE(wanted->comp_mask == (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
			    wanted->pd->context == context,
		    "these attributes of a queue pair are not modelled");

	struct sim_qp *qp =
		(struct sim_qp *)ibv_create_qp(wanted->pd, (struct ibv_qp_init_attr *)wanted);
	if (!qp)
		return NULL;
	qp->extended.wr_start = start_building;
	qp->extended.wr_complete = complete;
	qp->extended.wr_set_ud_addr = set_address;
	qp->extended.wr_set_sge = set_entry;
	qp->extended.wr_set_inline_data = set_inline;
	if (wanted->send_ops_flags & IBV_QP_EX_WITH_SEND)
		qp->extended.wr_send = add_send;
	if (wanted->send_ops_flags & IBV_QP_EX_WITH_RDMA_READ)
		qp->extended.wr_rdma_read = add_read;
	if (wanted->send_ops_flags & IBV_QP_EX_WITH_RDMA_WRITE)
		qp->extended.wr_rdma_write = add_write;
	return &qp->verbs;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	struct ibv_qp_ex *extended = &((struct sim_qp *)qp)->extended;

	return extended->wr_start ? extended : NULL;
}

void sim_extend_context(struct verbs_context *context, const struct sim_device *device)
{
	context->sz = sizeof(*context);
	context->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	if (device->calls < SIM_EXTENDED_CALLS)
		return;
	context->create_cq_ex = create_cq;
	context->create_qp_ex = create_qp;
	if (device->calls < SIM_THREAD_DOMAINS)
		return;
	context->alloc_td = alloc_td;
	context->dealloc_td = dealloc_td;
	context->alloc_parent_domain = alloc_parent_domain;
}
