#include "errands.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/shared_memory.h"
#include "control/ipoib_messages.h"
#include "control/place.h"
#include "control/tap_messages.h"
#include "control/umad_messages.h"
#include "device/cm_client.h"
#include "device/ib_client.h"
#include "preload/kernel/char_device.h"
#include "program.h"
#include "transport/datagram.h"
#include "transport/posting.h"
#include "transport/requester.h"
#include "transport/xrc.h"
#include "unit/daemon/rig.h"
#include "wire/smp.h"

enum { LENGTH = 5000, MOST_EVENTS = 16, MOST_IDS = 16, SERVICE = 0x1234 };

static struct {
	struct cm_channel *channel;
	int channel_fd, clis[2];
	unsigned cli_count;
	uint32_t ids[MOST_IDS];
	unsigned id_count;
	struct ib_client *ib;
	uint64_t ib_keys;
} held;

/* Adapter errands */

static int open_adapter(void)
{
	program_open_adapter();
	return program.qps[QP_B] ? 0 : -EIO;
}

static int join_qps(void)
{
	return program_ready_qp(program.qps[QP_A], program_qpn(QP_B))
		       ?: program_ready_qp(program.qps[QP_B], program_qpn(QP_A));
}

static int send_message(struct qp *from, struct qp *to, const struct send_wqe *like,
			uint32_t length)
{
	struct ibv_sge sge = { 0, LENGTH, program.mr->key };

	return qp_post_recv(to, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 })
		       ?: program_send(from, like, length);
}

static int send_connected(void)
{
	return send_message(program.qps[QP_A], program.qps[QP_B],
			    &(struct send_wqe){ .opcode = IBV_WR_SEND }, LENGTH);
}

static int send_to_group(void)
{
	const struct address group = { .dgid = *ip("ff0e::1"),
				       .has_grh = true,
				       .dlid = program.adapter->hca.subnet ? 0xc000 : 0 };
	const struct send_wqe like = { .opcode = IBV_WR_SEND,
				       .datagram = { group, QPN_MULTICAST, PROGRAM_QKEY } };
	struct qp *qp = program.qps[QP_DATAGRAM];
	int error = !qp ? -EIO : qp_can_send(qp) ? 0 : program_ready_qp(qp, 0);

	return error ?: multicast_attach(qp, &group.dgid) ?: send_message(qp, qp, &like, 8);
}

static int use_xrc(void)
{
	const struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = DEVICE_PORT };
	struct xrc_opening opening = { .listener = &program.listener };
	int file = memfd_create("domain", MFD_CLOEXEC);
	struct xrcd *xrcd;
	struct qp *qp;
	int error = xrcd_open(&program.adapter->hca, file, O_CREAT, &program.listener, &xrcd);

	close(file);
	if (error)
		return error;
	error = xrc_qp_create(xrcd, &opening, &qp);
	if (!error) {
		error = xrc_qp_modify(qp, &attr,
				      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					      IBV_QP_ACCESS_FLAGS);
		xrc_qp_close(qp, &opening);
	}
	assert_int_equal(xrcd_close(xrcd), 0);
	return error;
}

/* rdma_cm errands */

static int new_id(enum cm_port_space space)
{
	if (!held.channel)
		held.channel_fd = cm_channel_open(O_NONBLOCK, &held.channel);
	return cm_client_create(held.channel, 1, space, IBV_QPT_RC);
}

static int note_id(int id)
{
	if (id >= 0 && held.id_count < MOST_IDS)
		held.ids[held.id_count++] = (uint32_t)id;
	return id;
}

static int command(int id, struct cm_command order)
{
	return id < 0 ? id : cm_client_call(held.channel, (uint32_t)id, &order);
}

static struct cm_address address(const char *text, uint16_t port)
{
	return (struct cm_address){ .ip = *ip(text), .family = AF_INET, .port = port };
}

static int listen_in(enum cm_port_space space)
{
	int id = new_id(space);

	return command(id, (struct cm_command){ .operation = CM_DO_SET_OPTION,
						.number = CM_OPTION_TOS })
		       ?: command(id, (struct cm_command){ .operation = CM_DO_BIND,
							   .source = address("0.0.0.0", ERRAND_PORT) })
		       ?: command(id, (struct cm_command){ .operation = CM_DO_LISTEN });
}

static int resolve(int id, const char *destination)
{
	return command(id, (struct cm_command){ .operation = CM_DO_RESOLVE_ADDR,
						.destination = address(destination, ERRAND_PORT) });
}

static int connect_in(enum cm_port_space space)
{
	int id = note_id(new_id(space));
	int error = resolve(id, "127.0.0.1")
			    ?: command(id, (struct cm_command){ .operation = CM_DO_RESOLVE_ROUTE,
								.number = 1000 });

	program_settle();
	return error
		       ?: command(id, (struct cm_command){ .operation = CM_DO_CONNECT,
							   .param = { .qp_num = program_qpn(QP_A),
								      .private_data_len = 4 } });
}

static int open_connection(void)
{
	return listen_in(CM_SPACE_TCP) ?: connect_in(CM_SPACE_TCP);
}

static int look_up_service(void)
{
	return listen_in(CM_SPACE_UDP) ?: connect_in(CM_SPACE_UDP);
}

static int join_group(void)
{
	const struct cm_address group = address("239.1.1.1", 0);
	int id = new_id(CM_SPACE_UDP), error = resolve(id, "127.0.0.1");
	int membership = error ?: cm_client_join(held.channel, (uint32_t)id, 2, &group, false);

	program_settle();
	return membership < 0 ? membership
			      : MIN_OF(cm_client_leave(held.channel, (uint32_t)membership), 0);
}

static int answer_event(const struct cm_delivery *delivery, bool agrees)
{
	const struct cm_conn_param param = { .qp_num = program_qpn(QP_B) };
	int id = (int)delivery->handle;

	if (delivery->event.type == CM_EVENT_CONNECT_RESPONSE)
		return command(id, (struct cm_command){ .operation = CM_DO_ESTABLISH });
	if (delivery->event.type != CM_EVENT_CONNECT_REQUEST)
		return 0;
	note_id(id);
	return agrees ? cm_client_accept(held.channel, delivery->handle, 3, &param)
		      : command(id, (struct cm_command){ .operation = CM_DO_REJECT });
}

/* It fails if there is none. */
static int answer_events(bool agrees)
{
	struct cm_delivery delivery;
	int error = -EAGAIN;

	for (int i = 0; i < MOST_EVENTS && held.channel; i++) {
		if (cm_channel_take(held.channel, &delivery))
			break;
		if ((error = answer_event(&delivery, agrees)))
			break;
		program_settle();
	}
	return error;
}

static int accept_requests(void)
{
	return answer_events(true);
}

static int reject_requests(void)
{
	return answer_events(false);
}

static int disconnect_ids(void)
{
	int error = 0;

	for (unsigned i = 0; i < held.id_count; i++)
		error |= command((int)held.ids[i],
				 (struct cm_command){ .operation = CM_DO_DISCONNECT });
	program_settle();
	while (held.id_count)
		error |= cm_client_destroy(held.channel, held.ids[--held.id_count]) < 0;
	return error;
}

/* InfiniBand errands */

static int answer_ib_event(const struct ib_event *event)
{
	const struct ib_offer offer = { .qpn = 0x8001 };
	struct ibv_qp_attr attr;
	uint32_t mask;

	switch (event->type) {
	case IB_EVENT_PATH:
		return event->status
			       ?: ib_client_connect(held.ib, ++held.ib_keys, SERVICE, &event->path,
						    &offer);
	case IB_EVENT_REQUEST:
		return ib_client_qp_attr(held.ib, event->key, IBV_QPS_RTR, &attr, &mask)
			       ?: ib_client_accept(held.ib, event->key,
						   &(struct ib_offer){ .qpn = 0x8002 });
	case IB_EVENT_REPLY:
		return ib_client_establish(held.ib, event->key);
	default:
		return 0;
	}
}

static int use_ib_client(void)
{
	struct ib_port_status port;
	struct ib_event event;
	int error = held.ib ? 0 : ib_client_open(0, &held.ib);

	if (error || (error = ib_client_query_port(held.ib, &port)))
		return error;

	const struct path_record path = { .sgid = port.gid, .dgid = port.gid };
	const struct member_record group = { .mgid = *ip("ff12:401b:ffff::ffff:ffff"),
					     .join_state = 1 };

	error = ib_client_listen(held.ib, ++held.ib_keys, SERVICE)
			?: ib_client_join(held.ib, ++held.ib_keys, &group, 0)
			?: ib_client_query_path(held.ib, ++held.ib_keys, &path,
						PATH_SGID | PATH_DGID, 1000);
	for (int i = 0; i < MOST_EVENTS && !error; i++) {
		machine_settle();
		if (ib_client_take(held.ib, &event) == 0)
			error = answer_ib_event(&event);
	}
	ib_client_release(held.ib, held.ib_keys);
	return error;
}

static int query_own_port(void *file, int fd)
{
	struct ib_user_mad_reg_req2 agent = { .mgmt_class = MAD_CLASS_SMP_DIRECTED,
					      .mgmt_class_version = 1 };
	struct {
		struct ib_user_mad_hdr header;
		uint8_t mad[MAD_SIZE];
	} packet = { .header = { .timeout_ms = 100, .lid = LID_PERMISSIVE } };
	int error = umad_device_ops.ioctl(file, IB_USER_MAD_REGISTER_AGENT2, &agent);

	smp_encode(&(struct smp){ .base_version = MAD_BASE_VERSION,
				  .mgmt_class = MAD_CLASS_SMP_DIRECTED,
				  .class_version = SMP_CLASS_VERSION,
				  .method = MAD_METHOD_GET,
				  .attribute = SMP_PORT_INFO,
				  .dr_slid = LID_PERMISSIVE,
				  .dr_dlid = LID_PERMISSIVE },
		   packet.mad);
	if (error || umad_device_ops.write(file, fd, &packet, sizeof packet) < 0 ||
	    umad_device_ops.read(file, fd, &packet, sizeof packet) < 0)
		return -EIO;
	return umad_device_ops.ioctl(file, IB_USER_MAD_UNREGISTER_AGENT, &agent.id);
}

static int use_umad(void)
{
	void *file;
	int fd = umad_device_ops.open(&(struct char_device){ .minor = UMAD_FIRST_MINOR },
				      O_NONBLOCK, &file);
	int error = fd < 0 ? fd : query_own_port(file, fd);

	if (fd >= 0) {
		close(fd);
		umad_device_ops.release(file);
	}
	return error;
}

/* The CLI's errands. The second connection starts a run. */

static int call(unsigned cli, struct control_message request)
{
	static char body[CONTROL_MAX_BODY];
	struct control_message reply = CONTROL_BUFFER(&body);

	while (held.cli_count <= cli)
		held.clis[held.cli_count++] = machine_connect_cli();

	int status = control_send(held.clis[cli], &request, 0);

	/* The daemon may want a word from the program before it answers. */
	program_settle();
	if (!status)
		status = control_receive(held.clis[cli], &reply, 0) ?: reply.status;
	control_close_fds(&request);
	control_close_fds(&reply);
	return MIN_OF(status, 0);
}

static int ask(unsigned cli, uint32_t type)
{
	return call(cli, (struct control_message){ .type = type });
}

static int publish_ipoib(void)
{
	struct control_connection daemon;
	struct control_message request = { .type = IPOIB_PUBLISH,
					   .fds = { shared_memory_create(
						   "board", sizeof(struct ipoib_board)) },
					   .fd_count = 1 };
	int error = control_open(&daemon);

	if (!error)
		error = control_call(&daemon, &request, NULL) ?: ask(0, CORE_STATUS);
	control_close(&daemon);
	control_close_fds(&request);
	return error;
}

static int show_status(void)
{
	struct device_info devices[CORE_MAX_ADAPTERS];

	return MIN_OF(control_list_devices(devices), 0) ?: ask(0, CORE_STATUS);
}

static int set_link(bool plugged)
{
	const struct core_link link = { .node = "a", .plugged = plugged, .names_adapter = plugged };

	return call(0, CONTROL_MESSAGE(CORE_LINK, &link, ));
}

static int bounce_link(void)
{
	int error = set_link(false);

	program_settle();
	return error ?: set_link(true);
}

static int add_rule(struct tap_new_rule rule)
{
	return call(0, CONTROL_MESSAGE(TAP_ADD_RULE, &rule, ));
}

static int add_rules(void)
{
	const struct tap_follow follow = { .outputs = TAP_WANTS_TRACE | TAP_WANTS_FRAMES |
						      TAP_WANTS_SIGHTINGS };

	return add_rule((struct tap_new_rule){ .text = "unplug data nth=3 for=1ms" })
		       ?: add_rule((struct tap_new_rule){ { "a" }, "fail completion nth=3", true, 1 })
		       ?: call(0, CONTROL_MESSAGE(TAP_FOLLOW, &follow, .fd_count = 1,
						  .fds = { machine_open_drain() }));
}

static int clear_rules(void)
{
	const struct tap_scope scope = { "" };

	return call(0, CONTROL_MESSAGE(TAP_LIST_RULES, &scope, ))
		       ?: call(0, CONTROL_MESSAGE(TAP_CLEAR_RULES, &scope, )) ?: ask(0, TAP_UNFOLLOW);
}

static int await_listener(void)
{
	const struct core_wait wait = { .run_id = machine.run_id, .port = ERRAND_PORT };

	return call(0, CONTROL_MESSAGE(CORE_WAIT, &wait, ));
}

static int start_run(void)
{
	static const char options[] =
		"speedup=1\0seed=2\0tap=\0#=0\0trace=\0fault=delay cm by=1ms\0"
		"account=\0#=1\0";
	struct core_run_request request = machine_run_request("b", options, sizeof options);
	struct control_message command = { .type = CORE_WATCH_COMMAND, .fd_count = 1 };

	request.parent_run_id = machine.run_id;
	request.address = *ip("127.0.0.9");
	request.adapter_count = 2;

	int error = call(1, CONTROL_MESSAGE(CORE_START_RUN, &request, .fd_count = 2,
					    .fds = { machine_open_drain(),
						     memfd_create("account", MFD_CLOEXEC) }));

	command.fds[0] = eventfd(1, EFD_CLOEXEC);
	error = error ?: control_send(held.clis[1], &command, 0);
	control_close_fds(&command);
	return error;
}

static int end_run(void)
{
	const struct core_port_claim claim = { .netns = 1, .netdev = 1 };
	const struct core_down down = { "b" };

	return ask(1, CORE_KEEP_RUN) ?: ask(1, CORE_FINISH_RUN)
				     ?: call(0, CONTROL_MESSAGE(CORE_YIELD_PORT, &claim, ))
				     ?: call(0, CONTROL_MESSAGE(CORE_DOWN, &down, ));
}

static const struct errand {
	int (*run)(void);
	bool is_in_adapter;
	uint64_t pause_ns;
} errands[ERRANDS] = {
#define LETTER(letter) [(letter) - 'a']
	LETTER('a') = { .run = open_adapter },
	LETTER('b') = { .run = join_qps, .is_in_adapter = true },
	LETTER('c') = { .run = send_connected, .is_in_adapter = true },
	LETTER('d') = { .run = send_to_group, .is_in_adapter = true },
	LETTER('e') = { .run = use_xrc, .is_in_adapter = true },
	LETTER('f') = { .run = open_connection },
	LETTER('g') = { .run = accept_requests },
	LETTER('h') = { .run = reject_requests },
	LETTER('i') = { .run = disconnect_ids },
	LETTER('j') = { .run = look_up_service },
	LETTER('k') = { .run = join_group },
	LETTER('l') = { .run = use_ib_client },
	LETTER('m') = { .run = use_umad },
	LETTER('n') = { .run = publish_ipoib },
	LETTER('o') = { .run = show_status },
	LETTER('p') = { .run = bounce_link },
	LETTER('q') = { .run = add_rules },
	LETTER('r') = { .run = clear_rules },
	LETTER('s') = { .run = await_listener },
	LETTER('t') = { .run = start_run },
	LETTER('u') = { .run = end_run },
	LETTER('v') = { .pause_ns = 4 * NS_PER_MS },
	LETTER('w') = { .pause_ns = NS_PER_S },
	LETTER('x') = { .pause_ns = 64 * NS_PER_S },
#undef LETTER
};

const struct scene scenes[] = {
	{ DEVICE_ROCE, "abcde" },
	{ DEVICE_ROCE | SETTING_TAPPED, "afsgoiw" },
	{ DEVICE_ROCE, "afhjgk" },
	{ DEVICE_ROCE | SETTING_FAULTY, "aqbccwcrp" },
	{ DEVICE_ROCE | SETTING_TWO_ADAPTERS, "tuw" },
	{ DEVICE_ROCE | SETTING_NETDEV, "abcdfgip" },
	{ DEVICE_IWARP | SETTING_TAPPED, "afgcoiw" },
	{ DEVICE_IWARP | SETTING_NETDEV, "afgcpi" },
	{ DEVICE_IWARP | SETTING_FAULTY, "afvhx" },
	{ DEVICE_IB | SETTING_TAPPED, "abcdp" },
	{ DEVICE_IB | SETTING_TAPPED, "afgik" },
	{ DEVICE_IB, "ln" },
	{ DEVICE_IB | SETTING_UNMANAGED, "mt" },
};
const size_t scene_count = ARRAY_SIZE(scenes);

uint64_t errand_pause_ns(unsigned number)
{
	return errands[number].pause_ns;
}

int errand_run(unsigned number)
{
	const struct errand *errand = &errands[number];
	int error = 0;

	if (errand->is_in_adapter && !(program.qps[QP_A] && program.qps[QP_B]))
		return -ENODEV;
	if (errand->is_in_adapter)
		adapter_enter(program.adapter);
	if (errand->run)
		error = errand->run();
	else
		machine_wait(errand->pause_ns);
	if (errand->is_in_adapter)
		adapter_leave(program.adapter);
	program_settle();
	return error;
}

void errands_finish(void)
{
	if (held.channel) {
		close(held.channel_fd);
		cm_channel_close(held.channel);
	}
	if (held.ib)
		ib_client_close(held.ib);
	while (held.cli_count)
		control_close_fd(&held.clis[--held.cli_count]);
	memset(&held, 0, sizeof held);
	program_exit();
}

void scene_play(const struct scene *scene, void (*after_each)(unsigned number))
{
	for (const char *letter = scene->errands; *letter; letter++) {
		unsigned number = (unsigned)(*letter - 'a');
		int error = errand_run(number);

		if (error && (machine.kind != DEVICE_IWARP || sandbox_has_network()))
			fail_msg("errand %c of %s gives %d", *letter, scene->errands, error);
		after_each(number);
	}
	errands_finish();
}
