/* RMA and atomics, with the origin and the window in any kind of memory. */
#include <rdma/fi_atomic.h>

#include "tests/cuda/traffic/placed.h"

#define ADDER_COUNT 3
#define ADDITION_COUNT 100

static const uint64_t one = 1;

static void write_and_read(enum place origin, enum place target, struct message message)
{
	struct placed window = place_operation(receive_prepare(message, message.size), target);
	struct area area = area_over(receiver, window.data, message.size, ALL_RIGHTS);
	struct placed write = place_operation(send_prepare(message), origin);
	struct placed read = place_operation(receive_prepare(message, message.size), origin);

	/* The target does not poll, so its progress thread serves these. */
	POST(fi_write(sender->ep, write.data, message.size, NULL, area.owner, area.base, area.key,
		      write.operation));
	await_on(sender, write.operation);
	download(&window);
	check_bytes(window.operation, message.size);
	POST(fi_read(sender->ep, read.data, message.size, NULL, area.owner, area.base, area.key,
		     read.operation));
	await_on(sender, read.operation);
	access_finish(unplace(write), FI_RMA | FI_WRITE);
	read_finish(unplace(read));
	area_close(&area);
	operation_free(unplace(window));
}

static void rma_passes_between_all_kinds_of_memory(void)
{
	static const enum place places[] = {ON_GPU, ON_HOST, MANAGED};
	size_t count = is_emulated() ? 2 : COUNT_OF(places);
	unsigned number = 0;

	open_gpu_pair();
	for (size_t origin = 0; origin < count; origin++)
		for (size_t target = 0; target < count; target++)
			for (size_t size = 0; size < SIZE_CLASSES; size++)
				write_and_read(
					places[origin], places[target],
					(struct message){size_classes[size], .number = ++number});
	close_and_capture();
}

static uint64_t *new_words(uint64_t first, uint64_t second, uint64_t third)
{
	uint64_t values[] = {first, second, third}, *words;

	MUST(cuMemAlloc((void **)&words, sizeof(values)));
	copy_and_wait(words, values, sizeof(values));
	return words;
}

static uint64_t word_at(const uint64_t *address)
{
	uint64_t value;

	copy_and_wait(&value, address, sizeof(value));
	return value;
}

/* `words` has the operand, the value to compare, and room for the result. */
static void swap_if_equal(const struct area *area, uint64_t *words)
{
	struct operation swap = {0};

	POST(fi_compare_atomic(sender->ep, words, 1, NULL, words + 1, NULL, words + 2, NULL,
			       area->owner, area->base + sizeof(*words), area->key, FI_UINT64,
			       FI_CSWAP, &swap));
	await_outcome(&swap, 0);
}

static void an_atomic_takes_all_its_values_from_a_gpu(void)
{
	open_gpu_pair();

	uint64_t *window = new_words(1, 2, 3), *missing = new_words(7, 1, 0);
	uint64_t *hitting = new_words(8, 2, 0);
	struct area area = area_over(receiver, window, 3 * sizeof(*window), ALL_RIGHTS);
	swap_if_equal(&area, missing);
	CHECK(word_at(missing + 2) == 2 && word_at(window + 1) == 2);
	swap_if_equal(&area, hitting);
	CHECK(word_at(hitting + 2) == 2 && word_at(window + 1) == 8);
	CHECK(word_at(window) == 1 && word_at(window + 2) == 3);
	area_close(&area);
	close_and_capture();
}

/* Each has a domain of its own, whose progress thread serves it while the others serve theirs. */
static void atomics_by_several_threads_lose_no_update(void)
{
	struct operation additions[ADDER_COUNT];
	struct area areas[ADDER_COUNT];

	open_gpu_pair();

	uint64_t *window = new_words(0, 0, 0);
	for (size_t i = 0; i < ADDER_COUNT; i++)
		areas[i] = area_over(node_join(), window, sizeof(*window), ALL_RIGHTS);
	for (unsigned round = 0; round < ADDITION_COUNT; round++) {
		for (size_t i = 0; i < ADDER_COUNT; i++) {
			additions[i] = (struct operation){0};
			POST(fi_atomic(sender->ep, &one, 1, NULL, areas[i].owner, areas[i].base,
				       areas[i].key, FI_UINT64, FI_SUM, &additions[i]));
		}
		for (size_t i = 0; i < ADDER_COUNT; i++)
			await_on(sender, &additions[i]);
	}
	CHECK_EQ(word_at(window), ADDER_COUNT * ADDITION_COUNT);
	for (size_t i = 0; i < ADDER_COUNT; i++)
		area_close(&areas[i]);
	close_and_capture();
}

static void a_window_that_was_freed_gives_an_error(void)
{
	struct message message = {.size = MEDIUM_SIZE};
	struct operation addition = {0};

	open_gpu_pair();

	struct placed window = place_operation(receive_prepare(message, message.size), ON_GPU);
	struct area area = area_over(receiver, window.data, message.size, ALL_RIGHTS);
	operation_free(unplace(window));
	failure_finish(write_start(sender, &area, 0, message, 0), FI_EIO);
	failure_finish(read_start(sender, &area, 0, message, 0), FI_EIO);
	POST(fi_atomic(sender->ep, &one, 1, NULL, area.owner, area.base, area.key, FI_UINT64,
		       FI_SUM, &addition));
	await_outcome(&addition, FI_EIO);
	transfer(sender, message);
	area_close(&area);
	close_and_capture();
}

const struct tap_test access_tests[] = {
	TAP_TEST(rma_passes_between_all_kinds_of_memory),
	TAP_TEST(an_atomic_takes_all_its_values_from_a_gpu),
	TAP_TEST(atomics_by_several_threads_lose_no_update),
	TAP_TEST(a_window_that_was_freed_gives_an_error),
	{0},
};
