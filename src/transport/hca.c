#include "transport/hca.h"

#include <stdlib.h>

#include "transport/datagram.h"
#include "transport/keys.h"
#include "transport/requester.h"
#include "transport/responder.h"
#include "transport/shortcut.h"
#include "transport/xrc.h"

int hca_init(struct hca *hca, const struct hca_host *host, struct published *tables,
	     const struct device_info *info, uint32_t slot, uint64_t seed, uint64_t qpn_seed)
{
	static const _Atomic uint64_t untapped;

	*hca = (struct hca){ .host = host,
			     .tap_points = &untapped,
			     .tables = tables,
			     .info = *info,
			     .slot = slot,
			     .rng = { seed },
			     .qpn_rng = { qpn_seed } };
	list_init(&hca->owing_acks);
	list_init(&hca->groups);
	list_init(&hca->xrc.domains);
	object_registry_init(&hca->objects);
	hca->last_qpn_index = rng_below(&hca->qpn_rng, QPN_INDEXES);
	hca->qps = calloc(QPN_INDEXES, sizeof(struct qp *));
	if (hca->qps && keys_init(hca) == 0)
		return 0;
	free(hca->qps);
	return -ENOMEM;
}

void hca_finish(struct hca *hca)
{
	keys_finish(hca);
	free(hca->xrc.srqs);
	free(hca->qps);
}

static bool is_well_formed(const struct train *train)
{
	return train->op < TRAIN_OP_COUNT && mtu_code_is_valid(train->mtu) &&
	       (train->psn | train->ack_psn) <= PSN_MASK;
}

COLD static void count_bad_train(struct hca *hca, const struct train *train)
{
	if (train->op == TRAIN_DAMAGED && !train->mtu)
		hca_counters(hca)->dropped_bad_icrc++;
	else
		hca_counters(hca)->dropped_malformed++;
}

static void receive_connected(struct qp *qp, const struct train *train, const uint8_t *payload)
{
	bool reliable = qp->type == IBV_QPT_RC;

	if (train_is_request(train)) {
		if (reliable && (train->flags & TRAIN_WITH_ACK))
			completer_take_ack(qp, train->ack_psn);
		if (!reliable || !shortcut_receive(qp, train, payload))
			responder_receive(qp, train, payload);
	} else if (reliable) {
		completer_receive(qp, train, payload);
	}
	if (requester_has_work(qp))
		requester_run(qp);
}

/* An XRC receive QP is in no process's table. */
static void receive_unmatched(struct hca *hca, struct link *from, const struct train *train,
			      const uint8_t *payload)
{
	if (train->service == IBV_QPT_XRC_RECV)
		xrc_receive(hca, from, train, payload);
	else
		hca_counters(hca)->dropped_unknown_qp++;
}

void hca_receive(struct hca *hca, struct link *from, const struct train *train,
		 const uint8_t *payload)
{
	struct qp *qp = hca->qps[qpn_index(train->dest_qpn)];

	if (unlikely(!is_well_formed(train)))
		count_bad_train(hca, train);
	else if (train->service == IBV_QPT_UD && train->dest_qpn == QPN_MULTICAST)
		datagram_receive_multicast(hca, train, payload);
	else if (unlikely(!qp || qp->qpn != train->dest_qpn || qp->service != train->service ||
			  !qp_can_receive(qp)))
		receive_unmatched(hca, from, train, payload);
	else if (qp->type == IBV_QPT_UD)
		datagram_receive(qp, train, payload);
	else if (unlikely(!qp_is_from_peer(qp, from)))
		hca_counters(hca)->dropped_wrong_source++;
	else
		receive_connected(qp, train, payload);
}

void hca_send_owed_acks(struct hca *hca)
{
	struct qp *qp;

	while ((qp = list_first(&hca->owing_acks, struct qp, responder.in_owing))) {
		list_remove(&qp->responder.in_owing);
		responder_run(qp);
	}
}

static void review_link(struct qp *qp)
{
	struct link *link = qp_look_for_link(qp);

	if (link == qp->link)
		return;
	completer_collect_published_ack(qp);
	list_remove(&qp->in_waiting);
	qp_set_link(qp, link);
	if (link && qp->type == IBV_QPT_RC && qp->sq.oldest != qp->sq.started)
		completer_go_back(qp);
	responder_run(qp);
	requester_run(qp);
}

static void review_target(struct qp *qp)
{
	if (qp_can_receive(qp))
		review_link(qp);
}

void hca_review_links(struct hca *hca)
{
	for (uint32_t i = 0; i < QPN_INDEXES && hca->count.qp; i++) {
		struct qp *qp = hca->qps[i];

		if (qp && qp->type != IBV_QPT_UD && !qp_is_iwarp(qp) && qp_can_receive(qp))
			review_link(qp);
	}
	xrc_targets_visit(hca, review_target);
}

void hca_fail(struct hca *hca)
{
	for (uint32_t i = 0; i < QPN_INDEXES; i++)
		if (hca->qps[i])
			qp_enter_error(hca->qps[i]);
	xrc_targets_visit(hca, qp_enter_error);
}
