/*
 * Moves a buffer that is on a GPU to and from frames, through pinned memory of the host. While a
 * request is *staged*, its buffer is a packed one, so no other code can touch the GPU's addresses.
 */
#ifndef BRAID_GPU_STAGING_H
#define BRAID_GPU_STAGING_H

#include "base/request.h"
#include "gpu/gpus.h"

#define BRAID_GPU_FAILURE "the GPU's driver could not copy the buffer"

/*
 * Stages a request whose buffer is BRAID_GPU_MEMORY, until its hook runs. That finds the request as
 * it was, with all copies over, and with EIO if one has failed. Gives -ENOMEM, or -EIO.
 */
int braid_stage(struct braid_request *request);

BRAID_INLINE int braid_stage_if_needed(struct braid_request *request)
{
	return likely(request->buffer.memory == BRAID_HOST_MEMORY) ? 0 : braid_stage(request);
}

/* Undoes that for a request that is refused. Accepts one that is not staged. */
void braid_unstage(struct braid_request *request);

const struct braid_buffer *braid_staged_range(const struct braid_buffer *staged);

/* The segments that a transfer may reach without frames. NULL if there are none. */
static inline const struct braid_buffer *braid_buffer_direct(const struct braid_buffer *buffer)
{
	if (likely(!braid_buffer_is_packed(buffer)))
		return buffer;
	return buffer->memory == BRAID_STAGED_MEMORY ? braid_staged_range(buffer) : NULL;
}

/* For such a direct buffer on a GPU, which has one segment. */
const struct braid_allocation *braid_direct_allocation(const struct braid_buffer *direct);

/*
 * The next three let a NIC use a staged buffer's bounce buffers. The ranges are the host's, start
 * at `offset`, reach at most `end`, and last until another offset is used. They are empty if no
 * bounce buffer is left, or a copy has failed.
 */
struct iovec braid_stage_lend(const struct braid_buffer *staged, size_t offset, size_t end);
/* Room for those bytes. Once it holds them, it is given back. */
struct iovec braid_stage_borrow(const struct braid_buffer *staged, size_t offset, size_t end);
void braid_stage_give_back(const struct braid_buffer *staged, size_t size);

/* Both copy all of a buffer that is BRAID_GPU_MEMORY, and wait. False if the driver fails. */
bool braid_gpu_read(const struct braid_buffer *buffer, void *to);
bool braid_gpu_write(const struct braid_buffer *buffer, const void *from);

/* The same for a buffer of any kind that is not staged. */
static inline bool braid_read_anywhere(const struct braid_buffer *buffer, void *to)
{
	return likely(buffer->memory == BRAID_HOST_MEMORY)
		       ? braid_buffer_read(buffer, 0, to, buffer->length)
		       : braid_gpu_read(buffer, to);
}

#endif
