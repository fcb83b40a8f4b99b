/* Synchronous, buffered, ready and persistent sends. */
#include <stdlib.h>

#include "mpi-tests/cases/cases.h"

typedef int send_function(const void *data, int count, MPI_Datatype type, int peer, int tag,
			  MPI_Comm world, MPI_Request *request);

static struct transfer start_with(send_function *send, struct message message)
{
	struct transfer transfer = send_prepare(message);

	send(transfer.buffer.data, message.size, MPI_BYTE, message.peer, message.tag, job.world,
	     &transfer.request);
	return transfer;
}

static struct transfer synchronous_start(struct message message)
{
	return start_with(MPI_Issend, message);
}

static void synchronous_sender(int peer)
{
	struct series sends = series_start(synchronous_start, tagged_message, peer, MIXED_SIZES);

	/* After this round trip the messages have arrived, but the peer has posted no receive. */
	signal_send(peer);
	signal_await(peer);
	for (int number = 0; number < MIXED_SIZES; number++) {
		int complete;
		MPI_Test(&sends.transfers[number].request, &complete, MPI_STATUS_IGNORE);
		EXPECT_EQ(complete, 0);
	}
	signal_send(peer);
	series_finish(send_finish, sends);
}

static void receive_when_told(int peer)
{
	signal_await(peer);
	for (int number = 0; number < MIXED_SIZES; number++)
		receive_blocking(tagged_message(peer, number));
}

static void synchronous_receiver(int peer)
{
	signal_await(peer);
	signal_send(peer);
	receive_when_told(peer);
}

static void buffered_sender(int peer)
{
	int room = MIXED_SIZES * (LARGEST_MIXED_SIZE + MPI_BSEND_OVERHEAD);
	void *space = allocate(room, 1);

	MPI_Buffer_attach(space, room);
	for (int number = 0; number < MIXED_SIZES; number++) {
		struct transfer transfer = send_prepare(tagged_message(peer, number));
		MPI_Bsend(transfer.buffer.data, transfer.message.size, MPI_BYTE, peer,
			  transfer.message.tag, job.world);
		send_finish(&transfer);
	}
	signal_send(peer);
	MPI_Buffer_detach(&space, &room);
	free(space);
}

static struct transfer ready_start(struct message message)
{
	return start_with(MPI_Irsend, message);
}

static void ready_sender(int peer)
{
	signal_await(peer);
	series_finish(send_finish, series_start(ready_start, tagged_message, peer, MIXED_SIZES));
}

static void ready_receiver(int peer)
{
	struct series receives = series_start(receive_start, tagged_message, peer, MIXED_SIZES);

	signal_send(peer);
	series_finish(receive_finish, receives);
}

/* The same addresses carry new bytes each time, which a stale mapping would miss. */
static void persistent_exchange(int peer, int size)
{
	struct buffer out = buffer_blank(size), in = buffer_blank(size);
	MPI_Request requests[2];

	MPI_Recv_init(in.data, size, MPI_BYTE, peer, 0, job.world, &requests[0]);
	MPI_Send_init(out.data, size, MPI_BYTE, peer, 0, job.world, &requests[1]);
	for (int number = 0; number < 1 + scaled(20); number++) {
		pattern_fill(out.data, size, message_seed(job.rank, number));
		MPI_Startall(2, requests);
		for (int i = 0; i < 2; i++)
			MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
		expect_message(&in, size, peer, number);
	}
	for (int i = 0; i < 2; i++)
		MPI_Request_free(&requests[i]);
	buffer_free(&out);
	buffer_free(&in);
}

static void persistent(int peer)
{
	for (int number = 0; number < MIXED_SIZES; number++)
		persistent_exchange(peer, mixed_size(number));
}

const struct test_case mode_cases[] = {
	{"synchronous", .leader = synchronous_sender, .follower = synchronous_receiver},
	{"buffered", .leader = receive_when_told, .follower = buffered_sender},
	{"ready", .leader = ready_sender, .follower = ready_receiver},
	{"persistent", .leader = persistent, .follower = persistent},
	{0},
};
