/* Non-contiguous data, laid out differently on the two sides. */
#include <string.h>

#include "mpi-tests/cases/cases.h"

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

const struct test_case datatype_cases[] = {
	{"strided_types", .leader = strided, .follower = strided},
	{0},
};
