/* Ladders and verdicts for a terminal, folded to 100 columns. */
#include "explain/captions.h"
#include "explain/render.h"

enum { PAGE_WIDTH = 100, ARROW_WIDTH = 22, TIME_WIDTH = 10, INDENT = 2, MOST_INDENT = 64 };

struct page {
	FILE *out;
	const struct palette *palette;
	int packet_width;
};

/* Goes on from `column`, and ends the line. A line breaks after a semicolon if it must at all. */
static void write_folded(FILE *out, const char *text, int column, int indent, bool by_clause)
{
	indent = MIN_OF(indent, MOST_INDENT);
	for (size_t room = MAX_OF(PAGE_WIDTH - column, 1); strlen(text) > room;
	     room = PAGE_WIDTH - indent) {
		const char *clause = by_clause ? memchr(text, ';', room) : NULL;
		const char *end =
			clause && clause[1] == ' ' ? clause + 1 : memrchr(text, ' ', room + 1);

		if (!end)
			end = strchr(text, ' ');
		if (!end)
			break;
		fprintf(out, "%.*s\n%*s", (int)(end - text), text, indent, "");
		text = end + 1;
	}
	fprintf(out, "%s\n", text);
}

static struct phrase arrow_of(const struct rung *rung)
{
	struct phrase label = rung_label(rung);
	int shaft = MAX_OF(ARROW_WIDTH - 4 - (int)strlen(label.text), 0);
	const char *line = rung->role == RUNG_SUM ? "====================" : "--------------------";
	char left = *line, right = *line;

	if (rung->role == RUNG_SUM || rung->from == SERVER)
		left = rung->lost ? 'x' : '<';
	if (rung->role == RUNG_SUM || rung->from == CLIENT)
		right = rung->lost ? 'x' : '>';
	return phrase("%c%.*s %s %.*s%c", left, shaft / 2, line, label.text, shaft - shaft / 2,
		      line, right);
}

static void write_rung(const struct page *page, const struct story *story, const struct rung *rung)
{
	const struct palette *palette = page->palette;
	enum severity severity = rung_severity(rung);
	struct phrase detail = rung_detail(story, rung), arrow = arrow_of(rung);
	const char *colour = severity			  ? palette->severities[severity]
			     : rung->role == RUNG_CONTROL ? palette->bold
							  : "";
	struct phrase start = phrase("%*s %*.6f", page->packet_width, rung_packets(rung).text,
				     TIME_WIDTH, (double)rung->first.ns / NS_PER_S);
	int column = (int)(strlen(start.text) + strlen(arrow.text) + strlen("  ||  "));

	fprintf(page->out, "%s%s%s  |%s%s%s|%s", palette->dim, start.text, palette->plain, colour,
		arrow.text, palette->plain, *detail.text ? "  " : "");
	write_folded(page->out, detail.text, column, column, true);
}

static void write_finding(const struct page *page, const char *heading, enum severity severity,
			  const char *text)
{
	fprintf(page->out, "%*s%s%s%s%s ", INDENT, "", page->palette->bold,
		page->palette->severities[severity], heading, page->palette->plain);
	write_folded(page->out, text, INDENT + (int)strlen(heading) + 1, 2 * INDENT, false);
}

static void write_story(struct page *page, const struct story *story)
{
	const struct palette *palette = page->palette;
	struct phrase left = story_column(story, CLIENT), right = story_column(story, SERVER);
	struct phrase traffic = traffic_caption(story, &story->tally);

	page->packet_width = INDENT + (int)strlen("packet");
	for (uint32_t i = 0; i < story->rung_count; i++)
		page->packet_width =
			MAX_OF(page->packet_width,
			       INDENT + (int)strlen(rung_packets(&story->rungs[i]).text));
	fprintf(page->out, "\n%s%s%s: %s\n", palette->bold, story_title(story).text, palette->plain,
		story_caption(story).text);
	fprintf(page->out, "%s%*s %*s  %s  %*s%s\n", palette->dim, page->packet_width, "packet",
		TIME_WIDTH, "seconds", left.text, MAX_OF(ARROW_WIDTH - (int)strlen(left.text), 0),
		right.text, palette->plain);
	for (uint32_t i = 0; i < story->rung_count; i++)
		write_rung(page, story, &story->rungs[i]);
	if (story->rungs_left_out)
		fprintf(page->out, "%*s(%s not drawn)\n", INDENT, "",
			counted(story->rungs_left_out, "more packet").text);
	if (*traffic.text) {
		int column = fprintf(page->out, "%*sIn all, ", INDENT, "");

		write_folded(page->out, traffic.text, column, 2 * INDENT, true);
	}
	write_finding(page, phrase("Verdict: %s.", story_status(story).text).text, story->severity,
		      story->verdict.text);
	for (uint32_t i = 0; i < story->finding_count; i++)
		write_finding(page, severity_heading(story->findings[i].severity),
			      story->findings[i].severity, story->findings[i].text);
}

void explanation_write_text(FILE *out, const struct explanation *explanation, const char *name,
			    const struct palette *palette)
{
	struct page page = { .out = out, .palette = palette };
	int column = fprintf(out, "%s: ", inert(name, strlen(name)).text);

	write_folded(out, explanation_caption(explanation).text, column, INDENT, false);
	for (size_t i = 0; i < explanation->connections.count; i++)
		write_story(&page, explanation->connections.stories[i]);
	for (size_t i = 0; i < explanation->exchanges.count; i++)
		write_story(&page, explanation->exchanges.stories[i]);
}
