/*
 * The network half of a channel: one sequence space over every carrier. Private to this layer.
 *
 * A frame is kept until the peer's software acks it, even on RC. Promotion and failover are
 * therefore the same act: what is unacked goes out again by the current route.
 *
 * A lane is a pair of rails, ours and the peer's, with its own congestion window and connection.
 * The primary lane carries all small frames; bulk data is spread over every lane of its kind.
 */
#ifndef BRAID_CHANNEL_REMOTE_H
#define BRAID_CHANNEL_REMOTE_H

#include "base/host.h"
#include "channel/channel.h"
#include "wire/packet.h"

enum braid_frame_state {
	BRAID_FRAME_UNSENT,
	BRAID_FRAME_ON_DATAGRAM,
	BRAID_FRAME_ON_RC,
	BRAID_FRAME_LOST,
	BRAID_FRAME_SACKED, /* by the peer, behind a gap */
};

struct braid_frame {
	struct braid_frame *next;
	struct iovec lent;
	uint32_t serial; /* of its last datagram */
	uint16_t body_size;
	uint16_t pieces_sent;
	uint8_t state, pool, lane;
	struct braid_header header;
	char body[];
};

struct braid_outbound {
	struct braid_frame *oldest, *unsent, *newest, *reserved;
	/* acked <= sent <= queued: the first sequence number that is not. */
	uint32_t acked, sent, queued;
	uint32_t lost_count;
	uint32_t peer_window;
	uint32_t burst_length, burst_poll; /* frames sent since that poll of the hub */
	uint32_t starved_at;		   /* the frame for which there was last no memory */
	uint64_t starved_since_ns;
};

struct braid_inbound {
	uint32_t expected, first; /* `first` is what was expected when the remote was made */
	uint32_t owed_count;	  /* frames not acked yet */
	uint32_t epoch;
	uint32_t early_count;
	struct braid_early_frame **early; /* by sequence number, modulo the window */
	struct braid_carrier *carrier;	  /* of the last frame */
	struct braid_echoes echoes;
	bool wants_ack_now, has_owed_for_a_tick;
};

struct braid_timer {
	uint64_t deadline_ns; /* 0: not running */
	uint64_t progressed_at_ns;
	uint64_t stuck_since_ns; /* the first answer that brought no progress, or 0 */
	uint64_t timed_at_ns;	 /* on the host's clock; 0 if no round trip is being timed */
	uint32_t timed_serial;
	uint32_t round_trip_ns, deviation_ns;
	uint8_t timed_lane, backoff;
	bool has_progressed, wants_answer;
};

/* Best first. */
enum braid_grade {
	BRAID_RDMA_NEAR,
	BRAID_RDMA_ROUTED,
	BRAID_LOOPBACK,
	BRAID_UDP_NEAR,
	BRAID_UDP_ROUTED,
	BRAID_UNUSABLE
};

/* One of our rails and one of the peer's. */
struct braid_pair {
	uint8_t rail, peer_rail, grade;
};

struct braid_path {
	struct braid_route route; /* with no carrier if there is none */
	struct braid_pair pair;
};

/* The frames on a lane. */
struct braid_congestion {
	uint32_t serial, probe_serial;
	uint32_t datagram_count, rc_count;
	uint32_t window, slow_start_limit, growth_credit;
	uint32_t recovery_serial; /* losses up to here belong to an episode already answered */
	bool was_limited, is_probing;
};

/* The speed of a lane: what it has moved lately, and how long it was busy with that. */
struct braid_pace {
	uint64_t bytes, busy_ns;
	uint64_t since_ns;    /* on the host's clock: the end of the time that is counted */
	uint64_t fresh_bytes; /* acked since then */
	uint8_t stalls;	      /* in a row */
};

struct braid_health {
	uint64_t quiet_since_ns, changed_at_ns;
	uint16_t answered_round;
	uint8_t strikes; /* rounds in a row in which only other pairs answered */
	uint8_t answers; /* rounds in a row that it has answered while dead */
	uint8_t deaths;	 /* in a row, each soon after the last */
	bool has_progressed, was_heard_in_round;
	bool is_proven;	       /* it has worked, and was not just a guess */
	bool was_death_logged; /* so its return is printed too */
	bool was_primary;
};

struct braid_promotion {
	struct braid_rc_connection *connection;
	uint64_t cool_until_ns;
	uint32_t attempt, peer_attempt;
	uint8_t failures;
	bool is_open; /* both ends are connected */
};

/* It is live while its path has a carrier. A dead one may be given to another pair. */
struct braid_lane {
	struct braid_path path;
	struct braid_congestion congestion;
	uint8_t index;
	struct braid_promotion rc;
	struct braid_remote *remote;
	struct braid_health health;
	struct braid_pace pace;
};

/* Rounds of hellos, which test lanes and look for more. */
struct braid_search {
	uint64_t round_at_ns;
	uint64_t hello_at_ns; /* on the host's clock; 0 unless the last round is being timed */
	uint16_t round, next_candidate;
	uint16_t rails_tried;
	/*
	 * Our rails on which the peer's host has said "port unreachable" since the peer was last
	 * heard.
	 */
	uint16_t refused_rails;
	uint64_t refused_at_ns;
	uint8_t backoff;
	uint8_t told_revision,
		round_revision;	      /* of our record: that the peer has, and in this round */
	struct braid_pair best_heard; /* since the silence began, among pairs with no live lane */
	bool is_urgent;		      /* a lane with work has fallen silent */
	bool was_answered;	      /* in this round */
	bool has_wanted;	      /* a pair that we lack would be of use */
	bool has_heard_near;
	bool owes_hello;
};

struct braid_remote {
	struct braid_channel *channel;
	struct braid_hub *hub;
	uint64_t own_id, peer_id;   /* as packets have them */
	struct braid_lane *primary; /* never NULL, and dead only if all are */
	struct braid_list ready_link;
	struct braid_outbound out;
	struct braid_inbound in;
	struct braid_path return_path;
	struct braid_timer timer;
	struct braid_search search;
	struct braid_list transfers; /* with fragments yet to start */
	uint32_t recent_traffic;     /* on datagram links; see TRAFFIC_TO_PROMOTE */
	uint32_t attempt_count;
	uint16_t rdma_rails; /* a bit for each of our rails with an open connection */
	bool is_known;	     /* to the peer */
	bool moves_bulk;
	bool stripes_frames;
	uint8_t fins_left;
	uint8_t lane_count;
	struct braid_lane *lanes[BRAID_LANE_MAX];
	struct braid_lane first_lane;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared. */
#define braid_each_lane(lane, remote) \
	for (struct braid_lane *lane = (remote)->lanes[0]; lane; \
	     lane = lane->index + 1 < (remote)->lane_count ? (remote)->lanes[lane->index + 1] \
							   : NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* How the peer calls itself on the wire, which is the channel's key in `by_id`. */
static inline uint64_t braid_channel_key(const struct braid_channel *channel)
{
	return channel->is_connection ? channel->token : channel->record->id;
}

static inline uint64_t braid_channel_own_id(const struct braid_channel *channel)
{
	return channel->is_connection ? ~channel->token : channel->hub->self.id;
}

static inline unsigned braid_link_of(const struct braid_rail *rail)
{
	return rail->nic ? BRAID_LINK_UD : BRAID_LINK_UDP;
}

static inline bool braid_lane_is_live(const struct braid_lane *lane)
{
	return lane->path.route.carrier;
}

static inline bool braid_pair_is_rdma(struct braid_pair pair)
{
	return pair.grade <= BRAID_RDMA_ROUTED;
}

/* Whether bulk data may use both at once. */
static inline bool braid_pairs_are_alike(struct braid_pair a, struct braid_pair b)
{
	return a.grade == b.grade || (braid_pair_is_rdma(a) && braid_pair_is_rdma(b));
}

static inline bool braid_lane_may_take_bulk(const struct braid_lane *lane)
{
	return braid_lane_is_live(lane) &&
	       braid_pairs_are_alike(lane->path.pair, lane->remote->primary->path.pair);
}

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
static inline uint32_t braid_widen_echo(const struct braid_congestion *congestion, uint16_t echo)
{
	return congestion->serial - (uint16_t)(congestion->serial - echo);
}

static inline bool braid_is_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* hub.c */
void braid_hub_add_carrier(struct braid_hub *hub, struct braid_carrier *carrier);
void braid_hub_share_windows(struct braid_hub *hub);
/* How packets name an endpoint, so that only hubs of one kind and auth_key meet. */
uint64_t braid_hub_mask(const struct braid_hub *hub, uint64_t id);

/* Encodes the record again, if a carrier has brought a new locator. */
void braid_hub_note_locator(struct braid_hub *hub, const struct braid_locator *locator);
void braid_hub_open_rail(struct braid_hub *hub, const struct braid_rail *rail);

/* outage.c */
/* Follows rails that have gone down, come up or changed. */
void braid_outage_tend(struct braid_hub *hub);
/* Prints that a lane has died or is live again, unless that would flood the log. */
bool braid_outage_report_lane(const struct braid_lane *lane);

/* channel.c */
void braid_channel_connect(struct braid_channel *channel);
/* Returns whether a timer is still running. */
bool braid_channel_tick(struct braid_channel *channel);
void braid_channel_fetch_record(struct braid_channel *channel);
void braid_channel_stop_fetching(struct braid_channel *channel);
void braid_channel_fail_for_version(struct braid_channel *channel, unsigned version);
void braid_channel_note_closed(struct braid_channel *channel);
void braid_channel_finish(struct braid_channel *channel);
void braid_channel_destroy(struct braid_channel *channel);
extern const struct braid_shm_upcalls braid_channel_shm_upcalls;

/* dormancy.c */
/* Makes or wakes the remote if there is none. NULL if memory is short. */
struct braid_remote *braid_channel_remote(struct braid_channel *channel);
/* Does nothing if the remote has work or more than one lane, or memory is short. */
void braid_channel_try_sleeping(struct braid_channel *channel);
/* Whether it has had a remote. */
static inline bool braid_channel_uses_network(const struct braid_channel *channel)
{
	return channel->remote || channel->dormant;
}

/* visit.c */
void braid_channel_schedule_visit(struct braid_channel *channel);
/* May destroy the channel. */
void braid_channel_visit(struct braid_channel *channel);

/* departed.c */
/* False if memory is short. */
bool braid_departed_add(struct braid_departed *departed, uint64_t id, bool is_gone);
void braid_departed_destroy(struct braid_departed *departed);

/* connector.c */
void braid_connector_repeat(struct braid_channel *channel);
void braid_connector_tick(struct braid_channel *channel);
/* Does nothing to a channel that has no call. */
void braid_connector_end(struct braid_channel *channel);

/* datagram.c */
unsigned braid_datagram_links(const struct braid_rails *rails);
void braid_datagram_transmit(struct braid_remote *remote);

/* directory.c */
/* Makes a channel that is in no map yet. NULL if memory is short. */
struct braid_channel *braid_channel_create(struct braid_hub *hub,
					   const struct braid_record *record);
/* Replaces a rank or a port by an address, or any of those by a newer whole record. */
int braid_channel_learn(struct braid_channel *channel, const struct braid_record *record);
/*
 * Finds or makes the channel of a peer that has sent this record. -FI_EINVAL if there can be none.
 */
int braid_channel_introduced(struct braid_hub *hub, uint64_t key, const struct braid_record *record,
			     struct braid_channel **channel);
/* Nothing finds the channel any more. */
void braid_channel_unlist(struct braid_channel *channel);
/* Takes in a record that was asked for, through PMIx or at a bootstrap port. */
void braid_channel_take_record(struct braid_channel *channel, const void *bytes, size_t size);
uint64_t braid_bootstrap_key(const struct braid_ip_port *bootstrap);

/* bootstrap.c */
int braid_bootstrap_open(struct braid_hub *hub, const struct braid_ip_port *bootstrap);
void braid_bootstrap_query(struct braid_channel *channel);
unsigned braid_bootstrap_poll(struct braid_hub *hub);
void braid_bootstrap_close(struct braid_hub *hub);

/* pace.c */
double braid_lane_bytes_per_ns(const struct braid_lane *lane);
void braid_pace_note_moved(struct braid_pace *pace, uint64_t bytes, uint64_t now_ns);
bool braid_lane_is_due_for_trial(const struct braid_lane *lane, size_t load, double duration_ns);

/* spread.c */
/* The lane for the next frames, of which it may take `*limit`. NULL to wait for an ack. */
struct braid_lane *braid_spread_frames(struct braid_remote *remote, unsigned *limit);
void braid_spread_note_acks(struct braid_remote *remote);

/* stripe.c */
void braid_stripe_open_pool(struct braid_hub *hub);
void braid_stripe_start(struct braid_remote *remote, struct braid_transfer *transfer);
/* Asks for more lanes if a buffer of this size is worth spreading. */
void braid_stripe_note_size(struct braid_remote *remote, size_t size);
void braid_stripe_advance(struct braid_remote *remote);
/* Fails what has yet to start. */
void braid_stripe_abandon(struct braid_remote *remote);

/* outbound.c */
void braid_outbound_init(struct braid_remote *remote);
void braid_outbound_open_pools(struct braid_hub *hub);
void braid_outbound_empty_pools(struct braid_hub *hub);
size_t braid_remote_lend(struct braid_remote *remote, struct iovec prefix, struct iovec data);
void braid_remote_recall(struct braid_remote *remote, uint32_t mark);
bool braid_remote_queue_control(struct braid_remote *remote, const struct braid_control *control);
void braid_frame_free(struct braid_hub *hub, struct braid_frame *frame);
/* Returns whether any frame from the layer above was unacked. */
bool braid_outbound_discard(struct braid_remote *remote);
/* Sends one packet that has no sequence number, and may be lost. False if the carrier is full. */
bool braid_remote_signal(struct braid_remote *remote, struct braid_route *route,
			 struct braid_header header, struct iovec body);

/* loss.c */
/* False if the ack is out of date. */
bool braid_remote_take_ack(struct braid_remote *remote, const struct braid_header *header);
void braid_remote_take_report(struct braid_remote *remote, const char *body, size_t size);
void braid_lane_declare_lost(struct braid_lane *lane, enum braid_frame_state state);
void braid_congestion_restart(struct braid_congestion *congestion);

/* inbound.c */
braid_receive_fn braid_hub_receive;
void braid_hub_explain_version(struct braid_hub *hub, unsigned version);
void braid_remote_send_ack(struct braid_remote *remote);
bool braid_inbound_tick(struct braid_remote *remote);

/* unreachable.c */
braid_receive_fn braid_hub_take_unreachable;
/* Fails the channel if the peer's host keeps saying that it has gone. */
void braid_unreachable_review(struct braid_remote *remote);

/* reorder.c */
/* Keeps an early frame, or a piece of any frame. False if it is malformed or memory is short. */
bool braid_reorder_hold(struct braid_inbound *in, const struct braid_header *header,
			const char *body, size_t size);
/* Removes the frame with this number. NULL unless it is all there; the caller frees it. */
struct braid_early_frame *braid_reorder_take(struct braid_inbound *in, uint32_t sequence);
void braid_reorder_drop(struct braid_inbound *in, uint32_t sequence);
/* Bit N stands for frame `expected` + N. Returns the size in bytes. */
size_t braid_reorder_list(const struct braid_inbound *in, uint8_t bitmap[BRAID_WINDOW_MAX / 8]);
void braid_reorder_discard(struct braid_inbound *in);

struct braid_early_frame {
	uint64_t missing_units;
	uint16_t size;
	uint8_t kind;
	char body[];
};

/* timer.c */
bool braid_timer_tick(struct braid_remote *remote);
/* Times the round trip of the datagram with this serial, unless one is being timed. */
void braid_timer_time(struct braid_lane *lane, uint32_t serial);
void braid_timer_take_echoes(struct braid_remote *remote, const struct braid_echoes *echoes);
void braid_timer_take_sample(struct braid_timer *timer, uint64_t sample_ns);
void braid_timer_note_answer(struct braid_remote *remote);
uint64_t braid_timer_delay_ns(const struct braid_remote *remote);
void braid_timer_restart(struct braid_remote *remote);

/* fin.c */
void braid_fin_start(struct braid_remote *remote);
bool braid_fin_tick(struct braid_remote *remote);
void braid_remote_send_fin(struct braid_remote *remote, enum braid_packet_kind kind);
void braid_remote_take_fin(struct braid_remote *remote, const struct braid_header *header);

/* path.c */
#define BRAID_PAIR_MAX (BRAID_RAIL_MAX * BRAID_RAIL_MAX)
struct braid_pair braid_pair_assess(const struct braid_remote *remote, unsigned rail,
				    unsigned peer_rail);
/* Lower is better: the grade, and then the nearness of our rail. */
unsigned braid_pair_cost(const struct braid_remote *remote, struct braid_pair pair);
/* Every pair that might work, best first. */
unsigned braid_pairs_list(const struct braid_remote *remote,
			  struct braid_pair pairs[BRAID_PAIR_MAX]);
bool braid_path_aim(struct braid_remote *remote, struct braid_pair pair, struct braid_path *path);
void braid_path_note_arrival(struct braid_remote *remote, struct braid_carrier *carrier,
			     unsigned peer_rail);

static inline struct braid_route *braid_remote_return_route(struct braid_remote *remote)
{
	return remote->return_path.route.carrier ? &remote->return_path.route
						 : &remote->primary->path.route;
}

/* lane.c */
void braid_lanes_init(struct braid_remote *remote);
void braid_lanes_destroy(struct braid_remote *remote);
/* Guesses the first lane, if there has been none. False if no rails match at all. */
bool braid_lanes_begin(struct braid_remote *remote);
/* Chooses the primary lane, after any change to the lanes or their connections. */
void braid_lanes_review(struct braid_remote *remote);
/* The peer's record has changed; `old` is the one before. */
void braid_lanes_take_record(struct braid_remote *remote, const struct braid_record *old);
struct braid_lane *braid_lane_find(const struct braid_remote *remote, unsigned rail,
				   unsigned peer_rail);
/* Makes or revives the pair's lane. NULL if it cannot be addressed, or there is no room. */
struct braid_lane *braid_lane_open(struct braid_remote *remote, struct braid_pair pair);
void braid_lane_kill(struct braid_lane *lane);

/* search.c */
/* Sends our record on the primary lane. False if that must wait for a later poll. */
bool braid_search_send_hello(struct braid_remote *remote);
/* Notes whether any pair is wanted, and starts looking for it soon. */
void braid_search_review(struct braid_remote *remote);
/* Returns whether it needs more ticks. */
bool braid_search_tick(struct braid_remote *remote);
void braid_search_take_hello(struct braid_remote *remote, struct braid_carrier *carrier,
			     const struct braid_header *header);

/* promotion.c */
void braid_promotion_tick(struct braid_remote *remote);
void braid_promotion_take_control(struct braid_remote *remote, const char *frame, size_t size);
void braid_promotion_drop(struct braid_lane *lane);
/* Asks for a connection as soon as there is room for one. */
void braid_promotion_urge(struct braid_remote *remote);
/* Notes which connections are in use. */
void braid_promotion_visit(struct braid_remote *remote);

#endif
