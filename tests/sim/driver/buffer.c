#include "tests/sim/driver/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "tests/sim/core/sanitizer.h"

#define POISON 0xde
#define LONGEST_GUARD 32

void sim_buffer_create(struct sim_buffer *buffer, size_t size, unsigned segment_count)
{
	buffer->count = segment_count;
	buffer->block_size = size + (segment_count + 1) * LONGEST_GUARD;
	buffer->block = memset(sim_allocate(buffer->block_size), POISON, buffer->block_size);

	uint8_t *next = buffer->block;
	for (unsigned i = 0; i < segment_count; i++) {
		size_t length = i + 1 < segment_count ? sim_spread(0, size) : size;

		next += LONGEST_GUARD - sim_below(LONGEST_GUARD / 2);
		buffer->segments[i] = (struct iovec){memset(next, SIM_BLANK, length), length};
		next += length;
		size -= length;
	}
}

void sim_buffer_scatter(const struct sim_buffer *buffer, const uint8_t *bytes)
{
	for (unsigned i = 0; i < buffer->count; bytes += buffer->segments[i++].iov_len)
		memcpy(buffer->segments[i].iov_base, bytes, buffer->segments[i].iov_len);
}

void sim_buffer_gather(const struct sim_buffer *buffer, uint8_t *bytes)
{
	for (unsigned i = 0; i < buffer->count; bytes += buffer->segments[i++].iov_len)
		memcpy(bytes, buffer->segments[i].iov_base, buffer->segments[i].iov_len);
}

void sim_buffer_take_back(const struct sim_buffer *buffer)
{
	for (unsigned i = 0; i < buffer->count; i++)
		memset(buffer->segments[i].iov_base, POISON, buffer->segments[i].iov_len);
	SIM_FORBID(buffer->block, buffer->block_size);
}

bool sim_buffer_destroy(struct sim_buffer *buffer)
{
	SIM_PERMIT(buffer->block, buffer->block_size);

	bool is_untouched = sim_is_filled_with(buffer->block, buffer->block_size, POISON);
	free(buffer->block);
	*buffer = (struct sim_buffer){0};
	return is_untouched;
}

bool sim_buffer_reuse(struct sim_buffer *buffer, struct sim_buffer *old)
{
	*buffer = *old;
	*old = (struct sim_buffer){0};
	SIM_PERMIT(buffer->block, buffer->block_size);

	bool is_untouched = sim_is_filled_with(buffer->block, buffer->block_size, POISON);
	for (unsigned i = 0; i < buffer->count; i++)
		memset(buffer->segments[i].iov_base, SIM_BLANK, buffer->segments[i].iov_len);
	return is_untouched;
}

void sim_fill_pattern(uint8_t *bytes, uint64_t number, size_t size)
{
	uint64_t word = sim_mix(number);

	for (; size >= sizeof(word); size -= sizeof(word), word += 0x9e3779b97f4a7c15)
		bytes = mempcpy(bytes, &word, sizeof(word));
	memcpy(bytes, &word, size);
}

uint8_t *sim_message_bytes(uint64_t number, size_t size)
{
	uint8_t *bytes = sim_allocate(size);

	sim_fill_pattern(bytes, number, size);
	return bytes;
}

bool sim_is_filled_with(const uint8_t *bytes, size_t size, uint8_t value)
{
	return !size || (*bytes == value && !memcmp(bytes, bytes + 1, size - 1));
}
