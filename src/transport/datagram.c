#include "transport/datagram.h"

#include "base/rng.h"
#include "transport/overflow.h"
#include "transport/receive.h"
#include "transport/subnet.h"

enum {
	/* Cards report the kind of RoCE packet in a completion's SL, and UCX depends on it. */
	SL_ROCE_V2_IPV6 = 1,
	SL_ROCE_V2_IPV4 = 2,
};

/* In a request, this bit asks for the QP's own Q_Key. */
#define QKEY_CONTROLLED UINT32_C(0x80000000)

static struct train describe(const struct qp *qp, const struct send_wqe *wqe, bool multicast)
{
	return (struct train){
		.op = TRAIN_SEND,
		.flags = TRAIN_ONLY | (wqe->opcode == IBV_WR_SEND_WITH_IMM ? TRAIN_IMMEDIATE : 0) |
			 (wqe->flags & IBV_SEND_SOLICITED ? TRAIN_SOLICITED : 0),
		.service = IBV_QPT_UD,
		.mtu = qp->hca->info.mtu_code,
		.dest_qpn = multicast ? QPN_MULTICAST : wqe->datagram.qpn & QPN_MASK,
		.psn = qp->requester.next_psn,
		.length = wqe->length,
		.immediate = wqe->immediate,
		.datagram = { .qkey = wqe->datagram.qkey & QKEY_CONTROLLED ? qp->attr.qkey
									   : wqe->datagram.qkey,
			      .src_qpn = qp->qpn },
	};
}

/* Writes the network header, and gives the links that lead to the address. */
static struct link_set address_datagram(const struct qp *qp, const struct address *address,
					struct train *train, uint8_t header[GRH_SIZE])
{
	struct link_set to;

	if (qp->hca->subnet)
		return subnet_address_datagram(qp, address, train, header);
	grh_encode(header,
		   &(struct grh){ .sgid = qp->hca->info.gids[address->sgid_index].gid,
				  .dgid = address->dgid,
				  .flow_label = address->flow_label,
				  .hop_limit = address->hop_limit,
				  .traffic_class = address->traffic_class },
		   train);
	if (qp->hca->host->find_links(qp->hca, &address->dgid, train->dest_qpn, &to))
		to.count = 0;
	return to;
}

static bool goes_by(const struct hca *hca, const struct address *to, const struct link *link)
{
	return likely(!lid_is_multicast(to->dlid)) || subnet_copies_by(hca, to->dlid, link);
}

/* Never 0, and the same for all QPs of a process. */
static uint64_t digest_peer(const struct send_wqe *wqe)
{
	const struct address *to = &wqe->datagram.address;
	uint64_t halves[2];

	memcpy(halves, &to->dgid, sizeof halves);
	return (rng_next(&(struct rng){ halves[0] ^ (uint64_t)to->dlid << 32 ^
					qpn_slot(wqe->datagram.qpn) }) ^
		halves[1])
		       << 1 |
	       1;
}

/* Looks once at each request, as soon as it is in the queue. */
static void survey_peers(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	const struct send_queue *queue = &qp->sq;

	if (requester->surveyed - queue->oldest > queue->released - queue->oldest)
		requester->surveyed = queue->oldest;
	while (!requester->has_several_peers && requester->surveyed != queue->released) {
		uint64_t peer = digest_peer(send_queue_at(queue, requester->surveyed++));

		requester->has_several_peers = requester->sole_peer && peer != requester->sole_peer;
		requester->sole_peer = peer;
	}
}

/*
 * A slow receiver holds its sender back, as flow control would, but only while that holds up nobody
 * else. Gives the link to wait for, or NULL.
 */
static struct link *link_to_wait_for(struct qp *qp, const struct address *address,
				     struct link_set to, uint32_t length)
{
	struct link *sole = NULL;

	survey_peers(qp);
	if (qp->requester.has_several_peers)
		return NULL;
	for (uint32_t i = 0; i < to.count; i++) {
		if (!goes_by(qp->hca, address, to.links[i]))
			continue;
		if (sole)
			return NULL;
		sole = to.links[i];
	}
	if (!sole || (overflow_drain(sole) && sole->ops->has_room(sole, length)))
		return NULL;
	return sole->stalled ? NULL : sole;
}

COLD static void send_tapped(struct qp *qp, struct link_set to, struct tapped_train tapped)
{
	struct hca *hca = qp->hca;

	tapped.source_qpn = qp->qpn;
	for (uint32_t i = 0; i < to.count; i++) {
		if (!goes_by(hca, tapped.to, to.links[i]))
			continue;
		tapped.link = to.links[i];
		hca_counters(hca)->dropped_undeliverable += !hca->host->tap_send(hca, &tapped);
		tapped.is_copy = true;
	}
	/* A capture has it even if nobody does. */
	if (!tapped.link)
		hca->host->tap_send(hca, &tapped);
}

enum send_step datagram_send(struct qp *qp, const struct send_wqe *wqe)
{
	struct hca *hca = qp->hca;
	const struct address *address = &wqe->datagram.address;
	struct train train = describe(qp, wqe, gid_is_multicast(&address->dgid));
	uint8_t header[GRH_SIZE];
	struct link_set to;
	struct span payload;

	payload.count = 0;
	span_append(&payload, header, sizeof header);
	if (!send_wqe_map(qp, wqe, 0, wqe->length, &payload)) {
		requester_fail(qp, IBV_WC_LOC_PROT_ERR);
		return SEND_PAUSED;
	}
	to = address_datagram(qp, address, &train, header);
	train.length += GRH_SIZE;

	struct link *full = link_to_wait_for(qp, address, to, train.length);

	if (full) {
		qp_wait_for(qp, full);
		return SEND_PAUSED;
	}
	hca_counters(hca)->dropped_undeliverable += !to.count;
	if (hca_is_tapped(hca, TAP_TRAFFIC)) {
		send_tapped(qp, to,
			    (struct tapped_train){ .train = &train,
						   .payload = &payload,
						   .to = &wqe->datagram.address });
		to.count = 0;
	}
	for (uint32_t i = 0; i < to.count; i++)
		if (goes_by(hca, address, to.links[i]) &&
		    !overflow_send(to.links[i], address, &train, &payload))
			hca_counters(hca)->dropped_undeliverable++;
	if (hca->subnet)
		meter_train(hca, address, &train);
	requester_finish_unanswered(qp, 1);
	return SEND_GO_ON;
}

static void deliver(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	const struct recv_wqe *wqe = receive_take(qp);
	enum ibv_wc_status status = receive_fill(qp, wqe, 0, payload, train->length);

	if (status != IBV_WC_SUCCESS) {
		receive_fail(qp, wqe, status);
		qp_enter_error(qp);
		return;
	}

	struct ibv_wc *wc = receive_complete(qp, wqe, train, train->length);

	wc->src_qp = train->datagram.src_qpn & QPN_MASK;
	if (qp->hca->subnet) {
		subnet_describe_sender(qp, train, wc);
	} else {
		wc->wc_flags |= IBV_WC_GRH;
		wc->sl = payload[0] >> 4 == 6 ? SL_ROCE_V2_IPV6 : SL_ROCE_V2_IPV4;
	}
	hca_counters(qp->hca)->received_messages++;
	hca_counters(qp->hca)->received_bytes += train->length - GRH_SIZE;
}

void datagram_receive(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	struct transport_counters *counters = hca_counters(qp->hca);

	if (train->op != TRAIN_SEND ||
	    (train->flags & (TRAIN_ONLY | TRAIN_INVALIDATE)) != TRAIN_ONLY ||
	    train->length < GRH_SIZE || train->length - GRH_SIZE > qp->max_message)
		counters->dropped_malformed++;
	else if (qp->hca->subnet && !subnet_admits(qp, train))
		counters->dropped_bad_pkey++;
	else if (train->datagram.qkey != qp->attr.qkey)
		counters->dropped_bad_qkey++;
	else if (!receive_is_posted(qp))
		receive_drop(qp);
	else
		deliver(qp, train, payload);
}
