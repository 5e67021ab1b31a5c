/* A circular, doubly linked, intrusive list. A link that is on no list points to itself. */
#pragma once

#include "base/util.h"

struct list {
	struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
	list->prev = list->next = list;
}

static inline bool list_is_empty(const struct list *head)
{
	return head->next == head;
}

static inline bool list_is_linked(const struct list *link)
{
	return link->next != link;
}

static inline void list_append(struct list *head, struct list *link)
{
	link->prev = head->prev;
	link->next = head;
	head->prev->next = link;
	head->prev = link;
}

/* Does nothing to a link that is on no list. */
static inline void list_remove(struct list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	list_init(link);
}

/* Moves every element of `from` to the end of `head`. */
static inline void list_splice(struct list *head, struct list *from)
{
	if (list_is_empty(from))
		return;
	from->next->prev = head->prev;
	head->prev->next = from->next;
	from->prev->next = head;
	head->prev = from->prev;
	list_init(from);
}

static inline void *list_element(const struct list *head, struct list *link, size_t offset)
{
	return link == head ? NULL : (char *)link - offset;
}

/* Both give NULL past the end. */
#define list_first(head, type, member)                                                             \
	((type *)list_element(head, (head)->next, offsetof(type, member)))
#define list_next(head, item, type, member)                                                        \
	((type *)list_element(head, (item)->member.next, offsetof(type, member)))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a declared name
#define list_for_each(item, head, type, member)                                                    \
	for (type *item = list_first(head, type, member); item;                                    \
	     item = list_next(head, item, type, member))

/* The body may remove and free `item`, but no other element. */
#define list_for_each_safe(item, head, type, member)                                               \
	for (type *item = list_first(head, type, member), *item##_next;                            \
	     item && (item##_next = list_next(head, item, type, member), true);                    \
	     item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
