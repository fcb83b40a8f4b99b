/*
 * A channel gives the layer above two services towards one peer: frames that arrive once and in
 * order, and transfers straight to or from the peer's memory. channel/hub.h makes channels.
 */
#ifndef BRAID_CHANNEL_CHANNEL_H
#define BRAID_CHANNEL_CHANNEL_H

#include "bulk/bulk.h"
#include "link/shm.h"
#include "reliable/reliable.h"

enum braid_channel_state {
	BRAID_CHANNEL_IDLE, /* it has sent nothing */
	BRAID_CHANNEL_CONNECTING,
	BRAID_CHANNEL_OPEN,
	/* The rest are final. */
	BRAID_CHANNEL_CLOSED,	    /* by the peer, and all that it sent has arrived */
	BRAID_CHANNEL_DISCONNECTED, /* by this side */
	BRAID_CHANNEL_MERGED, /* its rank or port turned out to lead to another channel's peer */
	BRAID_CHANNEL_FAILED,
};

struct BRAID_PRIVATE braid_channel {
	/*
	 * The link that we send on. At most one is set, and for life: frames on two ordered paths
	 * would have no order.
	 */
	struct braid_shm_peer *shm_tx;
	struct braid_reliable *network_tx;
	enum braid_channel_state state : 8;
	bool is_connection : 1, is_client : 1;
	bool is_aside : 1;  /* a connection that a census has made */
	bool is_parked : 1; /* such a one, which its peer has yet to take */
	bool was_silence_told : 1;
	bool has_unheard_frames : 1; /* the peer's ring could not be taken on */
	bool has_left_node : 1;	     /* the peer's shared-memory socket was found gone */
	unsigned alias_count : 20;   /* channels that were merged into this one */
	uint8_t visit_count, quiet_visits;
	bool is_unnamed; /* the application has removed its names */
	bool is_gone;	 /* the peer has closed or died, and was not just given up */

	struct braid_hub *hub;
	struct braid_record *record;
	struct braid_shm_peer *shm;
	struct braid_remote *remote;
	struct braid_reliable_snapshot *snapshot; /* instead of the remote, while it is idle */
	struct braid_pmix_fetch *fetch;
	uint64_t connecting_since_ns, retry_at_ns, visit_at_ns;
	struct braid_list link, timed_link, ending_link;
	char *close_reason;
	union {
		struct {
			uint64_t query_nonce, queried_key;
		};
		/* Of a connection. */
		struct {
			struct braid_connector *connector;
			uint64_t token; /* the peer's id on the wire; its complement is ours */
		};
	};
	struct braid_channel *merged_into;
};

static inline struct braid_hub *braid_channel_hub(const struct braid_channel *channel)
{
	return channel->hub;
}

/* A poll may replace it. */
static inline const struct braid_record *braid_channel_record(const struct braid_channel *channel)
{
	return channel->record;
}

static inline enum braid_channel_state braid_channel_state(const struct braid_channel *channel)
{
	return channel->state;
}

static inline bool braid_channel_has_ended(const struct braid_channel *channel)
{
	return channel->state >= BRAID_CHANNEL_CLOSED;
}

static inline bool braid_channel_has_failed(const struct braid_channel *channel)
{
	return channel->state == BRAID_CHANNEL_FAILED;
}

static inline bool braid_channel_has_left_node(const struct braid_channel *channel)
{
	return channel->has_left_node;
}

/* The channel itself, unless it was merged into another. */
static inline struct braid_channel *braid_channel_survivor(struct braid_channel *channel)
{
	return channel->merged_into ? channel->merged_into : channel;
}

static inline bool braid_channel_is_connection(const struct braid_channel *channel)
{
	return channel->is_connection;
}

static inline bool braid_channel_is_aside(const struct braid_channel *channel)
{
	return channel->is_aside;
}

static inline bool braid_channel_is_client(const struct braid_channel *channel)
{
	return channel->is_client;
}

static inline bool braid_channel_uses_shm(const struct braid_channel *channel)
{
	return channel->shm;
}

/* A peer whose names the application has removed is given up if it stays silent. */
static inline void braid_channel_set_unnamed(struct braid_channel *channel, bool is_unnamed)
{
	channel->is_unnamed = is_unnamed;
}

/* The `ended` upcall follows, from a poll. The text goes after the peer's name. */
void braid_channel_fail(struct braid_channel *channel, const char *format, ...) BRAID_PRINTF(2);
/* The two common reasons for that. */
void braid_channel_reject_frame(struct braid_channel *channel);
void braid_channel_give_up_for_memory(struct braid_channel *channel);
/* Ends a connection now, and tells the peer. Never call it from an upcall. */
void braid_channel_disconnect(struct braid_channel *channel);
const char *braid_channel_close_reason(const struct braid_channel *channel);
/* Whether it has ended because the peer has closed or died, as its host has told. */
bool braid_channel_peer_is_gone(const struct braid_channel *channel);
/* Notes each way to the peer, with what is under way on it; or only those that are down. */
void braid_channel_note_lanes(const struct braid_channel *channel, bool only_faults,
			      struct braid_account *account);

/* Frames that a close of the hub would lose. */
size_t braid_channel_undelivered(const struct braid_channel *channel);
/*
 * The same, plus what lies in a ring. A hub's rings outlive it, but the chunks of one closed
 * connection do not.
 */
size_t braid_channel_unread(const struct braid_channel *channel);
/* Changes whenever the peer takes a frame. */
uint32_t braid_channel_taken(const struct braid_channel *channel);

void *braid_channel_reserve_slowly(struct braid_channel *channel, size_t *size, size_t least);

BRAID_INLINE void *braid_channel_reserve_on_link(struct braid_channel *channel, size_t *size,
						 size_t least)
{
	if (channel->shm_tx)
		return braid_shm_reserve(channel->shm_tx, size, least);
	return channel->network_tx ? braid_reliable_reserve(channel->network_tx, size, least)
				   : NULL;
}

/*
 * Space, 8-byte aligned, for a frame of `*size` bytes, or of fewer if it says so, but of at least
 * `least`. NULL if there is none: a poll will make some, provided that `least` is within
 * BRAID_FRAME_MIN.
 */
BRAID_INLINE void *braid_channel_reserve(struct braid_channel *channel, size_t *size, size_t least)
{
	if (likely(channel->shm_tx || channel->network_tx))
		return braid_channel_reserve_on_link(channel, size, least);
	return braid_channel_reserve_slowly(channel, size, least);
}

BRAID_INLINE void *braid_channel_reserve_whole(struct braid_channel *channel, size_t size)
{
	return braid_channel_reserve(channel, &(size_t){size}, size);
}

/* The same, only where that and braid_channel_send_in_ring make no call. Otherwise NULL. */
BRAID_INLINE void *braid_channel_reserve_in_ring(struct braid_channel *channel, size_t size)
{
	if (!channel->shm_tx || unlikely(!braid_shm_has_room(channel->shm_tx, size)))
		return NULL;
	return braid_shm_next_frame(channel->shm_tx);
}

BRAID_INLINE void braid_channel_send_in_ring(struct braid_channel *channel, size_t size)
{
	braid_shm_publish(channel->shm_tx, size, 0);
}

BRAID_INLINE bool braid_channel_is_connected_by_rc(const struct braid_channel *channel)
{
	return channel->network_tx && braid_lane_is_connected(braid_paths_primary(
					      braid_reliable_paths(channel->network_tx)));
}

/* For such a channel: the same pair, for a whole message that can leave now, inline or not. */
BRAID_INLINE void *braid_channel_reserve_brief(struct braid_channel *channel, size_t size,
					       bool is_inline)
{
	return braid_reliable_reserve_brief(channel->network_tx, size, is_inline);
}

BRAID_INLINE void braid_channel_send_brief(struct braid_channel *channel, void *frame, size_t size,
					   bool is_inline)
{
	braid_reliable_send_brief(channel->network_tx, frame, size, is_inline);
}

BRAID_INLINE void braid_channel_prefetch_ring(const struct braid_channel *channel)
{
	__builtin_prefetch(braid_shm_next_frame(channel->shm_tx), 1);
}

/* Whether shared memory has room for frames of `size` bytes in all, with their prefixes. */
static inline bool braid_channel_takes_at_once(struct braid_channel *channel, size_t size)
{
	return channel->shm_tx && braid_shm_takes_at_once(channel->shm_tx, size);
}

/* Must follow each reservation. The frame may wait for a flush. */
BRAID_INLINE void braid_channel_commit(struct braid_channel *channel, size_t size)
{
	if (channel->shm_tx)
		braid_shm_commit(channel->shm_tx, size);
	else
		braid_reliable_commit(channel->network_tx, size);
}

BRAID_INLINE void braid_channel_flush(struct braid_channel *channel)
{
	if (channel->network_tx)
		braid_reliable_transmit(channel->network_tx);
}

/* Commits and flushes. In a long burst a frame may wait for others, if a poll is sure to follow. */
BRAID_INLINE void braid_channel_send(struct braid_channel *channel, size_t size, bool poll_follows)
{
	if (channel->shm_tx)
		braid_shm_commit(channel->shm_tx, size);
	else
		braid_reliable_send(channel->network_tx, size, poll_follows);
}

/*
 * Queues frames that each hold `prefix` and then more of `data`, and returns how much of it they
 * took. The data must stay as it is until those frames are recalled, or the channel ends.
 */
size_t braid_channel_lend(struct braid_channel *channel, struct iovec prefix, struct iovec data);
/* A mark that lies behind all the frames that were lent so far. */
uint32_t braid_channel_lending_mark(const struct braid_channel *channel);
/* The peer has answered the frames before the mark, so a resend of one need not hold their data. */
void braid_channel_recall(struct braid_channel *channel, uint32_t mark);
/* Whether each packet is a system call. */
bool braid_channel_uses_syscalls(const struct braid_channel *channel);

/* Whether the peer had better read it by RDMA than get it in frames. */
bool braid_channel_favours_rdma(const struct braid_channel *channel,
				const struct braid_buffer *buffer);
/* Asks for a first connection now. False if it has one, or will not get one soon. */
bool braid_channel_seek_rdma(struct braid_channel *channel);
/* NULL if the peer will not read it by RDMA. Unpin it once the peer has done so. */
struct braid_pinning *braid_channel_pin(struct braid_channel *channel,
					const struct braid_buffer *buffer);
/* Whether it is ready, for each rail that has a connection now. */
bool braid_channel_is_pinned(struct braid_channel *channel, struct braid_pinning *pinning);
/* Says where the peer can read a buffer. False if it cannot. `pinning` is ready, or NULL. */
bool braid_channel_expose(struct braid_channel *channel, const struct braid_buffer *buffer,
			  struct braid_pinning *pinning, struct braid_exposure *exposure);
/* A bit for each of our rails that has an open connection to the peer. */
unsigned braid_channel_rdma_rails(const struct braid_channel *channel);
/* The same two steps for an MR, on those rails. The second needs a pinning. */
struct braid_pinning *braid_channel_pin_mr(struct braid_channel *channel,
					   struct braid_cache_entry *mr);
bool braid_channel_expose_mr(struct braid_channel *channel, struct iovec range,
			     struct braid_pinning *pinning, struct braid_exposure *exposure);

/* NULL unless we can copy from the peer's memory on this node. Use it before the next poll. */
static inline struct braid_choice *braid_channel_choice(const struct braid_channel *channel)
{
	struct braid_shm_peer *peer = channel->shm;

	return peer && peer->process && !peer->is_self ? &peer->choice : NULL;
}

/* Calls `transfer->finish` once, at once or from a later poll. */
void braid_channel_transfer(struct braid_channel *channel, struct braid_transfer *transfer);

#endif
