/* The event heap, the random generator, the trace and the one way to fail. */
#include "tests/sim/core/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool sim_tracing;

static struct sim_event **heap; /* from index 1 */
static size_t heap_count, heap_capacity;
static uint64_t now_ns, next_serial, random_state, trace_hash;
static int traced_rank = -1;
static const char *expected_failure;

uint64_t sim_now(void)
{
	return now_ns;
}

static bool precedes(const struct sim_event *a, const struct sim_event *b)
{
	return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->serial < b->serial;
}

static void place(struct sim_event *event, size_t position)
{
	heap[position] = event;
	event->position = position;
}

/* Fills the hole at `position` with the event, sifting whichever way is needed. */
static void settle(struct sim_event *event, size_t position)
{
	for (; position > 1 && precedes(event, heap[position / 2]); position /= 2)
		place(heap[position / 2], position);
	for (size_t child; (child = 2 * position) <= heap_count; position = child) {
		if (child < heap_count && precedes(heap[child + 1], heap[child]))
			child++;
		if (!precedes(heap[child], event))
			break;
		place(heap[child], position);
	}
	place(event, position);
}

void sim_cancel(struct sim_event *event)
{
	if (!event->position)
		return;

	struct sim_event *last = heap[heap_count];
	heap[heap_count--] = NULL;
	if (last != event)
		settle(last, event->position);
	event->position = 0;
}

void sim_schedule(struct sim_event *event, uint64_t due_ns)
{
	sim_cancel(event);
	if (heap_count + 1 >= heap_capacity) {
		heap_capacity = 2 * heap_capacity + 64;
		heap = reallocarray(heap, heap_capacity, sizeof(struct sim_event *));
		SIM_REQUIRE(heap, "out of memory");
	}
	event->due_ns = due_ns > now_ns ? due_ns : now_ns;
	event->serial = next_serial++;
	settle(event, ++heap_count);
}

bool sim_step(void)
{
	if (!heap_count)
		return false;

	struct sim_event *event = heap[1];
	sim_cancel(event);
	now_ns = event->due_ns;
	event->fire(event);
	return true;
}

bool sim_skip_to(uint64_t time_ns)
{
	if (heap_count && heap[1]->due_ns <= time_ns)
		return false;
	now_ns = time_ns;
	return true;
}

/* The finaliser of SplitMix64. */
uint64_t sim_mix(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

void sim_seed(uint64_t seed)
{
	random_state = sim_mix(seed);
}

uint64_t sim_random(void)
{
	return sim_mix(random_state += 0x9e3779b97f4a7c15);
}

uint64_t sim_below(uint64_t limit)
{
	return limit ? sim_random() % limit : 0;
}

uint64_t sim_spread(uint64_t low, uint64_t high)
{
	uint64_t span = high - low + 1;
	int halvings = sim_below(__builtin_clzll(low | 1) - __builtin_clzll(high | 1) + 1);

	return low + sim_below(span >> halvings);
}

bool sim_chance(unsigned per_mille)
{
	return per_mille && sim_below(1000) < per_mille;
}

bool sim_one_in(unsigned count)
{
	return sim_below(count) == 0;
}

void sim_scribble(void *memory, size_t size)
{
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t noise = sim_random();

		memcpy((char *)memory + done, &noise, size - done < 8 ? size - done : 8);
	}
}

static void print_prefix(void)
{
	printf("# %4" PRIu64 ".%09" PRIu64 " ", now_ns / (uint64_t)BRAID_SECOND,
	       now_ns % (uint64_t)BRAID_SECOND);
	if (traced_rank >= 0)
		printf("rank %d: ", traced_rank);
}

void sim_trace(const char *format, const long numbers[4])
{
	trace_hash = sim_mix(trace_hash ^ now_ns) + strlen(format) + traced_rank;
	for (int i = 0; i < 4; i++)
		trace_hash = sim_mix(trace_hash) + numbers[i];
	if (!sim_tracing)
		return;
	print_prefix();
	printf(format, numbers[0], numbers[1], numbers[2], numbers[3]);
	printf("\n");
}

void sim_remark(const char *format, ...)
{
	va_list arguments;

	if (!sim_tracing)
		return;
	print_prefix();
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
}

uint64_t sim_trace_hash(void)
{
	return trace_hash;
}

void sim_trace_as(int rank)
{
	traced_rank = rank;
}

void sim_expect_failure(const char *phrase)
{
	expected_failure = phrase;
}

void sim_fail(const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (expected_failure && strstr(text, expected_failure))
		_exit(0);
	print_prefix();
	printf("FAILED: %s\n", text);
	fflush(stdout);
	_exit(1);
}
