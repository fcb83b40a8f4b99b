/* Updates that all ranks make to the same memory. One that is lost or repeated shows. */
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/marker.h"
#include "mpi-tests/support/window.h"

#define WORD_SIZE ((int)sizeof(int64_t))
#define OWNER 0

/* A window of zeroes, in which every rank may access every other. */
static struct window open_zeroed(size_t size)
{
	struct window window = window_open(CREATED, size);

	memset(window.memory.data, 0, size);
	MPI_Barrier(job.world);
	MPI_Win_lock_all(0, window.handle);
	return window;
}

static void end_access(const struct window *window)
{
	MPI_Win_unlock_all(window->handle);
	MPI_Barrier(job.world);
}

struct operation {
	MPI_Op op;
	MPI_Datatype type;
	void (*apply)(void *values, const void *operands, int index);
};

#define APPLY(name, type, result) \
	static void name(void *values, const void *operands, int index) \
	{ \
		type a = ((type *)values)[index], b = ((const type *)operands)[index]; \
		((type *)values)[index] = (result); \
	}
APPLY(sum_64, uint64_t, a + b)
APPLY(sum_32, uint32_t, a + b)
APPLY(sum_double, double, a + b)
APPLY(max_32, int32_t, a > b ? a : b)
APPLY(min_double, double, a < b ? a : b)
APPLY(xor_8, uint8_t, a ^ b)

/* Doubles are whole and small, so that their sum does not depend on the order. */
static void *operand_of(int rank, MPI_Datatype type, int size)
{
	void *operand = allocate(size, 1);

	pattern_fill(operand, size, message_seed(rank, 0));
	for (int i = 0; type == MPI_DOUBLE && i < size / WORD_SIZE; i++)
		((double *)operand)[i] = ((uint8_t *)operand)[(size_t)i * WORD_SIZE] - 100;
	return operand;
}

static void accumulate_one(const struct window *window, struct operation operation, int size)
{
	void *mine = operand_of(job.rank, operation.type, size), *expected = allocate(size, 1);
	int type_size;

	MPI_Type_size(operation.type, &type_size);
	int count = size / type_size;
	for (int rank = 0; rank < job.ranks; rank++) {
		void *theirs = operand_of(rank, operation.type, size);
		for (int i = 0; i < count; i++)
			operation.apply(expected, theirs, i);
		free(theirs);
		MPI_Accumulate(mine, count, operation.type, rank, window->starts[rank], count,
			       operation.type, operation.op, window->handle);
	}
	MPI_Win_flush_all(window->handle);
	MPI_Barrier(job.world);
	if (memcmp(window->memory.data, expected, size) != 0)
		job_fault("%d items of %d bytes accumulated wrongly", count, type_size);
	memset(window->memory.data, 0, size);
	MPI_Barrier(job.world);
	free(mine);
	free(expected);
}

static void accumulates(void)
{
	const struct operation operations[] = {
		{MPI_SUM, MPI_UINT64_T, sum_64},   {MPI_SUM, MPI_UINT32_T, sum_32},
		{MPI_SUM, MPI_DOUBLE, sum_double}, {MPI_MAX, MPI_INT32_T, max_32},
		{MPI_MIN, MPI_DOUBLE, min_double}, {MPI_BXOR, MPI_UINT8_T, xor_8},
	};
	const int sizes[] = {WORD_SIZE, 1000, 9000, largest_size() / 16 / WORD_SIZE * WORD_SIZE};

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		struct window window = open_zeroed(sizes[i]);
		for (int k = 0; k < COUNT_OF(operations); k++) {
			job.round++;
			accumulate_one(&window, operations[k], sizes[i]);
		}
		end_access(&window);
		window_close(&window, sizes[i]);
	}
}

/* With no flush between them, each swap must fetch what the one before it left. */
static void swap_in_order(int size)
{
	struct window window = window_open(CREATED, size);
	struct buffer out[4], in[COUNT_OF(out)];
	int target = rank_ahead(), count = size / WORD_SIZE;

	job.round++;
	MPI_Win_lock_all(0, window.handle);
	for (int i = 0; i < COUNT_OF(out); i++) {
		out[i] = buffer_filled(size, message_seed(job.rank, i));
		in[i] = buffer_blank(size);
		MPI_Get_accumulate(out[i].data, count, MPI_UINT64_T, in[i].data, count,
				   MPI_UINT64_T, target, window.starts[target], count, MPI_UINT64_T,
				   MPI_REPLACE, window.handle);
	}
	end_access(&window);
	for (int i = 0; i < COUNT_OF(out); i++) {
		expect_message(&in[i], i ? size : 0, job.rank, i - 1);
		buffer_free(&out[i]);
		buffer_free(&in[i]);
	}
	expect_message(&window.memory, size, rank_behind(), COUNT_OF(out) - 1);
	window_close(&window, size);
}

static void ordered_swaps(void)
{
	swap_in_order(WORD_SIZE);
	swap_in_order(9000);
	swap_in_order(largest_size() / 16 / WORD_SIZE * WORD_SIZE);
}

static void take_tickets(const struct window *window, int count,
			 int64_t (*take)(const struct window *window, int target))
{
	int64_t *tickets = allocate(count, sizeof(*tickets));

	for (int i = 0; i < count; i++)
		tickets[i] = take(window, OWNER);
	int total = expect_distinct_tickets(tickets, count);
	EXPECT_EQ(*(int64_t *)window->memory.data, job.rank == OWNER ? total : 0);
	free(tickets);
}

static void fetch_and_op(void)
{
	struct window window = open_zeroed(WORD_SIZE);

	take_tickets(&window, 4 + scaled(200), window_take_ticket);
	end_access(&window);
	window_close(&window, WORD_SIZE);
}

static int64_t take_by_swapping(const struct window *window, int target)
{
	double deadline = seconds_now() + HANG_LIMIT_S;
	int64_t guess = 0, found = -1;

	while (seconds_now() < deadline) {
		int64_t next = guess + 1;
		MPI_Compare_and_swap(&next, &guess, &found, MPI_INT64_T, target,
				     window->starts[target], window->handle);
		MPI_Win_flush(target, window->handle);
		if (found == guess)
			return found;
		guess = found;
	}
	return -1;
}

static void swap_for_tickets(bool takes_part)
{
	struct window window = open_zeroed(WORD_SIZE);

	take_tickets(&window, takes_part ? 4 + scaled(50) : 0, take_by_swapping);
	end_access(&window);
	window_close(&window, WORD_SIZE);
}

static void compare_and_swap(void)
{
	swap_for_tickets(job.rank != OWNER);
}

static void owner_swaps_too(void)
{
	swap_for_tickets(true);
}

static int64_t take_under_lock(const struct window *window, int target)
{
	int64_t ticket = -1, next;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
	MPI_Get(&ticket, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
		window->handle);
	MPI_Win_flush(target, window->handle);
	next = ticket + 1;
	MPI_Put(&next, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
		window->handle);
	MPI_Win_unlock(target, window->handle);
	return ticket;
}

static void contended_lock(void)
{
	struct window window = open_zeroed(WORD_SIZE);

	end_access(&window);
	take_tickets(&window, 4 + scaled(30), take_under_lock);
	window_close(&window, WORD_SIZE);
}

const struct test_case accumulate_cases[] = {
	{"accumulates", .everyone = accumulates},
	{"ordered_swaps", .everyone = ordered_swaps},
	{"fetch_and_op", .everyone = fetch_and_op},
	{"compare_and_swap", .everyone = compare_and_swap},
	{"contended_lock", .everyone = contended_lock},
	{0},
};

const struct test_case self_swap_cases[] = {
	{"owner_swaps_too", .everyone = owner_swaps_too},
	{0},
};
