#include "explain/pairing.h"

#include "explain/handshake.h"
#include "explain/transfer.h"

enum { MOST_CANDIDATES = 4096 };

/* A story that does not know the QP number of `side`. Each host pair has a list, newest last. */
struct vacancy {
	struct list link;
	struct story *story;
	enum side side;
};

static struct key key_towards(enum topic topic, const struct story *story, enum side side,
			      uint32_t number)
{
	return key_of(topic, &story->parties[other(side)].address, &story->parties[side].address,
		      number);
}

struct binding pairing_find(struct analysis *analysis, const struct ib_packet *packet, uint32_t qpn)
{
	return analysis_find(analysis, key_of(TOPIC_QP, packet->source, packet->destination, qpn));
}

void pairing_claim(struct analysis *analysis, struct story *story, enum side side)
{
	if (story->parties[side].has_qpn) {
		analysis_bind(analysis,
			      key_towards(TOPIC_QP, story, side, story->parties[side].qpn), story,
			      other(side));
		return;
	}

	struct key key = key_towards(TOPIC_UNPAIRED, story, side, 0);
	struct list *vacancies = analysis_find(analysis, key).target;
	struct vacancy *vacancy = pool_new(&analysis->pool, struct vacancy);

	if (!vacancies) {
		vacancies = pool_new(&analysis->pool, struct list);
		list_init(vacancies);
		analysis_bind(analysis, key, vacancies, CLIENT);
	}
	*vacancy = (struct vacancy){ .story = story, .side = side };
	list_append(vacancies, &vacancy->link);
}

/* Higher is likelier, and 0 is out of the question. */
static int likelihood(const struct vacancy *vacancy, const struct ib_packet *packet)
{
	const struct story *story = vacancy->story;

	if (ib_packet_is_response(packet) && transfer_expects(story, vacancy->side, packet))
		return 2;
	return story->handshake && handshake_is_live(story);
}

static struct vacancy *best_vacancy(struct analysis *analysis, const struct ib_packet *packet,
				    int least)
{
	struct key key = key_of(TOPIC_UNPAIRED, packet->source, packet->destination, 0);
	struct list *vacancies = analysis_find(analysis, key).target, *earlier;
	struct vacancy *best = NULL;
	unsigned seen = 0;

	if (!vacancies)
		return NULL;
	for (struct list *link = vacancies->prev; link != vacancies; link = earlier) {
		if (seen++ == MOST_CANDIDATES) {
			if (!best && ib_packet_is_response(packet))
				mark(&analysis->unpaired, analysis->now);
			break;
		}

		struct vacancy *vacancy = container_of(link, struct vacancy, link);
		int score = likelihood(vacancy, packet);

		earlier = link->prev;
		if (vacancy->story->left_out || vacancy->story->parties[vacancy->side].has_qpn) {
			list_remove(link);
			pool_free(&analysis->pool, vacancy);
		} else if (score >= least) {
			/* Of equals the oldest, since answers come in the order of their requests.
			 */
			best = vacancy;
			least = score;
		}
	}
	return best;
}

static struct binding settle(struct analysis *analysis, struct story *story, enum side side,
			     uint32_t qpn)
{
	story->parties[side].qpn = qpn;
	story->parties[side].has_qpn = true;
	pairing_claim(analysis, story, side);
	return (struct binding){ story, other(side) };
}

/* Both ends spoke before either was answered, and so began a story each. */
static struct binding try_to_join(struct analysis *analysis, const struct ib_packet *packet,
				  struct story *half)
{
	struct vacancy *vacancy =
		transfer_may_seek_partner(half) ? best_vacancy(analysis, packet, 2) : NULL;

	if (!vacancy || vacancy->story == half || vacancy->story->handshake)
		return (struct binding){ half, CLIENT };
	story_absorb(vacancy->story, half);
	transfer_absorb(vacancy->story, half);
	return settle(analysis, vacancy->story, CLIENT, packet->header.dest_qpn);
}

struct binding pairing_place(struct analysis *analysis, const struct ib_packet *packet)
{
	uint32_t qpn = packet->header.dest_qpn;
	struct binding known = pairing_find(analysis, packet, qpn);
	struct story *story = known.target;

	if (story && !transfer_starts_anew(story, known.side, packet, analysis->now)) {
		if (!story->handshake && !story->parties[CLIENT].has_qpn &&
		    ib_packet_is_response(packet))
			return try_to_join(analysis, packet, story);
		return known;
	}
	if (story && story->parties[known.side].has_qpn)
		analysis_bind(
			analysis,
			key_towards(TOPIC_QP, story, known.side, story->parties[known.side].qpn),
			NULL, CLIENT);

	struct vacancy *vacancy = best_vacancy(analysis, packet, 1);

	if (vacancy)
		return settle(analysis, vacancy->story, vacancy->side, qpn);
	story = analysis_begin(analysis, packet->protocol, packet->kind, packet->source,
			       packet->destination);
	pairing_claim(analysis, story, CLIENT);
	return settle(analysis, story, SERVER, qpn);
}
