/*
 * What an adapter is and what it can do, as plain data. The daemon decides it for each node and
 * hands it to programs, where the verbs both report and enforce it.
 */
#pragma once

#include "base/gid.h"
#include "base/mtu.h"
#include "base/util.h"

enum device_kind { DEVICE_ROCE, DEVICE_IWARP, DEVICE_IB };

enum {
	DEVICE_NAME_SIZE = 64,
	DEVICE_MAX_GIDS = 32,
	/* Used by no real card, and neither 0 nor 0xffffff, which programs take for rxe. */
	DEVICE_VENDOR_ID = 0x02ca00,
	DEVICE_PART_ID = 0xca01,
	DEVICE_PORT = 1,
	DEVICE_ACK_DELAY = 15,
	DEVICE_PKEY = 0xffff,
};

/*
 * A QP number is the slot of its process on the adapter, then an index that the process picks.
 * Slot 0 is the daemon's (QP1), and the last one holds the multicast QP number.
 */
enum {
	QPN_INDEX_BITS = 15,
	QPN_INDEXES = 1 << QPN_INDEX_BITS,
	QPN_SLOTS = 1 << (24 - QPN_INDEX_BITS),
	QPN_MASK = 0xffffff,
	QPN_MULTICAST = QPN_MASK,
};

static inline uint32_t qpn_slot(uint32_t qpn)
{
	return (qpn >> QPN_INDEX_BITS) % QPN_SLOTS;
}

static inline uint32_t qpn_index(uint32_t qpn)
{
	return qpn % QPN_INDEXES;
}

/* What a card may lack. A feature that is off is not reported, and its verbs are refused. */
enum device_feature {
	FEATURE_ATOMICS = 1 << 0,
	FEATURE_WINDOWS = 1 << 1,
	FEATURE_SRQ_RESIZE = 1 << 2,
	FEATURE_XRC = 1 << 3,
	FEATURE_ON_DEMAND_PAGING = 1 << 4,
	FEATURE_IMPLICIT_PAGING = 1 << 5, /* counts only with the one before */
	FEATURE_DEVICE_MEMORY = 1 << 6,
	FEATURE_TIMESTAMPS = 1 << 7,
	FEATURE_PARENT_DOMAINS = 1 << 8, /* and thread domains */
	FEATURES_ALL = (1 << 9) - 1,
	FEATURES_NOT_ON_IWARP =
		FEATURE_ATOMICS | FEATURE_XRC | FEATURE_ON_DEMAND_PAGING | FEATURE_IMPLICIT_PAGING,
};

/* Counts are for each process. The names are ibv_devinfo's. */
struct device_limits {
	uint64_t max_mr_size;
	uint64_t memlock; /* the most bytes that a process may register, as `ulimit -l` has it */
	uint32_t max_msg_sz;
	uint32_t max_qp, max_qp_wr, max_sge, max_sge_rd, max_inline_data;
	uint32_t max_qp_rd_atom, max_qp_init_rd_atom;
	uint32_t max_cq, max_cqe, num_comp_vectors;
	uint32_t max_mtu, active_mtu; /* in bytes; the link may allow less */
	uint32_t max_pd, max_mr, max_mw, max_ah;
	uint32_t max_srq, max_srq_wr, max_srq_sge;
	uint32_t max_mcast_grp, max_mcast_qp_attach;
	uint32_t max_dm_size;
	uint32_t features; /* enum device_feature */
};

/* The most that the implementation can offer, and the default. */
extern const struct device_limits device_limits_max;

struct device_gid {
	struct gid gid;
	uint32_t ifindex; /* of the interface that has the address, or 0 */
};

struct device_info {
	char name[DEVICE_NAME_SIZE];
	enum device_kind kind;
	uint32_t index;	   /* among the node's adapters */
	uint64_t guid;	   /* in host order, never 0 */
	uint8_t mtu_code;  /* 1 is 256 bytes, 5 is 4096 */
	uint8_t gid_count; /* the entries after these are empty, and so is one whose GID is zero */
	bool port_down;
	bool unplugged;	 /* by `nohca link`: nothing passes, not even within the node */
	uint32_t netdev; /* the index of the interface that leads to other hosts, or 0 */
	struct device_gid gids[DEVICE_MAX_GIDS];
	struct device_limits limits;
};

/* `code`, or less if the limits say so. */
static inline uint8_t mtu_code_limited(const struct device_limits *limits, uint8_t code)
{
	return MIN_OF(code, mtu_code_of(MIN_OF(limits->max_mtu, limits->active_mtu)));
}

/* Whether it has all of `features`. */
static inline bool device_has(const struct device_info *info, uint32_t features)
{
	uint32_t impossible = info->kind == DEVICE_IWARP ? FEATURES_NOT_ON_IWARP : 0;

	return (info->limits.features & ~impossible & features) == features;
}

static inline uint32_t device_gid_table_length(const struct device_info *info)
{
	return info->kind == DEVICE_ROCE ? DEVICE_MAX_GIDS : 1;
}

/* Where `gid` is in the table, or -ENOENT. An empty entry matches nothing. */
int device_gid_index(const struct device_info *info, const struct gid *gid);

/* On InfiniBand the daemon's table has the node's IP addresses, and the port's only this. */
void device_take_port_gid(struct device_info *info, struct gid gid);

/* The table that programs see. On iWARP that is one entry: a MAC address, and then zeroes. */
void device_shown_gids(const struct device_info *info, struct device_gid gids[DEVICE_MAX_GIDS]);
