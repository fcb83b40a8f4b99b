/*
 * A channel gives the layer above two services towards one peer: frames that arrive once and in
 * order, and transfers straight to or from the peer's memory. A hub holds an endpoint's channels
 * and links.
 */
#ifndef BRAID_CHANNEL_CHANNEL_H
#define BRAID_CHANNEL_CHANNEL_H

#include "base/host.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/secret.h"
#include "wire/record.h"
#include "link/shm.h"
#include "memory/cache.h"

/* Every link takes a frame of this size. */
#define BRAID_FRAME_MIN 480
#define BRAID_FRAME_POOLS 3
#define BRAID_TEXT_SIZE 400

enum braid_channel_state {
	BRAID_CHANNEL_IDLE, /* has sent nothing */
	BRAID_CHANNEL_CONNECTING,
	BRAID_CHANNEL_OPEN,
	/* Final. */
	BRAID_CHANNEL_CLOSED, /* by the peer, and all that it sent has arrived */
	BRAID_CHANNEL_FAILED,
};

struct braid_channel {
	/*
	 * The link that we send on. At most one is set, and for life: frames on two ordered paths
	 * would have no order.
	 */
	struct braid_shm_peer *shm_tx;
	struct braid_remote *network_tx;
	enum braid_channel_state state : 8;
	bool is_connection : 1, is_client : 1;
	bool was_disconnected : 1;   /* by this side */
	bool has_unheard_frames : 1; /* the peer's ring could not be taken on */
	unsigned alias_count : 20;   /* channels that were merged into this one */
	uint8_t visit_count, quiet_visits;
	bool is_unnamed; /* the application has removed its names; set by the layer above */
	bool is_gone;	 /* it has ended by the peer's act, not by our giving up */

	struct braid_hub *hub;
	struct braid_record *record;
	struct braid_shm_peer *shm;
	struct braid_remote *remote;
	struct braid_dormant *dormant; /* instead of the remote, while the peer is idle */
	struct braid_pmix_fetch *fetch;
	uint64_t connecting_since_ns, retry_at_ns, visit_at_ns;
	struct braid_list link, active_link, ending_link;
	char *close_reason; /* why it ended */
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
	/*
	 * Set if this channel, known by rank or port, turned out to lead to another channel's peer.
	 */
	struct braid_channel *merged_into;
};

/* Moves the first `length` bytes. It belongs to the channel until `finish` runs. */
struct braid_transfer {
	const struct braid_buffer *local;
	size_t length;
	bool is_write;
	bool is_peer_busy; /* it probably has as much to copy from us */
	/*
	 * Nothing touches `local` once this runs. After a failed write, frames that are sent from
	 * now on reach the peer only when no more of that write can land.
	 */
	void (*finish)(struct braid_transfer *transfer, bool has_succeeded);

	struct braid_list link;
	struct braid_remote *owner;
	struct braid_pinning *pinning;
	size_t started;
	unsigned fragment_count; /* under way */
	bool has_failed;
	struct braid_shm_pull on_node;

	struct braid_exposure exposure;
};

struct braid_hub_upcalls {
	/* These two make and free the layer above's own object, which holds the channel. */
	struct braid_channel *(*create)(struct braid_hub *hub);
	void (*destroy)(struct braid_channel *channel);
	/* The peer's id has become known. */
	void (*met)(struct braid_channel *channel);
	/* Must not send. The frame is valid only during the call, and may have any alignment. */
	void (*deliver)(void *channel, const char *frame, size_t size);
	/* Marks the prefix of a frame whose lent bytes cannot be read. Zeroes go in their place. */
	void (*void_frame)(void *prefix);
	/* Whether anything depends on the peer being alive. */
	bool (*awaits)(struct braid_channel *channel);
	/* Before `ended`: a connection request has failed. `error` is positive. */
	void (*refused)(struct braid_channel *channel, int error, struct iovec data);
	/* Runs once, after the last delivery. No frame refers to lent memory any more. */
	void (*ended)(struct braid_channel *channel, bool has_lost_frames);
	/* Instead of `ended`: the channel, which has carried nothing, was merged into another. */
	void (*merged)(struct braid_channel *channel);
	/* Whether messages from the peer still await their receives. */
	bool (*has_unread)(struct braid_channel *channel);
	/* Whether anything still refers to a channel that has ended. If not, it is destroyed. */
	bool (*holds)(struct braid_channel *channel);
};

/* What the user has been told of a rail. */
struct braid_rail_log {
	uint64_t paid_until_ns;	  /* each line moves it on */
	uint64_t lost_peer_at_ns; /* when it last lost a peer, if it has regained none since */
	unsigned revision;
	bool was_up;
};

enum braid_bootstrap_socket {
	BRAID_BOOTSTRAP_OWN,
	BRAID_BOOTSTRAP_QUERY_V4,
	BRAID_BOOTSTRAP_QUERY_V6,
	BRAID_BOOTSTRAP_SOCKETS
};

/* What the hubs need from those who poll them. */
struct braid_attention {
	bool has_deferred_frames; /* a poll must come before their sends are reported complete */
	/*
	 * Shared with the progress thread, which holds no lock. While it is prompt, it polls each
	 * millisecond, since receipts or frames may be waiting for a poll.
	 */
	atomic_bool was_asked, is_prompt;
	struct braid_ticker *progress_thread;
};

static inline void braid_ask_for_promptness(struct braid_attention *attention)
{
	if (atomic_load_explicit(&attention->was_asked, memory_order_relaxed))
		return;
	atomic_store(&attention->was_asked, true);
	if (!atomic_load(&attention->is_prompt) && attention->progress_thread)
		braid_host_rouse_ticker(attention->progress_thread);
}

/* What the hubs of a domain share. */
struct braid_site {
	struct braid_attention attention;
	struct braid_settings settings;
	struct braid_rails rails;
	struct braid_cache cache;
};

enum braid_hub_kind {
	BRAID_HUB_PEERS,
	BRAID_HUB_DATAGRAMS,   /* frames are sent once, whole, and may be lost */
	BRAID_HUB_CONNECTIONS, /* it has no address, and a channel for each connection */
};

/* Who may reach a hub. */
struct braid_hub_config {
	enum braid_hub_kind kind;
	const struct braid_ip_port *bootstrap; /* NULL for none */
	struct braid_secret secret;
};

/* The ids of peers whose channels were destroyed, so that a late packet cannot start one anew. */
struct braid_departed {
	struct braid_map ids;
	uint64_t *recent; /* a ring of those that may be forgotten in their turn */
	size_t recent_count;
};

struct braid_hub {
	struct braid_list hot;	  /* carriers to poll every time */
	struct braid_list ready;  /* remotes with something to send */
	struct braid_list ending; /* channels */
	unsigned polls_until_clock;
	uint64_t masked_id; /* by which packets name this hub */
	enum braid_hub_kind kind;
	unsigned links; /* that the settings and its kind allow */
	struct braid_hub_upcalls upcalls;
	struct braid_map by_id, by_rank, by_bootstrap;
	struct braid_pool frame_pools[BRAID_FRAME_POOLS], fragment_pool;

	struct braid_list channels; /* in the order of their next visit */
	struct braid_list active;   /* channels with a timer running */
	/* Skips time in which this process was stopped, so that no peer is blamed for it. */
	uint64_t now_ns;
	uint64_t host_now_ns, tick_at_ns, tend_at_ns, epoch_at_ns;
	uint32_t epoch, sender_count, last_sender_count, silent_epochs;
	unsigned next_cold, syscall_at_poll;
	size_t peers_expected; /* the layers above keep it at the size of the address vector */

	const struct braid_settings *settings;
	struct braid_rails *rails;
	struct braid_cache *cache;
	struct braid_attention *attention;
	unsigned carrier_count;
	struct braid_carrier *carriers[BRAID_RAIL_MAX + BRAID_NIC_MAX];
	struct braid_carrier *by_rail[BRAID_RAIL_MAX];
	struct braid_rc *rc_by_nic[BRAID_NIC_MAX];
	bool nic_lacks_rc[BRAID_NIC_MAX];
	struct braid_rail_log rail_logs[BRAID_RAIL_MAX];
	char rejections[BRAID_TEXT_SIZE]; /* why RDMA ports are unusable */
	bool has_explained_udp, has_explained_version, has_explained_memlock;
	bool is_leaving;
	int bootstrap_sockets[BRAID_BOOTSTRAP_SOCKETS]; /* -1 until needed */
	struct braid_link_stats bootstrap_stats;
	struct braid_secret secret;
	struct braid_departed departed;

	struct braid_shm shm;
	struct braid_record self;
	uint8_t first_revision; /* of the record that was published */
	size_t encoded_record_size;
	uint8_t encoded_record[BRAID_RECORD_SIZE_MAX];
};

/* The longest frame that a hub for datagrams can send. 0 if it would have no link. */
size_t braid_datagram_frame_max(const struct braid_rails *rails);

/* Opens the links, and the bootstrap port if there is one. `site` must outlive the hub. */
int braid_hub_open(struct braid_hub *hub, struct braid_site *site,
		   const struct braid_hub_config *config, const struct braid_hub_upcalls *upcalls);
/* Returns the number of events. */
unsigned braid_hub_poll(struct braid_hub *hub);
/* Each poll starts with shared memory, so that link keeps the count. */
static inline unsigned braid_hub_poll_count(const struct braid_hub *hub)
{
	return hub->shm.poll_count;
}

/* Lets any arrival end the nap. False if one has come already, and needs a poll. */
bool braid_hub_arm(struct braid_hub *hub, struct braid_nap *nap);
/* Makes the next poll read the clock, for callers that poll seldom. */
static inline void braid_hub_expire_clock(struct braid_hub *hub)
{
	hub->polls_until_clock = 1;
}

/* Closing: poll until nothing is undelivered, leave, poll until it has left, close. */
size_t braid_channel_undelivered(const struct braid_channel *channel);
/*
 * The same, plus what lies in a ring. A hub's rings outlive it, but the chunks of one closed
 * connection do not.
 */
size_t braid_channel_unread(const struct braid_channel *channel);
/* Changes whenever the peer takes a frame. */
uint32_t braid_channel_taken(const struct braid_channel *channel);
void braid_hub_leave(struct braid_hub *hub);
/* Ends within a second of polling, whatever the peers do. */
bool braid_hub_has_left(const struct braid_hub *hub);
void braid_hub_close(struct braid_hub *hub);
/* In the child of a fork: lets go of the sockets by which peers judge that the parent lives. */
void braid_hub_disown(struct braid_hub *hub);

/* Finds or makes the channel, and connects to nobody. NULL if memory is short. */
struct braid_channel *braid_channel_to(struct braid_hub *hub, const struct braid_record *record);
bool braid_hub_has_in_job(const struct braid_hub *hub, const struct braid_record *record);
/* Whether braid_channel_to would find one. */
bool braid_hub_knows(const struct braid_hub *hub, const struct braid_record *record);
/* The port is queried again when it is next named, in case it has a new owner. */
void braid_hub_forget_bootstrap(struct braid_hub *hub, const struct braid_ip_port *bootstrap);
/* The `ended` upcall follows, from a poll. The text goes after the peer's name. */
void braid_channel_fail(struct braid_channel *channel, const char *format, ...) BRAID_PRINTF(2);
/* Appends a line for each way to the peer, with what is under way on it. */
void braid_channel_describe(const struct braid_channel *channel, char *text, size_t capacity);
const char *braid_channel_close_reason(const struct braid_channel *channel);

static inline bool braid_channel_has_ended(const struct braid_channel *channel)
{
	return channel->state >= BRAID_CHANNEL_CLOSED;
}

void *braid_channel_reserve_slowly(struct braid_channel *channel, size_t *size, size_t least);
void *braid_remote_reserve(struct braid_remote *remote, size_t *size, size_t least);
void braid_remote_commit(struct braid_remote *remote, size_t size);
void braid_remote_transmit(struct braid_remote *remote);
void braid_remote_send(struct braid_remote *remote, size_t size, bool poll_follows);

BRAID_INLINE void *braid_channel_reserve_on_link(struct braid_channel *channel, size_t *size,
						 size_t least)
{
	if (channel->shm_tx)
		return braid_shm_reserve(channel->shm_tx, size, least);
	return channel->network_tx ? braid_remote_reserve(channel->network_tx, size, least) : NULL;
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
		braid_remote_commit(channel->network_tx, size);
}

BRAID_INLINE void braid_channel_flush(struct braid_channel *channel)
{
	if (channel->network_tx)
		braid_remote_transmit(channel->network_tx);
}

/* Commits and flushes. In a long burst a frame may wait for others, if a poll is sure to follow. */
BRAID_INLINE void braid_channel_send(struct braid_channel *channel, size_t size, bool poll_follows)
{
	if (channel->shm_tx)
		braid_shm_commit(channel->shm_tx, size);
	else
		braid_remote_send(channel->network_tx, size, poll_follows);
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

/* Says where the peer can read a buffer, if it can. Unpin the result once it has done so. */
struct braid_pinning *braid_channel_expose(struct braid_channel *channel,
					   const struct braid_buffer *buffer,
					   struct braid_exposure *exposure);
/* A bit for each of our rails that has an open connection to the peer. */
unsigned braid_channel_rdma_rails(const struct braid_channel *channel);
/* Says how the peer can reach an MR on those rails. False if it cannot. */
bool braid_channel_expose_mr(struct braid_channel *channel, struct braid_cache_entry *entry,
			     struct braid_exposure *exposure);
/* Calls `transfer->finish` once, at once or from a later poll. */
void braid_channel_transfer(struct braid_channel *channel, struct braid_transfer *transfer);

#endif
