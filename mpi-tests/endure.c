/*
 * Checked traffic between two ranks that goes on until it is told to stop, while a script cuts and
 * repairs the network under it. The script speaks by files in the working directory:
 *
 *   step   is removed once a few whole rounds have passed, and the longest round since is printed
 *   stop   ends the job
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/buffer.h"

#define ROUNDS_PER_STEP 3
#define WINDOW_SIZE ((size_t)300 * 1024)
#define MESSAGES 12

static const size_t sizes[MESSAGES] = {8, 1 << 20, 0, 100, 20000, 8, 200001, 4000, 8, 70000, 8, 8};
static int rank, peer;
static unsigned round_number;

static void check_and_free(struct buffer *buffer, unsigned number, int sender)
{
	const char *fault =
		buffer_fault(buffer, buffer->size, pattern_seed(sender, round_number, number));

	if (fault)
		errx(1, "rank %d, round %u, buffer %u: %s", rank, round_number, number, fault);
	buffer_free(buffer);
}

/* All have one tag, so a message that is lost, repeated or out of order has the wrong bytes. */
static void exchange_messages(void)
{
	struct buffer in[MESSAGES], out[MESSAGES];
	MPI_Request requests[2 * MESSAGES];

	for (unsigned i = 0; i < MESSAGES; i++) {
		in[i] = buffer_blank(sizes[i]);
		out[i] = buffer_filled(sizes[i], pattern_seed(rank, round_number, i));
		MPI_Irecv(in[i].data, (int)sizes[i], MPI_BYTE, peer, 0, MPI_COMM_WORLD,
			  &requests[i]);
		MPI_Isend(out[i].data, (int)sizes[i], MPI_BYTE, peer, 0, MPI_COMM_WORLD,
			  &requests[MESSAGES + i]);
	}
	MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
	for (unsigned i = 0; i < MESSAGES; i++) {
		check_and_free(&in[i], i, peer);
		buffer_free(&out[i]);
	}
}

/* A put that lands late, or an addition that is applied twice, shows in what comes back. */
static void access_window(MPI_Win window)
{
	struct buffer out = buffer_filled(WINDOW_SIZE, pattern_seed(rank, round_number, MESSAGES));
	struct buffer in = buffer_blank(WINDOW_SIZE);
	long one = 1, count;

	MPI_Put(out.data, WINDOW_SIZE, MPI_BYTE, peer, sizeof(long), WINDOW_SIZE, MPI_BYTE, window);
	MPI_Fetch_and_op(&one, &count, MPI_LONG, peer, 0, MPI_SUM, window);
	MPI_Win_flush(peer, window);
	buffer_free(&out);
	MPI_Get(in.data, WINDOW_SIZE, MPI_BYTE, peer, sizeof(long), WINDOW_SIZE, MPI_BYTE, window);
	MPI_Win_flush(peer, window);
	check_and_free(&in, MESSAGES, rank);
	if (count != round_number)
		errx(1, "rank %d, round %u: the counter is at %ld", rank, round_number, count);
}

/* Rank 0's part. Returns whether to go on. */
static int listen_to_script(double round_s)
{
	static double longest_s;
	static int rounds_in_step;

	longest_s = round_s > longest_s ? round_s : longest_s;
	if (!access("step", F_OK) && rounds_in_step++ == ROUNDS_PER_STEP) {
		printf("longest_round_ms %.0f\n", longest_s * 1e3);
		fflush(stdout);
		longest_s = rounds_in_step = 0;
		unlink("step");
	}
	return access("stop", F_OK) != 0;
}

int main(int argc, char **argv)
{
	MPI_Win window;
	char *memory;
	int ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2 || argc > 1)
		errx(2, "usage: mpirun -n 2 endure");
	peer = !rank;
	MPI_Win_allocate(sizeof(long) + WINDOW_SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
			 &window);
	memset(memory, 0, sizeof(long));
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock_all(MPI_MODE_NOCHECK, window);

	double last_s = MPI_Wtime();
	for (int goes_on = 1; goes_on; round_number++) {
		exchange_messages();
		access_window(window);

		double now_s = MPI_Wtime();
		if (rank == 0)
			goes_on = listen_to_script(now_s - last_s);
		last_s = now_s;
		MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
	}
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	if (rank == 0)
		printf("passed %u rounds\n", round_number);
	MPI_Finalize();
	return 0;
}
