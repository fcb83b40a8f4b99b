#include "link/exposure.h"

static bool has_valid_offer(const struct braid_exposure *exposure)
{
	return exposure->span_count == 1 && !exposure->rail_count &&
	       braid_range_is_within(exposure->spans[0].address, exposure->spans[0].length,
				     exposure->offer.start, exposure->offer.size);
}

bool braid_exposure_decode(struct braid_exposure *exposure, const void *bytes, size_t size,
			   uint64_t *length)
{
	if (size < offsetof(struct braid_exposure, rails) || size > sizeof(*exposure))
		return false;
	memcpy(exposure, bytes, size);
	if (!exposure->span_count || exposure->span_count > BRAID_IOV_LIMIT ||
	    size != braid_exposure_size(exposure) ||
	    (exposure->has_offer && !has_valid_offer(exposure)))
		return false;
	*length = 0;
	for (unsigned i = 0; i < exposure->span_count; i++)
		if (__builtin_add_overflow(*length, exposure->spans[i].length, length))
			return false;
	return true;
}

void braid_exposure_from_buffer(struct braid_exposure *exposure, const struct braid_buffer *buffer)
{
	struct iovec runs[BRAID_IOV_LIMIT];

	memset(exposure, 0, offsetof(struct braid_exposure, rails));
	exposure->span_count = braid_buffer_runs(buffer, 0, buffer->length, runs);
	for (unsigned i = 0; i < exposure->span_count; i++)
		exposure->spans[i] =
			(struct braid_span){(uintptr_t)runs[i].iov_base, runs[i].iov_len};
}

void braid_exposure_to_buffer(const struct braid_exposure *exposure, struct braid_buffer *buffer)
{
	struct iovec segments[BRAID_IOV_LIMIT];

	for (unsigned i = 0; i < exposure->span_count; i++)
		segments[i] = (struct iovec){(void *)(uintptr_t)exposure->spans[i].address,
					     exposure->spans[i].length};
	braid_buffer_init(buffer, segments, exposure->span_count);
}

const uint32_t *braid_exposure_keys(const struct braid_exposure *exposure, unsigned rail)
{
	for (unsigned i = 0; i < exposure->rail_count; i++)
		if (exposure->rails[i].rail == rail)
			return exposure->rails[i].keys;
	return NULL;
}
