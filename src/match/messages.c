/*
 * Unexpected messages. A view hashes all the tagged ones as one kind of receive looks for them: by
 * source or not, and less the bits that it ignores. A further view is built only when searches
 * without their own have cost more than building it does.
 */
#include <stdlib.h>

#include "match/match.h"

/* The steps that building a view costs for each message. */
#define BUILD_COST 2

struct own_node {
	struct braid_list node;
	struct braid_message *message;
};

static bool is_tagged(const struct braid_message *message)
{
	return message->info.flags & BRAID_TAGGED;
}

static struct braid_message *message_of(const struct braid_view *view,
					const struct braid_list *node)
{
	return view->has_own_nodes ? container_of(node, struct own_node, node)->message
				   : container_of(node, struct braid_message, place.node);
}

static uint64_t hash_in(const struct braid_view *view, const struct braid_queues *source,
			uint64_t tag)
{
	return braid_mix(view->is_by_source ? (uintptr_t)source : 0, tag & ~view->ignore);
}

static uint64_t hash_of_node(const struct braid_table *table, const struct braid_list *node)
{
	const struct braid_view *view = container_of(table, struct braid_view, table);
	const struct braid_message *message = message_of(view, node);

	return hash_in(view, message->info.source->home, message->info.tag);
}

static void clear(struct braid_view *view)
{
	for (size_t i = 0; i < view->nodes.capacity; i++)
		free(view->nodes.slots[i].value);
	braid_map_destroy(&view->nodes);
	braid_table_clear(&view->table);
}

static struct braid_list *new_node(struct braid_view *view, struct braid_message *message)
{
	if (!view->has_own_nodes)
		return &message->place.node;

	struct own_node *own = malloc(sizeof(*own));
	if (!own || braid_map_put(&view->nodes, (uintptr_t)message, own)) {
		free(own);
		return NULL;
	}
	own->message = message;
	return &own->node;
}

/* A view has every tagged message or none, so it is cleared if memory is short. */
static bool add(struct braid_view *view, struct braid_message *message)
{
	struct braid_list *node = new_node(view, message);

	if (node && braid_table_add(&view->table, node, hash_of_node))
		return true;
	clear(view);
	return false;
}

static void take_out(struct braid_view *view, struct braid_message *message)
{
	struct own_node *own = braid_map_get(&view->nodes, (uintptr_t)message);

	BRAID_ASSERT(!own == !view->has_own_nodes);
	braid_table_remove(&view->table, own ? &own->node : &message->place.node);
	braid_map_remove(&view->nodes, (uintptr_t)message);
	free(own);
	if (!view->table.count)
		clear(view);
}

/* The first view is built first, and never fails once it has a table. */
static bool has_views(const struct braid_match *match)
{
	return match->views[0].table.count;
}

void braid_match_keep(struct braid_match *match, struct braid_message *message)
{
	struct braid_queues *queues = message->info.source->home;

	braid_list_append(&queues->unexpected[is_tagged(message)], &message->place.source_link);
	braid_list_append(&match->anyone.unexpected[is_tagged(message)], &message->place.link);
	if (likely(!has_views(match)) || !is_tagged(message))
		return;
	for (struct braid_view *view = match->views; view < match->views + BRAID_VIEWS_MAX; view++)
		if (view->table.count)
			add(view, message);
}

static void unlist(struct braid_match *match, struct braid_message *message)
{
	braid_list_remove(&message->place.source_link);
	braid_list_remove(&message->place.link);
	if (likely(!has_views(match)) || !is_tagged(message))
		return;
	for (struct braid_view *view = match->views; view < match->views + BRAID_VIEWS_MAX; view++)
		if (view->table.count)
			take_out(view, message);
}

void braid_match_forget(struct braid_match *match, struct braid_message *message)
{
	if (likely(braid_list_is_linked(&message->place.link))) {
		unlist(match, message);
		return;
	}
	braid_list_remove(&message->place.source_link);
	braid_map_remove(&match->claims, (uintptr_t)message->place.claimant);
}

static bool is_exact(const struct braid_view *view, bool is_by_source, uint64_t ignore)
{
	return view->is_by_source == is_by_source && view->ignore == ignore;
}

/* The receive's own view, or else a coarser one that still has all its matches in one bucket. */
static struct braid_view *find_view(struct braid_match *match, bool is_by_source, uint64_t ignore)
{
	struct braid_view *coarser = NULL;

	for (struct braid_view *view = match->views; view < match->views + BRAID_VIEWS_MAX;
	     view++) {
		if (!view->table.count || ignore & ~view->ignore ||
		    (view->is_by_source && !is_by_source))
			continue;
		if (is_exact(view, is_by_source, ignore))
			return view;
		coarser = view;
	}
	return coarser;
}

/* An unused one, or else the one that has been idle for longest. */
static struct braid_view *choose_view(struct braid_match *match)
{
	struct braid_view *oldest = match->views;

	for (struct braid_view *view = match->views; view < match->views + BRAID_VIEWS_MAX;
	     view++) {
		if (!view->table.count)
			return view;
		oldest = view->used_at < oldest->used_at ? view : oldest;
	}
	return oldest;
}

static void clear_all(struct braid_match *match)
{
	for (unsigned i = 0; i < BRAID_VIEWS_MAX; i++)
		clear(&match->views[i]);
}

/* NULL if memory is short. */
static struct braid_view *build_view(struct braid_match *match, bool is_by_source, uint64_t ignore)
{
	struct braid_view *view = choose_view(match);

	clear(view);
	view->is_by_source = is_by_source;
	view->ignore = ignore;
	match->steps_lost = 0;
	braid_list_each (struct braid_message, message, &match->anyone.unexpected[1], place.link)
		if (!add(view, message))
			break;
	if (!has_views(match))
		clear_all(match);
	return view->table.count ? view : NULL;
}

/* Counts the messages that it passes. */
static struct braid_message *search_view(const struct braid_view *view,
					 const struct braid_queues *source,
					 const struct braid_posting *posting, size_t *steps)
{
	const struct braid_list *bucket =
		braid_table_bucket(&view->table, hash_in(view, source, posting->tag));

	for (const struct braid_list *node = bucket->next; node != bucket;
	     node = node->next, ++*steps) {
		struct braid_message *message = message_of(view, node);

		if (braid_posting_matches(posting, message->info.tag) &&
		    (!source || message->info.source->home == source))
			return message;
	}
	return NULL;
}

struct braid_message *braid_match_search_deeply(struct braid_match *match,
						const struct braid_queues *queues,
						const struct braid_posting *posting)
{
	const struct braid_queues *source = queues->home;
	struct braid_view *view = find_view(match, source, posting->ignore);
	bool has_own_view = view && is_exact(view, source, posting->ignore);
	size_t steps = 0;

	if (!has_own_view && match->steps_lost >= BUILD_COST * match->views[0].table.count)
		view = build_view(match, source, posting->ignore);
	if (!view)
		return braid_queues_search(queues, posting, SIZE_MAX, &match->steps_lost);

	struct braid_message *message = search_view(view, source, posting, &steps);
	view->used_at = ++match->search_count;
	/* A few steps are the collisions that any view has. */
	if (!has_own_view && steps > BRAID_SHALLOW)
		match->steps_lost += steps;
	return message;
}

int braid_match_claim(struct braid_match *match, struct braid_message *message, const void *context)
{
	if (!context || braid_match_claimed(match, context))
		return -EINVAL;
	if (braid_map_put(&match->claims, (uintptr_t)context, message))
		return -ENOMEM;
	unlist(match, message);
	message->place.claimant = context;
	braid_list_append(&message->info.source->home->claimed, &message->place.source_link);
	return 0;
}

struct braid_message *braid_match_claimed(const struct braid_match *match, const void *context)
{
	return braid_map_get(&match->claims, (uintptr_t)context);
}

void braid_queues_each_message(struct braid_queues *queues,
			       void (*visit)(struct braid_message *message))
{
	struct braid_list *lists[] = {&queues->unexpected[0], &queues->unexpected[1],
				      &queues->claimed};

	for (unsigned i = 0; i < BRAID_COUNT(lists); i++)
		braid_list_each_safe (struct braid_message, message, lists[i], place.source_link)
			visit(message);
}

size_t braid_queues_count_messages(const struct braid_queues *queues, bool is_tagged)
{
	return braid_list_length(&queues->unexpected[is_tagged]);
}
