/*
 * The receive QPs of one XRC domain, in memory that the daemon shares with every process that has
 * the domain open. Such a QP belongs to no process: it lasts while any has it open, and whichever
 * owns the SRQ that a request names carries that request out.
 */
#pragma once

#include "transport/published.h"

/* Only the daemon writes these, and a reader checks them as it would a program's. */
struct xrc_settings {
	uint32_t qpn;  /* 0 if there is no QP */
	uint32_t life; /* never 0; it changes when the QP is created or reset */
	uint32_t mask; /* the attributes that have been set in this life */
	struct ibv_qp_attr attr;
};

struct xrc_record {
	_Alignas(CACHE_LINE) _Atomic uint32_t version; /* odd while the settings change */
	struct xrc_settings settings;
	/* A responder stores its progress here before it answers. */
	_Atomic uint32_t expected_psn, msn;
	_Atomic uint32_t failed_life;
};

/* By QPN index. */
struct xrc_table {
	struct xrc_record records[QPN_INDEXES];
};

enum xrc_order {
	XRC_CREATE_QP, /* and open it; -EEXIST if the domain has one with that index */
	XRC_OPEN_QP,
	XRC_MODIFY_QP,
	XRC_CLOSE_QP,
	XRC_CLOSE_DOMAIN,
};

/* What a process asks of the daemon. It opens a QP once, however many handles it has. */
struct xrc_request {
	uint32_t order; /* enum xrc_order */
	uint32_t domain, qpn;
	/* To modify: all attributes as they are to be, and which of them are new. */
	uint32_t mask;
	struct ibv_qp_attr attr;
};
