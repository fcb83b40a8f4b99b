/*
 * Which pairs of rails might reach a peer, judged by their addresses. Only an answered hello shows
 * that one does: it comes back the way the question went, and so proves both directions.
 */
#include "channel/remote.h"

struct braid_pair braid_pair_assess(const struct braid_remote *remote, unsigned rail,
				    unsigned peer_rail)
{
	const struct braid_record *record = remote->channel->record;
	const struct braid_carrier *carrier =
		rail < BRAID_RAIL_MAX ? remote->hub->by_rail[rail] : NULL;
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
	else if (record->node == remote->hub->self.node)
		pair.grade = BRAID_LOOPBACK;
	return pair;
}

unsigned braid_pair_cost(const struct braid_remote *remote, struct braid_pair pair)
{
	unsigned distance =
		braid_pair_is_rdma(pair) ? remote->hub->rails->rails[pair.rail].distance : 0;

	return pair.grade * BRAID_DISTANCES + distance;
}

/* Each of our rails starts at another of the peer's, so that the first answers pair off. */
static unsigned list_grade(const struct braid_remote *remote, enum braid_grade grade,
			   struct braid_pair *pairs)
{
	const struct braid_record *record = remote->channel->record;
	unsigned count = 0;

	for (unsigned rail = 0; rail < remote->hub->rails->count; rail++)
		for (unsigned i = 0; i < record->locator_count; i++) {
			unsigned peer_rail =
				record->locators[(rail + i) % record->locator_count].rail;
			struct braid_pair pair = braid_pair_assess(remote, rail, peer_rail);

			if (pair.grade == grade)
				pairs[count++] = pair;
		}
	return count;
}

unsigned braid_pairs_list(const struct braid_remote *remote,
			  struct braid_pair pairs[BRAID_PAIR_MAX])
{
	unsigned count = 0;

	for (enum braid_grade grade = 0; grade < BRAID_UNUSABLE; grade++) {
		/*
		 * A rail on a separate plane looks routed, and making an address handle for it can
		 * block for seconds. So routed RDMA is tried only if no near pair exists or
		 * answers.
		 */
		if (grade != BRAID_RDMA_ROUTED || !count ||
		    (!remote->search.has_heard_near &&
		     (remote->search.is_urgent || remote->is_known)))
			count += list_grade(remote, grade, pairs + count);
	}
	return count;
}

bool braid_path_aim(struct braid_remote *remote, struct braid_pair pair, struct braid_path *path)
{
	if (pair.grade == BRAID_UNUSABLE)
		return false;

	struct braid_carrier *carrier = remote->hub->by_rail[pair.rail];
	struct braid_route route;

	remote->search.rails_tried |= 1U << pair.rail;
	if (carrier->ops->aim(
		    carrier, braid_record_locator(remote->channel->record, pair.peer_rail), &route))
		return false;
	*path = (struct braid_path){route, pair};
	return true;
}

void braid_path_note_arrival(struct braid_remote *remote, struct braid_carrier *carrier,
			     unsigned peer_rail)
{
	const struct braid_lane *lane = braid_lane_find(remote, carrier->locator.rail, peer_rail);

	if (lane && braid_lane_is_live(lane))
		remote->return_path = lane->path;
	else if (!braid_path_aim(remote,
				 braid_pair_assess(remote, carrier->locator.rail, peer_rail),
				 &remote->return_path))
		braid_lanes_begin(remote);
}
