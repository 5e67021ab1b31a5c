/*
 * The part of an adapter's state that other processes may read: its memory keys, what each QP
 * accepts, and its counters. It is the only copy, so an initiator that places data itself runs the
 * very checks that the responder would. Only the owner writes it.
 *
 * An entry is closed before it is changed and opened afterwards (`key`, `open`). A reader in
 * another process can still be overtaken, which is why placement checks twice (transport/link.h).
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "base/device_info.h"
#include "transport/meter.h"
#include "transport/train.h"

/*
 * A key is 24 bits of index and a tag of 8. The index is a slot of the table and a generation,
 * scrambled so that one key does not give the next away.
 */
enum { KEY_TAG_BITS = 8, KEY_TAG_MASK = 0xff, KEY_SLOT_BITS = 18, KEY_SLOTS = 1 << KEY_SLOT_BITS };

/* Beside enum ibv_access_flags: the entry is a region's, so its key is also a local key. */
enum { ACCESS_LOCAL = 1 << 30 };

struct key_entry {
	_Atomic uint32_t key; /* 0 while nothing may use the entry */
	uint32_t pd;
	uint32_t access;
	uint32_t qpn; /* the only QP that a type 2 window serves, else 0 */
	uint64_t iova, length;
	uint64_t address; /* of the byte at `iova`, in the owner's memory */
};

/* What a QP's responder accepts. A destroyed QP's gate stays, closed, until the number is reused.
 */
struct gate {
	_Alignas(CACHE_LINE) uint32_t qpn;
	/* These three are no bools, since a reader may find any value in them. */
	_Atomic uint8_t open; /* to direct placement */
	uint8_t exists;
	uint8_t owes_response; /* to a read or atomic that it has accepted */
	uint8_t service;       /* enum ibv_qp_type */
	uint8_t state;	       /* enum ibv_qp_state */
	uint8_t mtu;	       /* enum ibv_mtu */
	uint8_t max_dest_rd_atomic;
	uint8_t pkey_index;
	uint32_t pd;
	uint32_t access;
	uint32_t peer_qpn;
	uint32_t peer_link;	       /* the id of the link to the peer, or 0 */
	_Atomic uint32_t expected_psn; /* stored after the requests before it have taken effect */
};

#define TRANSPORT_COUNTERS(X)                                                                      \
	X(sent_messages)                                                                           \
	X(sent_bytes)                                                                              \
	X(writes)                                                                                  \
	X(written_bytes)                                                                           \
	X(reads)                                                                                   \
	X(atomics)                                                                                 \
	X(served_bytes)                                                                            \
	X(read_bytes)                                                                              \
	X(directly_placed_bytes)                                                                   \
	X(received_messages)                                                                       \
	X(received_bytes)                                                                          \
	X(error_completions)                                                                       \
	X(timeouts)                                                                                \
	X(rnr_naks_sent)                                                                           \
	X(rnr_naks_received)                                                                       \
	X(duplicate_requests)                                                                      \
	X(out_of_sequence)                                                                         \
	X(early_retransmissions)                                                                   \
	X(wire_packets_sent)                                                                       \
	X(wire_packets_received)                                                                   \
	X(wire_packets_forwarded)                                                                  \
	X(dropped_bad_icrc)                                                                        \
	X(dropped_bad_pkey)                                                                        \
	X(dropped_wrong_destination)                                                               \
	X(dropped_malformed)                                                                       \
	X(dropped_unknown_qp)                                                                      \
	X(dropped_wrong_source)                                                                    \
	X(dropped_bad_qkey)                                                                        \
	X(dropped_no_receive)                                                                      \
	X(dropped_refused)                                                                         \
	X(dropped_undeliverable)

struct transport_counters {
#define X(name) uint64_t name;
	TRANSPORT_COUNTERS(X)
#undef X
};

enum { COMPLETION_STATUSES = IBV_WC_GENERAL_ERR + 1 };

struct published {
	_Alignas(CACHE_LINE) uint32_t key_salt, key_unscrambler;
	uint8_t subnet_port; /* on InfiniBand, the adapter's number in the subnet's tables */
	_Alignas(2 * CACHE_LINE) struct transport_counters counters;
	uint64_t failures[COMPLETION_STATUSES]; /* completions, by status */
	struct cable_meter cables[METERED_CABLES];
	struct gate gates[QPN_INDEXES];
	struct key_entry keys[KEY_SLOTS];
};

static inline void count_failure(struct published *tables, enum ibv_wc_status status)
{
	tables->counters.error_completions += status != IBV_WC_WR_FLUSH_ERR;
	tables->failures[MIN_OF(status, IBV_WC_GENERAL_ERR)]++;
}

static inline uint32_t key_slot(const struct published *tables, uint32_t key)
{
	return ((key >> KEY_TAG_BITS) - tables->key_salt) * tables->key_unscrambler % KEY_SLOTS;
}

/* Whether `length` bytes at `start` lie within `size` bytes at `base`. Nothing can overflow. */
static inline bool range_within(uint64_t start, uint64_t length, uint64_t base, uint64_t size)
{
	return start >= base && length <= size && start - base <= size - length;
}

/*
 * The owner's address of `range`, or 0 unless its key grants all of `access` to that PD and QP.
 * The pages of an on-demand key may not be there, so it counts only if `access` has that flag, and
 * then no other key does.
 */
static inline uint64_t key_translate(const struct published *tables, struct remote_range range,
				     uint32_t pd, uint32_t qpn, uint32_t access)
{
	const struct key_entry *entry = &tables->keys[key_slot(tables, range.rkey)];

	if (!range.rkey || atomic_load(&entry->key) != range.rkey || entry->pd != pd ||
	    (entry->access & (access | IBV_ACCESS_ON_DEMAND)) != access ||
	    (entry->qpn && entry->qpn != qpn) ||
	    !range_within(range.address, range.length, entry->iova, entry->length))
		return 0;
	return entry->address + (range.address - entry->iova);
}

/*
 * The responder's check of a write, read or atomic, where `access` is the right that it needs.
 * Returns SYNDROME_ACK and sets `address`, or returns the NAK to answer with.
 */
static inline enum syndrome gate_admit(const struct published *tables, const struct gate *gate,
				       struct remote_range range, uint32_t access,
				       uint64_t *address)
{
	*address = 0;
	if (!(gate->access & access))
		return SYNDROME_NAK_INVALID_REQUEST;
	/* An empty transfer names no memory, so its key is not looked at. */
	if (!range.length)
		return SYNDROME_ACK;
	*address = key_translate(tables, range, gate->pd, gate->qpn, access);
	return *address ? SYNDROME_ACK : SYNDROME_NAK_ACCESS;
}
