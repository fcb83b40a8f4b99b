/* Ranks that stop calling MPI, as they do to compute. */
#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/marker.h"

/* With a tenth of the packets lost, some of these are all but sure to need a resend. */
#define BURSTS 10
#define BURST_LENGTH 6

static struct message burst_message(int peer, int number)
{
	return (struct message){.peer = peer, .number = number, .size = 8 + number * 37 % 900};
}

static void compute_until_peer_is_done(const char *what)
{
	if (!marker_take(what, job.rank))
		job_fault("the peer had not %s after %d s without us", what, HANG_LIMIT_S);
}

/* Completed sends must arrive, and be resent if they are lost, with no further call. */
static void computing_sender(int peer)
{
	for (int burst = 0; burst < BURSTS; burst++) {
		for (int i = 0; i < BURST_LENGTH; i++)
			send_blocking(burst_message(peer, burst * BURST_LENGTH + i));
		compute_until_peer_is_done("received");
	}
}

static void polling_receiver(int peer)
{
	for (int burst = 0; burst < BURSTS; burst++) {
		for (int i = 0; i < BURST_LENGTH; i++)
			receive_blocking(burst_message(peer, burst * BURST_LENGTH + i));
		marker_set("received", peer);
	}
}

/* Starting a send must not wait for the receiver, however much is queued. */
static void eager_sender(int peer)
{
	struct series sends = series_start(send_start, mixed_message, peer, 4 * MIXED_SIZES);

	marker_set("started", peer);
	series_finish(send_finish, sends);
}

static void computing_receiver(int peer)
{
	compute_until_peer_is_done("started");
	for (int number = 0; number < 4 * MIXED_SIZES; number++)
		receive_blocking(mixed_message(peer, number));
}

const struct test_case progress_cases[] = {
	{"sender_computes", .leader = computing_sender, .follower = polling_receiver},
	{"receiver_computes", .leader = eager_sender, .follower = computing_receiver},
	{0},
};
