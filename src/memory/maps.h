/* Finds the mappings of this process that hold an address. */
#ifndef BRAID_MEMORY_MAPS_H
#define BRAID_MEMORY_MAPS_H

#include "memory/extents.h"

/*
 * Visits each one that holds some of the range, until a visit gives false. False too unless all are
 * private, anonymous and writable: another process can take the pages of a file or of shared memory
 * away with no event here. It may also decline a search that would take long.
 */
bool braid_each_private_mapping(struct braid_extent range,
				bool (*visit)(struct braid_extent mapping));

#endif
