#include "tests/sim/model/heap.h"

#include <malloc.h>

#include "tests/sim/model/refusals.h"

/* With the word that malloc keeps before each block. */
static long footprint(void *memory)
{
	return memory ? (long)(malloc_usable_size(memory) + sizeof(size_t)) : 0;
}

static void *count(void *memory)
{
	struct sim_process *self = sim_self();

	SIM_REQUIRE(memory, "out of memory");
	self->heap_bytes += footprint(memory);
	self->allocation_count++;
	if (self->heap_bytes > self->heap_peak)
		self->heap_peak = self->heap_bytes;
	return memory;
}

static void *resize(void *old, size_t size, int is_zeroed)
{
	sim_self()->heap_bytes -= footprint(old);
	return count(is_zeroed ? calloc(1, size) : realloc(old, size));
}

void *sim_heap_align(size_t alignment, size_t size)
{
	return SIM_REFUSES() ? NULL : count(aligned_alloc(alignment, size));
}

void *sim_heap_resize(void *old, size_t size, int is_zeroed)
{
	return SIM_REFUSES() ? NULL : resize(old, size, is_zeroed);
}

char *sim_heap_copy(const char *text)
{
	size_t size = strlen(text) + 1;

	return SIM_REFUSES() ? NULL : memcpy(resize(NULL, size, false), text, size);
}

void sim_heap_free(void *memory)
{
	sim_self()->heap_bytes -= footprint(memory);
	free(memory);
}

void *sim_heap_count_copy(void *to, const void *from, size_t size)
{
	sim_self()->counters[SIM_COPIED_BYTES] += size;
	return memcpy(to, from, size);
}
