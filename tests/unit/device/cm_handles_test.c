/* The table that bounds a process's rdma_cm ids. That many real ones would take some 20 GB. */
#include "testing.h"

#include <errno.h>

#include "device/cm_handles.h"

enum { MOST = 16777216 };

static void a_full_table_refuses_until_a_handle_is_freed(void **state)
{
	struct cm_handles handles = { 0 };
	uint32_t handle, count = 0;
	int first, second;

	(void)state;
	while (count < MOST && cm_handles_add(&handles, &first, &handle) == 0 && handle == count)
		count++;
	assert_int_equal(count, MOST);
	assert_int_equal(cm_handles_add(&handles, &second, &handle), -ENOMEM);
	assert_ptr_equal(cm_handles_find(&handles, MOST - 1), &first);
	assert_null(cm_handles_find(&handles, MOST));

	cm_handles_remove(&handles, 7);
	assert_null(cm_handles_find(&handles, 7));
	assert_int_equal(cm_handles_add(&handles, &second, &handle), 0);
	assert_int_equal(handle, 7);
	assert_ptr_equal(cm_handles_find(&handles, 7), &second);

	while (count)
		cm_handles_remove(&handles, --count);
	assert_null(handles.slots);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_table_refuses_until_a_handle_is_freed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
