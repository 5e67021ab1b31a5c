/*
 * Object lifetimes, for every parent and child in nohca.
 *
 * An object is alive until its owner destroys it, then dying until the last reference to it is
 * released, and then it is freed. A reference is a `struct ref` inside whatever holds it, so it
 * names its holder and taking it allocates nothing. There are two kinds:
 *
 *   - A child uses its parent. Attaching fails once the parent is dying, so a parent that has
 *     begun to take its children down never gains another.
 *   - A hold only keeps the memory, for something still under way such as a send or an event.
 *
 * Nothing here locks: one thread at a time owns a registry and all of its objects.
 */
#pragma once

#include "base/list.h"

struct object;

struct object_type {
	const char *name;
	void (*free)(struct object *object);
};

/* The `free` of a type that comes from malloc, begins with its object and owns nothing more. */
void object_free_allocation(struct object *object);

/* Every object that has not been freed, for status reports and leak checks. */
struct object_registry {
	struct list alive, dying;
};

struct object {
	const struct object_type *type;
	struct object_registry *registry;
	struct list in_registry;
	struct list children, holds; /* of struct ref */
	uint32_t number;	     /* tells objects of one type apart, in reports */
	bool hexadecimal;	     /* the number is one that is written so elsewhere */
	bool dying;
};

/* All zeroes is a reference to nothing. */
struct ref {
	struct object *target;
	struct object *holder; /* NULL if the role says it all */
	const char *role;      /* a string literal: "send queue", "unacknowledged event" */
	struct list link;
};

void object_registry_init(struct object_registry *registry);

void object_init(struct object *object, const struct object_type *type,
		 struct object_registry *registry, uint32_t number);

/* Makes `child` a child of `parent`. Fails with -EIDRM, changing nothing, if that is dying. */
MUST_USE int object_attach(struct ref *ref, struct object *parent, struct object *child,
			   const char *role);

/* Moves a child to another parent, or fails as object_attach() does. */
MUST_USE int object_reattach(struct ref *ref, struct object *parent);

/* Keeps `target`, which may be dying, from being freed. */
void object_hold(struct ref *ref, struct object *target, struct object *holder, const char *role);

/* Drops either kind of reference, which may free its target. An empty one is left alone. */
void object_release(struct ref *ref);

/*
 * Begins destruction, once. The object is freed here if nothing refers to it, so an owner that has
 * more to do, such as taking the children down, takes a hold first.
 */
void object_destroy(struct object *object);

static inline bool object_has_children(const struct object *object)
{
	return !list_is_empty(&object->children);
}

/* The child that has been attached longest, or NULL. */
struct object *object_first_child(const struct object *object);

/* Writes "conn 7, held by send queue of id 3, timewait", cut to fit `size`. */
void object_describe(const struct object *object, char *text, size_t size);
