#include "cli/render.h"

#include <stdlib.h>
#include <string.h>

#include "cli/failure.h"
#include "cli/json.h"

enum { INDENT = 2, GAP = 2, LINE_WIDTH = 100 };

static bool is_scalar(const json_t *value)
{
	return !json_is_object(value) && !json_is_array(value);
}

static bool holds_nothing(const json_t *value)
{
	return !is_scalar(value) && json_object_size(value) + json_array_size(value) == 0;
}

/* An object of nothing but integers is a set of counters, most of which never move. */
static void drop_idle_counters(json_t *value)
{
	const char *key;
	json_t *member;
	void *next;

	json_object_foreach(value, key, member)
		if (!json_is_integer(member))
			return;
	json_object_foreach_safe(value, next, key, member)
		if (json_integer_value(member) == 0)
			json_object_del(value, key);
}

static bool is_word(const json_t *value)
{
	return is_scalar(value) &&
	       !(json_is_string(value) && strchr(json_string_value(value), ' '));
}

/* A scalar, or an array or object of words: something that can be written on one line. */
static bool is_flat(json_t *value)
{
	const char *key;
	json_t *member;
	size_t index;

	json_array_foreach(value, index, member)
		if (!is_word(member))
			return false;
	json_object_foreach(value, key, member)
		if (!is_word(member))
			return false;
	return true;
}

static void print_name(FILE *stream, const char *key)
{
	for (; *key; key++)
		print_escaped(stream, *key == '_' ? " " : (char[]){ *key, '\0' });
}

/* NULL stands for a member that a row lacks. */
static void print_scalar(FILE *stream, const json_t *value)
{
	if (json_is_string(value))
		print_escaped(stream, json_string_value(value));
	else if (json_is_integer(value))
		fprintf(stream, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		fprintf(stream, "%g", json_real_value(value));
	else if (json_is_boolean(value))
		fputs(json_is_true(value) ? "yes" : "no", stream);
	else
		fputc('-', stream);
}

/* The caller frees it. */
static char *flat_text(json_t *value)
{
	const char *key, *separator = "";
	char *text = NULL;
	json_t *member;
	size_t index, size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		die("out of memory");
	if (is_scalar(value) || holds_nothing(value))
		print_scalar(stream, value);
	json_array_foreach(value, index, member) {
		fputs(index ? ", " : "", stream);
		print_scalar(stream, member);
	}
	json_object_foreach(value, key, member) {
		fputs(separator, stream);
		print_name(stream, key);
		fputc(' ', stream);
		print_scalar(stream, member);
		separator = ", ";
	}
	if (fclose(stream) != 0)
		die("out of memory");
	return text;
}

/* As the trace and other RDMA tools write them. */
static void spell_qp_numbers(json_t *row)
{
	const char *key;
	json_t *cell;

	json_object_foreach(row, key, cell)
		if (json_is_integer(cell) && strstr(key, "qpn"))
			json_object_set_new(
				row, key,
				json_sprintf("0x%06x", (unsigned)json_integer_value(cell)));
}

/* Maps each column's name to its width. NULL if the array is not one of rows of scalars. */
static json_t *measure_columns(json_t *rows)
{
	json_t *columns = json_object();
	json_t *row, *cell;
	const char *key;
	size_t index;

	json_array_foreach(rows, index, row) {
		bool fits = json_is_object(row);

		spell_qp_numbers(row);

		json_object_foreach(row, key, cell) {
			size_t width = number_in(columns, key);
			char *text = flat_text(cell);

			fits &= is_scalar(cell);
			width = MAX_OF(width, MAX_OF(strlen(key), strlen(text)));
			json_object_set_new(columns, key, json_integer((json_int_t)width));
			free(text);
		}
		if (!fits) {
			json_decref(columns);
			return NULL;
		}
	}
	return columns;
}

/* The heading, if `row` is NULL. */
static void print_row(FILE *stream, json_t *columns, json_t *row, int padding)
{
	const char *key;
	json_t *width;

	json_object_foreach(columns, key, width) {
		char *text = row ? flat_text(json_object_get(row, key)) : NULL;

		fprintf(stream, "%*s", padding, "");
		if (text)
			fputs(text, stream);
		else
			print_name(stream, key);
		padding = (int)(json_integer_value(width) + GAP - strlen(text ? text : key));
		free(text);
	}
	fputc('\n', stream);
}

// NOLINTBEGIN(misc-no-recursion): as deep as the JSON, which its parser limits
static void print_value(FILE *stream, json_t *value, int indent);

/* The first member of an array's element shares the line of its dash. */
static void print_members(FILE *stream, json_t *object, int indent, bool after_dash)
{
	const char *key;
	json_t *member;

	json_object_foreach(object, key, member) {
		drop_idle_counters(member);
		if (holds_nothing(member))
			continue;
		fprintf(stream, "%*s", after_dash ? 1 : indent, "");
		after_dash = false;
		print_name(stream, key);
		fputc(':', stream);
		print_value(stream, member, indent + INDENT);
	}
	if (after_dash)
		fputc('\n', stream);
}

static void print_elements(FILE *stream, json_t *array, int indent)
{
	json_t *columns = measure_columns(array);
	json_t *element;
	size_t index;

	if (columns)
		print_row(stream, columns, NULL, indent);
	json_array_foreach(array, index, element) {
		if (columns) {
			print_row(stream, columns, element, indent);
			continue;
		}
		fprintf(stream, "%*s-", indent, "");
		if (json_is_object(element))
			print_members(stream, element, indent + INDENT, true);
		else
			print_value(stream, element, indent + INDENT);
	}
	json_decref(columns);
}

/* Continues the line of the value's name. */
static void print_value(FILE *stream, json_t *value, int indent)
{
	char *text = is_flat(value) ? flat_text(value) : NULL;

	if (text && (is_scalar(value) || indent + strlen(text) < LINE_WIDTH)) {
		fprintf(stream, " %s\n", text);
	} else {
		fputc('\n', stream);
		if (json_is_array(value))
			print_elements(stream, value, indent);
		else
			print_members(stream, value, indent, false);
	}
	free(text);
}
// NOLINTEND(misc-no-recursion)

void render_json(FILE *stream, json_t *object)
{
	print_members(stream, object, 0, false);
}
