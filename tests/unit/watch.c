/* The memory watch, against the real kernel: what the lab's slow tests cannot provoke. */
#include "memory/watch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/support/tap.h"

#define SIZE (64 * BRAID_KIB)
#define RACES 3000

static uint64_t cursor;

static char *map_at(void *address, int protection, int flags)
{
	char *memory = mmap(address, SIZE, protection, MAP_ANONYMOUS | flags, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static char *map_watched(void)
{
	char *memory = map_at(NULL, PROT_READ | PROT_WRITE, MAP_PRIVATE);

	CHECK(memory && braid_watch_range((struct iovec){memory, SIZE}));
	return memory;
}

/* Asks as the cache does. */
static bool is_unchanged(const char *memory)
{
	bool is_current = braid_watch_is_current(memory);
	struct braid_change change;

	while (braid_watch_next_change(&cursor, &change))
		is_current &=
			change.end <= (uintptr_t)memory || change.start >= (uintptr_t)memory + SIZE;
	return is_current;
}

static void only_the_changed_range_is_reported(void)
{
	char *kept = map_watched(), *discarded = map_watched();

	CHECK(is_unchanged(kept) && is_unchanged(discarded));
	CHECK(!madvise(discarded, SIZE, MADV_DONTNEED));
	CHECK(is_unchanged(kept));
	CHECK(!madvise(discarded, SIZE, MADV_DONTNEED));
	CHECK(!is_unchanged(discarded));
}

static void shared_and_read_only_memory_is_refused(void)
{
	CHECK(!braid_watch_range(
		(struct iovec){map_at(NULL, PROT_READ | PROT_WRITE, MAP_SHARED), SIZE}));
	CHECK(!braid_watch_range((struct iovec){map_at(NULL, PROT_READ, MAP_PRIVATE), SIZE}));
}

static void a_change_is_not_lost_in_a_flood(void)
{
	char *memory = map_watched(), *other = map_watched();

	CHECK(!madvise(memory, SIZE, MADV_DONTNEED));
	for (int i = 0; i < 5000; i++)
		CHECK(!madvise(other, SIZE, MADV_DONTNEED));
	CHECK(!is_unchanged(memory));
}

static void *unmap(void *memory)
{
	munmap(memory, SIZE);
	return NULL;
}

/* The address is free again before the thread that unmaps it has told the monitor. */
static void an_address_that_is_reused_at_once_is_not_trusted(void)
{
	for (int race = 0; race < RACES; race++) {
		char *memory = map_watched();
		pthread_t thread;

		is_unchanged(memory);
		CHECK(!pthread_create(&thread, NULL, unmap, memory));
		for (uint64_t start_ns = braid_host_now_ns();
		     !map_at(memory, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED_NOREPLACE);
		     braid_host_yield())
			CHECK(braid_host_now_ns() - start_ns < 60 * BRAID_SECOND);
		CHECK(!is_unchanged(memory));
		CHECK(!pthread_join(thread, NULL));
		munmap(memory, SIZE);
	}
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(only_the_changed_range_is_reported),
		TAP_TEST(shared_and_read_only_memory_is_refused),
		TAP_TEST(a_change_is_not_lost_in_a_flood),
		TAP_TEST(an_address_that_is_reused_at_once_is_not_trusted),
	};

	return tap_main(tests, BRAID_COUNT(tests), argc, argv);
}
