/* Two ranks of a crowd that pass messages from buffers which they keep, as a benchmark does. */
#ifndef BRAID_SIM_PAIR_H
#define BRAID_SIM_PAIR_H

#include "tests/sim/scale/crowd.h"

/* Each on a host of its own, with a port of this speed and a cache that never loses an entry. */
void pair_gather(unsigned gigabits);
struct sim_host *pair_host(int rank);
struct sim_device *pair_device(int rank);

/* These act for the calling rank. The memory lasts until the job ends. */
char *pair_buffer(size_t size);
void pair_send(const char *buffer, size_t size, void *descriptor);
void pair_receive(char *buffer, size_t size, void *descriptor);
/* Reads completions until it finds none. */
void pair_test(void);
/* Until at most so many of its operations are unfinished. */
void pair_await(size_t pending_max);
void pair_poll_for(uint64_t duration_ns);
/* Polls until the other rank is here too. */
void pair_meet(void);
/* Talks until there is a connection, or with a large `size` until each flow has one. */
void pair_connect(size_t size);

#endif
