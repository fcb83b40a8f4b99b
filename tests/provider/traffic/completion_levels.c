/* What a send's completion promises. */
#include "tests/provider/support/process.h"

/* Each send's buffer is wiped as soon as it completes. */
static void every_level_frees_the_buffer(void)
{
	const uint64_t levels[] = {0, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
				   FI_DELIVERY_COMPLETE};

	open_pair();
	for (unsigned level = 0; level < COUNT_OF(levels); level++) {
		for (size_t i = 0; i < SIZE_CLASSES; i++) {
			struct message message = {.size = size_classes[i], .number = level};
			struct operation *receive = receive_start(receiver, message);
			struct operation *send = send_with(sender, message, levels[level]);

			await_on(sender, send);
			send_finish(send);
			receive_finish(receive);
		}
	}
	close_all();
}

/* The receiver is never polled, so its own thread must do the delivering. */
static void delivery_complete_means_the_bytes_are_there(void)
{
	open_pair();
	for (size_t i = 0; i < SIZE_CLASSES; i++) {
		struct message message = {.size = size_classes[i]};
		struct operation *receive = receive_start(receiver, message);
		struct operation *send = send_with(sender, message, FI_DELIVERY_COMPLETE);

		await_on(sender, send);
		check_bytes(receive, message.size);
		send_finish(send);
		receive_finish(receive);
	}
	close_all();
}

/* It is MPICH's default, and two ranks that each send before they receive must not hang. */
static void delivery_of_a_small_message_needs_no_receive(void)
{
	struct message message = {.size = SMALL_SIZE};

	open_pair();
	send_finish(send_with(sender, message, FI_DELIVERY_COMPLETE));
	receive_finish(receive_start(receiver, message));
	close_all();
}

static void match_complete_is_honoured_or_refused(void)
{
	struct operation *send = send_prepare((struct message){0});
	struct fi_msg_tagged description = {.context = send};

	open_pair();
	settle(sender, receiver);
	if (fi_tsendmsg(sender->ep, &description, FI_COMPLETION | FI_MATCH_COMPLETE) == 0) {
		settle(sender, receiver);
		settle(receiver, sender);
		CHECK(!send->is_complete);
		receive_finish(receive_start(receiver, send->message));
		send_finish(send);
	}
	close_all();
}

static void receive_three(void)
{
	for (unsigned number = 0; number < 3; number++)
		receive_finish(
			receive_start(local, (struct message){SMALL_SIZE, .number = number}));
	node_close(local);
}

/* Whether it comes from the call or from the endpoint's default flags. */
static void delivery_waits_for_a_stopped_peer(void)
{
	struct operation *by_default = send_prepare((struct message){SMALL_SIZE, .number = 2});

	node_options.op_flags = FI_DELIVERY_COMPLETE;
	process_start(receive_three);
	send_finish(send_with(local, (struct message){.size = SMALL_SIZE}, FI_DELIVERY_COMPLETE));
	process_stop();
	struct operation *by_flag =
		send_with(local, (struct message){SMALL_SIZE, .number = 1}, FI_DELIVERY_COMPLETE);
	POST(fi_tsend(local->ep, by_default->buffer.data, SMALL_SIZE, NULL, REMOTE, 0, by_default));
	poll_for(0.3);
	CHECK(!by_flag->is_complete && !by_default->is_complete);
	process_continue();
	send_finish(by_flag);
	send_finish(by_default);
	process_join();
	close_all();
}

const struct tap_test completion_level_tests[] = {
	TAP_TEST(every_level_frees_the_buffer),
	TAP_TEST(delivery_complete_means_the_bytes_are_there),
	TAP_TEST(delivery_of_a_small_message_needs_no_receive),
	TAP_TEST(match_complete_is_honoured_or_refused),
	TAP_TEST(delivery_waits_for_a_stopped_peer),
	{0},
};
