/* The life of a matcher. receive.c and arrival.c do the matching. */
#include "ops/state.h"

void braid_queues_init(struct braid_queues queues[2])
{
	for (unsigned set = 0; set < 2; set++) {
		braid_list_init(&queues[set].posted);
		braid_list_init(&queues[set].unexpected);
		braid_list_init(&queues[set].indexed);
	}
}

void braid_matcher_open(struct braid_matcher *matcher)
{
	*matcher = (struct braid_matcher){0};
	braid_queues_init(matcher->queues);
	braid_pool_init(&matcher->receive_pool, sizeof(struct braid_receive),
			BRAID_POOL_KEEP_BYTES);
}

void braid_matcher_close(struct braid_matcher *matcher)
{
	struct braid_receive *receive;

	while ((receive = braid_find_posted(matcher->queues, NULL)))
		braid_receive_fail(matcher, receive, BRAID_DISCARDED, NULL);
	braid_map_destroy(&matcher->claims);
	braid_pool_destroy(&matcher->receive_pool);
}
