/* Common collectives, at sizes that select their different algorithms. */
#include <string.h>

#include "mpi-tests/cases/cases.h"

static void each_size(void (*run)(int size, int root))
{
	const int sizes[] = {8, 1000, 20000, largest_size() / 8};

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		job.round++;
		run(sizes[i], i % job.ranks);
	}
}

/* One block for each rank; a block's number is the rank that it is meant for. */
static struct buffer blocks_for_all(int size)
{
	struct buffer blocks = buffer_blank((size_t)size * job.ranks);

	for (int rank = 0; rank < job.ranks; rank++)
		pattern_fill(blocks.data + (size_t)size * rank, size, message_seed(job.rank, rank));
	return blocks;
}

static void expect_block_from_each(struct buffer *blocks, int size, int number)
{
	for (int rank = 0; rank < job.ranks; rank++) {
		struct buffer block = buffer_blank(size);
		memcpy(block.data, blocks->data + (size_t)size * rank, size);
		expect_message(&block, size, rank, number);
		buffer_free(&block);
	}
	/* Only the guards are left to check. */
	memset(blocks->data, BLANK_BYTE, blocks->size);
	expect_message(blocks, 0, job.rank, number);
}

static void broadcast_one(int size, int root)
{
	struct buffer buffer =
		job.rank == root ? buffer_filled(size, message_seed(root, 0)) : buffer_blank(size);

	MPI_Bcast(buffer.data, size, MPI_BYTE, root, job.world);
	expect_message(&buffer, size, root, 0);
	buffer_free(&buffer);
}

static void gather_one(int size, int root)
{
	struct buffer mine = buffer_filled(size, message_seed(job.rank, 0));
	struct buffer all = buffer_blank((size_t)size * job.ranks);

	MPI_Allgather(mine.data, size, MPI_BYTE, all.data, size, MPI_BYTE, job.world);
	expect_block_from_each(&all, size, 0);
	MPI_Gather(mine.data, size, MPI_BYTE, all.data, size, MPI_BYTE, root, job.world);
	if (job.rank == root)
		expect_block_from_each(&all, size, 0);
	buffer_free(&mine);
	buffer_free(&all);
}

static void scatter_one(int size, int root)
{
	struct buffer all = blocks_for_all(size), mine = buffer_blank(size);

	MPI_Scatter(all.data, size, MPI_BYTE, mine.data, size, MPI_BYTE, root, job.world);
	expect_message(&mine, size, root, job.rank);
	buffer_free(&mine);
	buffer_free(&all);
}

static void all_to_all_one(int size, int root)
{
	struct buffer out = blocks_for_all(size), in = buffer_blank(out.size);
	MPI_Request request;

	(void)root;
	MPI_Alltoall(out.data, size, MPI_BYTE, in.data, size, MPI_BYTE, job.world);
	expect_block_from_each(&in, size, job.rank);
	MPI_Ialltoall(out.data, size, MPI_BYTE, in.data, size, MPI_BYTE, job.world, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	expect_block_from_each(&in, size, job.rank);
	buffer_free(&out);
	buffer_free(&in);
}

/* Cancels the first ranks' contributions out of an exclusive or, leaving that of rank 0. */
static void expect_reduction(struct buffer *result, int ranks, int number)
{
	for (int rank = 1; rank < ranks; rank++) {
		struct buffer part = buffer_filled(result->size, message_seed(rank, number));
		for (size_t i = 0; i < part.size; i++)
			result->data[i] ^= part.data[i];
		buffer_free(&part);
	}
	expect_message(result, result->size, 0, number);
	memset(result->data, BLANK_BYTE, result->size);
}

static void reduce_one(int size, int root)
{
	struct buffer mine = buffer_filled(size, message_seed(job.rank, 0));
	struct buffer result = buffer_blank(size);

	MPI_Allreduce(mine.data, result.data, size, MPI_BYTE, MPI_BXOR, job.world);
	expect_reduction(&result, job.ranks, 0);
	MPI_Scan(mine.data, result.data, size, MPI_BYTE, MPI_BXOR, job.world);
	expect_reduction(&result, job.rank + 1, 0);
	MPI_Reduce(mine.data, result.data, size, MPI_BYTE, MPI_BXOR, root, job.world);
	if (job.rank == root)
		expect_reduction(&result, job.ranks, 0);
	buffer_free(&mine);
	buffer_free(&result);
}

/* Each rank gets the exclusive or of the blocks that all ranks hold for it. */
static void reduce_scatter_one(int size, int root)
{
	struct buffer all = blocks_for_all(size), result = buffer_blank(size);

	(void)root;
	MPI_Reduce_scatter_block(all.data, result.data, size, MPI_BYTE, MPI_BXOR, job.world);
	expect_reduction(&result, job.ranks, job.rank);
	buffer_free(&all);
	buffer_free(&result);
}

/* Collectives on two communicators, all in flight at once. */
static void overlapped_one(int size, int root)
{
	struct buffer mine = buffer_filled(size, message_seed(job.rank, 0));
	struct buffer result = buffer_blank(size), all = buffer_blank((size_t)size * job.ranks);
	struct buffer news =
		job.rank == root ? buffer_filled(size, message_seed(root, 1)) : buffer_blank(size);
	MPI_Request requests[4];
	MPI_Status statuses[4];
	MPI_Comm other;

	MPI_Comm_dup(job.world, &other);
	MPI_Iallreduce(mine.data, result.data, size, MPI_BYTE, MPI_BXOR, job.world, &requests[0]);
	MPI_Ibcast(news.data, size, MPI_BYTE, root, other, &requests[1]);
	MPI_Iallgather(mine.data, size, MPI_BYTE, all.data, size, MPI_BYTE, other, &requests[2]);
	MPI_Ibarrier(job.world, &requests[3]);
	MPI_Waitall(COUNT_OF(requests), requests, statuses);
	expect_reduction(&result, job.ranks, 0);
	expect_message(&news, size, root, 1);
	expect_block_from_each(&all, size, 0);
	MPI_Comm_free(&other);
	buffer_free(&mine);
	buffer_free(&result);
	buffer_free(&all);
	buffer_free(&news);
}

static void overlapped(void)
{
	each_size(overlapped_one);
}

static void broadcast_and_scatter(void)
{
	each_size(broadcast_one);
	each_size(scatter_one);
}

static void gathers(void)
{
	each_size(gather_one);
}

static void all_to_all(void)
{
	each_size(all_to_all_one);
}

static void reductions(void)
{
	each_size(reduce_one);
	each_size(reduce_scatter_one);
}

const struct test_case collective_cases[] = {
	{"broadcast_and_scatter", .everyone = broadcast_and_scatter},
	{"gathers", .everyone = gathers},
	{"all_to_all", .everyone = all_to_all},
	{"reductions", .everyone = reductions},
	{"overlapped_collectives", .everyone = overlapped},
	{0},
};
