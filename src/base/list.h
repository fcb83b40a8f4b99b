/* Intrusive circular lists. A node that is on no list points at itself. */
#ifndef BRAID_BASE_LIST_H
#define BRAID_BASE_LIST_H

#include "base/common.h"

struct braid_list {
	struct braid_list *next, *previous;
};

#define braid_list_entry(node, type, member) ((type *)((char *)(node)-offsetof(type, member)))

#define braid_list_first(list, type, member) \
	(braid_list_is_empty(list) ? NULL : braid_list_entry((list)->next, type, member))

/* Unlinks and gives the first entry, or NULL. */
#define braid_list_pop(list, type, member) \
	(braid_list_is_empty(list) ? NULL : braid_list_entry(braid_list_shift(list), type, member))

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration. */
#define braid_list_each(type, item, list, member) \
	for (type *item = braid_list_entry((list)->next, type, member); &item->member != (list); \
	     item = braid_list_entry(item->member.next, type, member))

/* The body may unlink or free `item`, and no other entry. */
#define braid_list_each_safe(type, item, list, member) \
	for (type *item = braid_list_entry((list)->next, type, member), *item##_next; \
	     &item->member != (list) && \
	     (item##_next = braid_list_entry(item->member.next, type, member), true); \
	     item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void braid_list_init(struct braid_list *list)
{
	list->next = list->previous = list;
}

static inline bool braid_list_is_empty(const struct braid_list *list)
{
	return list->next == list;
}

static inline bool braid_list_is_linked(const struct braid_list *node)
{
	return node->next != node;
}

static inline size_t braid_list_length(const struct braid_list *list)
{
	size_t length = 0;

	for (const struct braid_list *at = list->next; at != list; at = at->next)
		length++;
	return length;
}

static inline void braid_list_append(struct braid_list *list, struct braid_list *node)
{
	node->next = list;
	node->previous = list->previous;
	list->previous->next = node;
	list->previous = node;
}

static inline void braid_list_prepend(struct braid_list *list, struct braid_list *node)
{
	braid_list_append(list->next, node);
}

/* Does nothing to a node that is already on a list. */
static inline void braid_list_enlist(struct braid_list *list, struct braid_list *node)
{
	if (!braid_list_is_linked(node))
		braid_list_append(list, node);
}

/* Harmless on a node that is on no list. */
static inline void braid_list_remove(struct braid_list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
	braid_list_init(node);
}

static inline struct braid_list *braid_list_shift(struct braid_list *list)
{
	struct braid_list *node = list->next;

	list->next = node->next;
	node->next->previous = list;
	braid_list_init(node);
	return node;
}

static inline void braid_list_move(struct braid_list *list, struct braid_list *node)
{
	braid_list_remove(node);
	braid_list_append(list, node);
}

#endif
