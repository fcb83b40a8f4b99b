/* Which receive gets which message: order, tags, wildcards and communicators. */
#include <stdlib.h>

#include "mpi-tests/cases/cases.h"

static int series_length(void)
{
	return MIXED_SIZES * (1 + scaled(20));
}

/* The receives race with the messages, so some are expected and some are not. */
static void ordered_sender(int peer)
{
	series_finish(send_finish, series_start(send_start, mixed_message, peer, series_length()));
}

static void ordered_receiver(int peer)
{
	for (int number = 0; number < series_length(); number++)
		receive_blocking(mixed_message(peer, number));
}

static struct message reversed_message(int peer, int number)
{
	return tagged_message(peer, series_length() - 1 - number);
}

static void tagged_sender(int peer)
{
	send_both_orders(tagged_message, peer, series_length());
}

static void reversed_receiver(int peer)
{
	receive_both_orders(receive_start, receive_finish, reversed_message, peer, series_length());
}

/* Goes through the four mixes of wildcards; a size comes with a different one each time round. */
static struct transfer wildcard_start(struct message message)
{
	struct transfer transfer = receive_prepare(message);
	int mix = message.number + message.number / MIXED_SIZES;

	MPI_Irecv(transfer.buffer.data, transfer.buffer.size, MPI_BYTE,
		  mix & 1 ? MPI_ANY_SOURCE : message.peer, mix & 2 ? MPI_ANY_TAG : message.tag,
		  job.world, &transfer.request);
	return transfer;
}

/* Every receive fits the first message, so they must match in the order they were posted. */
static void wildcard_sender(int peer)
{
	send_both_orders(mixed_message, peer, series_length());
}

static void wildcard_receiver(int peer)
{
	receive_both_orders(wildcard_start, receive_finish, mixed_message, peer, series_length());
}

static void receive_from_anyone(int *next_numbers)
{
	struct buffer buffer = buffer_blank(LARGEST_MIXED_SIZE);
	MPI_Status status;

	MPI_Recv(buffer.data, buffer.size, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, job.world,
		 &status);
	int sender = status.MPI_SOURCE;
	if (sender < 1 || sender >= job.ranks) {
		job_fault("a message claims to come from rank %d", sender);
		buffer_free(&buffer);
		return;
	}
	struct transfer transfer = {tagged_message(sender, next_numbers[sender]++), buffer,
				    MPI_REQUEST_NULL};
	receive_check(&transfer, &status);
}

static void any_source(void)
{
	if (job.rank != 0) {
		series_finish(send_finish,
			      series_start(send_start, tagged_message, 0, series_length()));
		return;
	}
	int *next_numbers = allocate(job.ranks, sizeof(int));
	for (int i = 0; i < (job.ranks - 1) * series_length(); i++)
		receive_from_anyone(next_numbers);
	for (int peer = 1; peer < job.ranks; peer++)
		EXPECT_EQ(next_numbers[peer], series_length());
	free(next_numbers);
}

static int largest_tag(void)
{
	int *tag, found;

	/* A session's communicator may lack the attribute; this much is always allowed. */
	MPI_Comm_get_attr(job.world, MPI_TAG_UB, &tag, &found);
	return found ? *tag : 32767;
}

/* The same envelope on two communicators, received in the other order. */
static void communicators(void)
{
	int next = (job.rank + 1) % job.ranks, previous = (job.rank + job.ranks - 1) % job.ranks;
	MPI_Comm worlds[2] = {job.world};
	struct transfer sends[2];

	MPI_Comm_dup(job.world, &worlds[1]);
	for (int i = 0; i < 2; i++) {
		job.world = worlds[i];
		sends[i] = send_start((struct message){next, largest_tag(), i, 100});
	}
	for (int i = 1; i >= 0; i--) {
		job.world = worlds[i];
		receive_blocking((struct message){previous, largest_tag(), i, 100});
		send_finish(&sends[i]);
	}
	MPI_Comm_free(&worlds[1]);
}

const struct test_case matching_cases[] = {
	{"order_with_mixed_sizes", .leader = ordered_sender, .follower = ordered_receiver},
	{"tags_in_reverse", .leader = reversed_receiver, .follower = tagged_sender},
	{"order_with_wildcards", .leader = wildcard_sender, .follower = wildcard_receiver},
	{"any_source_any_tag", .everyone = any_source},
	{"communicators", .everyone = communicators},
	{0},
};
