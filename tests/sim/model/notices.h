/* The lines that braid prints for its user, kept for each process instead of going to stderr. */
#ifndef BRAID_SIM_NOTICES_H
#define BRAID_SIM_NOTICES_H

#include "tests/sim/core/process.h"

unsigned sim_count_notices(const struct sim_process *process, const char *phrase);
/* The sum of one FI_BRAID_STATS figure over the lines of a link. */
uint64_t sim_statistic(const struct sim_process *process, const char *link, const char *key);

#endif
