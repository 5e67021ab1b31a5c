#include "daemon/subnet_umad.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "control/umad_messages.h"
#include "daemon/client.h"
#include "daemon/run.h"
#include "daemon/subnet_service.h"
#include "wire/rmpp.h"

/* Linux's limits. */
enum { MAX_AGENTS = 32, MAX_CLASS_VERSION = 0x82, MAX_OUI = 0xffffff };

struct user_agent {
	struct mad_agent agent;
	struct client *client; /* NULL while the number is free */
	uint32_t number;
};

struct umad_file {
	struct client *client;
	struct subnet_port *port;
	struct list in_line; /* of an issm file */
	struct user_agent agents[MAX_AGENTS];
};

/* The issm files, oldest first. The first one of each port is open, and the others wait. */
static struct list line = { &line, &line };

static struct umad_file *file_of(const struct client *client)
{
	return client->state[SERVICE_SUBNET];
}

static struct umad_file *first_in_line(const struct subnet_port *port)
{
	list_for_each(file, &line, struct umad_file, in_line)
		if (file->port == port)
			return file;
	return NULL;
}

static void serve_line(struct subnet_port *port)
{
	struct umad_file *first = first_in_line(port);

	subnet_port_set_manager(port, first != NULL);
	if (first)
		client_reply_status(first->client, UMAD_OPEN, 0);
}

static void on_open(struct client *client, struct control_message *message)
{
	const struct umad_open *request = message->body;
	const struct node *adapter = node_adapter(client->node, request->adapter_index);
	struct subnet_port *port = adapter ? node_port(adapter) : NULL;
	int error = !port || file_of(client) ? -ENXIO : 0;
	struct umad_file *file;

	if (!error && request->is_issm && !request->waits && first_in_line(port))
		error = -EAGAIN;
	file = error ? NULL : calloc(1, sizeof *file);
	if (!file) {
		client_reply_status(client, UMAD_OPEN, error ? error : -ENOMEM);
		return;
	}
	file->client = client;
	file->port = port;
	list_init(&file->in_line);
	client->state[SERVICE_SUBNET] = file;
	if (!request->is_issm) {
		client_reply_status(client, UMAD_OPEN, 0);
		return;
	}
	list_append(&line, &file->in_line);
	if (first_in_line(port) == file)
		serve_line(port);
}

void umad_client_gone(struct client *client)
{
	struct umad_file *file = file_of(client);
	bool was_manager;

	if (!file)
		return;
	for (int i = 0; i < MAX_AGENTS; i++)
		if (file->agents[i].client)
			mad_agent_unregister(&file->agents[i].agent);
	was_manager = first_in_line(file->port) == file;
	list_remove(&file->in_line);
	if (was_manager)
		serve_line(file->port);
	client->state[SERVICE_SUBNET] = NULL;
	free(file);
}

static struct ib_user_mad_hdr header_of(const struct mad_message *message)
{
	const struct mad_address *address = &message->address;
	struct ib_user_mad_hdr header = { .timeout_ms = (uint32_t)(message->timeout_ns / NS_PER_MS),
					  .retries = message->retries,
					  .qpn = htobe32(address->qpn),
					  .lid = htobe16(address->lid),
					  .sl = address->sl,
					  .path_bits = address->path_bits,
					  .grh_present = address->has_grh,
					  .hop_limit = address->hop_limit,
					  .traffic_class = address->traffic_class,
					  .flow_label = htobe32(address->flow_label),
					  .pkey_index = address->pkey_index };

	memcpy(header.gid, &address->gid, sizeof header.gid);
	return header;
}

static struct mad_address address_of(const struct ib_user_mad_hdr *header)
{
	enum { SL_BITS = 0xf, FLOW_LABEL_BITS = 0xfffff };
	struct mad_address address = { .lid = be16toh(header->lid),
				       .qpn = be32toh(header->qpn) & QPN_MASK,
				       .qkey = be32toh(header->qkey),
				       .sl = header->sl & SL_BITS,
				       .path_bits = header->path_bits,
				       .pkey_index = header->pkey_index,
				       .has_grh = header->grh_present,
				       .hop_limit = header->hop_limit,
				       .traffic_class = header->traffic_class,
				       .flow_label =
					       be32toh(header->flow_label) & FLOW_LABEL_BITS };

	memcpy(&address.gid, header->gid, sizeof address.gid);
	return address;
}

/* A message that there is no memory for comes as its header alone, with that status. */
static void pass_on(struct mad_agent *agent, const struct mad_message *message, uint32_t status)
{
	struct user_agent *user = container_of(agent, struct user_agent, agent);
	struct umad_packet packet = { .header = header_of(message) };
	struct control_message notice;

	if (umad_pack(&notice, UMAD_RECEIVED, &packet, message->bytes,
		      status ? MAD_HEADER_SIZE : message->size)) {
		memcpy(packet.mad, message->bytes, MAD_HEADER_SIZE);
		packet.size = MAD_HEADER_SIZE;
		status = ENOMEM;
	}
	packet.header.id = user->number;
	packet.header.status = status;
	client_notify(user->client, &notice);
	control_close_fds(&notice);
}

static void receive(struct mad_agent *agent, const struct mad_message *message)
{
	pass_on(agent, message, 0);
}

static void expired(struct mad_agent *agent, const struct mad_message *message)
{
	pass_on(agent, message, ETIMEDOUT);
}

static int register_agent(struct umad_file *file, const struct ib_user_mad_reg_req2 *request)
{
	bool runs_own_rmpp = request->flags & IB_USER_MAD_USER_RMPP;
	uint32_t number = 0;
	int error;

	if (request->qpn > MAD_QPN || request->oui > MAX_OUI ||
	    request->rmpp_version > RMPP_VERSION ||
	    (request->mgmt_class && request->mgmt_class_version > MAX_CLASS_VERSION) ||
	    (runs_own_rmpp && !request->mgmt_class))
		return -EINVAL;
	while (file->agents[number].client)
		if (++number == MAX_AGENTS)
			return -ENOMEM;

	struct user_agent *user = &file->agents[number];

	user->agent =
		(struct mad_agent){ .qpn = (uint8_t)request->qpn,
				    .mgmt_class = request->mgmt_class,
				    .class_version = request->mgmt_class_version,
				    .oui = request->oui,
				    .methods = { request->method_mask[0], request->method_mask[1] },
				    .uses_rmpp = request->rmpp_version && !runs_own_rmpp,
				    .owner = file->client->run->id,
				    .takes_segments = runs_own_rmpp,
				    .receive = receive,
				    .expired = expired };
	error = mad_agent_register(&user->agent, file->port);
	if (error)
		return error;
	user->client = file->client;
	user->number = number;
	return (int)number;
}

static void on_register(struct client *client, struct control_message *message)
{
	client_reply_status(client, message->type,
			    file_of(client) ? register_agent(file_of(client), message->body)
					    : -EBADF);
}

static struct user_agent *agent_numbered(const struct client *client, uint32_t number)
{
	struct umad_file *file = file_of(client);

	return file && number < MAX_AGENTS && file->agents[number].client ? &file->agents[number]
									  : NULL;
}

static void on_unregister(struct client *client, struct control_message *message)
{
	struct user_agent *user = agent_numbered(client, *(const uint32_t *)message->body);

	if (user) {
		mad_agent_unregister(&user->agent);
		user->client = NULL;
	}
	client_reply_status(client, message->type, user ? 0 : -EINVAL);
}

/* From a copy, which the program cannot change, and in which a request gets the agent's number. */
static int send_for(struct user_agent *user, const struct umad_packet *packet, const uint8_t *bytes)
{
	uint8_t *copy;
	int error;

	if (packet->size < RMPP_HEADER_END ||
	    (packet->header.grh_present && packet->header.gid_index))
		return -EINVAL;
	copy = malloc(packet->size);
	if (!copy)
		return -ENOMEM;
	memcpy(copy, bytes, packet->size);

	struct mad_header header = mad_header_decode(copy);

	if (!mad_is_response(&header)) {
		header.tid = mad_agent_tid(&user->agent, (uint32_t)header.tid);
		mad_header_encode(&header, copy);
	}
	error = mad_agent_send(
		&user->agent,
		&(struct mad_message){ .address = address_of(&packet->header),
				       .bytes = copy,
				       .size = packet->size,
				       .owner = user->client->run->id,
				       .timeout_ns = packet->header.timeout_ms * NS_PER_MS,
				       .retries = packet->header.retries });
	free(copy);
	return error;
}

static void on_send(struct client *client, struct control_message *message)
{
	const struct umad_packet *packet = message->body;
	struct user_agent *user = agent_numbered(client, packet->header.id);
	const uint8_t *bytes = umad_map(message);

	client_reply_status(client, message->type,
			    !user    ? -EINVAL
			    : !bytes ? -ENOMEM
				     : send_for(user, packet, bytes));
	umad_unmap(message, bytes);
}

const struct handler umad_handlers[] = {
	{ UMAD_OPEN, on_open, sizeof(struct umad_open), 0 },
	{ UMAD_REGISTER, on_register, sizeof(struct ib_user_mad_reg_req2), 0 },
	{ UMAD_UNREGISTER, on_unregister, sizeof(uint32_t), 0 },
	{ UMAD_SEND, on_send, sizeof(struct umad_packet), 0 },
};
