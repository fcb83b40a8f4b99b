/* How to tell what kind of memory an address is in, and whether it is still the same memory. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/behaviour/rig.h"

static char *device;

static void plain_memory_has_no_type(void)
{
	rig_start();
	CHECK_EQ(facts_of(&device).type, 0);
	CHECK_EQ(facts_of(new_plain_buffer(0)).type, 0);
	CHECK_EQ(facts_of(NULL).type, 0);
}

static void check_last_byte(void)
{
	struct facts facts = facts_of(device + SIZE - 1);

	CHECK_EQ(facts.type, CU_MEMORYTYPE_DEVICE);
	CHECK(!facts.is_managed && facts.context == context);
	CHECK(facts.start == device && facts.size == SIZE);
	CHECK(facts.id && facts.id == facts_of(device).id);
}

static void any_thread_finds_the_allocation_of_an_address(void)
{
	rig_start();
	device = new_device_buffer(0);
	check_last_byte();
	run_on_new_thread(check_last_byte);
}

static void pinned_and_registered_memory_is_the_hosts(void)
{
	rig_start();
	char *plain = new_plain_buffer(0);

	CHECK_EQ(facts_of(new_pinned_buffer(0)).type, CU_MEMORYTYPE_HOST);
	MUST(cuMemHostRegister(plain, SIZE, CU_MEMHOSTREGISTER_PORTABLE));
	CHECK_EQ(facts_of(plain + 1).type, CU_MEMORYTYPE_HOST);
	CHECK_EQ(cuMemHostRegister(plain, SIZE / 2, CU_MEMHOSTREGISTER_PORTABLE),
		 CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
	MUST(cuMemHostUnregister(plain));
	CHECK_EQ(facts_of(plain).type, 0);
}

static void managed_memory_is_the_devices_but_the_processor_reaches_it(void)
{
	uint32_t *managed;

	rig_start();
	MUST(cuMemAllocManaged((void **)&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
	CHECK_EQ(facts_of(managed).type, CU_MEMORYTYPE_DEVICE);
	CHECK(facts_of(managed).is_managed);
	pattern_fill((uint8_t *)managed, SIZE, 1);
	CHECK(holds(managed, 1));
	CHECK_EQ(read_by_kernel(managed + 1), managed[1]);
	CHECK_EQ(cuIpcGetMemHandle(&(CUipcMemHandle){0}, managed), CUDA_ERROR_INVALID_VALUE);
}

static void the_processor_faults_on_device_memory(void)
{
	int status;
	pid_t child = fork();

	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		rig_start();
		_exit(*(volatile char *)new_device_buffer(0));
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void system_calls_refuse_device_memory(void)
{
	int ends[2];

	rig_start();
	device = new_device_buffer(0);
	CHECK(!pipe(ends));
	CHECK(write(ends[1], device, 1) < 0 && errno == EFAULT);
	CHECK(process_vm_readv(getpid(), &(struct iovec){&(char){0}, 1}, 1,
			       &(struct iovec){device, 1}, 1, 0) < 0 &&
	      errno == EFAULT);
}

static void a_reused_address_has_a_new_id(void)
{
	rig_start();
	device = new_device_buffer(0);
	uint64_t id = facts_of(device).id;

	MUST(cuMemFree(device));
	CHECK_EQ(facts_of(device).type, 0);
	CHECK(new_device_buffer(0) == device);
	CHECK(facts_of(device).id != id);
}

/* Such memory names no context to copy with, and cannot be shared by a handle. */
static uint64_t check_contextless(void *memory)
{
	struct facts facts = facts_of(memory);

	CHECK(facts.type == CU_MEMORYTYPE_DEVICE && !facts.context);
	CHECK_EQ(cuIpcGetMemHandle(&(CUipcMemHandle){0}, memory), CUDA_ERROR_INVALID_VALUE);
	fill(memory, facts.id);
	CHECK(holds(memory, facts.id));
	return facts.id;
}

static void pool_memory_has_ids_but_no_context_or_handle(void)
{
	void *first, *second;

	rig_start();
	MUST(cuMemAllocAsync(&first, SIZE, own_stream));
	uint64_t id = check_contextless(first);

	MUST(cuMemFreeAsync(first, own_stream));
	MUST(cuMemAllocAsync(&second, SIZE, own_stream));
	CHECK(second == first && check_contextless(second) != id);
}

static void map_new_memory(void *address)
{
	const CUmemLocation gpu = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
	CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
	CUmemAccessDesc rights = {gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
	CUmemGenericAllocationHandle memory;

	MUST(cuMemCreate(&memory, SIZE, &properties, 0));
	MUST(cuMemMap(address, SIZE, 0, memory, 0));
	MUST(cuMemSetAccess(address, SIZE, &rights, 1));
}

/* So the id at a buffer's first byte does not vouch for the rest of it. */
static void each_mapping_in_a_reserved_range_has_its_own_id(void)
{
	rig_start();
	MUST(cuMemAddressReserve((void **)&device, 2 * SIZE, 0, NULL, 0));
	map_new_memory(device);
	map_new_memory(device + SIZE);
	uint64_t first = check_contextless(device), second = check_contextless(device + SIZE);

	CHECK(first != second);
	CHECK(facts_of(device + SIZE).start == device && facts_of(device).size == 2 * SIZE);
	fill(device + SIZE / 2, 1);
	CHECK(holds(device + SIZE / 2, 1));
	CHECK_EQ(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device),
		 CUDA_ERROR_NOT_SUPPORTED);
	MUST(cuMemUnmap(device + SIZE, SIZE));
	map_new_memory(device + SIZE);
	CHECK(facts_of(device).id == first && facts_of(device + SIZE).id != second);
}

const struct tap_test pointer_tests[] = {
	TAP_TEST(plain_memory_has_no_type),
	TAP_TEST(any_thread_finds_the_allocation_of_an_address),
	TAP_TEST(pinned_and_registered_memory_is_the_hosts),
	TAP_TEST(managed_memory_is_the_devices_but_the_processor_reaches_it),
	TAP_TEST(the_processor_faults_on_device_memory),
	TAP_TEST(system_calls_refuse_device_memory),
	TAP_TEST(a_reused_address_has_a_new_id),
	TAP_TEST(pool_memory_has_ids_but_no_context_or_handle),
	TAP_TEST(each_mapping_in_a_reserved_range_has_its_own_id),
	{0},
};
