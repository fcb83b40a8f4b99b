/* What a library's own thread needs to use the driver, and what the application can take away. */
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/behaviour/rig.h"

static void *device, *pinned;
static CUevent event;

static void nothing_answers_until_the_application_starts_the_driver(void)
{
	CHECK_EQ(ask_about(&device, &(struct facts){0}), CUDA_ERROR_NOT_INITIALIZED);
	CHECK_EQ(cuCtxGetCurrent(&(CUcontext){0}), CUDA_ERROR_NOT_INITIALIZED);
	rig_start();
	MUST(ask_about(&device, &(struct facts){0}));
}

static void the_child_of_a_fork_cannot_use_the_driver(void)
{
	int status;

	rig_start();
	device = new_device_buffer(1);
	pid_t child = fork();
	if (child == 0) {
		CHECK_EQ(ask_about(device, &(struct facts){0}), CUDA_ERROR_NOT_INITIALIZED);
		CHECK_EQ(cuInit(0), CUDA_ERROR_NOT_INITIALIZED);
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && !status);
	CHECK(holds(device, 1));
}

static void borrow_the_context(void)
{
	CUcontext current;

	MUST(cuCtxGetCurrent(&current));
	CHECK(!current);
	CHECK_EQ(cuMemcpy(pinned, device, SIZE), CUDA_ERROR_INVALID_CONTEXT);
	CHECK_EQ(cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING),
		 CUDA_ERROR_INVALID_CONTEXT);
	MUST(cuCtxPushCurrent(facts_of(device).context));
	MUST(cuMemcpy(pinned, device, SIZE));
	MUST(cuCtxPopCurrent(&current));
	CHECK(current == context);
	CHECK_EQ(cuMemcpy(pinned, device, SIZE), CUDA_ERROR_INVALID_CONTEXT);
}

static void a_new_thread_must_borrow_a_context(void)
{
	rig_start();
	device = new_device_buffer(1);
	pinned = new_pinned_buffer(2);
	run_on_new_thread(borrow_the_context);
	CHECK(holds(pinned, 1));
}

/* Programs reset before they finalise MPI. The context's handle does not show it. */
static void a_reset_takes_a_librarys_buffers_too(void)
{
	CUcontext again;

	rig_start();
	void *registered = new_plain_buffer(0);
	device = new_device_buffer(0);
	pinned = new_pinned_buffer(0);
	MUST(cuMemHostRegister(registered, SIZE, CU_MEMHOSTREGISTER_PORTABLE));

	uint64_t id = facts_of(pinned).id;
	CHECK(id);
	MUST(cuDevicePrimaryCtxReset(0));
	CHECK(!facts_of(device).type && !facts_of(pinned).type && !facts_of(registered).type);
	MUST(cuDevicePrimaryCtxRetain(&again, 0));
	CHECK(again == context);
	MUST(cuMemHostAlloc(&pinned, SIZE, CU_MEMHOSTALLOC_PORTABLE));
	CHECK(facts_of(pinned).id != id);
}

static CUresult query_result;

static void copy_and_query(void)
{
	MUST(cuCtxPushCurrent(context));
	MUST(cuMemcpyAsync(pinned, device, SIZE, own_stream));
	MUST(cuEventRecord(event, own_stream));
	/* Ends: with the copy, or by the alarm. */
	while ((query_result = cuEventQuery(event)) == CUDA_ERROR_NOT_READY)
		;
}

static void relax_and_copy(void)
{
	MUST(cuThreadExchangeStreamCaptureMode(
		&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED}));
	copy_and_query();
}

static CUresult capture_beside(void (*run)(void))
{
	CUstream stream;

	MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	run_on_new_thread(run);
	return cuStreamEndCapture(stream, &(CUgraph){0});
}

static void a_thread_that_polls_spoils_a_graph_capture_unless_it_is_relaxed(void)
{
	rig_start();
	device = new_device_buffer(1);
	pinned = new_pinned_buffer(2);
	MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
	MUST(capture_beside(relax_and_copy));
	MUST(query_result);
	CHECK(holds(pinned, 1));
	CHECK_EQ(capture_beside(copy_and_query), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	CHECK_EQ(query_result, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

const struct tap_test context_tests[] = {
	TAP_TEST(nothing_answers_until_the_application_starts_the_driver),
	TAP_TEST(the_child_of_a_fork_cannot_use_the_driver),
	TAP_TEST(a_new_thread_must_borrow_a_context),
	TAP_TEST(a_reset_takes_a_librarys_buffers_too),
	TAP_TEST(a_thread_that_polls_spoils_a_graph_capture_unless_it_is_relaxed),
	{0},
};
