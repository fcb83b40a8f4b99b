/* Times a step on every rank, and prints figures as contrib/bench reads them. */
#ifndef BRAID_MPI_TESTS_TIMING_H
#define BRAID_MPI_TESTS_TIMING_H

#include <stddef.h>

#define SMALL_SIZE 8
#define LARGE_SIZE (1 << 20)
/* Sends that one reply acknowledges. */
#define WINDOW 64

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
/* Aligned to a page, and written to. */
char *timing_buffer(size_t size);

#endif
