#include "base/object.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void object_free_allocation(struct object *object)
{
	free(object);
}

void object_registry_init(struct object_registry *registry)
{
	list_init(&registry->alive);
	list_init(&registry->dying);
}

void object_init(struct object *object, const struct object_type *type,
		 struct object_registry *registry, uint32_t number)
{
	*object = (struct object){ .type = type, .registry = registry, .number = number };
	list_init(&object->children);
	list_init(&object->holds);
	list_append(&registry->alive, &object->in_registry);
}

static void take(struct ref *ref, struct list *refs, struct object *target, struct object *holder,
		 const char *role)
{
	assert(!ref->target);
	*ref = (struct ref){ .target = target, .holder = holder, .role = role };
	list_append(refs, &ref->link);
}

int object_attach(struct ref *ref, struct object *parent, struct object *child, const char *role)
{
	if (parent->dying)
		return -EIDRM;
	take(ref, &parent->children, parent, child, role);
	return 0;
}

int object_reattach(struct ref *ref, struct object *parent)
{
	struct ref old = *ref;

	if (parent->dying)
		return -EIDRM;
	object_release(ref);
	return object_attach(ref, parent, old.holder, old.role);
}

void object_hold(struct ref *ref, struct object *target, struct object *holder, const char *role)
{
	take(ref, &target->holds, target, holder, role);
}

static void free_if_unreferenced(struct object *object)
{
	if (!object->dying || object_has_children(object) || !list_is_empty(&object->holds))
		return;
	list_remove(&object->in_registry);
	object->type->free(object);
}

void object_release(struct ref *ref)
{
	struct object *target = ref->target;

	if (!target)
		return;
	/* The reference may lie inside its target, so it is cleared first. */
	list_remove(&ref->link);
	*ref = (struct ref){ 0 };
	free_if_unreferenced(target);
}

void object_destroy(struct object *object)
{
	assert(!object->dying);
	object->dying = true;
	list_remove(&object->in_registry);
	list_append(&object->registry->dying, &object->in_registry);
	free_if_unreferenced(object);
}

struct object *object_first_child(const struct object *object)
{
	const struct ref *ref = list_first(&object->children, struct ref, link);

	return ref ? ref->holder : NULL;
}

PRINTF_LIKE(3) static void append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, size - used, format, arguments);
	va_end(arguments);
}

static void append_name(char *text, size_t size, const struct object *object)
{
	append(text, size, object->hexadecimal ? "%s 0x%06" PRIx32 : "%s %" PRIu32,
	       object->type->name, object->number);
}

void object_describe(const struct object *object, char *text, size_t size)
{
	const struct list *kinds[] = { &object->children, &object->holds };
	const char *separator = ", held by ";

	text[0] = '\0';
	append_name(text, size, object);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		list_for_each(ref, kinds[i], struct ref, link) {
			append(text, size, "%s%s%s", separator, ref->role,
			       ref->holder ? " of " : "");
			if (ref->holder)
				append_name(text, size, ref->holder);
			separator = ", ";
		}
	}
}
