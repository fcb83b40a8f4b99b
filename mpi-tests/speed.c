/*
 * Measures latency, message rate and bandwidth between two ranks, in the manner of the OSU
 * benchmarks: half a round trip, and windows of sends that one short reply acknowledges.
 * Each figure runs for a set time, so one program suits shared memory and the lab alike.
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SMALL_SIZE 8
#define LARGE_SIZE (1 << 20)
#define WINDOW 64

static int rank;
static char *buffer;

static void round_trip(int size)
{
	if (rank == 0)
		MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	MPI_Recv(buffer + LARGE_SIZE, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Send(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

/* As in OSU, a window's messages share one buffer on each side. */
static void window(int size)
{
	MPI_Request requests[WINDOW];

	for (int i = 0; i < WINDOW; i++) {
		if (rank == 0)
			MPI_Isend(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
		else
			MPI_Irecv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
	}
	MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
	if (rank == 0)
		MPI_Recv(buffer + LARGE_SIZE, 1, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	else
		MPI_Send(buffer + LARGE_SIZE, 1, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

/* Returns rank 0's time on both ranks, so that they agree on what to run next. */
static double time_steps(void (*step)(int), int size, long steps)
{
	MPI_Barrier(MPI_COMM_WORLD);
	double started = MPI_Wtime();
	for (long i = 0; i < steps; i++)
		step(size);
	double elapsed = MPI_Wtime() - started;
	MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	return elapsed;
}

static double seconds_per_step(void (*step)(int), int size, double duration)
{
	double elapsed = 0;
	long steps = 0, batch = 1;

	/* Finding a batch that dwarfs the clock's cost also warms up caches and connections. */
	while (time_steps(step, size, batch) < duration / 10)
		batch *= 2;
	for (; elapsed < duration; steps += batch)
		elapsed += time_steps(step, size, batch);
	return elapsed / (double)steps;
}

/* Flushed at once: a transport that hangs on one figure still reports the earlier ones. */
static void report(const char *figure, double value)
{
	if (rank == 0)
		printf("%s %.6g\n", figure, value);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	double duration = argc > 1 ? atof(argv[1]) : 0.5;
	int ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2 || argc > 2 || !(duration > 0))
		errx(2, "usage: mpirun -n 2 speed [SECONDS_PER_FIGURE]");
	buffer = aligned_alloc(getpagesize(), 2 * LARGE_SIZE);
	if (!buffer)
		errx(1, "out of memory");
	memset(buffer, 'a' + rank, 2 * LARGE_SIZE);

	report("latency_us", seconds_per_step(round_trip, SMALL_SIZE, duration) / 2 * 1e6);
	report("rate_k_per_s", WINDOW / seconds_per_step(window, SMALL_SIZE, duration) / 1e3);
	report("bandwidth_mb_per_s",
	       WINDOW * LARGE_SIZE / seconds_per_step(window, LARGE_SIZE, duration) / 1e6);

	free(buffer);
	MPI_Finalize();
	return 0;
}
