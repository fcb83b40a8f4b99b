/*
 * The sending half of the protocol. An outbox has one peer's sends, and the replies that we owe it,
 * and turns them into frames. A send that was accepted ends exactly once, in its request's hook.
 */
#ifndef BRAID_SEND_OUTBOX_H
#define BRAID_SEND_OUTBOX_H

#include "base/wait.h"
#include "channel/hub.h"
#include "wire/frames.h"

/*
 * The bytes that may go to a peer between two polls. The budget starts at 0. It makes a sender that
 * only injects poll, so that it hears of flow control and takes the replies to its hellos.
 */
#define BRAID_SEND_BUDGET (32 * BRAID_KIB)
/* How much a pool keeps of what is freed. */
#define BRAID_POOL_KEEP_BYTES (512 * BRAID_KIB)

struct BRAID_PRIVATE braid_outbox {
	struct braid_channel channel;
	struct braid_list fenced, queued, awaiting, streams;
	struct braid_list unconfirmed; /* eager messages that await their receipts, in order */
	unsigned queued_count;	       /* with those that are fenced */
	unsigned unfenced_count;       /* all but responses, wherever they are */
	unsigned budget;	       /* what is left of BRAID_SEND_BUDGET; 0 under flow control */
	uint32_t receipts_owed;
	uint64_t paid_until_ns; /* until then, flow control lets nothing more start */
	struct braid_list replies;
	struct braid_list pending_link;
	uint16_t flooder_count; /* the senders that share the rate to which the peer limits us */
	uint8_t flow_limits;
	uint8_t portion_count : 2; /* of its sends, those with a portion under way */
	bool prefers_streams : 1;
	bool is_asked_for_rts : 1; /* in place of long eager messages */
	bool has_deferred_receipts : 1;
	bool is_watched : 1;
};

struct braid_sender_upcalls {
	/* An access is next in line. True if it has gone by RDMA instead. */
	bool (*try_rdma)(struct braid_request *access);
	/*
	 * Writes the frame that a BRAID_KEY or BRAID_SIBLING reply stands for, in at most
	 * BRAID_FRAME_MIN bytes. Gives its size, 0 for no frame, or -EAGAIN.
	 */
	ssize_t (*describe)(struct braid_outbox *outbox, const struct braid_reply *reply,
			    void *frame);
	/* Runs in each poll while the outbox is watched. */
	void (*review)(struct braid_outbox *outbox);
};

/* What the outboxes of an endpoint share. */
struct BRAID_PRIVATE braid_sender {
	struct braid_list pending; /* outboxes with something to send */
	uint64_t ticket_count;
	struct braid_map by_ticket;
	struct braid_pool reply_pool;
	size_t copied_bytes; /* of injects that have yet to leave */
	int64_t receipt_account_ns;
	uint64_t deferred_at_ns; /* of the oldest receipt that waits for a reply; or 0 */
	unsigned deferred_at_poll;
	const struct braid_sender_upcalls *upcalls;
	struct braid_hub hub;
};

static inline struct braid_hub *braid_sender_hub(struct braid_sender *sender)
{
	return &sender->hub;
}

static inline struct braid_channel *braid_outbox_channel(struct braid_outbox *outbox)
{
	return &outbox->channel;
}

static inline struct braid_outbox *braid_outbox_of(const struct braid_channel *channel)
{
	return container_of(channel, struct braid_outbox, channel);
}

static inline struct braid_sender *braid_sender_of(const struct braid_hub *hub)
{
	return container_of(hub, struct braid_sender, hub);
}

/* outbox.c */

/* The caller opens the hub afterwards, and closes it before. */
void braid_sender_init(struct braid_sender *sender, const struct braid_sender_upcalls *upcalls);
void braid_sender_destroy(struct braid_sender *sender);
/* For zeroed memory. */
void braid_outbox_init(struct braid_outbox *outbox);

struct braid_losses {
	bool has_sends, has_awaited_sends, has_accesses;
};

/* Finishes every send with the error, and forgets what we owe the peer. */
struct braid_losses braid_outbox_fail(struct braid_outbox *outbox, int error, const char *text);
/* For an outbox whose channel has carried nothing, and was merged into another. */
void braid_outbox_hand_over(struct braid_outbox *outbox, struct braid_outbox *survivor);

/* Whether a send has yet to be given to the channel. */
static inline bool braid_outbox_has_queued(const struct braid_outbox *outbox)
{
	return outbox->queued_count;
}

static inline bool braid_outbox_owes_replies(const struct braid_outbox *outbox)
{
	return !braid_list_is_empty(&outbox->replies) || outbox->receipts_owed;
}

/* Whether the peer has a long message of ours to take, or an access to answer. */
static inline bool braid_outbox_awaits_reply(const struct braid_outbox *outbox)
{
	return !braid_list_is_empty(&outbox->awaiting);
}

bool braid_outbox_has_work(const struct braid_outbox *outbox);
void braid_outbox_list_waits(struct braid_outbox *outbox, struct braid_waits *waits);

/* send.c */

/* A message of at most BRAID_INJECT_MAX that can leave now needs no state. False for any other. */
bool braid_outbox_send_now(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
			   const void *bytes, size_t length, unsigned flags);
int braid_outbox_send(struct braid_outbox *outbox, uint64_t tag, uint64_t data,
		      struct braid_request *request);

/*
 * Polls if the outbox is busy, its budget is below `needed` or the caller `is_full`, and follows a
 * merge. Gives 0, -EAGAIN, or -EHOSTUNREACH if the channel has ended.
 */
int braid_outbox_find_room(struct braid_outbox **outbox, size_t needed, unsigned flags,
			   bool is_full);
/* Ends an operation that found the channel ended, and gives the result of its call. */
int braid_outbox_refuse(struct braid_outbox *outbox, unsigned flags, struct braid_request *request);
/* Fills in the status of a send, and calls its hook. */
void braid_report_sent(struct braid_request *request, int error, const char *text);

/* For a send that is no message. `head` belongs to an access, and must last as long. */
void braid_send_prepare(struct braid_request *request, struct braid_outbox *outbox,
			struct braid_envelope envelope, const struct braid_access_head *head);
/* Queues it, with `appendix` after its buffer. No hook runs after an error. */
int braid_send_queue(struct braid_request *request, const struct braid_buffer *appendix);
/* The same, and sends what it can. Never call it from an upcall. */
int braid_send_start(struct braid_request *request, const struct braid_buffer *appendix);
/* It is still valid in the hook. */
struct braid_outbox *braid_send_outbox(const struct braid_request *request);
/* The access with this ticket, if it awaits its response. Otherwise NULL. */
struct braid_request *braid_outbox_find_access(struct braid_outbox *outbox, uint64_t ticket);
/*
 * After the first, the caller must either put the send back at the end of the queue or finish it.
 */
void braid_send_take_away(struct braid_request *request);
void braid_send_put_back(struct braid_request *request);
void braid_send_finish(struct braid_request *request, int error, const char *text);

/* Rejects a reply that is not for a sender. */
void braid_outbox_take_reply(struct braid_outbox *outbox, const struct braid_reply *reply);

/* pump.c */

void braid_outbox_reply(struct braid_outbox *outbox, struct braid_reply reply);
/* The same for a BRAID_CTS or BRAID_DONE, which goes straight into a ring if it can. */
void braid_outbox_answer(struct braid_outbox *outbox, struct braid_reply reply);
void braid_outbox_set_watched(struct braid_outbox *outbox, bool is_watched);
/* Sends what the channel has room for, and returns the steps made. Never call it from an upcall. */
unsigned braid_outbox_pump(struct braid_outbox *outbox);
/* The hub's `void_frame`. */
void braid_void_frame(void *prefix);
unsigned braid_sender_pump(struct braid_sender *sender);

/* Returns the number of events. */
BRAID_INLINE unsigned braid_sender_poll(struct braid_sender *sender)
{
	unsigned events = braid_hub_poll(&sender->hub);

	return braid_list_is_empty(&sender->pending) ? events : events + braid_sender_pump(sender);
}

static inline bool braid_sender_has_work(const struct braid_sender *sender)
{
	return !braid_list_is_empty(&sender->pending) || braid_hub_has_frames_ready(&sender->hub);
}

/* Whether only an arrival or a call can bring it work. */
static inline bool braid_sender_is_quiet(const struct braid_sender *sender)
{
	return braid_list_is_empty(&sender->pending) && braid_hub_is_quiet(&sender->hub);
}

static inline void braid_outbox_flush_replies(struct braid_outbox *outbox)
{
	if (!braid_list_is_empty(&outbox->replies))
		braid_outbox_pump(outbox);
}

/* receipts.c */

/* At the receiver, once a message that wants one is whole. */
void braid_receipt_owe(struct braid_outbox *outbox);
/* At the sender. */
void braid_receipts_take(struct braid_outbox *outbox, uint64_t count);

#endif
