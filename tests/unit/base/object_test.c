#include "base/object.h"

#include <errno.h>
#include <string.h>

#include "testing.h"

struct thing {
	struct object object;
	struct ref parent;
	int times_freed;
};

static struct object_registry registry;
static struct thing parent, first, second;

static void free_thing(struct object *object)
{
	struct thing *thing = container_of(object, struct thing, object);

	thing->times_freed++;
	object_release(&thing->parent);
}

static int make_family(void **state)
{
	static const struct object_type type = { "thing", free_thing };
	struct thing *things[] = { &parent, &first, &second };

	(void)state;
	object_registry_init(&registry);
	for (uint32_t i = 0; i < ARRAY_SIZE(things); i++) {
		*things[i] = (struct thing){ .times_freed = 0 };
		object_init(&things[i]->object, &type, &registry, i + 1);
	}
	return 0;
}

#define WITH_FAMILY(test) cmocka_unit_test_setup(test, make_family)

static int adopt(struct thing *child)
{
	return object_attach(&child->parent, &parent.object, &child->object, "parent");
}

static void an_object_is_freed_by_its_destruction_not_by_a_release(void **state)
{
	struct ref hold = { 0 };

	(void)state;
	object_hold(&hold, &parent.object, NULL, "timer");
	object_release(&hold);
	object_release(&hold);
	assert_int_equal(parent.times_freed, 0);
	object_destroy(&parent.object);
	assert_int_equal(parent.times_freed, 1);
	assert_true(list_is_empty(&registry.dying));
}

static void a_parent_outlives_its_last_child(void **state)
{
	(void)state;
	assert_int_equal(adopt(&first), 0);
	assert_int_equal(adopt(&second), 0);
	object_destroy(&parent.object);
	assert_ptr_equal(object_first_child(&parent.object), &first.object);
	object_destroy(&first.object);
	assert_ptr_equal(object_first_child(&parent.object), &second.object);
	assert_int_equal(parent.times_freed, 0);
	object_destroy(&second.object);
	assert_int_equal(parent.times_freed, 1);
	assert_true(list_is_empty(&registry.alive) && list_is_empty(&registry.dying));
}

static void attaching_to_a_dying_parent_fails_and_changes_nothing(void **state)
{
	struct ref hold = { 0 };

	(void)state;
	object_hold(&hold, &parent.object, NULL, "event");
	object_destroy(&parent.object);
	assert_int_equal(adopt(&first), -EIDRM);
	assert_null(first.parent.target);
	assert_false(object_has_children(&parent.object));
	object_release(&hold);
	assert_int_equal(parent.times_freed, 1);
}

static void a_dying_object_can_be_held_even_from_inside_itself(void **state)
{
	struct ref hold = { 0 };

	(void)state;
	object_hold(&hold, &parent.object, NULL, "event");
	object_destroy(&parent.object);
	object_hold(&parent.parent, &parent.object, NULL, "timewait");
	object_release(&hold);
	assert_int_equal(parent.times_freed, 0);
	object_release(&parent.parent);
	assert_int_equal(parent.times_freed, 1);
}

static void every_reference_to_a_dying_object_names_its_holder(void **state)
{
	static const char whole[] =
		"thing 1, held by parent of thing 2, send queue of thing 3, timewait";
	struct ref holds[2] = { { 0 } };
	char text[sizeof whole];

	(void)state;
	assert_int_equal(adopt(&first), 0);
	object_hold(&holds[0], &parent.object, &second.object, "send queue");
	object_hold(&holds[1], &parent.object, NULL, "timewait");
	object_destroy(&parent.object);
	assert_ptr_equal(list_first(&registry.dying, struct object, in_registry), &parent.object);
	for (size_t size = 1; size <= sizeof text; size++) {
		object_describe(&parent.object, text, size);
		assert_int_equal(strlen(text), size - 1);
		assert_memory_equal(text, whole, size - 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FAMILY(an_object_is_freed_by_its_destruction_not_by_a_release),
		WITH_FAMILY(a_parent_outlives_its_last_child),
		WITH_FAMILY(attaching_to_a_dying_parent_fails_and_changes_nothing),
		WITH_FAMILY(a_dying_object_can_be_held_even_from_inside_itself),
		WITH_FAMILY(every_reference_to_a_dying_object_names_its_holder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
