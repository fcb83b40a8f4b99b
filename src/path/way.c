/*
 * Which ways might reach a peer, judged by their addresses. Only an answered hello shows that one
 * does: it comes back the way the question went, and so proves both directions.
 */
#include <stdlib.h>

#include "path/internal.h"

/* A packet to an address that this host has too would never leave it. */
void braid_ways_find_clashes(struct braid_paths *paths)
{
	const struct braid_record *self = &paths->local->self, *record = paths->record;

	paths->clashing_rails = paths->clashing_peer_rails = 0;
	for (unsigned i = 0; i < self->locator_count && !braid_record_shares_node(record, self);
	     i++) {
		const struct braid_locator *own = &self->locators[i];

		for (const struct braid_locator *other = record->locators;
		     other < record->locators + record->locator_count; other++) {
			/* Two containers may share one RDMA port, and so its GIDs. */
			if (other->kind != BRAID_RAIL_UDP || own->kind != BRAID_RAIL_UDP ||
			    memcmp(&other->ip, &own->ip, sizeof(own->ip)) != 0)
				continue;
			paths->clashing_rails |= 1U << own->rail;
			paths->clashing_peer_rails |= 1U << other->rail;
		}
	}
}

static struct braid_way assess(const struct braid_paths *paths, unsigned rail,
			       const struct braid_locator *remote)
{
	const struct braid_carrier *carrier = braid_network_on_rail(paths->network, rail);
	struct braid_way way = {rail, remote->rail, .grade = BRAID_UNUSABLE};

	if (!carrier || !carrier->rail->is_up || !braid_rail_can_address(carrier->rail, remote) ||
	    paths->clashing_rails >> rail & 1 || paths->clashing_peer_rails >> remote->rail & 1)
		return way;
	if (carrier->rail->nic)
		way.grade = BRAID_RDMA;
	else if (!braid_ip_is_loopback(&remote->ip))
		way.grade = BRAID_UDP;
	else if (braid_record_shares_node(paths->record, &paths->local->self))
		way.grade = BRAID_LOOPBACK;
	way.speed = braid_min(carrier->locator.speed, remote->speed);
	way.is_doubtful = way.grade != BRAID_LOOPBACK &&
			  (carrier->locator.is_doubtful || remote->is_doubtful);
	way.is_routed = !braid_rail_shares_subnet(carrier->rail, remote);
	return way;
}

struct braid_way braid_way_assess(const struct braid_paths *paths, unsigned rail,
				  unsigned peer_rail, unsigned flow)
{
	const struct braid_locator *remote = braid_record_locator(paths->record, peer_rail);
	struct braid_way way =
		remote ? assess(paths, rail, remote)
		       : (struct braid_way){rail, peer_rail, .grade = BRAID_UNUSABLE};

	way.flow = flow;
	return way;
}

struct braid_way braid_way_back(const struct braid_paths *paths, uint16_t code)
{
	return braid_way_assess(paths, braid_way_to_rail(code), braid_way_from_rail(code),
				braid_way_flow(code));
}

uint32_t braid_way_cost(const struct braid_paths *paths, struct braid_way way, bool is_sluggish)
{
	unsigned distance = braid_way_is_rdma(way) ? braid_way_rail(paths, way)->distance : 0;
	uint32_t cost = way.grade * BRAID_SPEEDS + BRAID_SPEEDS - 1 - way.speed;

	return (cost << 3 | is_sluggish << 2 | way.is_doubtful << 1 | way.is_routed) *
		       BRAID_DISTANCES +
	       distance;
}

/* Lower is likelier to be the one that we want. */
static uint32_t promise_of(struct braid_way way)
{
	return ((2 * way.grade + way.is_doubtful) * BRAID_SPEEDS + BRAID_SPEEDS - 1 - way.speed) *
		       2 +
	       way.is_routed;
}

/* A way's turn is kept in its flow while the list is sorted. */
static int compare(const void *one, const void *other)
{
	const struct braid_way *a = one, *b = other;

	if (promise_of(*a) != promise_of(*b))
		return promise_of(*a) < promise_of(*b) ? -1 : 1;
	return a->flow != b->flow ? a->flow - b->flow : a->rail - b->rail;
}

/*
 * Each of our rails starts at another of the peer's, and all have had one turn before any has two.
 * So the first few ways have no rail in common, and their answers pair off.
 */
unsigned braid_ways_list(const struct braid_paths *paths, struct braid_way ways[BRAID_PAIR_MAX])
{
	const struct braid_record *record = paths->record;
	unsigned count = 0;

	for (unsigned rail = 0; rail < paths->local->rails->count; rail++) {
		unsigned turns[2] = {0, 0};

		for (unsigned i = 0; i < record->locator_count; i++) {
			struct braid_way way = assess(
				paths, rail, &record->locators[(rail + i) % record->locator_count]);

			if (way.grade == BRAID_UNUSABLE)
				continue;
			way.flow = turns[way.is_routed]++;
			ways[count++] = way;
		}
	}
	qsort(ways, count, sizeof(*ways), compare);
	for (unsigned i = 0; i < count; i++)
		ways[i].flow = 0;
	return count;
}

/* A rail that has let other peers down is not guessed again, but the search still tries it. */
static uint64_t cost_as_guess(const struct braid_paths *paths, struct braid_way way)
{
	uint64_t doubt = 4 * way.grade + 2 * braid_network_is_dead_end(paths->network, way.rail) +
			 way.is_doubtful;

	return doubt << 32 | braid_way_cost(paths, way, false);
}

bool braid_ways_guess(struct braid_paths *paths)
{
	struct braid_way ways[BRAID_PAIR_MAX];
	unsigned count = braid_ways_list(paths, ways);

	for (unsigned left = count; left; left--) {
		struct braid_way *best = ways;

		for (struct braid_way *way = ways; way < ways + left; way++)
			if (cost_as_guess(paths, *way) < cost_as_guess(paths, *best))
				best = way;
		if (braid_lane_open(paths, *best))
			break;
		memmove(best, best + 1, (ways + left - best - 1) * sizeof(*best));
	}
	return count > 0;
}

bool braid_ways_include_rdma(const struct braid_paths *paths)
{
	const struct braid_record *record = paths->record;

	for (unsigned rail = 0; rail < paths->local->rails->count; rail++)
		for (unsigned i = 0; i < record->locator_count; i++)
			if (braid_way_is_rdma(assess(paths, rail, &record->locators[i])))
				return true;
	return false;
}

bool braid_way_is_hashed(const struct braid_paths *paths, struct braid_way way)
{
	return way.grade != BRAID_UNUSABLE &&
	       !braid_record_shares_node(paths->record, &paths->local->self) &&
	       braid_locator_is_ip(&braid_way_rail(paths, way)->locator);
}

bool braid_path_aim(struct braid_paths *paths, struct braid_way way, struct braid_path *path)
{
	if (way.grade == BRAID_UNUSABLE)
		return false;

	struct braid_carrier *carrier = braid_network_on_rail(paths->network, way.rail);
	struct braid_route route;

	paths->search.rails_tried |= 1U << way.rail;
	if (carrier->ops->aim(carrier, braid_record_locator(paths->record, way.peer_rail), way.flow,
			      &route))
		return false;
	route.way = braid_way_encode(way.rail, way.peer_rail, way.flow);
	*path = (struct braid_path){route, way};
	return true;
}
