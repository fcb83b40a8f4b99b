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
	BRAID_SIBLING,	/* not a reply: a prefix with that ticket, and the record if there is one */
	BRAID_EXPOSURE, /* nor this: a prefix, and where to read the rest of its stream instead */
	BRAID_NOTES,	/* only on an aside: a prefix, and whole notes of wire/notes.h */
	BRAID_PORTION,	/* a prefix, and where to read the next bytes of its stream */
	BRAID_NEXT,	/* a reply: those have been read, and the stream may go on */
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
	BRAID_IS_ACCESS = 8,	  /* an access head follows the ticket header */
	BRAID_IS_RESPONSE = 16,	  /* to the access whose ticket is in `tag` */
	BRAID_IS_CM_REPLY = 32,	  /* opens a connection, or refuses it if `tag` is not 0 */
	BRAID_WANTS_RECEIPT = 64, /* on an RTS: take it in and say DONE, matched or not */
	BRAID_HAS_RECEIPTS = 128,
};

struct braid_envelope {
	uint8_t kind, flags;
	uint16_t receipts;
	uint32_t length; /* of an eager message */
	uint64_t tag, data;
};

#define BRAID_WHOLE_MESSAGE_MIN sizeof(struct braid_envelope)

/* The first word of a frame of this size that is a whole eager message, with no receipts. */
static inline uint64_t braid_whole_message_word(uint8_t flags, size_t frame_size)
{
	return (frame_size - sizeof(struct braid_envelope)) << 32 | (uint64_t)flags << 8 |
	       BRAID_EAGER;
}

static inline uint8_t braid_message_flags_of(const char *frame)
{
	return frame[offsetof(struct braid_envelope, flags)];
}

/* Whether a brief header can stand in for its first word. */
static inline bool braid_is_whole_message(const char *frame, size_t size)
{
	uint64_t word;

	if (size < BRAID_WHOLE_MESSAGE_MIN)
		return false;
	memcpy(&word, frame, sizeof(word));
	return word == braid_whole_message_word(braid_message_flags_of(frame), size);
}

/* Puts that word back in place of a brief header. */
static inline void braid_restore_message(char *frame, size_t size)
{
	uint64_t word = braid_whole_message_word(braid_message_flags_of(frame), size);

	memcpy(frame, &word, sizeof(word));
}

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
	uint64_t length; /* on BRAID_CTS: where the stream ends; on BRAID_DONE: see
			  * BRAID_LONG_EAGER_MAX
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
_Static_assert(offsetof(struct braid_envelope, flags) ==
		       offsetof(struct braid_brief_header, message_flags),
	       "the flags keep their place");
_Static_assert(sizeof(struct braid_reply) == 24, "wire layout");
_Static_assert(sizeof(struct braid_exposure) == 232, "wire layout");
_Static_assert(sizeof(struct braid_access_head) == 104, "wire layout");
_Static_assert(offsetof(struct braid_key, exposure) == 24, "wire layout");
_Static_assert(BRAID_RTS_MAX <= BRAID_FRAME_MIN, "an RTS is never cut");

#endif
