/* Puts and gets, under each kind of synchronisation and in each flavor of window. */
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/window.h"

#define SLOT_SIZE 24

/* Once `end` has returned and a barrier has passed, the accesses are complete at both ends. */
struct epoch {
	void (*begin)(MPI_Win window);
	void (*end)(MPI_Win window);
};

static void fence(MPI_Win window)
{
	MPI_Win_fence(0, window);
}

static MPI_Group group_of(int rank)
{
	MPI_Group everyone, group;

	MPI_Comm_group(job.world, &everyone);
	MPI_Group_incl(everyone, 1, &rank, &group);
	MPI_Group_free(&everyone);
	return group;
}

static void post_and_start(MPI_Win window)
{
	MPI_Group origin = group_of(rank_behind()), target = group_of(rank_ahead());

	MPI_Win_post(origin, 0, window);
	MPI_Win_start(target, 0, window);
	MPI_Group_free(&origin);
	MPI_Group_free(&target);
}

static void complete_and_wait(MPI_Win window)
{
	MPI_Win_complete(window);
	MPI_Win_wait(window);
}

static void lock(MPI_Win window)
{
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank_ahead(), 0, window);
}

static void unlock(MPI_Win window)
{
	MPI_Win_unlock(rank_ahead(), window);
}

static void flush(MPI_Win window)
{
	MPI_Win_flush(rank_ahead(), window);
}

static const struct epoch fenced = {fence, fence}, posted = {post_and_start, complete_and_wait},
			  locked = {lock, unlock}, flushed = {flush, flush};

static void put_then_get(const struct window *window, struct epoch epoch, int number, int size)
{
	struct buffer out = buffer_filled(size, message_seed(job.rank, number));
	struct buffer in = buffer_blank(size);
	struct buffer landed = {.data = window->memory.data + number, .size = size};

	epoch.begin(window->handle);
	window_put(window, &out, rank_ahead(), number);
	epoch.end(window->handle);
	buffer_free(&out);
	MPI_Barrier(job.world);
	expect_message(&landed, size, rank_behind(), number);

	epoch.begin(window->handle);
	window_get(window, &in, rank_ahead(), number);
	epoch.end(window->handle);
	expect_message(&in, size, job.rank, number);
	buffer_free(&in);
	MPI_Barrier(job.world);
	memset(landed.data, BLANK_BYTE, size);
	MPI_Barrier(job.world);
}

static struct window open_large(enum flavor flavor)
{
	return window_open(flavor, largest_size() + MIXED_SIZES);
}

static void each_size(const struct window *window, struct epoch epoch)
{
	job.round++;
	for (int number = 0; number < MIXED_SIZES; number++)
		put_then_get(window, epoch, number, mixed_size(number));
	put_then_get(window, epoch, MIXED_SIZES, largest_size());
}

static void in_new_window(enum flavor flavor, struct epoch epoch)
{
	struct window window = open_large(flavor);

	each_size(&window, epoch);
	window_close(&window, 0);
}

static void flush_in_new_window(enum flavor flavor)
{
	struct window window = open_large(flavor);

	MPI_Win_lock_all(0, window.handle);
	each_size(&window, flushed);
	MPI_Win_unlock_all(window.handle);
	window_close(&window, 0);
}

static void fences(void)
{
	in_new_window(CREATED, fenced);
}

static void post_start_complete_wait(void)
{
	in_new_window(CREATED, posted);
}

static void locks(void)
{
	in_new_window(CREATED, locked);
}

static void flushes(void)
{
	flush_in_new_window(CREATED);
}

static void allocated_window(void)
{
	in_new_window(ALLOCATED, fenced);
}

static void dynamic_window(void)
{
	flush_in_new_window(DYNAMIC);
}

/* A put's buffer is free once its request completes, and a get's is full. */
static void requests(void)
{
	struct window window = window_open(CREATED, LARGEST_MIXED_SIZE);
	int target = rank_ahead();
	MPI_Request request;

	MPI_Win_lock_all(0, window.handle);
	for (int number = 0; number < MIXED_SIZES; number++) {
		int size = mixed_size(number);
		struct buffer out = buffer_filled(size, message_seed(job.rank, number));
		struct buffer in = buffer_blank(size);

		MPI_Rput(out.data, size, MPI_BYTE, target, window.starts[target], size, MPI_BYTE,
			 window.handle, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		buffer_free(&out);
		MPI_Win_flush(target, window.handle);
		MPI_Rget(in.data, size, MPI_BYTE, target, window.starts[target], size, MPI_BYTE,
			 window.handle, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		expect_message(&in, size, job.rank, number);
		buffer_free(&in);
	}
	MPI_Win_unlock_all(window.handle);
	window_close(&window, LARGEST_MIXED_SIZE);
}

/* More small accesses in one epoch than any queue holds. */
static void many_accesses(void)
{
	size_t size = (size_t)scaled(5000) * SLOT_SIZE;
	struct window window = window_open(CREATED, size);
	struct buffer out = buffer_filled(size, message_seed(job.rank, 0)), in = buffer_blank(size);

	fence(window.handle);
	for (size_t at = 0; at < size; at += SLOT_SIZE)
		window_put(&window, &(struct buffer){.data = out.data + at, .size = SLOT_SIZE},
			   rank_ahead(), at);
	fence(window.handle);
	expect_message(&window.memory, size, rank_behind(), 0);
	for (size_t at = 0; at < size; at += SLOT_SIZE)
		window_get(&window, &(struct buffer){.data = in.data + at, .size = SLOT_SIZE},
			   rank_ahead(), at);
	fence(window.handle);
	expect_message(&in, size, job.rank, 0);
	buffer_free(&out);
	buffer_free(&in);
	window_close(&window, size);
}

const struct test_case epoch_cases[] = {
	{"fences", .everyone = fences},
	{"post_start_complete_wait", .everyone = post_start_complete_wait},
	{"locks", .everyone = locks},
	{"flushes", .everyone = flushes},
	{"allocated_window", .everyone = allocated_window},
	{"access_requests", .everyone = requests},
	{"many_accesses", .everyone = many_accesses},
	{0},
};

const struct test_case dynamic_cases[] = {
	{"dynamic_window", .everyone = dynamic_window},
	{0},
};
