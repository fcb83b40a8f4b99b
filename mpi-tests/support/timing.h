/* Times a step on every rank, and prints figures as contrib/bench reads them. */
#ifndef BRAID_MPI_TESTS_TIMING_H
#define BRAID_MPI_TESTS_TIMING_H

#include <stddef.h>

#define SMALL_SIZE 8
#define LARGE_SIZE (1 << 20)
/* Sends that one reply acknowledges. */
#define WINDOW 64
/* Processors fetch cache lines in pairs. */
#define APART 128

extern int rank, ranks;
/* Each figure runs for a set time, so one program suits shared memory and the lab alike. */
extern double seconds_per_figure;

/* Starts MPI. Exits with `usage` unless the first argument, if any, is a number of seconds. */
void timing_start(int *argc, char ***argv, const char *usage);
/* Collective. */
double microseconds_per_step(void (*step)(int size), int size);
/* A size of 0 is left out of the name. */
void report(const char *figure, int size, double value);
/* The three headline figures. `window` sends WINDOW messages. */
void report_latency(void (*round_trip)(int size));
void report_rate(void (*window)(int size));
void report_bandwidth(void (*window)(int size));
/* The same two kinds of time, at a few sizes on either side of the usual changes of protocol. */
void report_ladder(void (*round_trip)(int size), void (*window)(int size));
/* Zeroed memory of both ranks, aligned to APART. NULL unless they are two, on one host. */
void *timing_shared_memory(size_t size);
/*
 * If SPEED_PLACEMENT is set: the time of a cache line between the ranks, which tells how near their
 * cores are.
 */
void report_placement(void);
/* Aligned to a page, and written to. */
char *timing_buffer(size_t size);

#endif
