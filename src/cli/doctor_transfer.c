/* A small RDMA program. It loads its libraries as it goes, so that nohca itself needs neither. */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <stdlib.h>

#include "cli/doctor.h"

enum { RESOLVE_MS = 10000 };

#define CALL(library, function) ((typeof(function) *)find(library, #function))

static const char message[] = "through the adapter and back";

struct program {
	void *verbs, *cm;
	struct rdma_event_channel *channel;
	char sent[sizeof message], received[sizeof message];
};

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		probe_ends(HEALTH_FAILED, "install rdma-core's libraries again", "%s", dlerror());
	return function;
}

static void expect(bool succeeded, const char *what)
{
	if (!succeeded)
		probe_ends(HEALTH_FAILED,
			   "'nohca run --private --trace' on a program shows how far it gets",
			   "%s failed: %s", what, strerror(errno));
}

static struct rdma_cm_id *await(const struct program *program, enum rdma_cm_event_type wanted)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	expect(!CALL(program->cm, rdma_get_cm_event)(program->channel, &event),
	       "rdma_get_cm_event");
	if (event->event != wanted)
		probe_ends(HEALTH_FAILED,
			   "see that the loopback interface is up: ip link set lo up",
			   "a connection to 127.0.0.1 got %s, status %d",
			   CALL(program->cm, rdma_event_str)(event->event), event->status);
	id = event->id;
	CALL(program->cm, rdma_ack_cm_event)(event);
	return id;
}

static struct ibv_sge prepare(struct program *program, struct rdma_cm_id *id, char *buffer)
{
	struct ibv_qp_init_attr wish = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1
	};
	struct ibv_mr *region;

	expect(!CALL(program->cm, rdma_create_qp)(id, NULL, &wish), "rdma_create_qp");
	region = CALL(program->verbs, ibv_reg_mr)(id->pd, buffer, sizeof message,
						  IBV_ACCESS_LOCAL_WRITE);
	expect(region, "ibv_reg_mr");
	return (struct ibv_sge){ (uintptr_t)buffer, sizeof message, region->lkey };
}

static void complete(struct ibv_cq *cq)
{
	struct ibv_wc completion;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &completion)))
		sched_yield();
	if (count < 0 || completion.status)
		probe_ends(HEALTH_FAILED, NULL, "a send ended with status %d",
			   count < 0 ? count : (int)completion.status);
}

static void connect_and_send(struct program *program)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htobe32(INADDR_LOOPBACK) } };
	struct rdma_conn_param terms = { .retry_count = 7, .rnr_retry_count = 7 };
	struct rdma_cm_id *listener, *client, *server;
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_receive;
	void *cm = program->cm;

	program->channel = CALL(cm, rdma_create_event_channel)();
	expect(program->channel, "rdma_create_event_channel");
	expect(!CALL(cm, rdma_create_id)(program->channel, &listener, NULL, RDMA_PS_TCP),
	       "rdma_create_id");
	expect(!CALL(cm, rdma_create_id)(program->channel, &client, NULL, RDMA_PS_TCP),
	       "rdma_create_id");
	expect(!CALL(cm, rdma_bind_addr)(listener, (struct sockaddr *)&address), "rdma_bind_addr");
	expect(!CALL(cm, rdma_listen)(listener, 1), "rdma_listen");
	address.sin_port = CALL(cm, rdma_get_src_port)(listener);
	expect(!CALL(cm, rdma_resolve_addr)(client, NULL, (struct sockaddr *)&address, RESOLVE_MS),
	       "rdma_resolve_addr");
	await(program, RDMA_CM_EVENT_ADDR_RESOLVED);
	expect(!CALL(cm, rdma_resolve_route)(client, RESOLVE_MS), "rdma_resolve_route");
	await(program, RDMA_CM_EVENT_ROUTE_RESOLVED);

	struct ibv_sge from = prepare(program, client, program->sent);

	expect(!CALL(cm, rdma_connect)(client, &terms), "rdma_connect");
	server = await(program, RDMA_CM_EVENT_CONNECT_REQUEST);

	struct ibv_sge to = prepare(program, server, program->received);
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 };
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND };

	expect(!(errno = ibv_post_recv(server->qp, &receive, &bad_receive)), "ibv_post_recv");
	expect(!CALL(cm, rdma_accept)(server, &terms), "rdma_accept");
	await(program, RDMA_CM_EVENT_ESTABLISHED);
	await(program, RDMA_CM_EVENT_ESTABLISHED);
	expect(!(errno = ibv_post_send(client->qp, &send, &bad_send)), "ibv_post_send");
	complete(client->send_cq);
	complete(server->recv_cq);
}

void doctor_transfer(void)
{
	struct program program = { .verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD) };
	struct ibv_device **devices;

	if (!program.verbs)
		probe_ends(HEALTH_FAILED, "nohca must not be setuid or have capabilities",
			   "LD_PRELOAD had no effect");
	devices = CALL(program.verbs, ibv_get_device_list)(NULL);
	expect(devices && devices[0], "ibv_get_device_list");
	expect(CALL(program.verbs, ibv_open_device)(devices[0]), "ibv_open_device");
	program.cm = dlopen("librdmacm.so.1", RTLD_NOW);
	if (!program.cm)
		probe_ends(HEALTH_LIMITED, "on Debian: apt install librdmacm1",
			   "it opens, but no connection could be tried: %s", dlerror());
	memcpy(program.sent, message, sizeof message);
	connect_and_send(&program);
	if (memcmp(program.received, message, sizeof message) != 0)
		probe_ends(HEALTH_FAILED, NULL, "a message arrived changed");
	probe_ends(HEALTH_OK, NULL, "%s connected to itself and delivered a message",
		   CALL(program.verbs, ibv_get_device_name)(devices[0]));
}
