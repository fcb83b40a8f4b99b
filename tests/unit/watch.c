/* The memory watch, against the real kernel: what the lab's slow tests cannot provoke. */
#include "memory/watch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/support/tap.h"

#define SIZE (64 * BRAID_KIB)
#define RACES 3000
#define HUGE_PAGE (2 * BRAID_MIB)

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
	/* A mapping that was not watched counts as changed. */
	for (struct braid_extent change; braid_watch_next_change(&cursor, &change);)
		;
	return memory;
}

/* Asks as the cache does. */
static bool is_unchanged(const char *memory)
{
	bool is_current = braid_watch_is_current((struct iovec){(char *)memory, SIZE});
	struct braid_extent change;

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

static long huge_page_kib(void)
{
	FILE *totals = fopen("/proc/self/smaps_rollup", "r");
	char line[128];

	CHECK(totals);
	do
		CHECK(fgets(line, sizeof(line), totals));
	while (strncmp(line, "AnonHugePages:", strlen("AnonHugePages:")) != 0);
	fclose(totals);
	return strtol(strchr(line, ':') + 1, NULL, 10);
}

/* A split shows that page tables were changed, which before Linux 5.19 can move a pinned page. */
static void asking_splits_no_huge_page(void)
{
	char *memory = aligned_alloc(HUGE_PAGE, 2 * HUGE_PAGE);

	CHECK(memory);
	madvise(memory, 2 * HUGE_PAGE, MADV_HUGEPAGE);
	memset(memory, 1, 2 * HUGE_PAGE);

	long before = huge_page_kib();
	if (!before)
		tap_skip("the kernel gives no transparent huge pages");
	CHECK(braid_watch_range((struct iovec){memory, 2 * HUGE_PAGE}));
	is_unchanged(memory);
	CHECK(is_unchanged(memory) && is_unchanged(memory + HUGE_PAGE - SIZE / 2));
	CHECK(huge_page_kib() >= before);
}

/* Advice for a part of a buffer, which NumPy gives, cuts its mapping in pieces. */
static void a_buffer_may_span_mappings(void)
{
	char *memory = map_watched();

	CHECK(!madvise(memory + SIZE / 4, SIZE / 2, MADV_DONTDUMP));
	CHECK(is_unchanged(memory));
}

/* The kernel sends no event for this. */
static void a_segment_attached_over_any_page_is_noticed(void)
{
	for (size_t at = 0; at < SIZE; at += getpagesize()) {
		char *memory = map_watched();
		int segment = shmget(IPC_PRIVATE, getpagesize(), 0600);

		CHECK(segment >= 0);
		is_unchanged(memory);

		void *attached = shmat(segment, memory + at, SHM_REMAP);
		CHECK(!shmctl(segment, IPC_RMID, NULL) && attached == memory + at);
		CHECK(!is_unchanged(memory));
	}
}

/* Neither does it for the detach, so the address can come to be watched again in silence. */
static void a_mapping_in_place_of_a_segment_is_noticed(void)
{
	char *memory = map_watched();
	int segment = shmget(IPC_PRIVATE, SIZE, 0600);

	CHECK(segment >= 0);
	is_unchanged(memory);

	void *attached = shmat(segment, memory, SHM_REMAP);
	CHECK(!shmctl(segment, IPC_RMID, NULL) && attached == memory && !shmdt(memory));
	CHECK(map_at(memory, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED_NOREPLACE));
	CHECK(braid_watch_range((struct iovec){memory, SIZE}));
	CHECK(!is_unchanged(memory));
}

static char *map_huge(int flags)
{
	char *memory = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			    MAP_ANONYMOUS | MAP_HUGETLB | flags, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memset(memory, 1, 2 * HUGE_PAGE);
}

static void huge_pages_are_watched(void)
{
	char *memory = map_huge(MAP_PRIVATE);

	for (int i = 0; i < 2; i++)
		CHECK(braid_watch_range((struct iovec){memory + SIZE, SIZE}));
	is_unchanged(memory);
	CHECK(is_unchanged(memory) && braid_watch_is_current((struct iovec){memory, HUGE_PAGE}));
	CHECK(!madvise(memory, HUGE_PAGE, MADV_DONTNEED));
	CHECK(!is_unchanged(memory));
	CHECK(!munmap(memory, HUGE_PAGE));
	CHECK(!is_unchanged(memory) && is_unchanged(memory + HUGE_PAGE));
	CHECK(!braid_watch_range((struct iovec){map_huge(MAP_SHARED), SIZE}));
}

static bool has_query_for_mappings(void)
{
	struct utsname kernel;

	CHECK(!uname(&kernel));
	return strverscmp(kernel.release, "6.11") >= 0;
}

static long bytes_read(void)
{
	FILE *totals = fopen("/proc/self/io", "r");
	char line[64];

	if (!totals)
		tap_skip("the kernel does not count what a process reads");
	CHECK(fgets(line, sizeof(line), totals));
	fclose(totals);
	return strtol(line + strlen("rchar:"), NULL, 10);
}

/* The list of 20,000 mappings is a megabyte long, and takes longer to read than any transfer. */
static void many_mappings_make_no_miss_dearer(void)
{
	char *buffers[10];

	for (size_t i = 0; i < BRAID_COUNT(buffers); i++)
		buffers[i] = map_at(NULL, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	for (int i = 0; i < 20000; i++)
		CHECK(map_at(NULL, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE));

	long before = bytes_read();
	for (size_t i = 0; i < BRAID_COUNT(buffers); i++)
		CHECK(braid_watch_range((struct iovec){buffers[i], SIZE}) ||
		      !has_query_for_mappings());
	CHECK(bytes_read() - before < (has_query_for_mappings() ? 1000 : 200000));
	/* An older kernel's list is read only for a buffer that returns. */
	CHECK(braid_watch_range((struct iovec){buffers[0], SIZE}));
	is_unchanged(buffers[0]);
	CHECK(is_unchanged(buffers[0]));
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(only_the_changed_range_is_reported),
		TAP_TEST(shared_and_read_only_memory_is_refused),
		TAP_TEST(a_change_is_not_lost_in_a_flood),
		TAP_TEST(an_address_that_is_reused_at_once_is_not_trusted),
		TAP_TEST(asking_splits_no_huge_page),
		TAP_TEST(a_buffer_may_span_mappings),
		TAP_TEST(a_segment_attached_over_any_page_is_noticed),
		TAP_TEST(a_mapping_in_place_of_a_segment_is_noticed),
		TAP_TEST(many_mappings_make_no_miss_dearer),
		TAP_TEST(huge_pages_are_watched),
	};

	/* The last needs pages that only root can reserve, so the lab runs it. */
	return tap_main(tests, BRAID_COUNT(tests) - !getenv("HAS_HUGE_PAGES"), argc, argv);
}
