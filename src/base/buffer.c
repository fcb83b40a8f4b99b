#include "base/buffer.h"

unsigned braid_buffer_runs(const struct braid_buffer *buffer, size_t offset, size_t size,
			   struct iovec runs[BRAID_IOV_LIMIT])
{
	unsigned count = 0;

	if (likely(buffer->count == 1 && size && offset < buffer->length)) {
		runs[0] = (struct iovec){(char *)buffer->segments->iov_base + offset,
					 braid_min(buffer->length - offset, size)};
		return 1;
	}
	while (size && offset < buffer->length && buffer->count) {
		struct iovec run = braid_buffer_run(buffer, offset, size);

		runs[count++] = run;
		offset += run.iov_len;
		size -= run.iov_len;
	}
	return count;
}

bool braid_buffer_read(const struct braid_buffer *buffer, size_t offset, void *to, size_t size)
{
	struct iovec runs[BRAID_IOV_LIMIT];
	unsigned count = braid_buffer_runs(buffer, offset, size, runs);

	if (unlikely(braid_buffer_is_packed(buffer)) && size)
		return buffer->packer->pack(buffer->object, offset, to, size);
	for (unsigned i = 0; i < count; i++) {
		braid_copy(to, runs[i].iov_base, runs[i].iov_len);
		to = (char *)to + runs[i].iov_len;
	}
	return true;
}

void braid_buffer_write(const struct braid_buffer *buffer, size_t offset, const void *from,
			size_t size)
{
	struct iovec runs[BRAID_IOV_LIMIT];
	unsigned count = braid_buffer_runs(buffer, offset, size, runs);

	if (unlikely(braid_buffer_is_packed(buffer)) && size && offset < buffer->length)
		buffer->packer->unpack(buffer->object, offset, from,
				       braid_min(size, buffer->length - offset));
	for (unsigned i = 0; i < count; i++) {
		braid_copy(runs[i].iov_base, from, runs[i].iov_len);
		from = (const char *)from + runs[i].iov_len;
	}
}
