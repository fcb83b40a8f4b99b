/* Receives that end without their message: cancelled, or too short. */
#include "mpi-tests/cases/cases.h"

static void cancel_finish(struct transfer *transfer)
{
	MPI_Status status;
	int cancelled;

	MPI_Cancel(&transfer->request);
	MPI_Wait(&transfer->request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	EXPECT_EQ(cancelled, 1);
	expect_message(&transfer->buffer, 0, transfer->message.peer, 0);
	buffer_free(&transfer->buffer);
}

static void mixed_sender(int peer)
{
	send_both_orders(mixed_message, peer, MIXED_SIZES);
}

/* The messages must pass over the cancelled receives to later ones. */
static void cancelling_receiver(int peer)
{
	series_finish(cancel_finish, series_start(receive_start, mixed_message, peer, MIXED_SIZES));
	receive_both_orders(receive_start, receive_finish, mixed_message, peer, MIXED_SIZES);
}

/* Each size comes three times: with no room, with half, and one byte short. */
#define SHORT_RECEIVES (3 * MIXED_SIZES)

static struct transfer short_start(struct message message)
{
	int rooms[] = {0, message.size / 2, message.size ? message.size - 1 : 0};
	struct transfer transfer = {.message = message};

	transfer.buffer = buffer_blank(rooms[message.number / MIXED_SIZES]);
	MPI_Irecv(transfer.buffer.data, transfer.buffer.size, MPI_BYTE, message.peer, message.tag,
		  job.world, &transfer.request);
	return transfer;
}

static void short_finish(struct transfer *transfer)
{
	struct message message = transfer->message;
	MPI_Status status;
	int class;

	MPI_Comm_set_errhandler(job.world, MPI_ERRORS_RETURN);
	MPI_Error_class(MPI_Wait(&transfer->request, &status), &class);
	MPI_Comm_set_errhandler(job.world, MPI_ERRORS_ARE_FATAL);
	EXPECT_EQ(class, message.size ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
	EXPECT_EQ(status.MPI_SOURCE, message.peer);
	EXPECT_EQ(status.MPI_TAG, message.tag);
	expect_message(&transfer->buffer, transfer->buffer.size, message.peer, message.number);
	buffer_free(&transfer->buffer);
}

static void long_sender(int peer)
{
	send_both_orders(tagged_message, peer, SHORT_RECEIVES);
}

static void short_receiver(int peer)
{
	receive_both_orders(short_start, short_finish, tagged_message, peer, SHORT_RECEIVES);
}

const struct test_case error_cases[] = {
	{"cancel", .leader = mixed_sender, .follower = cancelling_receiver},
	{"truncation", .leader = short_receiver, .follower = long_sender},
	{0},
};
