/*
 * Measures the speed of a lane: the bytes that it has moved, over the time for which it had work.
 */
#include "channel/remote.h"

#define PACE_MEMORY_NS (200 * BRAID_MS)
#define STALL_NS (50 * BRAID_MS)
#define STALLS_MAX 8
/* The speed that a new lane is taken to have. It is low, so that its first fragments are small. */
#define UNKNOWN_BYTES_PER_NS 0.032

double braid_lane_bytes_per_ns(const struct braid_lane *lane)
{
	const struct braid_pace *pace = &lane->pace;

	return pace->busy_ns && pace->bytes ? (double)pace->bytes / (double)pace->busy_ns
					    : UNKNOWN_BYTES_PER_NS;
}

/*
 * A long gap may mean that this process was stopped, and would outweigh every other sample. So the
 * first gap counts for little or nothing. Gaps in a row mean a slow lane, and each counts for twice
 * as much as the one before.
 */
void braid_pace_note_moved(struct braid_pace *pace, uint64_t bytes, uint64_t now_ns)
{
	uint64_t took_ns = pace->since_ns ? now_ns - pace->since_ns : 0;
	unsigned earlier_stalls = pace->stalls;

	pace->since_ns = now_ns;
	pace->stalls = took_ns > STALL_NS ? braid_min(earlier_stalls + 1, STALLS_MAX) : 0;
	if (pace->stalls == 1 && pace->bytes)
		return;
	if (pace->busy_ns > PACE_MEMORY_NS) {
		pace->bytes /= 2;
		pace->busy_ns /= 2;
	}
	pace->bytes += bytes;
	pace->busy_ns += braid_min(took_ns, STALL_NS << earlier_stalls);
}

/* A lane that seemed too slow to use must be tried again, at a cost of a few percent at most. */
bool braid_lane_is_due_for_trial(const struct braid_lane *lane, size_t load, double duration_ns)
{
	uint64_t idle_ns = lane->remote->hub->host_now_ns - lane->pace.since_ns;

	return !load && (int64_t)idle_ns > (int64_t)PACE_MEMORY_NS &&
	       (!lane->pace.since_ns || (double)idle_ns > 32 * duration_ns);
}
