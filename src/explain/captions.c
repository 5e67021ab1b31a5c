#include "explain/captions.h"

const char *severity_name(enum severity severity)
{
	static const char *const names[SEVERITIES] = { "ok", "warning", "error" };

	return names[severity];
}

const char *severity_heading(enum severity severity)
{
	static const char *const headings[SEVERITIES] = { "Note:", "Warning:", "Error:" };

	return headings[severity];
}

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[] = {
		[OUTCOME_NONE] = "unknown",
		[OUTCOME_CLOSED] = "closed",
		[OUTCOME_OPEN] = "open",
		[OUTCOME_ANSWERED] = "answered",
		[OUTCOME_INCOMPLETE] = "incomplete",
		[OUTCOME_REFUSED] = "refused",
		[OUTCOME_ABANDONED] = "abandoned",
		[OUTCOME_UNANSWERED] = "unanswered",
		[OUTCOME_FAILED] = "failed",
	};

	return names[outcome];
}

static const struct {
	const char *name, *caption;
} protocols[] = {
	[PROTOCOL_ROCE] = { "roce", "RoCEv2" },	 [PROTOCOL_IB] = { "ib", "InfiniBand" },
	[PROTOCOL_IWARP] = { "iwarp", "iWARP" }, [PROTOCOL_IPOIB] = { "ipoib", "IPoIB" },
	[PROTOCOL_IP] = { "ip", "IP" },
};

const char *protocol_name(enum protocol protocol)
{
	return protocols[protocol].name;
}

const char *kind_name(enum kind kind)
{
	static const char *const names[] = {
		[KIND_RC] = "RC", [KIND_UC] = "UC",   [KIND_XRC] = "XRC", [KIND_SIDR] = "SIDR",
		[KIND_UD] = "UD", [KIND_ARP] = "ARP", [KIND_ND] = "ND",	  [KIND_SA] = "SA",
	};

	return names[kind];
}

static void add_list(struct phrase *caption, const struct story_list *list, const char *noun)
{
	size_t counts[SEVERITIES] = { 0 };
	struct phrase troubled = { "" };

	for (size_t i = 0; i < list->count; i++)
		counts[list->stories[i]->severity]++;
	if (counts[SEVERITY_ERROR])
		phrase_add(&troubled, "%zu with errors", counts[SEVERITY_ERROR]);
	if (counts[SEVERITY_WARNING])
		phrase_add(&troubled, "%zu with warnings", counts[SEVERITY_WARNING]);
	phrase_add(caption, *troubled.text ? "%s (%s)" : "%s%s", counted(list->count, noun).text,
		   troubled.text);
}

struct phrase explanation_caption(const struct explanation *explanation)
{
	struct phrase caption = phrase("%s in %s", counted(explanation->packets, "packet").text,
				       in_time(explanation->duration_ns).text);

	if (explanation->rdma_packets != explanation->packets)
		phrase_add(&caption, "%" PRIu64 " of them RDMA", explanation->rdma_packets);
	add_list(&caption, &explanation->connections, "connection");
	if (explanation->exchanges.count)
		add_list(&caption, &explanation->exchanges, "other exchange");
	return caption;
}

struct phrase story_title(const struct story *story)
{
	return phrase("%s %" PRIu64, story_is_connection(story) ? "Connection" : "Exchange",
		      story->number);
}

static struct phrase party_caption(const struct story *story, enum side side)
{
	const struct party *party = &story->parties[side];
	struct phrase address = address_text(&party->address);

	if (story->service)
		return side == SERVER ? phrase("%s %s", address.text, story->service) : address;
	if (party->has_qpn)
		return phrase("%s QP 0x%06" PRIx32, address.text, party->qpn);
	return party->has_port ? phrase("%s port %u", address.text, party->port) : address;
}

struct phrase story_caption(const struct story *story)
{
	bool plain = story->protocol == PROTOCOL_IWARP;

	return phrase("%s%s%s, %s %s %s", protocols[story->protocol].caption, plain ? "" : " ",
		      plain ? "" : kind_name(story->kind), party_caption(story, CLIENT).text,
		      story->roles_known || !story_is_connection(story) ? "to" : "with",
		      party_caption(story, SERVER).text);
}

struct phrase story_status(const struct story *story)
{
	return phrase("%s%s", outcome_name(story->outcome),
		      story->severity == SEVERITY_WARNING ? ", with warnings" : "");
}

struct phrase story_column(const struct story *story, enum side side)
{
	return story->roles_known ? phrase(side == CLIENT ? "client" : "server")
				  : story_name(story, side);
}

struct phrase traffic_caption(const struct story *story, const struct tally *tally)
{
	struct phrase caption = { "" };

	for (enum side side = CLIENT; side < SIDES; side++) {
		struct phrase work = tally_text(tally, side);

		if (*work.text)
			caption = phrase("%s%s%s: %s", caption.text, *caption.text ? "; " : "",
					 story_column(story, side).text, work.text);
	}
	return caption;
}

struct phrase rung_packets(const struct rung *rung)
{
	return rung->last.packet == rung->first.packet
		       ? phrase("%" PRIu64, rung->first.packet)
		       : phrase("%" PRIu64 "-%" PRIu64, rung->first.packet, rung->last.packet);
}

struct phrase rung_label(const struct rung *rung)
{
	if (rung->role == RUNG_SUM)
		return counted(rung->count, "packet");
	return rung->count > 1 ? phrase("%s x%" PRIu64, rung->label, rung->count)
			       : phrase("%s", rung->label);
}

struct phrase rung_detail(const struct story *story, const struct rung *rung)
{
	if (rung->sum) {
		struct phrase traffic = traffic_caption(story, &rung->sum->tally);

		if (!rung->sum->troubles)
			return traffic;
		return phrase("%s%s%s", traffic.text, *traffic.text ? "; " : "",
			      counted(rung->sum->troubles, "more irregular packet").text);
	}
	if (rung->count < 2)
		return phrase("%s", rung->detail);
	return phrase("%s%sfor %s", rung->detail, *rung->detail ? ", " : "",
		      in_time(rung->last.ns - rung->first.ns).text);
}

enum severity rung_severity(const struct rung *rung)
{
	if (rung->role == RUNG_FAILURE)
		return SEVERITY_ERROR;
	return rung->lost || rung->role >= RUNG_TROUBLE || (rung->sum && rung->sum->troubles)
		       ? SEVERITY_WARNING
		       : SEVERITY_OK;
}
