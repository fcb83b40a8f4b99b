#include "memory/extents.h"

#include <search.h>

struct neighbours {
	uintptr_t address;
	struct braid_extent *below; /* the last member that starts before the address */
	struct braid_extent *above; /* the first that starts at it, or after it */
};

static int compare_starts(const void *a, const void *b)
{
	const struct braid_extent *left = a, *right = b;

	return (left->start > right->start) - (left->start < right->start);
}

/* Never matches, so the search runs down to a leaf, and passes both neighbours on its way. */
static int note_neighbour(const void *key, const void *member)
{
	struct neighbours *found = (struct neighbours *)key;
	struct braid_extent *extent = (struct braid_extent *)member;
	bool is_below = extent->start < found->address;

	*(is_below ? &found->below : &found->above) = extent;
	return is_below ? 1 : -1;
}

static struct neighbours neighbours_of(const struct braid_extents *set, uintptr_t address)
{
	struct neighbours found = {.address = address};

	tfind(&found, &set->root, note_neighbour);
	return found;
}

/* Of an extent that is not a member. */
static size_t uncovered_bytes(const struct braid_extents *set, struct braid_extent extent)
{
	struct neighbours found = neighbours_of(set, extent.start);
	uintptr_t start = found.below ? braid_max(extent.start, found.below->end) : extent.start;
	uintptr_t end = found.above ? braid_min(extent.end, found.above->start) : extent.end;

	return end > start ? end - start : 0;
}

bool braid_extents_add(struct braid_extents *set, struct braid_extent *member)
{
	size_t gain = uncovered_bytes(set, *member);

	BRAID_ASSERT(!braid_extents_holding(set, *member) && !braid_extents_within(set, *member));
	if (!tsearch(member, &set->root, compare_starts))
		return false;
	set->covered_bytes += gain;
	return true;
}

void braid_extents_remove(struct braid_extents *set, struct braid_extent *member)
{
	tdelete(member, &set->root, compare_starts);
	set->covered_bytes -= uncovered_bytes(set, *member);
}

struct braid_extent *braid_extents_holding(const struct braid_extents *set,
					   struct braid_extent extent)
{
	struct braid_extent *member = neighbours_of(set, extent.start + 1).below;

	return member && member->end >= extent.end ? member : NULL;
}

struct braid_extent *braid_extents_within(const struct braid_extents *set,
					  struct braid_extent extent)
{
	struct braid_extent *member = neighbours_of(set, extent.start).above;

	return member && member->end <= extent.end ? member : NULL;
}

struct braid_extent *braid_extents_overlapping(const struct braid_extents *set,
					       struct braid_extent extent)
{
	struct braid_extent *member = neighbours_of(set, extent.end).below;

	return member && member->end > extent.start ? member : NULL;
}
