/* Small random jobs whose rails fail. This is the test to soak. */
#include "tests/sim/core/runner.h"
#include "tests/sim/random/rails.h"
#include "tests/sim/random/random.h"

#define SEED_COUNT 1000
#define GPU_SEED_COUNT 40
/* All outages of a lifeline together last under 25 s. */
#define DEADLINE_NS (100 * BRAID_SECOND)
#define LANDING_NS (300 * BRAID_US)

static void give_late_writes_their_chance(void)
{
	sim_release_pauses();
	sim_sleep(LANDING_NS);
}

static void run_job(bool has_gpus)
{
	/* A few send more frames than a window holds, so that its slots are used again. */
	bool is_long = sim_one_in(50);

	sim_longest_poll_ns = 5 * BRAID_MS;
	sim_choose_railed_cluster();
	sim_choose_dead_rails();
	if (has_gpus)
		sim_choose_gpus();
	sim_plan.budget =
		is_long ? 800 * SIM_KIB
			: SIM_PICK(80 * SIM_KIB, 80 * SIM_KIB, 80 * SIM_KIB, 200 * SIM_KIB);
	sim_plan.most_rounds = is_long ? 9 : 4;
	sim_plan.most_transfers = is_long ? SIZE_MAX : 12;
	sim_plan.accesses_per_mille = SIM_PICK(0, 50, 50, 200);
	sim_plan.awaited_bursts = sim_plan.accesses_per_mille ? 8 : 0;
	sim_plan.stripes_accesses = !is_long;
	sim_plan.is_brisk = sim_plan.closes_together = true;
	sim_plan.once_all_are_open = sim_start_rail_faults;
	sim_plan.before_closing = give_late_writes_their_chance;
	sim_choose_rounds();
	sim_run_job(sim_play, DEADLINE_NS);
}

static void rail_fault_job(void)
{
	run_job(false);
}

static void rail_faults(void)
{
	sim_require_counts(sim_repeat("rail_faults", rail_fault_job, SEED_COUNT),
			   SIM_FIRST_RAIL_COUNTER, SIM_AT_OTHER);
}
SIM_REGISTER(rail_faults, rail_faults)

static void job_on_gpus(void)
{
	run_job(true);
}

static void rail_faults_on_gpus(void)
{
	sim_require_counts(sim_repeat("rail_faults_on_gpus", job_on_gpus, GPU_SEED_COUNT),
			   SIM_GPU_MRS, SIM_GPU_MRS + 1);
}
SIM_REGISTER(rail_faults_on_gpus, rail_faults_on_gpus)
