/* Between the files of this module. */
#ifndef BRAID_PATH_INTERNAL_H
#define BRAID_PATH_INTERNAL_H

#include "path/paths.h"

#define BRAID_NO_RAIL UINT8_MAX
#define BRAID_NO_WAY ((struct braid_way){BRAID_NO_RAIL, BRAID_NO_RAIL, .grade = BRAID_UNUSABLE})
#define BRAID_PAIR_MAX (BRAID_RAIL_MAX * BRAID_RAIL_MAX)
/* Far longer than the progress thread of a computing peer takes to answer. */
#define BRAID_SILENCE_NS (100 * BRAID_MS)
/* A ping's serial has this bit if it is for a race, and not for the MTU. */
#define BRAID_RACE_PING 0x8000
/* One with that bit and this size sounds its rail instead. */
#define BRAID_SOUNDING_SIZE (sizeof(struct braid_header) + 8)

static inline bool braid_ways_share_pair(struct braid_way a, struct braid_way b)
{
	return a.rail == b.rail && a.peer_rail == b.peer_rail;
}

/* Whether bulk data may use it beside the primary lane. One that is much slower is only a spare. */
static inline bool braid_way_suits_bulk(const struct braid_paths *paths, struct braid_way way)
{
	struct braid_way primary = paths->primary->path.way;

	return way.grade == primary.grade && way.speed + BRAID_MUCH_SLOWER >= primary.speed;
}

static inline bool braid_lane_has_worked(const struct braid_lane *lane)
{
	return lane->state == BRAID_LANE_PROVEN || lane->state == BRAID_LANE_DOWN;
}

static inline bool braid_lane_has_rdma_under_way(const struct braid_lane *lane)
{
	return lane->rc.connection && lane->rc.connection->rdma_bytes;
}

static inline bool braid_lane_has_work(const struct braid_lane *lane)
{
	return lane->congestion.datagram_count || lane->congestion.rc_count ||
	       braid_lane_has_rdma_under_way(lane);
}

static inline const struct braid_rail *braid_way_rail(const struct braid_paths *paths,
						      struct braid_way way)
{
	return &paths->local->rails->rails[way.rail];
}

/* paths.c */
void braid_paths_forget_return(struct braid_paths *paths);

/* way.c */
/* Call it when either end's record has changed. */
void braid_ways_find_clashes(struct braid_paths *paths);
struct braid_way braid_way_assess(const struct braid_paths *paths, unsigned rail,
				  unsigned peer_rail, unsigned flow);
/* By which a packet with this `way` in its header is answered. */
struct braid_way braid_way_back(const struct braid_paths *paths, uint16_t code);
/* Lower is better. `is_sluggish` if a race has shown its lane to be slow. */
uint32_t braid_way_cost(const struct braid_paths *paths, struct braid_way way, bool is_sluggish);
/* Every pair of rails that might work, with its first flow, in the order in which to try them. */
unsigned braid_ways_list(const struct braid_paths *paths, struct braid_way ways[BRAID_PAIR_MAX]);
/* Opens a lane on the likeliest way that can be addressed. False if no rails match at all. */
bool braid_ways_guess(struct braid_paths *paths);
bool braid_ways_include_rdma(const struct braid_paths *paths);
/* Whether its flows may take different paths. */
bool braid_way_is_hashed(const struct braid_paths *paths, struct braid_way way);
bool braid_path_aim(struct braid_paths *paths, struct braid_way way, struct braid_path *path);

/* lane.c */
void braid_lane_init(struct braid_paths *paths, struct braid_lane *lane);
/* The live lane on that way, or else one on its pair that is not live, or NULL. */
struct braid_lane *braid_lane_find(const struct braid_paths *paths, struct braid_way way);
/* Whether it is live and on the way's pair of rails; and how many lanes are. */
bool braid_lane_is_on_pair(const struct braid_lane *lane, struct braid_way way);
unsigned braid_lanes_on_pair(const struct braid_paths *paths, struct braid_way way);
uint32_t braid_lane_cost(const struct braid_lane *lane);
/* Makes or revives the way's lane. NULL if it cannot be addressed, or there is no room. */
struct braid_lane *braid_lane_open(struct braid_paths *paths, struct braid_way way);
/* Accepts NULL. */
void braid_lane_prove(struct braid_lane *lane);
void braid_lane_kill(struct braid_lane *lane);
/* Chooses the primary lane, after any change to the lanes or their connections. */
void braid_lanes_review(struct braid_paths *paths);

/* How long it may be silent before that is looked into. */
uint64_t braid_lane_patience_ns(const struct braid_lane *lane);
/* Takes in its progress since the last tick. Returns for how long it has had work and none. */
uint64_t braid_lane_silence_ns(struct braid_lane *lane, bool awaits_answer);
/* To a hello of that round. The lane may be live or dead. */
void braid_lane_note_reply(struct braid_lane *lane, uint16_t round);
/* Draws the conclusions of an urgent round of hellos that was answered. */
void braid_health_judge(struct braid_paths *paths, uint64_t round_started_ns);
/* Gives up connections that are stuck on a path which others get past. */
void braid_health_watch_connections(struct braid_paths *paths);

/* search.c */
/* Whether it is better than the primary lane. */
bool braid_way_is_better(const struct braid_paths *paths, struct braid_way way);
/* The best way that has answered in this silence and has no live lane, as it is now. */
struct braid_way braid_search_best(const struct braid_paths *paths);
/* Notes whether any way is wanted, and starts looking for it soon. */
void braid_search_review(struct braid_paths *paths);
bool braid_search_tick(struct braid_paths *paths, bool awaits_answer);

/* flows.c */
/* How many more lanes a pair that has one should get. */
unsigned braid_flows_lacking(const struct braid_paths *paths, struct braid_way way);
/* A bit for each flow of the pair that has no lane, and has not been given up. */
unsigned braid_flows_free(const struct braid_paths *paths, struct braid_way way);
void braid_flows_shun(struct braid_paths *paths, unsigned flow);
bool braid_flows_tick(struct braid_paths *paths);

/* mtu.c */
/* The smaller of the two ports' MTUs may have changed. */
void braid_mtu_follow_ports(struct braid_lane *lane);
/* Starts to check it, unless that was done lately. */
void braid_mtu_doubt(struct braid_lane *lane);
void braid_mtu_take_pong(struct braid_lane *lane, uint16_t serial, size_t size);
bool braid_mtu_tick(struct braid_lane *lane);

/* congestion.c. A new flow and the others on its pair get equal parts of their windows. */
void braid_congestion_share_out(struct braid_lane *newcomer);

/* pace.c: the lane is new, or has a new connection. */
void braid_pace_begin(struct braid_lane *lane);

/* race.c */
void braid_race_take_pong(struct braid_lane *lane, uint16_t serial);

/* status.c */
void braid_sounding_take_pong(struct braid_lane *lane, uint16_t serial);
void braid_race_tick(struct braid_paths *paths, uint32_t frames_sent);

/* unreachable.c */
/* Gives the peer up if its host keeps saying that it has gone. */
void braid_unreachable_review(struct braid_paths *paths);

/* promotion.c */
/* Returns whether it needs more ticks. */
bool braid_promotion_tick(struct braid_paths *paths);
/* Whether the budget has room for a connection that only adds a flow. */
bool braid_promotion_has_room_for_flow(const struct braid_paths *paths);
/* After a failure, so that the next connection waits. */
void braid_promotion_drop(struct braid_lane *lane);
/* The next is made at once. */
void braid_promotion_replace(struct braid_lane *lane);

#endif
