/* The registration cache and pools: a buffer registers once, and stale pages are never served. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/provider/support/operation.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static uint8_t *map_at(void *address, size_t size, int flags, int file)
{
	/* Raw, as are the calls below, since a hook in libc would miss them. */
	uint8_t *memory =
		(uint8_t *)syscall(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags, file, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Sends new bytes from one buffer to another. A stale page on either side shows as old bytes. */
static void pass_with(uint8_t *from, void *from_descriptor, uint8_t *to, size_t size)
{
	static unsigned number;
	struct operation *send = send_prepare((struct message){0});
	struct operation *receive = receive_prepare((struct message){0}, 0);

	pattern_fill(from, size, ++number);
	memset(to, BLANK_BYTE, size);
	POST(fi_recv(receiver->ep, to, size, NULL, FI_ADDR_UNSPEC, &receive->context));
	POST(fi_send(sender->ep, from, size, from_descriptor, receiver->address, &send->context));
	await_outcome(send, 0);
	await_outcome(receive, 0);
	CHECK(memcmp(from, to, size) == 0);
	operation_free(send);
	operation_free(receive);
}

static void pass(uint8_t *from, uint8_t *to, size_t size)
{
	pass_with(from, NULL, to, size);
}

static void open_warm_pair(void)
{
	open_pair();
	warm_up(sender, receiver);
}

static void expect_registrations(uint64_t least, uint64_t most)
{
	close_all();
	CHECK(closed_total("rc", "registrations") >= least);
	CHECK(closed_total("rc", "registrations") <= most);
}

static void repeated_send_registers_once(void)
{
	uint8_t *from = map_at(NULL, MIB, ANONYMOUS, -1), *to = map_at(NULL, MIB, ANONYMOUS, -1);

	open_warm_pair();
	for (int i = 0; i < 5; i++)
		pass(from, to, MIB);
	pass(from + 4096, to + 8, LARGE_SIZE);
	expect_registrations(2, 2);
}

static void without_the_cache_each_transfer_registers(void)
{
	uint8_t *from = map_at(NULL, MIB, ANONYMOUS, -1), *to = map_at(NULL, MIB, ANONYMOUS, -1);

	setenv("FI_BRAID_CACHE_SIZE", "0", 1);
	open_warm_pair();
	for (int i = 0; i < 3; i++)
		pass(from, to, MIB);
	/* Far below that size, copying costs less than registering. */
	pass(from, to, 16 * KIB);
	expect_registrations(6, 6);
}

static void the_cache_keeps_to_its_size(void)
{
	uint8_t *from = map_at(NULL, MIB, ANONYMOUS, -1), *to = map_at(NULL, MIB, ANONYMOUS, -1);

	setenv("FI_BRAID_CACHE_SIZE", "400 KiB", 1);
	open_warm_pair();
	for (int i = 0; i < 4; i++)
		pass(from + i % 2 * LARGE_SIZE, to, LARGE_SIZE);
	expect_registrations(5, 5);
}

static void pool_registers_once(int mr_mode)
{
	uint8_t *pool = map_at(NULL, MIB, ANONYMOUS, -1), *to = map_at(NULL, MIB, ANONYMOUS, -1);
	struct fid_mr *region;

	node_options.with_caps = FI_RMA;
	node_options.mr_mode = mr_mode;
	open_warm_pair();
	CHECK(!fi_mr_reg(sender->domain, pool, MIB, FI_SEND, 0, 1, 0, &region, NULL));
	for (size_t at = 0; at + LARGE_SIZE <= MIB; at += LARGE_SIZE)
		pass_with(pool + at, fi_mr_desc(region), to, LARGE_SIZE);
	CHECK(!fi_close(&region->fid));
	expect_registrations(2, 2);
}

static void allocated_pool_registers_once(void)
{
	pool_registers_once(FI_MR_ALLOCATED);
}

static void watched_pool_registers_once(void)
{
	pool_registers_once(0);
}

static void unmap_and_map(uint8_t *memory)
{
	CHECK(!syscall(SYS_munmap, memory, MIB));
	map_at(memory, MIB, ANONYMOUS | MAP_FIXED, -1);
}

static void map_over_one_page(uint8_t *memory)
{
	map_at(memory + 64 * KIB, 4 * KIB, ANONYMOUS | MAP_FIXED, -1);
}

static void discard_one_page(uint8_t *memory)
{
	CHECK(!syscall(SYS_madvise, memory + 64 * KIB, 4 * KIB, MADV_DONTNEED));
}

static void move_onto(uint8_t *memory)
{
	uint8_t *other = map_at(NULL, MIB, ANONYMOUS, -1);

	CHECK(syscall(SYS_mremap, other, MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED, memory) ==
	      (long)memory);
}

/* This also fails if watching a part of the mapping has split it. */
static void move_away(uint8_t *memory)
{
	uint8_t *other = map_at(NULL, MIB, ANONYMOUS, -1);

	CHECK(syscall(SYS_mremap, memory, MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED, other) ==
	      (long)other);
	map_at(memory, MIB, ANONYMOUS | MAP_FIXED, -1);
}

static void *unmap_in_thread(void *memory)
{
	unmap_and_map(memory);
	return NULL;
}

static void unmap_from_another_thread(uint8_t *memory)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, unmap_in_thread, memory));
	CHECK(!pthread_join(thread, NULL));
}

/* The child outlives the next store, which would move a shared page away from the NIC. */
static void fork_and_store(uint8_t *memory)
{
	int gate[2], status;

	CHECK(!pipe(gate));

	pid_t child = fork();
	if (!child) {
		close(gate[1]);
		memory[0] = 1;
		_exit(read(gate[0], &status, 1) || munmap(memory, MIB));
	}
	memset(memory, 2, MIB);
	close(gate[0]);
	close(gate[1]);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void remapped_buffers_are_not_stale(void)
{
	static void (*const changes[])(uint8_t *) = {
		unmap_and_map, map_over_one_page,	  discard_one_page, move_onto,
		move_away,     unmap_from_another_thread, fork_and_store};
	uint8_t *from = map_at(NULL, MIB, ANONYMOUS, -1), *to = map_at(NULL, MIB, ANONYMOUS, -1);

	open_warm_pair();
	pass(from, to, LARGE_SIZE);
	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		changes[i](from);
		pass(from, to, LARGE_SIZE);
		changes[i](to);
		pass(from, to, LARGE_SIZE);
	}
	/* Each change but the fork costs one registration, and the other buffer stays cached. */
	expect_registrations(2 * COUNT_OF(changes), 2 * COUNT_OF(changes));
}

/* This and the next also run with no cache, where a shorter message might not be registered. */
static void freed_buffers_are_not_stale(void)
{
	open_warm_pair();
	for (int i = 0; i < 6; i++) {
		uint8_t *from = allocate(1, MIB), *to = allocate(1, MIB);

		pass(from, to, MIB);
		free(from);
		free(to);
		malloc_trim(0);
	}
	expect_registrations(12, 12);
}

static _Thread_local unsigned hooked_unmaps;
static atomic_bool keeps_freeing = true;

static void count_unmap(int type, void *event, void *argument)
{
	(void)type, (void)event, (void)argument;
	hooked_unmaps++;
}

/* UCX patches libc. It comes with Debian's Open MPI, and so is there in the lab. */
static void load_ucx_hooks(void)
{
	enum {
		UCM_EVENT_VM_UNMAPPED = 1 << 17
	};
	void *library = dlopen("libucs.so.0", RTLD_NOW | RTLD_GLOBAL);

	CHECK(library);

	signed char (*set_handler)(int events, int priority, void (*)(int, void *, void *),
				   void *) = dlsym(library, "ucm_set_event_handler");
	CHECK(set_handler && !set_handler(UCM_EVENT_VM_UNMAPPED, 0, count_unmap, NULL));
}

static void *free_all_the_time(void *unused)
{
	while (keeps_freeing) {
		free(allocate(1, MIB));
		malloc_trim(0);
		usleep(100);
	}
	return unused;
}

static void rival_hooks_and_freeing_threads_do_no_harm(void)
{
	uint8_t *from = map_at(NULL, MIB, ANONYMOUS, -1), *to = map_at(NULL, MIB, ANONYMOUS, -1);
	pthread_t thread;

	if (is_testing("rc"))
		load_ucx_hooks();
	open_warm_pair();
	CHECK(!pthread_create(&thread, NULL, free_all_the_time, NULL));
	for (int i = 0; i < 10; i++) {
		pass(from, to, MIB);
		hooked_unmaps = 0;
		CHECK(mmap(from, MIB, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) ==
		      from);
		CHECK_EQ(hooked_unmaps > 0, is_testing("rc"));
	}
	keeps_freeing = false;
	CHECK(!pthread_join(thread, NULL));
	expect_registrations(11, 20);
}

/* No event tells of it, so such memory must not be cached. */
static void truncated_files_are_not_stale(void)
{
	int file = memfd_create("test", 0);
	uint8_t *from = map_at(NULL, MIB, MAP_SHARED, file), *to = map_at(NULL, MIB, ANONYMOUS, -1);

	open_warm_pair();
	for (int i = 0; i < 3; i++) {
		CHECK(!ftruncate(file, 0) && !ftruncate(file, MIB));
		pass(from, to, LARGE_SIZE);
	}
	expect_registrations(4, 4);
}

const struct tap_test registration_tests[] = {
	TAP_TEST(repeated_send_registers_once),
	TAP_TEST(without_the_cache_each_transfer_registers),
	TAP_TEST(the_cache_keeps_to_its_size),
	TAP_TEST(allocated_pool_registers_once),
	TAP_TEST(watched_pool_registers_once),
	TAP_TEST(remapped_buffers_are_not_stale),
	TAP_TEST(freed_buffers_are_not_stale),
	TAP_TEST(rival_hooks_and_freeing_threads_do_no_harm),
	TAP_TEST(truncated_files_are_not_stale),
	{0},
};
