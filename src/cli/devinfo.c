#include "cli/devinfo.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "cli/failure.h"
#include "cli/json.h"

enum { MOST_BYTES = 4 << 20 };

#define CARD_START "hca_id:"
#define NO_BREAK_SPACE "\xc2\xa0"

/* PowerShell's ">" writes this. */
static char *from_utf16(char *bytes, size_t size)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t room = 2 * size;
	char *text = calloc(1, room + 1), *in = bytes, *out = text;

	if (!text || (intptr_t)converter == -1)
		die("--like: cannot convert from UTF-16: %s", strerror(errno));
	iconv(converter, &in, &size, &out, &room);
	iconv_close(converter);
	free(bytes);
	return text;
}

static char *read_text(const char *path)
{
	FILE *file = fopen(path, "re");
	char *bytes = calloc(1, MOST_BYTES + 2);
	size_t size = file && bytes ? fread(bytes, 1, MOST_BYTES + 1, file) : 0;

	if (!file || !bytes || ferror(file))
		die("--like: cannot read '%s': %s", path, strerror(errno));
	fclose(file);
	if (size > MOST_BYTES)
		die("--like: '%s' has more than %d MiB, which no output of ibv_devinfo has", path,
		    MOST_BYTES >> 20);
	if (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)
		return from_utf16(bytes, size);
	return bytes;
}

static char *trim(char *text)
{
	size_t length;

	/* A quotation in a mail or a forum has a '>' before each line. */
	text += strspn(text, " \t>");
	for (length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text;
}

static void add_words(json_t *value, const char *words)
{
	json_t *addition = text_as_json(words);
	char *longer = format_text("%s %s", json_string_value(value), json_string_value(addition));

	json_string_set(value, longer);
	json_decref(addition);
	free(longer);
}

/* Gives the value that following words belong to, or NULL. */
static json_t *take_line(json_t *card, json_t *last, char *line)
{
	enum { LONGEST_VALUE = 4096 };
	char *colon = strchr(line, ':');

	if (!colon) {
		if (last && *line && json_string_length(last) < LONGEST_VALUE)
			add_words(last, line);
		return last;
	}
	*colon = '\0';
	line = trim(line);
	if (json_object_get(card, line) ||
	    json_object_set_new(card, line, text_as_json(trim(colon + 1))))
		return NULL;
	return json_object_get(card, line);
}

/* Plain `ibv_devinfo` may stand before the same card with -v, and then the two add up. */
static json_t *card_named(json_t *cards, char *rest)
{
	json_t *name = text_as_json(trim(rest)),
	       *card = json_object_get(cards, json_string_value(name));

	if (!card)
		json_object_set_new(cards, json_string_value(name), card = json_object());
	json_decref(name);
	return card;
}

json_t *devinfo_read(const char *path)
{
	json_t *cards = json_object(), *card = NULL, *last = NULL;
	char *text = read_text(path), *rest = text, *line, *found = text;

	while ((found = strstr(found, NO_BREAK_SPACE)))
		memset(found, ' ', strlen(NO_BREAK_SPACE));
	while ((line = strsep(&rest, "\r\n"))) {
		if ((found = strstr(line, CARD_START))) {
			card = card_named(cards, found + strlen(CARD_START));
			last = NULL;
		} else if (card) {
			last = take_line(card, last, trim(line));
		}
	}
	free(text);
	return cards;
}
