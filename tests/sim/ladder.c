#include "sim/ladder.h"

#include <ctype.h>
#include <stdlib.h>

enum { TEXT_SIZE = 256, LOCAL_ACK_TIMEOUT = 19, CM_TIMEOUT = 20, HOP_LIMIT = 64 };

int ladder_setup(void **state)
{
	*state = sim_create(&(struct sim_config){
		.seed = 1,
		.keep_events = true,
		.log = getenv("LADDER") ? stdout : NULL,
	});
	return 0;
}

static void describe_leftover(const struct sim *s, char text[TEXT_SIZE])
{
	const struct sim_packet *packet = list_first(&s->packets, struct sim_packet, link);
	const struct sim_event *event = list_first(&s->events, struct sim_event, link);

	if (s->violation[0])
		snprintf(text, TEXT_SIZE, "%s", s->violation);
	else if (packet)
		snprintf(text, TEXT_SIZE, "%c's %s is in flight", sim_name(packet->from),
			 cm_mad_name(packet->kind));
	else if (event)
		snprintf(text, TEXT_SIZE, "#%u has an unread %s", event->id->number,
			 cm_event_name(event->event.type));
	else
		text[0] = '\0';
}

void quiet(struct sim *s)
{
	char leftover[TEXT_SIZE];

	describe_leftover(s, leftover);
	assert_string_equal(leftover, "");
}

int ladder_teardown(void **state)
{
	struct sim *s = *state;

	quiet(s);
	sim_wind_down(s);
	quiet(s);
	assert_int_equal(sim_free(s), 0);
	return 0;
}

size_t flush(struct sim *s)
{
	size_t count = 0;

	list_for_each_safe(packet, &s->packets, struct sim_packet, link) {
		sim_drop(s, packet);
		count++;
	}
	list_for_each_safe(event, &s->events, struct sim_event, link) {
		list_remove(&event->link);
		sim_release(s, event);
		count++;
	}
	return count;
}

static bool fits(const struct sim_packet *packet, const char *arrow)
{
	const struct cm_mad mad = sim_decode(packet);
	bool leftward = arrow[2] != '-';
	char left = arrow[0], right = arrow[strlen(arrow) - 1];
	char label[TEXT_SIZE];

	if (mad.kind == CM_MAD_REJ)
		snprintf(label, sizeof label, "-REJ %u-", mad.rej.reason);
	else
		snprintf(label, sizeof label, "-%s-", cm_mad_name(mad.kind));
	return strstr(arrow, label) && sim_name(packet->from) == (leftward ? right : left) &&
	       sim_name(packet->to) == (leftward ? left : right);
}

struct cm_mad wire(struct sim *s, const char *arrow)
{
	char leftover[TEXT_SIZE];

	list_for_each(packet, &s->packets, struct sim_packet, link) {
		if (!fits(packet, arrow))
			continue;

		const struct cm_mad mad = sim_decode(packet);

		if (strchr(arrow, 'x'))
			sim_drop(s, packet);
		else
			sim_deliver(s, packet, strstr(arrow, ">>") || strstr(arrow, "<<"));
		return mad;
	}
	describe_leftover(s, leftover);
	fail_msg("nothing fits \"%s\"; %s", arrow, leftover[0] ? leftover : "all is quiet");
	abort();
}

static enum sim_side other(enum sim_side side)
{
	return side == A ? B : A;
}

void forge_bytes(struct sim *s, enum sim_side to, const uint8_t *bytes, size_t size)
{
	struct cm_packet packet = {
		.source = sim_address(other(to), 0, AF_INET, 0).ip,
		.destination = sim_address(to, 0, AF_INET, 0).ip,
	};

	memcpy(packet.mad, bytes, size);
	cm_adapter_receive(s->nodes[to].adapters[0], &packet, size);
}

void forge(struct sim *s, enum sim_side to, const struct cm_mad *mad)
{
	uint8_t bytes[MAD_SIZE];

	cm_mad_encode(mad, bytes);
	forge_bytes(s, to, bytes, sizeof bytes);
}

struct cm_mad forged_req(enum sim_side to, uint32_t comm_id, uint32_t qpn)
{
	const struct cm_ip_header header = {
		.ip_version = 4,
		.source = sim_address(other(to), 0, AF_INET, 0).ip,
		.destination = sim_address(to, 0, AF_INET, 0).ip,
	};
	struct cm_mad mad = {
		.kind = CM_MAD_REQ,
		.local_id = comm_id,
		.req = {
			.qp = { .ca_guid = sim_device(other(to), 0)->guid, .qpn = qpn },
			.service_id = cm_ip_service_id(CM_SPACE_TCP, SIM_PORT),
			.remote_cm_timeout = CM_TIMEOUT,
			.local_cm_timeout = CM_TIMEOUT,
			.max_cm_retries = TRANSMISSIONS - 1,
			.mtu_code = 1,
			.primary = { .local_gid = header.source, .remote_gid = header.destination,
				     .hop_limit = HOP_LIMIT, .ack_timeout = LOCAL_ACK_TIMEOUT },
		},
	};

	cm_ip_header_encode(&header, mad.private_data);
	return mad;
}

struct cm_event expect(struct sim *s, const struct sim_id *id, enum cm_event_type type, int status)
{
	list_for_each(kept, &s->events, struct sim_event, link) {
		if (kept->id != id)
			continue;

		const struct cm_event event = kept->event;

		list_remove(&kept->link);
		sim_release(s, kept);
		assert_string_equal(cm_event_name(event.type), cm_event_name(type));
		assert_int_equal(event.status, status);
		return event;
	}
	fail_msg("#%u has no %s", id->number, cm_event_name(type));
	abort();
}

struct sim_id *incoming(struct sim *s, struct cm_event *event)
{
	const struct sim_event *oldest = list_first(&s->events, struct sim_event, link);

	if (!oldest) {
		fail_msg("there is no CONNECT_REQUEST");
		abort();
	}

	struct sim_id *id = oldest->id;
	const struct cm_event request = expect(s, id, CM_EVENT_CONNECT_REQUEST, 0);

	if (event)
		*event = request;
	return id;
}

struct sim_id *resolved(struct sim *s, enum sim_side side, enum sim_side to,
			enum cm_port_space space)
{
	struct sim_id *id = sim_id_create(s, side, space);

	ok(sim_resolve(id, to));
	expect(s, id, CM_EVENT_ADDR_RESOLVED, 0);
	expect(s, id, CM_EVENT_ROUTE_RESOLVED, 0);
	return id;
}

struct sim_id *connecting(struct sim *s, enum sim_side side, enum sim_side to)
{
	struct sim_id *id = resolved(s, side, to, CM_SPACE_TCP);

	ok(sim_connect(s, id, NULL));
	return id;
}

struct sim_id *listening(struct sim *s, enum sim_side side)
{
	struct sim_id *id = sim_listen(s, side, CM_SPACE_TCP, 0);

	assert_non_null(id);
	return id;
}

struct pair requested(struct sim *s)
{
	struct pair pair = { .a = connecting(s, A, B) };

	wire(s, "A ---REQ--> B");
	pair.b = incoming(s, NULL);
	return pair;
}

struct pair accepted(struct sim *s)
{
	struct pair pair = requested(s);

	ok(sim_accept(s, pair.b, NULL));
	return pair;
}

struct pair answered(struct sim *s)
{
	struct pair pair = accepted(s);

	wire(s, "A <--REP--- B");
	expect(s, pair.a, CM_EVENT_CONNECT_RESPONSE, 0);
	return pair;
}

struct pair confirmed(struct sim *s)
{
	struct pair pair = answered(s);

	ok(sim_establish(s, pair.a));
	return pair;
}

void finish_handshake(struct sim *s, struct pair pair)
{
	wire(s, "A <--REP--- B");
	expect(s, pair.a, CM_EVENT_CONNECT_RESPONSE, 0);
	ok(sim_establish(s, pair.a));
	wire(s, "A ---RTU--> B");
	expect(s, pair.b, CM_EVENT_ESTABLISHED, 0);
}

struct pair established(struct sim *s)
{
	struct pair pair = accepted(s);

	finish_handshake(s, pair);
	return pair;
}

struct state_query {
	const struct cm_id *id;
	const char *state;
};

static void match_connection(void *argument, const struct cm_connection_status *status)
{
	struct state_query *query = argument;

	if (status->id == query->id)
		query->state = status->state;
}

const char *state_of(const struct sim *s, const struct sim_id *id)
{
	struct state_query query = { id->cm, "IDLE" };

	cm_node_each_connection(s->nodes[id->side].cm, match_connection, &query);
	return query.state;
}

uint64_t counted(const struct sim *s, enum sim_side side, enum cm_counter counter)
{
	return cm_node_counters(s->nodes[side].cm)->of[counter];
}

struct cm_snapshot snapshot_of(const struct sim_id *id)
{
	struct cm_snapshot snapshot;

	cm_id_snapshot(id->cm, &snapshot);
	return snapshot;
}

const char *dying(const struct sim *s)
{
	static char text[TEXT_SIZE];
	size_t used = 0;

	list_for_each(object, &s->registry.dying, struct object, in_registry) {
		char one[TEXT_SIZE];

		object_describe(object, one, sizeof one);
		for (const char *c = one; *c && used < sizeof text - sizeof "; ";) {
			if (*c == ' ' && isdigit((unsigned char)c[1]))
				c += 1 + strspn(c + 1, "0123456789abcdefx");
			else
				text[used++] = *c++;
		}
		used += (size_t)snprintf(text + used, sizeof text - used, "; ");
	}
	text[MIN_OF(used, sizeof text - 1)] = '\0';
	return text;
}
