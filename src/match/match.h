/*
 * Pairs messages with receives. A message takes the first posted receive that it matches, and a
 * receive takes the first message to have arrived.
 *
 * A few entries are fastest on plain lists. A search that runs long builds a hash index, which
 * lasts until it is empty, so that the work for each entry does not grow with their number.
 */
#ifndef BRAID_MATCH_MATCH_H
#define BRAID_MATCH_MATCH_H

#include "base/map.h"
#include "base/table.h"
#include "match/message.h"

/* A search that passes this many entries of a list turns to an index. */
#define BRAID_SHALLOW 16
/* As many as MPI needs: with or without a source, and with or without a tag. */
#define BRAID_VIEWS_MAX 4

/* The entries of one source, or else the receives from anyone and the messages from everyone. */
struct BRAID_PRIVATE braid_queues {
	/* Untagged and tagged ones never match each other, so each has its own, in this order. */
	struct braid_list posted[2], unexpected[2];
	struct braid_list indexed; /* tagged receives that have left `posted` for the index */
	struct braid_list claimed;
	/* Linked while it may have receives that are not in `by_context`. */
	struct braid_list fresh_link;
	/* Where this source's entries go: here, or with another source's. NULL for anyone. */
	struct braid_queues *home;
};

/* A receive, as far as matching goes. */
struct braid_posting {
	uint64_t tag, ignore;
	void *context;
	struct BRAID_PRIVATE braid_posting_place {
		struct braid_list link;
		uint64_t order;
		/* All that follows is valid only while this has a bit for it. */
		unsigned indexes;
		const struct braid_queues *queues;
		struct braid_mask *mask;
		struct braid_list tag_node, context_node;
	} place;
};

/* The tagged messages, hashed as one kind of receive looks for them. Unused while it is empty. */
struct BRAID_PRIVATE braid_view {
	struct braid_table table;
	uint64_t ignore;
	uint64_t used_at; /* a count of searches */
	bool is_by_source;
	/* The first view has its nodes in the messages. Each other one keeps them here. */
	bool has_own_nodes;
	struct braid_map nodes;
};

struct BRAID_PRIVATE braid_match {
	struct braid_queues anyone;
	uint64_t posting_count;
	size_t indexed_count; /* receives that are in either table */
	struct braid_table by_tag, by_context;
	struct braid_list masks; /* the values of `ignore` in `by_tag` */
	struct braid_map masks_by_value;
	struct braid_list fresh; /* queues */

	struct braid_view views[BRAID_VIEWS_MAX];
	uint64_t search_count;
	size_t steps_lost;	 /* by searches without their own view, since the last build */
	struct braid_map claims; /* messages, by the claiming context */
};

void braid_match_init(struct braid_match *match);
/* It must be empty. */
void braid_match_destroy(struct braid_match *match);
void braid_queues_init(struct braid_queues *queues);

/* From now on the source matches as that of `home` does. It must have no entry. */
static inline void braid_queues_set_home(struct braid_queues *queues, struct braid_queues *home)
{
	queues->home = home;
}

/* Every other call takes the result of this. */
BRAID_INLINE struct braid_queues *braid_queues_home(const struct braid_queues *queues)
{
	return queues->home;
}

static inline struct braid_queues *braid_match_anyone(struct braid_match *match)
{
	return &match->anyone;
}

/* receives.c */

static inline void braid_posting_init(struct braid_posting *posting)
{
	posting->place.indexes = 0;
}

BRAID_INLINE bool braid_posting_matches(const struct braid_posting *posting, uint64_t tag)
{
	return !((posting->tag ^ tag) & ~posting->ignore);
}

/* Gives it the next turn, which it keeps if it is removed and added to other queues. */
BRAID_INLINE void braid_match_number(struct braid_match *match, struct braid_posting *posting)
{
	posting->place.order = match->posting_count++;
}

void braid_match_add(struct braid_match *match, struct braid_queues *queues, bool is_tagged,
		     struct braid_posting *posting);

/* Whether braid_match_add_quickly may be used. No message can then be waiting for the receive. */
BRAID_INLINE bool braid_queues_take_quickly(const struct braid_queues *queues, bool is_tagged)
{
	return braid_list_is_empty(&queues->unexpected[is_tagged]) &&
	       braid_list_is_linked(&queues->fresh_link);
}

/* Numbers and adds it. */
BRAID_INLINE void braid_match_add_quickly(struct braid_match *match, struct braid_queues *queues,
					  bool is_tagged, struct braid_posting *posting)
{
	BRAID_ASSERT(!posting->place.indexes);
	braid_match_number(match, posting);
	braid_list_append(&queues->posted[is_tagged], &posting->place.link);
}

/* The queues must have no receive. Until the next braid_match_add, they take none quickly. */
void braid_queues_retire(struct braid_queues *queues);

/* The receive that a message from the source of these queues would take, or NULL. */
struct braid_posting *braid_match_find(struct braid_match *match, struct braid_queues *queues,
				       bool is_tagged, uint64_t tag);

/*
 * The same for a tagged message, if that is plain to see: nothing is indexed, and it is the first
 * receive of the only list that could have it. The caller must still compare the tag.
 */
BRAID_INLINE struct braid_posting *
braid_match_next_in_line(struct braid_match *match, struct braid_queues *queues, uint64_t tag)
{
	struct braid_list *directed = &queues->posted[1], *any = &match->anyone.posted[1];
	struct braid_posting *wildcard = braid_list_first(any, struct braid_posting, place.link);

	if (unlikely(match->indexed_count))
		return NULL;
	if (braid_list_is_empty(directed))
		return wildcard;
	/* Many programs keep one wildcard posted, for messages of another tag. */
	if (unlikely(wildcard) &&
	    (any->next != any->previous || braid_posting_matches(wildcard, tag)))
		return NULL;
	return braid_list_entry(directed->next, struct braid_posting, place.link);
}

/* For the result of braid_match_next_in_line. */
BRAID_INLINE void braid_match_remove_next_in_line(struct braid_posting *posting)
{
	BRAID_ASSERT(!posting->place.indexes);
	braid_list_remove(&posting->place.link);
}

void braid_match_remove(struct braid_match *match, struct braid_posting *posting);
/* Any receive with this context, or NULL. */
struct braid_posting *braid_match_find_context(struct braid_match *match, const void *context);
/* The oldest of one kind, or NULL. */
struct braid_posting *braid_queues_first_posting(const struct braid_queues *queues, bool is_tagged);
size_t braid_queues_count_postings(const struct braid_queues *queues, bool is_tagged);

/* messages.c */

void braid_match_keep(struct braid_match *match, struct braid_message *message);
/* Also takes one that is claimed. */
void braid_match_forget(struct braid_match *match, struct braid_message *message);
struct braid_message *braid_match_search_deeply(struct braid_match *match,
						const struct braid_queues *queues,
						const struct braid_posting *posting);

/* A message is on its source's list by one link, and on that of all messages by another. */
BRAID_INLINE struct braid_message *braid_queues_message_at(const struct braid_queues *queues,
							   const struct braid_list *link)
{
	return queues->home ? braid_list_entry(link, struct braid_message, place.source_link)
			    : braid_list_entry(link, struct braid_message, place.link);
}

/* Walks at most `limit` tagged messages, and counts those that it passes. */
BRAID_INLINE struct braid_message *braid_queues_search(const struct braid_queues *queues,
						       const struct braid_posting *posting,
						       size_t limit, size_t *steps)
{
	const struct braid_list *list = &queues->unexpected[1];

	for (const struct braid_list *at = list->next; at != list && *steps < limit;
	     at = at->next, ++*steps)
		if (braid_posting_matches(posting, braid_queues_message_at(queues, at)->info.tag))
			return braid_queues_message_at(queues, at);
	return NULL;
}

/* The oldest of one kind, or NULL. */
BRAID_INLINE struct braid_message *braid_queues_first_message(const struct braid_queues *queues,
							      bool is_tagged)
{
	const struct braid_list *list = &queues->unexpected[is_tagged];

	return braid_list_is_empty(list) ? NULL : braid_queues_message_at(queues, list->next);
}

/* The message that the receive would take from these queues, or NULL. */
BRAID_INLINE struct braid_message *braid_match_find_message(struct braid_match *match,
							    const struct braid_queues *queues,
							    bool is_tagged,
							    const struct braid_posting *posting)
{
	size_t steps = 0;

	if (!is_tagged)
		return braid_queues_first_message(queues, false);

	struct braid_message *message = braid_queues_search(queues, posting, BRAID_SHALLOW, &steps);
	return unlikely(steps == BRAID_SHALLOW) ? braid_match_search_deeply(match, queues, posting)
						: message;
}

/* Sets a message aside for this context. -EINVAL if that is NULL, or has one already. */
int braid_match_claim(struct braid_match *match, struct braid_message *message,
		      const void *context);
/* NULL if there is none. */
struct braid_message *braid_match_claimed(const struct braid_match *match, const void *context);
/* Visits each message of a source, even a claimed one. `visit` may forget it. */
void braid_queues_each_message(struct braid_queues *queues,
			       void (*visit)(struct braid_message *message));
size_t braid_queues_count_messages(const struct braid_queues *queues, bool is_tagged);

#endif
