/* The model's rules on the states and attributes of queue pairs. */
#include "tests/sim/rules/rig.h"

RIG_REJECTS(skipped_state, "no transition leads")
{
	rig_create(IBV_QPT_UD);
	rig_move(&rig_near, IBV_QPS_RTR, 0);
}

RIG_REJECTS(error_state_from_reset, "from RESET to ERR")
{
	rig_create(IBV_QPT_UD);
	rig_move(&rig_near, IBV_QPS_ERR, 0);
}

RIG_REJECTS(error_state_with_attributes, "takes no attribute mask")
{
	rig_connect(IBV_QPT_UD);
	rig_move(&rig_near, IBV_QPS_ERR, IBV_QP_QKEY);
}

RIG_REJECTS(missing_attribute, "attribute mask")
{
	rig_create(IBV_QPT_UD);
	rig_move(&rig_near, IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_QKEY);
}

RIG_REJECTS(queue_pair_on_missing_port, "no port 0")
{
	rig_near.attributes.port_num = 0;
	rig_connect(IBV_QPT_UD);
}

RIG_REJECTS(completion_queue_of_other_device, "two CQs of its own device")
{
	rig_near.cq = rig_far.cq;
	rig_connect(IBV_QPT_UD);
}

RIG_REJECTS(send_before_ready, "posted a send in state")
{
	rig_create(IBV_QPT_RC);
	rig_post(IBV_WR_SEND, 8);
}

RIG_REJECTS(receive_in_reset, "in state RESET")
{
	rig_create(IBV_QPT_UD);
	rig_post_receive(&rig_near, 64);
}

RIG_REJECTS(private_receive_beside_srq, "that has an SRQ")
{
	rig_connect(IBV_QPT_RC);
	rig_near.srq = NULL;
	rig_post_receive(&rig_near, 64);
}

RIG_REJECTS(wide_send_psn, "24 bits")
{
	rig_near.attributes.sq_psn = 1 << 24;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(wide_receive_psn, "24 bits")
{
	rig_near.attributes.rq_psn = 1 << 24;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(unequal_psns, "PSN mismatch")
{
	rig_far.attributes.rq_psn = 7;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_SEND, 8);
}

RIG_REJECTS(endless_timeout, "never fires")
{
	rig_near.attributes.timeout = 0;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(wide_retry_count, "three bits")
{
	rig_near.attributes.retry_cnt = 8;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(wide_rnr_timer, "five bits")
{
	rig_near.attributes.min_rnr_timer = 32;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(read_depth_over_own_limit, "requester's read depth exceeds the device's")
{
	rig_near.device->limits.max_qp_init_rd_atom = 2;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(served_depth_over_own_limit, "responder's read depth exceeds the device's")
{
	rig_near.device->limits.max_qp_rd_atom = 2;
	rig_connect(IBV_QPT_RC);
}

RIG_REJECTS(read_depth_over_responders, "exceeds the responder's")
{
	rig_far.attributes.max_dest_rd_atomic = 2;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(read_without_depth, "read depth of 0")
{
	rig_near.attributes.max_rd_atomic = 0;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_READ, 8);
}

RIG_REJECTS(read_of_closed_queue_pair, "allows none")
{
	rig_far.attributes.qp_access_flags = 0;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_READ, 8);
}
