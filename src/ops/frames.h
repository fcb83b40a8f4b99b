/* The frames that carry messages, on every link. docs/wire.md explains them. */
#ifndef BRAID_OPS_FRAMES_H
#define BRAID_OPS_FRAMES_H

#include "channel/channel.h"

/* Longer messages wait at the sender until they are matched. */
#define BRAID_EAGER_MAX (32 * BRAID_KIB)

enum braid_frame_kind {
	BRAID_EAGER,   /* envelope, terms if it wants a receipt, payload */
	BRAID_REQUEST, /* envelope, terms, and a source if the receiver may read */
	BRAID_MORE,    /* prefix, and more of the last eager payload */
	BRAID_DATA,    /* prefix, and more of the oldest granted payload */
	/* The rest are a braid_reply. */
	BRAID_GRANT,
	BRAID_DONE,
	BRAID_REFUSED, /* the receiver is closing */
	BRAID_PAUSE,   /* send requests, not eager payload */
	BRAID_RESUME,
};

enum braid_envelope_flags {
	BRAID_IS_TAGGED = 1,
	BRAID_HAS_DATA = 2,
	BRAID_HAS_TERMS = 4,
};

struct braid_envelope {
	uint8_t kind, flags;
	uint16_t unused;
	uint32_t length; /* of an eager message */
	uint64_t tag, data;
};

struct braid_terms {
	uint64_t ticket; /* names the send in replies; never 0 */
	uint64_t length;
};

struct braid_prefix {
	uint8_t kind, unused[7];
};

struct braid_reply {
	uint8_t kind, unused[7];
	uint64_t ticket;
	uint64_t length; /* granted */
};

#define BRAID_REQUEST_MAX \
	(sizeof(struct braid_envelope) + sizeof(struct braid_terms) + sizeof(struct braid_source))

_Static_assert(sizeof(struct braid_envelope) == 24, "wire layout");
_Static_assert(sizeof(struct braid_reply) == 24, "wire layout");
_Static_assert(sizeof(struct braid_source) == 104, "wire layout");
_Static_assert(BRAID_REQUEST_MAX <= BRAID_FRAME_MIN, "a request is never cut");

#endif
