/*
 * A set of address ranges, in a tree. They may overlap, but none lies within another. So their ends
 * are in the same order as their starts, and each question takes one search.
 */
#ifndef BRAID_MEMORY_EXTENTS_H
#define BRAID_MEMORY_EXTENTS_H

#include "base/common.h"

struct braid_extent {
	uintptr_t start, end;
};

/* All zeroes is an empty set. Its members stay the caller's. */
struct braid_extents {
	void *root;
	size_t covered_bytes; /* overlaps count once */
};

static inline size_t braid_extent_size(struct braid_extent extent)
{
	return extent.end - extent.start;
}

/* No member may hold it, or lie within it. False if memory is short. */
bool braid_extents_add(struct braid_extents *set, struct braid_extent *member);
void braid_extents_remove(struct braid_extents *set, struct braid_extent *member);

/* Each gives one such member, or NULL. */
struct braid_extent *braid_extents_holding(const struct braid_extents *set,
					   struct braid_extent extent);
struct braid_extent *braid_extents_within(const struct braid_extents *set,
					  struct braid_extent extent);
struct braid_extent *braid_extents_overlapping(const struct braid_extents *set,
					       struct braid_extent extent);

#endif
