/*
 * The messages of the InfiniBand connection manager (IBTA volume 1, chapter 12), in host order.
 *
 * "Local" is always the sender. A timeout is a 5-bit code: n stands for 4.096 us times 2^n.
 */
#pragma once

#include "base/gid.h"
#include "base/mtu.h"
#include "wire/mad.h"

/* In the order of their attribute ids. */
enum cm_mad_kind {
	CM_MAD_REQ,
	CM_MAD_MRA,
	CM_MAD_REJ,
	CM_MAD_REP,
	CM_MAD_RTU,
	CM_MAD_DREQ,
	CM_MAD_DREP,
	CM_MAD_SIDR_REQ,
	CM_MAD_SIDR_REP,
	CM_MAD_LAP,
	CM_MAD_APR,
	CM_MAD_KINDS
};

enum {
	CM_MAD_PRIVATE_MAX = 224, /* the longest private data field, the RTU's and the DREP's */
	CM_MAD_INFO_SIZE = 72,
	CM_LID_PERMISSIVE = 0xffff,
	CM_TIMEOUT_CODE_MAX = 31,
};

/* What an MRA or a REJ is about. */
enum cm_subject { CM_ABOUT_REQ, CM_ABOUT_REP, CM_ABOUT_OTHER };

enum cm_transport { CM_TRANSPORT_RC, CM_TRANSPORT_UC };

enum cm_rej_reason {
	CM_REJ_NO_RESOURCES = 3,
	CM_REJ_TIMEOUT = 4,
	CM_REJ_INVALID_SERVICE_ID = 8,
	CM_REJ_STALE = 10,
	CM_REJ_INVALID_GID = 12,
	CM_REJ_INVALID_ALT_GID = 18,
	CM_REJ_INVALID_MTU = 26,
	CM_REJ_CONSUMER = 28,
	CM_REJ_VENDOR_OPTION = 35,
};

enum cm_sidr_status { CM_SIDR_OK, CM_SIDR_UNSUPPORTED, CM_SIDR_REJECT };

enum cm_apr_status { CM_APR_OK, CM_APR_INVALID_ID, CM_APR_UNSUPPORTED, CM_APR_REJECT };

struct cm_mad_path {
	struct gid local_gid, remote_gid;
	uint32_t flow_label;
	uint16_t local_lid, remote_lid;
	uint8_t rate, traffic_class, hop_limit, sl, subnet_local, ack_timeout;
};

/* What a REQ and a REP each say about their sender's QP. */
struct cm_mad_qp {
	uint64_t ca_guid;
	uint32_t qpn, qkey, eecn;
	uint32_t starting_psn; /* the first that the sender expects to receive */
	uint8_t responder_resources, initiator_depth;
	uint8_t flow_control, rnr_retry_count, srq;
};

struct cm_mad_req {
	struct cm_mad_qp qp;
	uint64_t service_id;
	uint32_t remote_eecn;
	uint16_t pkey;
	uint8_t transport, extended_transport, rdc_exists;
	uint8_t remote_cm_timeout, local_cm_timeout, max_cm_retries;
	uint8_t retry_count, mtu_code;
	struct cm_mad_path primary;
	struct cm_mad_path alternate; /* present if its local LID is not 0 */
};

struct cm_mad_rep {
	struct cm_mad_qp qp;
	uint8_t target_ack_delay, failover;
};

/* The "additional information" of a REJ, SIDR_REP or APR. */
struct cm_mad_info {
	uint8_t size;
	uint8_t bytes[CM_MAD_INFO_SIZE];
};

struct cm_mad {
	enum cm_mad_kind kind;
	uint64_t tid;
	/* Communication ids. A SIDR_REQ's request id is its local id and a SIDR_REP's remote id. */
	uint32_t local_id, remote_id;
	/* Enhanced connection establishment. The options travel as the attribute modifier. */
	uint32_t ece_vendor_id, ece_options;
	union {
		struct cm_mad_req req;
		struct cm_mad_rep rep;
		struct {
			uint8_t subject, service_timeout;
		} mra;
		struct {
			uint8_t subject;
			uint16_t reason;
			struct cm_mad_info info;
		} rej;
		struct {
			uint32_t remote_qpn;
		} dreq;
		struct {
			uint64_t service_id;
			uint16_t pkey;
		} sidr_req;
		struct {
			uint64_t service_id;
			uint32_t qpn, qkey;
			uint8_t status;
			struct cm_mad_info info;
		} sidr_rep;
		struct {
			uint32_t remote_qpn;
			uint8_t remote_cm_timeout;
			struct cm_mad_path path;
		} lap;
		struct {
			uint8_t status;
			struct cm_mad_info info;
		} apr;
	};
	uint8_t private_data[CM_MAD_PRIVATE_MAX]; /* cm_mad_private_size() bytes of it travel */
};

/*
 * Fails with -EMSGSIZE if there are fewer than MAD_SIZE bytes, -EPROTONOSUPPORT if the version,
 * class, method or attribute is not a CM message's, and -EBADMSG if a length in it is impossible.
 */
MUST_USE int cm_mad_decode(struct cm_mad *mad, const uint8_t *bytes, size_t size);

/* A value too wide for its field loses its high bits. */
void cm_mad_encode(const struct cm_mad *mad, uint8_t bytes[MAD_SIZE]);

size_t cm_mad_private_size(enum cm_mad_kind kind);

/* Of a REQ or SIDR_REQ. */
static inline uint64_t cm_mad_service_id(const struct cm_mad *request)
{
	return request->kind == CM_MAD_REQ ? request->req.service_id : request->sidr_req.service_id;
}

/* "REQ", "SIDR_REP". */
const char *cm_mad_name(enum cm_mad_kind kind);

/* "stale connection"; "unknown reason" for a number that the specification does not list. */
const char *cm_rej_reason_name(unsigned reason);
const char *cm_sidr_status_name(unsigned status);

/* One line for a ladder, without private data: "REJ 1f3a>77c0 reason 10 (stale connection)". */
void cm_mad_describe(const struct cm_mad *mad, char *text, size_t size);
