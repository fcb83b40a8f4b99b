/* The model's rules on events, and on the order in which objects are destroyed. */
#include "tests/sim/rules/rig.h"

RIG_REJECTS(release_of_busy_region, "a posted request still uses")
{
	rig_connect(IBV_QPT_UD);
	rig_post(IBV_WR_SEND, 8);
	ibv_dereg_mr(rig_near.mr);
}

RIG_REJECTS(release_of_busy_address_handle, "a posted send still uses")
{
	rig_connect(IBV_QPT_UD);
	rig_post(IBV_WR_SEND, 8);
	ibv_destroy_ah(rig_near.ah);
}

RIG_REJECTS(release_of_busy_cq, "destroyed a CQ")
{
	rig_connect(IBV_QPT_UD);
	ibv_destroy_cq(rig_near.cq);
}

RIG_REJECTS(release_of_busy_srq, "destroyed an SRQ")
{
	rig_connect(IBV_QPT_RC);
	ibv_destroy_srq(rig_near.srq);
}

RIG_REJECTS(release_of_busy_pd, "freed a PD")
{
	ibv_dealloc_pd(rig_near.pd);
}

RIG_REJECTS(release_of_busy_device, "still has a PD or a CQ")
{
	ibv_close_device(rig_near.context);
}

RIG_REJECTS(teardown_before_last_wqe, "SRQ buffers leaked")
{
	rig_connect(IBV_QPT_RC);
	rig_move(&rig_far, IBV_QPS_ERR, 0);
	ibv_destroy_qp(rig_far.qp);
	rig_post_receive(&rig_far, 64);
}

RIG_REJECTS(teardown_with_unread_completions, "SRQ buffers leaked")
{
	struct ibv_async_event event;

	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_SEND, 8);
	rig_move(&rig_far, IBV_QPS_ERR, 0);
	rig_settle();
	ibv_get_async_event(rig_far.context, &event);
	ibv_ack_async_event(&event);
	ibv_destroy_qp(rig_far.qp);
	rig_post_receive(&rig_far, 64);
}

RIG_REJECTS(teardown_with_unacked_event, "would block ibv_destroy_qp")
{
	struct ibv_async_event event;

	rig_connect(IBV_QPT_RC);
	rig_move(&rig_far, IBV_QPS_ERR, 0);
	rig_settle();
	ibv_get_async_event(rig_far.context, &event);
	ibv_destroy_qp(rig_far.qp);
}

RIG_REJECTS(close_with_unacked_event, "with an unacked event")
{
	struct ibv_async_event event;

	sim_verbs_set_port(rig_near.device, false);
	ibv_get_async_event(rig_near.context, &event);
	ibv_dereg_mr(rig_near.mr);
	ibv_destroy_cq(rig_near.cq);
	ibv_dealloc_pd(rig_near.pd);
	ibv_close_device(rig_near.context);
}

RIG_REJECTS(second_ack, "acked an event twice")
{
	struct ibv_async_event event;

	sim_verbs_set_port(rig_near.device, false);
	ibv_get_async_event(rig_near.context, &event);
	ibv_ack_async_event(&event);
	ibv_ack_async_event(&event);
}

RIG_REJECTS(blocking_event_read, "would block")
{
	struct ibv_async_event event;

	ibv_get_async_event(rig_near.context, &event);
}
