/* braid beside what an application does with its GPU. */
#include <string.h>

#include "tests/cuda/traffic/placed.h"

static const struct message large = {.size = PIPELINED_SIZE};

static void the_next_kernel_sees_a_completed_receive(void)
{
	open_gpu_pair();
	for (unsigned i = 0; i < 12; i++) {
		struct message message = {i % 2 ? MIB : 4 * KIB, .number = i};
		struct placed receive = placed_receive_start(receiver, message, ON_GPU);
		struct placed send =
			placed_send_start(sender, message, i % 4 / 2 ? ON_GPU : ON_HOST);
		uint32_t last;

		memcpy(&last, send.operation->buffer.data + message.size - sizeof(last),
		       sizeof(last));
		await(receive.operation);
		CHECK_EQ(read_by_kernel(receive.data + message.size - sizeof(last)), last);
		placed_receive_finish(receive);
		placed_send_finish(send);
	}
	close_and_capture();
}

/* Such a copy returns before it is over, behind the others that the stream has yet to make. */
static void a_send_follows_a_synchronous_copy_on_the_gpu(void)
{
	open_gpu_pair();

	struct placed model = place_operation(send_prepare(large), ON_GPU);
	struct placed send = place_operation(receive_prepare(large, large.size), ON_GPU);
	void *busy = new_device_buffer(0), *busier = new_device_buffer(0);
	struct operation *receive = receive_start(receiver, large);
	for (unsigned i = 0; i < 100; i++)
		MUST(cuMemcpy(busy, busier, SIZE));
	MUST(cuMemcpy(send.data, model.data, large.size));
	post_placed_send(sender, &send);
	receive_finish(receive);
	placed_send_finish(send);
	close_and_capture();
}

/* Only the first use of an allocation waits for the default stream. */
static void pass_twice_and_compute(const struct placed *placed, bool is_sender)
{
	for (unsigned i = 0; i < 2; i++) {
		if (i)
			start_computing();
		(is_sender ? post_placed_send : post_placed_receive)(local, placed);
		/* The receiver does not even poll. */
		if (!is_sender)
			cue_await();
		await_outcome(placed->operation, 0);
		if (is_sender)
			cue_give();
	}
	stop_computing();
}

static void send_and_compute(void)
{
	struct placed send = place_operation(send_prepare(large), ON_GPU);

	pass_twice_and_compute(&send, true);
	close_and_capture();
}

static void messages_pass_while_kernels_run_and_nobody_polls(void)
{
	gpu_process_start(send_and_compute);

	struct placed receive = place_operation(receive_prepare(large, large.size), ON_GPU);
	pass_twice_and_compute(&receive, false);
	placed_receive_finish(receive);
	close_and_capture();
	process_join();
}

static void a_graph_capture_is_left_unspoilt(void)
{
	CUstream stream;

	open_gpu_pair();

	struct placed receive = placed_receive_start(receiver, large, ON_GPU);
	MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	send_finish(send_start(sender, large));
	await(receive.operation);
	MUST(cuStreamEndCapture(stream, &(CUgraph){0}));
	placed_receive_finish(receive);
	close_and_capture();
}

static void pass_between_gpu_buffers(void)
{
	struct placed send = placed_send_start(sender, large, ON_GPU);

	placed_receive_finish(placed_receive_start(receiver, large, ON_GPU));
	placed_send_finish(send);
}

static void a_program_may_reset_its_gpu_and_go_on_or_close(void)
{
	open_gpu_pair();
	pass_between_gpu_buffers();
	MUST(cuDevicePrimaryCtxReset(0));
	rig_start();
	pass_between_gpu_buffers();
	MUST(cuDevicePrimaryCtxReset(0));
	close_and_capture();
}

static void the_callers_context_is_left_as_it_was(void)
{
	CUcontext current;

	open_gpu_pair();

	struct placed receive = place_operation(receive_prepare(large, large.size), POOLED);
	MUST(cuCtxPopCurrent(&current));
	post_placed_receive(receiver, &receive);
	send_finish(send_start(sender, large));
	await(receive.operation);
	MUST(cuCtxGetCurrent(&current));
	CHECK(!current);
	MUST(cuCtxPushCurrent(context));
	placed_receive_finish(receive);
	close_and_capture();
}

const struct tap_test application_tests[] = {
	TAP_TEST(the_next_kernel_sees_a_completed_receive),
	TAP_TEST(a_send_follows_a_synchronous_copy_on_the_gpu),
	TAP_TEST(messages_pass_while_kernels_run_and_nobody_polls),
	TAP_TEST(a_graph_capture_is_left_unspoilt),
	TAP_TEST(a_program_may_reset_its_gpu_and_go_on_or_close),
	TAP_TEST(the_callers_context_is_left_as_it_was),
	{0},
};
