/* Looking at a message before receiving it, and claiming it. */
#include <string.h>

#include "mpi-tests/cases/cases.h"

static void expect_nothing_waiting(int peer, int tag)
{
	int found;

	MPI_Iprobe(peer, tag, job.world, &found, MPI_STATUS_IGNORE);
	EXPECT_EQ(found, 0);
}

static void probe_sender(int peer)
{
	signal_await(peer);
	series_finish(send_finish, series_start(send_start, tagged_message, peer, MIXED_SIZES));
}

static void probe_receiver(int peer)
{
	expect_nothing_waiting(peer, MPI_ANY_TAG);
	signal_send(peer);
	for (int number = 0; number < MIXED_SIZES; number++) {
		struct message message = tagged_message(peer, number);
		MPI_Status status;

		MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.world, &status);
		expect_status(&status, message);
		MPI_Probe(peer, message.tag, job.world, &status);
		expect_status(&status, message);
		receive_blocking(message);
		expect_nothing_waiting(peer, message.tag);
	}
}

/* Claims every message, then receives them last first. */
static void claim_receiver(int peer)
{
	MPI_Message claims[MIXED_SIZES];
	MPI_Status status;

	signal_send(peer);
	for (int number = 0; number < MIXED_SIZES; number++) {
		MPI_Mprobe(peer, MPI_ANY_TAG, job.world, &claims[number], &status);
		expect_status(&status, tagged_message(peer, number));
	}
	expect_nothing_waiting(peer, MPI_ANY_TAG);
	for (int number = MIXED_SIZES - 1; number >= 0; number--) {
		struct transfer transfer = receive_prepare(tagged_message(peer, number));
		MPI_Imrecv(transfer.buffer.data, transfer.buffer.size, MPI_BYTE, &claims[number],
			   &transfer.request);
		receive_finish(&transfer);
	}
}

static void synchronous_sender(int peer)
{
	for (int number = 0; number < MIXED_SIZES; number++) {
		struct transfer out = send_prepare(tagged_message(peer, number));

		MPI_Ssend(out.buffer.data, out.message.size, MPI_BYTE, peer, out.message.tag,
			  job.world);
		send_finish(&out);
	}
}

static void claim_each(int peer)
{
	for (int number = 0; number < MIXED_SIZES; number++) {
		struct transfer in = receive_prepare(tagged_message(peer, number));
		MPI_Message claim;
		MPI_Status status;

		MPI_Mprobe(peer, in.message.tag, job.world, &claim, &status);
		MPI_Mrecv(in.buffer.data, in.buffer.size, MPI_BYTE, &claim, &status);
		receive_check(&in, &status);
	}
}

#define BLOCK 64
#define STRIDE 72
#define VECTORS 24

/* A runtime hands a few blocks to the provider as they lie, and packs many. */
static struct message vector_message(int peer, int number)
{
	static const int blocks[] = {2, 1, 4, 5, 100, 3000};

	return (struct message){peer, 0, number, BLOCK * blocks[number % COUNT_OF(blocks)]};
}

static void vector_sender(int peer)
{
	series_finish(send_finish, series_start(send_start, vector_message, peer, VECTORS));
}

static void receive_vector(struct message message, bool claims)
{
	size_t blocks = message.size / BLOCK;
	struct buffer strided = buffer_blank(blocks * STRIDE), packed = buffer_blank(message.size);
	MPI_Datatype type;
	MPI_Message claim;
	MPI_Request request;

	MPI_Type_vector((int)blocks, BLOCK, STRIDE, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	if (claims) {
		MPI_Mprobe(message.peer, message.tag, job.world, &claim, MPI_STATUS_IGNORE);
		MPI_Imrecv(strided.data, 1, type, &claim, &request);
	} else {
		MPI_Irecv(strided.data, 1, type, message.peer, message.tag, job.world, &request);
	}
	MPI_Type_free(&type);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	for (size_t block = 0; block < blocks; block++) {
		memcpy(packed.data + block * BLOCK, strided.data + block * STRIDE, BLOCK);
		memset(strided.data + block * STRIDE, BLANK_BYTE, BLOCK);
	}
	expect_message(&packed, packed.size, message.peer, message.number);
	expect_message(&strided, 0, message.peer, message.number);
	buffer_free(&strided);
	buffer_free(&packed);
}

/* The plain receives between the claims leave their state in the requests that a claim reuses. */
static void vector_receiver(int peer)
{
	for (int number = 0; number < VECTORS; number++)
		receive_vector(vector_message(peer, number), number % 5 != 4);
}

const struct test_case probe_cases[] = {
	{"probe", .leader = probe_sender, .follower = probe_receiver},
	{"matched_probe", .leader = claim_receiver, .follower = probe_sender},
	{"matched_synchronous", .leader = synchronous_sender, .follower = claim_each},
	{"matched_vector", .leader = vector_sender, .follower = vector_receiver},
	{0},
};
