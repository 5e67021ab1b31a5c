#include "cm/path.h"

#include "wire/cm_mad.h"

struct cm_path cm_path_of_record(const struct path_record *record)
{
	return (struct cm_path){ .sgid = record->sgid,
				 .dgid = record->dgid,
				 .flow_label = record->flow_label,
				 .slid = record->slid,
				 .dlid = record->dlid,
				 .pkey = record->pkey,
				 .sl = record->sl,
				 .traffic_class = record->traffic_class,
				 .hop_limit = record->hop_limit,
				 .mtu_code = record->mtu.value,
				 .rate = record->rate.value,
				 .packet_life_time = record->lifetime.value };
}

struct cm_path cm_path_of_group(const struct member_record *group)
{
	return (struct cm_path){ .sgid = group->port_gid,
				 .dgid = group->mgid,
				 .flow_label = group->flow_label,
				 .dlid = group->mlid,
				 .pkey = group->pkey,
				 .sl = group->sl,
				 .traffic_class = group->traffic_class,
				 .hop_limit = group->hop_limit,
				 .mtu_code = group->mtu.value,
				 .rate = group->rate.value,
				 .packet_life_time = group->lifetime.value };
}

struct path_record cm_path_to_record(const struct cm_path *path)
{
	return (struct path_record){ .sgid = path->sgid,
				     .dgid = path->dgid,
				     .flow_label = path->flow_label,
				     .slid = path->slid,
				     .dlid = path->dlid,
				     .reversible = true,
				     .pkey = path->pkey,
				     .sl = path->sl,
				     .traffic_class = path->traffic_class,
				     .hop_limit = path->hop_limit,
				     .mtu = { SA_EXACTLY, path->mtu_code },
				     .rate = { SA_EXACTLY, path->rate },
				     .lifetime = { SA_EXACTLY, path->packet_life_time } };
}

bool cm_path_is_usable(const struct cm_path *path)
{
	return mtu_code_is_valid(path->mtu_code) && path->packet_life_time <= CM_TIMEOUT_CODE_MAX;
}
