#include "mpi-tests/support/transfer.h"

#include <stdlib.h>

/* The largest tag that every MPI has. */
#define SIGNAL_TAG 32767
/* Receives offer more room than they need, to show that it stays untouched. */
#define SPARE_ROOM 24

struct message mixed_message(int peer, int number)
{
	return (struct message){.peer = peer, .number = number, .size = mixed_size(number)};
}

struct message tagged_message(int peer, int number)
{
	struct message message = mixed_message(peer, number);

	message.tag = number % SIGNAL_TAG;
	return message;
}

struct transfer send_prepare(struct message message)
{
	uint64_t seed = message_seed(job.rank, message.number);

	return (struct transfer){message, buffer_filled(message.size, seed), MPI_REQUEST_NULL};
}

struct transfer receive_prepare(struct message message)
{
	int room = message.size + (message.number % 2 ? SPARE_ROOM : 0);

	return (struct transfer){message, buffer_blank(room), MPI_REQUEST_NULL};
}

struct transfer send_start(struct message message)
{
	struct transfer transfer = send_prepare(message);

	MPI_Isend(transfer.buffer.data, message.size, MPI_BYTE, message.peer, message.tag,
		  job.world, &transfer.request);
	return transfer;
}

struct transfer receive_start(struct message message)
{
	struct transfer transfer = receive_prepare(message);

	MPI_Irecv(transfer.buffer.data, transfer.buffer.size, MPI_BYTE, message.peer, message.tag,
		  job.world, &transfer.request);
	return transfer;
}

void send_finish(struct transfer *transfer)
{
	MPI_Wait(&transfer->request, MPI_STATUS_IGNORE);
	expect_message(&transfer->buffer, transfer->message.size, job.rank,
		       transfer->message.number);
	buffer_free(&transfer->buffer);
}

void expect_status(const MPI_Status *status, struct message message)
{
	int size;

	MPI_Get_count(status, MPI_BYTE, &size);
	EXPECT_EQ(size, message.size);
	EXPECT_EQ(status->MPI_SOURCE, message.peer);
	EXPECT_EQ(status->MPI_TAG, message.tag);
}

void receive_check(struct transfer *transfer, const MPI_Status *status)
{
	struct message message = transfer->message;

	expect_status(status, message);
	expect_message(&transfer->buffer, message.size, message.peer, message.number);
	buffer_free(&transfer->buffer);
}

void receive_finish(struct transfer *transfer)
{
	MPI_Status status;

	MPI_Wait(&transfer->request, &status);
	receive_check(transfer, &status);
}

void send_blocking(struct message message)
{
	struct transfer transfer = send_prepare(message);

	MPI_Send(transfer.buffer.data, message.size, MPI_BYTE, message.peer, message.tag,
		 job.world);
	send_finish(&transfer);
}

void receive_blocking(struct message message)
{
	struct transfer transfer = receive_start(message);

	receive_finish(&transfer);
}

struct series series_start(start_function *start, series_function *describe, int peer, int count)
{
	struct series series = {allocate(count, sizeof(struct transfer)), count};

	for (int number = 0; number < count; number++)
		series.transfers[number] = start(describe(peer, number));
	return series;
}

void series_finish(finish_function *finish, struct series series)
{
	for (int number = 0; number < series.count; number++)
		finish(&series.transfers[number]);
	free(series.transfers);
}

void signal_send(int peer)
{
	MPI_Request request;

	/* Open MPI's blocking send never yields, which starves ranks that share a core. */
	MPI_Isend(NULL, 0, MPI_BYTE, peer, SIGNAL_TAG, job.world, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void signal_await(int peer)
{
	MPI_Recv(NULL, 0, MPI_BYTE, peer, SIGNAL_TAG, job.world, MPI_STATUS_IGNORE);
}

void send_unexpected(series_function *describe, int peer, int count)
{
	struct series sends = series_start(send_start, describe, peer, count);

	signal_send(peer);
	series_finish(send_finish, sends);
}

void send_both_orders(series_function *describe, int peer, int count)
{
	signal_await(peer);
	series_finish(send_finish, series_start(send_start, describe, peer, count));
	job.round++;
	send_unexpected(describe, peer, count);
}

void receive_both_orders(start_function *start, finish_function *finish, series_function *describe,
			 int peer, int count)
{
	struct series early = series_start(start, describe, peer, count);

	signal_send(peer);
	series_finish(finish, early);
	job.round++;
	signal_await(peer);
	series_finish(finish, series_start(start, describe, peer, count));
}
