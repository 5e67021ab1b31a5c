/* The way from one port to another, seen from the first: a path record in host order. */
#pragma once

#include "wire/sa.h"

struct cm_path {
	struct gid sgid, dgid;
	uint32_t flow_label;
	uint16_t slid, dlid; /* 0 on RoCE */
	uint16_t pkey;
	uint8_t sgid_index;
	uint8_t sl, traffic_class, hop_limit;
	uint8_t mtu_code, rate;
	uint8_t packet_life_time; /* a timeout code */
};

struct cm_path cm_path_of_record(const struct path_record *record);
struct cm_path cm_path_of_group(const struct member_record *group);
struct path_record cm_path_to_record(const struct cm_path *path);

/* Whether a QP could take its MTU and its packet lifetime. */
bool cm_path_is_usable(const struct cm_path *path);
