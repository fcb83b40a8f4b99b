/* Many messages at once: first contact, floods, and traffic in both directions. */
#include <stdlib.h>

#include "mpi-tests/cases/cases.h"

static void exchange_with_all(int count)
{
	struct series *sends = allocate(job.ranks, sizeof(*sends));
	struct series *receives = allocate(job.ranks, sizeof(*receives));

	for (int peer = 0; peer < job.ranks; peer++)
		sends[peer] = series_start(send_start, mixed_message, peer, count);
	for (int peer = 0; peer < job.ranks; peer++)
		receives[peer] = series_start(receive_start, mixed_message, peer, count);
	for (int peer = 0; peer < job.ranks; peer++) {
		series_finish(receive_finish, receives[peer]);
		series_finish(send_finish, sends[peer]);
	}
	free(sends);
	free(receives);
}

/* Long enough that both ends of each pair ask for a connection while data is in flight. */
static void all_to_all_from_cold(void)
{
	exchange_with_all(4 * MIXED_SIZES);
}

static struct message small_message(int peer, int number)
{
	return (struct message){.peer = peer, .number = number, .size = 8 + number * 7 % 200};
}

static int flood_count(void)
{
	return scaled(20000);
}

static void flood_sender(int peer)
{
	for (int number = 0; number < flood_count(); number++)
		send_blocking(small_message(peer, number));
}

static void flood_receiver(int peer)
{
	for (int number = 0; number < flood_count(); number++)
		receive_blocking(small_message(peer, number));
}

static struct message page_message(int peer, int number)
{
	return (struct message){.peer = peer, .number = number, .size = 4000 + number % 100};
}

/* At full volume, more payload than a receiver will keep for messages nobody has asked for. */
static int backlog_count(void)
{
	return scaled(5000);
}

static void backlog_sender(int peer)
{
	send_unexpected(page_message, peer, backlog_count());
}

static void backlog_receiver(int peer)
{
	signal_await(peer);
	series_finish(receive_finish,
		      series_start(receive_start, page_message, peer, backlog_count()));
}

static void all_to_one(void)
{
	int count = MIXED_SIZES * scaled(20);

	if (job.rank != 0) {
		series_finish(send_finish, series_start(send_start, mixed_message, 0, count));
		return;
	}
	for (int number = 0; number < count; number++)
		for (int peer = 1; peer < job.ranks; peer++)
			receive_blocking(mixed_message(peer, number));
}

static struct message largest_message(int peer, int number)
{
	return (struct message){.peer = peer, .number = number, .size = largest_size() - number};
}

static void exchange(series_function *describe, int peer, int count)
{
	struct series sends = series_start(send_start, describe, peer, count);

	series_finish(receive_finish, series_start(receive_start, describe, peer, count));
	series_finish(send_finish, sends);
}

static void both_ways(int peer)
{
	exchange(small_message, peer, scaled(5000));
	exchange(mixed_message, peer, MIXED_SIZES * scaled(30));
	exchange(largest_message, peer, 2);
}

/* With one message in flight, no later one reveals a loss: only a timer can repair it. */
static void ping(int peer)
{
	for (int number = 0; number < scaled(500); number++) {
		send_blocking(small_message(peer, number));
		receive_blocking(small_message(peer, number));
	}
}

static void pong(int peer)
{
	for (int number = 0; number < scaled(500); number++) {
		receive_blocking(small_message(peer, number));
		send_blocking(small_message(peer, number));
	}
}

const struct test_case traffic_cases[] = {
	{"all_to_all_from_cold", .everyone = all_to_all_from_cold},
	{"ping_pong", .leader = ping, .follower = pong},
	{"flood", .leader = flood_sender, .follower = flood_receiver},
	{"unexpected_flood", .leader = backlog_receiver, .follower = backlog_sender},
	{"all_to_one", .everyone = all_to_one},
	{"both_ways", .leader = both_ways, .follower = both_ways},
	{0},
};
