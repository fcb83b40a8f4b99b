/* Looking at a waiting message, claiming it, and throwing it away. */
#include "tests/provider/support/operation.h"

static struct message numbered(unsigned number)
{
	return (struct message){size_classes[number % SIZE_CLASSES], number, 0xabc, .data = 7};
}

static struct operation *send_ahead(struct message message)
{
	struct operation *send = send_start(sender, message);

	settle(sender, receiver);
	return send;
}

/* Posts with no buffer, and waits. The operation may have completed before, as a claim has. */
static void ask(struct operation *operation, fi_addr_t from, uint64_t ignore, uint64_t flags)
{
	struct fi_msg_tagged question = {.addr = from,
					 .tag = operation->message.tag ^ ignore,
					 .ignore = ignore,
					 .context = operation};

	operation->is_complete = false;
	POST(fi_trecvmsg(receiver->ep, &question, flags | FI_COMPLETION));
	await(operation);
}

static void check_absent(struct message message, fi_addr_t from, uint64_t flags)
{
	struct operation *peek = receive_prepare(message, 0);

	ask(peek, from, 0, FI_PEEK | flags);
	failure_finish(peek, FI_ENOMSG);
}

/* Returns an operation that has room for the message. */
static struct operation *find(struct message message, fi_addr_t from, uint64_t ignore,
			      uint64_t flags)
{
	struct operation *peek = receive_prepare(message, message.size);

	ask(peek, from, ignore, FI_PEEK | flags);
	CHECK_EQ(peek->entry.err, 0);
	CHECK_EQ(peek->entry.len, message.size);
	check_envelope(peek);
	return peek;
}

static void receive_claimed(struct operation *claim)
{
	claim->is_complete = false;
	receive_post(receiver, claim, FI_ADDR_UNSPEC, 0, FI_CLAIM);
}

static void a_peek_that_misses_leaves_nothing_posted(void)
{
	struct message message = numbered(0), other = {.tag = 1};

	open_pair();
	check_absent(message, FI_ADDR_UNSPEC, 0);
	check_absent(message, FI_ADDR_UNSPEC, FI_CLAIM);
	check_absent(message, FI_ADDR_UNSPEC, FI_DISCARD);
	struct operation *send = send_ahead(message);
	check_absent(other, FI_ADDR_UNSPEC, 0);
	check_absent(message, receiver->address, 0);
	receive_finish(receive_start(receiver, message));
	send_finish(send);
	close_all();
}

static void a_peek_leaves_the_message(void)
{
	open_pair();
	for (unsigned i = 0; i < SIZE_CLASSES; i++) {
		struct operation *send = send_ahead(numbered(i));

		operation_free(find(numbered(i), FI_ADDR_UNSPEC, UINT64_MAX, 0));
		operation_free(find(numbered(i), sender->address, 0, 0));
		receive_finish(receive_start(receiver, numbered(i)));
		check_absent(numbered(i), FI_ADDR_UNSPEC, 0);
		send_finish(send);
	}
	close_all();
}

static void claims_are_kept_for_their_context(void)
{
	struct operation *sends[SIZE_CLASSES], *claims[SIZE_CLASSES];

	open_pair();
	for (unsigned i = 0; i < SIZE_CLASSES; i++)
		sends[i] = send_ahead(numbered(i));
	for (unsigned i = 0; i < SIZE_CLASSES; i++)
		claims[i] = find(numbered(i), sender->address, 0, FI_CLAIM);
	check_absent(numbered(0), FI_ADDR_UNSPEC, 0);
	transfer(sender, numbered(SIZE_CLASSES));
	for (unsigned i = SIZE_CLASSES; i-- > 0;) {
		receive_claimed(claims[i]);
		receive_finish(claims[i]);
		send_finish(sends[i]);
	}
	close_all();
}

static void a_claim_can_be_truncated(void)
{
	open_pair();
	for (unsigned i = 0; i < SIZE_CLASSES; i++) {
		struct operation *send = send_ahead(numbered(i));
		struct operation *claim = find(numbered(i), FI_ADDR_UNSPEC, 0, FI_CLAIM);

		claim->buffer.size /= 2;
		receive_claimed(claim);
		await(claim);
		check_envelope(claim);
		check_bytes(claim, claim->buffer.size);
		failure_finish(claim, FI_ETRUNC);
		send_finish(send);
	}
	close_all();
}

/* The send must complete, though nobody takes its bytes. */
static void discarded_messages_are_gone(void)
{
	open_pair();
	for (unsigned i = 0; i < 2 * SIZE_CLASSES; i++) {
		bool claims_first = i >= SIZE_CLASSES;
		struct operation *send = send_ahead(numbered(i));
		struct operation *peek =
			find(numbered(i), FI_ADDR_UNSPEC, 0, claims_first ? FI_CLAIM : FI_DISCARD);

		if (claims_first)
			ask(peek, FI_ADDR_UNSPEC, 0, FI_CLAIM | FI_DISCARD);
		CHECK_EQ(peek->entry.err, 0);
		operation_free(peek);
		send_finish(send);
		check_absent(numbered(i), FI_ADDR_UNSPEC, 0);
		transfer(sender, numbered(i + 30));
	}
	close_all();
}

const struct tap_test peek_tests[] = {
	TAP_TEST(a_peek_that_misses_leaves_nothing_posted),
	TAP_TEST(a_peek_leaves_the_message),
	TAP_TEST(claims_are_kept_for_their_context),
	TAP_TEST(a_claim_can_be_truncated),
	TAP_TEST(discarded_messages_are_gone),
	{0},
};
