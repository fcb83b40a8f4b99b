/* RC queue pairs: when they are made, and what happens when they cannot be had or kept. */
#include "tests/sim/scenarios/stage.h"

static void send_one_message(void)
{
	sim_open();
	if (sim_my_rank() == 0) {
		sim_await(SIM_SEND(.peer = 1, .size = 8));
	} else {
		const struct sim_operation *receive = SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = 8);
		const struct sim_operation *send;

		sim_await(receive);
		send = sim_queue_at(&sim_ranks[0].operations, 0);
		/* Any handshake would cost at least three crossings. */
		CHECK(receive->completed_ns - send->started_ns < 2 * sim_latency_ns);
	}
}

SIM_TEST(first_message_needs_no_connection, 6)
{
	stage_ranks(sim_one_in(2) ? STAGE_RC : STAGE_UDP, 2);
	sim_latency_ns = 5 * BRAID_MS;
	sim_run_job(send_one_message, 30 * BRAID_SECOND);
	CHECK_EQ(sim_total(SIM_RC_CREATED), 0);
}

static void exchange_with_all(int rounds, size_t size)
{
	for (int round = 0; round < rounds; round++) {
		for (int peer = 0; peer < sim_job_size; peer++) {
			if (peer == sim_my_rank())
				continue;
			SIM_SEND(.peer = peer, .size = size);
			SIM_RECEIVE(.peer = peer, .size = size);
		}
		sim_await_all();
	}
}

static void talk_at_once(void)
{
	sim_open();
	sim_barrier();
	exchange_with_all(300, 8);
	sim_poll_for(10 * BRAID_MS);
	exchange_with_all(300, 8);
	sim_barrier();
}

SIM_TEST(simultaneous_connects_make_one_connection, 20)
{
	stage_ranks(STAGE_RC, 2);
	sim_faults.duplication = sim_faults.delay = SIM_PICK(0, 200);
	sim_faults.longest_delay_ns = 50 * BRAID_US;
	sim_run_job(talk_at_once, 60 * BRAID_SECOND);
	for (int rank = 0; rank < 2; rank++) {
		CHECK_EQ(sim_ranks[rank].process->counters[SIM_RC_CREATED], 1);
		CHECK(sim_ranks[rank].process->counters[SIM_RC_SENDS]);
	}
}

SIM_TEST(connections_share_one_receive_queue, 1)
{
	stage_ranks(STAGE_RC, 5);
	sim_run_job(talk_at_once, 60 * BRAID_SECOND);
	CHECK_EQ(sim_total(SIM_RC_CONNECTED), 5 * 4);
	CHECK_EQ(sim_total(SIM_SRQS_CREATED), 5);
	CHECK(sim_total(SIM_INLINE_SENDS) > sim_total(SIM_RC_SENDS) / 2);
	CHECK(sim_total(SIM_SIGNALLED_SENDS) < sim_total(SIM_RC_SENDS) / 4);
}

SIM_TEST(all_to_all_outlives_queue_pair_exhaustion, 4)
{
	stage_ranks(STAGE_RC, 6);
	for (int rank = 0; rank < sim_job_size; rank++)
		stage_device(rank, 0)->max_rc_qps = sim_below(3);
	sim_run_job(talk_at_once, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_QP_REFUSALS));
}

/* The senders take turns first, so that each is granted the whole of rank 0's receive queue. */
static void burst_at_a_stopped_rank(void)
{
	int me = sim_my_rank();

	talk_at_once();
	for (int rank = 1; rank < sim_job_size; rank++) {
		sim_poll_for(100 * BRAID_MS);
		if (me == 0 || me == rank) {
			SIM_SEND(.peer = rank - me, .size = 8);
			SIM_RECEIVE(.peer = rank - me, .size = 8);
			sim_await_all();
		}
		sim_barrier();
	}
	if (me == 0)
		sim_stop(sim_self(), 50 * BRAID_MS);
	for (int i = 0; i < 4 * (me ? 1 : sim_job_size - 1); i++)
		(me ? sim_start_send : sim_start_receive)(
			(struct sim_request){.peer = me ? 0 : SIM_ANY_RANK, .size = 8 * SIM_KIB});
	sim_await_all();
	sim_barrier();
}

SIM_TEST(full_receive_queue_breaks_no_connection, 4)
{
	stage_ranks(STAGE_RC, 6);
	stage_device(0, 0)->limits.max_srq_wr = 16;
	sim_run_job(burst_at_a_stopped_rank, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RNR_NAKS));
	CHECK_EQ(sim_total(SIM_RC_CONNECTED), 6 * 5);
}

static void send_large_message(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(1, 3 * SIM_MIB);
}

SIM_TEST(large_messages_go_by_rdma_read, 1)
{
	stage_ranks(STAGE_RC, 2);
	sim_run_job(send_large_message, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_READ_BYTES) > 5 * SIM_MIB);
	CHECK_EQ(sim_statistic(sim_ranks[0].process, "rc", "read_bytes"),
		 sim_ranks[0].process->counters[SIM_RC_READ_BYTES]);
}

static void break_in_mid_transfer(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	for (int i = 0; i < 20; i++) {
		size_t size = SIM_PICK(8, 5000, 200 * SIM_KIB);

		SIM_SEND(.peer = 1 - sim_my_rank(), .size = size);
		SIM_RECEIVE(.peer = 1 - sim_my_rank(), .size = 200 * SIM_KIB);
	}
	if (sim_my_rank() == 0) {
		sim_poll_for(sim_spread(0, 100 * BRAID_US));
		CHECK(sim_verbs_break_connection(sim_self()));
	}
	sim_await_all();
	stage_ping_pong(5, 8);
	sim_barrier();
}

SIM_TEST(broken_connection_loses_nothing, 20)
{
	stage_ranks(STAGE_RC, 2);
	stage_device(0, 0)->soft = sim_one_in(2);
	sim_run_job(break_in_mid_transfer, 60 * BRAID_SECOND);
}

static bool is_on_rc(struct sim_packet *packet)
{
	return packet->carrier == SIM_RC;
}

SIM_TEST(fabric_that_carries_no_rc_still_delivers, 4)
{
	stage_ranks(STAGE_RC, 3);
	sim_faults.drops = is_on_rc;
	sim_run_job(talk_at_once, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_PACKETS_LOST));
}
