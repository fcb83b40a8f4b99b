/* An application's data, however it is laid out, addressed as one run of bytes. */
#ifndef BRAID_BASE_BUFFER_H
#define BRAID_BASE_BUFFER_H

#include <string.h>
#include <sys/uio.h>

#include "base/common.h"

#define BRAID_IOV_LIMIT 4

enum braid_memory {
	BRAID_HOST_MEMORY,
	BRAID_GPU_MEMORY,    /* some segment is on a GPU, where the processor cannot touch it */
	BRAID_STAGED_MEMORY, /* the same behind a packer; see gpu/staging.h */
};

/*
 * Reaches data that has no plain layout. It is called for each byte once and in order, under the
 * worker's lock and on any thread. Such data is always copied through frames.
 */
struct braid_packer {
	/* False if the data cannot be read. */
	bool (*pack)(void *object, size_t offset, void *to, size_t size);
	void (*unpack)(void *object, size_t offset, const void *from, size_t size);
};

/* The layout is up to BRAID_IOV_LIMIT segments, or else packed: a length with no segment. */
struct braid_buffer {
	size_t length;
	uint8_t count;
	uint8_t memory; /* enum braid_memory */
	union {
		const void *descriptor;	 /* a hint, which may be anything: the MR that it lies in */
		struct braid_gpus *gpus; /* for BRAID_GPU_MEMORY */
	};
	union {
		struct iovec segments[BRAID_IOV_LIMIT];
		struct {
			const struct braid_packer *packer;
			void *object;
		};
	};
};

static inline bool braid_buffer_is_packed(const struct braid_buffer *buffer)
{
	return !buffer->count && buffer->length;
}

BRAID_INLINE bool braid_copy_is_inline(size_t size)
{
	return size >= 8 && size <= 16;
}

/* memcpy, without the call for the sizes where the call is most of the cost. */
BRAID_INLINE void braid_copy(void *to, const void *from, size_t size)
{
	if (braid_copy_is_inline(size)) {
		memcpy(to, from, 8);
		memcpy((char *)to + size - 8, (const char *)from + size - 8, 8);
	} else if (size) {
		memcpy(to, from, size);
	}
}

static inline void braid_buffer_init(struct braid_buffer *buffer, const struct iovec *segments,
				     size_t count)
{
	buffer->length = 0;
	buffer->count = count;
	buffer->memory = BRAID_HOST_MEMORY;
	buffer->descriptor = NULL;
	for (size_t i = 0; i < count; i++) {
		buffer->segments[i].iov_base = segments[i].iov_base;
		buffer->segments[i].iov_len = segments[i].iov_len;
		/* No size limit admits a sum that has saturated. */
		if (__builtin_add_overflow(buffer->length, segments[i].iov_len, &buffer->length))
			buffer->length = SIZE_MAX;
	}
}

/* The contiguous bytes at `offset`, at most `limit`. Empty past the end, or if it is packed. */
static inline struct iovec braid_buffer_run(const struct braid_buffer *buffer, size_t offset,
					    size_t limit)
{
	for (unsigned i = 0; i < buffer->count; i++) {
		const struct iovec *segment = &buffer->segments[i];

		if (offset < segment->iov_len)
			return (struct iovec){(char *)segment->iov_base + offset,
					      braid_min(segment->iov_len - offset, limit)};
		offset -= segment->iov_len;
	}
	return (struct iovec){0};
}

/* Lists the runs that cover a range, and returns their number. */
unsigned braid_buffer_runs(const struct braid_buffer *buffer, size_t offset, size_t size,
			   struct iovec runs[BRAID_IOV_LIMIT]);
/* False if its packer fails. */
bool braid_buffer_read(const struct braid_buffer *buffer, size_t offset, void *to, size_t size);
/* Drops what does not fit. */
void braid_buffer_write(const struct braid_buffer *buffer, size_t offset, const void *from,
			size_t size);

#endif
