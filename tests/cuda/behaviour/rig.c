#include "tests/cuda/behaviour/rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Shorter than that of other tests, since a test that hangs keeps a GPU busy. */
#define HANG_LIMIT_S 30
/* A slow machine can make any call seem to wait, so this never shows that one does not. */
#define WAIT_US 200000

/* The driver compiles this text. The stand-in has kernels with the same names. */
static const char kernels[] = ".version 6.0\n"
			      ".target sm_50\n"
			      ".address_size 64\n"
			      ".visible .entry hold(.param .u64 started, .param .u64 may_end) {\n"
			      "	.reg .u64 a, b;\n"
			      "	.reg .u32 v;\n"
			      "	.reg .pred is_zero;\n"
			      "	ld.param.u64 a, [started];\n"
			      "	ld.param.u64 b, [may_end];\n"
			      "	st.volatile.u32 [a], 1;\n"
			      "	membar.sys;\n"
			      "again:	ld.volatile.u32 v, [b];\n"
			      "	setp.eq.u32 is_zero, v, 0;\n"
			      "	@is_zero bra again;\n"
			      "	ret;\n"
			      "}\n"
			      ".visible .entry move_word(.param .u64 to, .param .u64 from) {\n"
			      "	.reg .u64 a, b;\n"
			      "	.reg .u32 v;\n"
			      "	ld.param.u64 a, [to];\n"
			      "	ld.param.u64 b, [from];\n"
			      "	ld.u32 v, [b];\n"
			      "	st.u32 [a], v;\n"
			      "	ret;\n"
			      "}\n";

CUcontext context;
CUstream own_stream;

static CUfunction hold, move_word;
/* Pinned, so that kernels reach it. */
static struct {
	_Atomic uint32_t has_started, may_end, word;
	uint8_t bytes[SIZE];
} * shared;

void rig_start(void)
{
	CUmodule module;

	alarm(HANG_LIMIT_S);
	MUST(cuInit(0));
	MUST(cuDevicePrimaryCtxRetain(&context, 0));
	MUST(cuCtxPushCurrent(context));
	MUST(cuStreamCreate(&own_stream, CU_STREAM_NON_BLOCKING));
	MUST(cuMemHostAlloc((void **)&shared, sizeof(*shared), CU_MEMHOSTALLOC_PORTABLE));
	MUST(cuModuleLoadData(&module, kernels));
	MUST(cuModuleGetFunction(&hold, module, "hold"));
	MUST(cuModuleGetFunction(&move_word, module, "move_word"));
}

static void *run_bare(void *run)
{
	((void (*)(void))run)();
	return NULL;
}

void run_on_new_thread(void (*run)(void))
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, run_bare, run));
	pthread_join(thread, NULL);
}

void copy_and_wait(void *to, const void *from, size_t size)
{
	MUST(cuMemcpyAsync(to, from, size, own_stream));
	MUST(cuStreamSynchronize(own_stream));
}

void fill(void *buffer, uint64_t seed)
{
	pattern_fill(shared->bytes, SIZE, seed);
	copy_and_wait(buffer, shared->bytes, SIZE);
}

bool holds(const void *buffer, uint64_t seed)
{
	static uint8_t expected[SIZE];

	pattern_fill(expected, SIZE, seed);
	memset(shared->bytes, 0, SIZE);
	copy_and_wait(shared->bytes, buffer, SIZE);
	return !memcmp(shared->bytes, expected, SIZE);
}

void *new_device_buffer(uint64_t seed)
{
	void *buffer;

	MUST(cuMemAlloc(&buffer, SIZE));
	fill(buffer, seed);
	return buffer;
}

void *new_pinned_buffer(uint64_t seed)
{
	void *buffer;

	MUST(cuMemHostAlloc(&buffer, SIZE, CU_MEMHOSTALLOC_PORTABLE));
	pattern_fill(buffer, SIZE, seed);
	return buffer;
}

void *new_plain_buffer(uint64_t seed)
{
	void *buffer = aligned_alloc(getpagesize(), SIZE);

	CHECK(buffer);
	pattern_fill(buffer, SIZE, seed);
	return buffer;
}

CUresult ask_about(const void *address, struct facts *facts)
{
	static const CUpointer_attribute attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_CONTEXT,	       CU_POINTER_ATTRIBUTE_BUFFER_ID,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
		CU_POINTER_ATTRIBUTE_SYNC_MEMOPS};
	void *const values[] = {&facts->type,  &facts->is_managed, &facts->context,	&facts->id,
				&facts->start, &facts->size,	   &facts->syncs_copies};

	*facts = (struct facts){0};
	return cuPointerGetAttributes(sizeof(values) / sizeof(*values), attributes, values,
				      address);
}

struct facts facts_of(const void *address)
{
	struct facts facts;

	MUST(ask_about(address, &facts));
	return facts;
}

static void launch(CUfunction kernel, const void *first, const void *second)
{
	MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, DEFAULT_STREAM,
			    (void *[]){&first, &second}, NULL));
}

void start_computing(void)
{
	shared->has_started = shared->may_end = false;
	launch(hold, &shared->has_started, &shared->may_end);
	/* Ends: by the alarm, if the kernel never starts. */
	while (!shared->has_started)
		usleep(100);
}

void stop_computing(void)
{
	shared->may_end = true;
	MUST(cuCtxSynchronize());
}

static void *run_in_context(void *run)
{
	MUST(cuCtxPushCurrent(context));
	return run_bare(run);
}

bool waits_for_kernels(void (*call)(void))
{
	pthread_t thread;

	start_computing();
	CHECK(!pthread_create(&thread, NULL, run_in_context, call));
	usleep(WAIT_US);

	bool has_waited = pthread_tryjoin_np(thread, NULL);
	stop_computing();
	if (has_waited)
		pthread_join(thread, NULL);
	return has_waited;
}

uint32_t read_by_kernel(const void *word)
{
	launch(move_word, &shared->word, word);
	MUST(cuStreamSynchronize(DEFAULT_STREAM));
	return shared->word;
}
