/* Several threads of each rank inside MPI at once. */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/window.h"

#define THREADS 3

struct worker {
	pthread_t thread;
	int index;
	void (*work)(int index, void *shared);
	void *shared;
};

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	worker->work(worker->index, worker->shared);
	return NULL;
}

static void in_threads(void (*work)(int index, void *shared), void *shared)
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){.index = i, .work = work, .shared = shared};
		if (pthread_create(&workers[i].thread, NULL, worker_main, &workers[i]) != 0)
			errx(1, "cannot start a thread");
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
}

static int steps(void)
{
	return MIXED_SIZES * scaled(4);
}

static struct message own_message(int peer, int index, int step)
{
	return (struct message){peer, index, step * THREADS + index, mixed_size(step + index)};
}

static void exchange(int index, void *shared)
{
	(void)shared;
	for (int step = 0; step < steps(); step++) {
		struct transfer out = send_start(own_message(rank_ahead(), index, step));
		receive_blocking(own_message(rank_behind(), index, step));
		send_finish(&out);
	}
}

static void threads_exchange(void)
{
	in_threads(exchange, NULL);
}

/* Whichever thread claims a message receives it. */
static void claim(int index, void *shared)
{
	_Atomic int *claims = shared;

	for (int step = 0; step < steps(); step++) {
		struct transfer out =
			send_start(tagged_message(rank_ahead(), step * THREADS + index));
		MPI_Message handle;
		MPI_Status status;

		MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.world, &handle, &status);
		int number = status.MPI_TAG;
		struct transfer in = receive_prepare(tagged_message(rank_behind(), number));
		MPI_Mrecv(in.buffer.data, in.message.size, MPI_BYTE, &handle, &status);
		receive_check(&in, &status);
		if (number >= 0 && number < steps() * THREADS)
			claims[number]++;
		send_finish(&out);
	}
}

static void threads_claim(void)
{
	_Atomic int *claims = allocate((size_t)steps() * THREADS, sizeof(*claims));

	in_threads(claim, claims);
	for (int number = 0; number < steps() * THREADS; number++)
		EXPECT_EQ(claims[number], 1);
	free(claims);
}

static void broadcast(int index, void *shared)
{
	const MPI_Comm *communicators = shared;

	for (int step = 0; step < steps(); step++) {
		struct message message = own_message(step % job.ranks, index, step);
		struct buffer buffer = buffer_blank(message.size);

		if (job.rank == message.peer)
			pattern_fill(buffer.data, buffer.size,
				     message_seed(job.rank, message.number));
		MPI_Bcast(buffer.data, message.size, MPI_BYTE, message.peer, communicators[index]);
		expect_message(&buffer, buffer.size, message.peer, message.number);
		buffer_free(&buffer);
	}
}

static void threads_broadcast(void)
{
	MPI_Comm communicators[THREADS];

	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(job.world, &communicators[i]);
	in_threads(broadcast, communicators);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&communicators[i]);
}

struct access {
	struct window window;
	int64_t *tickets;
};

/* Each thread has its own part of the window, behind the counter that all share. */
static size_t part_offset(int index)
{
	return GUARD_SIZE + (size_t)index * LARGEST_MIXED_SIZE;
}

static void access_window(int index, void *shared)
{
	struct access *access = shared;
	const struct window *window = &access->window;

	for (int step = 0; step < steps(); step++) {
		struct message message = own_message(rank_ahead(), index, step);
		struct buffer out =
			buffer_filled(message.size, message_seed(job.rank, message.number));
		struct buffer in = buffer_blank(message.size);

		window_put(window, &out, message.peer, part_offset(index));
		MPI_Win_flush(message.peer, window->handle);
		buffer_free(&out);
		window_get(window, &in, message.peer, part_offset(index));
		MPI_Win_flush(message.peer, window->handle);
		expect_message(&in, in.size, job.rank, message.number);
		buffer_free(&in);
		access->tickets[message.number] = window_take_ticket(window, 0);
	}
}

static void threads_access(void)
{
	struct access access = {window_open(CREATED, part_offset(THREADS)),
				allocate((size_t)steps() * THREADS, sizeof(int64_t))};

	memset(access.window.memory.data, 0, sizeof(int64_t));
	MPI_Barrier(job.world);
	MPI_Win_lock_all(0, access.window.handle);
	in_threads(access_window, &access);
	MPI_Win_unlock_all(access.window.handle);
	expect_distinct_tickets(access.tickets, steps() * THREADS);
	window_close(&access.window, part_offset(THREADS));
	free(access.tickets);
}

const struct test_case thread_cases[] = {
	{"threads_exchange", .everyone = threads_exchange},
	{"threads_claim", .everyone = threads_claim},
	{"threads_broadcast", .everyone = threads_broadcast},
	{0},
};

const struct test_case thread_window_cases[] = {
	{"threads_access", .everyone = threads_access},
	{0},
};
