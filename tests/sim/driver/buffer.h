/* An application's buffer: uneven, unaligned segments with guard bytes around each. */
#ifndef BRAID_SIM_BUFFER_H
#define BRAID_SIM_BUFFER_H

#include <sys/uio.h>

#include "tests/sim/core/engine.h"

#define SIM_MOST_SEGMENTS 4
/* What a new buffer holds. */
#define SIM_BLANK 0xb1

struct sim_buffer {
	unsigned count;
	struct iovec segments[SIM_MOST_SEGMENTS];
	/* What braid is told. Where that is a GPU's address, `segments` has the memory behind it.
	 */
	struct iovec given[SIM_MOST_SEGMENTS];
	uint8_t *block, *block_on_gpu;
	size_t block_size;
};

/* Starts the stand-in for CUDA. From now on, so many of the segments are on its device. */
void sim_use_gpu(unsigned per_mille);
bool sim_uses_gpu(void);

void sim_buffer_create(struct sim_buffer *buffer, size_t size, unsigned segment_count);
void sim_buffer_scatter(const struct sim_buffer *buffer, const uint8_t *bytes);
void sim_buffer_gather(const struct sim_buffer *buffer, uint8_t *bytes);
/* Overwrites the contents, as an application may once it has the buffer back. */
void sim_buffer_take_back(const struct sim_buffer *buffer);
/* Frees a buffer that was taken back. False if it has changed since, or a guard ever did. */
bool sim_buffer_destroy(struct sim_buffer *buffer);
/* The same check, but the memory goes to another buffer. */
bool sim_buffer_reuse(struct sim_buffer *buffer, struct sim_buffer *old);

/* The first bytes of the message with this number. The caller frees them. */
uint8_t *sim_message_bytes(uint64_t number, size_t size);
void sim_fill_pattern(uint8_t *bytes, uint64_t number, size_t size);
bool sim_is_filled_with(const uint8_t *bytes, size_t size, uint8_t value);

#endif
