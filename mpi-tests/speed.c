/*
 * Measures speed in the manner of the OSU benchmarks: half a round trip, and windows of sends that
 * one short reply acknowledges. Each figure runs for a set time, so one program suits shared memory
 * and the lab alike. It prints a name and a value on each line.
 */
#include <err.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define USAGE \
	"usage: mpirun -n 2 speed [SECONDS_PER_FIGURE [basic|stream|sizes|matching|collectives]...]"
#define SMALL_SIZE 8
#define LARGE_SIZE (1 << 20)
#define LARGEST_SIZE (16 << 20)
#define WINDOW 64
#define SHORT_WINDOW 4
#define DEEPEST 10000

static int rank, ranks;
static double duration = 0.5;
static char *out, *in;
static volatile unsigned long checksum;

static void round_trip(int size)
{
	if (rank == 0)
		MPI_Send(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	MPI_Recv(in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Send(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void read_all(int size)
{
	unsigned long sum = 0;

	for (int at = 0; at < size; at += 64)
		sum += in[at];
	checksum = sum;
}

/* As an application would: a buffer is written before it is sent, and read once it is received. */
static void touched_round_trip(int size)
{
	for (int sender = 0; sender < 2; sender++) {
		if (rank == sender) {
			memset(out, (int)checksum + 1, size);
			MPI_Send(out, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
		} else {
			MPI_Recv(in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			read_all(size);
		}
	}
}

static void exchange(int size)
{
	MPI_Sendrecv(out, size, MPI_BYTE, !rank, 0, in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
}

static void acknowledge(void)
{
	if (rank == 0)
		MPI_Recv(in, 1, MPI_BYTE, 1, DEEPEST, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	else
		MPI_Send(out, 1, MPI_BYTE, 0, DEEPEST, MPI_COMM_WORLD);
}

/* As in OSU, a window's messages share one buffer on each side. */
static void window_of(int count, int size)
{
	MPI_Request requests[WINDOW];

	for (int i = 0; i < count; i++) {
		if (rank == 0)
			MPI_Isend(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
		else
			MPI_Irecv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
	}
	MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
	acknowledge();
}

static void window(int size)
{
	window_of(WINDOW, size);
}

static void short_window(int size)
{
	window_of(SHORT_WINDOW, size);
}

/* Rank 0 sends in rising order of tags, and rank 1 receives in falling order. */
static void match_in_reverse(int depth, bool posts_first)
{
	static MPI_Request requests[DEEPEST];

	for (int i = 0; rank == 1 && posts_first && i < depth; i++)
		MPI_Irecv(in + i, 1, MPI_BYTE, 0, depth - 1 - i, MPI_COMM_WORLD, &requests[i]);
	if (posts_first)
		acknowledge();
	for (int i = 0; rank == 0 && i < depth; i++)
		MPI_Isend(out, 1, MPI_BYTE, 1, i, MPI_COMM_WORLD, &requests[i]);
	for (int i = 0; rank == 1 && !posts_first && i < depth; i++)
		MPI_Recv(in + i, 1, MPI_BYTE, 0, depth - 1 - i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 0 || posts_first)
		MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
	acknowledge();
}

static void match_posted(int depth)
{
	match_in_reverse(depth, true);
}

static void match_unexpected(int depth)
{
	match_in_reverse(depth, false);
}

static void allreduce(int size)
{
	MPI_Allreduce(out, in, size / (int)sizeof(long), MPI_LONG, MPI_BXOR, MPI_COMM_WORLD);
}

static void alltoall(int size)
{
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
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

static double microseconds_per_step(void (*step)(int), int size)
{
	double elapsed = 0;
	long steps = 0, batch = 1;

	/* Finding a batch that dwarfs the clock's cost also warms up caches and connections. */
	while (time_steps(step, size, batch) < duration / 10)
		batch *= 2;
	for (; elapsed < duration; steps += batch)
		elapsed += time_steps(step, size, batch);
	return elapsed / (double)steps * 1e6;
}

/* Flushed at once: a transport that hangs on one figure still reports the earlier ones. */
static void report(const char *figure, int size, double value)
{
	if (rank == 0 && size)
		printf("%s:%d %.6g\n", figure, size, value);
	else if (rank == 0)
		printf("%s %.6g\n", figure, value);
	fflush(stdout);
}

static void measure_basic(void)
{
	report("latency_us", 0, microseconds_per_step(round_trip, SMALL_SIZE) / 2);
	report("rate_k_per_s", 0, WINDOW * 1e3 / microseconds_per_step(window, SMALL_SIZE));
	report("bandwidth_mb_per_s", 0,
	       WINDOW * LARGE_SIZE / microseconds_per_step(window, LARGE_SIZE));
}

/* For slow rails, where a whole window would take a minute. */
static void measure_stream(void)
{
	short_window(LARGE_SIZE);
	report("stream_mb_per_s", 0,
	       SHORT_WINDOW * LARGE_SIZE / microseconds_per_step(short_window, LARGE_SIZE));
}

static void measure_sizes(void)
{
	for (int size = 1; size <= LARGEST_SIZE; size *= 2) {
		report("one_way_us", size, microseconds_per_step(round_trip, size) / 2);
		report("both_ways_us", size, microseconds_per_step(exchange, size));
		report("touched_us", size, microseconds_per_step(touched_round_trip, size) / 2);
	}
}

static void measure_matching(void)
{
	for (int depth = 100; depth <= DEEPEST; depth *= 10) {
		report("posted_us", depth, microseconds_per_step(match_posted, depth) / depth);
		report("unexpected_us", depth,
		       microseconds_per_step(match_unexpected, depth) / depth);
	}
}

static void measure_collectives(void)
{
	for (int size = SMALL_SIZE; size <= LARGE_SIZE / 4; size *= 32) {
		report("allreduce_us", size, microseconds_per_step(allreduce, size));
		report("alltoall_us", size, microseconds_per_step(alltoall, size));
	}
}

static void measure(const char *name)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} sets[] = {{"basic", measure_basic},
		    {"stream", measure_stream},
		    {"sizes", measure_sizes},
		    {"matching", measure_matching},
		    {"collectives", measure_collectives}};

	for (size_t i = 0; i < sizeof(sets) / sizeof(*sets); i++) {
		if (!strcmp(name, sets[i].name) &&
		    (sets[i].run == measure_collectives ? ranks <= LARGEST_SIZE / (LARGE_SIZE / 4)
							: ranks == 2)) {
			sets[i].run();
			return;
		}
	}
	errx(2, USAGE);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (argc > 1 && !((duration = atof(argv[1])) > 0))
		errx(2, USAGE);
	out = aligned_alloc(getpagesize(), LARGEST_SIZE);
	in = aligned_alloc(getpagesize(), LARGEST_SIZE);
	if (!out || !in)
		errx(1, "out of memory");
	memset(out, 'a' + rank, LARGEST_SIZE);
	memset(in, 0, LARGEST_SIZE);
	if (argc <= 2)
		measure("basic");
	for (int i = 2; i < argc; i++)
		measure(argv[i]);
	free(out);
	free(in);
	MPI_Finalize();
	return 0;
}
