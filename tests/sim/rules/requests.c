/* The model's rules on work requests, queue sizes and memory. */
#include "tests/sim/rules/rig.h"

RIG_REJECTS(ud_buffer_without_grh_room, "overflow a receive buffer")
{
	rig_connect(IBV_QPT_UD);
	rig_post_receive(&rig_far, RIG_GRH_SIZE + 7);
	rig_post(IBV_WR_SEND, 8);
	rig_settle();
}

RIG_REJECTS(long_inline_send, "bytes granted")
{
	rig_connect(IBV_QPT_UD);
	rig_near.request.send_flags |= IBV_SEND_INLINE;
	rig_post(IBV_WR_SEND, RIG_INLINE_SIZE + 1);
}

RIG_REJECTS(inline_read, "cannot be inline")
{
	rig_connect(IBV_QPT_RC);
	rig_near.request.send_flags |= IBV_SEND_INLINE;
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(too_many_send_entries, "a send has too many")
{
	rig_connect(IBV_QPT_UD);
	rig_near.request.num_sge = 2;
	rig_transfer(IBV_WR_SEND, 8);
}

RIG_REJECTS(too_many_read_entries, "a read has too many")
{
	rig_near.device->limits.max_sge_rd = 0;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(too_many_receive_entries, "a receive has too many")
{
	struct ibv_recv_wr request = {.num_sge = 2}, *refused;

	rig_connect(IBV_QPT_UD);
	ibv_post_recv(rig_near.qp, &request, &refused);
}

RIG_REJECTS(empty_entry, "an empty scatter entry")
{
	rig_connect(IBV_QPT_UD);
	rig_post(IBV_WR_SEND, 0);
}

RIG_REJECTS(oversized_request, "largest message")
{
	rig_near.device->port.max_msg_sz = 4;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(unsignalled_sends_without_end, "a send queue overflowed")
{
	rig_connect(IBV_QPT_UD);
	rig_near.request.send_flags = 0;
	for (int i = 0; i <= RIG_DEPTH; i++) {
		rig_post(IBV_WR_SEND, 8);
		rig_settle();
	}
}

RIG_REJECTS(reuse_of_unpolled_slots, "a send queue overflowed")
{
	rig_connect(IBV_QPT_UD);
	for (int i = 0; i <= RIG_DEPTH; i++) {
		rig_post(IBV_WR_SEND, 8);
		rig_settle();
	}
}

RIG_REJECTS(overfull_receive_queue, "a receive queue overflowed")
{
	rig_connect(IBV_QPT_UD);
	for (int i = 0; i <= RIG_DEPTH; i++)
		rig_post_receive(&rig_near, 64);
}

RIG_REJECTS(overrun_by_flushes, "overran")
{
	rig_connect(IBV_QPT_UD);
	rig_near.request.send_flags = 0;
	for (int i = 0; i < RIG_DEPTH; i++) {
		rig_post_receive(&rig_near, 64);
		rig_post(IBV_WR_SEND, 8);
	}
	rig_move(&rig_near, IBV_QPS_ERR, 0);
}

RIG_REJECTS(wrong_lkey, "lkey")
{
	rig_connect(IBV_QPT_UD);
	rig_near.entry.lkey = rig_near.mr->rkey;
	rig_transfer(IBV_WR_SEND, 8);
}

RIG_REJECTS(wrong_rkey, "rkey")
{
	rig_connect(IBV_QPT_RC);
	rig_near.request.wr.rdma.rkey = rig_far.mr->lkey;
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(read_of_released_region, "rkey")
{
	rig_connect(IBV_QPT_RC);
	rig_post(IBV_WR_RDMA_READ, 8);
	ibv_dereg_mr(rig_far.mr);
	rig_settle();
}

RIG_REJECTS(entry_outside_region, "outside their region")
{
	rig_connect(IBV_QPT_UD);
	rig_near.entry.addr += RIG_BUFFER_SIZE - 7;
	rig_transfer(IBV_WR_SEND, 8);
}

RIG_REJECTS(receive_into_read_only_region, "lacks access")
{
	rig_connect(IBV_QPT_UD);
	rig_far.mr = ibv_reg_mr(rig_far.pd, rig_far.buffer, RIG_BUFFER_SIZE, 0);
	rig_transfer(IBV_WR_SEND, 8);
}

RIG_REJECTS(read_of_private_region, "lacks access")
{
	rig_far.mr = ibv_reg_mr(rig_far.pd, rig_far.buffer, RIG_BUFFER_SIZE, 0);
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(empty_region, "an empty range")
{
	ibv_reg_mr(rig_near.pd, rig_near.buffer, 0, 0);
}

RIG_REJECTS(remote_write_without_local, "needs local write")
{
	ibv_reg_mr(rig_near.pd, rig_near.buffer, 8, IBV_ACCESS_REMOTE_WRITE);
}

RIG_REJECTS(region_without_fork_protection, "without fork protection")
{
	sim_self()->host->needs_fork_protection = true;
	ibv_reg_mr(rig_near.pd, rig_near.buffer, 8, 0);
}
