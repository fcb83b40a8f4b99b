/* An application's buffer, in up to BRAID_IOV_LIMIT segments, addressed as one run of bytes. */
#ifndef BRAID_BASE_BUFFER_H
#define BRAID_BASE_BUFFER_H

#include <string.h>
#include <sys/uio.h>

#include "base/common.h"

#define BRAID_IOV_LIMIT 4

struct braid_buffer {
	size_t length;
	unsigned count;
	const void *descriptor; /* a hint, which may be anything: the MR that it lies in */
	struct iovec segments[BRAID_IOV_LIMIT];
};

/* memcpy, without the call for the sizes where the call is most of the cost. */
BRAID_INLINE void braid_copy(void *to, const void *from, size_t size)
{
	if (size >= 8 && size <= 16) {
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
	buffer->descriptor = NULL;
	for (size_t i = 0; i < count; i++) {
		buffer->segments[i].iov_base = segments[i].iov_base;
		buffer->segments[i].iov_len = segments[i].iov_len;
		/* No size limit admits a sum that has saturated. */
		if (__builtin_add_overflow(buffer->length, segments[i].iov_len, &buffer->length))
			buffer->length = SIZE_MAX;
	}
}

/* The contiguous bytes that start at `offset`, at most `limit`. Empty past the end. */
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
void braid_buffer_read(const struct braid_buffer *buffer, size_t offset, void *to, size_t size);
/* Drops what does not fit. */
void braid_buffer_write(const struct braid_buffer *buffer, size_t offset, const void *from,
			size_t size);

#endif
