/* Times large messages between two processes, by each way in turn, for contrib/validate-gpu. */
#include <stdio.h>
#include <stdlib.h>

#include "mpi-tests/support/median.h"
#include "tests/cuda/traffic/placed.h"

#define ROUND_COUNT 9

enum way {
	BETWEEN_GPUS,
	THROUGH_HOST, /* as a runtime does it: whole, by a host buffer at each end */
	BETWEEN_HOSTS,
	WAY_COUNT
};

static const struct message message = {.size = 64 * MIB};

static void pass(const struct placed *on_gpu, enum way way, bool is_sender)
{
	struct placed on_host = {on_gpu->operation, ON_HOST,
				 (char *)on_gpu->operation->buffer.data};

	if (way == THROUGH_HOST && is_sender)
		download(on_gpu);
	(is_sender ? post_placed_send : post_placed_receive)(local, way == BETWEEN_GPUS ? on_gpu
											: &on_host);
	await_outcome(on_gpu->operation, 0);
	if (way == THROUGH_HOST && !is_sender)
		upload(on_gpu);
}

static void send_by_each_way(void)
{
	struct placed send = place_operation(send_prepare(message), ON_GPU);

	for (unsigned i = 0; i < (1 + ROUND_COUNT) * WAY_COUNT; i++) {
		cue_give();
		cue_await();
		pass(&send, i % WAY_COUNT, true);
	}
	close_and_capture();
}

static double time_pinned_copy(const struct placed *from, const struct placed *to)
{
	double start = seconds_now();

	copy_and_wait(to->data, from->data, message.size);
	return seconds_now() - start;
}

static void print_speed(const char *name, double *seconds)
{
	/* The first round opens handles and pins memory. */
	printf("# %s: %.0f MB/s\n", name,
	       (double)message.size / median(seconds + 1, ROUND_COUNT) / 1e6);
}

static void speed_of_large_messages(void)
{
	double seconds[WAY_COUNT][1 + ROUND_COUNT], copy_seconds[1 + ROUND_COUNT];

	gpu_process_start(send_by_each_way);

	struct placed receive = place_operation(receive_prepare(message, message.size), ON_GPU);
	struct placed pinned = place_operation(receive_prepare(message, message.size), PINNED);
	for (unsigned round = 0; round <= ROUND_COUNT; round++) {
		copy_seconds[round] = time_pinned_copy(&pinned, &receive);
		for (enum way way = 0; way < WAY_COUNT; way++) {
			cue_await();

			double start = seconds_now();
			cue_give();
			pass(&receive, way, false);
			seconds[way][round] = seconds_now() - start;
			download(&receive);
			check_bytes(receive.operation, message.size);
		}
	}
	print_speed("between GPUs", seconds[BETWEEN_GPUS]);
	print_speed("through the host", seconds[THROUGH_HOST]);
	print_speed("between host buffers", seconds[BETWEEN_HOSTS]);
	print_speed("pinned copy", copy_seconds);
	close_and_capture();
	process_join();
}

const struct tap_test speed_tests[] = {TAP_TEST(speed_of_large_messages), {0}};
