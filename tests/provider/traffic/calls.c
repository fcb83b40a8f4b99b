/* Each of libfabric's calls that sends or receives a message. */
#include <string.h>

#include "tests/provider/support/operation.h"

#define TAG 0x8000000100000001
#define DATA 0xfedcba98
#define INJECT_SIZE ((size_t)8192)
#define IOV_LIMIT 4

static void pass_by_plain_calls(struct message message)
{
	struct operation *send = send_prepare(message);
	struct operation *receive = receive_prepare(message, message.size);
	void *out = send->buffer.data, *in = receive->buffer.data;
	size_t size = message.size;

	if (message.is_untagged) {
		POST(fi_recv(receiver->ep, in, size, NULL, sender->address, receive));
		POST(message.data ? fi_senddata(sender->ep, out, size, NULL, DATA, 0, send)
				  : fi_send(sender->ep, out, size, NULL, 0, send));
	} else {
		POST(fi_trecv(receiver->ep, in, size, NULL, sender->address, TAG, 0, receive));
		POST(message.data ? fi_tsenddata(sender->ep, out, size, NULL, DATA, 0, TAG, send)
				  : fi_tsend(sender->ep, out, size, NULL, 0, TAG, send));
	}
	receive_finish(receive);
	send_finish(send);
}

/* Tagged and untagged, with and without CQ data. */
static void in_each_form(void (*pass)(struct message), size_t size)
{
	for (unsigned form = 0; form < 4; form++)
		pass((struct message){size, form, TAG, form & 1, form & 2 ? DATA : 0, 0});
}

static void plain_calls(void)
{
	open_pair();
	for (size_t i = 0; i < SIZE_CLASSES; i++)
		in_each_form(pass_by_plain_calls, size_classes[i]);
	close_all();
}

static void pass_by_message_calls(struct message message)
{
	transfer(sender, message);
}

static void message_calls(void)
{
	open_pair();
	for (size_t i = 0; i < SIZE_CLASSES; i++)
		in_each_form(pass_by_message_calls, size_classes[i]);
	close_all();
}

/* A completion for it, which has no context, would fail the test. */
static void pass_by_inject(struct message message)
{
	struct operation *send = send_prepare(message);
	void *out = send->buffer.data;

	if (message.is_untagged)
		POST(message.data ? fi_injectdata(sender->ep, out, message.size, DATA, 0)
				  : fi_inject(sender->ep, out, message.size, 0));
	else
		POST(message.data ? fi_tinjectdata(sender->ep, out, message.size, DATA, 0, TAG)
				  : fi_tinject(sender->ep, out, message.size, 0, TAG));
	operation_free(send);
	receive_finish(receive_start(receiver, message));
}

static void inject_calls(void)
{
	const size_t sizes[] = {INJECT_SIZE, 0, 1, 1500, INJECT_SIZE - 1};

	open_pair();
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		in_each_form(pass_by_inject, sizes[i]);
	close_all();
}

static void the_inject_flag_frees_the_buffer(void)
{
	struct message message = {.size = INJECT_SIZE};

	open_pair();
	struct operation *send = send_with(sender, message, FI_INJECT);
	memset(send->buffer.data, 0, message.size);
	receive_finish(receive_start(receiver, message));
	await(send);
	CHECK_EQ(send->entry.err, 0);
	close_all();
}

static void calls_beyond_the_limits_are_refused(void)
{
	static char bytes[INJECT_SIZE + 1];
	struct iovec parts[IOV_LIMIT + 1] = {{bytes, sizeof(bytes)}};
	struct iovec wrapping[] = {{bytes, SIZE_MAX}, {bytes, 9}};
	struct fi_msg_tagged too_long = {.msg_iov = parts, .iov_count = 1};

	open_pair();
	CHECK_EQ(fi_inject(sender->ep, bytes, sizeof(bytes), 0), -FI_EMSGSIZE);
	CHECK_EQ(fi_tinject(sender->ep, bytes, sizeof(bytes), 0, 0), -FI_EMSGSIZE);
	CHECK_EQ(fi_tsendmsg(sender->ep, &too_long, FI_INJECT), -FI_EMSGSIZE);
	CHECK_EQ(fi_tsendv(sender->ep, wrapping, NULL, 2, 0, 0, NULL), -FI_EMSGSIZE);
	CHECK_EQ(fi_trecvv(receiver->ep, wrapping, NULL, 2, 1, 0, 0, NULL), -FI_EMSGSIZE);
	CHECK_EQ(fi_tsendv(sender->ep, parts, NULL, COUNT_OF(parts), 0, 0, NULL), -FI_EINVAL);
	CHECK_EQ(fi_recvv(receiver->ep, parts, NULL, COUNT_OF(parts), 1, NULL), -FI_EINVAL);
	transfer(sender, (struct message){.size = SMALL_SIZE});
	close_all();
}

/* Separate allocations, each between guards. */
struct scattered {
	struct buffer buffers[IOV_LIMIT];
	struct iovec parts[IOV_LIMIT];
};

/* Cuts at these sevenths of the buffer. */
static struct scattered scatter(const struct buffer *whole, const int cuts[IOV_LIMIT + 1])
{
	struct scattered scattered;

	for (int i = 0; i < IOV_LIMIT; i++) {
		size_t start = whole->size * cuts[i] / 7, end = whole->size * cuts[i + 1] / 7;

		scattered.buffers[i] = buffer_blank(end - start);
		scattered.parts[i] = (struct iovec){scattered.buffers[i].data, end - start};
		memcpy(scattered.buffers[i].data, whole->data + start, end - start);
	}
	return scattered;
}

static void gather(struct buffer *whole, struct scattered *scattered)
{
	uint8_t *at = whole->data;

	for (struct buffer *part = scattered->buffers; part < scattered->buffers + IOV_LIMIT;
	     part++) {
		at = mempcpy(at, part->data, part->size);
		memset(part->data, BLANK_BYTE, part->size);
		CHECK(!buffer_fault(part, 0, 0));
		buffer_free(part);
	}
}

/* The two sides cut in different places, and each has an empty part. */
static void pass_in_parts(struct message message, bool is_unexpected)
{
	struct operation *send = send_prepare(message);
	struct operation *receive = receive_prepare(message, message.size + 9);
	struct scattered out = scatter(&send->buffer, (int[]){0, 1, 1, 5, 7});
	struct scattered in = scatter(&receive->buffer, (int[]){0, 0, 3, 4, 7});
	struct iovec out_list[IOV_LIMIT], in_list[IOV_LIMIT];

	/* Only the buffers must outlive the call, not the list of them. */
	memcpy(out_list, out.parts, sizeof(out_list));
	memcpy(in_list, in.parts, sizeof(in_list));
	POST(message.is_untagged ? fi_sendv(sender->ep, out_list, NULL, IOV_LIMIT, 0, send)
				 : fi_tsendv(sender->ep, out_list, NULL, IOV_LIMIT, 0, 0, send));
	explicit_bzero(out_list, sizeof(out_list));
	if (is_unexpected)
		settle(sender, receiver);
	POST(message.is_untagged
		     ? fi_recvv(receiver->ep, in_list, NULL, IOV_LIMIT, 1, receive)
		     : fi_trecvv(receiver->ep, in_list, NULL, IOV_LIMIT, 1, 0, 0, receive));
	explicit_bzero(in_list, sizeof(in_list));
	await(receive);
	await(send);
	gather(&send->buffer, &out);
	gather(&receive->buffer, &in);
	send_finish(send);
	receive_finish(receive);
}

static void vector_calls(void)
{
	open_pair();
	for (size_t i = 0; i < SIZE_CLASSES; i++)
		for (unsigned form = 0; form < 4; form++)
			pass_in_parts((struct message){size_classes[i], .is_untagged = form & 1},
				      form & 2);
	close_all();
}

/* Open MPI acknowledges a synchronous send with these. */
static void messages_with_no_buffer(void)
{
	struct iovec empty = {0};

	open_pair();
	for (size_t count = 0; count < 2; count++) {
		struct operation *receive = receive_prepare((struct message){0}, 0);
		struct operation *send = send_prepare((struct message){0});
		struct fi_msg_tagged description = {count ? &empty : NULL, .iov_count = count,
						    .context = send};

		POST(fi_trecv(receiver->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, receive));
		POST(fi_tsendmsg(sender->ep, &description, 0));
		receive_finish(receive);
		send_finish(send);
	}
	close_all();
}

const struct tap_test call_tests[] = {
	TAP_TEST(plain_calls),
	TAP_TEST(message_calls),
	TAP_TEST(inject_calls),
	TAP_TEST(the_inject_flag_frees_the_buffer),
	TAP_TEST(calls_beyond_the_limits_are_refused),
	TAP_TEST(vector_calls),
	TAP_TEST(messages_with_no_buffer),
	{0},
};
