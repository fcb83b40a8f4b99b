/* Peers that compute, stop or cannot be heard for a while are slow, not dead. */
#include "tests/sim/scenarios/stage.h"

#define COMPUTATION_NS (600 * BRAID_SECOND)
#define BACKLOG 30
#define OUTAGE_NS (50 * BRAID_MS)

static bool starts_warm;

static void send_into_outage_then_compute(void)
{
	sim_open();
	if (starts_warm)
		stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0) {
		sim_network_cut(stage_host(0), stage_host(1), OUTAGE_NS);
		SIM_SEND(.peer = 1, .size = 100, .is_inject = true);
		SIM_SEND(.peer = 1, .size = 300 * SIM_KIB);
		sim_sleep(COMPUTATION_NS);
		sim_await_all();
	} else {
		uint64_t start_ns = sim_now();

		SIM_RECEIVE(.peer = 0, .size = 100);
		SIM_RECEIVE(.peer = 0, .size = 300 * SIM_KIB);
		sim_await_all();
		CHECK(sim_now() - start_ns < 10 * BRAID_SECOND);
	}
}

SIM_TEST(computing_sender_repairs_its_losses, 10)
{
	stage_ranks(stage_network_link(), 2);
	starts_warm = sim_one_in(2);
	sim_run_job(send_into_outage_then_compute, 2 * COMPUTATION_NS);
	CHECK(sim_total(SIM_PACKETS_CUT));
}

static void send_to_computing_rank(void)
{
	static const size_t sizes[] = {0, 8, 8 * SIM_KIB, 30 * SIM_KIB, 200 * SIM_KIB};

	sim_open();
	if (sim_my_rank() == 1)
		sim_sleep(COMPUTATION_NS);
	for (size_t i = 0; i < 20 * SIM_LENGTH(sizes); i++)
		(sim_my_rank() ? sim_start_receive : sim_start_send)((struct sim_request){
			.peer = 1 - sim_my_rank(), .size = sizes[i % SIM_LENGTH(sizes)]});
	sim_await_all();
}

SIM_TEST(computing_receiver_outlasts_the_timeout, 4)
{
	stage_ranks(stage_any_link(), 2);
	stage_set_timeout("2");
	sim_run_job(send_to_computing_rank, 2 * COMPUTATION_NS);
}

static void stop_the_receiver(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 0)
		sim_stop(sim_ranks[1].process, 60 * BRAID_SECOND);
	stage_ping_pong(2, 100 * SIM_KIB);
}

SIM_TEST(stopped_peer_resumes, 8)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(stop_the_receiver, 90 * BRAID_SECOND);
}

static void await_delivery_through_outage(void)
{
	sim_open();
	sim_barrier();
	if (sim_my_rank() == 0) {
		uint64_t start_ns = sim_now();

		sim_network_cut(stage_host(0), stage_host(1), OUTAGE_NS);
		sim_await(SIM_SEND(.peer = 1, .size = 8,
				   .flags = SIM_PICK(FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE)));
		CHECK(sim_now() - start_ns >= OUTAGE_NS);
	} else {
		sim_await(SIM_RECEIVE(.peer = 0, .size = 8));
	}
}

SIM_TEST(delivery_completion_waits_for_the_peer, 8)
{
	stage_ranks(stage_network_link(), 2);
	sim_run_job(await_delivery_through_outage, 60 * BRAID_SECOND);
}

static void send_to_stopped_ranks(void)
{
	sim_open();
	sim_barrier();
	for (int peer = 2; !sim_my_rank() && peer < sim_job_size; peer++) {
		sim_stop(sim_ranks[peer].process, 10 * BRAID_SECOND);
		for (int i = 0; i < BACKLOG; i++)
			SIM_SEND(.peer = peer, .size = 20 * SIM_KIB);
	}
	for (int i = 0; sim_my_rank() >= 2 && i < BACKLOG; i++)
		SIM_RECEIVE(.peer = 0, .size = 20 * SIM_KIB);
	if (sim_my_rank() < 2) {
		stage_ping_pong(5, 20 * SIM_KIB);
		CHECK(sim_now() < BRAID_SECOND);
	}
	sim_await_all();
}

SIM_TEST(stopped_peers_do_not_hold_up_a_live_one, 8)
{
	stage_ranks(stage_any_link(), 8);
	sim_run_job(send_to_stopped_ranks, 60 * BRAID_SECOND);
}

static uint64_t last_completed_ns;

static void send_read_and_compute(void)
{
	unsigned count = 1 + sim_current_seed() % 40;

	sim_open();
	stage_warm_up();
	for (unsigned i = 0; i < count && sim_my_rank() == 1; i++)
		SIM_RECEIVE(.peer = 0, .size = 8);
	sim_barrier();
	if (sim_my_rank() == 1) {
		sim_await_all();
		/* A first window holds 16 frames. Later ones need the progress thread. */
		CHECK(sim_now() - last_completed_ns < (count > 16 ? 3 : 1) * BRAID_MS);
		return;
	}
	for (unsigned i = 0; i < count; i++) {
		const struct sim_operation *send = SIM_SEND(.peer = 1, .size = 8);

		CHECK(!sim_await(send));
		last_completed_ns = sim_now();
	}
	sim_sleep(100 * BRAID_MS);
}

/* The seed gives the number of sends, since braid polls only at some reads of a queue. */
SIM_TEST(completed_send_has_left, 40)
{
	stage_ranks(STAGE_UDP, 2);
	sim_run_job(send_read_and_compute, 60 * BRAID_SECOND);
}
