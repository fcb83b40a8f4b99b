/*
 * A lane is one flow between a rail of ours and one of a peer's, with its own congestion window,
 * MTU, measured speed and RC connection. Other modules send on lanes, and report what became of
 * their packets.
 */
#ifndef BRAID_PATH_LANE_H
#define BRAID_PATH_LANE_H

#include "link/rc.h"

/* docs/wire.md has the transitions of these two. */
enum braid_lane_state {
	BRAID_LANE_VACANT, /* it has never worked, and may be given to another pair */
	BRAID_LANE_DOWN,   /* it has worked, and is probed until it does again */
	/* These two carry traffic. */
	BRAID_LANE_GUESSED, /* nothing has come back yet */
	BRAID_LANE_PROVEN,
};

enum braid_rc_state {
	BRAID_RC_NONE,
	BRAID_RC_BUILDING, /* our queue pair is being made; the peer's offer may be waiting */
	BRAID_RC_OFFERED,  /* our queue pair exists, and we do not know the peer's */
	BRAID_RC_CONNECTING,
	BRAID_RC_CONNECTED, /* ours receives, and the peer's may not yet */
	BRAID_RC_TESTING,   /* both do, and a read is to show that their path works */
	BRAID_RC_OPEN,
};

/* Best first. */
enum braid_grade {
	BRAID_RDMA,
	BRAID_LOOPBACK,
	BRAID_UDP,
	BRAID_UNUSABLE
};

/* A pair of rails, ours and the peer's, and a flow between them; and what their addresses tell. */
struct BRAID_PRIVATE braid_way {
	uint8_t rail, peer_rail, flow;
	uint8_t grade, speed;
	bool is_doubtful : 1, is_routed : 1;
};

struct BRAID_PRIVATE braid_path {
	struct braid_route route; /* with no carrier if there is none */
	struct braid_way way;
};

struct BRAID_PRIVATE braid_congestion {
	uint64_t probed_at_ns;
	uint32_t serial, probe_serial;	   /* datagrams are numbered within their lane */
	uint32_t datagram_count, rc_count; /* frames in flight */
	uint32_t window, slow_start_limit, growth_credit;
	uint32_t recovery_serial; /* losses up to here belong to an episode already answered */
	uint32_t reordering_ns;	  /* how late a datagram may be without being lost */
	/* What the last episode took, and how many of its losses have yet to prove mistaken. */
	uint16_t former_window, former_limit, episode_losses;
	bool was_limited, is_probing;
};

/* The speed of a lane: what it has moved lately, and how long it was busy with that. */
struct BRAID_PRIVATE braid_pace {
	uint64_t bytes, busy_ns;
	uint64_t since_ns;    /* on the host's clock: the end of the time that is counted */
	uint64_t fresh_bytes; /* acked since then */
	uint8_t stalls;	      /* in a row */
};

struct BRAID_PRIVATE braid_health {
	uint64_t quiet_since_ns, changed_at_ns;
	uint64_t struck_at_ns; /* when the first hello that earned a strike left */
	uint32_t round_trip_ns, least_sample_ns; /* 0 until it is measured */
	uint16_t struck_round;			 /* the last that earned a strike */
	uint16_t answered_round;
	uint8_t strikes; /* rounds in a row in which only other ways answered */
	uint8_t answers; /* rounds in a row that it has answered while down */
	uint8_t deaths;	 /* in a row, each soon after the last */
	bool has_progressed, was_heard_in_round;
	bool was_death_logged; /* so its return is printed too */
	bool was_primary;
	bool is_suspect; /* so it carries nothing while another lane can */
};

struct BRAID_PRIVATE braid_mtu_check {
	uint64_t checked_at_ns;
	uint64_t due_ns; /* of the next try, or of the next check of a low MTU */
	uint16_t target; /* the size in question; 0 between checks */
	uint16_t largest, serial;
	uint8_t tries, answers;
	uint8_t confirmations; /* checks in a row that found this MTU, if it is below the ports' */
	bool awaits_answer;    /* since padded pings last left */
	bool is_known;
};

/* How it has done in races. */
struct BRAID_PRIVATE braid_form {
	uint64_t remembered_until_ns;
	uint32_t loaded_delay_ns; /* with which it last lost */
	uint32_t delay_ns;	  /* in this race; 0 until its ping is back */
	uint16_t losses;	  /* of frames, since this race began */
	bool is_sluggish;
};

struct BRAID_PRIVATE braid_promotion {
	struct braid_rc_connection *connection; /* NULL until its carrier is open */
	struct braid_rc_offer peer_offer;	/* if there is a `peer_attempt` */
	uint64_t cool_until_ns;
	uint64_t used_at_ns; /* when `traffic` last changed */
	/*
	 * Since when it has had work and no progress, and the peer's first and last answers since.
	 */
	uint64_t stalled_since_ns, heard_at_ns, last_heard_at_ns;
	uint32_t stalled_at_step;
	uint32_t attempt, peer_attempt;
	uint32_t traffic; /* a count of the connection's work at the last visit */
	uint8_t failures;
	uint8_t state;
	bool has_offered, is_peer_ready, has_progressed;
};

struct BRAID_PRIVATE braid_lane {
	struct braid_path path;
	struct braid_congestion congestion;
	uint8_t index, state;
	bool has_sibling;
	bool is_draining; /* it gets no more bulk data, and is replaced once it is empty */
	struct braid_promotion rc;
	struct braid_paths *paths;
	struct braid_health health;
	struct braid_pace pace;
	struct braid_mtu_check mtu;
	struct braid_form form;
};

static inline bool braid_is_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline unsigned braid_lane_index(const struct braid_lane *lane)
{
	return lane->index;
}

static inline bool braid_lane_belongs_to(const struct braid_lane *lane,
					 const struct braid_paths *paths)
{
	return lane->paths == paths;
}

static inline unsigned braid_lane_peer_rail(const struct braid_lane *lane)
{
	return lane->path.way.peer_rail;
}

static inline bool braid_lane_is_live(const struct braid_lane *lane)
{
	return lane->state >= BRAID_LANE_GUESSED;
}

static inline bool braid_lane_is_trusted(const struct braid_lane *lane)
{
	return braid_lane_is_live(lane) && !lane->health.is_suspect;
}

static inline bool braid_way_is_rdma(struct braid_way way)
{
	return way.grade == BRAID_RDMA;
}

static inline bool braid_lane_is_rdma(const struct braid_lane *lane)
{
	return braid_way_is_rdma(lane->path.way);
}

static inline bool braid_lane_is_connected(const struct braid_lane *lane)
{
	return lane->rc.state == BRAID_RC_OPEN;
}

/* NULL unless it is open. */
static inline struct braid_rc_connection *braid_lane_connection(const struct braid_lane *lane)
{
	return braid_lane_is_connected(lane) ? lane->rc.connection : NULL;
}

/* The same, for a caller who knows that it is. */
static inline struct braid_rc_connection *braid_lane_open_connection(const struct braid_lane *lane)
{
	BRAID_ASSERT(lane->rc.state == BRAID_RC_OPEN);
	return lane->rc.connection;
}

static inline struct braid_route *braid_lane_datagram_route(struct braid_lane *lane)
{
	return &lane->path.route;
}

/* The way for frames: the connection, unless it would have to wait for other connections. */
static inline struct braid_route *braid_lane_route(struct braid_lane *lane)
{
	if (lane->rc.state == BRAID_RC_OPEN && likely(!braid_rc_is_starved(lane->rc.connection)))
		return &lane->rc.connection->route;
	return &lane->path.route;
}

/* Something that was sent on it has arrived. */
static inline void braid_lane_note_progress(struct braid_lane *lane)
{
	lane->health.has_progressed = true;
}

static inline void braid_lane_note_rc_progress(struct braid_lane *lane)
{
	lane->rc.has_progressed = true;
	braid_lane_note_progress(lane);
}

/* lane.c */

bool braid_lane_may_take_bulk(const struct braid_lane *lane);

/* Whether another flow of its pair has a connection. */
static inline bool braid_lane_has_sibling(const struct braid_lane *lane)
{
	return lane->has_sibling;
}

/* health.c */

/* health.c */
uint64_t braid_lane_round_trip_ns(const struct braid_lane *lane);
void braid_lane_note_round_trip(struct braid_lane *lane, uint64_t sample_ns);
/* A hello or a probe on it was answered. */
void braid_lane_note_answer(struct braid_lane *lane);

/* congestion.c. RC has its own, so only datagrams count against the window. */

static inline uint32_t braid_lane_window(const struct braid_lane *lane)
{
	return lane->congestion.window;
}

static inline uint32_t braid_lane_room(const struct braid_lane *lane)
{
	const struct braid_congestion *congestion = &lane->congestion;

	return congestion->window - braid_min(congestion->datagram_count, congestion->window);
}

static inline bool braid_lane_has_datagrams_in_flight(const struct braid_lane *lane)
{
	return lane->congestion.datagram_count;
}

/* A window grows only if it has held something back. */
static inline void braid_lane_note_window_full(struct braid_lane *lane)
{
	lane->congestion.was_limited = true;
}

/* That of the last datagram. */
static inline uint32_t braid_lane_serial(const struct braid_lane *lane)
{
	return lane->congestion.serial;
}

/* Serials cross the wire cut to 16 bits. */
static inline uint32_t braid_lane_widen_echo(const struct braid_lane *lane, uint16_t echo)
{
	return lane->congestion.serial - (uint16_t)(lane->congestion.serial - echo);
}

static inline void braid_lane_note_sent_on_rc(struct braid_lane *lane)
{
	lane->congestion.rc_count++;
}

static inline void braid_lane_note_acked_on_rc(struct braid_lane *lane)
{
	BRAID_ASSERT(lane->congestion.rc_count);
	lane->congestion.rc_count--;
	braid_lane_note_rc_progress(lane);
}

/* Returns the datagram's serial. */
uint32_t braid_lane_note_sent(struct braid_lane *lane, size_t size);
/* `bulk_size` counts towards the lane's speed. `has_more` if frames are waiting to be sent. */
void braid_lane_note_acked(struct braid_lane *lane, size_t bulk_size, bool may_grow, bool has_more);
void braid_lane_note_lost(struct braid_lane *lane, bool was_on_rc);
/* The datagram with this serial was lost on a path that works. */
void braid_lane_note_congestion(struct braid_lane *lane, uint32_t serial, size_t size);
/* One that was taken for lost has arrived after all. */
void braid_lane_note_late(struct braid_lane *lane);

static inline uint64_t braid_lane_reordering_ns(const struct braid_lane *lane)
{
	return lane->congestion.reordering_ns;
}

/* Nothing is in flight any more, and nothing is known of the path. */
void braid_lane_restart_congestion(struct braid_lane *lane);
/*
 * Whether its datagrams have gone unacked for `delay_ns`, and twice as long as at its last probe.
 */
bool braid_lane_is_due_for_probe(const struct braid_lane *lane, uint64_t delay_ns);
/* Returns the probe's serial. */
uint32_t braid_lane_start_probe(struct braid_lane *lane);

/* What an ack tells of the datagrams that it does not cover, by their serials. */
struct braid_horizon {
	uint32_t overtaken; /* those up to here have been passed by several later ones */
	uint32_t probed;    /* those up to here are lost, if it `answers_probe` */
	bool answers_probe;
};

/* Takes the last serial that the peer has seen. */
struct braid_horizon braid_lane_take_echo(struct braid_lane *lane, uint16_t echo);

/* pace.c */

double braid_lane_bytes_per_ns(const struct braid_lane *lane);
/* The lane was idle, and has work from now on. */
void braid_lane_start_timing(struct braid_lane *lane);
void braid_lane_note_moved(struct braid_lane *lane, uint64_t bytes);

/* What it would mean to give a lane the next piece of bulk data. All sizes are in bytes. */
struct braid_bid {
	struct braid_lane *lane;
	size_t load; /* that it has in flight */
	size_t size; /* that it would take; 0 if it has no room */
	/* No other lane is given work that would end later than this one could move so much. */
	size_t bound;
};

/* The bid that would finish first. NULL if it is better to wait for a quicker lane. */
const struct braid_bid *braid_pick_lane(const struct braid_bid *bids, unsigned count);

#endif
