/* Comes before each of the provider's files, so that its allocations are counted and can fail,
 * and its copies are counted. */
#ifndef BRAID_SIM_HEAP_H
#define BRAID_SIM_HEAP_H

#include <stdlib.h>
#include <string.h>

void *sim_heap_resize(void *old, size_t size, int is_zeroed);
char *sim_heap_copy(const char *text);
void *sim_heap_align(size_t alignment, size_t size);
void sim_heap_free(void *memory);
void *sim_heap_count_copy(void *to, const void *from, size_t size);

#ifdef SIM_IN_PROVIDER
#define malloc(size) sim_heap_resize(NULL, size, 0)
#define calloc(count, size) sim_heap_resize(NULL, (count) * (size), 1)
#define realloc(old, size) sim_heap_resize(old, size, 0)
#define strdup(text) sim_heap_copy(text)
#define aligned_alloc(alignment, size) sim_heap_align(alignment, size)
#define free(memory) sim_heap_free(memory)
/* Those of a fixed size are of headers. */
#define memcpy(to, from, size) \
	(__builtin_constant_p(size) ? memcpy(to, from, size) : sim_heap_count_copy(to, from, size))
#endif

#endif
