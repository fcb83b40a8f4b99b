/* A lane's congestion window: slow start, then additive growth, halved once for each episode. */
#include "path/internal.h"

#define FIRST_WINDOW 16
#define WINDOW_MIN 4
/* Datagrams that may overtake a frame before it counts as lost. */
#define REORDER_TOLERANCE 3

/* The serial is kept, since the peer still echoes the last one that it saw on this lane. */
void braid_lane_restart_congestion(struct braid_lane *lane)
{
	lane->congestion = (struct braid_congestion){.serial = lane->congestion.serial,
						     .recovery_serial = lane->congestion.serial,
						     .window = FIRST_WINDOW,
						     .slow_start_limit = BRAID_WINDOW_MAX};
}

uint32_t braid_lane_note_sent(struct braid_lane *lane, size_t size)
{
	BRAID_ASSERT(braid_lane_is_live(lane));
	lane->congestion.datagram_count++;
	lane->paths->recent_traffic += 1 + size / BRAID_KIB;
	return ++lane->congestion.serial;
}

static void grow(struct braid_congestion *congestion, bool has_more)
{
	/* A window that was not full has proved nothing. */
	if (!congestion->was_limited)
		return;
	if (congestion->window < congestion->slow_start_limit ||
	    ++congestion->growth_credit >= congestion->window) {
		congestion->growth_credit = 0;
		congestion->window += congestion->window < BRAID_WINDOW_MAX;
	}
	congestion->was_limited = congestion->datagram_count || has_more;
}

void braid_lane_note_acked(struct braid_lane *lane, size_t bulk_size, bool may_grow, bool has_more)
{
	BRAID_ASSERT(lane->congestion.datagram_count);
	lane->congestion.datagram_count--;
	braid_lane_note_progress(lane);
	lane->pace.fresh_bytes += bulk_size;
	if (may_grow)
		grow(&lane->congestion, has_more);
}

void braid_lane_note_lost(struct braid_lane *lane, bool was_on_rc)
{
	uint32_t *count = was_on_rc ? &lane->congestion.rc_count : &lane->congestion.datagram_count;

	BRAID_ASSERT(*count);
	--*count;
}

void braid_lane_note_congestion(struct braid_lane *lane, uint32_t serial)
{
	struct braid_congestion *congestion = &lane->congestion;

	if (!braid_is_before(congestion->recovery_serial, serial) &&
	    !braid_is_before(congestion->serial, congestion->recovery_serial))
		return;
	congestion->recovery_serial = congestion->serial;
	congestion->window = braid_max(congestion->window / 2, WINDOW_MIN);
	congestion->slow_start_limit = congestion->window;
	congestion->growth_credit = 0;
}

uint32_t braid_lane_start_probe(struct braid_lane *lane)
{
	lane->congestion.is_probing = true;
	return lane->congestion.probe_serial = ++lane->congestion.serial;
}

bool braid_lane_take_echo(struct braid_lane *lane, uint16_t echo, uint32_t *horizon)
{
	struct braid_congestion *congestion = &lane->congestion;
	uint32_t seen = braid_lane_widen_echo(lane, echo);

	*horizon = seen - REORDER_TOLERANCE;
	if (!congestion->is_probing || braid_is_before(seen, congestion->probe_serial))
		return false;
	/* A probe follows a silence, so a datagram before it that is missing is lost, not late. */
	if (braid_is_before(*horizon, congestion->probe_serial))
		*horizon = congestion->probe_serial;
	congestion->is_probing = false;
	return true;
}
