/* Finding peers by rank through PMIx. */
#include <string.h>

#include "tests/sim/scenarios/stage.h"

#define LATENESS_NS (30 * BRAID_SECOND)

static void stage_ranks_with_pmix(int count)
{
	sim_launcher = (struct sim_launcher){.has_pmix = true, .longest_fetch_ns = BRAID_MS};
	stage_ranks(stage_any_link(), count);
	for (int rank = 0; rank < count; rank++)
		sim_ranks[rank].naming = sim_one_in(2) ? SIM_BY_RANK : SIM_BY_RANK_TABLE;
}

static void start_rank_two_late(void)
{
	if (sim_my_rank() == 2) {
		sim_sleep(LATENESS_NS);
		sim_open();
		SIM_RECEIVE(.peer = 0, .size = 8);
	} else {
		sim_open();
		if (sim_my_rank() == 0)
			SIM_SEND(.peer = 2, .size = 8);
		stage_ping_pong(10, 8);
		CHECK(sim_now() < BRAID_SECOND);
	}
	sim_await_all();
	if (sim_my_rank() == 0)
		sim_poll_for(LATENESS_NS);
}

SIM_TEST(late_rank_holds_nobody_up, 8)
{
	stage_ranks_with_pmix(3);
	sim_run_job(start_rank_two_late, 3 * LATENESS_NS);
}

static void send_to_absent_ranks(void)
{
	if (sim_my_rank() == 1)
		return;
	sim_open();
	CHECK_EQ(sim_insert_rank(sim_job_size), FI_ADDR_NOTAVAIL);
	CHECK(sim_now() < BRAID_MS);

	const struct sim_operation *send =
		SIM_SEND(.peer = 1, .size = 8, .flags = FI_TRANSMIT_COMPLETE,
			 .tolerated_error = FI_EHOSTUNREACH);
	CHECK_EQ(sim_await(send), FI_EHOSTUNREACH);
	sim_remark("%s", send->error_text);
	CHECK(strstr(send->error_text, "rank 1"));
	CHECK(sim_now() >= 5 * BRAID_SECOND && sim_now() < 7 * BRAID_SECOND);
}

SIM_TEST(missing_rank_gives_an_error, 4)
{
	stage_ranks_with_pmix(2);
	stage_set_timeout("5");
	sim_run_job(send_to_absent_ranks, 60 * BRAID_SECOND);
}

static void pass_round_a_ring(void)
{
	sim_open();
	sim_barrier();
	SIM_SEND(.peer = (sim_my_rank() + 1) % sim_job_size, .size = 8);
	SIM_RECEIVE(.peer = (sim_my_rank() + sim_job_size - 1) % sim_job_size, .size = 8);
	sim_await_all();
	CHECK(sim_self()->counters[SIM_PMIX_FETCHES] <= 2);
}

SIM_TEST(records_are_fetched_only_for_contacts, 4)
{
	stage_ranks_with_pmix(16);
	sim_run_job(pass_round_a_ring, 60 * BRAID_SECOND);
}
