#include "cm/iw/negotiate.h"

struct mpa_frame mpa_make_request(const struct mpa_stance *own)
{
	const struct mpa_wishes *wishes = &own->wishes;

	return (struct mpa_frame){
		.kind = MPA_REQ,
		.revision = wishes->revision_1 ? 1 : 2,
		.markers = wishes->markers,
		.crc = wishes->crc,
		.enhanced = !wishes->revision_1,
		.peer_to_peer = wishes->rtrs,
		.rtrs = wishes->rtrs,
		.ird = own->ird,
		.ord = own->ord,
	};
}

static struct mpa_frame reply_to(const struct mpa_frame *request)
{
	return (struct mpa_frame){
		.kind = MPA_REP,
		.revision = request->revision,
		.crc = request->crc,
		.enhanced = request->enhanced,
	};
}

struct mpa_frame mpa_make_rejection(const struct mpa_frame *request)
{
	struct mpa_frame reply = reply_to(request);

	reply.reject = true;
	reply.ird = request->ord;
	reply.ord = request->ird;
	return reply;
}

/* A Write asks nothing of its receiver, and a Read no more than a place in its queue. */
static uint8_t best_rtr(unsigned rtrs)
{
	return rtrs & MPA_RTR_WRITE  ? MPA_RTR_WRITE
	       : rtrs & MPA_RTR_READ ? MPA_RTR_READ
				     : rtrs & MPA_RTR_SEND;
}

/* With none in common the responder still names one, and it is for the initiator to give up. */
static uint8_t choose_rtr(const struct mpa_stance *own, const struct mpa_frame *request)
{
	unsigned usable = own->wishes.rtrs ? own->wishes.rtrs : MPA_ANY_RTR;

	return best_rtr(usable & request->rtrs ? usable & request->rtrs : usable);
}

struct mpa_frame mpa_make_acceptance(const struct mpa_stance *own, const struct mpa_frame *request,
				     struct mpa_terms *terms)
{
	struct mpa_frame reply = reply_to(request);
	bool said_ird = request->enhanced && request->ird != MPA_DEPTH_UNSAID;
	bool said_ord = request->enhanced && request->ord != MPA_DEPTH_UNSAID;

	*terms = (struct mpa_terms){
		.crc = request->crc || own->wishes.crc,
		.send_markers = request->markers,
		.receive_markers = own->wishes.markers,
		.rtr = request->peer_to_peer ? choose_rtr(own, request) : MPA_RTR_NONE,
		.ird = own->ird,
		.ord = said_ird ? MIN_OF(own->ord, request->ird) : own->ord,
	};
	/* If that is still too few, the reply makes the initiator lower its ORD. */
	if (said_ord && request->ord > terms->ird)
		terms->ird = MIN_OF(request->ord, own->limits->max_qp_rd_atom);
	if (terms->rtr == MPA_RTR_READ && !terms->ird)
		terms->ird = 1;
	reply.crc = terms->crc;
	reply.markers = terms->receive_markers;
	reply.peer_to_peer = request->peer_to_peer;
	reply.rtrs = terms->rtr;
	reply.ird = said_ord ? terms->ird : MPA_DEPTH_UNSAID;
	reply.ord = said_ird ? terms->ord : MPA_DEPTH_UNSAID;
	return reply;
}

/* As Linux's siw does, the initiator takes the reply's depths for its own. */
struct mpa_terms mpa_take_acceptance(const struct mpa_stance *own, const struct mpa_frame *reply)
{
	struct mpa_terms terms = {
		.initiator = true,
		.crc = reply->crc || own->wishes.crc,
		.send_markers = reply->markers,
		.receive_markers = own->wishes.markers,
		.rtr = best_rtr(own->wishes.rtrs & reply->rtrs),
		.ird = own->ird,
		.ord = own->ord,
	};

	if (!reply->enhanced)
		return terms;
	if (reply->ird != MPA_DEPTH_UNSAID)
		terms.ord = MIN_OF(reply->ird, own->limits->max_qp_init_rd_atom);
	if (reply->ord != MPA_DEPTH_UNSAID && reply->ord > own->limits->max_qp_rd_atom)
		terms.refusal = MPA_IRD_TOO_SMALL;
	else if (reply->ord != MPA_DEPTH_UNSAID)
		terms.ird = reply->ord;
	if (!terms.refusal && !terms.rtr && (own->wishes.rtrs || reply->peer_to_peer))
		terms.refusal = MPA_NO_MATCHING_RTR;
	return terms;
}
