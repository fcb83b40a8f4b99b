/*
 * Measures speed in the manner of the OSU benchmarks: half a round trip, and windows of sends that
 * one short reply acknowledges. It prints a name and a value on each line.
 */
#include <err.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/median.h"
#include "mpi-tests/support/timing.h"

#define USAGE \
	"usage: mpirun -n 2 speed [SECONDS_PER_FIGURE [SET...]]\n" \
	"sets: basic stream middle waiting testing ladder sizes modes matching collectives layer"
#define LARGEST_SIZE (16 << 20)
#define SHORT_WINDOW 4
#define DEEPEST 10000
#define GRID_SIDE 256
#define WAITS 31
#define WAIT_US 60000
#define TESTED_SIZE (32 << 20)

static char *out, *in;
static MPI_Win memory;
static MPI_Datatype column;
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

static void touched_exchange(int size)
{
	memset(out, (int)checksum + 1, size);
	exchange(size);
	read_all(size);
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

static void synchronous_round_trip(int size)
{
	if (rank == 0)
		MPI_Ssend(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	MPI_Recv(in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Ssend(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void exchange_columns(int size)
{
	MPI_Sendrecv(out, size, column, !rank, 0, in, size, column, !rank, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
}

/* In these four, rank 1 waits in the reduction that ends the timing. */
static void put(int size)
{
	if (rank == 0) {
		MPI_Put(out, size, MPI_BYTE, 1, 0, size, MPI_BYTE, memory);
		MPI_Win_flush(1, memory);
	}
}

static void get(int size)
{
	if (rank == 0) {
		MPI_Get(in, size, MPI_BYTE, 1, 0, size, MPI_BYTE, memory);
		MPI_Win_flush(1, memory);
	}
}

static void fetch_and_add(int displacement)
{
	if (rank == 0) {
		MPI_Fetch_and_op(out, in, MPI_LONG, 1, displacement, MPI_SUM, memory);
		MPI_Win_flush(1, memory);
	}
}

static void accumulate(int size)
{
	if (rank == 0) {
		MPI_Accumulate(out, size / (int)sizeof(int), MPI_INT, 1, 0, size / (int)sizeof(int),
			       MPI_INT, MPI_SUM, memory);
		MPI_Win_flush(1, memory);
	}
}

static void measure_modes(void)
{
	MPI_Request wildcard;

	report("ssend_us", 0, microseconds_per_step(synchronous_round_trip, SMALL_SIZE) / 2);
	MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, DEEPEST, MPI_COMM_WORLD, &wildcard);
	report("with_wildcard_us", 0, microseconds_per_step(round_trip, SMALL_SIZE) / 2);
	MPI_Cancel(&wildcard);
	MPI_Wait(&wildcard, MPI_STATUS_IGNORE);

	MPI_Type_vector(GRID_SIDE, 1, GRID_SIDE, MPI_DOUBLE, &column);
	MPI_Type_commit(&column);
	report("halo_us", 0, microseconds_per_step(exchange_columns, 1));
	MPI_Type_free(&column);

	MPI_Win_allocate(LARGE_SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(void *){NULL}, &memory);
	MPI_Win_lock_all(0, memory);
	report("put_us", 0, microseconds_per_step(put, SMALL_SIZE));
	report("get_us", 0, microseconds_per_step(get, SMALL_SIZE));
	report("fetch_and_add_us", 0, microseconds_per_step(fetch_and_add, 0));
	report("large_accumulate_us", 0, microseconds_per_step(accumulate, LARGE_SIZE));
	MPI_Win_unlock_all(memory);
	MPI_Win_free(&memory);
}

static void measure_basic(void)
{
	report_latency(round_trip);
	report_rate(window);
	report_bandwidth(window);
}

/*
 * For the null provider, which has no other side to wait for: a step is one send and one receive.
 */
static void measure_layer(void)
{
	report("latency_us", 0, microseconds_per_step(round_trip, SMALL_SIZE));
	report_rate(window);
}

/* For slow rails, where a whole window would take a minute. */
static void measure_stream(void)
{
	short_window(LARGE_SIZE);
	report("stream_mb_per_s", 0,
	       SHORT_WINDOW * LARGE_SIZE / microseconds_per_step(short_window, LARGE_SIZE));
}

/* Sizes that are too small to be striped over rails. */
static void measure_middle(void)
{
	static const int sizes[] = {60000, 8000, 1000};

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		report("one_way_us", sizes[i], microseconds_per_step(round_trip, sizes[i]) / 2);
}

/* Rank 1 waits in its receive while rank 0 is away. */
static void measure_waiting(void)
{
	double times_us[WAITS];

	for (int i = 0; i < WAITS; i++) {
		for (double until_s = MPI_Wtime() + WAIT_US / 1e6;
		     rank == 0 && MPI_Wtime() < until_s;)
			continue;

		double start_s = MPI_Wtime();
		round_trip(SMALL_SIZE);
		times_us[i] = (MPI_Wtime() - start_s) * 1e6;
	}
	report("after_waiting_us", 0, median(times_us, WAITS));
}

static char *tested;

static void test_now_and_then(int interval_ms)
{
	MPI_Request request;
	int is_done = 0;

	if (rank == 0)
		MPI_Isend(tested, TESTED_SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
	else
		MPI_Irecv(tested, TESTED_SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
	while (!is_done) {
		usleep(1000 * interval_ms);
		MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
	}
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void measure_testing(void)
{
	tested = timing_buffer(TESTED_SIZE);
	report("tested_ms", 5, microseconds_per_step(test_now_and_then, 5) / 1000);
	report("tested_ms", 30, microseconds_per_step(test_now_and_then, 30) / 1000);
	free(tested);
}

static void measure_ladder(void)
{
	report_ladder(round_trip, window);
}

static void measure_sizes(void)
{
	for (int size = 1; size <= LARGEST_SIZE; size *= 2) {
		report("one_way_us", size, microseconds_per_step(round_trip, size) / 2);
		report("both_ways_us", size, microseconds_per_step(exchange, size));
		report("touched_us", size, microseconds_per_step(touched_round_trip, size) / 2);
		report("touched_both_ways_us", size, microseconds_per_step(touched_exchange, size));
		report("streamed_us", size,
		       size <= LARGE_SIZE / 4
			       ? microseconds_per_step(window, size) / WINDOW
			       : microseconds_per_step(short_window, size) / SHORT_WINDOW);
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
	} sets[] = {{"basic", measure_basic},	    {"stream", measure_stream},
		    {"sizes", measure_sizes},	    {"modes", measure_modes},
		    {"matching", measure_matching}, {"collectives", measure_collectives},
		    {"layer", measure_layer},	    {"middle", measure_middle},
		    {"waiting", measure_waiting},   {"testing", measure_testing},
		    {"ladder", measure_ladder}};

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
	timing_start(&argc, &argv, USAGE);
	out = timing_buffer(LARGEST_SIZE);
	in = timing_buffer(LARGEST_SIZE);
	report_placement();
	if (argc <= 2)
		measure("basic");
	for (int i = 2; i < argc; i++)
		measure(argv[i]);
	report_placement();
	free(out);
	free(in);
	MPI_Finalize();
	return 0;
}
