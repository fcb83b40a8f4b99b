/*
 * ICMP's "port unreachable", by which a host tells of a process that has died. A firewall on one
 * rail says the same, so the other rails get their chance before the peer is given up.
 */
#include "path/internal.h"

/* Time for several rounds of hellos, which a live peer would answer. */
#define CONFIRMATION_NS (500 * BRAID_MS)

void braid_paths_note_unreachable(struct braid_paths *paths, const struct braid_carrier *carrier)
{
	if (!paths->search.refused_rails)
		paths->search.refused_at_ns = paths->local->now_ns;
	paths->search.refused_rails |= 1U << carrier->locator.rail;
}

/*
 * Each rail that has worked must refuse. If none has, each that was tried must; except within a
 * node, where there is no firewall.
 */
static unsigned rails_that_must_refuse(const struct braid_paths *paths)
{
	unsigned rails = 0;

	braid_each_lane (lane, paths)
		rails |= braid_lane_has_worked(lane) ? 1U << lane->path.way.rail : 0;
	return rails || braid_record_shares_node(paths->record, &paths->local->self)
		       ? rails
		       : paths->search.rails_tried;
}

void braid_unreachable_review(struct braid_paths *paths)
{
	const struct braid_search *search = &paths->search;

	if (search->refused_rails &&
	    paths->local->now_ns - search->refused_at_ns >= CONFIRMATION_NS &&
	    !(rails_that_must_refuse(paths) & ~search->refused_rails))
		paths->upcalls->give_up(
			paths,
			braid_paths_may_meet_firewall(paths)
				? "has died, or its UDP port is closed to us" BRAID_FIREWALL_HINT
				: "has died, or a firewall is in the way: its UDP port is closed");
}
