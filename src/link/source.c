#include "link/source.h"

bool braid_source_decode(struct braid_source *source, const void *bytes, size_t size,
			 uint64_t *length)
{
	if (size < offsetof(struct braid_source, rails) || size > sizeof(*source))
		return false;
	memcpy(source, bytes, size);
	if (!source->span_count || source->span_count > BRAID_IOV_LIMIT ||
	    size != braid_source_size(source))
		return false;
	*length = 0;
	for (unsigned i = 0; i < source->span_count; i++)
		if (__builtin_add_overflow(*length, source->spans[i].length, length))
			return false;
	return true;
}

void braid_source_from_buffer(struct braid_source *source, const struct braid_buffer *buffer)
{
	struct iovec runs[BRAID_IOV_LIMIT];

	memset(source, 0, offsetof(struct braid_source, rails));
	source->span_count = braid_buffer_runs(buffer, 0, buffer->length, runs);
	for (unsigned i = 0; i < source->span_count; i++)
		source->spans[i] =
			(struct braid_span){(uintptr_t)runs[i].iov_base, runs[i].iov_len};
}

void braid_source_to_buffer(const struct braid_source *source, struct braid_buffer *buffer)
{
	struct iovec segments[BRAID_IOV_LIMIT];

	for (unsigned i = 0; i < source->span_count; i++)
		segments[i] = (struct iovec){(void *)(uintptr_t)source->spans[i].address,
					     source->spans[i].length};
	braid_buffer_init(buffer, segments, source->span_count);
}

const uint32_t *braid_source_keys(const struct braid_source *source, unsigned rail)
{
	for (unsigned i = 0; i < source->rail_count; i++)
		if (source->rails[i].rail == rail)
			return source->rails[i].keys;
	return NULL;
}
