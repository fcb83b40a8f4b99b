#include "tests/sim/driver/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/cuda/stand_in/control.h"
#include "tests/sim/core/sanitizer.h"

#define POISON 0xde
#define LONGEST_GUARD 32

static CUcontext context;
static unsigned gpu_per_mille;

void sim_use_gpu(unsigned per_mille)
{
	struct rlimit files;

	/* Each buffer takes a descriptor, until the audit. */
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	SIM_REQUIRE(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0), "CUDA does not start");
	gpu_per_mille = per_mille;
}

bool sim_uses_gpu(void)
{
	return context;
}

/* All ranks share one thread, so the context is current only while it is needed. */
static uint8_t *move_to_gpu(struct sim_buffer *buffer)
{
	SIM_REQUIRE(!cuCtxPushCurrent(context) &&
			    !cuMemAlloc((void **)&buffer->block_on_gpu, buffer->block_size) &&
			    !cuCtxPopCurrent(NULL),
		    "the GPU is out of memory");
	return (uint8_t *)stand_in_look_behind(buffer->block_on_gpu).bytes;
}

void sim_buffer_create(struct sim_buffer *buffer, size_t size, unsigned segment_count)
{
	buffer->count = segment_count;
	buffer->block_size = size + (segment_count + 1) * LONGEST_GUARD;
	buffer->block_on_gpu = NULL;

	unsigned on_gpu = 0;
	for (unsigned i = 0; gpu_per_mille && i < segment_count; i++)
		on_gpu |= (sim_below(1000) < gpu_per_mille) << i;
	buffer->block = on_gpu ? move_to_gpu(buffer) : sim_allocate(buffer->block_size);
	memset(buffer->block, POISON, buffer->block_size);

	uint8_t *next = buffer->block;
	for (unsigned i = 0; i < segment_count; i++) {
		size_t length = i + 1 < segment_count ? sim_spread(0, size) : size;

		next += LONGEST_GUARD - sim_below(LONGEST_GUARD / 2);
		buffer->segments[i] = (struct iovec){memset(next, SIM_BLANK, length), length};
		buffer->given[i] = (struct iovec){
			on_gpu >> i & 1 ? buffer->block_on_gpu + (next - buffer->block) : next,
			length};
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
	if (buffer->block_on_gpu)
		cuMemFree(buffer->block_on_gpu);
	else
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
