/* The registration cache over the real watch, with a NIC that only counts. */
#include "memory/cache.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/tap.h"

#define SEND IBV_ACCESS_REMOTE_READ
#define RECEIVE IBV_ACCESS_LOCAL_WRITE
#define GIB (1024 * BRAID_MIB)
#define PEERS 128
/* As malloc leaves a large block. */
#define MISALIGNMENT 16

static struct braid_rails rails;
static struct braid_cache cache;
static size_t registrations, registered_bytes, locked_bytes;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned access)
{
	struct ibv_mr *mr = malloc(sizeof(*mr));

	CHECK(mr && iova == (uintptr_t)addr);
	*mr = (struct ibv_mr){.pd = pd,
			      .addr = addr,
			      .length = length,
			      .handle = access,
			      .lkey = ++registrations};
	registered_bytes += length;
	locked_bytes += length;
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	locked_bytes -= mr->length;
	free(mr);
	return 0;
}

static void open_cache(size_t size, size_t lockable_bytes)
{
	rails.nic_count = 1;
	rails.nics[0].lockable_bytes = lockable_bytes;
	registrations = registered_bytes = 0;
	braid_cache_open(&cache, size, &rails);
}

static void close_cache(void)
{
	braid_cache_close(&cache);
	CHECK_EQ(locked_bytes, 0);
}

static char *map_at(char *address, size_t size)
{
	char *memory = mmap(address, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0),
			    -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static char *new_array(size_t size)
{
	return map_at(NULL, size + MISALIGNMENT) + MISALIGNMENT;
}

/* Returns the registration as it was during the transfer. */
static struct ibv_mr transfer(char *buffer, size_t size, int access)
{
	struct braid_cache_entry *entry =
		braid_cache_acquire(&cache, (struct iovec){buffer, size}, access, NULL);

	CHECK(entry);

	struct ibv_mr mr = *braid_cache_entry_on(entry, &rails.nics[0]);
	CHECK(braid_range_is_within((uintptr_t)buffer, size, (uintptr_t)mr.addr, mr.length));
	CHECK((mr.handle & access) == (unsigned)access);
	braid_cache_release(entry);
	return mr;
}

static void slide(char *array, size_t size, size_t window, size_t step, int access)
{
	for (size_t at = 0; at + window <= size; at += step)
		transfer(array + at, window, access);
}

static void all_to_all_registers_only_in_its_first_pass(void)
{
	size_t slice = 100000, size = PEERS * slice;
	char *arrays[] = {new_array(size), new_array(size), new_array(size), new_array(size)};

	open_cache(4 * size, SIZE_MAX);
	for (int pass = 0; pass < 3; pass++)
		for (size_t i = 0; i < BRAID_COUNT(arrays); i++)
			slide(arrays[i], size, slice, slice, i % 2 ? RECEIVE : SEND);
	CHECK_EQ(registrations, BRAID_COUNT(arrays) * PEERS);
	CHECK(registered_bytes < 5 * size);
	close_cache();
}

static void sliding_window_registers_only_in_its_first_pass(void)
{
	const size_t size = 4 * GIB, window = 8 * BRAID_MIB;
	const size_t steps[] = {window, window * 3 / 4, window / 2, window / 7};
	char *array = new_array(size);

	for (size_t i = 0; i < BRAID_COUNT(steps); i++) {
		open_cache(size, SIZE_MAX);
		slide(array, size, window, steps[i], SEND);
		/* Merging neither registers the array again and again, nor leaves it locked so. */
		CHECK(registered_bytes <= 3 * window * (size / steps[i]));
		CHECK(locked_bytes <= 2 * size);

		size_t first = registrations;
		slide(array, size, window, steps[i], SEND);
		slide(array, size, window, steps[i], RECEIVE);
		CHECK_EQ(registrations, first);
		close_cache();
	}
}

static void peers_can_read_only_pages_that_were_sent(void)
{
	char *array = map_at(NULL, 2 * BRAID_MIB);

	open_cache(GIB, SIZE_MAX);
	CHECK(!(transfer(array, BRAID_MIB, RECEIVE).handle & SEND));
	CHECK_EQ(transfer(array + BRAID_MIB / 4, BRAID_MIB, SEND).length, BRAID_MIB);
	CHECK(!(transfer(array + BRAID_MIB / 2, BRAID_MIB, RECEIVE).handle & SEND));
	close_cache();
}

static void least_recently_used_goes_first(void)
{
	char *array = map_at(NULL, 3 * BRAID_MIB);

	open_cache(2 * BRAID_MIB, SIZE_MAX);

	uint32_t first = transfer(array, BRAID_MIB, SEND).lkey;
	uint32_t second = transfer(array + BRAID_MIB, BRAID_MIB, RECEIVE).lkey;
	CHECK_EQ(transfer(array, BRAID_MIB, SEND).lkey, first);
	transfer(array + 2 * BRAID_MIB, BRAID_MIB, SEND);
	CHECK_EQ(transfer(array, BRAID_MIB, SEND).lkey, first);
	CHECK(transfer(array + BRAID_MIB, BRAID_MIB, RECEIVE).lkey != second);
	close_cache();
}

static void busy_entries_do_not_stretch_the_limit(void)
{
	char *array = map_at(NULL, 2 * BRAID_MIB);

	open_cache(BRAID_MIB, SIZE_MAX);

	struct braid_cache_entry *busy =
		braid_cache_acquire(&cache, (struct iovec){array, BRAID_MIB}, SEND, NULL);
	CHECK(braid_cache_entry_on(busy, &rails.nics[0]));
	transfer(array + BRAID_MIB, BRAID_MIB, SEND);
	braid_cache_release(busy);
	CHECK_EQ(locked_bytes, BRAID_MIB);
	close_cache();
}

#define PAGES 256

/* A registration is stale if it is older than the mapping of any page that the transfer uses. */
static void random_transfers_get_no_stale_page_and_keep_the_limits(void)
{
	size_t page = getpagesize(), mapped_after[PAGES] = {0}, hits = 0;
	char *array = map_at(NULL, PAGES * page);
	unsigned seed = 1;

	open_cache(PAGES * page * 3 / 4, PAGES * page * 2);
	for (int i = 0; i < 20000; i++) {
		size_t count = 2 + rand_r(&seed) % 24, first = rand_r(&seed) % (PAGES - count);

		if (rand_r(&seed) % 16 == 0) {
			map_at(array + first * page, count * page);
			for (size_t at = first; at < first + count; at++)
				mapped_after[at] = registrations;
			continue;
		}

		size_t before = registrations, skew = rand_r(&seed) % (page / 2);
		struct ibv_mr mr = transfer(array + first * page + skew, count * page - 2 * skew,
					    rand_r(&seed) % 2 ? SEND : RECEIVE);
		for (size_t at = first; at < first + count; at++)
			CHECK(mr.lkey > mapped_after[at]);
		hits += registrations == before;
		CHECK(locked_bytes <= PAGES * page);
	}
	CHECK(hits > 2000);
	close_cache();
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(all_to_all_registers_only_in_its_first_pass),
		TAP_TEST(sliding_window_registers_only_in_its_first_pass),
		TAP_TEST(peers_can_read_only_pages_that_were_sent),
		TAP_TEST(least_recently_used_goes_first),
		TAP_TEST(busy_entries_do_not_stretch_the_limit),
		TAP_TEST(random_transfers_get_no_stale_page_and_keep_the_limits),
	};

	return tap_main(tests, BRAID_COUNT(tests), argc, argv);
}
