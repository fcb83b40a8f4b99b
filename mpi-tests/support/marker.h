/*
 * Signals between ranks that bypass the transport under test: files in the working directory,
 * which all ranks must share. With them a test shows order by cause instead of by the clock.
 */
#ifndef BRAID_MPI_TESTS_MARKER_H
#define BRAID_MPI_TESTS_MARKER_H

#include <stdbool.h>

/* Only a hung job waits this long for anything. */
#define HANG_LIMIT_S 90

double seconds_now(void);

void marker_set(const char *name, int number);

/* Sleeps until the marker is set, and removes it. False after HANG_LIMIT_S. */
bool marker_take(const char *name, int number);

#endif
