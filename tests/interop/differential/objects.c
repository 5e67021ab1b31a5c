/* Making and destroying objects: bad attributes, limits, and the order of destruction. */
#include "end.h"

#include <fcntl.h>
#include <sys/mman.h>

static void port(void)
{
	struct ibv_context *context = subject.context;
	struct ibv_port_attr attr;
	struct ibv_gid_entry entry;
	union ibv_gid gid;
	__be16 pkey;
	int last = subject.port.gid_tbl_len - 1;

	say("state", "%d, link layer %d", subject.port.state, subject.port.link_layer);
	say_error("query_0", ibv_query_port(context, 0, &attr));
	say_error("query_2", ibv_query_port(context, PORT + 1, &attr));
	say_result("gid_unused", ibv_query_gid(context, PORT, last, &gid));
	say_whether("gid_unused_is_zero", !gid.global.interface_id && !gid.global.subnet_prefix);
	say("gid_past_table", "%d", ibv_query_gid(context, PORT, last + 1, &gid));
	say_error("entry_unused", ibv_query_gid_ex(context, PORT, last, &entry, 0));
	say_error("entry_past_table", ibv_query_gid_ex(context, PORT, last + 1, &entry, 0));
	say_error("entry_flags", ibv_query_gid_ex(context, PORT, 0, &entry, 1));
	say_error("entry_port_2", ibv_query_gid_ex(context, PORT + 1, 0, &entry, 0));
	say("table_too_small", "%zd", ibv_query_gid_table(context, &entry, 1, 0));
	NEED(!ibv_query_gid_ex(context, PORT, 0, &entry, 0));
	say("gid_type", "%u", entry.gid_type);
	NEED(!ibv_query_pkey(context, PORT, 0, &pkey));
	say("pkey", "%#x", pkey);
	say("pkey_past_table", "%d",
	    ibv_query_pkey(context, PORT, subject.port.pkey_tbl_len, &pkey));
	say("pkey_index", "%d", ibv_get_pkey_index(context, PORT, 0xffff));
	say("pkey_index_unknown", "%d", ibv_get_pkey_index(context, PORT, 0x1111));
}

static void *map(int protection)
{
	void *pages = mmap(NULL, BUFFER_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	NEED(pages != MAP_FAILED);
	return pages;
}

static void mr(void)
{
	enum { UNKNOWN_FLAG = 1 << 15 };
	struct end *end = new_bare_end();
	void *read_only = map(PROT_READ), *forbidden = map(PROT_NONE);
	const struct {
		const char *label;
		void *address;
		size_t length;
		unsigned access;
	} rows[] = {
		{ "no_access", end->buffer, 1, 0 },
		{ "remote_write_alone", end->buffer, 1, IBV_ACCESS_REMOTE_WRITE },
		{ "remote_atomic_alone", end->buffer, 1, IBV_ACCESS_REMOTE_ATOMIC },
		{ "remote_read_alone", end->buffer, 1, IBV_ACCESS_REMOTE_READ },
		{ "unknown_flag", end->buffer, 1, UNKNOWN_FLAG },
		{ "optional_flag", end->buffer, 1, IBV_ACCESS_RELAXED_ORDERING },
		{ "on_demand", end->buffer, 1, IBV_ACCESS_ON_DEMAND },
		{ "empty", end->buffer, 0, FULL_ACCESS },
		{ "null", NULL, 1, FULL_ACCESS },
		{ "wraps_around", end->buffer, SIZE_MAX, FULL_ACCESS },
		{ "read_only_to_read", read_only, 1, IBV_ACCESS_REMOTE_READ },
		{ "read_only_to_write", read_only, 1, IBV_ACCESS_LOCAL_WRITE },
		{ "read_only_to_bind", read_only, 1, IBV_ACCESS_MW_BIND },
		{ "inaccessible", forbidden, 1, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		say_made(rows[i].label,
			 ibv_reg_mr(end->pd, rows[i].address, rows[i].length, rows[i].access));
	say_made("iova_at_another_offset",
		 ibv_reg_mr_iova(end->pd, read_only, 1, 1, IBV_ACCESS_REMOTE_READ));
}

static void cq(void)
{
	struct ibv_context *context = subject.context;
	struct end *end = new_bare_end();
	struct ibv_cq *woken;
	void *cookie;
	int most = subject.limits.max_cqe;

	say_made("size_0", ibv_create_cq(context, 0, NULL, NULL, 0));
	say_made("size_negative", ibv_create_cq(context, -1, NULL, NULL, 0));
	say_made("size_past_limit", ibv_create_cq(context, most + 1, NULL, NULL, 0));
	say_made("vector_negative", ibv_create_cq(context, 1, NULL, NULL, -1));
	say_made("vector_past_limit",
		 ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors));
	say_error("resize_0", ibv_resize_cq(end->cq, 0));
	say_error("resize_past_limit", ibv_resize_cq(end->cq, most + 1));
	say_error("resize", ibv_resize_cq(end->cq, 1000));
	say_whether("resized", end->cq->cqe >= 1000);
	say("poll_empty", "%d", ibv_poll_cq(end->cq, 1, &(struct ibv_wc){ 0 }));
	NEED(!fcntl(end->channel->fd, F_SETFL, O_NONBLOCK));
	say_result("no_event", ibv_get_cq_event(end->channel, &woken, &cookie));
	NEED(!fcntl(context->async_fd, F_SETFL, O_NONBLOCK));
	say_result("no_async_event", ibv_get_async_event(context, &(struct ibv_async_event){ 0 }));
}

static void create_qp(void)
{
	struct end *end = new_bare_end();
	uint32_t wrs = subject.limits.max_qp_wr, sges = subject.limits.max_sge;
	const struct {
		const char *label;
		struct ibv_qp_cap cap;
	} rows[] = {
		{ "all_zero", { 0 } },
		{ "send_wr_past_limit", { wrs + 1, 1, 1, 1, 0 } },
		{ "recv_wr_past_limit", { 1, wrs + 1, 1, 1, 0 } },
		{ "sges_at_limit", { 1, 1, sges, sges, 0 } },
		{ "send_sge_past_limit", { 1, 1, sges + 1, 1, 0 } },
		{ "recv_sge_past_limit", { 1, 1, 1, sges + 1, 0 } },
		{ "inline_huge", { 1, 1, 1, 1, 1 << 20 } },
	};
	struct ibv_qp_init_attr recipe = qp_recipe(end, IBV_QPT_RC);

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		recipe.cap = rows[i].cap;
		say_made(rows[i].label, ibv_create_qp(end->pd, &recipe));
	}
	recipe = qp_recipe(end, IBV_QPT_RC);
	recipe.qp_type = 0;
	say_made("type_unknown", ibv_create_qp(end->pd, &recipe));
}

static struct ibv_srq *new_srq(const struct end *end, uint32_t wrs, uint32_t sges)
{
	return ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { wrs, sges, 0 } });
}

static void create_srq(void)
{
	struct end *end = new_bare_end();
	struct ibv_srq *srq = new_srq(end, DEPTH, 1);
	struct ibv_srq_attr attr;

	say_made("size_0", new_srq(end, 0, 1));
	say_made("no_sge", new_srq(end, 1, 0));
	say_made("size_past_limit", new_srq(end, subject.limits.max_srq_wr + 1, 1));
	say_made("sge_past_limit", new_srq(end, 1, subject.limits.max_srq_sge + 1));
	/* siw's library cannot query one. */
	if (subject_is_iwarp())
		return;
	NEED(srq && !ibv_query_srq(srq, &attr));
	say("limit_at_first", "%u", attr.srq_limit);
	attr.srq_limit = attr.max_wr + 1;
	say_error("limit_past_size", ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
	attr.max_wr = subject.limits.max_srq_wr + 1;
	say_error("resize_past_limit", ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR));
	attr.max_wr = 2 * DEPTH;
	say_error("resize", ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR));
}

static void destroy(void)
{
	struct end *end = new_bare_end();
	struct ibv_qp_init_attr recipe = qp_recipe(end, IBV_QPT_RC);

	say_error("pd_with_mr", ibv_dealloc_pd(end->pd));
	say_error("mr", ibv_dereg_mr(end->mr));
	NEED(recipe.srq = new_srq(end, DEPTH, 1));
	say_error("pd_with_srq", ibv_dealloc_pd(end->pd));
	add_qp(end, recipe);
	say_error("srq_with_qp", ibv_destroy_srq(recipe.srq));
	say_error("cq_with_qp", ibv_destroy_cq(end->cq));
	say_error("channel_with_cq", ibv_destroy_comp_channel(end->channel));
	say_error("qp", ibv_destroy_qp(end->qp));
	say_error("srq", ibv_destroy_srq(recipe.srq));
	add_qp(end, qp_recipe(end, IBV_QPT_RC));
	say_error("pd_with_qp", ibv_dealloc_pd(end->pd));
	NEED(!ibv_destroy_qp(end->qp));
	say_error("cq", ibv_destroy_cq(end->cq));
	say_error("channel", ibv_destroy_comp_channel(end->channel));
	say_error("pd", ibv_dealloc_pd(end->pd));
}

static void ah(void)
{
	struct ibv_pd *pd = ibv_alloc_pd(subject.context);
	struct ibv_ah_attr attr = subject.path_to_self;

	NEED(pd);
	say_made("to_self", ibv_create_ah(pd, &attr));
	say_error("destroy_its_pd", ibv_dealloc_pd(pd));
	attr.is_global = 0;
	say_made("no_grh", ibv_create_ah(pd, &attr));
	attr = subject.path_to_self;
	attr.port_num++;
	say_made("port_2", ibv_create_ah(pd, &attr));
	attr = subject.path_to_self;
	attr.grh.sgid_index = MIN_OF(subject.port.gid_tbl_len - 1, UINT8_MAX);
	say_made("source_unused", ibv_create_ah(pd, &attr));
	attr = subject.path_to_self;
	attr.grh.sgid_index = 0;
	say_made("families_differ", ibv_create_ah(pd, &attr));
	attr = subject.path_to_self;
	attr.grh.dgid = (union ibv_gid){ 0 };
	say_made("destination_zero", ibv_create_ah(pd, &attr));
}

const struct probe object_probes[] = {
	{ "port", port, IB_TRANSPORT },
	{ "mr", mr, ANY_TRANSPORT },
	{ "cq", cq, ANY_TRANSPORT },
	{ "create_qp", create_qp, ANY_TRANSPORT },
	{ "create_srq", create_srq, ANY_TRANSPORT },
	{ "destroy", destroy, ANY_TRANSPORT },
	{ "ah", ah, IB_TRANSPORT },
	{ 0 },
};
