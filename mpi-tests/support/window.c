#include "mpi-tests/support/window.h"

#include <stdlib.h>
#include <string.h>

static void *expose(struct window *window, MPI_Aint size, MPI_Info info)
{
	void *base;

	if (window->flavor == ALLOCATED) {
		MPI_Win_allocate(size, 1, info, job.world, &base, &window->handle);
		return base;
	}
	base = allocate(size, 1);
	if (window->flavor == CREATED) {
		MPI_Win_create(base, size, 1, info, job.world, &window->handle);
	} else {
		MPI_Win_create_dynamic(info, job.world, &window->handle);
		MPI_Win_attach(window->handle, base, size);
	}
	return base;
}

struct window window_open(enum flavor flavor, size_t size)
{
	struct window window = {.flavor = flavor, .starts = allocate(job.ranks, sizeof(MPI_Aint))};
	size_t exposed_size = (size + 3 * GUARD_SIZE) / GUARD_SIZE * GUARD_SIZE;
	MPI_Aint start = GUARD_SIZE;
	MPI_Info info;

	MPI_Info_create(&info);
	/* Without these, MPICH sends accumulates as messages and never calls fi_atomic. */
	MPI_Info_set(info, "accumulate_ops", "same_op");
	MPI_Info_set(info, "disable_shm_accumulate", "true");
	uint8_t *base = expose(&window, (MPI_Aint)exposed_size, info);
	MPI_Info_free(&info);

	memset(base, BLANK_BYTE, exposed_size);
	window.memory = (struct buffer){base + GUARD_SIZE, size, base};
	if (flavor == DYNAMIC)
		MPI_Get_address(window.memory.data, &start);
	MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, job.world);
	return window;
}

void window_close(struct window *window, size_t used)
{
	MPI_Barrier(job.world);
	memset(window->memory.data, BLANK_BYTE, used);
	expect_message(&window->memory, 0, job.rank, 0);
	if (window->flavor == DYNAMIC)
		MPI_Win_detach(window->handle, window->memory.allocation);
	MPI_Win_free(&window->handle);
	if (window->flavor != ALLOCATED)
		buffer_free(&window->memory);
	free(window->starts);
}

void window_put(const struct window *window, const struct buffer *from, int target, size_t offset)
{
	MPI_Put(from->data, (int)from->size, MPI_BYTE, target, window->starts[target] + offset,
		(int)from->size, MPI_BYTE, window->handle);
}

void window_get(const struct window *window, struct buffer *into, int target, size_t offset)
{
	MPI_Get(into->data, (int)into->size, MPI_BYTE, target, window->starts[target] + offset,
		(int)into->size, MPI_BYTE, window->handle);
}

int64_t window_take_ticket(const struct window *window, int target)
{
	int64_t one = 1, ticket = -1;

	MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, target, window->starts[target], MPI_SUM,
			 window->handle);
	MPI_Win_flush(target, window->handle);
	return ticket;
}

int expect_distinct_tickets(const int64_t *tickets, int count)
{
	int total;

	MPI_Allreduce(&count, &total, 1, MPI_INT, MPI_SUM, job.world);
	int *holders = allocate(total, sizeof(int));
	for (int i = 0; i < count; i++) {
		if (tickets[i] >= 0 && tickets[i] < total)
			holders[tickets[i]]++;
		else
			job_fault("ticket %lld is not below %d", (long long)tickets[i], total);
	}
	MPI_Allreduce(MPI_IN_PLACE, holders, total, MPI_INT, MPI_SUM, job.world);
	for (int ticket = 0; ticket < total; ticket++)
		EXPECT_EQ(holders[ticket], 1);
	free(holders);
	return total;
}
