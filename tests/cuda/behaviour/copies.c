/* When a copy happens, and which calls wait for the application's kernels. */
#include <string.h>

#include "tests/cuda/behaviour/rig.h"

static char *device, *other_device, *pinned, *plain;

static void start_with_buffers(void)
{
	rig_start();
	device = new_device_buffer(1);
	other_device = new_device_buffer(2);
	pinned = new_pinned_buffer(3);
	plain = new_plain_buffer(4);
}

static void a_copy_reads_pinned_memory_when_its_turn_comes(void)
{
	CUevent event;

	start_with_buffers();
	MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
	start_computing();
	MUST(cuMemcpyAsync(device, pinned, SIZE, DEFAULT_STREAM));
	MUST(cuEventRecord(event, DEFAULT_STREAM));
	CHECK_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
	pattern_fill((uint8_t *)pinned, SIZE, 5);
	stop_computing();
	MUST(cuEventQuery(event));
	CHECK(holds(device, 5));
}

static void a_copy_is_done_with_plain_memory_when_it_returns(void)
{
	start_with_buffers();
	MUST(cuMemcpyAsync(device, plain, SIZE, own_stream));
	memset(plain, 0, SIZE);
	CHECK(holds(device, 4));
	MUST(cuMemcpyAsync(plain, other_device, SIZE, own_stream));
	CHECK(!memcmp(plain, new_plain_buffer(2), SIZE));
}

static void a_non_blocking_stream_copies_while_a_kernel_runs(void)
{
	start_with_buffers();
	start_computing();
	copy_and_wait(device, pinned, SIZE);
	copy_and_wait(other_device, device, SIZE);
	copy_and_wait(plain, other_device, SIZE);
	CHECK(holds(plain, 3));
	stop_computing();
}

static void copy_to_host(void)
{
	MUST(cuMemcpy(pinned, device, 1));
}

static void copy_by_a_blocking_stream(void)
{
	CUstream stream;

	MUST(cuStreamCreate(&stream, 0));
	MUST(cuMemcpyAsync(pinned, device, 1, stream));
	MUST(cuStreamSynchronize(stream));
}

static void other_copies_wait_for_kernels(void)
{
	start_with_buffers();
	CHECK(waits_for_kernels(copy_to_host));
	CHECK(waits_for_kernels(copy_by_a_blocking_stream));
}

static void copy_on_the_device(void)
{
	MUST(cuMemcpy(device, other_device, SIZE));
}

/* A program that sends right after such a copy relies on the transport to set SYNC_MEMOPS. */
static void a_synchronous_copy_on_the_device_returns_early_unless_told_not_to(void)
{
	start_with_buffers();
	start_computing();
	copy_on_the_device();
	CHECK(holds(device, 1));
	stop_computing();
	CHECK(holds(device, 2));
	MUST(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device));
	CHECK(facts_of(device + 1).syncs_copies && !facts_of(other_device).syncs_copies);
	CHECK(waits_for_kernels(copy_on_the_device));
}

static void the_next_kernel_sees_a_copy_whose_event_has_come(void)
{
	uint32_t *last;
	CUevent event;

	start_with_buffers();
	last = (uint32_t *)(pinned + SIZE) - 1;
	MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
	for (*last = 0; *last < 100; ++*last) {
		MUST(cuMemcpyAsync(device, pinned, SIZE, own_stream));
		MUST(cuEventRecord(event, own_stream));
		/* Ends: with the copy, or by the alarm. */
		while (cuEventQuery(event) == CUDA_ERROR_NOT_READY)
			;
		CHECK_EQ(read_by_kernel(device + SIZE - sizeof(*last)), *last);
	}
}

static void a_copy_must_lie_in_one_allocation_or_registration(void)
{
	start_with_buffers();
	CHECK_EQ(cuMemcpyAsync(pinned, device + SIZE - 1, 2, own_stream), CUDA_ERROR_INVALID_VALUE);
	MUST(cuMemHostRegister(plain, SIZE / 2, CU_MEMHOSTREGISTER_PORTABLE));
	CHECK_EQ(cuMemcpyAsync(plain, device, SIZE, own_stream), CUDA_ERROR_INVALID_VALUE);
	CHECK(holds(device, 1));
}

static void a_library_can_set_itself_up_while_a_kernel_runs(void)
{
	start_with_buffers();
	start_computing();
	MUST(cuStreamCreate(&own_stream, CU_STREAM_NON_BLOCKING));
	MUST(cuEventCreate(&(CUevent){0}, CU_EVENT_DISABLE_TIMING));
	MUST(cuMemHostRegister(plain, SIZE, CU_MEMHOSTREGISTER_PORTABLE));
	MUST(cuIpcGetMemHandle(&(CUipcMemHandle){0}, device));
	CHECK(holds(new_pinned_buffer(5), 5) && holds(new_device_buffer(6), 6));
	stop_computing();
}

static void free_device(void)
{
	MUST(cuMemFree(device));
}

static void free_pinned(void)
{
	MUST(cuMemFreeHost(pinned));
}

static void unregister(void)
{
	MUST(cuMemHostUnregister(plain));
}

/* So a cache that evicts can deadlock with a kernel that waits for a message. */
static void giving_memory_back_waits_for_kernels(void)
{
	start_with_buffers();
	MUST(cuMemHostRegister(plain, SIZE, CU_MEMHOSTREGISTER_PORTABLE));
	CHECK(waits_for_kernels(free_device));
	CHECK(waits_for_kernels(free_pinned));
	CHECK(waits_for_kernels(unregister));
}

const struct tap_test copy_tests[] = {
	TAP_TEST(a_copy_reads_pinned_memory_when_its_turn_comes),
	TAP_TEST(a_copy_is_done_with_plain_memory_when_it_returns),
	TAP_TEST(a_non_blocking_stream_copies_while_a_kernel_runs),
	TAP_TEST(other_copies_wait_for_kernels),
	TAP_TEST(a_synchronous_copy_on_the_device_returns_early_unless_told_not_to),
	TAP_TEST(the_next_kernel_sees_a_copy_whose_event_has_come),
	TAP_TEST(a_copy_must_lie_in_one_allocation_or_registration),
	TAP_TEST(a_library_can_set_itself_up_while_a_kernel_runs),
	TAP_TEST(giving_memory_back_waits_for_kernels),
	{0},
};
