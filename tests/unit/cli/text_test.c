#include <stdlib.h>

#include "cli/failure.h"
#include "cli/near_miss.h"
#include "cli/render.h"
#include "testing.h"

static void assert_renders(const char *json, const char *expected)
{
	json_t *value = json_loads(json, 0, NULL);
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	assert_non_null(value);
	render_json(stream, value);
	fclose(stream);
	assert_string_equal(text, expected);
	free(text);
	json_decref(value);
}

static void members_are_lines_and_empty_ones_are_left_out(void **state)
{
	(void)state;
	assert_renders("{\"daemon_pid\": 7, \"none\": [], \"up\": true, \"gids\": [\"a\", \"b\"],"
		       " \"counters\": {\"rx_bytes\": 1, \"tx\": 2}}",
		       "daemon pid: 7\n"
		       "up: yes\n"
		       "gids: a, b\n"
		       "counters: rx bytes 1, tx 2\n");
}

static void counters_at_zero_are_left_out(void **state)
{
	(void)state;
	assert_renders("{\"idle\": {\"a\": 0}, \"busy\": {\"a\": 0, \"b\": 2}, \"count\": 0}",
		       "busy: b 2\n"
		       "count: 0\n");
}

static void phrases_get_a_line_each(void **state)
{
	(void)state;
	assert_renders("{\"dying\": [\"id 1, held by event\", \"id 2\"]}",
		       "dying:\n"
		       "  - id 1, held by event\n"
		       "  - id 2\n");
}

static void flat_rows_are_a_table(void **state)
{
	(void)state;
	assert_renders(
		"{\"qps\": [{\"qpn\": 123456, \"state\": \"RTS\"}, {\"qpn\": 2, \"peer\": 9}]}",
		"qps:\n"
		"  qpn       state  peer\n"
		"  0x01e240  RTS    -\n"
		"  0x000002  -      9\n");
}

static void deeper_rows_are_a_list(void **state)
{
	(void)state;
	assert_renders(
		"{\"nodes\": [{\"name\": \"a\", \"runs\": [{\"pid\": 1}]}, {\"name\": \"b\"}]}",
		"nodes:\n"
		"  - name: a\n"
		"    runs:\n"
		"      pid\n"
		"      1\n"
		"  - name: b\n");
}

static void control_characters_stay_text(void **state)
{
	(void)state;
	assert_renders("{\"a\\n\": \"\\u001b[2J\"}", "a\\x0a: \\x1b[2J\n");
}

static const char *nearest(const char *word)
{
	static const char *const names[] = { "run", "name", "node", "fabric", "private" };
	struct near_miss miss = { .word = word };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		near_miss_consider(&miss, names[i]);
	return miss.best ? miss.best : "";
}

static void only_near_misses_are_suggested(void **state)
{
	(void)state;
	assert_string_equal(nearest("rnu"), "run");
	assert_string_equal(nearest("nmae"), "name");
	assert_string_equal(nearest("nodes"), "node");
	assert_string_equal(nearest("fabrique"), "");
	assert_string_equal(nearest("pri"), "private");
	assert_string_equal(nearest("x"), "");
	assert_string_equal(nearest(""), "");
	assert_string_equal(nearest("privateprivateprivateprivateprivateprivate"), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(members_are_lines_and_empty_ones_are_left_out),
		cmocka_unit_test(counters_at_zero_are_left_out),
		cmocka_unit_test(phrases_get_a_line_each),
		cmocka_unit_test(flat_rows_are_a_table),
		cmocka_unit_test(deeper_rows_are_a_list),
		cmocka_unit_test(control_characters_stay_text),
		cmocka_unit_test(only_near_misses_are_suggested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
