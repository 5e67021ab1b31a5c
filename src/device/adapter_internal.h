/* What the parts of an adapter need from each other. */
#pragma once

#include "base/os.h"
#include "device/adapter.h"

static inline struct adapter *adapter_of(struct hca *hca)
{
	return container_of(hca, struct adapter, hca);
}

static inline bool program_polls(const struct adapter *adapter)
{
	return atomic_load_explicit(&adapter->driving.program_polls, memory_order_relaxed);
}

static inline uint32_t polls_so_far(const struct adapter *adapter)
{
	return atomic_load_explicit(&adapter->driving.polls, memory_order_relaxed);
}

/* An adapter has one network port at most. This is what becomes readable for it, or -1. */
static inline int network_fd(const struct adapter *adapter)
{
	if (tcp_port_is_open(&adapter->tcp))
		return adapter->tcp.epoll;
	return udp_port_is_open(&adapter->udp) ? adapter->udp.fd : -1;
}

static inline bool network_has_peers(const struct adapter *adapter)
{
	return adapter->udp.links || adapter->tcp.link_count;
}

static inline uint32_t network_one_sided_taken(const struct adapter *adapter)
{
	return tcp_port_is_open(&adapter->tcp) ? adapter->tcp.space->one_sided_taken
					       : adapter->udp.one_sided_taken;
}

/* progress.c */
void progress_stop_polling(struct adapter *adapter);
/* Tells peers whom to call from now on, and deals with what they sent before they knew. */
void progress_hand_over(struct adapter *adapter);
void progress_run_timers(struct adapter *adapter, uint64_t now);
void progress_start_timer(struct hca *hca, struct timer *timer, uint64_t delay_ns);
void progress_stop_timer(struct hca *hca, struct timer *timer);

/* helper.c */
MUST_USE int helper_start(struct adapter *adapter);

static inline void helper_wake(struct adapter *adapter)
{
	os_eventfd_raise(adapter->shm.doorbell);
}

/* routes.c */
int routes_find_links(struct hca *hca, const struct gid *gid, uint32_t qpn, struct link_set *set);
int routes_set_membership(struct hca *hca, const struct gid *group, bool member);
void routes_forget(struct adapter *adapter);
/* Reads what the daemon has said. Not for use in the midst of a call from the transport. */
void routes_follow_daemon(struct adapter *adapter);
/* Answers ADAPTER_REVIEW. Nor is this. */
void routes_review(struct adapter *adapter);

/* streams.c */
void streams_take_notice(struct adapter *adapter, struct control_message *notice);

/* xrc_client.c */
int xrc_client_open(struct hca *hca, int fd, int flags, struct xrc_table **table);
int xrc_client_ask(struct hca *hca, const struct xrc_request *request);
void xrc_client_unmap(struct xrc_table *table);
