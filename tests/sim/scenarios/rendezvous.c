/* Messages that change between being copied and being read. */
#include "tests/sim/scenarios/stage.h"

#define READ_SIZE (24 * SIM_KIB)
#define FIRST_SIZE (8 * SIM_MIB)
#define DEADLINE_NS (60 * BRAID_SECOND)
#define COUNT 20

static void stage_fast_ports(void)
{
	stage_ranks(STAGE_RC, 2);
	for (int rank = 0; rank < 2; rank++) {
		sim_set_gigabits(stage_nic(rank, 0), 400);
		stage_host(rank)->copy_bytes_per_us = 2000;
	}
}

static void warm_up_and_check_reading(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0) {
		sim_poll_for(BRAID_MS);
		sim_await(SIM_SEND(.peer = 1, .size = READ_SIZE));
	} else {
		sim_await(SIM_RECEIVE(.peer = 0, .size = READ_SIZE));
		CHECK_EQ(sim_self()->counters[SIM_RC_READ_BYTES], READ_SIZE);
	}
	sim_barrier();
}

static void send_before_receiving(void)
{
	warm_up_and_check_reading();
	sim_faults.loss = SIM_PICK(0, 20);
	for (int i = 0; i < COUNT; i++)
		sim_await(SIM_SEND(.peer = !sim_my_rank(), .size = READ_SIZE));
	/* Some of these find their message still on its way in. */
	for (int i = 0; i < COUNT; i++) {
		SIM_SEND(.peer = !sim_my_rank(), .size = READ_SIZE);
		sim_poll_for(sim_below(10 * BRAID_US));
		SIM_RECEIVE(.peer = !sim_my_rank(), .size = SIM_PICK(READ_SIZE, SIM_KIB));
		SIM_RECEIVE(.peer = !sim_my_rank(), .size = READ_SIZE);
	}
	sim_await_all();
}

SIM_TEST(message_of_eager_size_that_is_read_needs_no_match, 10)
{
	stage_fast_ports();
	sim_run_job(send_before_receiving, DEADLINE_NS);
}

static void lose_the_sender_half_way(void)
{
	warm_up_and_check_reading();
	if (sim_my_rank() == 0) {
		SIM_SEND(.peer = 1, .size = READ_SIZE);
		sim_stop(sim_self(), DEADLINE_NS);
		sim_await_all();
	}
	sim_poll_for(BRAID_MS);
	sim_kill_rank(0);
	sim_poll_for(SIM_PICK(0, 10 * BRAID_SECOND));
	CHECK_EQ(sim_await(SIM_RECEIVE(.peer = 0, .size = READ_SIZE,
				       .tolerated_error = FI_EHOSTUNREACH)),
		 FI_EHOSTUNREACH);
}

SIM_TEST(message_that_is_being_taken_in_fails_with_its_sender, 6)
{
	stage_fast_ports();
	stage_set_timeout("5");
	sim_run_job(lose_the_sender_half_way, DEADLINE_NS);
}

static void start_with_a_large_message(void)
{
	sim_open();
	sim_barrier();
	sim_await((sim_my_rank() ? sim_start_receive : sim_start_send)(
		(struct sim_request){.peer = !sim_my_rank(), .size = FIRST_SIZE}));
}

SIM_TEST(first_large_message_waits_for_a_connection, 6)
{
	stage_fast_ports();
	sim_run_job(start_with_a_large_message, DEADLINE_NS);
	CHECK_EQ(sim_total(SIM_RC_READ_BYTES), FIRST_SIZE);
}

SIM_TEST(stream_is_read_from_where_a_late_connection_finds_it, 6)
{
	stage_rails(STAGE_RC, 1, 100);
	sim_costs.command_ns = 5 * BRAID_MS;
	sim_run_job(start_with_a_large_message, DEADLINE_NS);
	CHECK(sim_total(SIM_RC_READ_BYTES) > FIRST_SIZE / 4);
	CHECK(sim_total(SIM_RC_READ_BYTES) < FIRST_SIZE);
}

static bool breaks_the_first_read(struct sim_packet *packet)
{
	if (sim_wire_kind_of(packet) != SIM_WIRE_READ_RESPONSE || packet->size < SIM_KIB)
		return false;
	sim_faults.qp_refusal = 1000;
	sim_verbs_break_all(stage_device(1, 0), IBV_QPT_RC);
	return true;
}

SIM_TEST(stream_resumes_if_its_late_connection_fails, 4)
{
	stage_rails(STAGE_RC, 1, 100);
	sim_costs.command_ns = SIM_PICK(200 * BRAID_US, 5 * BRAID_MS);
	sim_faults.drops = breaks_the_first_read;
	sim_run_job(start_with_a_large_message, DEADLINE_NS);
	CHECK(sim_total(SIM_RC_ERRORS));
	CHECK(sim_total(SIM_UD_BYTES) + sim_total(SIM_RC_BYTES) < FIRST_SIZE * 11 / 10);
}

SIM_TEST(large_message_does_not_wait_long_for_a_connection_that_never_comes, 4)
{
	stage_fast_ports();
	stage_device(sim_below(2), 0)->max_rc_qps = 0;
	sim_run_job(start_with_a_large_message, 100 * BRAID_MS);
	CHECK_EQ(sim_total(SIM_RC_READ_BYTES), 0);
}
