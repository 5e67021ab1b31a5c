/* The daemon's side of opened adapters: it hands out QP numbers and introduces processes. */
#pragma once

#include "daemon/client.h"
#include "daemon/node.h"
#include "daemon/service.h"

extern const struct service adapter_service;

/*
 * While a QP number is held, no process of the node gives it to a new QP. Holds are counted, and
 * outlast the process. Without memory a hold is not taken, and releasing it does nothing.
 */
void adapter_qpn_hold(struct node *node, uint32_t qpn);
void adapter_qpn_release(struct node *node, uint32_t qpn);

/* Makes every adapter look again at where its QPs lead. */
void adapters_review_links(void);
bool adapters_are_reviewing(void);

/* The adapter that has an RC QP of that number which is not past RTR, or NULL. */
struct client *adapter_with_idle_qp(const struct node *node, uint32_t qpn);
/* The process that has a QP number of the node, or NULL. */
struct client *adapter_of_qpn(const struct node *node, uint32_t qpn);
/* The process at the other end of one of a process's links, or NULL. */
struct client *adapter_across_link(const struct client *adapter, uint32_t link_id);
/* Tells every adapter where the tap wants to be asked, after rules or captures have changed. */
void adapters_update_taps(void);
/* The adapter may now send to a process of that run, which may be NULL. */
void adapter_tap_for_peer(struct client *adapter, const struct run *peer);
/* For a packet to the daemon's own QP. */
void adapter_count_bad_icrc(const struct node *node);
void adapter_notify(struct client *adapter, const struct control_message *notice);
