/* Non-contiguous data, laid out differently on the two sides. */
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/window.h"

/* Both layouts' blocks divide this. */
#define UNIT 21

struct layout {
	int block;
	int stride;
};

static const struct layout send_layout = {3, 8}, receive_layout = {7, 9};

static struct buffer strided_buffer(struct layout layout, int size, MPI_Datatype *type)
{
	int blocks = size / layout.block;

	MPI_Type_vector(blocks, layout.block, layout.stride, MPI_BYTE, type);
	MPI_Type_commit(type);
	return buffer_blank((size_t)blocks * layout.stride);
}

static void scatter(struct buffer *strided, struct layout layout, const struct buffer *packed)
{
	for (size_t block = 0; block < packed->size / layout.block; block++)
		memcpy(strided->data + block * layout.stride, packed->data + block * layout.block,
		       layout.block);
}

/* Leaves the blocks blank, so that anything left in the buffer was written into a gap. */
static void gather(struct buffer *packed, struct layout layout, struct buffer *strided)
{
	for (size_t block = 0; block < packed->size / layout.block; block++) {
		uint8_t *source = strided->data + block * layout.stride;
		memcpy(packed->data + block * layout.block, source, layout.block);
		memset(source, BLANK_BYTE, layout.block);
	}
}

static void exchange_strided(int peer, int number, int size)
{
	MPI_Datatype send_type, receive_type;
	struct buffer packed = buffer_filled(size, message_seed(job.rank, number));
	struct buffer out = strided_buffer(send_layout, size, &send_type);
	struct buffer in = strided_buffer(receive_layout, size, &receive_type);

	scatter(&out, send_layout, &packed);
	MPI_Sendrecv(out.data, 1, send_type, peer, 0, in.data, 1, receive_type, peer, 0, job.world,
		     MPI_STATUS_IGNORE);
	gather(&packed, receive_layout, &in);
	expect_message(&packed, size, peer, number);
	expect_message(&in, 0, peer, number);

	MPI_Type_free(&send_type);
	MPI_Type_free(&receive_type);
	buffer_free(&packed);
	buffer_free(&out);
	buffer_free(&in);
}

static void strided(int peer)
{
	for (int number = 0; number < MIXED_SIZES; number++)
		exchange_strided(peer, number, (mixed_size(number) / UNIT + 1) * UNIT);
	exchange_strided(peer, MIXED_SIZES, largest_size() / 4 / UNIT * UNIT);
}

/* A vector of bytes that starts at `first`, taken `items` times at distances of `extent`. */
struct shape {
	int first, block, blocks, stride, items, extent;
};

static const struct shape shapes[] = {
	{0, 8, 256, 2048, 1, 0},	 /* a column of a grid */
	{24, 4, 20000, 12, 1, 0},	 /* in several frames */
	{8, 16, 3, 40, 3000, 136},	 /* in many items */
	{0, 8, 1, 0, 9000, 24},		 /* one field of each struct */
	{0, 8, 50, 400, 50, 8},		 /* a transposed matrix */
	{71976, 8, 3000, -24, 1, 0},	 /* backwards */
	{0, 50001, 3, 60000, 2, 180000}, /* blocks that are longer than a frame */
};

static MPI_Datatype type_of_shape(struct shape shape, size_t *span)
{
	MPI_Datatype vector, moved, type;

	MPI_Type_create_hvector(shape.blocks, shape.block, shape.stride, MPI_BYTE, &vector);
	MPI_Type_create_hindexed(1, &(int){1}, &(MPI_Aint){shape.first}, vector, &moved);
	MPI_Type_create_resized(moved, 0, shape.extent ? shape.extent : 1, &type);
	MPI_Type_commit(&type);
	MPI_Type_free(&vector);
	MPI_Type_free(&moved);
	*span = (size_t)shape.first + shape.block + (size_t)(shape.items - 1) * shape.extent +
		(size_t)(shape.blocks - 1) * (shape.stride > 0 ? shape.stride : 0);
	return type;
}

static void lay_out(struct shape shape, uint8_t *spread, const uint8_t *packed, int size)
{
	for (int at = 0; at < size; at++) {
		int index = at / shape.block;

		spread[shape.first + index / shape.blocks * shape.extent +
		       index % shape.blocks * shape.stride + at % shape.block] = packed[at];
	}
}

/* The other side has plain bytes, so that a fault in packing cannot undo itself in unpacking. */
static void exchange_shape(int peer, int number)
{
	struct shape shape = shapes[number];
	int size = shape.block * shape.blocks * shape.items;
	size_t span;
	MPI_Datatype type = type_of_shape(shape, &span);
	struct buffer mine = buffer_filled(size, message_seed(job.rank, number));
	struct buffer theirs = buffer_blank(size);
	struct buffer spread = buffer_blank(span), expected = buffer_blank(span);

	lay_out(shape, spread.data, mine.data, size);
	MPI_Sendrecv(spread.data, shape.items, type, peer, 0, theirs.data, size, MPI_BYTE, peer, 0,
		     job.world, MPI_STATUS_IGNORE);
	expect_message(&theirs, size, peer, number);
	memset(spread.data, BLANK_BYTE, span);
	/* This one is short, and ends inside a block. */
	MPI_Sendrecv(mine.data, size - 3, MPI_BYTE, peer, 0, spread.data, shape.items, type, peer,
		     0, job.world, MPI_STATUS_IGNORE);
	lay_out(shape, expected.data, theirs.data, size - 3);
	if (memcmp(spread.data - GUARD_SIZE, expected.data - GUARD_SIZE, span + 2 * GUARD_SIZE) !=
	    0)
		job_fault("shape %d was laid out wrongly", number);

	MPI_Type_free(&type);
	buffer_free(&mine);
	buffer_free(&theirs);
	buffer_free(&spread);
	buffer_free(&expected);
}

static void regular_shapes(int peer)
{
	for (int number = 0; number < COUNT_OF(shapes); number++)
		exchange_shape(peer, number);
}

#define PIECES 3

/* Separate allocations as one type. MPICH hands a few large pieces over as an iovec. */
static MPI_Datatype type_of_pieces(const struct buffer *pieces)
{
	MPI_Aint addresses[PIECES];
	int sizes[PIECES];
	MPI_Datatype type;

	for (int i = 0; i < PIECES; i++) {
		MPI_Get_address(pieces[i].data, &addresses[i]);
		sizes[i] = (int)pieces[i].size;
	}
	MPI_Type_create_hindexed(PIECES, sizes, addresses, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	return type;
}

static void exchange_pieces(int peer, int first)
{
	struct buffer out[PIECES], in[PIECES];

	for (int i = 0; i < PIECES; i++) {
		out[i] = buffer_filled(mixed_size(first + i), message_seed(job.rank, first + i));
		in[i] = buffer_blank(out[i].size);
	}
	MPI_Datatype send_type = type_of_pieces(out), receive_type = type_of_pieces(in);
	MPI_Sendrecv(MPI_BOTTOM, 1, send_type, peer, 0, MPI_BOTTOM, 1, receive_type, peer, 0,
		     job.world, MPI_STATUS_IGNORE);
	for (int i = 0; i < PIECES; i++) {
		expect_message(&in[i], in[i].size, peer, first + i);
		buffer_free(&out[i]);
		buffer_free(&in[i]);
	}
	MPI_Type_free(&send_type);
	MPI_Type_free(&receive_type);
}

static void scattered(int peer)
{
	for (int first = 0; first < MIXED_SIZES; first++)
		exchange_pieces(peer, first);
}

static void access_strided(int number, int size)
{
	MPI_Datatype near_type, far_type;
	struct buffer packed = buffer_filled(size, message_seed(job.rank, number));
	struct buffer near = strided_buffer(send_layout, size, &near_type);
	struct buffer far = strided_buffer(receive_layout, size, &far_type);
	struct window window = window_open(CREATED, far.size);
	int target = rank_ahead();

	scatter(&near, send_layout, &packed);
	MPI_Win_fence(0, window.handle);
	MPI_Put(near.data, 1, near_type, target, window.starts[target], 1, far_type, window.handle);
	MPI_Win_fence(0, window.handle);
	memset(near.data, BLANK_BYTE, near.size);
	MPI_Get(near.data, 1, near_type, target, window.starts[target], 1, far_type, window.handle);
	MPI_Win_fence(0, window.handle);
	gather(&packed, send_layout, &near);
	expect_message(&packed, size, job.rank, number);
	expect_message(&near, 0, job.rank, number);
	gather(&packed, receive_layout, &window.memory);
	expect_message(&packed, size, rank_behind(), number);

	window_close(&window, 0);
	MPI_Type_free(&near_type);
	MPI_Type_free(&far_type);
	buffer_free(&packed);
	buffer_free(&near);
	buffer_free(&far);
}

/* A runtime may issue an operation for each block, so these stay small. */
static void strided_access(void)
{
	access_strided(0, UNIT);
	access_strided(1, scaled(500) * UNIT);
}

const struct test_case datatype_window_cases[] = {
	{"strided_access", .everyone = strided_access},
	{0},
};

const struct test_case datatype_cases[] = {
	{"strided_types", .leader = strided, .follower = strided},
	{"regular_shapes", .leader = regular_shapes, .follower = regular_shapes},
	{"scattered_types", .leader = scattered, .follower = scattered},
	{0},
};
