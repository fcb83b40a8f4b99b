/*
 * Access to a target that makes no MPI call. This passes only where the runtime hands puts, gets
 * and atomics to the provider, and the provider serves them by itself.
 */
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/marker.h"
#include "mpi-tests/support/window.h"

#define TICKETS 20
/* The counter comes first, and a guard separates it from the data. */
#define DATA_OFFSET (2 * GUARD_SIZE)

static void access_target(const struct window *window, int target)
{
	for (int number = 0; number <= MIXED_SIZES; number++) {
		int size = number < MIXED_SIZES ? mixed_size(number) : largest_size();
		struct buffer out = buffer_filled(size, message_seed(job.rank, number));
		struct buffer in = buffer_blank(size);

		window_put(window, &out, target, DATA_OFFSET);
		MPI_Win_flush(target, window->handle);
		buffer_free(&out);
		window_get(window, &in, target, DATA_OFFSET);
		MPI_Win_flush(target, window->handle);
		expect_message(&in, size, job.rank, number);
		buffer_free(&in);
	}
	for (int ticket = 0; ticket < TICKETS; ticket++)
		EXPECT_EQ(window_take_ticket(window, target), ticket);
	marker_set("accessed", target);
}

static void compute(const struct window *window, int origin)
{
	struct buffer data = {.data = window->memory.data + DATA_OFFSET, .size = largest_size()};

	if (!marker_take("accessed", job.rank)) {
		job_fault("rank %d could not finish in %d s without us", origin, HANG_LIMIT_S);
		return;
	}
	EXPECT_EQ(*(int64_t *)window->memory.data, TICKETS);
	expect_message(&data, data.size, origin, MIXED_SIZES);
}

static void target_computes(void)
{
	struct window window = window_open(CREATED, DATA_OFFSET + largest_size());
	int half = job.ranks / 2;

	memset(window.memory.data, 0, sizeof(int64_t));
	/* Taking a lock would need the target under MPICH. */
	MPI_Win_lock_all(MPI_MODE_NOCHECK, window.handle);
	MPI_Barrier(job.world);
	if (job.rank < half)
		access_target(&window, job.rank + half);
	else if (job.rank < 2 * half)
		compute(&window, job.rank - half);
	MPI_Win_unlock_all(window.handle);
	window_close(&window, window.memory.size);
}

const struct test_case unattended_cases[] = {
	{"target_computes", .everyone = target_computes},
	{0},
};
