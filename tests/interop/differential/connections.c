/* Connections: their parameters, refusal, and every order of ending them. */
#include "end.h"
#include "id.h"

enum {
	REQUEST_DATA = 56,
	REPLY_DATA = 196,
	REJECT_DATA = 148,
	RESOLVE_DATA = 180,
	ANSWER_DATA = 136
};

struct connection {
	struct rdma_cm_id *listener, *client, *server;
};

static const char greeting[UINT8_MAX] = "hello";

static struct rdma_conn_param *with_data(uint8_t size)
{
	static struct rdma_conn_param param;

	param = (struct rdma_conn_param){ .private_data = greeting,
					  .private_data_len = size,
					  .responder_resources = 1,
					  .initiator_depth = 1 };
	return &param;
}

static void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr recipe = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = id->qp_type };

	NEED(!rdma_create_qp(id, NULL, &recipe));
}

static void say_qp_state(const char *label, struct rdma_cm_id *id)
{
	say(label, "%s", state_name(state_of(&(struct end){ .qp = id->qp })));
}

static void destroy(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	NEED(!rdma_destroy_id(id));
}

static struct connection prepared(enum rdma_port_space space)
{
	struct connection c = { .listener = new_listener(space) };

	c.client = new_client(space, rdma_get_src_port(c.listener));
	give_qp(c.client);
	return c;
}

static void take_request(struct connection *c, const struct rdma_cm_event *request)
{
	NEED(request && request->event == RDMA_CM_EVENT_CONNECT_REQUEST);
	c->server = request->id;
	give_qp(c->server);
}

static struct connection requested(enum rdma_port_space space)
{
	struct connection c = prepared(space);

	NEED(!rdma_connect(c.client, with_data(0)));
	take_request(&c, next_event(c.listener, PATIENCE_MS));
	return c;
}

static struct connection established(void)
{
	struct connection c = requested(RDMA_PS_TCP);

	NEED(!rdma_accept(c.server, with_data(0)));
	await_event(c.client, RDMA_CM_EVENT_ESTABLISHED);
	await_event(c.server, RDMA_CM_EVENT_ESTABLISHED);
	return c;
}

static void say_parameters(const char *label, const struct rdma_cm_event *event)
{
	NEED(event);

	const struct rdma_conn_param *p = &event->param.conn;

	say(label, "resources %d depth %d flow %d retries %d %d srq %d", p->responder_resources,
	    p->initiator_depth, p->flow_control, p->retry_count, p->rnr_retry_count, p->srq);
}

static void say_qp(const char *label, struct rdma_cm_id *id)
{
	struct ibv_qp_attr is;

	NEED(!ibv_query_qp(id->qp, &is, 2 * IBV_QP_DEST_QPN - 1, &(struct ibv_qp_init_attr){ 0 }));
	say(label, "%s access %#x reads %d %d retries %d %d timers %d %d class %#x",
	    state_name(is.qp_state), is.qp_access_flags, is.max_rd_atomic, is.max_dest_rd_atomic,
	    is.retry_cnt, is.rnr_retry, is.timeout, is.min_rnr_timer, is.ah_attr.grh.traffic_class);
}

static void handshake(void)
{
	struct connection c = prepared(RDMA_PS_TCP);
	struct rdma_conn_param ask = { greeting, sizeof("hello"), 4, 2, 1, 9, 3, 0, 0 };
	struct rdma_conn_param grant = { greeting, sizeof("hello"), 2, 1, 0, 1, 5, 0, 0 };

	say_qp_state("qp_at_first", c.client);
	say_result("connect", rdma_connect(c.client, &ask));

	struct rdma_cm_event *event = say_event("request", c.listener, PATIENCE_MS);

	take_request(&c, event);
	say_parameters("request_parameters", event);
	say_whether("request_names_both",
		    event->listen_id == c.listener &&
			    rdma_get_dst_port(c.server) == rdma_get_src_port(c.client) &&
			    rdma_get_src_port(c.server) == rdma_get_src_port(c.listener));
	say_result("connect_again", rdma_connect(c.client, &ask));
	say_result("accept", rdma_accept(c.server, &grant));
	say_parameters("reply_parameters", say_event("client", c.client, PATIENCE_MS));
	say_event("server", c.server, PATIENCE_MS);
	say_qp("client_qp", c.client);
	say_qp("server_qp", c.server);
	say_result("notify_late", rdma_notify(c.server, IBV_EVENT_COMM_EST));
	say_result("reject_late", rdma_reject(c.server, NULL, 0));
	NEED(!rdma_destroy_id(c.listener));
	say_event("without_its_listener", c.client, QUIET_MS);
}

static void private_data(void)
{
	struct connection c = prepared(RDMA_PS_TCP);

	say_result("request_too_long", rdma_connect(c.client, with_data(REQUEST_DATA + 1)));
	say_result("request_longest", rdma_connect(c.client, with_data(REQUEST_DATA)));
	take_request(&c, say_event("request", c.listener, PATIENCE_MS));
	say_result("reject_too_long", rdma_reject(c.server, greeting, REJECT_DATA + 1));
	say_result("reply_longest", rdma_accept(c.server, with_data(REPLY_DATA)));
	say_event("reply", c.client, PATIENCE_MS);

	c = requested(RDMA_PS_TCP);
	say_result("reply_too_long", rdma_accept(c.server, with_data(REPLY_DATA + 1)));
	say_event("after_failed_accept", c.client, PATIENCE_MS);

	c = prepared(RDMA_PS_TCP);
	say_result(
		"depth_past_limit",
		rdma_connect(c.client,
			     &(struct rdma_conn_param){
				     .initiator_depth = subject.limits.max_qp_init_rd_atom + 1 }));
}

static void reject(void)
{
	struct connection c = requested(RDMA_PS_TCP);

	say_result("call", rdma_reject(c.server, greeting, REJECT_DATA));
	say_event("client", c.client, PATIENCE_MS);
	say_qp_state("client_qp", c.client);
	say_event("server", c.server, QUIET_MS);
	say_result("again", rdma_reject(c.server, NULL, 0));
	say_result("then_accept", rdma_accept(c.server, with_data(0)));
	say_result("then_connect", rdma_connect(c.client, with_data(0)));
	say_result("then_disconnect", rdma_disconnect(c.client));

	c.client =
		new_client(RDMA_PS_TCP, rdma_get_src_port(new_bound(RDMA_PS_TCP, own_address(0))));
	give_qp(c.client);
	say_result("connect_to_nobody", rdma_connect(c.client, with_data(0)));
	say_event("no_listener", c.client, subject_is_iwarp() ? QUIET_MS : PATIENCE_MS);
}

/* Not for siw, where a close that meets an accept or another close can crash the kernel. */
static void abandon(void)
{
	struct connection c = requested(RDMA_PS_TCP);

	destroy(c.server);
	say_event("request", c.client, PATIENCE_MS);

	c = prepared(RDMA_PS_TCP);
	NEED(!rdma_connect(c.client, with_data(0)));
	NEED(is_readable(c.listener->channel->fd, PATIENCE_MS) && !rdma_destroy_id(c.listener));
	say_event("unread_request", c.client, PATIENCE_MS);

	c = requested(RDMA_PS_TCP);
	destroy(c.client);
	say_event("client_before_accept", c.server, 5 * QUIET_MS);
	say_result("accept_afterwards", rdma_accept(c.server, with_data(0)));

	c = requested(RDMA_PS_TCP);
	NEED(!rdma_accept(c.server, with_data(0)));
	NEED(is_readable(c.client->channel->fd, PATIENCE_MS));
	destroy(c.client);
	say_event("client_with_reply_unread", c.server, PATIENCE_MS);

	c = established();
	destroy(c.client);
	say_event("established_client", c.server, PATIENCE_MS);
	c = established();
	destroy(c.server);
	say_event("established_server", c.client, PATIENCE_MS);
}

/* The RTU leaves only when the client reads its event. */
static void early(void)
{
	struct connection c = requested(RDMA_PS_TCP);

	say_result("notify_before_accept", rdma_notify(c.server, IBV_EVENT_COMM_EST));
	NEED(!rdma_accept(c.server, with_data(0)));
	say_qp_state("server_qp", c.server);
	say_event("server_waits", c.server, QUIET_MS);
	say_result("notify_other_event", rdma_notify(c.server, IBV_EVENT_SQ_DRAINED));
	say_result("notify", rdma_notify(c.server, IBV_EVENT_COMM_EST));
	say_event("notified", c.server, PATIENCE_MS);
	say_event("client", c.client, PATIENCE_MS);
	say_event("rtu_afterwards", c.server, QUIET_MS);
}

static void say_ending(const char *who, struct rdma_cm_id *first, struct rdma_cm_id *second)
{
	say_result(text("%s_calls", who), rdma_disconnect(first));
	say_qp_state(text("%s_qp", who), first);
	say_event(text("%s_peer", who), second, PATIENCE_MS);
	say_qp_state(text("%s_peer_qp", who), second);
	say_event(text("%s_waits", who), first, subject_is_iwarp() ? PATIENCE_MS : QUIET_MS);
	say_result(text("%s_peer_calls", who), rdma_disconnect(second));
	say_event(text("%s_answered", who), first, subject_is_iwarp() ? QUIET_MS : PATIENCE_MS);
	say_result(text("%s_calls_again", who), rdma_disconnect(first));
}

static void disconnect(void)
{
	struct connection c = established();

	say_ending("server", c.server, c.client);
	c = established();
	say_ending("client", c.client, c.server);
	if (subject_is_iwarp())
		return;
	c = established();
	NEED(!rdma_disconnect(c.client) && !rdma_disconnect(c.server));
	say_event("both_client", c.client, PATIENCE_MS);
	say_event("both_server", c.server, PATIENCE_MS);
	say_event("both_once", c.server, QUIET_MS);
}

/* Programs clean up between a failure and their report of it. */
static void keep_errno(void)
{
	struct connection c = established();

	errno = EDOM;
	NEED(ibv_poll_cq(c.client->send_cq, 1, &(struct ibv_wc){ 0 }) == 0);
	say_error("poll", errno);
	NEED(!rdma_disconnect(c.client));
	say_error("disconnect", errno);
	destroy(c.client);
	say_error("destroy", errno);
}

static void timewait(void)
{
	struct connection c = established();

	NEED(!rdma_disconnect(c.client));
	await_event(c.server, RDMA_CM_EVENT_DISCONNECTED);
	NEED(!rdma_disconnect(c.server));
	await_event(c.client, RDMA_CM_EVENT_DISCONNECTED);
	for (int i = 0; i < 2; i++) {
		struct rdma_cm_event *event = next_event(i ? c.server : c.client, 2 * PATIENCE_MS);

		say_whether(i ? "server_exits" : "client_exits",
			    event && event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT);
	}
}

static void resolve_qp(void)
{
	struct connection c = prepared(RDMA_PS_UDP);

	say_qp_state("qp_at_first", c.client);
	say_result("request_too_long", rdma_connect(c.client, with_data(RESOLVE_DATA + 1)));
	say_result("request_longest", rdma_connect(c.client, with_data(RESOLVE_DATA)));
	take_request(&c, say_event("request", c.listener, PATIENCE_MS));
	say_result("accept", rdma_accept(c.server, with_data(ANSWER_DATA)));

	const struct rdma_cm_event *event = say_event("client", c.client, PATIENCE_MS);

	NEED(event);
	say("qkey", "%#x", event->param.ud.qkey);
	say_whether("names_the_qp", event->param.ud.qp_num == c.server->qp->qp_num);
	say_event("server", c.server, QUIET_MS);
	say_result("disconnect", rdma_disconnect(c.client));

	c = requested(RDMA_PS_UDP);
	say_result("reject", rdma_reject(c.server, greeting, sizeof("hello")));
	say_event("rejected", c.client, PATIENCE_MS);
	c = requested(RDMA_PS_UDP);
	destroy(c.server);
	say_event("abandoned", c.client, PATIENCE_MS);
	c = prepared(RDMA_PS_UDP);
	NEED(!rdma_destroy_id(c.listener) && !rdma_connect(c.client, with_data(0)));
	say_event("no_listener", c.client, PATIENCE_MS);
}

const struct probe connection_probes[] = {
	{ "handshake", handshake, ANY_TRANSPORT }, { "private_data", private_data, IB_TRANSPORT },
	{ "reject", reject, ANY_TRANSPORT },	   { "abandon", abandon, IB_TRANSPORT },
	{ "early", early, IB_TRANSPORT },	   { "disconnect", disconnect, ANY_TRANSPORT },
	{ "errno", keep_errno, ANY_TRANSPORT },	   { "timewait", timewait, IB_TRANSPORT },
	{ "sidr", resolve_qp, IB_TRANSPORT },	   { 0 },
};
