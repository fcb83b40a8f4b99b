/* Between the files of this module. */
#ifndef BRAID_RECEIVE_INTERNAL_H
#define BRAID_RECEIVE_INTERNAL_H

#include "gpu/staging.h"
#include "receive/inbox.h"

/* docs/architecture.md has the transitions. */
enum braid_receive_state {
	BRAID_RECEIVE_UNLISTED, /* it has no message, and is in no queue */
	BRAID_RECEIVE_POSTED,
	/* The rest have their message's `info`. */
	BRAID_RECEIVE_MATCHED,	 /* between two other states, or about to finish */
	BRAID_RECEIVE_FILLING,	 /* from the further frames of an eager message */
	BRAID_RECEIVE_PULLING,	 /* a transfer is reading the sender's memory */
	BRAID_RECEIVE_STREAMING, /* from the frames that a CTS has asked for */
};

/* It lies in its request. */
struct braid_receive {
	struct braid_posting posting;
	enum braid_receive_state state;

	/* Once matched. */
	bool has_voids;		/* in its stream */
	uint8_t copies;		/* enum braid_copies */
	struct braid_list link; /* while it pulls or streams */
	struct braid_message_info info;
	size_t offset;
	uint64_t start_ns; /* if `copies` is set */
} __attribute__((may_alias));

struct braid_pull {
	struct braid_transfer transfer;
	struct braid_receive *receive;
	/* Offsets are the message's. */
	struct braid_portions {
		size_t start, end;
		uint64_t origin; /* the address that offset 0 would have at the sender */
		struct braid_buffer landing;
	} portions;
};

_Static_assert(sizeof(struct braid_receive) <= sizeof((struct braid_request){0}.reserved),
	       "it fits");
_Static_assert(BRAID_LONG_EAGER_MAX < 1 << BRAID_ARRIVED_BITS, "any eager payload can be counted");

static inline struct braid_receive *braid_receive_in(const struct braid_request *request)
{
	return (struct braid_receive *)request->reserved;
}

static inline struct braid_request *braid_receive_request(const struct braid_receive *receive)
{
	return container_of(receive, struct braid_request, reserved);
}

static inline struct braid_buffer *braid_receive_buffer(const struct braid_receive *receive)
{
	return &braid_receive_request(receive)->buffer;
}

/* The bytes of its message that fit. */
static inline size_t braid_receive_length(const struct braid_receive *receive)
{
	return braid_min(receive->info.length, braid_receive_buffer(receive)->length);
}

/* Accepts NULL. */
static inline struct braid_receive *braid_receive_of(const struct braid_posting *posting)
{
	_Static_assert(!offsetof(struct braid_receive, posting), "NULL stays NULL");
	return (struct braid_receive *)posting;
}

static inline struct braid_receiver *braid_inbox_receiver(struct braid_inbox *inbox)
{
	return braid_receiver_of(braid_channel_hub(braid_inbox_channel(inbox)));
}

/*
 * Takes a receive out of the place that its state gives it, and puts it in the next. Only for
 * BRAID_RECEIVE_POSTED does the caller do the second part, since that needs the source.
 */
BRAID_INLINE void braid_receive_enter(struct braid_matcher *matcher, struct braid_receive *receive,
				      enum braid_receive_state state)
{
	static const unsigned may_follow[] = {
		[BRAID_RECEIVE_UNLISTED] = BRAID_TO(BRAID_RECEIVE_POSTED) |
					   BRAID_TO(BRAID_RECEIVE_MATCHED) |
					   BRAID_TO(BRAID_RECEIVE_UNLISTED),
		[BRAID_RECEIVE_POSTED] = BRAID_TO(BRAID_RECEIVE_UNLISTED),
		[BRAID_RECEIVE_MATCHED] =
			BRAID_TO(BRAID_RECEIVE_FILLING) | BRAID_TO(BRAID_RECEIVE_PULLING) |
			BRAID_TO(BRAID_RECEIVE_STREAMING) | BRAID_TO(BRAID_RECEIVE_MATCHED),
		[BRAID_RECEIVE_FILLING] = BRAID_TO(BRAID_RECEIVE_MATCHED),
		[BRAID_RECEIVE_PULLING] = BRAID_TO(BRAID_RECEIVE_MATCHED),
		[BRAID_RECEIVE_STREAMING] = BRAID_TO(BRAID_RECEIVE_MATCHED),
	};

	BRAID_ASSERT(may_follow[receive->state] & BRAID_TO(state));
	if (receive->state == BRAID_RECEIVE_POSTED)
		braid_match_remove(&matcher->match, &receive->posting);
	else if (receive->state == BRAID_RECEIVE_FILLING)
		braid_inbox_at(receive->info.source)->filling_receive = NULL;
	else if (receive->state >= BRAID_RECEIVE_PULLING)
		braid_list_remove(&receive->link);

	receive->state = state;
	if (state == BRAID_RECEIVE_FILLING) {
		BRAID_ASSERT(!braid_inbox_at(receive->info.source)->filling_receive);
		braid_inbox_at(receive->info.source)->filling_receive = receive;
	} else if (state == BRAID_RECEIVE_PULLING) {
		braid_list_append(&braid_inbox_at(receive->info.source)->pulling, &receive->link);
	} else if (state == BRAID_RECEIVE_STREAMING) {
		braid_list_append(&braid_inbox_at(receive->info.source)->streaming, &receive->link);
	}
}

BRAID_INLINE void braid_status_describe(struct braid_status *status,
					const struct braid_message_info *info)
{
	const struct braid_inbox *inbox = braid_inbox_at(info->source);

	status->length = info->length;
	status->tag = info->tag;
	status->data = info->data;
	status->source = braid_inbox_name(inbox);
	status->bound = inbox->bound;
	status->flags = info->flags & (BRAID_TAGGED | BRAID_WITH_DATA);
	status->error = 0;
}

/* receive.c */
/* Matches it with the messages that are here, or else lists it. */
void braid_receive_post(struct braid_matcher *matcher, struct braid_inbox *source,
			struct braid_receive *receive);

/* arrival.c */
/* Gives a message a part of a divisible receive. False if that had no room for it. */
bool braid_receive_divide(struct braid_receive *whole, const struct braid_message_info *info,
			  const char *bytes, bool *is_spent);

/* delivery.c */
void braid_receive_take_more(struct braid_inbox *inbox, const char *bytes, size_t size);
/* Finishes it with no message. `error` is 0 only for a divisible one that is spent. */
void braid_receive_end(struct braid_matcher *matcher, struct braid_receive *receive, int error,
		       const char *text);

/* Frees it, and completes its receive or else asks for a stream. */
void braid_pull_end(struct braid_pull *pull, bool has_succeeded);

/* portions.c */
/* Reads on from the receive's offset. The pull's exposure starts at `exposed_from`. */
void braid_portions_read(struct braid_pull *pull, size_t exposed_from);

/* absorption.c */
struct braid_absorption;

/* Such an unexpected message has its absorption in place of its bytes. */
static inline bool braid_is_absorbed(const struct braid_message_info *info)
{
	return info->kind == BRAID_RTS && !info->ticket;
}

/* Asks for the data of an RTS. NULL if memory is short. */
struct braid_absorption *braid_absorption_start(const struct braid_message_info *info);
/* Finishes the receive, now or once the data is here. */
void braid_absorption_deliver(struct braid_absorption *absorption, struct braid_request *request);
/* Its message is gone. */
void braid_absorption_let_go(struct braid_absorption *absorption);

/* copies.c */
/* For an RTS with an exposure: whether to ask for a stream all the same. */
bool braid_copies_prefer_stream(const struct braid_receive *receive);
/* Whether the sender should offer its next long eager message for a single copy instead. */
bool braid_copies_prefer_rts(const struct braid_request *request,
			     const struct braid_message_info *info);
/* Both time a matched receive for the peer's braid_choice. Any other receive is let be. */
void braid_copies_note_start(struct braid_receive *receive, enum braid_copies copies);
void braid_copies_note_end(const struct braid_receive *receive);

/* unexpected.c */
void braid_message_keep(const struct braid_message_info *info, const char *bytes);
/* This may free it, if the receiver is closed. */
void braid_message_note_whole(struct braid_message *message);
void braid_message_free(struct braid_message *message);

/* flow_control.c */
/* Once what the receiver keeps has grown by a message of this peer's, or has shrunk. */
void braid_flow_control_tighten(struct braid_inbox *inbox);
void braid_flow_control_relax(struct braid_receiver *receiver);
/* Whether there is room to keep the exposure of an unexpected RTS. */
bool braid_may_keep_exposure(const struct braid_receiver *receiver);

#endif
