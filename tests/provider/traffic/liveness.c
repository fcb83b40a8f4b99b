/* A dead peer gives errors, and one that is only computing does not. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/provider/support/process.h"

#define TIMEOUT "3"
#define LONGER_THAN_TIMEOUT_S 5
#define BURST 100

static const struct message large = {.size = LARGE_SIZE, .tag = 1};

static struct operation *receive_from_remote(struct message message)
{
	struct operation *receive = receive_prepare(message, message.size);

	receive_post(local, receive, REMOTE, 0, 0);
	return receive;
}

static void greet_and_compute(void)
{
	transfer(local, (struct message){0});
	cue_await();
}

static void start_victim(void)
{
	setenv("FI_BRAID_TIMEOUT", TIMEOUT, true);
	process_start(greet_and_compute);
	transfer(local, (struct message){0});
}

static void check_unreachable(struct operation *operation)
{
	char host[256] = "";

	await(operation);
	CHECK_EQ(gethostname(host, sizeof(host) - 1), 0);
	/* Long names are cut to fit in a record. */
	host[16] = '\0';
	CHECK_CONTAINS(operation->error_text, host);
	failure_finish(operation, FI_EHOSTUNREACH);
}

static void a_killed_peer_fails_only_its_own_operations(void)
{
	struct message unrelated = {.size = LARGE_SIZE, .tag = 2};

	start_victim();
	struct operation *send = send_start(local, large), *receive = receive_from_remote(large);
	struct operation *from_anyone = receive_start(local, unrelated);
	process_kill();
	check_unreachable(send);
	check_unreachable(receive);

	check_unreachable(send_with(local, (struct message){.size = 8}, FI_DELIVERY_COMPLETE));
	check_unreachable(receive_from_remote(large));

	struct node *survivor = node_open();
	node_insert(survivor, &local->name);
	send_finish(send_start(survivor, unrelated));
	receive_finish(from_anyone);
	close_all();
}

/* With nothing to send, only a probe can find out. */
static void a_killed_peer_fails_a_lone_receive(void)
{
	start_victim();
	poll_for(0.2);
	struct operation *receive = receive_from_remote(large);
	process_kill();
	check_unreachable(receive);
	close_all();
}

static void a_peer_killed_before_first_contact(void)
{
	setenv("FI_BRAID_TIMEOUT", TIMEOUT, true);
	process_start(cue_await);
	process_kill();
	failure_finish(send_start(local, large), FI_EHOSTUNREACH);
	node_close(local);
}

/* FI_BRAID_TIMEOUT is far longer than this test waits. */
static void a_host_tells_of_a_peer_that_was_killed(void)
{
	process_start(greet_and_compute);
	transfer(local, (struct message){0});
	process_kill();
	check_unreachable(send_start(local, large));
	node_close(local);
}

static void a_first_send_finds_that_a_neighbour_has_gone(void)
{
	setenv("FI_BRAID_LINKS", "shm,udp", true);
	process_start(cue_await);
	process_kill();
	failure_finish(send_start(local, large), FI_EHOSTUNREACH);
}

static void compute_then_exchange(void)
{
	cue_await();
	transfer(local, large);
	node_close(local);
}

static void a_computing_peer_outlasts_the_timeout(void)
{
	setenv("FI_BRAID_TIMEOUT", TIMEOUT, true);
	process_start(compute_then_exchange);
	struct operation *send = send_start(local, large), *receive = receive_from_remote(large);
	poll_for(LONGER_THAN_TIMEOUT_S);
	CHECK(!send->is_complete && !receive->is_complete);
	cue_give();
	receive_finish(receive);
	send_finish(send);
	process_join();
	close_all();
}

static struct message burst_message(unsigned number)
{
	return (struct message){size_classes[number % SIZE_CLASSES], .number = number};
}

static void send_then_compute(void)
{
	struct operation *sends[BURST];

	for (unsigned number = 0; number < BURST; number++)
		sends[number] = send_start(local, burst_message(number));
	cue_give();
	cue_await();
	for (unsigned number = 0; number < BURST; number++)
		send_finish(sends[number]);
	close_all();
}

/* More than a window, with rendezvous among it, and not one call by the sender. */
static void a_sender_that_computes_still_delivers(void)
{
	process_start(send_then_compute);
	cue_await();
	for (unsigned number = 0; number < BURST; number++)
		receive_finish(receive_from_remote(burst_message(number)));
	cue_give();
	process_join();
	node_close(local);
}

const struct tap_test liveness_tests[] = {
	TAP_TEST(a_killed_peer_fails_only_its_own_operations),
	TAP_TEST(a_killed_peer_fails_a_lone_receive),
	TAP_TEST(a_peer_killed_before_first_contact),
	TAP_TEST(a_computing_peer_outlasts_the_timeout),
	TAP_TEST(a_sender_that_computes_still_delivers),
	{0},
};

const struct tap_test udp_liveness_tests[] = {
	TAP_TEST(a_host_tells_of_a_peer_that_was_killed),
	TAP_TEST(a_first_send_finds_that_a_neighbour_has_gone),
	{0},
};
