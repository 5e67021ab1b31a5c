/* The QP state machine (IBTA 10.3.1 and 11.2.5.2): which changes are legal, and what they need. */
#include "transport/pacing.h"
#include "transport/rdmap/stream.h"
#include "transport/requester.h"
#include "transport/responder.h"
#include "transport/subnet.h"

enum {
	MAX_TIMER_CODE = 31,
	MAX_RETRIES = 7,
	STATE_COUNT = IBV_QPS_ERR + 1,
	/* Programs pass the flags that they register memory with. Only the remote rights count. */
	QP_ACCESS = IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_MW_BIND |
		    IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB,
};

/* The attributes that exist for each type of QP. */
enum {
	ON_ALL = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_PKEY_INDEX |
		 IBV_QP_PORT | IBV_QP_SQ_PSN,
	ON_UD = ON_ALL | IBV_QP_QKEY,
	ON_UC = ON_ALL | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		IBV_QP_RQ_PSN | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	ON_RC = ON_UC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
};

enum {
	FOR_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS,
	FOR_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	FOR_RETRIES =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	RIGHTS = IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS,
	WHILE_SENDING = RIGHTS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER,
};

/* Of the attributes in a cell, a QP needs or takes those that its type has. */
struct transition {
	uint32_t required, optional;
};

#define ALLOW(required, optional)                                                                  \
	{                                                                                          \
		required, (optional) | IBV_QP_STATE                                                \
	}
#define TO_RESET_OR_ERROR [IBV_QPS_RESET] = ALLOW(0, 0), [IBV_QPS_ERR] = ALLOW(0, 0)

static const struct transition transitions[STATE_COUNT][STATE_COUNT] = {
	[IBV_QPS_RESET] = {
		[IBV_QPS_RESET] = ALLOW(0, 0),
		[IBV_QPS_INIT] = ALLOW(FOR_INIT, 0),
	},
	[IBV_QPS_INIT] = {
		TO_RESET_OR_ERROR,
		[IBV_QPS_INIT] = ALLOW(0, FOR_INIT),
		[IBV_QPS_RTR] = ALLOW(FOR_RTR, RIGHTS | IBV_QP_PKEY_INDEX | IBV_QP_ALT_PATH),
	},
	[IBV_QPS_RTR] = {
		TO_RESET_OR_ERROR,
		[IBV_QPS_RTS] = ALLOW(IBV_QP_SQ_PSN | FOR_RETRIES, IBV_QP_CUR_STATE | WHILE_SENDING),
	},
	[IBV_QPS_RTS] = {
		TO_RESET_OR_ERROR,
		[IBV_QPS_RTS] = ALLOW(0, IBV_QP_CUR_STATE | WHILE_SENDING),
		[IBV_QPS_SQD] = ALLOW(0, IBV_QP_EN_SQD_ASYNC_NOTIFY),
	},
	[IBV_QPS_SQD] = {
		TO_RESET_OR_ERROR,
		[IBV_QPS_RTS] = ALLOW(0, IBV_QP_CUR_STATE | WHILE_SENDING),
		[IBV_QPS_SQD] = ALLOW(0, WHILE_SENDING | FOR_RETRIES | IBV_QP_PKEY_INDEX |
					 IBV_QP_PORT | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC),
	},
	[IBV_QPS_SQE] = {
		TO_RESET_OR_ERROR,
		[IBV_QPS_RTS] = ALLOW(0, IBV_QP_CUR_STATE | RIGHTS),
	},
	[IBV_QPS_ERR] = { TO_RESET_OR_ERROR },
};

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (size_t)state < ARRAY_SIZE(names) ? names[state] : "no state";
}

/* The name of the lowest attribute in `mask`, which has one. */
static const char *attribute_name(uint32_t mask)
{
	static const char *const names[] = {
		"STATE",
		"CUR_STATE",
		"EN_SQD_ASYNC_NOTIFY",
		"ACCESS_FLAGS",
		"PKEY_INDEX",
		"PORT",
		"QKEY",
		"AV",
		"PATH_MTU",
		"TIMEOUT",
		"RETRY_CNT",
		"RNR_RETRY",
		"RQ_PSN",
		"MAX_QP_RD_ATOMIC",
		"ALT_PATH",
		"MIN_RNR_TIMER",
		"SQ_PSN",
		"MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE",
		"CAP",
		"DEST_QPN",
	};
	unsigned bit = (unsigned)__builtin_ctz(mask);

	return bit < ARRAY_SIZE(names) ? names[bit] : "(unknown)";
}

/* Each half of an XRC connection is given what RC is, and Linux drops the other half's. */
static uint32_t ignored_by(const struct qp *qp)
{
	if (qp->service == IBV_QPT_XRC_SEND)
		return IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (qp->service == IBV_QPT_XRC_RECV)
		return IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	return 0;
}

static bool transition_is_legal(const struct qp *qp, enum ibv_qp_state next, uint32_t mask)
{
	uint32_t of_type = qp->type == IBV_QPT_RC ? ON_RC : qp->type == IBV_QPT_UC ? ON_UC : ON_UD;
	const char *from = qp_state_name(qp->state), *to = qp_state_name(next);

	if ((unsigned)next >= STATE_COUNT || !transitions[qp->state][next].optional)
		return refusal(false, "a QP cannot go from %s to %s", from, to);

	const struct transition *cell = &transitions[qp->state][next];
	uint32_t required = cell->required & of_type & ~ignored_by(qp);

	/* Linux lets only RC change its port once it works, and counts a new path as that. */
	if (qp->state == IBV_QPS_SQD && qp->type != IBV_QPT_RC)
		of_type &= ~(IBV_QP_PORT | IBV_QP_AV);

	uint32_t missing = required & ~mask,
		 surplus = mask & ~(required | (cell->optional & of_type));

	if (missing)
		return refusal(false, "going from %s to %s needs IBV_QP_%s in the mask", from, to,
			       attribute_name(missing));
	return !surplus ||
	       refusal(false, "going from %s to %s, a QP of this type takes no IBV_QP_%s", from, to,
		       attribute_name(surplus));
}

static bool values_are_legal(const struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	const struct device_info *info = &qp->hca->info;
	const struct {
		uint32_t attribute, value, least, most;
	} ranges[] = {
		{ IBV_QP_CUR_STATE, attr->cur_qp_state, qp->state, qp->state },
		{ IBV_QP_PKEY_INDEX, attr->pkey_index, 0, qp->hca->subnet ? SUBNET_PKEYS - 1 : 0 },
		{ IBV_QP_PORT, attr->port_num, DEVICE_PORT, DEVICE_PORT },
		{ IBV_QP_ACCESS_FLAGS, attr->qp_access_flags & ~IBV_ACCESS_OPTIONAL_RANGE, 0,
		  QP_ACCESS },
		{ IBV_QP_PATH_MTU, attr->path_mtu, IBV_MTU_256, info->mtu_code },
		{ IBV_QP_DEST_QPN, attr->dest_qp_num, 0, QPN_MASK },
		{ IBV_QP_TIMEOUT, attr->timeout, 0, MAX_TIMER_CODE },
		{ IBV_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, MAX_TIMER_CODE },
		{ IBV_QP_RETRY_CNT, attr->retry_cnt, 0, MAX_RETRIES },
		{ IBV_QP_RNR_RETRY, attr->rnr_retry, 0, MAX_RETRIES },
		{ IBV_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic, 0,
		  info->limits.max_qp_init_rd_atom },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, 0,
		  info->limits.max_qp_rd_atom },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if ((mask & ranges[i].attribute) &&
		    (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
			return refusal(false,
				       "the value for IBV_QP_%s is %u, and must be from %u to %u",
				       attribute_name(ranges[i].attribute), ranges[i].value,
				       ranges[i].least, ranges[i].most);
	return true;
}

static int check(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask,
		 enum ibv_qp_state next, struct address *path)
{

	if (mask & IBV_QP_RATE_LIMIT)
		return refusal(-EOPNOTSUPP, "the adapter has no rate limits");
	if (qp->object.dying || !transition_is_legal(qp, next, mask) ||
	    !values_are_legal(qp, attr, mask))
		return -EINVAL;
	/* There is one path, so none to migrate to. */
	if ((mask & IBV_QP_ALT_PATH) ||
	    ((mask & IBV_QP_PATH_MIG_STATE) && attr->path_mig_state != IBV_MIG_MIGRATED))
		return refusal(-EOPNOTSUPP, "the adapter has no alternate paths");
	/* A send queue must have drained before it is changed. */
	if (qp->state == IBV_QPS_SQD && next == IBV_QPS_SQD && qp->requester.draining)
		return refusal(-EBUSY, "the send queue is still draining");

	int error = mask & IBV_QP_AV ? address_from_attr(qp->hca, &attr->ah_attr, path) : 0;

	if (error || !(mask & IBV_QP_DEST_QPN))
		return error;
	return address_prepare_link(qp->hca, path, attr->dest_qp_num);
}

static void store_attributes(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
#define FIELD(attribute, name)                                                                     \
	{                                                                                          \
		attribute, offsetof(struct ibv_qp_attr, name),                                     \
			sizeof(((struct ibv_qp_attr *)0)->name)                                    \
	}
	static const struct {
		uint32_t attribute;
		size_t offset, size;
	} fields[] = {
		FIELD(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
		FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
		FIELD(IBV_QP_PKEY_INDEX, pkey_index),
		FIELD(IBV_QP_PORT, port_num),
		FIELD(IBV_QP_QKEY, qkey),
		FIELD(IBV_QP_AV, ah_attr),
		FIELD(IBV_QP_PATH_MTU, path_mtu),
		FIELD(IBV_QP_TIMEOUT, timeout),
		FIELD(IBV_QP_RETRY_CNT, retry_cnt),
		FIELD(IBV_QP_RNR_RETRY, rnr_retry),
		FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
		FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
		FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	};
#undef FIELD

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].attribute)
			memcpy((char *)&qp->attr + fields[i].offset,
			       (const char *)attr + fields[i].offset, fields[i].size);
	/* Programs pass any 32 bits for a PSN, and Linux keeps the low 24. */
	if (mask & IBV_QP_RQ_PSN)
		qp->responder.expected_psn = attr->rq_psn & PSN_MASK;
	if (mask & IBV_QP_SQ_PSN) {
		qp->requester.next_psn = qp->requester.unacked_psn = attr->sq_psn & PSN_MASK;
		pacing_init(qp);
	}
}

static void enter_working_state(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask,
				enum ibv_qp_state next)
{
	if (mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_AV))
		qp_close_gate(qp);
	store_attributes(qp, attr, mask);
	if ((mask & IBV_QP_AV) ||
	    ((mask & IBV_QP_PKEY_INDEX) && next == IBV_QPS_SQD && qp->type != IBV_QPT_UD)) {
		list_remove(&qp->in_waiting);
		qp_find_link(qp);
	}
	if (next != qp->state) {
		qp->requester.draining = next == IBV_QPS_SQD;
		qp->requester.notify_drained =
			(mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) && attr->en_sqd_async_notify;
	}
	qp->state = next;
	qp_publish(qp);
	responder_run(qp);
	requester_run(qp);
}

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	enum ibv_qp_state next = mask & IBV_QP_STATE ? attr->qp_state : qp->state;
	struct address path = qp->path;

	if (qp_is_iwarp(qp))
		return stream_modify_qp(qp, attr, mask);
	mask &= ~ignored_by(qp);

	int error = check(qp, attr, mask, next, &path);

	if (error)
		return error;
	qp->path = path;
	/* What the peer has taken has succeeded, even if its ACK has yet to come. */
	if (next == IBV_QPS_RESET || next == IBV_QPS_ERR)
		completer_collect_published_ack(qp);
	if (next == IBV_QPS_RESET)
		qp_reset(qp);
	else if (next == IBV_QPS_ERR)
		qp_enter_error(qp);
	else
		enter_working_state(qp, attr, mask, next);
	return 0;
}

void qp_adopt(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	mask &= ~(ignored_by(qp) | IBV_QP_CUR_STATE);
	if (attr->qp_state == IBV_QPS_RESET || qp->state == IBV_QPS_ERR)
		return;
	if ((unsigned)attr->qp_state > IBV_QPS_SQD || !values_are_legal(qp, attr, mask) ||
	    (attr->qp_state >= IBV_QPS_RTR && (~mask & (FOR_RTR & ~IBV_QP_RQ_PSN))) ||
	    ((mask & IBV_QP_AV) && address_from_attr(qp->hca, &attr->ah_attr, &qp->path)))
		qp_enter_error(qp);
	else
		enter_working_state(qp, attr, mask, attr->qp_state);
}

void qp_query(const struct qp *qp, struct ibv_qp_attr *attr)
{
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = qp->state;
	attr->sq_draining = qp->requester.draining;
	attr->sq_psn = qp->requester.next_psn;
	attr->rq_psn = qp->responder.expected_psn;
}
