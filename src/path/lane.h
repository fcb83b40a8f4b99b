/*
 * A lane is a pair of rails, ours and a peer's, with its own congestion window, measured speed and
 * RC connection. Other modules send on lanes, and report what became of their packets.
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
	BRAID_RC_OPEN,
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
struct BRAID_PRIVATE braid_pair {
	uint8_t rail, peer_rail, grade;
};

struct BRAID_PRIVATE braid_path {
	struct braid_route route; /* with no carrier if there is none */
	struct braid_pair pair;
};

struct BRAID_PRIVATE braid_congestion {
	uint32_t serial, probe_serial;	   /* datagrams are numbered within their lane */
	uint32_t datagram_count, rc_count; /* frames in flight */
	uint32_t window, slow_start_limit, growth_credit;
	uint32_t recovery_serial; /* losses up to here belong to an episode already answered */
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
	uint16_t answered_round;
	uint8_t strikes; /* rounds in a row in which only other pairs answered */
	uint8_t answers; /* rounds in a row that it has answered while down */
	uint8_t deaths;	 /* in a row, each soon after the last */
	bool has_progressed, was_heard_in_round;
	bool was_death_logged; /* so its return is printed too */
	bool was_primary;
};

struct BRAID_PRIVATE braid_promotion {
	struct braid_rc_connection *connection; /* NULL until its carrier is open */
	struct braid_rc_offer peer_offer;	/* if there is a `peer_attempt` */
	uint64_t cool_until_ns;
	uint64_t used_at_ns; /* when `traffic` last changed */
	uint32_t attempt, peer_attempt;
	uint32_t traffic; /* a count of the connection's work at the last visit */
	uint8_t failures;
	uint8_t state;
	bool has_offered, is_peer_ready;
};

struct BRAID_PRIVATE braid_lane {
	struct braid_path path;
	struct braid_congestion congestion;
	uint8_t index, state;
	struct braid_promotion rc;
	struct braid_paths *paths;
	struct braid_health health;
	struct braid_pace pace;
};

static inline bool braid_is_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline unsigned braid_lane_index(const struct braid_lane *lane)
{
	return lane->index;
}

static inline unsigned braid_lane_peer_rail(const struct braid_lane *lane)
{
	return lane->path.pair.peer_rail;
}

static inline bool braid_lane_is_live(const struct braid_lane *lane)
{
	return lane->state >= BRAID_LANE_GUESSED;
}

static inline bool braid_pair_is_rdma(struct braid_pair pair)
{
	return pair.grade <= BRAID_RDMA_ROUTED;
}

static inline bool braid_lane_is_rdma(const struct braid_lane *lane)
{
	return braid_pair_is_rdma(lane->path.pair);
}

/* NULL unless it is open. */
static inline struct braid_rc_connection *braid_lane_connection(const struct braid_lane *lane)
{
	return lane->rc.state == BRAID_RC_OPEN ? lane->rc.connection : NULL;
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
	braid_lane_note_progress(lane);
}

/* Returns the datagram's serial. */
uint32_t braid_lane_note_sent(struct braid_lane *lane, size_t size);
/* `bulk_size` counts towards the lane's speed. `has_more` if frames are waiting to be sent. */
void braid_lane_note_acked(struct braid_lane *lane, size_t bulk_size, bool may_grow, bool has_more);
void braid_lane_note_lost(struct braid_lane *lane, bool was_on_rc);
/* The datagram with this serial was lost on a path that works. */
void braid_lane_note_congestion(struct braid_lane *lane, uint32_t serial);
/* Nothing is in flight any more, and nothing is known of the path. */
void braid_lane_restart_congestion(struct braid_lane *lane);
/* Returns the probe's serial. */
uint32_t braid_lane_start_probe(struct braid_lane *lane);
/*
 * Takes the last serial that the peer has seen, and gives the last that should have arrived by
 * then. Returns whether that answers a probe.
 */
bool braid_lane_take_echo(struct braid_lane *lane, uint16_t echo, uint32_t *horizon);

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
