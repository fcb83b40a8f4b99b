/*
 * Whether reading a message by RDMA beats copying it. That depends on the port, the processor and
 * the NIC's driver, so their costs are measured.
 */
#ifndef BRAID_MEMORY_CROSSOVER_H
#define BRAID_MEMORY_CROSSOVER_H

#include "rail/rail.h"

/* No size up to the first is ever read, and none above the second is copied by choice. */
#define BRAID_CROSSOVER_MIN (8 * BRAID_KIB)
#define BRAID_CROSSOVER_MAX (512 * BRAID_KIB)

enum braid_registering {
	BRAID_BY_DESCRIPTOR, /* the application has done it */
	BRAID_FROM_CACHE,
	BRAID_EACH_TIME,
};

/* In nanoseconds. All but the last are for each byte. */
struct BRAID_PRIVATE braid_crossover {
	double wire, copy, registration, registration_each;
};

/* It registers some memory, and so may block. */
struct braid_crossover braid_crossover_measure(const struct braid_rail *rail);
bool braid_reading_wins(const struct braid_crossover *costs, size_t size,
			enum braid_registering registering, uint64_t round_trip_ns);

#endif
