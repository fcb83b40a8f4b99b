/* Between the files of this module. */
#ifndef BRAID_PATH_INTERNAL_H
#define BRAID_PATH_INTERNAL_H

#include "path/paths.h"

#define BRAID_NO_RAIL UINT8_MAX
#define BRAID_PAIR_MAX (BRAID_RAIL_MAX * BRAID_RAIL_MAX)

/* Whether bulk data may use both at once. */
static inline bool braid_pairs_are_alike(struct braid_pair a, struct braid_pair b)
{
	return a.grade == b.grade || (braid_pair_is_rdma(a) && braid_pair_is_rdma(b));
}

static inline bool braid_lane_may_take_bulk(const struct braid_lane *lane)
{
	return braid_lane_is_live(lane) &&
	       braid_pairs_are_alike(lane->path.pair, lane->paths->primary->path.pair);
}

static inline bool braid_lane_has_worked(const struct braid_lane *lane)
{
	return lane->state == BRAID_LANE_PROVEN || lane->state == BRAID_LANE_DOWN;
}

/* pair.c */
struct braid_pair braid_pair_assess(const struct braid_paths *paths, unsigned rail,
				    unsigned peer_rail);
/* Lower is better: the grade, and then the nearness of our rail. */
unsigned braid_pair_cost(const struct braid_paths *paths, struct braid_pair pair);
/* Every pair that might work, best first. */
unsigned braid_pairs_list(const struct braid_paths *paths, struct braid_pair pairs[BRAID_PAIR_MAX]);
bool braid_pairs_include_rdma(const struct braid_paths *paths);
bool braid_path_aim(struct braid_paths *paths, struct braid_pair pair, struct braid_path *path);

/* lane.c */
void braid_lane_init(struct braid_paths *paths, struct braid_lane *lane);
struct braid_lane *braid_lane_find(const struct braid_paths *paths, unsigned rail,
				   unsigned peer_rail);
/* Makes or revives the pair's lane. NULL if it cannot be addressed, or there is no room. */
struct braid_lane *braid_lane_open(struct braid_paths *paths, struct braid_pair pair);
/* Accepts NULL. */
void braid_lane_prove(struct braid_lane *lane);
void braid_lane_kill(struct braid_lane *lane);
/* Chooses the primary lane, after any change to the lanes or their connections. */
void braid_lanes_review(struct braid_paths *paths);

/* search.c */
/* Notes whether any pair is wanted, and starts looking for it soon. */
void braid_search_review(struct braid_paths *paths);
bool braid_search_tick(struct braid_paths *paths, bool awaits_answer);

/* unreachable.c */
/* Gives the peer up if its host keeps saying that it has gone. */
void braid_unreachable_review(struct braid_paths *paths);

/* promotion.c */
/* Returns whether it needs more ticks. */
bool braid_promotion_tick(struct braid_paths *paths);
void braid_promotion_drop(struct braid_lane *lane);

#endif
