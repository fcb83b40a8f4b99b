#include "mpi-tests/support/buffer.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD_SIZE sizeof(uint64_t)

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		errx(1, "no memory for %zu items of %zu bytes", count, size);
	return memory;
}

static uint64_t scramble(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15;
	return value ^ (value >> 29);
}

uint64_t pattern_seed(int sender, unsigned round, unsigned number)
{
	return scramble(scramble(scramble(sender + 1) + round) + number);
}

static uint64_t pattern_word(uint64_t seed, size_t offset)
{
	return scramble(seed + offset / WORD_SIZE);
}

static uint8_t pattern_byte(uint64_t seed, size_t offset)
{
	uint64_t word = pattern_word(seed, offset);

	return ((uint8_t *)&word)[offset % WORD_SIZE];
}

void pattern_fill(uint8_t *data, size_t size, uint64_t seed)
{
	size_t offset = 0;

	for (; offset + WORD_SIZE <= size; offset += WORD_SIZE) {
		uint64_t word = pattern_word(seed, offset);
		memcpy(data + offset, &word, WORD_SIZE);
	}
	for (; offset < size; offset++)
		data[offset] = pattern_byte(seed, offset);
}

struct buffer buffer_blank(size_t size)
{
	static _Thread_local size_t shift;
	struct buffer buffer = {.size = size};

	shift = (shift + 5) % 16;
	buffer.allocation = allocate(shift + size + 2 * GUARD_SIZE, 1);
	buffer.data = (uint8_t *)buffer.allocation + shift + GUARD_SIZE;
	memset(buffer.data - GUARD_SIZE, BLANK_BYTE, size + 2 * GUARD_SIZE);
	return buffer;
}

struct buffer buffer_filled(size_t size, uint64_t seed)
{
	struct buffer buffer = buffer_blank(size);

	pattern_fill(buffer.data, size, seed);
	return buffer;
}

/* Word by word, because the lab's processors are emulated. */
static size_t matching_words_size(const uint8_t *data, size_t size, uint64_t seed)
{
	size_t offset = 0;

	for (; offset + WORD_SIZE <= size; offset += WORD_SIZE) {
		uint64_t word = pattern_word(seed, offset);
		if (memcmp(data + offset, &word, WORD_SIZE) != 0)
			break;
	}
	return offset;
}

static const char *range_fault(const struct buffer *buffer, ptrdiff_t from, ptrdiff_t to,
			       size_t filled, uint64_t seed)
{
	static _Thread_local char text[128];

	for (ptrdiff_t offset = from; offset < to; offset++) {
		uint8_t expected = BLANK_BYTE;
		if (offset >= 0 && (size_t)offset < filled)
			expected = pattern_byte(seed, offset);
		if (buffer->data[offset] == expected)
			continue;
		snprintf(text, sizeof(text), "byte %td of %zu (room for %zu) is 0x%02x, not 0x%02x",
			 offset, filled, buffer->size, buffer->data[offset], expected);
		return text;
	}
	return NULL;
}

const char *buffer_fault(const struct buffer *buffer, size_t filled, uint64_t seed)
{
	const char *fault = range_fault(buffer, -(ptrdiff_t)GUARD_SIZE, 0, filled, seed);

	if (fault)
		return fault;
	return range_fault(buffer, matching_words_size(buffer->data, filled, seed),
			   buffer->size + GUARD_SIZE, filled, seed);
}

void buffer_free(struct buffer *buffer)
{
	explicit_bzero(buffer->data, buffer->size);
	free(buffer->allocation);
}
