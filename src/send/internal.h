/* Between the files of this module. */
#ifndef BRAID_SEND_INTERNAL_H
#define BRAID_SEND_INTERNAL_H

#include "gpu/staging.h"
#include "send/outbox.h"

enum braid_send_state {
	BRAID_SEND_FENCED,   /* until all earlier ones have finished */
	BRAID_SEND_QUEUED,   /* with nothing sent */
	BRAID_SEND_STARTED,  /* still in the queue, with more to send */
	BRAID_SEND_RTS_SENT, /* awaiting a CTS, or word that it was read */
	BRAID_SEND_STREAMING,
	BRAID_SEND_SENT, /* awaiting word that it arrived, or a response */
	BRAID_SEND_AWAY, /* on no list: a transfer or a receive will finish it */
};

/* It lies in its request. */
struct braid_send {
	struct braid_list link;
	struct braid_outbox *outbox;
	enum braid_send_state state;
	uint32_t lent_until; /* once it has streamed: the channel's mark behind its last frame */
	struct braid_envelope envelope;
	uint64_t ticket; /* 0 if no reply will come */
	size_t offset, end;
	uint64_t wait_until_ns; /* for a connection, before it streams */
	bool may_expose;	/* later, since its RTS left before there was a connection */
	bool takes_no_portions;
	uint32_t portion_size; /* of the one that is being pinned or read, or 0 */
	void *copy;	       /* of an injected payload, or of operands */
	struct braid_pinning *pinning;
	const struct braid_access_head *head; /* of an access */
} __attribute__((may_alias));

_Static_assert(sizeof(struct braid_send) <= sizeof((struct braid_request){0}.reserved), "it fits");

/* A message of this size is worth waiting for a connection, and so much of a stream is worth a
 * read. */
#define BRAID_LARGE_SIZE (256 * BRAID_KIB)

struct braid_queued_reply {
	struct braid_list link;
	struct braid_reply reply;
};

static inline struct braid_send *braid_send_of(const struct braid_request *request)
{
	return (struct braid_send *)request->reserved;
}

static inline struct braid_request *braid_send_request(const struct braid_send *send)
{
	return container_of(send, struct braid_request, reserved);
}

static inline struct braid_buffer *braid_send_buffer(const struct braid_send *send)
{
	return &braid_send_request(send)->buffer;
}

static inline bool braid_send_has(const struct braid_send *send, unsigned flags)
{
	return braid_send_request(send)->flags & flags;
}

static inline bool braid_send_is_message(const struct braid_send *send)
{
	return !(send->envelope.flags & (BRAID_IS_ACCESS | BRAID_IS_RESPONSE | BRAID_IS_CM_REPLY));
}

static inline bool braid_send_is_long_eager_size(const struct braid_send *send)
{
	size_t length = braid_send_buffer(send)->length;

	return length > BRAID_EAGER_MAX && length <= BRAID_LONG_EAGER_MAX &&
	       braid_send_is_message(send);
}

static inline struct braid_sender *braid_outbox_sender(const struct braid_outbox *outbox)
{
	return braid_sender_of(braid_channel_hub(&outbox->channel));
}

static inline void braid_outbox_make_pending(struct braid_outbox *outbox)
{
	braid_list_enlist(&braid_outbox_sender(outbox)->pending, &outbox->pending_link);
}

/* send.c */
/* Takes it off its list, and puts it on `list` unless that is NULL. */
void braid_send_move(struct braid_send *send, enum braid_send_state state, struct braid_list *list);
/* Puts it in the queue, or behind a fence. */
void braid_send_line_up(struct braid_send *send);
/* Chooses between eager and rendezvous, and takes a ticket if need be. False if memory is short. */
bool braid_send_choose_protocol(struct braid_send *send);

/* pump.c */
/* Sends a BRAID_EXPOSURE or BRAID_PORTION, and awaits its answer. False if there is no room. */
bool braid_send_exposure(struct braid_send *send, enum braid_frame_kind kind,
			 const struct braid_exposure *exposure);

/* portions.c */
/* For a staged send that streams: whether its next step is the following call. */
bool braid_portions_suit(const struct braid_send *send);
/* False if it must wait. */
bool braid_portion_send(struct braid_send *send);
void braid_portion_take_next(struct braid_send *send);
/* Accepts a send that has none. */
void braid_portion_end(struct braid_send *send);

/* replies.c */
void braid_send_start_streaming(struct braid_send *send, size_t length);

/* limits.c */
void braid_limits_take(struct braid_outbox *outbox, const struct braid_reply *reply);
/* A send that costs time may start once the outbox's `paid_until_ns` has passed. */
uint64_t braid_limits_cost_ns(const struct braid_send *send);
void braid_limits_pay(struct braid_outbox *outbox, uint64_t cost_ns);

/* receipts.c */
/* Whether they must now go in a frame of their own. */
bool braid_receipts_are_due(const struct braid_outbox *outbox);
/* The count for a frame that is about to leave. */
uint16_t braid_receipts_hand_over(struct braid_outbox *outbox, bool has_found_a_ride);

#endif
