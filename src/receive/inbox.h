/*
 * The receiving half of the protocol. An inbox has the messages of one peer, and the receives that
 * name it or are being filled from it. It replies through the outbox that it holds. A receive ends
 * exactly once, in its request's hook.
 */
#ifndef BRAID_RECEIVE_INBOX_H
#define BRAID_RECEIVE_INBOX_H

#include "base/bindings.h"
#include "match/match.h"
#include "send/outbox.h"

/* On a receive: its hook sends the BRAID_DONE, which may carry an error. */
#define BRAID_REPLIES_ITSELF BRAID_INNER_FLAG

/* Pairs messages with receives, for one endpoint or for several of one worker. */
struct BRAID_PRIVATE braid_matcher {
	struct braid_match match;
	braid_divide_fn *divide;
};

struct BRAID_PRIVATE braid_inbox {
	struct braid_outbox outbox;
	const struct braid_bindings *bound;
	struct braid_matcher *matcher; /* a copy of `bound->matcher`, to save a load */
	struct braid_queues queues;
	uint64_t name; /* for statuses */
	/* One eager message at a time is unfinished, in one of these two. */
	struct braid_receive *filling_receive;
	struct braid_message *filling_message;
	struct braid_list streaming, pulling;
	unsigned message_count; /* unexpected or claimed */
	uint8_t flow_limits;	/* that we have put on the peer */
	bool was_probed; /* in vain, since the channel last asked whether we await the peer */
};

/* What the inboxes of an endpoint share. */
struct BRAID_PRIVATE braid_receiver {
	struct braid_pool pull_pool;
	size_t unexpected_bytes, unexpected_count;
	unsigned flow_limits, flooder_count; /* that peers are under, and how many peers */
	bool is_closed;			     /* messages that await a match are refused */
	struct braid_sender sender;
};

static inline struct braid_outbox *braid_inbox_outbox(struct braid_inbox *inbox)
{
	return &inbox->outbox;
}

static inline struct braid_channel *braid_inbox_channel(struct braid_inbox *inbox)
{
	return braid_outbox_channel(&inbox->outbox);
}

static inline struct braid_inbox *braid_inbox_of(const struct braid_channel *channel)
{
	return container_of(braid_outbox_of(channel), struct braid_inbox, outbox);
}

static inline struct braid_sender *braid_receiver_sender(struct braid_receiver *receiver)
{
	return &receiver->sender;
}

static inline struct braid_receiver *braid_receiver_of(const struct braid_hub *hub)
{
	return container_of(braid_sender_of(hub), struct braid_receiver, sender);
}

static inline size_t braid_receiver_unexpected_bytes(const struct braid_receiver *receiver)
{
	return receiver->unexpected_bytes;
}

static inline size_t braid_receiver_unexpected_count(const struct braid_receiver *receiver)
{
	return receiver->unexpected_count;
}

static inline const struct braid_bindings *braid_inbox_bindings(const struct braid_inbox *inbox)
{
	return inbox->bound;
}

/* For the `source` of a message's info. */
static inline struct braid_queues *braid_inbox_as_source(struct braid_inbox *inbox)
{
	return &inbox->queues;
}

static inline struct braid_inbox *braid_inbox_at(const struct braid_queues *source)
{
	return container_of(source, struct braid_inbox, queues);
}

/* That of the first, if the peer is a sibling. */
static inline uint64_t braid_inbox_name(const struct braid_inbox *inbox)
{
	return braid_inbox_at(braid_queues_home(&inbox->queues))->name;
}

static inline void braid_inbox_set_name(struct braid_inbox *inbox, uint64_t name)
{
	inbox->name = name;
}

static inline bool braid_inbox_has_messages(const struct braid_inbox *inbox)
{
	return inbox->message_count;
}

static inline bool braid_inbox_is_filling(const struct braid_inbox *inbox)
{
	return inbox->filling_receive || inbox->filling_message;
}

static inline bool braid_inbox_is_pulling(const struct braid_inbox *inbox)
{
	return !braid_list_is_empty(&inbox->pulling);
}

/* Whether a receive has matched, and needs more of the peer. */
static inline bool braid_inbox_is_receiving(const struct braid_inbox *inbox)
{
	return inbox->filling_receive || !braid_list_is_empty(&inbox->streaming) ||
	       braid_inbox_is_pulling(inbox);
}

/* inbox.c */

void braid_matcher_init(struct braid_matcher *matcher, braid_divide_fn *divide);
/* Discards the receives that name no peer. */
void braid_matcher_discard(struct braid_matcher *matcher);
/* After the inboxes that use it. */
void braid_matcher_destroy(struct braid_matcher *matcher);

void braid_receiver_init(struct braid_receiver *receiver);
void braid_receiver_destroy(struct braid_receiver *receiver);
/* For zeroed memory. */
void braid_inbox_init(struct braid_inbox *inbox, const struct braid_bindings *bound);
/* It must have no receive and no message. */
void braid_inbox_bind(struct braid_inbox *inbox, const struct braid_bindings *bound);
/* Receives that name `first` now take this peer's messages too. It may be the inbox itself. */
void braid_inbox_match_as(struct braid_inbox *inbox, struct braid_inbox *first);

/*
 * Both return whether there was a receive. The first fails those that frames were to fill: a link
 * finishes those that it pulls.
 */
bool braid_inbox_fail_unfinished(struct braid_inbox *inbox, int error, const char *text);
bool braid_inbox_fail_posted(struct braid_inbox *inbox, int error, const char *text);
/* For an inbox whose channel has carried nothing, and was merged into another. */
void braid_inbox_hand_over(struct braid_inbox *inbox, struct braid_inbox *survivor);
/* Whether a receive names the peer, or a probe has since the last call. */
bool braid_inbox_awaits_message(struct braid_inbox *inbox);

void braid_inbox_list_waits(struct braid_inbox *inbox, struct braid_waits *waits);
/* Its receives that name no peer. */
void braid_matcher_list_waits(struct braid_matcher *matcher, struct braid_waits *waits);

/* receive.c; core/core.h has their rules. `source` is NULL for any. */

int braid_matcher_post(struct braid_matcher *matcher, struct braid_inbox *source, uint64_t tag,
		       uint64_t ignore, struct braid_request *request);
int braid_matcher_probe(struct braid_matcher *matcher, struct braid_inbox *source, uint64_t tag,
			uint64_t ignore, const void *claim, struct braid_status *status);
int braid_matcher_take_claimed(struct braid_matcher *matcher, const void *claim,
			       struct braid_request *request);
bool braid_matcher_cancel(struct braid_matcher *matcher, const void *context);

/* arrival.c */

/* Takes the common kind of frame, a whole tagged message that wants no answer, or passes it on. */
void braid_inbox_take_frame(struct braid_inbox *inbox, const char *frame, size_t size,
			    void (*take_other)(struct braid_inbox *, const char *, size_t));
/* Matches a message whose first frame is here, or keeps it. */
void braid_inbox_take_message(const struct braid_message_info *info, const char *bytes);
void braid_inbox_take_more(struct braid_inbox *inbox, const char *bytes, size_t size);

/* delivery.c */

/* Gives a message to a receive that was never posted; `bytes` holds `info->arrived` of them. */
void braid_inbox_deliver(struct braid_request *request, const struct braid_message_info *info,
			 const char *bytes);
void braid_inbox_take_data(struct braid_inbox *inbox, struct braid_prefix prefix, const char *bytes,
			   size_t size);
void braid_inbox_take_exposure(struct braid_inbox *inbox, struct braid_prefix prefix,
			       const char *bytes, size_t size);
void braid_reply_done(const struct braid_message_info *info, int error);

/* unexpected.c */

/* While it is closed, the messages that await a match are refused as they come. */
void braid_receiver_set_closed(struct braid_receiver *receiver, bool is_closed);
/* Refuses and frees a peer's messages. One that is still arriving may stay, to take the rest. */
void braid_inbox_drop_messages(struct braid_inbox *inbox, bool keeps_unfinished);

/* flow_control.c */

/* Limits a peer whose accesses with data the application does not keep up with, or frees it. */
void braid_inbox_review_overrun(struct braid_inbox *inbox);

#endif
