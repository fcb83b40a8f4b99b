/*
 * Windows whose memory lies between guard bytes. The cases rely on the unified memory model: once
 * an access is complete and a barrier has passed, the target reads its memory directly.
 */
#ifndef BRAID_MPI_TESTS_WINDOW_H
#define BRAID_MPI_TESTS_WINDOW_H

#include "mpi-tests/support/job.h"

enum flavor {
	CREATED,
	ALLOCATED,
	DYNAMIC
};

struct window {
	MPI_Win handle;
	enum flavor flavor;
	/* Aligned for any datatype. */
	struct buffer memory;
	/* For each rank, the displacement of its memory. */
	MPI_Aint *starts;
};

/* Collective. The memory is blank. */
struct window window_open(enum flavor flavor, size_t size);

/* Collective. Checks that all but the first `used` bytes are blank, and the guards too. */
void window_close(struct window *window, size_t used);

/* These start an access to the target's memory at an offset. */
void window_put(const struct window *window, const struct buffer *from, int target, size_t offset);
void window_get(const struct window *window, struct buffer *into, int target, size_t offset);

/* Adds 1 to the 64-bit counter at the start of the target's memory, and returns what it held. */
int64_t window_take_ticket(const struct window *window, int target);

/* Collective. Checks that the ranks hold each number from 0 once, and returns how many. */
int expect_distinct_tickets(const int64_t *tickets, int count);

#endif
