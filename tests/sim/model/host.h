/* Controls over the simulator's versions of base/host.h and pmix/client.h. */
#ifndef BRAID_SIM_HOST_H
#define BRAID_SIM_HOST_H

#include <stdbool.h>
#include <stdint.h>

/* Per mille of braid's random numbers whose low half is within SIM_WRAP_DISTANCE of 2^32. */
extern unsigned sim_wrap_rate;
#define SIM_WRAP_DISTANCE 100

struct sim_launcher {
	bool has_pmix;
	/* Bounds on how long a fetch runs, and on how long a record takes to become visible. */
	uint64_t longest_fetch_ns, longest_publication_ns;
};

extern struct sim_launcher sim_launcher;

#endif
