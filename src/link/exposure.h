/* An exposure is memory that a peer may reach directly, as its owner describes it on the wire. */
#ifndef BRAID_LINK_EXPOSURE_H
#define BRAID_LINK_EXPOSURE_H

#include "gpu/sharing.h"

/* The most rails over which one transfer is striped. */
#define BRAID_STRIPE_MAX 8

/* Crosses the wire cut to `rail_count` entries. With none, it is for a peer on the same node. */
struct braid_exposure {
	uint8_t span_count; /* 0: nowhere */
	uint8_t rail_count;
	uint8_t has_offer; /* in place of rails: its one span is on a GPU of this node */
	uint8_t unused[5];
	struct braid_span {
		uint64_t address, length;
	} spans[BRAID_IOV_LIMIT];
	union {
		struct braid_rail_keys {
			uint32_t rail; /* the owner's */
			uint32_t keys[BRAID_IOV_LIMIT];
		} rails[BRAID_STRIPE_MAX];
		struct braid_gpu_offer offer;
	};
};

static inline size_t braid_exposure_size(const struct braid_exposure *exposure)
{
	return offsetof(struct braid_exposure, rails) +
	       (unlikely(exposure->has_offer)
			? sizeof(exposure->offer)
			: exposure->rail_count * sizeof(struct braid_rail_keys));
}

/* False if the bytes are not exactly one exposure. */
bool braid_exposure_decode(struct braid_exposure *exposure, const void *bytes, size_t size,
			   uint64_t *length);
/* Describes a buffer, with no keys. */
void braid_exposure_from_buffer(struct braid_exposure *exposure, const struct braid_buffer *buffer);
/* The spans as a buffer in the owner's address space. */
void braid_exposure_to_buffer(const struct braid_exposure *exposure, struct braid_buffer *buffer);
/* NULL if the owner gave none for this rail. */
const uint32_t *braid_exposure_keys(const struct braid_exposure *exposure, unsigned rail);

#endif
