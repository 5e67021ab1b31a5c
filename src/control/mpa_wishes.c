#include "control/mpa_wishes.h"

#include <string.h>
#include <strings.h>

#include "wire/mpa_frame.h"

static const struct {
	const char *word;
	struct mpa_wishes wishes;
} words[] = {
	{ "crc", { .crc = true } },
	{ "markers", { .markers = true } },
	{ "v1", { .revision_1 = true } },
	{ "p2p", { .rtrs = MPA_ANY_RTR } },
	{ "rtr-send", { .rtrs = MPA_RTR_SEND } },
	{ "rtr-write", { .rtrs = MPA_RTR_WRITE } },
	{ "rtr-read", { .rtrs = MPA_RTR_READ } },
};

static const struct mpa_wishes *meaning_of(const char *word, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strlen(words[i].word) == length &&
		    strncasecmp(words[i].word, word, length) == 0)
			return &words[i].wishes;
	return NULL;
}

const char *mpa_wishes_parse(struct mpa_wishes *wishes, const char *text)
{
	*wishes = (struct mpa_wishes){ 0 };
	while (text && *text) {
		size_t length = strcspn(text, ",");
		const struct mpa_wishes *more = meaning_of(text, length);

		if (!more)
			return "use crc, markers, v1, p2p, rtr-send, rtr-write or rtr-read, "
			       "with commas between them";
		wishes->crc |= more->crc;
		wishes->markers |= more->markers;
		wishes->revision_1 |= more->revision_1;
		wishes->rtrs |= more->rtrs;
		text += length + (text[length] == ',');
	}
	return wishes->revision_1 && wishes->rtrs ? "v1 has no peer-to-peer mode" : NULL;
}
