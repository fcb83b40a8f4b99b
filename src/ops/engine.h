/*
 * An endpoint's operations: sends, receives, the one matcher for all links, and accesses, which are
 * RMA and atomics. An accepted operation ends exactly once, in a completion or an error. The
 * caller holds the domain's lock.
 */
#ifndef BRAID_OPS_ENGINE_H
#define BRAID_OPS_ENGINE_H

#include "match/match.h"
#include "ops/completions.h"
#include "ops/frames.h"
#include "ops/mr.h"

#define BRAID_INJECT_MAX (8 * BRAID_KIB)
#define BRAID_ATOMIC_SIZE_MAX (8 * BRAID_KIB)
/* Per peer: sends that may wait for its channel, and unfinished accesses. More get -FI_EAGAIN. */
#define BRAID_BACKLOG_MAX 1024
/*
 * The bytes that may go to a peer between two polls. The budget starts at 0. It makes a sender that
 * only injects poll, so that it hears of flow control and takes the replies to its hellos.
 */
#define BRAID_SEND_BUDGET (32 * BRAID_KIB)
/* Beside FI_* flags: a call of the fi_inject family, which has no context to report to. */
#define BRAID_UNREPORTED (1ULL << 63)

/* What the application asked for. With FI_COMPLETION in `flags`, success is reported too. */
struct braid_operation {
	const struct iovec *segments;
	size_t count;
	const void *descriptor;
	uint64_t tag, ignore, data, flags;
	void *context;
};

/* An access. `flags` has FI_RMA or FI_ATOMIC, and FI_READ if there is a result or else FI_WRITE. */
struct braid_access_args {
	struct braid_access_head head;
	struct braid_buffer payload, compared, result;
	uint64_t data, flags;
	void *context;
};

struct braid_engine;

/* What has become of a connection. */
struct braid_cm_event {
	bool is_open; /* or else it has ended, or never came about */
	int error;    /* positive; 0 for an orderly end */
	const char *text;
	struct iovec data; /* from the other application */
};

/* What an endpoint is bound to. A queue may be NULL if no operation of ours will use it. */
struct braid_bindings {
	struct braid_completions *sent, *received;
	size_t inject_max, size_max;
	struct braid_counter *counters[BRAID_COUNTED_KINDS];
	struct braid_matcher *matcher;
	uint64_t receive_flags;	     /* FI_COMPLETION, unless that is selective */
	const struct braid_map *mrs; /* by key */
	uint64_t rights;	     /* that peers have through this endpoint */
	/*
	 * Only for FI_SOURCE: names a peer with braid_engine_name, if it is in the address vector.
	 */
	int (*find_names)(struct braid_engine *engine, const struct braid_record *record);
	/* Only for a connection. */
	void (*tell)(const struct braid_bindings *bound, const struct braid_cm_event *cm_event);
};

/* Pairs messages with receives: for one endpoint, or for all that share a receive context. */
struct braid_matcher {
	struct braid_match match;
	struct braid_pool receive_pool;
	/* A shared receive has no bindings until it is matched. If it never is, it gets these. */
	const struct braid_bindings *fallback;
	bool is_shared;
};

/* Where an application's receives go. */
struct braid_receiver {
	struct braid_matcher *matcher;
	const struct braid_bindings *bound; /* NULL for a shared context */
	size_t multi_receive_min;
};

struct braid_peer {
	struct braid_channel channel;
	const struct braid_bindings *bound;
	struct braid_matcher *matcher; /* a copy of `bound->matcher`, to save a load */
	struct braid_queues queues;

	fi_addr_t name;	     /* for completions */
	fi_addr_t last_name; /* that it was given */
	unsigned name_count;
	unsigned message_count; /* unexpected or claimed */

	/* Sends and accesses. */
	struct braid_list fenced, outbox, awaiting, streams;
	struct braid_list unconfirmed; /* eager messages that await their receipts, in order */
	unsigned outbox_count;	       /* with those that are fenced */
	unsigned unfenced_count;       /* the application's, wherever they are */
	unsigned access_count;
	int send_budget;	/* what is left of BRAID_SEND_BUDGET; 0 under flow control */
	uint16_t flooder_count; /* the senders that share the rate to which it limits us */
	uint8_t own_flow_limits : 4, its_flow_limits : 4;
	bool prefers_streams : 1;
	bool is_established : 1;    /* of a connection */
	bool was_peeked_at : 1;	    /* in vain, since the channel last asked whether we await it */
	bool is_receipt_wanted : 1; /* for the message that is arriving */
	bool has_deferred_receipts : 1;
	bool is_closing : 1;
	uint32_t receipts_owed;
	uint32_t taken_when_watched; /* by a close */
	uint64_t silent_since_ns;    /* as far as closes have seen; or 0 */
	uint64_t paid_until_ns;	     /* until then, flow control lets nothing more start */
	struct braid_list replies;
	struct braid_list pending_link;

	/* Receives. One eager message at a time is unfinished, in one of these two. */
	struct braid_receive *filling_receive;
	struct braid_message *filling_message;
	struct braid_list streaming, pulling;

	struct braid_map known_keys;  /* its BRAID_KEY frames */
	struct braid_map shared_keys; /* the rails on which we gave it each of our keys */
	struct braid_list key_holder_link;
};

struct braid_engine {
	struct braid_list pending; /* peers with something to send */
	struct braid_peer **named; /* by fi_addr_t; NULL until first used */
	size_t name_capacity;
	const struct braid_bindings *bound; /* for each peer but a connection */
	uint64_t ticket_count;
	struct braid_pool send_pool, reply_pool, access_pool, service_pool;
	struct braid_map by_ticket;
	size_t unexpected_bytes, unexpected_count;
	unsigned flow_limits, flooder_count; /* that peers are under, and how many peers */
	size_t copied_bytes;		     /* of injects that have yet to leave */
	int64_t receipt_account_ns;
	uint64_t deferred_at_ns; /* of the oldest receipt that waits for a reply; or 0 */
	unsigned deferred_at_poll;
	struct braid_list key_holders; /* peers with keys of ours */
	bool is_closing;
	struct braid_hub hub;
};

static inline struct braid_engine *braid_engine_of(const struct braid_peer *peer)
{
	return container_of(braid_channel_hub(&peer->channel), struct braid_engine, hub);
}

static inline size_t braid_datagram_size_max(size_t frame_max)
{
	return frame_max ? braid_min(frame_max - sizeof(struct braid_envelope), BRAID_INJECT_MAX)
			 : 0;
}

void braid_matcher_open(struct braid_matcher *matcher);
/* After the engines that use it. */
void braid_matcher_close(struct braid_matcher *matcher);

/* `bindings` must outlive the engine. */
int braid_engine_open(struct braid_engine *engine, struct braid_site *site,
		      const struct braid_hub_config *config, const struct braid_bindings *bindings);
/* Returns the number of events. */
unsigned braid_engine_poll(struct braid_engine *engine);

/* Finds or makes the peer, and lists it in `named`. NULL if memory is short. */
struct braid_peer *braid_engine_name(struct braid_engine *engine, fi_addr_t name,
				     const struct braid_record *record);
/* The peer itself stays, with its operations: it may be named again. */
void braid_engine_forget_name(struct braid_engine *engine, fi_addr_t name, uint64_t id);
/* Tells peers to stop using the RDMA keys of an MR. */
void braid_engine_revoke(struct braid_engine *engine, uint64_t key);

/* Appends a line for each thing that it waits for. */
void braid_engine_describe(struct braid_engine *engine, char *text, size_t capacity);

void braid_engine_close(struct braid_engine *engine);

ssize_t braid_send_slowly(struct braid_peer *peer, const struct braid_operation *operation);
ssize_t braid_access(struct braid_peer *peer, const struct braid_access_args *args);
/* Cancels a posted receive with this context. One that is under way completes as usual. */
void braid_cancel(struct braid_matcher *matcher, const void *context);

#define BRAID_NEEDS_REPLY (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

BRAID_INLINE struct braid_counter *braid_counter_of(const struct braid_bindings *bound,
						    uint64_t flags)
{
	return bound->counters[braid_counted_kind(flags)];
}

BRAID_INLINE void braid_address_envelope(struct braid_envelope *envelope,
					 const struct braid_operation *operation, size_t length)
{
	envelope->kind = BRAID_EAGER;
	envelope->flags = (operation->flags & FI_TAGGED ? BRAID_IS_TAGGED : 0) |
			  (operation->flags & FI_REMOTE_CQ_DATA ? BRAID_HAS_DATA : 0);
	envelope->receipts = 0;
	envelope->length = length;
	envelope->tag = operation->tag;
	envelope->data = operation->flags & FI_REMOTE_CQ_DATA ? operation->data : 0;
}

BRAID_INLINE struct fi_cq_tagged_entry braid_send_entry(void *context, uint64_t flags)
{
	return (struct fi_cq_tagged_entry){
		.op_context = context,
		.flags = flags & (FI_RMA | FI_ATOMIC)
				 ? flags & (FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE)
				 : FI_SEND | (flags & (FI_MSG | FI_TAGGED))};
}

/* A message that fits one frame, and can leave now, needs no state. False for any other. */
BRAID_INLINE bool braid_send_quickly(struct braid_peer *peer,
				     const struct braid_operation *operation)
{
	const struct braid_bindings *bound = peer->bound;
	struct braid_completions *sent = bound->sent;
	bool is_reported = operation->flags & FI_COMPLETION;
	size_t length = operation->count == 1 ? operation->segments->iov_len : SIZE_MAX;
	size_t size = sizeof(struct braid_envelope) + length;

	if (unlikely(braid_skips_fast_paths || length > bound->inject_max ||
		     operation->flags & (BRAID_NEEDS_REPLY | FI_FENCE) || peer->outbox_count ||
		     (int)size > peer->send_budget ||
		     (is_reported && sent->promised == sent->capacity)))
		return false;

	struct braid_envelope *frame = braid_channel_reserve_whole(&peer->channel, size);
	if (unlikely(!frame))
		return false;
	peer->send_budget -= (int)size;
	braid_address_envelope(frame, operation, length);
	braid_copy(frame + 1, operation->segments->iov_base, length);
	braid_channel_send(&peer->channel, size, is_reported);
	if (is_reported) {
		sent->promised++;
		braid_completions_push(sent,
				       braid_send_entry(operation->context,
							operation->flags & (FI_MSG | FI_TAGGED)));
	}
	braid_count(braid_counter_of(bound, FI_SEND), 0);
	return true;
}

#endif
