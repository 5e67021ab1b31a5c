/* What is iWARP's own: the verbs that it lacks, its QP states, and faults that end a connection. */
#include "end.h"

enum { KEY_TAG = 0xff };

static void device(void)
{
	struct end *end = new_end(IBV_QPT_RC);
	struct ibv_qp_init_attr datagram = qp_recipe(end, IBV_QPT_UD);
	struct ibv_qp_init_attr unreliable = qp_recipe(end, IBV_QPT_UC);
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	const struct ibv_device_attr *limits = &subject.limits;
	struct ibv_gid_entry entry;
	__be16 pkey;

	say("node_type", "%d", subject.context->device->node_type);
	say("lacks", "atomics %d, handles %d, groups %d, pkeys %d", limits->atomic_cap,
	    limits->max_ah, limits->max_mcast_grp, limits->max_pkeys);
	say("read_sges", "%d", limits->max_sge_rd);
	say("port", "state %d, link layer %d, gids %d, pkeys %d, flags %d", subject.port.state,
	    subject.port.link_layer, subject.port.gid_tbl_len, subject.port.pkey_tbl_len,
	    subject.port.flags);
	NEED(!ibv_query_gid_ex(subject.context, PORT, 0, &entry, 0));
	say("gid", "type %u, ends in %llu", entry.gid_type, entry.gid.global.interface_id);
	say_error("gid_past_table", ibv_query_gid_ex(subject.context, PORT, 1, &entry, 0));
	say("pkey", "%d", ibv_query_pkey(subject.context, PORT, 0, &pkey));
	say_made("ud_qp", ibv_create_qp(end->pd, &datagram));
	say_made("uc_qp", ibv_create_qp(end->pd, &unreliable));
	say_made("ah", ibv_create_ah(end->pd, &(struct ibv_ah_attr){ .port_num = PORT }));
	say_error("attach", ibv_attach_mcast(end->qp, &group, 0));
	say_error("detach", ibv_detach_mcast(end->qp, &group, 0));
}

static void idle(void)
{
	struct end *end = new_end(IBV_QPT_RC);

	say_error("receive", post_receive(end, MESSAGE_SIZE));
	say_error("init", modify(end, IBV_QPS_INIT, 0));
	say_error("rtr", modify(end, IBV_QPS_RTR, 0));
	say_error("rts", modify(end, IBV_QPS_RTS, 0));
	say_error("close", modify(end, IBV_QPS_SQD, 0));
	say_statuses("after_close", end, 0);
	say_error("error", modify(end, IBV_QPS_ERR, 0));
	say_statuses("after_error", end, 1);
	prepare(end = new_end(IBV_QPT_RC), IBV_WR_SEND);
	say_error("send", post(end));
}

static struct end *new_request(enum ibv_wr_opcode opcode)
{
	struct end *end = new_pair(IBV_QPT_RC);

	NEED(!post_receive(end->peer, MESSAGE_SIZE));
	prepare(end, opcode);
	return end;
}

static void say_done(const char *label, struct end *end)
{
	NEED(!post(end));
	say_completion(label, end);
	if (end->wr.opcode == IBV_WR_SEND)
		say_completion(text("%s_received", label), end->peer);
}

static void work(void)
{
	static const struct {
		const char *name;
		enum ibv_wr_opcode opcode;
		bool exists;
	} operations[] = {
		{ "send", IBV_WR_SEND, true },
		{ "write", IBV_WR_RDMA_WRITE, true },
		{ "read", IBV_WR_RDMA_READ, true },
		{ "send_imm", IBV_WR_SEND_WITH_IMM, false },
		{ "write_imm", IBV_WR_RDMA_WRITE_WITH_IMM, false },
		{ "swap", IBV_WR_ATOMIC_CMP_AND_SWP, false },
		{ "add", IBV_WR_ATOMIC_FETCH_AND_ADD, false },
	};
	struct end *end;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		end = new_request(operations[i].opcode);
		if (operations[i].exists)
			say_done(operations[i].name, end);
		else
			say_error(operations[i].name, post(end));
	}
	end = new_request(IBV_WR_SEND);
	end->wr.num_sge = 0;
	say_done("empty_send", end);
	end = new_request(IBV_WR_RDMA_READ);
	NEED(end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE));
	prepare(end, IBV_WR_RDMA_READ);
	say_done("read_into_local_memory", end);
}

/* Once both have heard of the end: what completed on each side, and the peer's receive. */
static void say_ending(const char *label, struct end *end)
{
	await_disconnection(end);
	await_disconnection(end->peer);
	say_statuses(label, end, 0);
	say_statuses(text("%s_peer", label), end->peer, 0);
	say_events(text("%s_events", label));
}

static void say_fault(const char *label, struct end *end)
{
	NEED(!post(end));
	say_ending(label, end);
}

static void fault(void)
{
	struct end *end = new_pair(IBV_QPT_RC);

	prepare(end, IBV_WR_SEND);
	say_fault("no_receive", end);
	end = new_request(IBV_WR_SEND);
	end->sge.length++;
	say_fault("too_long", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->wr.wr.rdma.rkey ^= KEY_TAG;
	say_fault("write_key", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->wr.wr.rdma.remote_addr += BUFFER_SIZE - 1;
	say_fault("write_bounds", end);
	end = new_request(IBV_WR_RDMA_READ);
	end->wr.wr.rdma.remote_addr += BUFFER_SIZE - 1;
	say_fault("read_bounds", end);
	end = new_request(IBV_WR_RDMA_WRITE);
	end->sge.addr += BUFFER_SIZE - 1;
	say_fault("local_bounds", end);
}

static void closing(void)
{
	struct end *end = new_request(IBV_WR_SEND);

	NEED(!post_receive(end, MESSAGE_SIZE) && !post_receive(end->peer, MESSAGE_SIZE));
	NEED(!post(end));
	await_success(end);
	await_success(end->peer);
	say_error("sqd", modify(end, IBV_QPS_SQD, 0));
	say_ending("by_sqd", end);
	end = new_request(IBV_WR_SEND);
	say_error("error", modify(end, IBV_QPS_ERR, 0));
	say_ending("by_error", end);
}

const struct probe stream_probes[] = {
	{ "rnic", device, IWARP_TRANSPORT },   { "idle", idle, IWARP_TRANSPORT },
	{ "work", work, IWARP_TRANSPORT },     { "fault", fault, IWARP_TRANSPORT },
	{ "close", closing, IWARP_TRANSPORT }, { 0 },
};
