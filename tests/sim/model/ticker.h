/* How the other models end the nap of a background thread. */
#ifndef BRAID_SIM_TICKER_H
#define BRAID_SIM_TICKER_H

#include "tests/sim/core/process.h"

/* The time that the kernel takes to run a thread that has become ready. */
uint64_t sim_wake_up_ns(void);
void sim_note_readable(int descriptor);
/* Gives a connection from braid-info to the first thread of the process that takes any. */
void sim_call_ticker(const struct sim_process *process, int connection);

#endif
