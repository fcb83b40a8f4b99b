/* Device memory that another process opens by an IPC handle. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/behaviour/rig.h"

static pid_t owner;
static int channel;

/* Each process starts the driver after the fork. Both end by their alarms if the other fails. */
static void start_owner(void (*run)(void))
{
	int ends[2];

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	owner = fork();
	CHECK(owner >= 0);
	channel = ends[!owner];
	close(ends[!!owner]);
	rig_start();
	if (!owner) {
		run();
		exit(0);
	}
}

static void give_turn(void)
{
	CHECK_EQ(write(channel, "", 1), 1);
}

static void await_turn(void)
{
	CHECK_EQ(read(channel, &(char){0}, 1), 1);
}

static void join_owner(void)
{
	int status;

	give_turn();
	CHECK(waitpid(owner, &status, 0) == owner && !status);
}

/* Returns when the other side gives the turn back. */
static CUipcMemHandle offer(void *address)
{
	CUipcMemHandle handle;

	MUST(cuIpcGetMemHandle(&handle, address));
	CHECK_EQ(write(channel, &handle, sizeof(handle)), sizeof(handle));
	await_turn();
	return handle;
}

static CUipcMemHandle take_offer(void)
{
	CUipcMemHandle handle;

	CHECK_EQ(read(channel, &handle, sizeof(handle)), sizeof(handle));
	return handle;
}

static CUresult try_to_open(CUipcMemHandle handle, void **address)
{
	return cuIpcOpenMemHandle(address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static void *open_handle(CUipcMemHandle handle)
{
	void *address;

	MUST(try_to_open(handle, &address));
	return address;
}

static void offer_the_middle(void)
{
	char *buffer = new_device_buffer(1);

	offer(buffer + SIZE / 2);
	CHECK(holds(buffer, 2));
}

static void a_handle_opens_the_whole_allocation_both_ways(void)
{
	start_owner(offer_the_middle);
	void *opened = open_handle(take_offer()), *own = new_device_buffer(0);

	copy_and_wait(own, opened, SIZE);
	CHECK(holds(own, 1));
	fill(opened, 2);
	MUST(cuIpcCloseMemHandle(opened));
	join_owner();
}

static void a_process_cannot_open_its_own_handle(void)
{
	CUipcMemHandle handle;

	rig_start();
	MUST(cuIpcGetMemHandle(&handle, new_device_buffer(0)));
	CHECK_EQ(try_to_open(handle, &(void *){0}), CUDA_ERROR_INVALID_CONTEXT);
}

static void offer_one(void)
{
	offer(new_device_buffer(1));
}

static void a_handle_opens_at_one_address_and_is_counted(void)
{
	start_owner(offer_one);
	CUipcMemHandle handle = take_offer();
	void *opened = open_handle(handle);

	CHECK(open_handle(handle) == opened);
	MUST(cuIpcCloseMemHandle(opened));
	CHECK(holds(opened, 1));
	MUST(cuIpcCloseMemHandle(opened));
	CHECK_EQ(facts_of(opened).type, 0);
	join_owner();
}

static void offer_two_at_one_address(void)
{
	void *buffer = new_device_buffer(1);
	CUipcMemHandle first = offer(buffer);

	MUST(cuMemFree(buffer));
	CHECK(new_device_buffer(2) == buffer);
	CUipcMemHandle second = offer(buffer);
	CHECK(memcmp(&first, &second, sizeof(first)) != 0);
}

/* The manual leaves this undefined. If nothing fails, a cache by address gives old data. */
static void an_open_handle_keeps_the_old_memory_of_a_reused_address(void)
{
	start_owner(offer_two_at_one_address);
	void *old = open_handle(take_offer());

	give_turn();
	CUipcMemHandle handle = take_offer();
	CHECK(holds(old, 1));
	MUST(cuIpcCloseMemHandle(old));
	CHECK(holds(open_handle(handle), 2));
	join_owner();
}

static void open_memory_outlives_its_owner_but_a_handle_does_not(void)
{
	start_owner(offer_one);
	CUipcMemHandle handle = take_offer();
	void *opened = open_handle(handle);

	CHECK(!kill(owner, SIGKILL) && waitpid(owner, NULL, 0) == owner);
	CHECK(holds(opened, 1));
	MUST(cuIpcCloseMemHandle(opened));
	CHECK(try_to_open(handle, &opened) != CUDA_SUCCESS);
}

static void *opened_while_computing;

static void close_handle(void)
{
	MUST(cuIpcCloseMemHandle(opened_while_computing));
}

static void closing_a_handle_waits_for_kernels_but_opening_does_not(void)
{
	start_owner(offer_one);
	CUipcMemHandle handle = take_offer();

	start_computing();
	opened_while_computing = open_handle(handle);
	CHECK(holds(opened_while_computing, 1));
	stop_computing();
	CHECK(waits_for_kernels(close_handle));
	join_owner();
}

static void a_dmabuf_covers_the_pages_of_a_small_allocation(void)
{
	uintptr_t page_size = getpagesize();
	int is_supported, file;
	void *first, *second;

	rig_start();
	MUST(cuDeviceGetAttribute(&is_supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 0));
	MUST(cuMemAlloc(&first, 100));
	MUST(cuMemAlloc(&second, 100));

	CUresult result =
		cuMemGetHandleForAddressRange(&file, (void *)((uintptr_t)second & -page_size),
					      page_size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	CHECK_EQ(result == CUDA_SUCCESS, !!is_supported);
	CHECK(result || !close(file));
}

const struct tap_test sharing_tests[] = {
	TAP_TEST(a_dmabuf_covers_the_pages_of_a_small_allocation),
	TAP_TEST(a_handle_opens_the_whole_allocation_both_ways),
	TAP_TEST(a_process_cannot_open_its_own_handle),
	TAP_TEST(a_handle_opens_at_one_address_and_is_counted),
	TAP_TEST(an_open_handle_keeps_the_old_memory_of_a_reused_address),
	TAP_TEST(open_memory_outlives_its_owner_but_a_handle_does_not),
	TAP_TEST(closing_a_handle_waits_for_kernels_but_opening_does_not),
	{0},
};
