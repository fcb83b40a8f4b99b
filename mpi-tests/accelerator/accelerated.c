/*
 * Messages and one-sided calls with buffers on a GPU, for an MPI that knows CUDA. It takes two
 * ranks, and prints TAP. Its arguments name the groups of cases to run.
 */
#include <err.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/buffer.h"
#include "tests/cuda/driver.h"

#define LONG_COUNT 100000
#define STRIDED_COUNT 300
#define RENDEZVOUS_COUNT 2500
#define BLANK (-1)
#define EXPECT(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

/* `count` ints on the GPU, each `stride` after the last. */
struct array {
	int *data;
	int count, stride;
	MPI_Datatype type; /* of all of them */
};

static int rank, passed_count;

static void copy(void *to, const void *from, size_t size)
{
	EXPECT(!cuMemcpy(to, from, size) && !cuCtxSynchronize());
}

/* One more int follows the last, as a guard. */
static size_t span_of(const struct array *array)
{
	return (size_t)array->count * array->stride + 1;
}

/* The first `filled` count up from `first`, and all else is blank. */
static int value_at(const struct array *array, size_t at, int filled, int first)
{
	int index = (int)(at / array->stride);

	return at % array->stride || index >= filled ? BLANK : first + index;
}

static void fill(const struct array *array, int filled, int first)
{
	int *host = allocate(span_of(array), sizeof(int));

	for (size_t at = 0; at < span_of(array); at++)
		host[at] = value_at(array, at, filled, first);
	copy(array->data, host, span_of(array) * sizeof(int));
	free(host);
}

static bool holds(const struct array *array, int filled, int first)
{
	int *host = allocate(span_of(array), sizeof(int));
	bool is_right = true;

	copy(host, array->data, span_of(array) * sizeof(int));
	for (size_t at = 0; at < span_of(array); at++)
		is_right &= host[at] == value_at(array, at, filled, first);
	free(host);
	return is_right;
}

static struct array blank_array(int count, int stride)
{
	struct array array = {.count = count, .stride = stride};

	EXPECT(!cuMemAlloc((void **)&array.data, span_of(&array) * sizeof(int)));
	MPI_Type_vector(count, 1, stride, MPI_INT, &array.type);
	MPI_Type_commit(&array.type);
	fill(&array, 0, 0);
	return array;
}

static struct array array_from(int first, int count, int stride)
{
	struct array array = blank_array(count, stride);

	fill(&array, count, first);
	return array;
}

/* The receiver has the other stride, unless the message is long. */
static void each_send_mode(int count, int stride)
{
	typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm);
	send_fn *const sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend};
	int size = count * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
	void *attached = allocate(1, size);

	MPI_Buffer_attach(attached, size);
	for (int mode = 0; mode < 3; mode++) {
		struct array array =
			rank ? blank_array(count, count == LONG_COUNT ? stride : 3 - stride)
			     : array_from(mode, count, stride);

		if (rank)
			MPI_Recv(array.data, 1, array.type, 0, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
		else
			sends[mode](array.data, 1, array.type, 1, 0, MPI_COMM_WORLD);
		EXPECT(holds(&array, count, mode));
	}
	MPI_Buffer_detach(&attached, &size);
	free(attached);
}

/* Long enough for a rendezvous, between each layout on the GPU and the host's memory. */
static void mixed_layouts(void)
{
	enum {
		ON_HOST,
		CONTIGUOUS,
		STRIDED,
		LAYOUTS
	};

	for (int mix = 1; mix < LAYOUTS * LAYOUTS - 1; mix++) {
		int layout = rank ? mix / LAYOUTS : mix % LAYOUTS;
		struct array array = blank_array(RENDEZVOUS_COUNT, layout == STRIDED ? 2 : 1);

		if (layout == ON_HOST)
			array.data = allocate(span_of(&array), sizeof(int));
		fill(&array, rank ? 0 : array.count, mix);
		MPI_Bcast(array.data, 1, array.type, 0, MPI_COMM_WORLD);
		EXPECT(holds(&array, array.count, mix));
		if (layout == ON_HOST)
			free(array.data);
	}
}

/* Both ranks sleep, so that braid's thread moves the data. */
static void persistent_requests(int count, int stride)
{
	struct array out = blank_array(count, stride), in = blank_array(count, stride);
	MPI_Request requests[2];

	MPI_Send_init(out.data, 1, out.type, !rank, 0, MPI_COMM_WORLD, &requests[0]);
	MPI_Recv_init(in.data, 1, in.type, !rank, 0, MPI_COMM_WORLD, &requests[1]);
	for (int round = 0; round < 2; round++) {
		fill(&out, count, 10 * round + rank);
		MPI_Startall(2, requests);
		usleep(50000);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
		EXPECT(holds(&in, count, 10 * round + !rank));
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

static void short_and_truncated_messages(int count, int stride)
{
	struct array out = array_from(7, count + 1, 1), in = blank_array(count, stride);
	MPI_Message message;

	if (!rank) {
		MPI_Send(out.data, count / 2, MPI_INT, 1, 0, MPI_COMM_WORLD);
		MPI_Send(out.data, count + 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
		return;
	}
	MPI_Mprobe(0, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
	MPI_Mrecv(in.data, 1, in.type, &message, MPI_STATUS_IGNORE);
	EXPECT(holds(&in, count / 2, 7));
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	EXPECT(MPI_Recv(in.data, 1, in.type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ==
	       MPI_ERR_TRUNCATE);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
	EXPECT(holds(&in, count, 7));
}

static void absolute_addresses(int count, int stride)
{
	struct array array = rank ? blank_array(count, stride) : array_from(3, count, stride);
	MPI_Datatype type;
	MPI_Aint address;

	MPI_Get_address(array.data, &address);
	MPI_Type_create_hindexed_block(1, 1, &address, array.type, &type);
	MPI_Type_commit(&type);
	MPI_Bcast(MPI_BOTTOM, 1, type, 0, MPI_COMM_WORLD);
	EXPECT(holds(&array, count, 3));
}

static MPI_Win locked_window(int count)
{
	MPI_Win window;
	void *base;

	MPI_Win_allocate(count * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
			 &base, &window);
	MPI_Win_lock_all(0, window);
	return window;
}

static void free_window(MPI_Win window)
{
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

static void puts_gets_and_accumulates(int count, int stride)
{
	struct array first = array_from(1, count, stride), second = array_from(50, count, stride);
	struct array in = blank_array(count, stride);
	MPI_Win window = locked_window(count);

	MPI_Put(first.data, 1, first.type, !rank, 0, count, MPI_INT, window);
	MPI_Win_flush(!rank, window);
	MPI_Get_accumulate(second.data, 1, second.type, in.data, 1, in.type, !rank, 0, count,
			   MPI_INT, MPI_MAX, window);
	MPI_Win_flush(!rank, window);
	EXPECT(holds(&in, count, 1));
	if (stride == 1)
		MPI_Get(in.data, count, MPI_INT, !rank, 0, count, MPI_INT, window);
	else
		MPI_Get(in.data, 1, in.type, !rank, 0, count, MPI_INT, window);
	MPI_Win_flush(!rank, window);
	EXPECT(holds(&in, count, 50));
	free_window(window);
}

static void single_atomics(void)
{
	struct array five = array_from(5, 1, 1), ten = array_from(10, 1, 1),
		     old = blank_array(1, 1);
	MPI_Win window = locked_window(1);

	MPI_Put(five.data, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
	MPI_Win_flush(!rank, window);
	MPI_Fetch_and_op(five.data, old.data, MPI_INT, !rank, 0, MPI_SUM, window);
	MPI_Win_flush(!rank, window);
	EXPECT(holds(&old, 1, 5));
	MPI_Compare_and_swap(five.data, ten.data, old.data, MPI_INT, !rank, 0, window);
	MPI_Win_flush(!rank, window);
	EXPECT(holds(&old, 1, 10));
	MPI_Fetch_and_op(NULL, old.data, MPI_INT, !rank, 0, MPI_NO_OP, window);
	MPI_Win_flush(!rank, window);
	EXPECT(holds(&old, 1, 5));
	free_window(window);
}

/* Each rank puts to the other's part, while that sleeps, and adds to its own. */
static void windows_on_the_gpu(int count, int stride)
{
	struct array exposed = blank_array(count, stride), out = array_from(rank, count, 1);
	struct array in = blank_array(count, 1);
	int *twos = allocate(count, sizeof(int));
	MPI_Win window;

	for (int i = 0; i < count; i++)
		twos[i] = 2;
	MPI_Win_create(exposed.data, (MPI_Aint)(span_of(&exposed) * sizeof(int)), sizeof(int),
		       MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	usleep(rank * 50000);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !rank, 0, window);
	MPI_Put(out.data, count, MPI_INT, !rank, 0, 1, exposed.type, window);
	MPI_Win_unlock(!rank, window);
	MPI_Barrier(MPI_COMM_WORLD);
	EXPECT(holds(&exposed, count, !rank));
	MPI_Win_fence(0, window);
	MPI_Accumulate(twos, count, MPI_INT, rank, 0, 1, exposed.type, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Get(in.data, count, MPI_INT, !rank, 0, 1, exposed.type, window);
	MPI_Win_fence(0, window);
	EXPECT(holds(&exposed, count, 2 + !rank) && holds(&in, count, 2 + rank));
	MPI_Win_free(&window);
	free(twos);
}

/* Both ranks must hear of it, though only one has such memory. */
static void windows_there_are_refused(void)
{
	struct array array = blank_array(1, 1);
	MPI_Win window;
	int host = 0;

	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	EXPECT(MPI_Win_create(rank ? array.data : &host, sizeof(int), 1, MPI_INFO_NULL,
			      MPI_COMM_WORLD, &window) != MPI_SUCCESS);
	EXPECT(!MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window));
	MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
	EXPECT(MPI_Win_attach(window, array.data, sizeof(int)) == MPI_ERR_RMA_ATTACH);
	MPI_Win_free(&window);
}

static void report(const char *name)
{
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("ok %d - %s\n", ++passed_count, name);
}

/* Open MPI copies each block of a derived type by itself, so those get fewer. */
static void run_in_each_shape(void (*run)(int count, int stride), const char *name)
{
	run(2, 1);
	run(LONG_COUNT, 1);
	run(2, 2);
	run(STRIDED_COUNT, 2);
	report(name);
}

static void run_group(const char *name)
{
	if (!strcmp(name, "messages")) {
		run_in_each_shape(each_send_mode, "each send mode");
		run_in_each_shape(persistent_requests, "persistent requests");
		mixed_layouts();
		report("mixed layouts");
	} else if (!strcmp(name, "edges")) {
		/* Open MPI's own PML overruns a short receive, and takes MPI_BOTTOM for the host's.
		 */
		run_in_each_shape(short_and_truncated_messages, "short and truncated messages");
		run_in_each_shape(absolute_addresses, "absolute addresses");
	} else if (!strcmp(name, "origins")) {
		run_in_each_shape(puts_gets_and_accumulates, "puts, gets and accumulates");
		single_atomics();
		report("single atomics");
	} else if (!strcmp(name, "windows")) {
		run_in_each_shape(windows_on_the_gpu, "windows on the GPU");
	} else if (!strcmp(name, "refusals")) {
		windows_there_are_refused();
		report("windows there are refused");
	} else {
		errx(2, "the groups are messages, edges, origins, windows and refusals");
	}
}

int main(int argc, char **argv)
{
	CUcontext context;

	EXPECT(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent(context));
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int i = 1; i < argc; i++)
		run_group(argv[i]);
	if (!rank)
		printf("1..%d\n", passed_count);
	return MPI_Finalize();
}
