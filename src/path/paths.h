/*
 * The ways to one peer: which lanes exist, which of them work, and which have an RC connection.
 * The primary lane carries all small frames; bulk data is spread over every lane of its kind that
 * is not much slower. Each side chooses for itself. This module keeps no frame, and sends through
 * its owner.
 */
#ifndef BRAID_PATH_PATHS_H
#define BRAID_PATH_PATHS_H

#include "base/agenda.h"
#include "network/network.h"
#include "path/lane.h"
#include "wire/packet.h"

struct braid_paths_upcalls {
	/* Sends our record. False if the carrier is full. */
	bool (*send_hello)(struct braid_paths *paths, struct braid_route *route,
			   enum braid_packet_kind kind, uint16_t round);
	/* Sends a ping or a pong that is padded to `size`. False if the carrier is full. */
	bool (*send_ping)(struct braid_paths *paths, struct braid_route *route,
			  enum braid_packet_kind kind, uint16_t serial, size_t size);
	/* Queues it in sequence with the frames. False if memory is short. */
	bool (*send_control)(struct braid_paths *paths, const struct braid_control *control);
	/* The lane or its connection has come or gone. Frames on a way that is gone are lost. */
	void (*rerouted)(struct braid_paths *paths, struct braid_lane *lane);
	/* A hello was answered on the primary lane. The round trip is 0 if it was not timed. */
	void (*answered)(struct braid_paths *paths, uint64_t round_trip_ns);
	/* A number that changes whenever a frame arrives. */
	uint32_t (*count_arrivals)(const struct braid_paths *paths);
	/* The known rails are silent, and the peer's whole record may have others. */
	void (*wants_record)(struct braid_paths *paths);
	void (*give_up)(struct braid_paths *paths, const char *reason);
};

/* Rounds of hellos, which test lanes and look for more. */
struct BRAID_PRIVATE braid_search {
	uint64_t round_at_ns, round_started_ns;
	uint64_t turn_at_ns;  /* booked for a round in a silence, or 0 */
	uint64_t hello_at_ns; /* on the host's clock; 0 unless the last hello is being timed */
	uint64_t refused_at_ns;
	uint32_t rails_tried;
	/*
	 * Our rails on which the peer's host has said "port unreachable" since it was last heard.
	 */
	uint32_t refused_rails;
	uint32_t backlogged_rails; /* the peer's, as its last answer had them */
	uint16_t round, next_candidate;
	uint8_t backoff;
	uint8_t pass;		     /* through the list of candidates */
	uint8_t urgent_rounds;	     /* in a row */
	uint8_t told_revision;	     /* of our record, that the peer has */
	uint8_t round_revision;	     /* of our record, in this round's hellos */
	struct braid_way best_heard; /* since the silence began, among ways with no live lane */
	bool is_urgent : 1;	     /* a lane with work is late, or one is suspect */
	bool has_only_suspects : 1;  /* and so other lanes do the work */
	bool is_silent : 1;	     /* one with work has been late for long */
	bool was_answered : 1;	     /* in this round */
	bool has_wanted : 1;	     /* a way that we lack would be of use */
	bool needs_review : 1;	     /* before that is read */
	bool owes_hello;
};

struct BRAID_PRIVATE braid_race {
	uint64_t due_ns;
	uint64_t started_ns; /* on the host's clock; 0 if the primary lane had no rival */
	uint32_t frames_sent, least_defeat_ns;
	uint16_t serial;
	uint8_t runner; /* the lane that was primary when it began */
	uint8_t defeats, ties, doublings, changes;
	bool is_busy; /* the peer is, enough to be worth a race */
};

struct BRAID_PRIVATE braid_flows {
	uint64_t review_at_ns;
	uint16_t shunned; /* a bit for each flow that was slow or dead */
	uint8_t replacements, blind_draws;
};

struct BRAID_PRIVATE braid_paths {
	struct braid_network *network;
	struct braid_lane *primary; /* never NULL, and dead only if all are */
	struct braid_task task;
	struct braid_path return_path;
	uint32_t arrival_way;	 /* of the packets that it answers, or BRAID_NO_ARRIVAL */
	uint32_t recent_traffic; /* on datagram links; see TRAFFIC_TO_PROMOTE */
	uint32_t attempt_count;
	uint32_t rdma_rails; /* a bit for each of our rails with an open connection */
	/* A bit for each rail whose IP address the other end has too. */
	uint32_t clashing_rails, clashing_peer_rails;
	/* How often a tick has found that a connection progressed, and when one last did. */
	uint32_t rc_steps;
	uint64_t rc_stepped_at_ns;
	uint32_t tolerance_ns; /* the least patience with a lane; it is halved about every second */
	uint32_t bulk_bytes;   /* until the peer is heavy */
	bool is_known;	       /* to the peer */
	bool is_stopped;
	bool moves_bulk, is_heavy; /* enough for more rails, and for more flows */
	bool stripes_frames;
	bool has_met_congestion;
	uint8_t lane_count;
	const struct braid_local *local;
	const struct braid_record *record;
	const struct braid_paths_upcalls *upcalls;
	struct braid_search search;
	struct braid_race race;
	struct braid_flows flows;
	struct braid_lane *lanes[BRAID_LANE_MAX];
	struct braid_lane first_lane;
};

#define BRAID_NO_ARRIVAL UINT32_MAX

/* What must be kept of an idle peer's paths. */
struct BRAID_PRIVATE braid_paths_snapshot {
	uint32_t attempt_count;
	uint16_t low_mtu; /* 0 if it is the ports' */
	uint8_t rail, peer_rail, flow;
	uint8_t told_revision, rc_failures;
	bool is_proven : 1, moves_bulk : 1, is_heavy : 1;
};

static inline uint8_t braid_paths_snapshot_revision(const struct braid_paths_snapshot *snapshot)
{
	return snapshot->told_revision;
}

/* All that it points at must outlive the paths. */
struct braid_paths_setup {
	const struct braid_local *local;
	struct braid_network *network;
	struct braid_agenda *agenda;
	struct braid_list *timed_link;
	const struct braid_record *record; /* until braid_paths_take_record */
};

/* `paths` must be all zeroes. */
void braid_paths_init(struct braid_paths *paths, const struct braid_paths_setup *setup,
		      const struct braid_paths_upcalls *upcalls);
/* Guesses the first lane, if there has been none. False if no rails match at all. */
bool braid_paths_begin(struct braid_paths *paths);
/* Nothing more is sought or offered. This is safe at any time. */
void braid_paths_stop(struct braid_paths *paths);
void braid_paths_drop_connections(struct braid_paths *paths);
void braid_paths_destroy(struct braid_paths *paths);

/* Whether a snapshot would hold all that matters. */
bool braid_paths_are_idle(const struct braid_paths *paths);
struct braid_paths_snapshot braid_paths_save(const struct braid_paths *paths);
void braid_paths_restore(struct braid_paths *paths, const struct braid_paths_snapshot *snapshot);

/* The count of frames that braid_paths_tick gets starts here. */
static inline void braid_paths_count_frames_from(struct braid_paths *paths, uint32_t count)
{
	paths->race.frames_sent = count;
}

static inline struct braid_lane *braid_paths_lane(const struct braid_paths *paths, unsigned index)
{
	BRAID_ASSERT(index < paths->lane_count);
	return paths->lanes[index];
}

static inline struct braid_lane *braid_paths_next_lane(const struct braid_paths *paths,
						       const struct braid_lane *lane)
{
	return lane->index + 1 < paths->lane_count ? paths->lanes[lane->index + 1] : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared. */
#define braid_each_lane(lane, paths) \
	for (struct braid_lane *lane = braid_paths_lane(paths, 0); lane; \
	     lane = braid_paths_next_lane(paths, lane))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct braid_lane *braid_paths_primary(const struct braid_paths *paths)
{
	return paths->primary;
}

static inline struct braid_task *braid_paths_task(struct braid_paths *paths)
{
	return &paths->task;
}

static inline struct braid_network *braid_paths_network(const struct braid_paths *paths)
{
	return paths->network;
}

static inline bool braid_paths_are_stopped(const struct braid_paths *paths)
{
	return paths->is_stopped;
}

/* Whether the peer has sent anything, and so has our record. */
static inline bool braid_paths_are_known(const struct braid_paths *paths)
{
	return paths->is_known;
}

static inline void braid_paths_note_known(struct braid_paths *paths)
{
	paths->is_known = true;
}

/* Whether a lane with work has fallen silent. */
static inline bool braid_paths_are_silent(const struct braid_paths *paths)
{
	return paths->search.is_silent;
}

static inline unsigned braid_paths_rdma_rails(const struct braid_paths *paths)
{
	return paths->rdma_rails;
}

/* Acks go back the way that the last datagram came. */
static inline struct braid_route *braid_paths_return_route(struct braid_paths *paths)
{
	return paths->return_path.route.carrier ? &paths->return_path.route
						: &paths->primary->path.route;
}

/* This and the next two take the `way` of a packet's header. */
static inline bool braid_paths_is_return_way(const struct braid_paths *paths, uint16_t way)
{
	return way == paths->arrival_way;
}

void braid_paths_note_arrival(struct braid_paths *paths, uint16_t way);
void braid_paths_note_ack(struct braid_paths *paths, uint16_t way);
void braid_paths_note_unreachable(struct braid_paths *paths, const struct braid_carrier *carrier);
/* The peer's record was replaced. The old one must still be valid during the call. */
void braid_paths_take_record(struct braid_paths *paths, const struct braid_record *record);
/* One of our rails has another MTU or speed, or has moved: it is down, up or has a new address. */
void braid_paths_follow_rail(struct braid_paths *paths, unsigned rail, bool has_moved);

/* Sends our record on the primary lane. False if the carrier is full, and it is still owed. */
bool braid_paths_send_hello(struct braid_paths *paths, bool is_timed);
static inline bool braid_paths_owe_hello(const struct braid_paths *paths)
{
	return paths->search.owes_hello;
}

void braid_paths_take_hello(struct braid_paths *paths, const struct braid_header *header);
/* Or a pong. `size` is that of the whole packet. */
void braid_paths_take_ping(struct braid_paths *paths, const struct braid_header *header,
			   size_t size);
void braid_paths_take_control(struct braid_paths *paths, const char *frame, size_t size);

/* `awaits_answer` if the peer owes an ack or a reply. Returns whether it needs more ticks. */
bool braid_paths_tick(struct braid_paths *paths, uint32_t frames_sent, bool awaits_answer);
/*
 * Notes which connections are in use, and keeps telling of a new record. Run it about once a
 * second.
 */
void braid_paths_visit(struct braid_paths *paths);
/* Asks for a connection as soon as there is room for one. */
void braid_paths_urge_connection(struct braid_paths *paths);
/* Whether the primary lane has no connection, and is likely to have one soon. */
bool braid_paths_expect_connection(const struct braid_paths *paths);
/* Whether a connection lacks only its test, which is not yet late. */
bool braid_paths_test_connection(const struct braid_paths *paths);
/* The peer answers probes but acks nothing, so a connection with frames on it is given up. */
void braid_lane_drop_if_stuck(struct braid_lane *lane);

/* A buffer of this size is worth spreading over several lanes. */
#define BRAID_BULK_SIZE (64 * BRAID_KIB)
/* Looks for more lanes if a buffer of this size is worth it. */
void braid_paths_note_size(struct braid_paths *paths, size_t size);

/* Whether streamed frames take several lanes. With RC, bulk data goes by RDMA instead. */
static inline bool braid_paths_stripe_frames(const struct braid_paths *paths)
{
	return paths->stripes_frames;
}

/* The largest packet that each lane for streamed frames can take. */
uint32_t braid_paths_striped_mtu(const struct braid_paths *paths);
/* The lane for the next streamed frames, and how many it may take. NULL to wait for an ack. */
struct braid_lane *braid_paths_lane_for_frames(struct braid_paths *paths, unsigned *count);
/* Call it after the frames of one ack have been noted, while frames are striped. */
void braid_paths_note_acks(struct braid_paths *paths);

/* Whether the peer's host says that its port is closed. */
static inline bool braid_paths_are_refused(const struct braid_paths *paths)
{
	return paths->search.refused_rails;
}

/* status.c */

/* A bit for each of our rails that has been shown to reach the peer. */
uint32_t braid_paths_working_rails(const struct braid_paths *paths);
/* On any rail of that one's port. 0 if it is not known. */
uint64_t braid_paths_round_trip_on(const struct braid_paths *paths, const struct braid_rail *rail);
/* Sends more of the rail's pings, if there is room for them. */
void braid_paths_sound(struct braid_paths *paths, unsigned rail);
/* Completes the note for each lane, or only for those that are down. */
void braid_paths_note_lanes(const struct braid_paths *paths, bool only_faults,
			    struct braid_note note, struct braid_account *account);
/* Whether the peer has never answered, though it was sought by UDP. */
bool braid_paths_may_meet_firewall(const struct braid_paths *paths);
#define BRAID_FIREWALL_HINT \
	"; if a firewall is in the way, set FI_BRAID_PORTS to UDP ports that it opens"
/* Appends the names of our rails on which the peer was sought. */
void braid_paths_name_rails_tried(const struct braid_paths *paths, char *text, size_t capacity);

#endif
