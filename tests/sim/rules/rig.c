#include "tests/sim/rules/rig.h"

#include <unistd.h>

#define QKEY 0x1234
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define FIRST_PSN 0xfffffe
#define ROUTABLE_V2_SLOT 3

struct rig_end rig_near, rig_far;

static void (*chosen_steps)(void);
static const char *expected_phrase;

static void open_end(struct rig_end *end, const struct sim_device *peer)
{
	bool is_roce = peer->port.link_layer == IBV_LINK_LAYER_ETHERNET;
	int slot = is_roce ? ROUTABLE_V2_SLOT : 0;

	end->context = ibv_open_device(&end->device->verbs);
	end->pd = ibv_alloc_pd(end->context);
	end->cq = ibv_create_cq(end->context, RIG_DEPTH + 1, NULL, NULL, 0);
	end->mr = ibv_reg_mr(end->pd, end->buffer, sizeof(end->buffer),
			     IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
	end->attributes = (struct ibv_qp_attr){
		.path_mtu = IBV_MTU_1024,
		.qkey = QKEY,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = {.grh = {.dgid = peer->gids[slot].gid,
				    .sgid_index = slot,
				    .hop_limit = 64},
			    .dlid = peer->port.lid,
			    .is_global = is_roce,
			    .port_num = 1},
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.port_num = 1,
		.timeout = 8,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	end->entry = (struct ibv_sge){.addr = (uintptr_t)end->buffer, .lkey = end->mr->lkey};
	end->request = (struct ibv_send_wr){
		.sg_list = &end->entry, .num_sge = 1, .send_flags = IBV_SEND_SIGNALED};
}

static void create(struct rig_end *end, enum ibv_qp_type type)
{
	struct ibv_srq_init_attr shared = {.attr = {.max_wr = RIG_DEPTH, .max_sge = 1}};

	if (type == IBV_QPT_RC)
		end->srq = ibv_create_srq(end->pd, &shared);

	struct ibv_qp_init_attr wanted = {.send_cq = end->cq,
					  .recv_cq = end->cq,
					  .srq = end->srq,
					  .cap = {RIG_DEPTH, RIG_DEPTH, 1, 1, RIG_INLINE_SIZE},
					  .qp_type = type};
	end->qp = ibv_create_qp(end->pd, &wanted);
	SIM_REQUIRE(end->qp, "the rig got no queue pair");
}

void rig_create(enum ibv_qp_type type)
{
	create(&rig_near, type);
	create(&rig_far, type);
}

int rig_move(struct rig_end *end, enum ibv_qp_state state, int mask)
{
	end->attributes.qp_state = state;
	return ibv_modify_qp(end->qp, &end->attributes, IBV_QP_STATE | mask);
}

static void connect_ud(struct rig_end *end, const struct rig_end *peer)
{
	rig_move(end, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	rig_move(end, IBV_QPS_RTR, 0);
	rig_move(end, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	end->request.wr.ud.ah = end->ah = ibv_create_ah(end->pd, &end->attributes.ah_attr);
	end->request.wr.ud.remote_qpn = peer->qp->qp_num;
	end->request.wr.ud.remote_qkey = QKEY;
}

static void connect_rc(struct rig_end *end, const struct rig_end *peer)
{
	end->attributes.dest_qp_num = peer->qp->qp_num;
	rig_move(end, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	rig_move(end, IBV_QPS_RTR,
		 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	rig_move(end, IBV_QPS_RTS,
		 IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			 IBV_QP_TIMEOUT);
	end->request.wr.rdma.remote_addr = (uintptr_t)peer->buffer;
	end->request.wr.rdma.rkey = peer->mr->rkey;
}

void rig_connect(enum ibv_qp_type type)
{
	rig_create(type);
	(type == IBV_QPT_UD ? connect_ud : connect_rc)(&rig_near, &rig_far);
	(type == IBV_QPT_UD ? connect_ud : connect_rc)(&rig_far, &rig_near);
}

void rig_post_receive(struct rig_end *end, uint32_t size)
{
	struct ibv_sge entry = {(uintptr_t)end->buffer + end->posted_size, size, end->mr->lkey};
	struct ibv_recv_wr request = {.sg_list = &entry, .num_sge = 1}, *refused;

	end->posted_size += size;
	if (end->srq)
		ibv_post_srq_recv(end->srq, &request, &refused);
	else
		ibv_post_recv(end->qp, &request, &refused);
}

void rig_post(enum ibv_wr_opcode opcode, uint32_t size)
{
	struct ibv_send_wr *refused;

	rig_near.request.opcode = opcode;
	rig_near.entry.length = size;
	ibv_post_send(rig_near.qp, &rig_near.request, &refused);
}

void rig_settle(void)
{
	sim_sleep(100 * BRAID_MS);
}

struct ibv_wc rig_await_completion(const struct rig_end *end)
{
	uint64_t deadline_ns = sim_now() + BRAID_SECOND;
	struct ibv_wc completion;

	while (!ibv_poll_cq(end->cq, 1, &completion)) {
		SIM_REQUIRE(sim_now() < deadline_ns, "no completion came");
		sim_poll_gap();
	}
	return completion;
}

void rig_transfer(enum ibv_wr_opcode opcode, uint32_t size)
{
	if (opcode == IBV_WR_SEND)
		rig_post_receive(&rig_far, RIG_GRH_SIZE + size);
	rig_post(opcode, size);
	rig_settle();
}

static void run_steps(void *unused)
{
	(void)unused;
	sim_self()->host->needs_fork_protection = false;
	open_end(&rig_near, rig_far.device);
	open_end(&rig_far, rig_near.device);
	sim_expect_failure(expected_phrase);
	chosen_steps();
	sim_expect_failure(NULL);
	SIM_REQUIRE(!expected_phrase, "the model never said: %s", expected_phrase);
	_exit(0);
}

void rig_run(enum rig_fabric fabric, void (*steps)(void), const char *phrase)
{
	struct rig_end *ends[] = {&rig_near, &rig_far};

	for (int i = 0; i < 2; i++)
		ends[i]->device = fabric == RIG_INFINIBAND
					  ? sim_add_infiniband(sim_add_host(), 0)
					  : sim_add_roce(sim_add_host(), 0, i, AF_INET);
	chosen_steps = steps;
	expected_phrase = phrase;
	sim_spawn(rig_near.device->nic->host, run_steps, NULL);
	sim_run(UINT64_MAX);
	sim_fail("the steps did not end");
}
