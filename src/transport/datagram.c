#include "transport/datagram.h"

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

	/* A slow receiver holds the sender back, as flow control would. A stalled one loses. */
	for (uint32_t i = 0; i < to.count; i++) {
		struct link *link = to.links[i];

		if (goes_by(hca, address, link) && !link->ops->has_room(link, train.length) &&
		    !link->stalled) {
			qp_wait_for(qp, link);
			return SEND_PAUSED;
		}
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
		    !to.links[i]->ops->send(to.links[i], address, &train, &payload))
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
