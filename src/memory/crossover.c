#include "memory/crossover.h"

#include <math.h>
#include <stdlib.h>

#include "base/host.h"
#include "memory/region.h"

#define SAMPLE_SIZE (128 * BRAID_KIB)
/* The first try also faults the pages in, and any may be interrupted. */
#define TRIES 3
/* A hit in the cache is a system call. */
#define LOOKUP_NS 500.0
/* Above this, a message that is copied waits for its match too, and so saves no round trip. */
#define EAGER_MAX (32 * BRAID_KIB)
#define FRAME_SIZE (8 * BRAID_KIB)

/* To make one and undo it. Infinite if the NIC refuses. */
static double time_registration(struct braid_nic *nic, struct iovec range)
{
	double least_ns = INFINITY;

	for (int try = 0; try < TRIES; try++) {
		struct braid_region region = {.range = range, .access = IBV_ACCESS_LOCAL_WRITE};
		uint64_t start_ns = braid_host_now_ns();

		if (!braid_region_on(&region, nic))
			break;
		braid_region_release(&region);

		double took_ns = (double)(braid_host_now_ns() - start_ns);
		least_ns = took_ns < least_ns ? took_ns : least_ns;
	}
	return least_ns;
}

/* What cannot be measured is taken to be dear. */
struct braid_crossover braid_crossover_measure(const struct braid_rail *rail)
{
	struct braid_crossover costs = {.wire = 8.0 * BRAID_SECOND /
						(double)braid_max(rail->bits_per_second, 1),
					.registration_each = INFINITY};
	char *sample = calloc(1, SAMPLE_SIZE);

	if (!sample)
		return costs;
	costs.copy = (double)braid_host_time_copy_ns(sample, SAMPLE_SIZE) / (SAMPLE_SIZE / 2.0);
	costs.registration_each = time_registration(rail->nic, (struct iovec){sample, 1});

	double whole_ns = time_registration(rail->nic, (struct iovec){sample, SAMPLE_SIZE});
	if (whole_ns > costs.registration_each)
		costs.registration = (whole_ns - costs.registration_each) / SAMPLE_SIZE;
	free(sample);
	return costs;
}

/*
 * Copying overlaps with the wire, except into the first frame and out of the last. A read adds a
 * round trip, and each end prepares its buffer in turn.
 */
bool braid_reading_wins(const struct braid_crossover *costs, size_t size,
			enum braid_registering registering, uint64_t round_trip_ns)
{
	double slowest = costs->copy > costs->wire ? costs->copy : costs->wire;
	double preparation_ns = registering == BRAID_FROM_CACHE ? LOOKUP_NS : 0;

	if (size > (registering == BRAID_EACH_TIME ? BRAID_CROSSOVER_MAX : EAGER_MAX))
		return true;
	if (registering == BRAID_EACH_TIME)
		preparation_ns = costs->registration_each + (double)size * costs->registration;
	return (double)(size > EAGER_MAX ? 0 : round_trip_ns) + 2 * preparation_ns +
		       (double)size * costs->wire <
	       (double)size * slowest + 2.0 * FRAME_SIZE * costs->copy;
}
