#include "mpi-tests/support/timing.h"

#include <err.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int rank, ranks;
double seconds_per_figure = 0.5;

void timing_start(int *argc, char ***argv, const char *usage)
{
	MPI_Init(argc, argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (*argc > 1 && !((seconds_per_figure = atof((*argv)[1])) > 0))
		errx(2, "%s", usage);
}

/* Returns the slowest rank's time on all, so that they agree on what to run next. */
static double time_steps(void (*step)(int), int size, long steps)
{
	MPI_Barrier(MPI_COMM_WORLD);
	double started = MPI_Wtime();
	for (long i = 0; i < steps; i++)
		step(size);
	double elapsed = MPI_Wtime() - started;
	MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	return elapsed;
}

double microseconds_per_step(void (*step)(int), int size)
{
	double elapsed = 0;
	long steps = 0, batch = 1;

	/* Finding a batch that dwarfs the clock's cost also warms up caches and connections. */
	while (time_steps(step, size, batch) < seconds_per_figure / 10)
		batch *= 2;
	for (; elapsed < seconds_per_figure; steps += batch)
		elapsed += time_steps(step, size, batch);
	return elapsed / (double)steps * 1e6;
}

/* Flushed at once: a transport that hangs on one figure still reports the earlier ones. */
void report(const char *figure, int size, double value)
{
	if (rank == 0 && size)
		printf("%s:%d %.6g\n", figure, size, value);
	else if (rank == 0)
		printf("%s %.6g\n", figure, value);
	fflush(stdout);
}

void report_latency(void (*round_trip)(int size))
{
	report("latency_us", 0, microseconds_per_step(round_trip, SMALL_SIZE) / 2);
}

void report_rate(void (*window)(int size))
{
	report("rate_k_per_s", 0, WINDOW * 1e3 / microseconds_per_step(window, SMALL_SIZE));
}

void report_bandwidth(void (*window)(int size))
{
	report("bandwidth_mb_per_s", 0,
	       WINDOW * LARGE_SIZE / microseconds_per_step(window, LARGE_SIZE));
}

void report_ladder(void (*round_trip)(int size), void (*window)(int size))
{
	static const int sizes[] = {8, 256, 4096, 16384, 32768, 65536, 262144, LARGE_SIZE};

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		report("one_way_us", sizes[i], microseconds_per_step(round_trip, sizes[i]) / 2);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		report("streamed_us", sizes[i], microseconds_per_step(window, sizes[i]) / WINDOW);
}

char *timing_buffer(size_t size)
{
	char *buffer = aligned_alloc(getpagesize(), size);

	if (!buffer)
		errx(1, "out of memory");
	return memset(buffer, 'a' + rank, size);
}

void *timing_shared_memory(size_t size)
{
	MPI_Aint whole = rank ? 0 : (MPI_Aint)size + APART;
	MPI_Comm host;
	MPI_Win window;
	char *shared;
	int count;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Comm_size(host, &count);
	if (ranks != 2 || count != 2)
		return NULL;
	MPI_Win_allocate_shared(whole, 1, MPI_INFO_NULL, host, &shared, &window);
	MPI_Win_shared_query(window, 0, &whole, &count, &shared);
	if (rank == 0)
		memset(shared, 0, whole);
	MPI_Barrier(host);
	return shared + -(uintptr_t)shared % APART;
}

void report_placement(void)
{
	static struct {
		_Alignas(APART) _Atomic long turn;
	} * lines;
	static long turn;
	double least = 1;

	if (!getenv("SPEED_PLACEMENT") ||
	    (!lines && !(lines = timing_shared_memory(2 * sizeof(*lines)))))
		return;
	for (int sample = 0; sample < 10; sample++) {
		double started = MPI_Wtime(), elapsed;

		for (int i = 0; i < 500; i++) {
			for (turn++; rank == 1 && lines[0].turn < turn;)
				;
			atomic_store_explicit(&lines[rank].turn, turn, memory_order_release);
			while (rank == 0 && lines[1].turn < turn)
				;
		}
		if ((elapsed = MPI_Wtime() - started) < least)
			least = elapsed;
	}
	report("placement_us", 0, least * 1e6 / 1000);
}
