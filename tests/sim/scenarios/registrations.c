/* How often the application's buffers are registered, and what happens when they cannot be. */
#include "tests/sim/scenarios/stage.h"

#define REPEATS 6
#define RAIL_COUNT 2

static uint64_t registrations, read_bytes;

static void stage_cache(const char *size)
{
	stage_rails(STAGE_RC, RAIL_COUNT, 1000);
	for (int rank = 0; rank < 2; rank++) {
		stage_host(rank)->has_steady_memory = true;
		stage_host(rank)->needs_fork_protection = false;
		sim_ranks[rank].cache_size = size;
	}
}

static void open_all_connections(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(1, 256 * SIM_KIB);
	sim_poll_for(50 * BRAID_MS);
	stage_warm_up();
	sim_barrier();
	CHECK_EQ(sim_self()->held[SIM_RC_QP], RAIL_COUNT);
}

static void send_megabytes(bool reuses_buffer)
{
	struct sim_request request = {.peer = 1 - sim_my_rank(), .size = SIM_MIB};
	uint64_t before = sim_self()->counters[SIM_MRS_CREATED];
	uint64_t read_before = sim_self()->counters[SIM_RC_READ_BYTES];

	for (int i = 0; i < REPEATS; i++) {
		struct sim_operation *operation =
			(sim_my_rank() ? sim_start_receive : sim_start_send)(request);

		sim_await(operation);
		request.reuses = reuses_buffer ? operation : NULL;
	}
	registrations += sim_self()->counters[SIM_MRS_CREATED] - before;
	read_bytes += sim_self()->counters[SIM_RC_READ_BYTES] - read_before;
}

static void repeat_a_send(void)
{
	open_all_connections();
	send_megabytes(true);
}

SIM_TEST(repeated_send_registers_once_for_each_nic, 2)
{
	stage_cache(NULL);
	sim_run_job(repeat_a_send, 60 * BRAID_SECOND);
	CHECK_EQ(registrations, 2 * RAIL_COUNT);
	CHECK_EQ(read_bytes, REPEATS * SIM_MIB);
}

SIM_TEST(cache_too_small_for_a_buffer_does_not_keep_it, 4)
{
	stage_cache(sim_one_in(2) ? "0" : "900K");
	sim_run_job(repeat_a_send, 60 * BRAID_SECOND);
	CHECK_EQ(registrations, 2 * RAIL_COUNT * REPEATS);
}

static size_t spare_bytes;

static void send_near_the_limit(void)
{
	open_all_connections();
	sim_self()->host->lockable_bytes = sim_self()->held[SIM_LOCKED_BYTES] + spare_bytes;
	sim_barrier();
	send_megabytes(false);
}

SIM_TEST(refused_registration_evicts_and_succeeds, 1)
{
	stage_cache(NULL);
	spare_bytes = 3 * SIM_MIB;
	sim_run_job(send_near_the_limit, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_MR_REFUSALS));
	CHECK_EQ(read_bytes, REPEATS * SIM_MIB);
}

SIM_TEST(buffer_that_cannot_be_registered_is_copied, 1)
{
	stage_cache("0");
	spare_bytes = SIM_MIB / 2;
	sim_run_job(send_near_the_limit, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_MR_REFUSALS));
	CHECK_EQ(read_bytes, 0);
}
