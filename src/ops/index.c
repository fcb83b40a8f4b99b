/*
 * Matching in deep queues. A few tagged receives or messages are fastest on plain lists, so hashing
 * starts only when a search runs long. Runtimes ignore some bits of every tag, and so the hash
 * leaves out the bits that their receives have been seen to ignore.
 */
#include "ops/state.h"

/* Searches without the index must cost this many times its size before it is built anew. */
#define REBUILD_FACTOR 2

static uint64_t receive_hash(const struct braid_peer *source, uint64_t tag, uint64_t ignore)
{
	return braid_mix(braid_mix((uintptr_t)source, ignore), tag & ~ignore);
}

static uint64_t hash_of_receive(const struct braid_table *table BRAID_UNUSED,
				const struct braid_list *node)
{
	const struct braid_receive *receive = container_of(node, struct braid_receive, node);

	return receive_hash(receive->indexed_source, receive->tag, receive->ignore);
}

static bool learn_mask(struct braid_receive_index *index, uint64_t ignore)
{
	for (unsigned i = 0; i < index->mask_count; i++)
		if (index->masks[i] == ignore)
			return true;
	if (index->mask_count == BRAID_COUNT(index->masks))
		return false;
	index->masks[index->mask_count++] = ignore;
	return true;
}

/* Moves a long list's receives into the index. Those that it cannot take stay. */
static void index_receives(struct braid_matcher *matcher, struct braid_peer *source)
{
	struct braid_queues *queues = source ? source->queues : matcher->queues;
	struct braid_receive_index *index = &matcher->receive_index;

	if (!index->table.count)
		index->mask_count = 0;
	braid_list_each_safe (struct braid_receive, receive, &queues[1].posted, link) {
		receive->indexed_source = source;
		if (!learn_mask(index, receive->ignore) ||
		    !braid_table_add(&index->table, &receive->node, hash_of_receive))
			continue;
		receive->flags |= BRAID_IS_INDEXED;
		braid_list_move(&queues[1].indexed, &receive->link);
	}
}

void braid_index_remove_receive(struct braid_matcher *matcher, struct braid_receive *receive)
{
	if (receive->flags & BRAID_IS_INDEXED)
		braid_table_remove(&matcher->receive_index.table, &receive->node);
	receive->flags &= ~BRAID_IS_INDEXED;
}

static struct braid_receive *earlier(struct braid_receive *a, struct braid_receive *b)
{
	return !a || (b && b->order < a->order) ? b : a;
}

static struct braid_receive *search_list(struct braid_matcher *matcher, struct braid_peer *source,
					 uint64_t tag)
{
	struct braid_list *posted = &(source ? source->queues : matcher->queues)[1].posted;
	unsigned steps = 0;

	braid_list_each (struct braid_receive, receive, posted, link) {
		if (braid_tags_match(receive, tag))
			return receive;
		if (++steps == BRAID_SHALLOW)
			break;
	}
	if (steps < BRAID_SHALLOW)
		return NULL;
	index_receives(matcher, source);
	braid_list_each (struct braid_receive, receive, posted, link)
		if (braid_tags_match(receive, tag))
			return receive;
	return NULL;
}

static struct braid_receive *search_index(const struct braid_table *table,
					  const struct braid_peer *source, uint64_t tag,
					  uint64_t ignore)
{
	braid_list_each (struct braid_receive, receive,
			 braid_table_bucket(table, receive_hash(source, tag, ignore)), node)
		if (receive->indexed_source == source && receive->ignore == ignore &&
		    braid_tags_match(receive, tag))
			return receive;
	return NULL;
}

struct braid_receive *braid_index_take_receive(struct braid_peer *source, uint64_t tag)
{
	struct braid_matcher *matcher = source->matcher;
	const struct braid_receive_index *index = &matcher->receive_index;
	struct braid_receive *first =
		earlier(search_list(matcher, source, tag), search_list(matcher, NULL, tag));

	for (unsigned i = 0; index->table.count && i < index->mask_count; i++)
		first = earlier(first,
				earlier(search_index(&index->table, source, tag, index->masks[i]),
					search_index(&index->table, NULL, tag, index->masks[i])));
	if (first)
		braid_index_remove_receive(matcher, first);
	return first;
}

static uint64_t hash_of_message(const struct braid_table *table, const struct braid_list *node)
{
	return container_of(node, struct braid_message, node)->info.tag &
	       ~container_of(table, struct braid_message_index, table)->mask;
}

bool braid_index_add_message(struct braid_matcher *matcher, struct braid_message *message)
{
	return braid_table_add(&matcher->message_index.table, &message->node, hash_of_message);
}

/* While there is an index, it has every tagged message. */
static void index_messages(struct braid_matcher *matcher, uint64_t ignore)
{
	struct braid_message_index *index = &matcher->message_index;

	braid_table_clear(&index->table);
	index->mask = ignore;
	index->steps_lost = 0;
	braid_list_each (struct braid_message, message, &matcher->queues[1].unexpected, link)
		if (!braid_index_add_message(matcher, message))
			return;
}

static struct braid_message *search_messages(struct braid_matcher *matcher,
					     struct braid_peer *source,
					     const struct braid_receive *receive)
{
	struct braid_message_index *index = &matcher->message_index;

	if (index->table.count && !(receive->ignore & ~index->mask)) {
		braid_list_each (struct braid_message, message,
				 braid_table_bucket(&index->table, receive->tag & ~index->mask),
				 node) {
			if (braid_tags_match(receive, message->info.tag) &&
			    (!source || message->info.source == source))
				return message;
			index->steps_lost += receive->ignore != index->mask;
		}
		return NULL;
	}

	size_t steps = 0;
	struct braid_message *message =
		braid_message_search(matcher, source, receive, SIZE_MAX, &steps);
	index->steps_lost += steps;
	return message;
}

struct braid_message *braid_index_find_message(struct braid_matcher *matcher,
					       struct braid_peer *source,
					       const struct braid_receive *receive)
{
	const struct braid_message_index *index = &matcher->message_index;

	if (!index->table.count || index->steps_lost > REBUILD_FACTOR * index->table.count)
		index_messages(matcher, receive->ignore);
	return search_messages(matcher, source, receive);
}
