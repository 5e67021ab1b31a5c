/*
 * The places in a process at which fault rules and captures reach in. The daemon keeps a word for
 * each adapter with a bit for each point. While its bit is clear a point costs one test.
 */
#pragma once

#include <stdint.h>

/* The verbs that a rule can fail, without "ibv_". */
// clang-format off
#define FAILING_VERBS(X) \
	X(open_device) X(query_device) X(query_port) X(alloc_pd) X(dealloc_pd) X(reg_mr) \
	X(rereg_mr) X(dereg_mr) X(alloc_mw) X(bind_mw) X(dealloc_mw) X(create_comp_channel) \
	X(destroy_comp_channel) X(create_cq) X(resize_cq) X(destroy_cq) X(req_notify_cq) \
	X(get_cq_event) X(poll_cq) X(create_srq) X(modify_srq) X(destroy_srq) X(post_srq_recv) \
	X(create_qp) X(modify_qp) X(query_qp) X(destroy_qp) X(post_send) X(post_recv) \
	X(create_ah) X(destroy_ah) X(attach_mcast) X(detach_mcast)
// clang-format on

#define VERB_POINT(name) TAP_AT_ibv_##name,

enum tap_point {
	TAP_AT_DATA,
	TAP_AT_ACK,
	TAP_AT_CAPTURE,
	TAP_AT_COMPLETION,
	TAP_AT_RECEIVE,
	FAILING_VERBS(VERB_POINT) TAP_POINTS,
	TAP_FIRST_VERB = TAP_AT_RECEIVE + 1,
};

#undef VERB_POINT

/* The reason that a failed verb leaves for --check, which must not blame the program. */
#define TAP_REFUSAL "a fault rule says so"

#define TAP_BIT(point) (UINT64_C(1) << (point))
/* With any of these, packets take the tap, and nothing is placed directly. */
#define TAP_TRAFFIC (TAP_BIT(TAP_AT_DATA) | TAP_BIT(TAP_AT_ACK) | TAP_BIT(TAP_AT_CAPTURE))
