/* What the parts of an adapter need from each other. */
#pragma once

#include "base/os.h"
#include "device/adapter.h"

static inline struct adapter *adapter_of(struct hca *hca)
{
	return container_of(hca, struct adapter, hca);
}

/* progress.c */
MUST_USE int progress_start_helper(struct adapter *adapter);
void progress_start_timer(struct hca *hca, struct timer *timer, uint64_t delay_ns);
void progress_stop_timer(struct hca *hca, struct timer *timer);

static inline void progress_wake_helper(struct adapter *adapter)
{
	os_eventfd_raise(adapter->shm.doorbell);
}

/* routes.c */
int routes_find_links(struct hca *hca, const struct gid *gid, uint32_t qpn, struct link_set *set);
int routes_set_membership(struct hca *hca, const struct gid *group, bool member);
/* Reads what the daemon has said. Not for use in the midst of a call from the transport. */
void routes_follow_daemon(struct adapter *adapter);
