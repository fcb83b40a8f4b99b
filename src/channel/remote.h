/*
 * The network half of a channel: one sequence space over every carrier. Private to this layer.
 *
 * A frame is kept until the peer's software acks it, even on RC. Promotion and failover are
 * therefore the same act: what is unacked goes out again by the current route.
 */
#ifndef BRAID_CHANNEL_REMOTE_H
#define BRAID_CHANNEL_REMOTE_H

#include "base/host.h"
#include "channel/channel.h"
#include "channel/wire.h"

enum braid_frame_state {
	BRAID_FRAME_UNSENT,
	BRAID_FRAME_ON_DATAGRAM,
	BRAID_FRAME_ON_RC,
	BRAID_FRAME_LOST,
	BRAID_FRAME_HELD, /* by the peer, behind a gap */
};

struct braid_frame {
	struct braid_frame *next;
	struct iovec lent;
	uint32_t serial; /* of its last datagram */
	uint16_t body_size;
	uint16_t pieces_sent_size;
	uint8_t state, pool;
	struct braid_header header;
	char body[];
};

struct braid_outbound {
	struct braid_frame *oldest, *unsent, *newest, *reserved;
	/* acked <= sent <= queued: the first sequence number that is not. */
	uint32_t acked, sent, queued;
	uint32_t serial;
	uint32_t datagram_count, lost_count; /* frames in those two states */
	uint32_t peer_window;

	uint32_t congestion_window, slow_start_limit, growth_credit;
	uint32_t recovery_serial; /* losses up to here belong to an episode already answered */
	bool was_limited;
};

struct braid_inbound {
	uint32_t expected;
	uint32_t owed_count; /* frames not acked yet */
	uint32_t epoch;
	uint32_t held_count;
	struct braid_held **held;      /* by sequence number, modulo the window */
	struct braid_carrier *carrier; /* of the last frame */
	uint16_t echo;
	bool wants_ack_now, has_owed_for_a_tick;
};

struct braid_timer {
	uint64_t deadline_ns; /* 0: not running */
	uint64_t progressed_at_ns, answered_at_ns;
	uint64_t timed_at_ns; /* on the host's clock; 0 if no round trip is being timed */
	uint32_t timed_serial, probe_serial;
	uint32_t round_trip_ns, deviation_ns;
	uint8_t backoff;
	bool has_progressed, wants_answer, is_probing;
};

/* A datagram route, and the peer's rail at its far end. */
struct braid_path {
	struct braid_route route; /* with no carrier if there is none */
	uint8_t peer_rail;
};

struct braid_search {
	uint64_t upgrade_at_ns;
	uint32_t round_serial; /* of the first hello in the last round */
	uint16_t next_candidate;
	uint16_t rails_tried;
	uint8_t upgrade_backoff;
	uint8_t strikes; /* rounds in a row that only another path answered */
	bool has_struck, has_better, has_heard_near;
};

struct braid_promotion {
	struct braid_rc_connection *connection;
	uint64_t cool_until_ns, stuck_since_ns;
	uint32_t heat;
	uint32_t attempt, peer_attempt;
	uint8_t peer_rail;
	uint8_t failures;
	bool is_open; /* both ends are connected */
};

struct braid_remote {
	struct braid_channel *channel;
	struct braid_hub *hub;
	struct braid_list ready_link;
	struct braid_outbound out;
	struct braid_inbound in;
	struct braid_path path, return_path;
	struct braid_promotion rc;
	struct braid_timer timer;
	struct braid_search search;
	struct braid_list transfers; /* with chunks yet to start */
	bool is_known;		     /* to the peer */
	uint8_t farewells_left;
};

static inline void braid_channel_activate(struct braid_channel *channel)
{
	braid_list_enlist(&channel->hub->active, &channel->active_link);
}

static inline void braid_remote_make_ready(struct braid_remote *remote)
{
	braid_list_enlist(&remote->hub->ready, &remote->ready_link);
}

static inline void braid_hub_use(struct braid_hub *hub, struct braid_carrier *carrier)
{
	carrier->was_used = true;
	braid_list_enlist(&hub->hot, &carrier->hot_link);
}

static inline bool braid_carrier_is_rc(const struct braid_carrier *carrier)
{
	return !carrier->ops->aim;
}

/* Serials cross the wire cut to 16 bits. */
static inline uint32_t braid_remote_widen_echo(const struct braid_remote *remote, uint16_t echo)
{
	return remote->out.serial - (uint16_t)(remote->out.serial - echo);
}

static inline bool braid_is_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* hub.c */
void braid_hub_add_carrier(struct braid_hub *hub, struct braid_carrier *carrier);
void braid_hub_share_windows(struct braid_hub *hub);

/* channel.c */
void braid_channel_connect(struct braid_channel *channel);
/* Returns whether a timer is still running. */
bool braid_channel_tick(struct braid_channel *channel);
void braid_channel_fetch_record(struct braid_channel *channel);
void braid_channel_stop_fetching(struct braid_channel *channel);
void braid_channel_schedule_visit(struct braid_channel *channel);
void braid_channel_visit(struct braid_channel *channel);
/* Makes the remote if there is none. NULL if memory is short. */
struct braid_remote *braid_channel_remote(struct braid_channel *channel);
void braid_channel_note_closed(struct braid_channel *channel);
void braid_channel_finish(struct braid_channel *channel);
void braid_channel_destroy(struct braid_channel *channel);
extern const struct braid_shm_upcalls braid_channel_shm_upcalls;

/* directory.c */
/* Takes in a record that was asked for, by PMIx or at a door. */
void braid_channel_take_record(struct braid_channel *channel, const void *bytes, size_t size);
uint64_t braid_door_key(const struct braid_door *door);
bool braid_hub_has_in_job(const struct braid_hub *hub, const struct braid_record *record);

/* door.c */
int braid_door_open(struct braid_hub *hub, const struct braid_door *door);
void braid_door_knock(struct braid_channel *channel);
unsigned braid_door_poll(struct braid_hub *hub);
void braid_door_close(struct braid_hub *hub);

/* stripe.c */
void braid_stripe_open_pool(struct braid_hub *hub);
void braid_stripe_start(struct braid_remote *remote, struct braid_transfer *transfer);
void braid_stripe_advance(struct braid_remote *remote);
/* Fails what has yet to start. */
void braid_stripe_abandon(struct braid_remote *remote);

/* outbound.c */
void braid_outbound_init(struct braid_remote *remote);
void braid_outbound_open_pools(struct braid_hub *hub);
void *braid_remote_reserve(struct braid_remote *remote, size_t *size, size_t least);
size_t braid_remote_lend(struct braid_remote *remote, struct iovec prefix, struct iovec data);
bool braid_remote_queue_control(struct braid_remote *remote, const struct braid_control *control);
void braid_frame_free(struct braid_hub *hub, struct braid_frame *frame);
/* Returns whether any frame from the layer above was unacked. */
bool braid_outbound_discard(struct braid_remote *remote);
/* Sends one packet that has no sequence number. It may be lost, as any datagram may. */
void braid_remote_signal(struct braid_remote *remote, struct braid_route *route,
			 struct braid_header header, struct iovec body);

/* loss.c */
/* False if the ack is out of date. */
bool braid_remote_take_ack(struct braid_remote *remote, const struct braid_header *header);
void braid_remote_take_report(struct braid_remote *remote, const struct braid_header *header,
			      const char *bitmap, size_t size);
void braid_remote_declare_lost(struct braid_remote *remote, enum braid_frame_state state);

/* inbound.c */
braid_receive_fn braid_hub_receive;
void braid_hub_explain_version(struct braid_hub *hub, unsigned version);
void braid_remote_send_ack(struct braid_remote *remote);
bool braid_inbound_tick(struct braid_remote *remote);

/* reorder.c */
/* Keeps an early frame, or a piece of any frame. False if it is malformed or memory is short. */
bool braid_reorder_hold(struct braid_inbound *in, const struct braid_header *header,
			const char *body, size_t size);
/* Removes the frame with this number. NULL unless it is all there; the caller frees it. */
struct braid_held *braid_reorder_take(struct braid_inbound *in, uint32_t sequence);
void braid_reorder_drop(struct braid_inbound *in, uint32_t sequence);
/* Bit N stands for frame `expected` + N. Returns the size in bytes. */
size_t braid_reorder_list(const struct braid_inbound *in, uint8_t bitmap[BRAID_WINDOW_MAX / 8]);
void braid_reorder_discard(struct braid_inbound *in);

struct braid_held {
	uint64_t missing_units;
	uint16_t size;
	uint8_t kind;
	char body[];
};

/* timer.c */
bool braid_timer_tick(struct braid_remote *remote);
/* Times the round trip of the datagram with this serial, unless one is being timed. */
void braid_timer_time(struct braid_remote *remote, uint32_t serial);
void braid_timer_note_answer(struct braid_remote *remote, uint32_t echo);
uint64_t braid_timer_delay_ns(const struct braid_remote *remote);
void braid_timer_restart(struct braid_remote *remote);
void braid_timer_hasten_search(struct braid_remote *remote);

/* farewell.c */
bool braid_farewell_tick(struct braid_remote *remote);
void braid_remote_send_fin(struct braid_remote *remote, enum braid_packet_kind kind);
void braid_remote_take_fin(struct braid_remote *remote, const struct braid_header *header);

/* path.c */
/* Takes the best path that can be had, if there is none yet. False if no rails match at all. */
bool braid_path_choose(struct braid_remote *remote);
void braid_path_review(struct braid_remote *remote);
void braid_path_note_arrival(struct braid_remote *remote, struct braid_carrier *carrier,
			     unsigned peer_rail);
void braid_path_greet(struct braid_remote *remote);
void braid_path_search(struct braid_remote *remote);
void braid_path_tick(struct braid_remote *remote);
void braid_path_take_hello(struct braid_remote *remote, struct braid_carrier *carrier,
			   const struct braid_header *header);

static inline struct braid_route *braid_remote_return_route(struct braid_remote *remote)
{
	return remote->return_path.route.carrier ? &remote->return_path.route : &remote->path.route;
}

/* promotion.c */
void braid_promotion_tick(struct braid_remote *remote);
void braid_promotion_take_control(struct braid_remote *remote, const char *frame, size_t size);
void braid_promotion_drop(struct braid_remote *remote);

#endif
