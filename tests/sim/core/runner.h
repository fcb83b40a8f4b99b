/* Runs each test once for each of its seeds, every time in a process of its own. */
#ifndef BRAID_SIM_RUNNER_H
#define BRAID_SIM_RUNNER_H

#include "tests/sim/core/process.h"

struct sim_outcome {
	uint64_t trace_hash;
	uint64_t totals[SIM_COUNTER_COUNT];
};

/* False if the simulation failed, crashed or hung. */
bool sim_simulate(void (*simulation)(void), uint64_t seed, struct sim_outcome *outcome);

/*
 * Runs seeds 1 to `seed_count`, or those that the command line chose, and ends the test if one
 * fails. Gives the sums of their counters, or NULL if the seeds were not the usual ones.
 */
const uint64_t *sim_repeat(const char *name, void (*simulation)(void), unsigned seed_count);
/* A fault that never strikes, or a path that is never taken, would make a pass worthless. */
void sim_require_counts(const uint64_t *totals, enum sim_counter first, enum sim_counter end);
/* The one that this simulation runs on. */
uint64_t sim_current_seed(void);
/* A name that starts with "benchmark_" runs only when asked for, and may take any time. */
void sim_register(const char *name, void (*test)(void));

/* Makes a test of a function that calls sim_repeat or sim_simulate itself. */
#define SIM_REGISTER(name, function) \
	__attribute__((constructor)) static void register_##name(void) \
	{ \
		sim_register(#name, function); \
	}

/* Opens the definition of a simulation, and makes a test of it. */
#define SIM_TEST(name, seed_count) \
	static void name(void); \
	static void repeat_##name(void) \
	{ \
		sim_repeat(#name, name, seed_count); \
	} \
	SIM_REGISTER(name, repeat_##name) \
	static void name(void)

#endif
