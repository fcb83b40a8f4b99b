#include "match/match.h"

void braid_queues_init(struct braid_queues *queues)
{
	for (unsigned is_tagged = 0; is_tagged < 2; is_tagged++) {
		braid_list_init(&queues->posted[is_tagged]);
		braid_list_init(&queues->unexpected[is_tagged]);
	}
	braid_list_init(&queues->indexed);
	braid_list_init(&queues->claimed);
	braid_list_init(&queues->fresh_link);
	queues->home = queues;
}

void braid_match_init(struct braid_match *match)
{
	*match = (struct braid_match){0};
	braid_queues_init(&match->anyone);
	match->anyone.home = NULL;
	braid_list_init(&match->masks);
	braid_list_init(&match->fresh);
	for (unsigned i = 1; i < BRAID_VIEWS_MAX; i++)
		match->views[i].has_own_nodes = true;
}

void braid_match_destroy(struct braid_match *match)
{
	braid_queues_retire(&match->anyone);
	BRAID_ASSERT(!match->indexed_count && braid_list_is_empty(&match->fresh));
	BRAID_ASSERT(!match->views[0].table.count && !match->claims.count);
	braid_map_destroy(&match->masks_by_value);
	braid_map_destroy(&match->claims);
}
