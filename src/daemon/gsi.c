#include "daemon/gsi.h"

#include "daemon/subnet_service.h"

enum { CM_CLASS_VERSION = 2 };

static uint8_t route_from(const struct gsi *gsi, uint16_t lid)
{
	return subnet_route(fabric_tables(), subnet_port_number(gsi->cm.port), lid);
}

struct node *gsi_peer(const struct gsi *gsi, uint16_t lid)
{
	uint8_t number = route_from(gsi, lid);

	return number == SUBNET_NO_PORT ? NULL : node_at_port(number);
}

/* The core knows its peers by GID, which a packet without a GRH does not bring. */
static struct gid gid_of_sender(const struct gsi *gsi, const struct mad_address *sender)
{
	uint8_t number = route_from(gsi, sender->lid);

	if (sender->has_grh || number == SUBNET_NO_PORT)
		return sender->gid;
	return port_gid(&fabric_tables()->ports[number]);
}

static void receive_cm(struct mad_agent *agent, const struct mad_message *message)
{
	struct gsi *gsi = container_of(agent, struct gsi, cm);
	const struct mad_address *sender = &message->address;
	struct cm_packet packet = {
		.source = gid_of_sender(gsi, sender),
		.destination = port_gid(gsi->port),
		.peer = { sender->lid, gsi->port->pkeys[sender->pkey_index], sender->sl },
	};

	memcpy(packet.mad, message->bytes, MAD_SIZE);
	cm_adapter_receive(gsi->adapter, &packet, MAD_SIZE);
}

static void receive_sa(struct mad_agent *agent, const struct mad_message *message)
{
	cm_adapter_receive_from_sa(container_of(agent, struct gsi, sa)->adapter, message->bytes);
}

/* What cannot be sent is lost, and the core's retries see to that. */
static void send_or_lose(struct mad_agent *agent, struct mad_message message, uint16_t pkey)
{
	int index = port_pkey_index(subnet_port_table(agent->port), pkey);

	if (index < 0)
		return;
	message.size = MAD_SIZE;
	message.address.qpn = MAD_QPN;
	message.address.qkey = MAD_QKEY;
	message.address.pkey_index = (uint16_t)index;

	int error = mad_agent_send(agent, &message);

	(void)error;
}

void gsi_send_cm(struct gsi *gsi, const struct cm_packet *packet, uint64_t owner)
{
	send_or_lose(&gsi->cm,
		     (struct mad_message){
			     .address = { .lid = packet->peer.lid, .sl = (uint8_t)packet->peer.sl },
			     .bytes = packet->mad,
			     .owner = owner },
		     packet->peer.pkey);
	subnet_deliver_waiting(fabric_subnet());
}

struct gsi *gsi_of(const struct cm_adapter *adapter)
{
	return container_of(cm_adapter_info(adapter), struct gsi, info);
}

void gsi_send_to_sa(void *context, struct cm_adapter *adapter, const uint8_t mad[MAD_SIZE],
		    uint64_t owner, uint64_t wait_ns)
{
	struct gsi *gsi = gsi_of(adapter);

	(void)context;
	mad_agent_cancel(&gsi->sa, mad_header_decode(mad).tid);
	if (gsi->port->state != PORT_ACTIVE || !gsi->port->sm_lid)
		return;
	send_or_lose(&gsi->sa,
		     (struct mad_message){
			     .address = { .lid = gsi->port->sm_lid, .sl = gsi->port->sm_sl },
			     .bytes = mad,
			     .owner = owner,
			     .timeout_ns = wait_ns },
		     DEVICE_PKEY);
}

int gsi_open(struct gsi *gsi, const struct node *node, struct cm_node *core)
{
	struct subnet_port *port = node_port(node);
	int error;

	*gsi = (struct gsi){
		.port = subnet_port_table(port),
		.info = node->id.device,
		.cm = { .qpn = MAD_QPN,
			.mgmt_class = MAD_CLASS_CM,
			.class_version = CM_CLASS_VERSION,
			.methods = { MAD_METHOD_BIT(MAD_METHOD_SEND) },
			.receive = receive_cm },
		.sa = { .qpn = MAD_QPN, .takes_strays = true, .receive = receive_sa }
	};
	device_take_port_gid(&gsi->info, port_gid(gsi->port));
	error = mad_agent_register(&gsi->cm, port);
	if (error)
		return error;
	error = mad_agent_register(&gsi->sa, port);
	if (!error && (error = cm_adapter_create(core, &gsi->info, &gsi->adapter)))
		mad_agent_unregister(&gsi->sa);
	if (error)
		mad_agent_unregister(&gsi->cm);
	else
		cm_adapter_set_port(gsi->adapter, gsi->port, gsi->sa.id);
	return error;
}

void gsi_close(struct gsi *gsi)
{
	if (!gsi->adapter)
		return;
	mad_agent_unregister(&gsi->cm);
	mad_agent_unregister(&gsi->sa);
}

void gsi_port_changed(struct gsi *gsi, unsigned events)
{
	device_take_port_gid(&gsi->info, port_gid(gsi->port));
	cm_adapter_port_changed(gsi->adapter, events);
}
