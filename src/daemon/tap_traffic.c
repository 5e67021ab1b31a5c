/* What adapters ask the tap: about their packets, their verbs and their work requests. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/adapter_service.h"
#include "daemon/cable.h"
#include "daemon/cm_host.h"
#include "daemon/fabric.h"
#include "daemon/tap.h"
#include "link/roce_train.h"

enum { FIRST_SOURCE_PORT = 0xc000, SOURCE_PORTS = 0x4000, DEFAULT_HOP_LIMIT = 64 };

/* Who sends a train to whom. */
struct journey {
	const struct tap_passage *passage;
	struct tap_parties parties;
	struct packet_facts facts;
	char address[ADDRESS_TEXT_SIZE];
};

/* The node at the far end of a train that no link takes, or NULL. */
static const struct node *node_addressed(struct node *from, const struct tap_passage *passage,
					 const struct gid *far)
{
	const struct gsi *gsi = cm_gsi_of(from);

	return gsi ? gsi_peer(gsi, passage->to.dlid) : node_owning(from, far);
}

static void trace_journey(struct journey *journey, const struct client *client)
{
	const struct tap_passage *passage = journey->passage;
	const struct gid *far = passage->is_received ? &passage->source : &passage->to.dgid;
	const struct client *peer = adapter_across_link(client, passage->link_id);
	const struct node *node = peer ? peer->node : node_addressed(client->node, passage, far);
	const char *own = client->node->id.name;
	const char *other = node ? node->id.name : address_text(far, journey->address);
	uint8_t op = passage->train.op;

	journey->parties =
		(struct tap_parties){ .one = client->run->id, .other = peer ? peer->run->id : 0 };
	journey->facts = (struct packet_facts){
		.kind = op == TRAIN_ACK || op == TRAIN_ATOMIC_RESPONSE ? PACKET_ACK : PACKET_DATA,
		.from = passage->is_received ? other : own,
		.to = passage->is_received ? own : other,
		.sender_adapter = passage->is_received ? 0 : client->node->id.device.index,
	};
}

static const char *name_of(const struct train *packet)
{
	static const char *const names[TRAIN_OP_COUNT] = {
		[TRAIN_SEND] = "send",
		[TRAIN_WRITE] = "write",
		[TRAIN_READ] = "read request",
		[TRAIN_COMPARE_SWAP] = "compare and swap",
		[TRAIN_FETCH_ADD] = "fetch and add",
		[TRAIN_READ_RESPONSE] = "read response",
		[TRAIN_ATOMIC_RESPONSE] = "atomic response",
	};

	if (packet->op != TRAIN_ACK)
		return names[packet->op];
	if ((packet->syndrome & SYNDROME_KIND) == SYNDROME_ACK)
		return "ACK";
	return (packet->syndrome & SYNDROME_KIND) == SYNDROME_RNR ? "RNR NAK" : "NAK";
}

static struct fault_verdict judge(const struct journey *journey, const struct train *packet)
{
	const struct fault_verdict verdict = tap_decide(journey->parties, &journey->facts);
	char description[LADDER_LINE_SIZE];

	if (!fault_verdict_strikes(&verdict))
		return verdict;
	snprintf(description, sizeof description, "%s to qpn 0x%06" PRIx32 " psn 0x%06" PRIx32,
		 name_of(packet), packet->dest_qpn, packet->psn);
	tap_draw_traffic(journey->parties, &journey->facts, packet->dest_qpn, description,
			 &verdict);
	return verdict;
}

static struct ib_route native_route(const struct tap_passage *passage)
{
	const struct address *to = &passage->to;

	return (struct ib_route){ .slid = passage->slid,
				  .dlid = to->dlid,
				  .sl = to->sl,
				  .has_grh = to->has_grh,
				  .traffic_class = to->traffic_class,
				  .hop_limit = to->hop_limit,
				  .flow_label = to->flow_label,
				  .source = passage->source,
				  .destination = to->dgid };
}

static void capture(const struct journey *journey, const struct train *train,
		    const uint8_t *payload, bool is_corrupt)
{
	const struct tap_passage *passage = journey->passage;
	const struct roce_route route = {
		.source = passage->source,
		.destination = passage->to.dgid,
		.flow_label = passage->to.flow_label,
		.source_port = FIRST_SOURCE_PORT + passage->source_qpn % SOURCE_PORTS,
		.traffic_class = passage->to.traffic_class,
		.hop_limit = passage->to.hop_limit ? passage->to.hop_limit : DEFAULT_HOP_LIMIT,
	};
	struct roce_packet packet = packet_of_train(train, 0, 1);
	struct tap_parties parties = journey->parties;
	uint32_t header = train->service == IBV_QPT_UD ? GRH_SIZE : 0;

	packet.payload = payload + header;
	packet.payload_size = train->length - header;
	parties.one_has_seen = passage->is_copy;
	if (fabric.kind == DEVICE_IB) {
		const struct ib_route native = native_route(passage);

		packet.pkey = passage->pkey;
		tap_capture_native(parties, &native, &packet, is_corrupt);
	} else {
		tap_capture_packet(parties, &route, &packet, is_corrupt);
	}
}

static bool is_well_formed(const struct tap_passage *passage, size_t payload_size)
{
	const struct train *train = &passage->train;

	return train->op < TRAIN_OP_COUNT && train->op != TRAIN_PLACED &&
	       mtu_code_is_valid(train->mtu) &&
	       (train->service != IBV_QPT_UD || train->length >= GRH_SIZE) &&
	       train_packet_count(train) <= TAP_MAX_PACKETS &&
	       (!payload_size || payload_size == train->length);
}

void tap_traffic_on_train(struct client *client, struct control_message *message)
{
	const struct tap_train *shown = message->body;
	const struct train *train = &shown->passage.train;
	size_t payload_size = message->size - offsetof(struct tap_train, payload);
	struct journey journey = { .passage = &shown->passage };
	struct tap_ruling ruling = { 0 };

	if (!is_well_formed(&shown->passage, payload_size)) {
		client_drop(client);
		return;
	}
	trace_journey(&journey, client);
	/* The adapter hears of a pulled cable a moment later. */
	ruling.verdict.drop = cable_is_pulled(client->node);
	for (; !ruling.verdict.drop && ruling.passed < train_packet_count(train); ruling.passed++) {
		const struct train packet = train_part(train, ruling.passed, 1);

		if (!shown->passage.is_judged)
			ruling.verdict = judge(&journey, &packet);
		if (payload_size == train->length && !tap_captures_on_arrival(&ruling.verdict))
			capture(&journey, &packet,
				shown->payload + (size_t)ruling.passed * mtu_bytes(train->mtu),
				ruling.verdict.corrupt);
		if (fault_verdict_strikes(&ruling.verdict))
			break;
	}
	client_reply(client, &CONTROL_MESSAGE(message->type, &ruling, ));
}

void tap_traffic_on_strike(struct client *client, struct control_message *message)
{
	const struct tap_strike *strike = message->body;

	tap_strike_sender(client->node, strike->kills ? client->pid : 0);
	client_reply_status(client, message->type, 0);
}

void tap_traffic_on_call(struct client *client, struct control_message *message)
{
	const struct tap_call *call = message->body;
	const char *node = client->node->id.name;
	char text[LADDER_LINE_SIZE];

	if (call->point < TAP_AT_COMPLETION || call->point >= TAP_POINTS) {
		client_drop(client);
		return;
	}

	const struct packet_facts facts = {
		.kind = call->point < TAP_FIRST_VERB ? PACKET_COMPLETION : PACKET_VERB,
		.from = node,
		.to = node,
		.verb = call->point,
	};
	int failure = tap_decide((struct tap_parties){ .one = client->run->id }, &facts).failure;

	if (failure) {
		snprintf(text, sizeof text, "pid %d: %s  [fails with %s]", client->pid,
			 fault_verb_name(call->point), fault_failure_name(call->point, failure));
		tap_note(client->run->id, node, true, text);
	}
	client_reply_status(client, message->type, failure);
}
