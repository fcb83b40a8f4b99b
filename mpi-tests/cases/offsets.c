/*
 * A type that is contiguous but starts at an offset: the second row of an array of two. A runtime
 * that takes "contiguous" for "at the start of the buffer" moves the first row, with no error.
 */
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/window.h"

/* One for each protocol: eager, and rendezvous. */
static const int row_sizes[] = {16, 160000};

static MPI_Datatype second_row_type(int row_size)
{
	MPI_Datatype type;

	MPI_Type_create_subarray(2, (int[]){2, row_size}, (int[]){1, row_size}, (int[]){1, 0},
				 MPI_ORDER_C, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	return type;
}

/* The first row stays blank. */
static struct buffer rows_filled(int row_size, int number)
{
	struct buffer rows = buffer_blank((size_t)2 * row_size);

	pattern_fill(rows.data + row_size, row_size, message_seed(job.rank, number));
	return rows;
}

/* Leaves both rows blank. */
static void expect_second_row(struct buffer *rows, int sender, int number)
{
	struct buffer row = {.data = rows->data + rows->size / 2, .size = rows->size / 2};

	expect_message(&row, row.size, sender, number);
	memset(row.data, BLANK_BYTE, row.size);
	expect_message(rows, 0, sender, number);
}

typedef int send_function(const void *data, int count, MPI_Datatype type, int peer, int tag,
			  MPI_Comm world, MPI_Request *request);

static void exchange_row(int peer, send_function *prepare, int row_size, bool is_absolute)
{
	struct buffer out = rows_filled(row_size, 0), in = buffer_blank(out.size);
	MPI_Datatype row_type = second_row_type(row_size), absolute_type;
	MPI_Request requests[2];
	MPI_Aint address;

	MPI_Get_address(out.data + row_size, &address);
	MPI_Type_create_hindexed(1, &row_size, &address, MPI_BYTE, &absolute_type);
	MPI_Type_commit(&absolute_type);
	MPI_Recv_init(in.data, 1, row_type, peer, 0, job.world, &requests[0]);
	prepare(is_absolute ? MPI_BOTTOM : out.data, 1, is_absolute ? absolute_type : row_type,
		peer, 0, job.world, &requests[1]);
	for (int number = 0; number < 2; number++) {
		pattern_fill(out.data + row_size, row_size, message_seed(job.rank, number));
		MPI_Startall(2, requests);
		MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
		MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
		expect_second_row(&in, peer, number);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
	MPI_Type_free(&row_type);
	MPI_Type_free(&absolute_type);
	buffer_free(&out);
	buffer_free(&in);
}

static void exchange_rows(int peer, bool is_absolute)
{
	for (int i = 0; i < COUNT_OF(row_sizes); i++) {
		exchange_row(peer, MPI_Send_init, row_sizes[i], is_absolute);
		exchange_row(peer, MPI_Ssend_init, row_sizes[i], is_absolute);
	}
}

static void persistent(int peer)
{
	exchange_rows(peer, false);
}

static void from_bottom(int peer)
{
	exchange_rows(peer, true);
}

static void pass_row_on(int row_size)
{
	struct buffer out = rows_filled(row_size, 0), in = buffer_blank(out.size);
	MPI_Datatype row_type = second_row_type(row_size);
	MPI_Datatype *types = allocate(job.ranks, sizeof(MPI_Datatype));
	int *sent = allocate(job.ranks, sizeof(int)), *received = allocate(job.ranks, sizeof(int));
	int *displacements = allocate(job.ranks, sizeof(int));

	for (int rank = 0; rank < job.ranks; rank++)
		types[rank] = row_type;
	sent[rank_ahead()] = received[rank_behind()] = 1;
	MPI_Alltoallw(out.data, sent, displacements, types, in.data, received, displacements, types,
		      job.world);
	expect_second_row(&in, rank_behind(), 0);

	MPI_Type_free(&row_type);
	free(types);
	free(sent);
	free(received);
	free(displacements);
	buffer_free(&out);
	buffer_free(&in);
}

static void alltoallw(void)
{
	for (int i = 0; i < COUNT_OF(row_sizes); i++)
		pass_row_on(row_sizes[i]);
}

static void access_row(int row_size)
{
	struct buffer out = rows_filled(row_size, 0), in = buffer_blank(out.size);
	struct window window = window_open(CREATED, out.size);
	MPI_Datatype type = second_row_type(row_size);
	int target = rank_ahead();
	MPI_Aint start = window.starts[target];

	MPI_Win_fence(0, window.handle);
	MPI_Put(out.data, 1, type, target, start, 1, type, window.handle);
	MPI_Win_fence(0, window.handle);
	expect_second_row(&window.memory, rank_behind(), 0);

	MPI_Win_fence(0, window.handle);
	MPI_Accumulate(out.data, 1, type, target, start, 1, type, MPI_REPLACE, window.handle);
	MPI_Win_fence(0, window.handle);
	expect_second_row(&window.memory, rank_behind(), 0);

	memcpy(window.memory.data, out.data, out.size);
	MPI_Win_fence(0, window.handle);
	MPI_Get(in.data, 1, type, target, start, 1, type, window.handle);
	MPI_Win_fence(0, window.handle);
	expect_second_row(&in, target, 0);

	window_close(&window, out.size);
	MPI_Type_free(&type);
	buffer_free(&out);
	buffer_free(&in);
}

static void access_rows(void)
{
	for (int i = 0; i < COUNT_OF(row_sizes); i++)
		access_row(row_sizes[i]);
}

const struct test_case offset_cases[] = {
	{"offset_persistent", .leader = persistent, .follower = persistent},
	{"offset_from_bottom", .leader = from_bottom, .follower = from_bottom},
	{"offset_alltoallw", .everyone = alltoallw},
	{0},
};

const struct test_case offset_window_cases[] = {
	{"offset_access", .everyone = access_rows},
	{0},
};
