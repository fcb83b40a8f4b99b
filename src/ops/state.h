/* Operations that are under way, and what the files of this layer ask of each other. */
#ifndef BRAID_OPS_STATE_H
#define BRAID_OPS_STATE_H

#include "ops/engine.h"

/* How much a pool keeps of what is freed. */
#define BRAID_POOL_KEEP_BYTES (512 * BRAID_KIB)

/* In place of an error: the endpoint is closing, and nobody is to hear of the operation. */
#define BRAID_DISCARDED (-1)

enum braid_send_state {
	BRAID_SEND_FENCED,   /* until all earlier ones have finished */
	BRAID_SEND_QUEUED,   /* in the outbox, with nothing sent */
	BRAID_SEND_STARTED,  /* in the outbox, with more to send */
	BRAID_SEND_RTS_SENT, /* awaiting a CTS, or word that it was read */
	BRAID_SEND_STREAMING,
	BRAID_SEND_SENT, /* awaiting word that it arrived, or a response */
	BRAID_SEND_AWAY, /* on no list: a transfer or a receive will finish it */
};

struct braid_send {
	struct braid_list link;
	struct braid_peer *peer;
	enum braid_send_state state;
	struct braid_envelope envelope;
	uint64_t ticket; /* 0 if no reply will come */
	size_t offset, end;
	uint64_t flags;
	void *context;
	void *copy;	     /* of an injected payload, or of operands */
	uint32_t lent_until; /* once it has streamed: the channel's mark behind its last frame */
	struct braid_pinning *pinning;
	struct braid_buffer buffer;
};

/* An access that we started. It travels as a send, unless it can go by RDMA. */
struct braid_access {
	struct braid_send send;
	struct braid_access_head head;
	struct braid_buffer result;
	bool has_tried_rdma;
	struct braid_transfer transfer;
};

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

struct braid_receive {
	struct braid_posting posting;
	enum braid_receive_state state;
	/* Its completion queue has promised it an entry. NULL while a shared one is unmatched. */
	const struct braid_bindings *bound;
	uint64_t flags;
	struct braid_buffer buffer;

	/* Once matched. */
	struct braid_list link; /* while it pulls or streams */
	struct braid_message_info info;
	size_t offset;

	/* With BRAID_IS_PART: runs at the end, instead of a completion for the application. */
	void (*finish)(struct braid_receive *receive, int error, const char *text);
	bool has_voids; /* in its stream */
	/* With FI_MULTI_RECV. */
	size_t least_left;
	unsigned part_count;
	int error;

	struct braid_transfer pull;
};

/*
 * Beside FI_* flags: a receive that is part of a multi-receive or of an access, named by `context`.
 */
#define BRAID_IS_PART (1ULL << 62)

struct braid_queued_reply {
	struct braid_list link;
	struct braid_reply reply;
};

/* Accepts NULL. */
static inline struct braid_peer *braid_peer_of(const struct braid_channel *channel)
{
	_Static_assert(!offsetof(struct braid_peer, channel), "NULL stays NULL");
	return (struct braid_peer *)channel;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `peer` is declared. */
#define braid_each_peer(peer, engine) \
	for (struct braid_peer *peer = \
		     braid_peer_of(braid_hub_next_channel(&(engine)->hub, NULL)); \
	     peer; peer = braid_peer_of(braid_hub_next_channel(&(engine)->hub, &peer->channel)))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void braid_peer_make_pending(struct braid_peer *peer)
{
	braid_list_enlist(&braid_engine_of(peer)->pending, &peer->pending_link);
}

/* The bytes of the matched message that fit. */
static inline size_t braid_receive_length(const struct braid_receive *receive)
{
	return braid_min(receive->info.length, receive->buffer.length);
}

static inline struct braid_access *braid_access_of(const struct braid_send *send)
{
	return send->envelope.flags & BRAID_IS_ACCESS
		       ? container_of(send, struct braid_access, send)
		       : NULL;
}

static inline bool braid_is_message(const struct braid_send *send)
{
	return send->flags & (FI_MSG | FI_TAGGED);
}

/* A poll may have merged the peer into another one. */
static inline struct braid_peer *braid_peer_follow(struct braid_peer *peer)
{
	return braid_peer_of(braid_channel_survivor(&peer->channel));
}

/* Accepts NULL. */
static inline struct braid_receive *braid_receive_of(const struct braid_posting *posting)
{
	_Static_assert(!offsetof(struct braid_receive, posting), "NULL stays NULL");
	return (struct braid_receive *)posting;
}

/* Those of the source, or for NULL those of anyone. */
BRAID_INLINE struct braid_queues *braid_queues_of(struct braid_matcher *matcher,
						  struct braid_peer *source)
{
	return source ? &source->queues : braid_match_anyone(&matcher->match);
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
		receive->info.source->filling_receive = NULL;
	else if (receive->state >= BRAID_RECEIVE_PULLING)
		braid_list_remove(&receive->link);

	receive->state = state;
	if (state == BRAID_RECEIVE_FILLING) {
		BRAID_ASSERT(!receive->info.source->filling_receive);
		receive->info.source->filling_receive = receive;
	} else if (state == BRAID_RECEIVE_PULLING) {
		braid_list_append(&receive->info.source->pulling, &receive->link);
	} else if (state == BRAID_RECEIVE_STREAMING) {
		braid_list_append(&receive->info.source->streaming, &receive->link);
	}
}

/* connection.c */
void braid_connection_take_reply(const struct braid_message_info *info, const char *bytes);
void braid_connection_take_refusal(struct braid_channel *channel, int error, struct iovec data);

/* engine.c */
/* Whether it has a send, an unfinished receive or a reply under way. */
bool braid_peer_has_transfers(const struct braid_peer *peer);

/* names.c */
void braid_merge_peer(struct braid_channel *channel);
void braid_name_newcomer(struct braid_channel *channel);

/* send.c */
/*
 * Polls if the peer is busy, or its allowance is below `needed`. Returns 1 if it can take one more,
 * or else the call's result.
 */
ssize_t braid_send_find_room(struct braid_peer **peer, size_t needed, uint64_t flags,
			     void *context);
/* Takes over a send that has its peer, flags, context, buffer and envelope. */
ssize_t braid_send_start(struct braid_send *send, const struct braid_buffer *appendix);
/* Chooses between eager and rendezvous, and takes a ticket if need be. */
bool braid_send_choose_protocol(struct braid_send *send);
/* Puts it in its peer's outbox, or behind a fence. */
void braid_send_queue(struct braid_send *send);
/* Takes it off its list, and puts it on `list` unless that is NULL. */
void braid_send_move(struct braid_send *send, enum braid_send_state state, struct braid_list *list);
/* `error` is positive, 0 or BRAID_DISCARDED. Returns whether the application will hear of it. */
bool braid_send_finish(struct braid_send *send, int error, const char *text);
void braid_send_start_streaming(struct braid_send *send, size_t length);
void braid_send_take_reply(struct braid_peer *peer, const struct braid_reply *reply);

/* access.c */
/* False if it must go by frames. */
bool braid_access_try_rdma(struct braid_access *access);
void braid_access_take_response(const struct braid_message_info *info, const char *bytes);

/* service.c */
void braid_service_open_pool(struct braid_engine *engine, size_t keep_bytes);
void braid_serve(const struct braid_message_info *info, const struct braid_access_head *head,
		 const char *bytes);
void braid_service_finish_response(struct braid_send *response, int error);

/* keys.c */
/* Gives the peer this MR's RDMA keys, if it could use them and lacks them. */
void braid_keys_share(struct braid_peer *peer, struct braid_mr *mr);
/* Writes the BRAID_KEY frame, and returns its size: 0 if there is nothing to give after all. */
size_t braid_keys_describe(struct braid_peer *peer, uint64_t key, struct braid_key *frame);
void braid_keys_take(struct braid_peer *peer, const char *frame, size_t size);
/* Says how RDMA reaches the range. False if we hold no key that allows it. */
bool braid_keys_find(struct braid_peer *peer, const struct fi_rma_iov *range, bool is_write,
		     struct braid_exposure *exposure);
void braid_keys_forget(struct braid_peer *peer, uint64_t key);
void braid_keys_forget_all(struct braid_peer *peer);

/* multi.c */
/* Gives a message a part of a multi-receive. False if that was too full, and is now unlisted. */
bool braid_multi_match(struct braid_receive *whole, const struct braid_message_info *info,
		       const char *bytes);
/* Takes no more messages, and reports that once its parts have finished. */
void braid_multi_release(struct braid_matcher *matcher, struct braid_receive *whole, int error);

/* receive.c */
/* Any receive that is posted in these queues, or NULL. */
struct braid_receive *braid_first_posted(const struct braid_queues *queues);
/* Matches it with the messages that are here, or else lists it. Only a shared one can fail. */
int braid_receive_post(struct braid_matcher *matcher, struct braid_peer *source,
		       struct braid_receive *receive);
/* A receive with BRAID_IS_PART. NULL, with the channel failed, if memory is short. */
struct braid_receive *braid_receive_part(struct braid_peer *peer, void *whole,
					 const struct braid_buffer *buffer,
					 void (*finish)(struct braid_receive *, int, const char *));

/* pump.c */
/* Sends what the channel has room for, and returns the number of steps made. */
unsigned braid_pump(struct braid_peer *peer);
void braid_queue_reply(struct braid_peer *peer, struct braid_reply reply);
void braid_void_frame(void *prefix);

/* receipts.c */
/* At the receiver, once a message that wants one is whole. */
void braid_receipt_owe(struct braid_peer *peer);
/* Whether they must now go in a frame of their own. */
bool braid_receipts_are_due(const struct braid_peer *peer);
/* The count for a frame that is about to leave. */
uint16_t braid_receipts_hand_over(struct braid_peer *peer, bool has_found_a_ride);
/* At the sender. */
void braid_receipts_take(struct braid_peer *peer, uint64_t count);

/* arrival.c */
void braid_take_frame(void *channel, const char *frame, size_t size);
void braid_reject_frame(struct braid_peer *peer);
void braid_give_up_for_memory(struct braid_peer *peer);

/* flow_control.c */
/* At the receiver, once what it keeps has grown by a message of this peer's, or has shrunk. */
void braid_flow_control_tighten(struct braid_peer *peer);
void braid_flow_control_relax(struct braid_engine *engine);
/* Whether there is room to keep the exposure of an unexpected RTS. */
bool braid_may_keep_exposure(const struct braid_engine *engine);
/* At a target: limits a peer whose accesses are filling the completion queue, or frees it again. */
void braid_flow_control_review_cq(struct braid_peer *peer);
/* At the sender. A send that costs time may start once the peer's `paid_until_ns` has passed. */
void braid_flow_control_take(struct braid_peer *peer, const struct braid_reply *reply);
uint64_t braid_flow_control_cost_ns(const struct braid_send *send);
void braid_flow_control_pay(struct braid_peer *peer, uint64_t cost_ns);

/* unexpected.c */
void braid_message_keep(const struct braid_message_info *info, const char *bytes);
/* This may free it, if the engine is closing. */
void braid_message_note_whole(struct braid_message *message);
void braid_message_refuse(const struct braid_message_info *info);
void braid_message_free(struct braid_message *message);
/* Refuses and frees a peer's messages. One that is still arriving may have to stay, to take the
 * rest. */
void braid_messages_drop(struct braid_peer *peer, bool keeps_unfinished);

/* delivery.c */
/* Gives a shared receive these bindings, if it has none yet. False if it is left with none. */
bool braid_receive_bind(struct braid_receive *receive, const struct braid_bindings *bound);
/* Gives a receive its message; `bytes` holds `info->arrived` of them. */
void braid_receive_match(struct braid_receive *receive, const struct braid_message_info *info,
			 const char *bytes);
void braid_receive_take_more(struct braid_peer *peer, const char *bytes, size_t size);
void braid_receive_take_data(struct braid_peer *peer, struct braid_prefix prefix, const char *bytes,
			     size_t size);
/* `error` is positive or BRAID_DISCARDED. */
void braid_receive_fail(struct braid_matcher *matcher, struct braid_receive *receive, int error,
			const char *text);
/* Tells the sender and the application of the end. Returns the completion, if there is one. */
struct braid_completion *braid_receive_report(const struct braid_receive *receive, int error,
					      const char *text);
void braid_reply_done(const struct braid_message_info *info, int error);

BRAID_INLINE struct fi_cq_tagged_entry
braid_receive_entry(void *context, const struct braid_message_info *info, size_t length)
{
	return (struct fi_cq_tagged_entry){
		.op_context = context,
		.flags = FI_RECV | (info->flags & BRAID_IS_TAGGED ? FI_TAGGED : FI_MSG) |
			 (info->flags & BRAID_HAS_DATA ? FI_REMOTE_CQ_DATA : 0),
		.len = length,
		.data = info->data,
		.tag = info->tag};
}

/* Returns the completion, if the application has asked for one. */
BRAID_INLINE struct braid_completion *
braid_receive_report_whole(const struct braid_receive *receive,
			   const struct braid_message_info *info)
{
	const struct braid_bindings *bound = receive->bound;
	struct braid_completion *completion = NULL;

	if (likely(receive->flags & FI_COMPLETION)) {
		completion = braid_completions_push(
			bound->received,
			braid_receive_entry(receive->posting.context, info, info->length));
		completion->source = info->source->name;
	} else {
		braid_completions_release(bound->received);
	}
	braid_count(braid_counter_of(bound, FI_RECV), 0);
	return completion;
}

/* For an application's receive whose first segment holds the message, which wants no receipt. */
BRAID_INLINE void braid_receive_complete_whole(struct braid_receive *receive,
					       const struct braid_message_info *info,
					       const char *bytes)
{
	void *place = receive->buffer.segments[0].iov_base;

	braid_receive_report_whole(receive, info);
	braid_pool_put(&info->source->matcher->receive_pool, receive);
	/*
	 * The copy comes last, so that no register is saved across memcpy. Nobody can read the
	 * completion before we unlock.
	 */
	braid_copy(place, bytes, info->length);
}

#endif
