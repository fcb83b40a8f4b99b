/* The tests that run random jobs on ordinary clusters. */
#include "tests/sim/core/runner.h"
#include "tests/sim/random/random.h"
#include "tests/support/tap.h"

#define SEED_COUNT 160
#define GPU_SEED_COUNT 4
#define REPEATED_SEED_COUNT 4
/* Generous, yet below FI_BRAID_TIMEOUT, which no fault here lasts long enough to reach. */
#define RECOVERY_NS (100 * BRAID_SECOND)

#define DEPARTURE_SEED_COUNT 30
#define DEPARTURE_TIMEOUT "30"
/* A rank may begin to wait for the one that is gone only when another has stopped waiting. */
#define DISCOVERY_NS (35 * BRAID_SECOND)

static void choose_plan(void)
{
	sim_plan.budget = SIM_PICK(400 * SIM_KIB, 400 * SIM_KIB, SIM_MIB, 3 * SIM_MIB);
	sim_plan.most_rounds = 9;
	sim_plan.most_transfers = SIZE_MAX;
	sim_plan.accesses_per_mille = SIM_PICK(0, 0, 50, 400);
	sim_plan.awaited_bursts = sim_plan.accesses_per_mille ? 4 : 0;
	/* A target cannot know when its peers have done with it. */
	sim_plan.closes_together = sim_plan.accesses_per_mille || sim_one_in(3);
	sim_plan.once_all_are_open = sim_start_refusals;
	sim_choose_rounds();
}

static void random_job(void)
{
	sim_choose_cluster();
	choose_plan();
	sim_run_job(sim_play, sim_choose_faults() + RECOVERY_NS);
}

static void random_jobs(void)
{
	sim_require_counts(sim_repeat("random_jobs", random_job, SEED_COUNT), 0,
			   SIM_FIRST_RAIL_COUNTER);
}
SIM_REGISTER(random_jobs, random_jobs)

SIM_TEST(random_jobs_on_gpus, GPU_SEED_COUNT)
{
	sim_choose_cluster();
	sim_choose_gpus();
	choose_plan();
	sim_run_job(sim_play, sim_choose_faults() + RECOVERY_NS);
}

SIM_TEST(random_jobs_lose_a_rank, DEPARTURE_SEED_COUNT)
{
	sim_choose_cluster();
	sim_plan.departing_rank = sim_below(sim_job_size);
	sim_plan.steps_until_departure = sim_spread(0, 400);
	for (int i = 0; i < sim_job_size; i++) {
		sim_ranks[i].timeout = DEPARTURE_TIMEOUT;
		sim_ranks[i].tolerates_orphan_errors = true;
	}
	choose_plan();
	sim_plan.closes_together = true;
	sim_run_job(sim_play, sim_choose_faults() + RECOVERY_NS + sim_job_size * DISCOVERY_NS);
}

static void same_seed_gives_same_trace(void)
{
	uint64_t previous_hash = 0;

	for (uint64_t seed = 1; seed <= REPEATED_SEED_COUNT; seed++) {
		struct sim_outcome first, second;

		CHECK(sim_simulate(random_job, seed, &first));
		CHECK(sim_simulate(random_job, seed, &second));
		CHECK_EQ(second.trace_hash, first.trace_hash);
		CHECK(first.trace_hash != previous_hash);
		previous_hash = first.trace_hash;
	}
}
SIM_REGISTER(same_seed_gives_same_trace, same_seed_gives_same_trace)
