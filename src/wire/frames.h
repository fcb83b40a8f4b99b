/* The frames that carry messages and accesses, on every link. docs/wire.md explains them. */
#ifndef BRAID_WIRE_FRAMES_H
#define BRAID_WIRE_FRAMES_H

#include "base/request.h"
#include "wire/packet.h"

/* A longer message waits at the sender until it is matched. */
#define BRAID_EAGER_MAX (32 * BRAID_KIB)
/*
 * Up to here a message may still go eager, if shared memory has room for all of it now. The
 * receiver sets `length` in the BRAID_DONE of such a message if it would rather have an RTS next.
 */
#define BRAID_LONG_EAGER_MAX (128 * BRAID_KIB)

enum braid_frame_kind {
	BRAID_EAGER, /* envelope, a ticket header if it awaits an answer, payload */
	BRAID_RTS,   /* envelope, ticket header, and an exposure if the receiver may read */
	BRAID_MORE,  /* prefix, and more of the last eager payload */
	BRAID_DATA,  /* prefix, and more of a payload that had a CTS */
	BRAID_VOID,  /* the same, but the sender could not read these bytes */
	BRAID_KEY,   /* a braid_key: this MR may be reached by RDMA */
	/* These are a braid_reply. */
	BRAID_CTS,
	BRAID_DONE,
	BRAID_REFUSED,	    /* the receiver is closing */
	BRAID_FLOW_CONTROL, /* `length` has the limits, and `ticket` counts the senders under them
			     */
	BRAID_REVOKE,	    /* forget the BRAID_KEY of the key in `ticket` */
	BRAID_RECEIPTS,	    /* as many as `length` */
	BRAID_CLOSING, /* the sender waits in its close, and would see whether frames are taken */
	BRAID_ASK_SIBLING, /* for the record of the one whose number is in `length` */
	BRAID_SIBLING, /* not a reply: a prefix with that ticket, and the record if there is one */
};

enum braid_flow_limit {
	BRAID_SLOWED = 1,    /* messages are limited in rate */
	BRAID_PAUSED = 2,    /* messages go as RTS, except injects, which have completed */
	BRAID_THROTTLED = 4, /* the bytes of injects are limited in rate */
	BRAID_OVERRUN = 8,   /* accesses with CQ data are limited in rate */
	BRAID_FLOW_LIMITS = 15,
};

enum braid_envelope_flags {
	BRAID_IS_TAGGED = BRAID_TAGGED,
	BRAID_HAS_DATA = BRAID_WITH_DATA,
	BRAID_HAS_TICKET = 4,
	BRAID_IS_ACCESS = 8,	/* an access head follows the ticket header */
	BRAID_IS_RESPONSE = 16, /* to the access whose ticket is in `tag` */
	BRAID_IS_CM_REPLY = 32, /* opens a connection, or refuses it if `tag` is not 0 */
	BRAID_WANTS_RECEIPT = 64,
	BRAID_HAS_RECEIPTS = 128,
};

struct braid_envelope {
	uint8_t kind, flags;
	uint16_t receipts;
	uint32_t length; /* of an eager message */
	uint64_t tag, data;
};

struct braid_ticket_header {
	uint64_t ticket; /* names the send in replies; never 0 */
	uint64_t length;
};

/* The payload of an atomic is its operands, and then any values to compare. */
static inline size_t braid_access_head_size(const struct braid_access_head *head)
{
	return offsetof(struct braid_access_head, ranges) +
	       head->range_count * sizeof(*head->ranges);
}

/* Crosses the wire with its exposure cut to size. */
struct braid_key {
	uint8_t kind, may_read, may_write, unused[5];
	uint64_t key;
	uint64_t base; /* the address by which accesses name the first byte */
	struct braid_exposure exposure;
};

struct braid_prefix {
	uint64_t kind : 8;
	uint64_t ticket : 56; /* of the RTS */
};

struct braid_reply {
	uint8_t kind, unused[3];
	uint32_t error; /* on BRAID_DONE: why a transfer failed, or 0 */
	uint64_t ticket;
	uint64_t length; /* on BRAID_CTS: the bytes to send; on BRAID_DONE: see BRAID_LONG_EAGER_MAX
			  */
};

static inline size_t braid_datagram_size_max(size_t frame_max)
{
	return frame_max ? braid_min(frame_max - sizeof(struct braid_envelope), BRAID_INJECT_MAX)
			 : 0;
}

#define BRAID_RTS_MAX \
	(sizeof(struct braid_envelope) + sizeof(struct braid_ticket_header) + \
	 sizeof(struct braid_access_head) + sizeof(struct braid_exposure))

_Static_assert(sizeof(struct braid_envelope) == 24, "wire layout");
_Static_assert(sizeof(struct braid_reply) == 24, "wire layout");
_Static_assert(sizeof(struct braid_exposure) == 232, "wire layout");
_Static_assert(sizeof(struct braid_access_head) == 104, "wire layout");
_Static_assert(offsetof(struct braid_key, exposure) == 24, "wire layout");
_Static_assert(BRAID_RTS_MAX <= BRAID_FRAME_MIN, "an RTS is never cut");

#endif
