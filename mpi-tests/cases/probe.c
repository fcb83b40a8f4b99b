/* Looking at a message before receiving it, and claiming it. */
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

const struct test_case probe_cases[] = {
	{"probe", .leader = probe_sender, .follower = probe_receiver},
	{"matched_probe", .leader = claim_receiver, .follower = probe_sender},
	{0},
};
