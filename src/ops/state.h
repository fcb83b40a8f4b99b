/* Operations that are under way, and what the files of this layer ask of each other. */
#ifndef BRAID_OPS_STATE_H
#define BRAID_OPS_STATE_H

#include "ops/engine.h"

enum braid_send_state {
	BRAID_SEND_QUEUED,    /* in the outbox, with nothing sent */
	BRAID_SEND_STARTED,   /* in the outbox, with more to send */
	BRAID_SEND_REQUESTED, /* awaiting a grant, or word that it was read */
	BRAID_SEND_STREAMING,
	BRAID_SEND_SENT, /* awaiting word that it arrived */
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
	void *copy; /* of an injected payload */
	struct braid_pinning *pinning;
	struct braid_buffer buffer;
};

/* What is known of a message once its first frame is here. */
struct braid_label {
	struct braid_peer *source;
	uint64_t tag, data, length, ticket;
	uint8_t kind, flags;
	uint32_t arrived; /* bytes of an eager payload, or of a request's source */
};

/* A message that no receive has taken yet. */
struct braid_message {
	struct braid_list source_link, link;
	struct braid_label label;
	char bytes[];
};

struct braid_receive {
	struct braid_list link;
	uint64_t tag, ignore;
	uint64_t order; /* of posting */
	uint64_t flags;
	void *context;
	struct braid_buffer buffer;

	/* Once matched. */
	struct braid_label label;
	size_t offset;
	struct braid_pull pull;
};

struct braid_queued_reply {
	struct braid_list link;
	struct braid_reply reply;
};

#define braid_each_peer(peer, engine) \
	braid_list_each (struct braid_peer, peer, &(engine)->hub.channels, channel.link)

static inline void braid_peer_make_pending(struct braid_peer *peer)
{
	braid_list_enlist(&braid_engine_of(peer)->pending, &peer->pending_link);
}

/* The bytes of the matched message that fit. */
static inline size_t braid_receive_length(const struct braid_receive *receive)
{
	return braid_min(receive->label.length, receive->buffer.length);
}

/* send.c */
/* `error` is positive or 0. Returns whether the application will hear of it. */
bool braid_send_finish(struct braid_send *send, int error, const char *text);
void braid_send_discard(struct braid_send *send);
void braid_send_take_reply(struct braid_peer *peer, const struct braid_reply *reply);

/* pump.c */
/* Sends what the channel has room for, and returns the number of steps made. */
unsigned braid_pump(struct braid_peer *peer);
void braid_queue_reply(struct braid_peer *peer, struct braid_reply reply);

/* arrival.c */
void braid_take_frame(void *channel, const char *frame, size_t size);
void braid_reject_frame(struct braid_peer *peer);

/* unexpected.c */
void braid_message_keep(const struct braid_label *label, const char *bytes);
struct braid_message *braid_message_find(struct braid_engine *engine, struct braid_peer *source,
					 const struct braid_operation *operation);
void braid_message_note_whole(struct braid_message *message);
void braid_message_refuse(const struct braid_label *label);
void braid_message_unlist(struct braid_message *message);
void braid_message_free(struct braid_message *message);

/* delivery.c */
/* Gives a receive its message; `bytes` holds `label->arrived` of them. */
void braid_receive_match(struct braid_receive *receive, const struct braid_label *label,
			 const char *bytes);
void braid_receive_take_more(struct braid_peer *peer, const char *bytes, size_t size);
void braid_receive_take_data(struct braid_peer *peer, const char *bytes, size_t size);
void braid_receive_fail(struct braid_engine *engine, struct braid_receive *receive, int error,
			const char *text);
void braid_receive_discard(struct braid_engine *engine, struct braid_receive *receive);

BRAID_INLINE struct fi_cq_tagged_entry
braid_receive_entry(void *context, const struct braid_label *label, size_t length)
{
	return (struct fi_cq_tagged_entry){
		.op_context = context,
		.flags = FI_RECV | (label->flags & BRAID_IS_TAGGED ? FI_TAGGED : FI_MSG) |
			 (label->flags & BRAID_HAS_DATA ? FI_REMOTE_CQ_DATA : 0),
		.len = length,
		.data = label->data,
		.tag = label->tag};
}

#endif
