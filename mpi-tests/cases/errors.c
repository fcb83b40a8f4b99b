/* Transfers that end without their whole message: cancelled, or too short. */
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

/* Open MPI's ob1 writes past the receive if the message is not an eager one, on any transport. */
static struct message eager_message(int peer, int number)
{
	struct message message = tagged_message(peer, number);

	message.size %= 4000;
	return message;
}

static void eager_sender(int peer)
{
	send_both_orders(eager_message, peer, SHORT_RECEIVES);
}

static void eager_short_receiver(int peer)
{
	receive_both_orders(short_start, short_finish, eager_message, peer, SHORT_RECEIVES);
}

static void long_sender(int peer)
{
	send_both_orders(tagged_message, peer, SHORT_RECEIVES);
}

static void short_receiver(int peer)
{
	receive_both_orders(short_start, short_finish, tagged_message, peer, SHORT_RECEIVES);
}

static struct message oversized_message(int peer)
{
	/* With this number, the receive has room for half. */
	return (struct message){.peer = peer, .number = MIXED_SIZES, .size = 100};
}

static void synchronous_long_sender(int peer)
{
	struct transfer out = send_prepare(oversized_message(peer));

	MPI_Ssend(out.buffer.data, out.message.size, MPI_BYTE, peer, out.message.tag, job.world);
	send_finish(&out);
}

static void receive_half(int peer)
{
	struct transfer in = short_start(oversized_message(peer));

	short_finish(&in);
}

/* A runtime may decline to cancel a send. The message must then arrive. */
static void cancelling_sender(int peer)
{
	for (int number = 0; number < MIXED_SIZES; number++) {
		struct transfer out = send_start(mixed_message(peer, number));
		MPI_Status status;
		int cancelled;

		MPI_Cancel(&out.request);
		MPI_Wait(&out.request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		buffer_free(&out.buffer);
		if (cancelled)
			send_blocking(mixed_message(peer, number));
	}
}

static void mixed_receiver(int peer)
{
	for (int number = 0; number < MIXED_SIZES; number++)
		receive_blocking(mixed_message(peer, number));
}

const struct test_case error_cases[] = {
	{"cancel", .leader = mixed_sender, .follower = cancelling_receiver},
	{"truncation", .leader = eager_short_receiver, .follower = eager_sender},
	{"synchronous_truncation", .leader = receive_half, .follower = synchronous_long_sender},
	{"cancel_send", .leader = cancelling_sender, .follower = mixed_receiver},
	{0},
};

const struct test_case long_truncation_cases[] = {
	{"long_truncation", .leader = short_receiver, .follower = long_sender},
	{0},
};
