/* The model's rules on RDMA writes, and the ways in which it lets them land. */
#include <string.h>

#include "tests/sim/rules/rig.h"
#include "tests/support/tap.h"

#define ROUNDS 30

RIG_REJECTS(write_without_right, "lacks access")
{
	rig_far.mr = ibv_reg_mr(rig_far.pd, rig_far.buffer, RIG_BUFFER_SIZE,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_WRITE, 8);
}

RIG_REJECTS(write_past_region, "outside their region")
{
	rig_connect(IBV_QPT_RC);
	rig_near.request.wr.rdma.remote_addr += RIG_BUFFER_SIZE - 7;
	rig_transfer(IBV_WR_RDMA_WRITE, 8);
}

RIG_REJECTS(write_to_released_region, "rkey")
{
	rig_connect(IBV_QPT_RC);
	ibv_dereg_mr(rig_far.mr);
	rig_transfer(IBV_WR_RDMA_WRITE, 8);
}

RIG_REJECTS(write_to_closed_queue_pair, "allows none")
{
	rig_far.attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	rig_connect(IBV_QPT_RC);
	rig_transfer(IBV_WR_RDMA_WRITE, 8);
}

RIG_REJECTS(write_by_datagram, "not modelled on this queue pair")
{
	rig_connect(IBV_QPT_UD);
	rig_transfer(IBV_WR_RDMA_WRITE, 8);
}

RIG_TEST(model_fails_both_ends_for_a_stale_key, RIG_INFINIBAND, NULL)
{
	struct ibv_async_event event;

	rig_connect(IBV_QPT_RC);
	sim_verbs_allow_revocation(rig_far.buffer);
	ibv_dereg_mr(rig_far.mr);
	rig_near.buffer[0] = 1;
	rig_transfer(IBV_WR_RDMA_WRITE, 8);
	CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_REM_ACCESS_ERR);
	CHECK_EQ(rig_far.buffer[0], 0);
	CHECK(!ibv_get_async_event(rig_far.context, &event));
	CHECK_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
}

static size_t count_landed(char value)
{
	size_t count = 0;

	for (size_t i = 0; i < RIG_BUFFER_SIZE; i++)
		count += rig_far.buffer[i] == value;
	return count;
}

RIG_TEST(model_places_a_write_for_certain_only_before_a_read, RIG_INFINIBAND, NULL)
{
	unsigned partial_count = 0;

	rig_connect(IBV_QPT_RC);
	for (char value = 1; value <= ROUNDS; value++) {
		memset(rig_near.buffer, value, RIG_BUFFER_SIZE);
		rig_post(IBV_WR_RDMA_WRITE, RIG_BUFFER_SIZE);
		CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_SUCCESS);
		partial_count += count_landed(value) % RIG_BUFFER_SIZE != 0;
		rig_post(IBV_WR_RDMA_READ, 1);
		CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_SUCCESS);
		CHECK_EQ(count_landed(value), RIG_BUFFER_SIZE);
	}
	CHECK(partial_count);
}

static void fail_a_write_in_a_paused_switch(void)
{
	rig_connect(IBV_QPT_RC);
	sim_network_pause(rig_far.device->nic, true);
	memset(rig_near.buffer, 1, RIG_BUFFER_SIZE);
	rig_transfer(IBV_WR_RDMA_WRITE, RIG_BUFFER_SIZE);
	CHECK_EQ(rig_await_completion(&rig_near).status, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(count_landed(1), 0);
}

RIG_TEST(model_lands_a_write_after_it_failed, RIG_INFINIBAND, NULL)
{
	fail_a_write_in_a_paused_switch();
	ibv_destroy_qp(rig_near.qp);
	sim_network_pause(rig_far.device->nic, false);
	rig_settle();
	CHECK_EQ(count_landed(1), RIG_BUFFER_SIZE);
}

RIG_TEST(model_lands_no_write_once_its_target_has_stopped, RIG_INFINIBAND, NULL)
{
	fail_a_write_in_a_paused_switch();
	rig_move(&rig_far, IBV_QPS_ERR, 0);
	sim_network_pause(rig_far.device->nic, false);
	rig_settle();
	CHECK_EQ(count_landed(1), 0);
}
