/*
 * Frames to and from one peer over the network, once and in order: one sequence space over every
 * lane and carrier.
 *
 * A frame is kept until the peer's software acks it, even on RC. Promotion and failover are
 * therefore the same act: what is unacked goes out again by the current route.
 */
#ifndef BRAID_RELIABLE_RELIABLE_H
#define BRAID_RELIABLE_RELIABLE_H

#include "base/pool.h"
#include "path/paths.h"

#define BRAID_FRAME_POOLS 3

struct braid_reliable_upcalls {
	/* Must not send. The frame is valid only during the call, and may have any alignment. */
	void (*deliver)(void *owner, const char *frame, size_t size);
	/* Marks the prefix of a frame whose lent bytes cannot be read. Zeroes go in their place. */
	void (*void_frame)(void *prefix);
	/* The known rails are silent, and the peer's whole record may have others. */
	void (*wants_record)(void *owner);
	/* A FIN has come. Unless the peer has given up, all of its frames were delivered. */
	void (*peer_left)(void *owner, bool has_given_up);
	/* The reason goes after the peer's name. */
	void (*give_up)(void *owner, const char *reason);
};

/* What all the peers of an endpoint share. */
struct BRAID_PRIVATE braid_reliable_common {
	struct braid_reliable_upcalls upcalls;
	struct braid_pool frame_pools[BRAID_FRAME_POOLS];
	const struct braid_local *local;
	const unsigned *poll_count;
	size_t peers_expected;
	bool sends_datagrams; /* a copy of the local's, for the fast path */
};

struct BRAID_PRIVATE braid_outbound {
	struct braid_frame *oldest, *unsent, *newest, *reserved;
	/* acked <= sent <= queued: the first sequence number that is not. */
	uint32_t acked, sent, queued;
	uint32_t lost_count;
	uint8_t window_code; /* that `peer_window` came from */
	bool has_doubts;     /* a frame may have a `doubted_lane` */
	uint32_t peer_window;
	uint32_t burst_length, burst_poll; /* frames sent since that poll */
	uint32_t starved_at;		   /* the frame for which there was last no memory */
	uint64_t starved_since_ns;
};

struct BRAID_PRIVATE braid_inbound {
	uint32_t expected, first;	  /* `first` is what was expected when this was made */
	uint32_t owed_count;		  /* frames not acked yet */
	struct braid_early_frame **early; /* by sequence number, modulo the window */
	struct braid_sender_note sender;
	uint32_t early_count;
	struct braid_echoes echoes;
	bool wants_ack_now, has_owed_for_a_tick;
};

struct BRAID_PRIVATE braid_timer {
	uint64_t deadline_ns; /* 0: not running */
	uint64_t progressed_at_ns;
	uint64_t stuck_since_ns; /* the first answer that brought no progress, or 0 */
	uint64_t timed_at_ns;	 /* on the host's clock; 0 if no round trip is being timed */
	uint32_t timed_serial;
	uint32_t round_trip_ns, deviation_ns;
	uint8_t timed_lane, backoff;
	bool has_progressed, wants_answer;
};

struct BRAID_PRIVATE braid_reliable {
	struct braid_reliable_common *common;
	void *owner;
	uint64_t own_id, peer_id; /* as they stand in the packets that we send */
	struct braid_outbound out;
	struct braid_inbound in;
	struct braid_timer timer;
	uint8_t fins_left;
	bool has_given_up;
	struct braid_paths paths;
};

/* What must be kept of an idle peer, to go on where it stopped. */
struct BRAID_PRIVATE braid_reliable_snapshot {
	uint32_t next_sequence, expected;
	uint32_t round_trip_ns;
	struct braid_paths_snapshot paths;
};

struct braid_reliable_setup {
	struct braid_reliable_common *common;
	void *owner;
	uint64_t own_id, peer_id;
	uint64_t masked_peer_id; /* by which packets name the peer */
	struct braid_paths_setup paths;
};

/* `poll_count` changes with each poll. It and `local` must outlive the rest. */
void braid_reliable_common_init(struct braid_reliable_common *common,
				const struct braid_local *local, const unsigned *poll_count,
				struct braid_reliable_upcalls upcalls);
/* Frees the spare frames. It is also the last call. */
void braid_reliable_common_trim(struct braid_reliable_common *common);

/* The more peers there may be, the smaller is the window before a peer's first answer. */
static inline void braid_reliable_expect_peers(struct braid_reliable_common *common, size_t count)
{
	common->peers_expected = count;
}

/* datagram.c. Both depend on the rails alone, and so are the same for every peer. */
unsigned braid_datagram_links(const struct braid_rail_view *rails);
/* The longest frame that can be sent as a datagram. 0 if there would be no link. */
size_t braid_datagram_frame_max(const struct braid_rail_view *rails);

/* reliable.c */

/* `reliable` must be all zeroes. */
void braid_reliable_init(struct braid_reliable *reliable, const struct braid_reliable_setup *setup);
/* From now on the peer's packets are only answered with FINs. This is safe at any time. */
void braid_reliable_stop(struct braid_reliable *reliable, bool has_given_up);
/* Drops every frame. Returns whether one from the owner was unacked. */
bool braid_reliable_discard(struct braid_reliable *reliable);
void braid_reliable_destroy(struct braid_reliable *reliable);

/* Whether a snapshot would hold all that matters. */
bool braid_reliable_is_idle(const struct braid_reliable *reliable);
struct braid_reliable_snapshot braid_reliable_save(const struct braid_reliable *reliable);
void braid_reliable_restore(struct braid_reliable *reliable,
			    const struct braid_reliable_snapshot *snapshot);

/* Whether the peer has our latest record. */
static inline bool braid_reliable_is_told(const struct braid_reliable_snapshot *snapshot,
					  const struct braid_local *local)
{
	return braid_paths_snapshot_revision(&snapshot->paths) == local->self.revision;
}

static inline struct braid_paths *braid_reliable_paths(struct braid_reliable *reliable)
{
	return &reliable->paths;
}

/* Sends our record, unless the peer has it. */
void braid_reliable_introduce(struct braid_reliable *reliable);
/* Probes until the peer answers, or is given up. */
void braid_reliable_check_on_peer(struct braid_reliable *reliable);
/* Sends what is due. Call it when the task is ready. */
void braid_reliable_serve(struct braid_reliable *reliable);
/* Returns whether it needs more ticks. */
bool braid_reliable_tick(struct braid_reliable *reliable);
/* The time that counts towards FI_BRAID_TIMEOUT. */
uint64_t braid_reliable_silence_ns(const struct braid_reliable *reliable);

/* The sequence numbers of the next frame to be queued, to be acked, and to be delivered. */
static inline uint32_t braid_reliable_queued(const struct braid_reliable *reliable)
{
	return reliable->out.queued;
}

static inline uint32_t braid_reliable_acked(const struct braid_reliable *reliable)
{
	return reliable->out.acked;
}

static inline uint32_t braid_reliable_expected(const struct braid_reliable *reliable)
{
	return reliable->in.expected;
}

static inline bool braid_reliable_has_sent(const struct braid_reliable *reliable,
					   const struct braid_header *header)
{
	return header->to == reliable->peer_id && header->from == reliable->own_id;
}

/* outbound.c. channel/channel.h says what each of these does. */
void *braid_reliable_reserve(struct braid_reliable *reliable, size_t *size, size_t least);
void braid_reliable_commit(struct braid_reliable *reliable, size_t size);
void braid_reliable_send(struct braid_reliable *reliable, size_t size, bool poll_follows);
size_t braid_reliable_lend(struct braid_reliable *reliable, struct iovec prefix, struct iovec data);
void braid_reliable_recall(struct braid_reliable *reliable, uint32_t mark);
/* brief.c */
void *braid_reliable_reserve_brief(struct braid_reliable *reliable, size_t size, bool is_inline);
void braid_reliable_send_brief(struct braid_reliable *reliable, void *body, size_t size,
			       bool is_inline);
/* A packet with a full header has come by the connection. Brief ones may follow, if it is ours. */
void braid_reliable_keep_step(struct braid_reliable *reliable,
			      struct braid_rc_connection *connection,
			      const struct braid_header *header);
/* False if the packet is dropped. */
bool braid_reliable_take_brief(struct braid_rc_connection *connection, char *packet, size_t size);

/* transmit.c */
void braid_reliable_transmit(struct braid_reliable *reliable);

/* inbound.c */

/* Takes a frame that came by RC, or by the way the last datagram came. False for all else. */
bool braid_reliable_take_usual(struct braid_reliable *reliable, struct braid_carrier *carrier,
			       const struct braid_header *header, const char *body, size_t size);
/* Whether the kind exists, and may come by this carrier with this size of body. */
bool braid_reliable_admits(const struct braid_reliable_common *common,
			   const struct braid_carrier *carrier, unsigned kind, size_t size);
/* Takes any packet that is admitted. */
void braid_reliable_take(struct braid_reliable *reliable, struct braid_carrier *carrier,
			 const struct braid_header *header, const char *body, size_t size);

/* fin.c */

/* Repeats a FIN until it is answered, for less than a second. */
void braid_reliable_start_leaving(struct braid_reliable *reliable);
/* Sends one FIN, for a peer that may not be there. */
void braid_reliable_send_fin(struct braid_reliable *reliable);

static inline bool braid_reliable_is_leaving(const struct braid_reliable *reliable)
{
	return reliable->fins_left;
}

#endif
