/* One page with no script and nothing to fetch. Its policy forbids both, should an escape fail. */
#include "explain/captions.h"
#include "explain/render.h"

/* With more stories than this, those without trouble start folded. */
enum { MOST_UNFOLDED = 8 };

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	"style-src 'unsafe-inline'\">\n";

static const char page_style[] =
	":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1c2128;--dim:#5d6773;\n"
	"--line:#d5d9df;--ok:#17743a;--warning:#8f5c00;--error:#c4242e;--mark:#fff3c4}\n"
	"@media(prefers-color-scheme:dark){:root{--page:#0f1318;--card:#191e25;--ink:#e3e8ee;\n"
	"--dim:#98a2ae;--line:#353d48;--ok:#56c46f;--warning:#e0ae43;--error:#ff7b72;--mark:#"
	"3a3318}}\n"
	"body{max-width:66rem;margin:0 auto;padding:1.5rem 1rem;background:var(--page);\n"
	"color:var(--ink);font:15px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}\n"
	"h1{margin:0;font-size:1.4rem}header p,footer,.total{color:var(--dim)}\n"
	"header p{margin:.2rem 0 1rem}footer{font-size:.85rem}\n"
	".ok{--tone:var(--ok)}.warning{--tone:var(--warning)}.error{--tone:var(--error)}\n"
	"details,.alert{margin:0 0 .7rem;padding:.6rem 1rem;background:var(--card);\n"
	"border:1px solid var(--line);border-left:4px solid var(--tone);border-radius:6px}\n"
	"summary{cursor:pointer}summary span{color:var(--dim)}\n"
	".status{float:right;margin-left:1rem;color:var(--tone);font-weight:600}\n"
	"details p{margin:.5rem 0}p b{color:var(--tone)}a{color:inherit}\n"
	".total{font-size:.9rem}.scroll{overflow:auto hidden;padding-bottom:.4rem}\n";

static const char ladder_style[] =
	"table{width:100%;min-width:40rem;margin-top:.6rem;border-collapse:collapse;font-size:."
	"88rem}\n"
	"th{min-width:5.2rem;color:var(--dim);font-weight:500;text-align:right}\n"
	"td,th{padding:0 .8rem 0 0;white-space:nowrap}\n"
	"td{height:1.9rem;width:1%;color:var(--dim);text-align:right;vertical-align:bottom;\n"
	"font-variant-numeric:tabular-nums}\n"
	"td:last-child{width:auto;padding:0 0 0 1rem;color:var(--ink);text-align:left;\n"
	"white-space:normal}\n"
	"th.ends{padding:0 0 .2rem}.ends div{display:flex;justify-content:space-between;gap:1rem;\n"
	"color:var(--ink);font-weight:600}\n"
	"td.arrow{min-width:15rem;padding:0 0 .55rem;border:solid var(--line);border-width:0 3px}\n"
	"tr{--tone:var(--ink)}tr.data{--tone:var(--dim)}tr:target{background:var(--mark)}\n"
	".arrow div{position:relative;margin:0 2px;border-bottom:2px solid;color:var(--tone);\n"
	"font-weight:600;line-height:1.3;text-align:center}\n"
	".data .arrow div{font-weight:400}\n"
	".arrow div:before,.arrow div:after{position:absolute;bottom:-6px;border:solid "
	"transparent;\n"
	"border-width:5px 0}\n"
	".right:after,.both:after{content:'';right:-2px;border-left:10px solid "
	"var(--tone)!important}\n"
	".left:before,.both:before{content:'';left:-2px;border-right:10px solid "
	"var(--tone)!important}\n"
	".arrow .both{border-bottom:4px double}.arrow .both:before,.arrow "
	".both:after{bottom:-7px}\n"
	".arrow .lost{border-bottom-style:dashed}\n"
	".lost.right{margin-right:1.6rem;padding-left:1.6rem}\n"
	".lost.left{margin-left:1.6rem;padding-right:1.6rem}\n"
	".arrow .lost.right:after,.arrow .lost.left:before{content:'\\d7';bottom:-.62em;\n"
	"border:0!important;font-size:1.4rem;line-height:1.2}\n"
	".lost.right:after{right:-.8em}.lost.left:before{left:-.8em}\n";

static void write_escaped(FILE *out, const char *text)
{
	while (*text) {
		size_t plain = strcspn(text, "<>&\"'");

		fwrite(text, 1, plain, out);
		text += plain;
		if (*text)
			fprintf(out, "&#%d;", *text++);
	}
}

/* `before` and `after` are markup. */
static void write_between(FILE *out, const char *before, const char *text, const char *after)
{
	fputs(before, out);
	write_escaped(out, text);
	fputs(after, out);
}

static struct phrase anchor_of(const struct story *story)
{
	return phrase("%c%" PRIu64, story_is_connection(story) ? 'c' : 'e', story->number);
}

static void write_rung(FILE *out, const struct story *story, uint32_t index)
{
	const struct rung *rung = &story->rungs[index];
	enum severity severity = rung_severity(rung);

	fprintf(out, "<tr id=\"%s-%" PRIu32 "\" class=\"%s\"><td>%s<td>%.6f", anchor_of(story).text,
		index,
		severity		     ? severity_name(severity)
		: rung->role == RUNG_CONTROL ? "control"
					     : "data",
		rung_packets(rung).text, (double)rung->first.ns / NS_PER_S);
	fprintf(out, "<td class=\"arrow\"><div class=\"%s%s\" title=\"%s%s\">",
		rung->sum	       ? "both"
		: rung->from == CLIENT ? "right"
				       : "left",
		rung->lost ? " lost" : "",
		rung->sum	       ? "both ways"
		: rung->from == CLIENT ? "left to right"
				       : "right to left",
		rung->lost ? ", lost or unanswered" : "");
	write_between(out, "", rung_label(rung).text, "</div>");
	write_between(out, "<td>", rung_detail(story, rung).text, "\n");
}

static void write_finding(FILE *out, const struct story *story, const char *heading,
			  enum severity severity, const struct finding *finding)
{
	uint32_t index = 0;

	while (index < story->rung_count &&
	       story->rungs[index].last.packet < finding->marks.packets[0])
		index++;
	fprintf(out, "<p class=\"%s\"><b>%s</b> ", severity_name(severity), heading);
	write_escaped(out, finding->text);
	if (severity && finding->marks.count && index < story->rung_count)
		fprintf(out, " <a href=\"#%s-%" PRIu32 "\">Show</a>", anchor_of(story).text, index);
	fputs("</p>\n", out);
}

static void write_story(FILE *out, const struct story *story, bool unfolded)
{
	struct phrase traffic = traffic_caption(story, &story->tally);

	fprintf(out,
		"<details id=\"%s\" class=\"%s\"%s>\n<summary><b class=\"status\">%s</b><b>%s</b> ",
		anchor_of(story).text, severity_name(story->severity),
		unfolded || story->severity ? " open" : "", story_status(story).text,
		story_title(story).text);
	write_between(out, "<span>", story_caption(story).text, "</span></summary>\n");
	write_finding(out, story, "Verdict:", story->verdict.severity, &story->verdict);
	for (uint32_t i = 0; i < story->finding_count; i++)
		write_finding(out, story, severity_heading(story->findings[i].severity),
			      story->findings[i].severity, &story->findings[i]);
	fputs("<div class=\"scroll\"><table>\n<tr><th>packet<th>seconds<th class=\"ends\"><div>",
	      out);
	write_between(out, "<span>", story_column(story, CLIENT).text, "</span>");
	write_between(out, "<span>", story_column(story, SERVER).text, "</span></div><th>\n");
	for (uint32_t i = 0; i < story->rung_count; i++)
		write_rung(out, story, i);
	fputs("</table></div>\n", out);
	if (story->rungs_left_out)
		fprintf(out, "<p class=\"total\">%s not drawn.</p>\n",
			counted(story->rungs_left_out, "more packet").text);
	if (*traffic.text)
		write_between(out, "<p class=\"total\">In all, ", traffic.text, ".</p>\n");
	fputs("</details>\n", out);
}

void explanation_write_html(FILE *out, const struct explanation *explanation, const char *name)
{
	const struct story_list *lists[] = { &explanation->connections, &explanation->exchanges };
	bool unfolded = lists[0]->count + lists[1]->count <= MOST_UNFOLDED;
	struct phrase title = inert(name, strlen(name));

	fputs(head, out);
	write_between(out, "<title>", title.text, " - nohca explain</title>\n");
	fprintf(out, "<style>\n%s%s</style>\n", page_style, ladder_style);
	write_between(out, "<header><h1>", title.text, "</h1>\n");
	write_between(out, "<p>", explanation_caption(explanation).text, "</p></header>\n<main>\n");
	for (size_t i = 0; i < explanation->warning_count; i++)
		write_between(out, "<p class=\"alert warning\"><b>Warning:</b> The file ",
			      explanation->warnings[i], ".</p>\n");
	for (size_t list = 0; list < ARRAY_SIZE(lists); list++)
		for (size_t i = 0; i < lists[list]->count; i++)
			write_story(out, lists[list]->stories[i], unfolded);
	fputs("</main>\n<footer>Made by nohca explain " NOHCA_VERSION
	      ". Packets are numbered as in "
	      "Wireshark. A cross ends a packet that was lost or got no "
	      "answer.</footer>\n</html>\n",
	      out);
}
