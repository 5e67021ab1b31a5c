/* Path records. There is one path between two ports, and paths differ only in their MTU. */
#include "base/mtu.h"
#include "subnet/manager/state.h"

enum { RATE_100_GBPS = 16 };

const struct sa_choice best_of[QUANTITIES] = {
	[QUANTITY_MTU] = { SA_EXACTLY, MTU_CODE_4096 },
	[QUANTITY_RATE] = { SA_EXACTLY, RATE_100_GBPS },
	[QUANTITY_LIFETIME] = { SA_EXACTLY, PACKET_LIFETIME },
};

/* Something that grows with the quantity, or -1 if the code means nothing. */
static int measure(enum quantity quantity, uint8_t code)
{
	static const short gbps[] = { -1, -1,  2,   10, 30,  5,	  20,  40, 60, 80,  120, 14,
				      56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800 };

	if (quantity == QUANTITY_RATE)
		return code < ARRAY_SIZE(gbps) ? gbps[code] : -1;
	return quantity == QUANTITY_MTU && !mtu_code_is_valid(code) ? -1 : code;
}

/* A value without its selector asks for nothing, and nor does the reverse. */
bool wish_is_met(enum quantity quantity, struct sa_choice wish, uint64_t components, bool may_lower,
		 struct sa_choice *value)
{
	enum { SELECTOR_AND_VALUE = 3, CODES = 64 };
	int most = measure(quantity, value->value), asked = measure(quantity, wish.value);
	int best = -1;

	if ((components & SELECTOR_AND_VALUE) != SELECTOR_AND_VALUE ||
	    sa_selector_admits(wish.selector, most, asked))
		return true;
	for (int code = 0; code < CODES && may_lower; code++) {
		int have = measure(quantity, (uint8_t)code);

		if (have > best && have < most && sa_selector_admits(wish.selector, have, asked)) {
			best = have;
			value->value = (uint8_t)code;
		}
	}
	return best >= 0;
}

static bool meets_wishes(const struct path_record *wish, uint64_t given, bool may_lower,
			 struct path_record *path)
{
	if (given & PATH_PKEY && (wish->pkey ^ MANAGER_PKEY) & PKEY_PARTITION)
		return false;
	return wish_is_met(QUANTITY_MTU, wish->mtu, given / PATH_MTU_SELECTOR, may_lower,
			   &path->mtu) &&
	       wish_is_met(QUANTITY_RATE, wish->rate, given / PATH_RATE_SELECTOR, may_lower,
			   &path->rate) &&
	       wish_is_met(QUANTITY_LIFETIME, wish->lifetime, given / PATH_LIFETIME_SELECTOR,
			   may_lower, &path->lifetime);
}

/* What the asker may choose freely comes back as it was given. */
static struct path_record path_as_asked(const struct path_record *wish, uint64_t given)
{
	return (struct path_record){
		.service_id_high = given & PATH_SERVICE_ID ? wish->service_id_high : 0,
		.service_id_low = given & PATH_SERVICE_ID ? wish->service_id_low : 0,
		.flow_label = given & PATH_FLOW_LABEL ? wish->flow_label : 0,
		.traffic_class = given & PATH_TRAFFIC_CLASS ? wish->traffic_class : 0,
		.qos_class = given & PATH_QOS_CLASS ? wish->qos_class : 0,
		.sl = given & PATH_SL ? wish->sl : 0,
		.reversible = true,
		.pkey = MANAGER_PKEY,
		.mtu = best_of[QUANTITY_MTU],
		.rate = best_of[QUANTITY_RATE],
		.lifetime = best_of[QUANTITY_LIFETIME],
	};
}

/* The switch's ports, from `first` to before `end`, that one end of a path may be at. */
struct span {
	unsigned first, end;
};

/* Gives false for a GID that no port has. */
static bool find_end(const struct manager *manager, const struct gid *gid, const uint16_t *lid,
		     struct span *span)
{
	*span = (struct span){ 0, SUBNET_PORTS };
	if (gid) {
		for (; span->first < SUBNET_PORTS; span->first++) {
			struct gid own = known_gid(&manager->ports[span->first]);

			if (manager->ports[span->first].ready && gid_equal(&own, gid))
				break;
		}
	} else if (lid) {
		span->first = port_with_lid(manager, *lid);
	}
	if (gid || lid)
		span->end = MIN_OF(span->first + 1, SUBNET_PORTS);
	return !gid || span->first < SUBNET_PORTS;
}

static uint16_t find_group_path(struct query *query, const struct path_record *wish,
				struct path_record path)
{
	const struct group *group = group_find(query->manager, &wish->dgid);

	if (!group)
		return SA_STATUS_INVALID_GID;
	path.sgid = known_gid(&query->manager->ports[query->asker]);
	path.slid = lid_at(query->asker);
	path.dgid = group->record.mgid;
	path.dlid = group->record.mlid;
	path.sl = group->record.sl;
	path.flow_label = group->record.flow_label;
	path.traffic_class = group->record.traffic_class;
	path.hop_limit = group->record.hop_limit;
	path.mtu = group->record.mtu;
	path.rate = group->record.rate;
	if (meets_wishes(wish, query->sa.components, false, &path))
		query_offer(query, &path);
	return 0;
}

uint16_t find_paths(struct query *query)
{
	const struct known_port *ports = query->manager->ports;
	const struct path_record wish = path_record_decode(query->record);
	uint64_t given = query->sa.components;
	struct path_record path = path_as_asked(&wish, given);
	struct span from, to;

	query->compared &= PATH_DLID | PATH_SLID;
	if (given & PATH_DGID && wish.dgid.raw[0] == UINT8_MAX)
		return find_group_path(query, &wish, path);
	if (!find_end(query->manager, given & PATH_SGID ? &wish.sgid : NULL,
		      given & PATH_SLID ? &wish.slid : NULL, &from) ||
	    !find_end(query->manager, given & PATH_DGID ? &wish.dgid : NULL,
		      given & PATH_DLID ? &wish.dlid : NULL, &to))
		return SA_STATUS_INVALID_GID;
	for (unsigned source = from.first; source < from.end; source++) {
		for (unsigned target = to.first; target < to.end; target++) {
			if (!ports[source].ready || !ports[target].ready)
				continue;
			path = path_as_asked(&wish, given);
			path.mtu.value = MIN_OF(ports[source].own.neighbour_mtu,
						ports[target].own.neighbour_mtu);
			if (!meets_wishes(&wish, given, true, &path))
				continue;
			path.sgid = known_gid(&ports[source]);
			path.slid = lid_at(source);
			path.dgid = known_gid(&ports[target]);
			path.dlid = lid_at(target);
			query_offer(query, &path);
		}
	}
	return 0;
}
