/* Atomics on runs of elements, which go a word at a time, beside those on single elements. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/request.h"
#include "tests/support/tap.h"

#define ROOM 704
#define ROUNDS 20000

struct memory {
	_Alignas(16) char target[ROOM], operands[ROOM], compared[ROOM];
};

/* Few values, so that comparisons go both ways. None makes a NaN, whose bits could differ. */
static void fill(char *bytes, unsigned *seed)
{
	for (size_t i = 0; i < ROOM; i++)
		bytes[i] = rand_r(seed) % 8 ? 0x3e : (char)(rand_r(seed) % 2 * 0xb1);
}

static void compare_run(unsigned op, unsigned datatype, size_t offset, size_t count)
{
	size_t size = braid_atomic_element_size(op, datatype);
	unsigned seed = op + 32 * (datatype + 32 * (offset + 32 * count));
	struct memory run, singles;

	fill(run.target, &seed);
	fill(run.operands, &seed);
	fill(run.compared, &seed);
	singles = run;
	braid_atomic_apply(op, datatype, run.target + offset, run.operands, run.compared,
			   count * size);
	for (size_t at = 0; at < count * size; at += size)
		braid_atomic_apply(op, datatype, singles.target + offset + at,
				   singles.operands + at, singles.compared + at, size);
	CHECK(!memcmp(run.target, singles.target, ROOM));
	CHECK(!memcmp(run.operands, singles.operands, ROOM));
}

static void a_run_gives_what_its_elements_give(void)
{
	for (unsigned datatype = 0; datatype <= BRAID_LONG_DOUBLE_COMPLEX; datatype++)
		for (unsigned op = 0; op <= BRAID_MSWAP; op++) {
			size_t size = braid_atomic_element_size(op, datatype);

			for (size_t offset = 0; size && size <= 8 && offset <= 8; offset++)
				for (size_t count = 1; offset + count * size < ROOM;
				     count += 1 + count / 2)
					compare_run(op, datatype, offset, count);
		}
}

static _Alignas(8) uint16_t counters[37];

static void *add_by_runs(void *fetched_sum)
{
	for (unsigned round = 0; round < ROUNDS; round++) {
		uint16_t ones[BRAID_COUNT(counters)];

		for (size_t i = 0; i < BRAID_COUNT(ones); i++)
			ones[i] = 1;
		braid_atomic_apply(BRAID_SUM, BRAID_UINT16, (char *)counters, (char *)ones, NULL,
				   sizeof(ones));
		for (size_t i = 0; i < BRAID_COUNT(ones); i++)
			*(uint64_t *)fetched_sum += ones[i];
	}
	return NULL;
}

/* Each counter hands out every value from 0 once, so the sum of all that is fetched is known. */
static void runs_and_the_processors_own_atomics_lose_no_update(void)
{
	uint64_t sums[3] = {0}, last = 3 * ROUNDS;
	pthread_t threads[2];

	for (size_t i = 0; i < 2; i++)
		CHECK(!pthread_create(&threads[i], NULL, add_by_runs, &sums[i]));
	for (unsigned round = 0; round < ROUNDS; round++)
		for (size_t i = 0; i < BRAID_COUNT(counters); i++)
			sums[2] += __atomic_fetch_add(&counters[i], 1, __ATOMIC_RELAXED);
	for (size_t i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < BRAID_COUNT(counters); i++)
		CHECK(counters[i] == last);
	CHECK(sums[0] + sums[1] + sums[2] == BRAID_COUNT(counters) * last * (last - 1) / 2);
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(a_run_gives_what_its_elements_give),
		TAP_TEST(runs_and_the_processors_own_atomics_lose_no_update)};

	return tap_main(tests, BRAID_COUNT(tests), argc, argv);
}
