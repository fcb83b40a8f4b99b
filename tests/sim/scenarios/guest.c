/*
 * What braid changes in a process, and what it leaves undone for the sake of the process's tools.
 */
#include <string.h>

#include "tests/sim/scenarios/stage.h"

static void look_and_then_open(void)
{
	struct fi_info *info;

	SIM_MUST(sim_provider()->getinfo(FI_VERSION(1, 17), NULL, NULL, 0, NULL, &info));
	CHECK(info->nic);
	CHECK(!sim_self()->fork_protected && !sim_self()->has_raised_lock_limit);
	fi_freeinfo(info);
	sim_self()->heap_bytes = 0;
	sim_open();
	CHECK(sim_self()->fork_protected && sim_self()->has_raised_lock_limit);
}

SIM_TEST(getinfo_changes_nothing_in_the_process, 1)
{
	stage_ranks(STAGE_RC, 1);
	stage_host(0)->needs_fork_protection = true;
	sim_run_job(look_and_then_open, BRAID_SECOND);
}

static void pass_large_messages(void)
{
	sim_open();
	stage_warm_up();
	for (int i = 0; i < 3; i++) {
		stage_ping_pong(1, SIM_MIB);
		sim_poll_for(5 * BRAID_MS);
	}
}

SIM_TEST(rank_admits_a_sibling_that_yama_keeps_out, 2)
{
	stage_ranks(STAGE_SHM, 2);
	stage_host(0)->has_yama = true;
	sim_run_job(pass_large_messages, 10 * BRAID_SECOND);
	CHECK(sim_total(SIM_CMA_REFUSALS));
	CHECK(sim_statistic(sim_ranks[1].process, "shm", "read_bytes"));
}

SIM_TEST(nobody_else_writes_to_a_process_under_a_checker, 4)
{
	stage_ranks(sim_current_seed() % 2 ? STAGE_SHM : STAGE_RC, 2);
	sim_ranks[1].process->is_under_checker = true;
	sim_run_job(pass_large_messages, 10 * BRAID_SECOND);
	CHECK_EQ(sim_total(SIM_RC_CONNECTED), 0);
	CHECK_EQ(sim_statistic(sim_ranks[0].process, "shm", "written_bytes"), 0);
}

static void send_and_compute(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 1) {
		sim_await(SIM_RECEIVE(.peer = 0, .size = 64 * SIM_MIB));
		return;
	}

	struct sim_operation *send = SIM_SEND(.peer = 1, .size = 64 * SIM_MIB);
	sim_sleep(BRAID_SECOND);
	sim_await(send);
}

SIM_TEST(progress_thread_leaves_the_copying_to_the_receiver, 2)
{
	stage_ranks(STAGE_SHM, 2);
	sim_run_job(send_and_compute, 10 * BRAID_SECOND);
	CHECK_EQ(sim_statistic(sim_ranks[0].process, "shm", "written_bytes"), 0);
}
