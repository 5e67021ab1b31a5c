/* CM messages in words. */
#include <inttypes.h>
#include <stdio.h>

#include "wire/cm_ip.h"
#include "wire/cm_mad.h"

enum { DETAIL_SIZE = 96 };

static const char *const rej_reasons[] = {
	[1] = "no QP available",
	[2] = "no EE context available",
	[CM_REJ_NO_RESOURCES] = "no resources",
	[CM_REJ_TIMEOUT] = "the sender gave up",
	[5] = "unsupported request",
	[6] = "invalid communication id",
	[7] = "invalid communication instance",
	[CM_REJ_INVALID_SERVICE_ID] = "nobody listens",
	[9] = "invalid transport type",
	[CM_REJ_STALE] = "stale connection",
	[11] = "RDC does not exist",
	[CM_REJ_INVALID_GID] = "invalid GID",
	[13] = "invalid LID",
	[14] = "invalid SL",
	[15] = "invalid traffic class",
	[16] = "invalid hop limit",
	[17] = "invalid packet rate",
	[CM_REJ_INVALID_ALT_GID] = "invalid alternate GID",
	[19] = "invalid alternate LID",
	[20] = "invalid alternate SL",
	[21] = "invalid alternate traffic class",
	[22] = "invalid alternate hop limit",
	[23] = "invalid alternate packet rate",
	[24] = "port and CM redirection",
	[25] = "port redirection",
	[CM_REJ_INVALID_MTU] = "invalid MTU",
	[27] = "too few responder resources",
	[CM_REJ_CONSUMER] = "refused by the application",
	[29] = "invalid RNR retry count",
	[30] = "duplicate communication id",
	[31] = "unsupported class version",
	[32] = "invalid flow label",
	[33] = "invalid alternate flow label",
	[CM_REJ_VENDOR_OPTION] = "unsupported vendor option",
};

static const char *const sidr_statuses[] = {
	"ok", "nobody listens", "refused", "no QP available", "redirection", "unsupported version",
};

const char *cm_rej_reason_name(unsigned reason)
{
	return reason < ARRAY_SIZE(rej_reasons) && rej_reasons[reason] ? rej_reasons[reason]
								       : "unknown reason";
}

const char *cm_sidr_status_name(unsigned status)
{
	return status < ARRAY_SIZE(sidr_statuses) ? sidr_statuses[status] : "unknown status";
}

/* Returns the length, which is always less than DETAIL_SIZE. */
static size_t describe_service(uint64_t service_id, char detail[DETAIL_SIZE])
{
	const char *space = cm_port_space_name(service_id >> 16);

	return (size_t)(space ? snprintf(detail, DETAIL_SIZE, " %s port %u", space,
					 (unsigned)(uint16_t)service_id)
			      : snprintf(detail, DETAIL_SIZE, " service %#" PRIx64, service_id));
}

static void describe_qp(const struct cm_mad_qp *qp, char *text, size_t size)
{
	snprintf(text, size, " qpn 0x%06" PRIx32 " psn 0x%06" PRIx32, qp->qpn, qp->starting_psn);
}

static void describe_detail(const struct cm_mad *mad, char detail[DETAIL_SIZE])
{
	size_t used;

	switch (mad->kind) {
	case CM_MAD_REQ:
		used = describe_service(mad->req.service_id, detail);
		describe_qp(&mad->req.qp, detail + used, DETAIL_SIZE - used);
		break;
	case CM_MAD_REP:
		describe_qp(&mad->rep.qp, detail, DETAIL_SIZE);
		break;
	case CM_MAD_REJ:
		snprintf(detail, DETAIL_SIZE, " reason %u (%s)", mad->rej.reason,
			 cm_rej_reason_name(mad->rej.reason));
		break;
	case CM_MAD_SIDR_REQ:
		describe_service(mad->sidr_req.service_id, detail);
		break;
	case CM_MAD_SIDR_REP:
		snprintf(detail, DETAIL_SIZE, " status %u (%s)", mad->sidr_rep.status,
			 cm_sidr_status_name(mad->sidr_rep.status));
		break;
	case CM_MAD_APR:
		snprintf(detail, DETAIL_SIZE, " status %u", mad->apr.status);
		break;
	default:
		detail[0] = '\0';
	}
}

void cm_mad_describe(const struct cm_mad *mad, char *text, size_t size)
{
	char detail[DETAIL_SIZE];

	describe_detail(mad, detail);
	snprintf(text, size, "%s %08" PRIx32 ">%08" PRIx32 "%s", cm_mad_name(mad->kind),
		 mad->local_id, mad->remote_id, detail);
}
