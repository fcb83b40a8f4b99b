/* FI_MULTI_RECV: many messages in one buffer, which is handed back with the last of them. */
#include <string.h>

#include "tests/provider/support/operation.h"

#define LEAST_ROOM ((size_t)100)

static void open_nodes(void)
{
	size_t least = LEAST_ROOM, size = sizeof(least);

	node_options.with_caps = FI_MULTI_RECV;
	open_pair();
	receiver->keeps_completions = true;
	CHECK_EQ(
		fi_setopt(&receiver->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, size),
		0);
	least = 0;
	CHECK_EQ(fi_getopt(&receiver->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
			   &size),
		 0);
	CHECK_EQ(least, LEAST_ROOM);
}

static struct operation *post_buffer(size_t room)
{
	struct operation *whole = receive_prepare((struct message){.is_untagged = true}, room);

	receive_post(receiver, whole, FI_ADDR_UNSPEC, 0, FI_MULTI_RECV);
	return whole;
}

static struct operation *send_part(size_t size, unsigned number)
{
	return send_start(sender,
			  (struct message){size, number, .is_untagged = true, .data = number + 1});
}

static void check_part(const struct fi_cq_tagged_entry *entry, const struct operation *whole,
		       size_t offset, struct operation *send, bool is_last)
{
	CHECK(entry->op_context == whole && entry->buf == whole->buffer.data + offset);
	CHECK_EQ(entry->flags,
		 FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA | (is_last ? FI_MULTI_RECV : 0));
	CHECK(entry->len == send->message.size && entry->data == send->message.data);
	CHECK(!memcmp(entry->buf, send->buffer.data, entry->len));
	send_finish(send);
}

static void expect_part(const struct operation *whole, size_t offset, struct operation *send,
			bool is_last)
{
	struct fi_cq_tagged_entry entry;

	CHECK_EQ(read_some(receiver->cq, &entry, 1, NULL), 1);
	check_part(&entry, whole, offset, send, is_last);
}

static void expect_release(const struct operation *whole)
{
	struct fi_cq_tagged_entry entry;

	CHECK_EQ(read_some(receiver->cq, &entry, 1, NULL), 1);
	CHECK(entry.op_context == whole && entry.flags == FI_MULTI_RECV && entry.len == 0);
}

static void a_buffer_fills_down_to_the_minimum(void)
{
	open_nodes();
	struct operation *first = post_buffer(SMALL_SIZE + MEDIUM_SIZE + LARGE_SIZE + LEAST_ROOM);
	struct operation *second = post_buffer(KIB);
	size_t offset = 0;

	for (unsigned i = 0; i < SIZE_CLASSES; offset += size_classes[i++])
		expect_part(first, offset, send_part(size_classes[i], i), false);
	expect_part(first, offset, send_part(1, 3), true);
	expect_part(second, 0, send_part(1, 4), false);
	memset(first->buffer.data, BLANK_BYTE, offset + 1);
	check_bytes(first, 0);
	/* MPICH closes with its buffers still posted. */
	close_all();
}

/* The short message ends first, so the buffer must wait for the long one before it. */
static void waiting_messages_fill_a_buffer_in_order(void)
{
	struct fi_cq_tagged_entry entry;

	open_nodes();
	struct operation *sends[] = {send_part(LARGE_SIZE, 0), send_part(SMALL_SIZE, 1),
				     send_part(SMALL_SIZE, 2)};

	send_finish(send_with(sender, (struct message){0}, FI_DELIVERY_COMPLETE));
	struct operation *whole = post_buffer(LARGE_SIZE + LEAST_ROOM);

	for (int count = 1; count <= 2; count++) {
		CHECK_EQ(read_some(receiver->cq, &entry, 1, NULL), 1);
		bool is_long = entry.len == LARGE_SIZE;

		check_part(&entry, whole, is_long ? 0 : LARGE_SIZE, sends[!is_long],
			   count == 2 && entry.flags & FI_MULTI_RECV);
	}
	/* fi_msg(3) lets the release be an entry of its own. */
	if (!(entry.flags & FI_MULTI_RECV))
		expect_release(whole);
	expect_part(post_buffer(KIB), 0, sends[2], false);
	close_all();
}

static void a_message_that_does_not_fit_takes_the_next_buffer(void)
{
	open_nodes();
	struct operation *first = post_buffer(KIB), *second = post_buffer(2 * KIB);

	expect_part(first, 0, send_part(SMALL_SIZE, 0), false);
	struct operation *send = send_part(KIB, 1);

	expect_release(first);
	expect_part(second, 0, send, false);

	receiver->keeps_completions = false;
	CHECK_EQ(fi_cancel(&receiver->ep->fid, second), 0);
	await(second);
	CHECK(second->entry.flags & FI_MULTI_RECV);
	failure_finish(second, FI_ECANCELED);
	close_all();
}

const struct tap_test multi_receive_tests[] = {
	TAP_TEST(a_buffer_fills_down_to_the_minimum),
	TAP_TEST(waiting_messages_fill_a_buffer_in_order),
	TAP_TEST(a_message_that_does_not_fit_takes_the_next_buffer),
	{0},
};
