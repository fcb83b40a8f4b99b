/*
 * Posted receives. In a deep queue they are hashed by source and tag, less the bits that they
 * ignore, and a message makes one lookup for each value of `ignore` that is in use. A cancel has an
 * index of its own, by context.
 */
#include <stdlib.h>

#include "match/match.h"

enum {
	IS_BY_TAG = 1,
	IS_BY_CONTEXT = 2
};

struct braid_mask {
	struct braid_list link;
	uint64_t ignore;
	size_t users;
};

static void note_indexes(struct braid_match *match, struct braid_posting *posting, unsigned indexes)
{
	match->indexed_count += !!indexes - !!posting->place.indexes;
	posting->place.indexes = indexes;
}

static uint64_t tag_hash(const struct braid_queues *queues, uint64_t tag, uint64_t ignore)
{
	return braid_mix(braid_mix((uintptr_t)queues, ignore), tag & ~ignore);
}

static uint64_t hash_by_tag(const struct braid_table *table BRAID_UNUSED,
			    const struct braid_list *node)
{
	const struct braid_posting *posting =
		container_of(node, struct braid_posting, place.tag_node);

	return tag_hash(posting->place.queues, posting->tag, posting->ignore);
}

static uint64_t hash_by_context(const struct braid_table *table BRAID_UNUSED,
				const struct braid_list *node)
{
	return (uintptr_t)container_of(node, struct braid_posting, place.context_node)->context;
}

static struct braid_mask *hold_mask(struct braid_match *match, uint64_t ignore)
{
	struct braid_mask *mask = braid_map_get(&match->masks_by_value, ignore);

	if (!mask) {
		mask = malloc(sizeof(*mask));
		if (!mask || braid_map_put(&match->masks_by_value, ignore, mask)) {
			free(mask);
			return NULL;
		}
		*mask = (struct braid_mask){.ignore = ignore};
		braid_list_append(&match->masks, &mask->link);
	}
	mask->users++;
	return mask;
}

static void release_mask(struct braid_match *match, struct braid_mask *mask)
{
	if (--mask->users)
		return;
	braid_map_remove(&match->masks_by_value, mask->ignore);
	braid_list_remove(&mask->link);
	free(mask);
}

/* False if memory is short. */
static bool index_by_tag(struct braid_match *match, struct braid_queues *queues,
			 struct braid_posting *posting)
{
	struct braid_posting_place *place = &posting->place;

	place->queues = queues;
	place->mask = hold_mask(match, posting->ignore);
	if (!place->mask)
		return false;
	if (!braid_table_add(&match->by_tag, &place->tag_node, hash_by_tag)) {
		release_mask(match, place->mask);
		return false;
	}
	note_indexes(match, posting, place->indexes | IS_BY_TAG);
	braid_list_move(&queues->indexed, &place->link);
	return true;
}

/* Leaves it on whichever list it is on. */
static void unindex(struct braid_match *match, struct braid_posting *posting, unsigned which)
{
	struct braid_posting_place *place = &posting->place;

	if (place->indexes & which & IS_BY_TAG) {
		braid_table_remove(&match->by_tag, &place->tag_node);
		release_mask(match, place->mask);
	}
	if (place->indexes & which & IS_BY_CONTEXT)
		braid_table_remove(&match->by_context, &place->context_node);
	note_indexes(match, posting, place->indexes & ~which);
}

void braid_match_remove(struct braid_match *match, struct braid_posting *posting)
{
	BRAID_ASSERT(braid_list_is_linked(&posting->place.link));
	braid_list_remove(&posting->place.link);
	if (unlikely(posting->place.indexes))
		unindex(match, posting, IS_BY_TAG | IS_BY_CONTEXT);
}

static struct braid_posting *posting_at(const struct braid_list *link)
{
	return braid_list_entry(link, struct braid_posting, place.link);
}

static bool ends_after(const struct braid_list *list, const struct braid_posting *posting)
{
	return !braid_list_is_empty(list) &&
	       posting_at(list->previous)->place.order > posting->place.order;
}

/*
 * For a receive that comes from a merged peer. Both indexes count on receives being added in their
 * order, so those that are to follow it leave the indexes.
 */
static BRAID_SLOW struct braid_list *find_place(struct braid_match *match,
						struct braid_queues *queues, bool is_tagged,
						const struct braid_posting *posting)
{
	struct braid_list *posted = &queues->posted[is_tagged], *next = posted;

	while (is_tagged && ends_after(&queues->indexed, posting)) {
		struct braid_list *link = queues->indexed.previous;

		braid_list_remove(link);
		braid_list_prepend(posted, link);
	}
	for (; next->previous != posted && ends_after(next, posting); next = next->previous)
		unindex(match, posting_at(next->previous), IS_BY_TAG | IS_BY_CONTEXT);
	return next;
}

void braid_match_add(struct braid_match *match, struct braid_queues *queues, bool is_tagged,
		     struct braid_posting *posting)
{
	bool is_newest = posting->place.order + 1 == match->posting_count;

	BRAID_ASSERT(!posting->place.indexes);
	braid_list_append(likely(is_newest) ? &queues->posted[is_tagged]
					    : find_place(match, queues, is_tagged, posting),
			  &posting->place.link);
	braid_list_enlist(&match->fresh, &queues->fresh_link);
}

static bool has_postings(const struct braid_queues *queues)
{
	return braid_queues_first_posting(queues, false) ||
	       braid_queues_first_posting(queues, true);
}

void braid_queues_retire(struct braid_queues *queues)
{
	BRAID_ASSERT(!has_postings(queues));
	braid_list_remove(&queues->fresh_link);
}

static struct braid_posting *earlier(struct braid_posting *a, struct braid_posting *b)
{
	return !a || (b && b->place.order < a->place.order) ? b : a;
}

/* A long list is moved into the index, as far as memory allows. */
static struct braid_posting *search_list(struct braid_match *match, struct braid_queues *queues,
					 uint64_t tag)
{
	struct braid_list *posted = &queues->posted[1];
	unsigned steps = 0;

	braid_list_each (struct braid_posting, posting, posted, place.link) {
		if (braid_posting_matches(posting, tag))
			return posting;
		if (++steps == BRAID_SHALLOW)
			break;
	}
	if (likely(steps < BRAID_SHALLOW))
		return NULL;
	while (!braid_list_is_empty(posted) &&
	       index_by_tag(match, queues, posting_at(posted->next)))
		;
	braid_list_each (struct braid_posting, posting, posted, place.link)
		if (braid_posting_matches(posting, tag))
			return posting;
	return NULL;
}

static struct braid_posting *search_index(const struct braid_match *match,
					  const struct braid_queues *queues, uint64_t tag)
{
	struct braid_posting *first = NULL;

	if (braid_list_is_empty(&queues->indexed))
		return NULL;
	/* Messages mostly come in the order of their receives, however many masks those have. */
	if (braid_posting_matches(posting_at(queues->indexed.next), tag))
		return posting_at(queues->indexed.next);
	/* A deep index misses the cache for each mask. This lets those misses overlap. */
	braid_list_each (struct braid_mask, mask, &match->masks, link)
		__builtin_prefetch(
			braid_table_bucket(&match->by_tag, tag_hash(queues, tag, mask->ignore))
				->next);
	braid_list_each (struct braid_mask, mask, &match->masks, link) {
		const struct braid_list *bucket =
			braid_table_bucket(&match->by_tag, tag_hash(queues, tag, mask->ignore));

		braid_list_each (struct braid_posting, posting, bucket, place.tag_node) {
			if (posting->place.queues == queues && posting->place.mask == mask &&
			    braid_posting_matches(posting, tag)) {
				first = earlier(first, posting);
				break;
			}
		}
	}
	return first;
}

static struct braid_posting *search(struct braid_match *match, struct braid_queues *queues,
				    uint64_t tag)
{
	/* First, since it may add to the index. */
	struct braid_posting *listed = search_list(match, queues, tag);

	return earlier(listed, search_index(match, queues, tag));
}

struct braid_posting *braid_match_find(struct braid_match *match, struct braid_queues *queues,
				       bool is_tagged, uint64_t tag)
{
	if (!is_tagged)
		return earlier(braid_queues_first_posting(queues, false),
			       braid_queues_first_posting(&match->anyone, false));
	return earlier(search(match, queues, tag), search(match, &match->anyone, tag));
}

/*
 * Looks at the receives that are not in `by_context`, which are the last of each list. Gives up
 * once `*budget` is used up.
 */
static struct braid_posting *search_fresh(const struct braid_queues *queues, const void *context,
					  size_t *budget)
{
	const struct braid_list *lists[] = {&queues->posted[0], &queues->posted[1],
					    &queues->indexed};

	for (unsigned i = 0; i < BRAID_COUNT(lists); i++)
		for (const struct braid_list *at = lists[i]->previous;
		     at != lists[i] && !(posting_at(at)->place.indexes & IS_BY_CONTEXT) && *budget;
		     at = at->previous, --*budget)
			if (posting_at(at)->context == context)
				return posting_at(at);
	return NULL;
}

/* Queues that turn out to have no fresh receive leave the list, so none is passed twice in vain. */
static struct braid_posting *search_all_fresh(struct braid_match *match, const void *context,
					      size_t *budget)
{
	braid_list_each_safe (struct braid_queues, queues, &match->fresh, fresh_link) {
		size_t before = *budget;
		struct braid_posting *posting = search_fresh(queues, context, budget);

		if (posting || !*budget)
			return posting;
		if (*budget == before)
			braid_list_remove(&queues->fresh_link);
	}
	return NULL;
}

/* It fails only on the first receive that it adds, if there is no memory for the table. */
static bool index_by_context(struct braid_match *match, struct braid_queues *queues)
{
	struct braid_list *lists[] = {&queues->posted[0], &queues->posted[1], &queues->indexed};

	for (unsigned i = 0; i < BRAID_COUNT(lists); i++) {
		for (struct braid_list *at = lists[i]->previous;
		     at != lists[i] && !(posting_at(at)->place.indexes & IS_BY_CONTEXT);
		     at = at->previous) {
			struct braid_posting *posting = posting_at(at);

			if (!braid_table_add(&match->by_context, &posting->place.context_node,
					     hash_by_context))
				return false;
			note_indexes(match, posting, posting->place.indexes | IS_BY_CONTEXT);
		}
	}
	return true;
}

struct braid_posting *braid_match_find_context(struct braid_match *match, const void *context)
{
	size_t budget = BRAID_SHALLOW;
	struct braid_posting *found = search_all_fresh(match, context, &budget);

	if (found)
		return found;
	while (!budget && !braid_list_is_empty(&match->fresh)) {
		if (!index_by_context(match, container_of(match->fresh.next, struct braid_queues,
							  fresh_link)))
			return search_all_fresh(match, context, &(size_t){SIZE_MAX});
		braid_list_shift(&match->fresh);
	}
	if (!match->by_context.count)
		return NULL;

	const struct braid_list *bucket =
		braid_table_bucket(&match->by_context, (uintptr_t)context);
	braid_list_each (struct braid_posting, posting, bucket, place.context_node)
		if (posting->context == context)
			return posting;
	return NULL;
}

struct braid_posting *braid_queues_first_posting(const struct braid_queues *queues, bool is_tagged)
{
	const struct braid_list *list = is_tagged && !braid_list_is_empty(&queues->indexed)
						? &queues->indexed
						: &queues->posted[is_tagged];

	return braid_list_is_empty(list) ? NULL : posting_at(list->next);
}

size_t braid_queues_count_postings(const struct braid_queues *queues, bool is_tagged)
{
	return braid_list_length(&queues->posted[is_tagged]) +
	       (is_tagged ? braid_list_length(&queues->indexed) : 0);
}
