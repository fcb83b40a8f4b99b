/* Messages on each side of every size at which the protocol changes, and receives too short. */
#include <stdlib.h>
#include <string.h>

#include "tests/provider/support/operation.h"

/* Enough below a limit to cross it whatever the headers take. */
#define HEADER_ROOM 100

static void pass_in_both_orders(struct node *from, size_t size)
{
	struct message early = {.size = size, .number = 1};

	transfer(from, (struct message){.size = size});

	struct operation *send = send_start(from, early);
	settle(from, receiver);
	receive_finish(receive_start(receiver, early));
	send_finish(send);
}

static void pass_boundaries(struct node *from)
{
	const size_t limits[] = {HEADER_ROOM, 2 * HEADER_ROOM, 1472,	 4 * KIB,  8 * KIB,
				 16 * KIB,    32 * KIB,	       64 * KIB, 128 * KIB};
	size_t step = is_emulated() ? 25 : 1;

	for (size_t i = 0; i < COUNT_OF(limits); i++)
		for (size_t size = limits[i] - HEADER_ROOM; size <= limits[i]; size += step)
			pass_in_both_orders(from, size);
	for (size_t power = 2; power <= (is_emulated() ? MIB : 8 * MIB); power *= 2)
		for (size_t size = power - 1; size <= power + 1; size++)
			pass_in_both_orders(from, size);
}

static void size_boundaries(void)
{
	open_pair();
	pass_boundaries(sender);
	close_all();
	if (is_testing("shm") || is_testing("rc"))
		CHECK(closed_total(link_under_test, "read_bytes") > MIB);
}

static void sends_to_self(void)
{
	pass_boundaries(node_join());
	node_close(receiver);
	CHECK(closed_total("self", "messages") > 0);
	CHECK_EQ(closed_total(link_under_test, "messages"), 0);
}

static void a_message_beyond_every_window(void)
{
	open_pair();
	transfer(sender, (struct message){.size = (is_emulated() ? 8 : 100) * MIB + 3});
	close_all();
}

/* More than a receiver keeps of messages that nobody has asked for. */
static void a_backlog_of_injects(void)
{
	unsigned count = is_emulated() ? 600 : 6000;
	struct message message = {.size = 8000};

	open_pair();
	for (message.number = 0; message.number < count; message.number++) {
		struct operation *send = send_prepare(message);

		POST(fi_tinject(sender->ep, send->buffer.data, message.size, 0, 0));
		operation_free(send);
	}
	settle(sender, receiver);
	for (message.number = 0; message.number < count; message.number++)
		receive_finish(receive_start(receiver, message));
	close_all();
}

/* The sender succeeds; the receiver gets what fits, and an error that describes the message. */
static void pass_truncated(struct node *from, struct message message, size_t room,
			   bool is_unexpected)
{
	struct operation *receive = receive_prepare(message, room);

	if (!is_unexpected)
		receive_post(receiver, receive, FI_ADDR_UNSPEC, 0, 0);
	struct operation *send = send_start(from, message);
	settle(from, receiver);
	if (is_unexpected)
		receive_post(receiver, receive, FI_ADDR_UNSPEC, 0, 0);
	await(receive);
	check_envelope(receive);
	CHECK_EQ(receive->entry.len, room);
	CHECK_EQ(receive->entry.olen, message.size - room);
	check_bytes(receive, room);
	failure_finish(receive, FI_ETRUNC);
	send_finish(send);
}

static void check_truncation(struct node *from, size_t size)
{
	const size_t rooms[] = {0, 1, size / 2, size - 1};

	for (size_t i = 0; i < COUNT_OF(rooms); i++)
		for (unsigned form = 0; form < 4; form++)
			pass_truncated(from, (struct message){size, form, 77, form & 1, 5, 0},
				       rooms[i], form & 2);
	transfer(from, (struct message){.size = size});
}

static void eager_truncation(void)
{
	open_pair();
	check_truncation(sender, SMALL_SIZE);
	check_truncation(sender, MEDIUM_SIZE);
	if (is_testing("shm"))
		check_truncation(sender, 100 * KIB);
	check_truncation(receiver, SMALL_SIZE);
	close_all();
}

static void rendezvous_truncation(void)
{
	open_pair();
	check_truncation(sender, LARGE_SIZE);
	check_truncation(receiver, LARGE_SIZE);
	close_all();
}

/* Past any 32-bit length. The source is mostly the kernel's page of zeroes. */
static void a_message_of_five_gibibytes(void)
{
	const size_t size = 5120 * MIB + 1, step = MIB - 1;
	uint8_t *from = allocate(1, size), *to = allocate(1, size);
	struct operation *send = send_prepare((struct message){0});
	struct operation *receive = receive_prepare((struct message){0}, 0);

	open_pair();
	memset(to, BLANK_BYTE, size);
	for (size_t at = 0; at + sizeof(at) <= size; at += step)
		memcpy(from + at, &at, sizeof(at));
	POST(fi_trecv(receiver->ep, to, size, NULL, FI_ADDR_UNSPEC, 0, 0, receive));
	POST(fi_tsend(sender->ep, from, size, NULL, 0, 0, send));
	await_outcome(receive, 0);
	await_outcome(send, 0);
	CHECK_EQ(receive->entry.len, size);
	CHECK(!memcmp(from, to, size));
	CHECK_EQ(fi_tsend(sender->ep, from, (size_t)1 << 48, NULL, 0, 0, send), -FI_EMSGSIZE);
	close_all();
	operation_free(send);
	operation_free(receive);
	free(from);
	free(to);
}

const struct tap_test huge_tests[] = {TAP_TEST(a_message_of_five_gibibytes), {0}};

const struct tap_test size_tests[] = {
	TAP_TEST(size_boundaries),
	TAP_TEST(sends_to_self),
	TAP_TEST(a_message_beyond_every_window),
	TAP_TEST(a_backlog_of_injects),
	TAP_TEST(eager_truncation),
	TAP_TEST(rendezvous_truncation),
	{0},
};
