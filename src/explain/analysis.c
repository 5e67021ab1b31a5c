#include "explain/analysis.h"

#include <stdlib.h>

#define uthash_malloc(size) pool_resize(&analysis->pool, NULL, size)
#define uthash_free(bytes, size) pool_free(&analysis->pool, bytes)
#include <uthash.h>

#include "base/rng.h"
#include "explain/ib_packet.h"
#include "explain/neighbour.h"
#include "explain/tcp.h"
#include "wire/crc32c.h"

/* Times are kept within this of the first packet, so that no difference overflows. */
#define FARTHEST_NS (INT64_MAX / 4)
#define SAME_PACKET_NS INT64_C(10000000)

enum { DIGESTED_SIZE = 64 };

struct entry {
	struct key key;
	struct binding binding;
	UT_hash_handle hh;
};

/* A CRC alone is linear, and ids that count up would fill few buckets. */
static unsigned hash_of(const struct key *key)
{
	return (unsigned)rng_next(&(struct rng){ crc32c(0, key, sizeof *key) });
}

static struct entry *find_entry(struct analysis *analysis, const struct key *key, unsigned hash)
{
	struct entry *entry;

	HASH_FIND_BYHASHVALUE(hh, analysis->index, key, sizeof *key, hash, entry);
	return entry;
}

struct binding analysis_find(struct analysis *analysis, struct key key)
{
	struct entry *entry = find_entry(analysis, &key, hash_of(&key));

	return entry ? entry->binding : (struct binding){ 0 };
}

// NOLINTNEXTLINE(readability-function-size): uthash's macro
void analysis_bind(struct analysis *analysis, struct key key, void *target, enum side side)
{
	unsigned hash = hash_of(&key);
	struct entry *entry = find_entry(analysis, &key, hash);

	if (!entry) {
		entry = pool_new(&analysis->pool, struct entry);
		entry->key = key;
		HASH_ADD_BYHASHVALUE(hh, analysis->index, key, sizeof key, hash, entry);
	}
	entry->binding = (struct binding){ target, side };
}

static void enlist(struct analysis *analysis, struct story_list *list, struct story *story)
{
	list->stories = pool_grow(&analysis->pool, list->stories, list->count, sizeof(void *));
	list->stories[list->count++] = story;
}

static struct key host_key(enum protocol protocol, const struct gid *host)
{
	return key_of(TOPIC_RDMA_HOST, host, host, protocol);
}

struct story *analysis_begin(struct analysis *analysis, enum protocol protocol, enum kind kind,
			     const struct gid *client, const struct gid *server)
{
	struct story *story = pool_new(&analysis->pool, struct story);

	story->pool = &analysis->pool;
	story->protocol = protocol;
	story->kind = kind;
	story->parties[CLIENT].address = *client;
	story->parties[SERVER].address = *server;
	enlist(analysis, &analysis->stories, story);
	analysis_bind(analysis, host_key(protocol, client), story, CLIENT);
	analysis_bind(analysis, host_key(protocol, server), story, SERVER);
	return story;
}

bool analysis_knows_host(struct analysis *analysis, enum protocol protocol, const struct gid *host)
{
	return analysis_find(analysis, host_key(protocol, host)).target;
}

void analysis_warn(struct analysis *analysis, const char *format, ...)
{
	struct explanation *result = &analysis->result;
	va_list arguments;

	result->warnings = pool_grow(&analysis->pool, result->warnings, result->warning_count,
				     sizeof *result->warnings);
	va_start(arguments, format);
	result->warnings[result->warning_count++] = pool_vprint(&analysis->pool, format, arguments);
	va_end(arguments);
}

static uint64_t digest_of(const struct dissection *packet)
{
	const uint32_t numbers[] = { packet->route.ip_id,  packet->route.source_port,
				     packet->tcp.sequence, packet->tcp.acknowledged,
				     packet->tcp.flags,	   (uint32_t)packet->payload.length };
	uint32_t header = crc32c(0, numbers, sizeof numbers);

	header = crc32c(header, &packet->route.source, sizeof(struct gid));
	header = crc32c(header, &packet->route.destination, sizeof(struct gid));
	return (uint64_t)header << 32 |
	       crc32c(0, packet->payload.bytes, MIN_OF(packet->payload.captured, DIGESTED_SIZE));
}

/* `tcpdump -i any` sees a packet on each interface that it crosses. That is no retransmission. */
static bool was_seen_elsewhere(struct analysis *analysis, const struct dissection *packet)
{
	if (!analysis->sighting_count)
		analysis->first_vantage = packet->vantage;
	analysis->many_vantages |= packet->vantage != analysis->first_vantage;

	struct sighting now = { digest_of(packet), packet->vantage, analysis->now.ns };

	for (size_t i = 0; analysis->many_vantages && i < SIGHTINGS; i++) {
		const struct sighting *earlier = &analysis->sightings[i];

		if (earlier->digest == now.digest && earlier->vantage != now.vantage &&
		    llabs(now.ns - earlier->ns) < SAME_PACKET_NS)
			return true;
	}
	analysis->sightings[analysis->sighting_count++ % SIGHTINGS] = now;
	return false;
}

static void take_frame(void *context, const struct frame *frame)
{
	struct analysis *analysis = context;
	struct dissection packet;

	if (!analysis->result.packets++)
		analysis->first_ns = frame->time_ns;

	int64_t ns = (int64_t)(frame->time_ns - analysis->first_ns);

	ns = ns > FARTHEST_NS ? FARTHEST_NS : MAX_OF(ns, -FARTHEST_NS);
	analysis->now = (struct moment){ analysis->result.packets, ns };
	analysis->result.duration_ns = MAX_OF(analysis->result.duration_ns, ns);
	dissect_frame(&packet, frame);
	if (packet.content == CONTENT_OTHER)
		return;
	if (packet.content == CONTENT_UNKNOWN_LINK) {
		analysis->unknown_link_type = frame->link_type;
		mark(&analysis->unknown_link, analysis->now);
	} else if (packet.content == CONTENT_CUT) {
		mark(&analysis->cut, analysis->now);
	} else if (was_seen_elsewhere(analysis, &packet)) {
		mark(&analysis->seen_twice, analysis->now);
	} else if (packet.content == CONTENT_TCP) {
		tcp_take(analysis, &packet);
	} else if (packet.content == CONTENT_ROCE || packet.content == CONTENT_INFINIBAND) {
		ib_packet_take(analysis, &packet);
	} else if (neighbour_take(analysis, &packet, false) && packet.ipoib) {
		analysis->result.rdma_packets++;
	}
}

struct analysis *analysis_new(void)
{
	struct analysis *analysis = calloc(1, sizeof *analysis);

	if (!analysis) {
		pool_exhausted();
		abort();
	}
	pool_init(&analysis->pool);
	list_init(&analysis->tcp_flows);
	analysis->container = container_new(&analysis->pool, take_frame, analysis);
	return analysis;
}

bool analysis_feed(struct analysis *analysis, const void *bytes, size_t size)
{
	return container_feed(analysis->container, bytes, size) == CONTAINER_SOUND;
}

static void warn_of_packets(struct analysis *analysis, const struct marks *marks, const char *what)
{
	if (marks->count)
		analysis_warn(analysis, "has %s %s (%s)", counted(marks->count, "packet").text,
			      what, in_packets(marks).text);
}

static void warn_of_unexplained(struct analysis *analysis)
{
	warn_of_packets(analysis, &analysis->unknown_link,
			phrase("of link type %" PRIu32 ", which nohca cannot read",
			       analysis->unknown_link_type)
				.text);
	warn_of_packets(analysis, &analysis->cut,
			"too short to follow; a snap length of 400 keeps every header");
	warn_of_packets(analysis, &analysis->malformed, "with an unknown opcode or a wrong size");
	warn_of_packets(analysis, &analysis->damaged, "with a wrong ICRC and no connection");
	warn_of_packets(analysis, &analysis->seen_twice,
			"seen before on another interface, and so left out");
	warn_of_packets(analysis, &analysis->unpaired,
			"left unpaired, since only the latest 4,096 unpaired QPs are searched");
	warn_of_packets(analysis, &analysis->trusted_anyway,
			analysis->wrong_icrcs.count > analysis->right_icrcs
				? "with a wrong ICRC, as if the addresses were rewritten"
				: "with a wrong ICRC, drawn as if sound; a receiver drops those");
}

static int by_first_packet(const void *a, const void *b)
{
	uint64_t first = (*(struct story *const *)a)->first.packet;
	uint64_t second = (*(struct story *const *)b)->first.packet;

	return (first > second) - (first < second);
}

static void number_stories(struct analysis *analysis)
{
	struct story_list *all = &analysis->stories;

	if (all->count)
		qsort(all->stories, all->count, sizeof(void *), by_first_packet);
	for (size_t i = 0; i < all->count; i++) {
		struct story *story = all->stories[i];
		struct story_list *list = story_is_connection(story) ? &analysis->result.connections
								     : &analysis->result.exchanges;

		if (story->neighbour)
			neighbour_conclude(analysis, story);
		if (story->left_out)
			continue;
		enlist(analysis, list, story);
		story->number = list->count;
	}
}

const struct explanation *analysis_finish(struct analysis *analysis)
{
	enum container_state state = container_end(analysis->container);
	const char *problem = container_problem(analysis->container);

	if (state == CONTAINER_FOREIGN) {
		analysis->result.refusal = problem;
		return &analysis->result;
	}
	analysis->result.cut_off = state == CONTAINER_BROKEN;
	if (analysis->result.cut_off)
		analysis_warn(analysis, "%s; it is explained up to there", problem);
	tcp_conclude(analysis);
	number_stories(analysis);
	for (size_t i = 0; i < analysis->stories.count; i++) {
		struct story *story = analysis->stories.stories[i];

		if (!story->left_out && !story->outcome)
			ib_packet_conclude(analysis, story);
	}
	warn_of_unexplained(analysis);
	return &analysis->result;
}

size_t analysis_memory(const struct analysis *analysis)
{
	return analysis->pool.bytes;
}

void analysis_free(struct analysis *analysis)
{
	pool_clear(&analysis->pool);
	free(analysis);
}
