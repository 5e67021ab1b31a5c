#include "tap/ladder.h"

#include <stdarg.h>
#include <stdio.h>

#include "wire/crc32.h"

enum { ARROW_WIDTH = 16 };

void ladder_mark_asker(struct ladder *ladder, uint32_t communication_id)
{
	ladder->askers[communication_id % LADDER_REMEMBERED_IDS] = communication_id;
}

bool ladder_is_asker(const struct ladder *ladder, uint32_t communication_id)
{
	return communication_id &&
	       ladder->askers[communication_id % LADDER_REMEMBERED_IDS] == communication_id;
}

/* Two nodes often have the same QP numbers. */
static uint32_t key_of_qp(const char *node, uint32_t qpn)
{
	return qpn ^ crc32_update(0, (const uint8_t *)node, strlen(node));
}

bool ladder_is_askers_qp(const struct ladder *ladder, const char *node, uint32_t qpn)
{
	uint32_t key = key_of_qp(node, qpn);

	return ladder->askers_qps[key % LADDER_REMEMBERED_IDS] == key;
}

PRINTF_LIKE(2) static void append(struct ladder *ladder, const char *format, ...)
{
	size_t used = strlen(ladder->line);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(ladder->line + used, sizeof ladder->line - used, format, arguments);
	va_end(arguments);
}

static double in_ms(uint64_t ns)
{
	return (double)ns / NS_PER_MS;
}

static void begin_line(struct ladder *ladder, uint64_t now_ns, const char *left, const char *arrow,
		       const char *right)
{
	int width = (int)MAX_OF(strlen(left), strlen(right));

	if (!ladder->name_width)
		ladder->first_ns = now_ns;
	ladder->name_width = MAX_OF(ladder->name_width, width);
	ladder->line[0] = '\0';
	append(ladder, "%10.3f ms  %*s %-*s %-*s  ", in_ms(now_ns - ladder->first_ns),
	       ladder->name_width, left, ARROW_WIDTH, arrow, ladder->name_width, right);
}

static bool goes_right(struct ladder *ladder, const struct cm_mad *mad)
{
	switch (mad->kind) {
	case CM_MAD_REQ:
	case CM_MAD_SIDR_REQ:
	case CM_MAD_RTU:
		ladder_mark_asker(ladder, mad->local_id);
		return true;
	case CM_MAD_REP:
	case CM_MAD_SIDR_REP:
		ladder_mark_asker(ladder, mad->remote_id);
		return false;
	default:
		return !ladder_is_asker(ladder, mad->remote_id);
	}
}

static void draw_arrow(char arrow[ARROW_WIDTH + 1], const char *label, bool right, bool lost)
{
	size_t length = strlen(label), start = (ARROW_WIDTH - length) / 2;

	memset(arrow, '-', ARROW_WIDTH);
	arrow[ARROW_WIDTH] = '\0';
	arrow[start - 1] = arrow[start + length] = ' ';
	for (size_t i = 0; i < length; i++)
		arrow[start + i] = label[i];
	arrow[right ? ARROW_WIDTH - 1 : 0] = (char)(lost ? 'x' : right ? '>' : '<');
}

static void append_faults(struct ladder *ladder, const struct fault_verdict *verdict)
{
	const char *cut = verdict->cut == FAULT_CUT_RESET ? "reset" : "closed";

	if (verdict->cut_after_ns)
		append(ladder, "  [%s %g ms later]", cut, in_ms(verdict->cut_after_ns));
	else if (verdict->drop)
		append(ladder, "  [%s]",
		       verdict->cut	  ? cut
		       : verdict->corrupt ? "corrupted"
					  : "dropped");
	if (verdict->delay_ns)
		append(ladder, "  [delayed by %g ms]", in_ms(verdict->delay_ns));
	if (verdict->reorder_ns)
		append(ladder, "  [reordered]");
	if (verdict->copies && verdict->copy_delay_ns)
		append(ladder, "  [duplicated %g ms later]", in_ms(verdict->copy_delay_ns));
	else if (verdict->copies)
		append(ladder, "  [duplicated]");
	if (verdict->kill)
		append(ladder, "  [sender killed]");
	if (verdict->unplug_ns)
		append(ladder, "  [sender unplugged for %g ms]", in_ms(verdict->unplug_ns));
	else if (verdict->unplug)
		append(ladder, "  [sender unplugged]");
}

const char *ladder_arrow(struct ladder *ladder, uint64_t now_ns, const struct packet_facts *facts,
			 const struct ladder_arrow *arrow, const struct fault_verdict *verdict)
{
	char shaft[ARROW_WIDTH + 1];
	bool right = arrow->goes_right;

	draw_arrow(shaft, arrow->label, right, verdict->drop);
	begin_line(ladder, now_ns, right ? facts->from : facts->to, shaft,
		   right ? facts->to : facts->from);
	append(ladder, "%s", arrow->description);
	append_faults(ladder, verdict);
	return ladder->line;
}

const char *ladder_message(struct ladder *ladder, uint64_t now_ns, const struct packet_facts *facts,
			   const struct cm_mad *mad, const struct fault_verdict *verdict)
{
	const char *name = cm_mad_name(mad->kind);
	char description[LADDER_LINE_SIZE];
	const struct ladder_arrow arrow = { name, description + strlen(name) + 1,
					    goes_right(ladder, mad) };

	if (mad->kind == CM_MAD_REQ) {
		uint32_t key = key_of_qp(facts->from, mad->req.qp.qpn);

		ladder->askers_qps[key % LADDER_REMEMBERED_IDS] = key;
	}
	cm_mad_describe(mad, description, sizeof description);
	return ladder_arrow(ladder, now_ns, facts, &arrow, verdict);
}

const char *ladder_note(struct ladder *ladder, uint64_t now_ns, const char *node, bool asker,
			const char *text)
{
	begin_line(ladder, now_ns, asker ? node : "", "", asker ? "" : node);
	append(ladder, "%s", text);
	return ladder->line;
}
