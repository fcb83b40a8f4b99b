/*
 * Which pairs of rails might reach a peer, judged by their addresses. Only an answered hello shows
 * that one does: it comes back the way the question went, and so proves both directions.
 */
#include "path/internal.h"

struct braid_pair braid_pair_assess(const struct braid_paths *paths, unsigned rail,
				    unsigned peer_rail)
{
	const struct braid_record *record = paths->record;
	const struct braid_carrier *carrier = braid_network_on_rail(paths->network, rail);
	const struct braid_locator *locator = braid_record_locator(record, peer_rail);
	struct braid_pair pair = {rail, peer_rail, BRAID_UNUSABLE};

	if (!carrier || !carrier->rail->is_up || !locator ||
	    !braid_rail_can_address(carrier->rail, locator))
		return pair;

	bool is_near = braid_rail_shares_subnet(carrier->rail, locator);
	if (carrier->rail->nic)
		pair.grade = is_near ? BRAID_RDMA_NEAR : BRAID_RDMA_ROUTED;
	else if (!braid_ip_is_loopback(&locator->ip))
		pair.grade = is_near ? BRAID_UDP_NEAR : BRAID_UDP_ROUTED;
	else if (record->node == paths->local->self.node)
		pair.grade = BRAID_LOOPBACK;
	return pair;
}

unsigned braid_pair_cost(const struct braid_paths *paths, struct braid_pair pair)
{
	unsigned distance =
		braid_pair_is_rdma(pair) ? paths->local->rails->rails[pair.rail].distance : 0;

	return pair.grade * BRAID_DISTANCES + distance;
}

/* Each of our rails starts at another of the peer's, so that the first answers pair off. */
static unsigned list_grade(const struct braid_paths *paths, enum braid_grade grade,
			   struct braid_pair *pairs)
{
	const struct braid_record *record = paths->record;
	unsigned count = 0;

	for (unsigned rail = 0; rail < paths->local->rails->count; rail++)
		for (unsigned i = 0; i < record->locator_count; i++) {
			unsigned peer_rail =
				record->locators[(rail + i) % record->locator_count].rail;
			struct braid_pair pair = braid_pair_assess(paths, rail, peer_rail);

			if (pair.grade == grade)
				pairs[count++] = pair;
		}
	return count;
}

unsigned braid_pairs_list(const struct braid_paths *paths, struct braid_pair pairs[BRAID_PAIR_MAX])
{
	unsigned count = 0;

	for (enum braid_grade grade = 0; grade < BRAID_UNUSABLE; grade++) {
		/*
		 * A rail on a separate plane looks routed, and making an address handle for it can
		 * block for seconds. So routed RDMA is tried only if no near pair exists or
		 * answers.
		 */
		if (grade != BRAID_RDMA_ROUTED || !count ||
		    (!paths->search.has_heard_near && (paths->search.is_urgent || paths->is_known)))
			count += list_grade(paths, grade, pairs + count);
	}
	return count;
}

bool braid_pairs_include_rdma(const struct braid_paths *paths)
{
	struct braid_pair pairs[BRAID_PAIR_MAX];

	return braid_pairs_list(paths, pairs) && braid_pair_is_rdma(pairs[0]);
}

bool braid_path_aim(struct braid_paths *paths, struct braid_pair pair, struct braid_path *path)
{
	if (pair.grade == BRAID_UNUSABLE)
		return false;

	struct braid_carrier *carrier = braid_network_on_rail(paths->network, pair.rail);
	struct braid_route route;

	paths->search.rails_tried |= 1U << pair.rail;
	if (carrier->ops->aim(carrier, braid_record_locator(paths->record, pair.peer_rail), &route))
		return false;
	*path = (struct braid_path){route, pair};
	return true;
}
