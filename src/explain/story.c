#include "explain/story.h"

#include <ctype.h>

enum { MOST_DATA_RUNGS = 6, MOST_TROUBLE_RUNGS = 10, MOST_RUNGS = 128, FOLD_REACH = 3 };

struct phrase story_name(const struct story *story, enum side side)
{
	const struct party *party = &story->parties[side];

	if (story->roles_known)
		return phrase("the %s", side == CLIENT ? "client" : "server");
	if (!gid_equal(&party->address, &story->parties[other(side)].address))
		return address_text(&party->address);
	return party->has_qpn	 ? phrase("QP 0x%06" PRIx32, party->qpn)
	       : party->has_port ? phrase("port %u", party->port)
				 : phrase("the %s end", side == CLIENT ? "left" : "right");
}

void story_touch(struct story *story, struct moment now)
{
	if (!story->first.packet || now.packet < story->first.packet)
		story->first = now;
	if (now.packet > story->last.packet)
		story->last = now;
}

static struct rung *append(struct story *story, struct rung rung)
{
	story->rungs = pool_grow(story->pool, story->rungs, story->rung_count, sizeof rung);
	story->rungs[story->rung_count] = rung;
	return &story->rungs[story->rung_count++];
}

static struct rung *open_sum(const struct story *story)
{
	struct rung *last = story->rung_count ? &story->rungs[story->rung_count - 1] : NULL;

	return last && last->role == RUNG_SUM ? last : NULL;
}

static void extend(struct rung *rung, struct moment now)
{
	rung->count += rung->role != RUNG_SUM || now.packet != rung->last.packet;
	rung->last = now;
}

static void add_to_sum(struct story *story, struct moment now, bool trouble)
{
	struct rung *rung = open_sum(story);

	if (!rung && story->rung_count >= MOST_RUNGS) {
		story->rungs_left_out++;
		return;
	}
	if (!rung)
		rung = append(story, (struct rung){ .first = now,
						    .label = "data",
						    .role = RUNG_SUM,
						    .sum = pool_new(story->pool, struct sum) });
	extend(rung, now);
	rung->sum->troubles += trouble;
}

/* A message and its answer may repeat in turn, so this looks a little way back. */
static bool fold(struct story *story, const struct step *step)
{
	for (uint32_t back = 1; back <= MIN_OF(story->rung_count, FOLD_REACH); back++) {
		struct rung *rung = &story->rungs[story->rung_count - back];

		if (rung->role != RUNG_REPEAT && rung->role != RUNG_TROUBLE &&
		    rung->role != step->role)
			break;
		if (rung->role == step->role && rung->from == step->from &&
		    rung->subject == step->subject && strcmp(rung->label, step->label) == 0) {
			extend(rung, step->now);
			return true;
		}
	}
	return false;
}

bool story_is_summing(const struct story *story)
{
	return story->data_rungs >= MOST_DATA_RUNGS || open_sum(story);
}

void story_draw(struct story *story, struct step step, const char *format, ...)
{
	va_list arguments;

	story_touch(story, step.now);
	if (step.role >= RUNG_TROUBLE && fold(story, &step))
		return;
	if ((step.role == RUNG_DATA && story_is_summing(story)) ||
	    (step.role == RUNG_TROUBLE && story->trouble_rungs >= MOST_TROUBLE_RUNGS)) {
		add_to_sum(story, step.now, step.role == RUNG_TROUBLE);
		return;
	}
	if (story->rung_count >= MOST_RUNGS) {
		story->rungs_left_out++;
		return;
	}
	story->data_rungs += step.role == RUNG_DATA;
	story->trouble_rungs += step.role == RUNG_TROUBLE;
	va_start(arguments, format);
	append(story, (struct rung){ .first = step.now,
				     .last = step.now,
				     .count = 1,
				     .label = step.label,
				     .detail = pool_vprint(story->pool, format, arguments),
				     .subject = step.subject,
				     .role = step.role,
				     .from = step.from });
	va_end(arguments);
}

void story_pass(struct story *story, struct moment now)
{
	struct rung *sum = open_sum(story);

	story_touch(story, now);
	if (sum)
		extend(sum, now);
}

void story_count(struct story *story, enum side asker, enum work work, unsigned messages,
		 uint64_t bytes)
{
	struct rung *sum = open_sum(story);

	story->tally.messages[asker][work] += messages;
	story->tally.bytes[asker] += bytes;
	if (sum) {
		sum->sum->tally.messages[asker][work] += messages;
		sum->sum->tally.bytes[asker] += bytes;
	}
}

void story_mark_lost(struct story *story, uint64_t packet)
{
	for (uint32_t i = 0; i < story->rung_count; i++)
		if (story->rungs[i].first.packet == packet && story->rungs[i].role != RUNG_SUM)
			story->rungs[i].lost = true;
}

static void add_reversed(struct tally *tally, const struct tally *reverse)
{
	for (enum side side = CLIENT; side < SIDES; side++) {
		tally->bytes[side] += reverse->bytes[other(side)];
		for (enum work work = WORK_SEND; work < WORK_KINDS; work++)
			tally->messages[side][work] += reverse->messages[other(side)][work];
	}
}

void story_absorb(struct story *story, struct story *reverse)
{
	for (uint32_t i = 0; i < reverse->rung_count; i++) {
		struct rung rung = reverse->rungs[i], *place = append(story, rung);

		rung.from = other(rung.from);
		if (rung.sum) {
			struct tally tally = { 0 };

			add_reversed(&tally, &rung.sum->tally);
			rung.sum->tally = tally;
		}
		for (; place > story->rungs && place[-1].first.packet > rung.first.packet; place--)
			place[0] = place[-1];
		*place = rung;
	}
	story->data_rungs += reverse->data_rungs;
	add_reversed(&story->tally, &reverse->tally);
	story_touch(story, reverse->first);
	story_touch(story, reverse->last);
	if (!story->damaged.count)
		story->damaged = reverse->damaged;
	reverse->left_out = true;
}

__attribute__((format(printf, 4, 0))) static void fill(struct story *story, struct finding *finding,
						       enum severity severity, const char *format,
						       va_list arguments)
{
	char *text = pool_vprint(story->pool, format, arguments);

	/* A sentence may start with a name, but "fe80::1" must stay as it is. */
	if (strncmp(text, "the ", strlen("the ")) == 0)
		text[0] = (char)toupper(text[0]);
	finding->text = text;
	finding->severity = severity;
	story->severity = MAX_OF(story->severity, severity);
}

static struct finding *add_finding(struct story *story, const char *code, const struct marks *marks)
{
	story->findings = pool_grow(story->pool, story->findings, story->finding_count,
				    sizeof *story->findings);
	story->findings[story->finding_count] = (struct finding){ .code = code, .marks = *marks };
	return &story->findings[story->finding_count++];
}

void story_find(struct story *story, enum severity severity, const char *code, struct marks marks,
		const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fill(story, add_finding(story, code, &marks), severity, format, arguments);
	va_end(arguments);
}

void story_judge(struct story *story, enum outcome outcome, const char *code, struct marks marks,
		 const char *format, ...)
{
	enum severity severity = outcome >= OUTCOME_REFUSED ? SEVERITY_ERROR : SEVERITY_OK;
	va_list arguments;

	va_start(arguments, format);
	if (!story->outcome) {
		story->outcome = outcome;
		story->verdict = (struct finding){ .code = code, .marks = marks };
		fill(story, &story->verdict, severity, format, arguments);
	} else if (severity == SEVERITY_ERROR) {
		fill(story, add_finding(story, code, &marks), severity, format, arguments);
	}
	va_end(arguments);
}

struct phrase tally_text(const struct tally *tally, enum side side)
{
	static const char *const nouns[WORK_KINDS] = { "send", "write", "read", "atomic" };
	struct phrase list = { "" };

	for (enum work work = WORK_SEND; work < WORK_KINDS; work++)
		if (tally->messages[side][work])
			phrase_add(&list, "%s",
				   counted(tally->messages[side][work], nouns[work]).text);
	if (!tally->bytes[side])
		return list;
	return *list.text ? phrase("%s (%s)", list.text, in_bytes(tally->bytes[side]).text)
			  : in_bytes(tally->bytes[side]);
}
