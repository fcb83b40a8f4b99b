/* The life of a matcher. */
#include "ops/state.h"

void braid_matcher_open(struct braid_matcher *matcher)
{
	*matcher = (struct braid_matcher){0};
	braid_match_init(&matcher->match);
	braid_pool_init(&matcher->receive_pool, sizeof(struct braid_receive),
			BRAID_POOL_KEEP_BYTES);
}

void braid_matcher_close(struct braid_matcher *matcher)
{
	struct braid_receive *receive;

	while ((receive = braid_first_posted(braid_queues_of(matcher, NULL))))
		braid_receive_fail(matcher, receive, BRAID_DISCARDED, NULL);
	braid_match_destroy(&matcher->match);
	braid_pool_destroy(&matcher->receive_pool);
}
