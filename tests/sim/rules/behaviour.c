/* What the model does to a legal program: it works, and is as awkward as hardware may be. */
#include <string.h>

#include "tests/sim/rules/rig.h"
#include "tests/support/tap.h"

RIG_TEST(model_puts_datagram_after_grh, RIG_ROUTED_ROCE, NULL)
{
	rig_connect(IBV_QPT_UD);
	memcpy(rig_near.buffer, "payload", 8);
	rig_transfer(IBV_WR_SEND, 8);
	CHECK_EQ(rig_await_completion(&rig_far).byte_len, RIG_GRH_SIZE + 8);
	CHECK(!strcmp(rig_far.buffer + RIG_GRH_SIZE, "payload"));
}

RIG_TEST(model_routes_no_roce_v1, RIG_ROUTED_ROCE, NULL)
{
	rig_near.attributes.ah_attr.grh.sgid_index = 2;
	rig_connect(IBV_QPT_UD);
	rig_transfer(IBV_WR_SEND, 8);
	CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_SUCCESS);
	CHECK_EQ(sim_total(SIM_UNROUTABLE), 1);
}

RIG_TEST(model_reads_buffers_after_the_post, RIG_INFINIBAND, NULL)
{
	rig_connect(IBV_QPT_RC);
	rig_post_receive(&rig_far, 8);
	rig_post(IBV_WR_SEND, 8);
	memcpy(rig_near.buffer, "changed", 8);
	rig_settle();
	CHECK(!strcmp(rig_far.buffer, "changed"));
}

RIG_TEST(model_reads_remote_memory_under_loss, RIG_INFINIBAND, NULL)
{
	rig_connect(IBV_QPT_RC);
	sim_faults.loss = 200;
	for (int i = 0; i < 30; i++) {
		rig_far.buffer[0] = (char)i;
		rig_transfer(IBV_WR_RDMA_READ, 8);
		CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_SUCCESS);
		CHECK_EQ(rig_near.buffer[0], i);
	}
	CHECK(sim_total(SIM_RC_RETRIES));
}

RIG_TEST(model_waits_for_a_receive_buffer, RIG_INFINIBAND, NULL)
{
	rig_connect(IBV_QPT_RC);
	rig_post(IBV_WR_SEND, 8);
	rig_settle();
	CHECK(sim_total(SIM_RNR_NAKS) > 7);
	rig_post_receive(&rig_far, 8);
	rig_settle();
	CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_SUCCESS);
}

RIG_TEST(model_fails_a_delivered_send_and_spoils_its_completion, RIG_INFINIBAND, NULL)
{
	rig_connect(IBV_QPT_RC);
	sim_network_cut(rig_far.device->nic->host, rig_near.device->nic->host, BRAID_SECOND);
	rig_transfer(IBV_WR_SEND, 8);
	CHECK_EQ(rig_await_completion(&rig_far).status, IBV_WC_SUCCESS);

	struct ibv_wc completion = rig_await_completion(&rig_near);
	CHECK_EQ(completion.status, IBV_WC_RETRY_EXC_ERR);
	CHECK(completion.byte_len > 8);
}

RIG_TEST(model_refuses_too_much_inline_data, RIG_INFINIBAND, "the rig got no queue pair")
{
	rig_near.device->max_inline = RIG_INLINE_SIZE - 1;
	rig_create(IBV_QPT_UD);
}

RIG_TEST(model_sends_nothing_from_a_gid_that_moved, RIG_ROUTED_ROCE, NULL)
{
	struct ibv_async_event event;

	rig_connect(IBV_QPT_UD);
	sim_verbs_withdraw_gids(rig_near.device);
	CHECK(!ibv_create_ah(rig_near.pd, &rig_near.attributes.ah_attr));
	sim_verbs_restore_gids(rig_near.device);
	rig_transfer(IBV_WR_SEND, 8);
	CHECK_EQ(sim_total(SIM_UNROUTABLE), 1);
	CHECK(!ibv_get_async_event(rig_near.context, &event));
	CHECK_EQ(event.event_type, IBV_EVENT_GID_CHANGE);
}
