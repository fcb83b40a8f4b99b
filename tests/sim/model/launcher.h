/* What started the job, as the simulator's pmix/client.h shows it. */
#ifndef BRAID_SIM_LAUNCHER_H
#define BRAID_SIM_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

struct sim_launcher {
	bool has_pmix;
	bool numbers_ranks; /* in the environment, even without PMIx */
	/* Bounds on how long a fetch runs, and on how long a record takes to become visible. */
	uint64_t longest_fetch_ns, longest_publication_ns;
};

extern struct sim_launcher sim_launcher;

#endif
