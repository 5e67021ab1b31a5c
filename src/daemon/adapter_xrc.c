/*
 * XRC domains and their receive QPs, which outlive any one process. The daemon counts who has each
 * open and writes the QPs' settings. It has no part in their traffic.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/os.h"
#include "base/shared_memory.h"
#include "daemon/adapter_endpoint.h"
#include "daemon/fabric.h"
#include "transport/xrc_table.h"

struct domain {
	struct list in_all, members;
	struct node *node;
	uint32_t id, last_life;
	int file; /* keeps the inode's number from being reused; -1 if the domain has no name */
	dev_t device;
	ino_t inode;
	int table_fd;
	struct xrc_table *table;
	/* By QPN index. Processes can write the table, so nothing is read back from it. */
	struct receiver {
		uint32_t qpn, openers, life, mask;
	} receivers[QPN_INDEXES];
};

struct member {
	struct list in_domain;
	struct domain *domain;
	const struct client *client;
	bool has_open[QPN_INDEXES];
};

static struct list domains = { &domains, &domains };

static void publish(struct domain *domain, uint32_t index, const struct ibv_qp_attr *attr)
{
	const struct receiver *receiver = &domain->receivers[index];
	struct xrc_record *record = &domain->table->records[index];

	atomic_fetch_add(&record->version, 1);
	record->settings =
		(struct xrc_settings){ receiver->qpn, receiver->life, receiver->mask, *attr };
	atomic_fetch_add(&record->version, 1);
}

static void begin_life(struct domain *domain, uint32_t index)
{
	domain->receivers[index].life = ++domain->last_life;
	domain->receivers[index].mask = 0;
	publish(domain, index, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET });
}

static void close_qp(struct member *member, uint32_t index)
{
	struct domain *domain = member->domain;
	struct receiver *receiver = &domain->receivers[index];

	if (!member->has_open[index])
		return;
	member->has_open[index] = false;
	if (--receiver->openers)
		return;
	adapter_qpn_release(domain->node, receiver->qpn);
	receiver->qpn = 0;
	begin_life(domain, index);
}

static void modify_qp(struct domain *domain, const struct xrc_request *request)
{
	uint32_t index = qpn_index(request->qpn);
	struct xrc_record *record = &domain->table->records[index];

	if (request->attr.qp_state == IBV_QPS_RESET) {
		begin_life(domain, index);
		return;
	}
	if (request->mask & IBV_QP_RQ_PSN) {
		atomic_store(&record->expected_psn, request->attr.rq_psn);
		atomic_store(&record->msn, 0);
	}
	domain->receivers[index].mask |= request->mask;
	publish(domain, index, &request->attr);
}

static void free_domain(struct domain *domain)
{
	shared_memory_unmap(domain->table, sizeof *domain->table);
	os_close(domain->table_fd);
	os_close(domain->file);
	free(domain);
}

static void leave(struct member *member)
{
	struct domain *domain = member->domain;

	for (uint32_t index = 0; index < QPN_INDEXES; index++)
		close_qp(member, index);
	list_remove(&member->in_domain);
	free(member);
	if (!list_is_empty(&domain->members))
		return;
	list_remove(&domain->in_all);
	free_domain(domain);
}

static struct member *member_of(const struct domain *domain, const struct client *client)
{
	list_for_each(member, &domain->members, struct member, in_domain)
		if (member->client == client)
			return member;
	return NULL;
}

static int obey(struct member *member, const struct xrc_request *request)
{
	struct domain *domain = member->domain;
	uint32_t index = qpn_index(request->qpn);
	struct receiver *receiver = &domain->receivers[index];

	if (request->order == XRC_CLOSE_DOMAIN) {
		leave(member);
		return 0;
	}
	if (request->order == XRC_CREATE_QP) {
		if (receiver->qpn ||
		    request->qpn >> QPN_INDEX_BITS != endpoint_of(member->client)->slot)
			return receiver->qpn ? -EEXIST : -EINVAL;
		receiver->qpn = request->qpn;
		/* No other QP may have its number, though its creator may go. */
		adapter_qpn_hold(domain->node, request->qpn);
		begin_life(domain, index);
	}
	if (!request->qpn || receiver->qpn != request->qpn)
		return -EINVAL;
	if (request->order == XRC_MODIFY_QP) {
		modify_qp(domain, request);
	} else if (request->order == XRC_CLOSE_QP) {
		close_qp(member, index);
	} else {
		receiver->openers += !member->has_open[index];
		member->has_open[index] = true;
	}
	return 0;
}

void xrc_handle_request(struct client *client, struct control_message *message)
{
	const struct xrc_request *request = message->body;
	struct member *member = NULL;

	list_for_each(domain, &domains, struct domain, in_all)
		if (domain->id == request->domain)
			member = member_of(domain, client);
	client_reply_status(client, message->type,
			    member && request->order <= XRC_CLOSE_DOMAIN ? obey(member, request)
									 : -EINVAL);
}

/* The program's own descriptor would keep its locks on the file too. */
static int pin_inode(int fd)
{
	char path[sizeof "/proc/self/fd/-2147483648"];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

	int pin = open(path, O_PATH | O_CLOEXEC);

	return pin >= 0 ? pin : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static struct domain *create_domain(struct node *node, int file, const struct stat *status)
{
	struct domain *domain = calloc(1, sizeof *domain);

	if (!domain)
		return NULL;
	domain->file = file < 0 ? -1 : pin_inode(file);
	domain->table_fd = shared_memory_create("nohca-xrc", sizeof *domain->table);
	domain->table = shared_memory_map(domain->table_fd, sizeof *domain->table, true);
	if (!domain->table || (file >= 0 && domain->file < 0)) {
		free_domain(domain);
		return NULL;
	}
	domain->node = node;
	domain->id = fabric.last.xrc_domain = fabric.last.xrc_domain % INT32_MAX + 1;
	domain->device = status->st_dev;
	domain->inode = status->st_ino;
	list_init(&domain->members);
	list_append(&domains, &domain->in_all);
	return domain;
}

static struct domain *domain_named(const struct node *node, const struct stat *status)
{
	list_for_each(domain, &domains, struct domain, in_all)
		if (domain->node == node && domain->file >= 0 && domain->device == status->st_dev &&
		    domain->inode == status->st_ino)
			return domain;
	return NULL;
}

/* The errors are Linux's. */
static int join(struct client *client, int file, const struct adapter_xrc_open *request,
		struct domain **joined)
{
	struct stat status = { 0 };

	if (!endpoint_of(client) || (file >= 0 && fstat(file, &status)))
		return -EBADF;

	struct domain *domain = *joined = file < 0 ? NULL : domain_named(client->node, &status);

	if (domain ? request->must_create : !request->may_create)
		return domain ? -EINVAL : -EAGAIN;
	if (domain && member_of(domain, client))
		return 0;

	struct member *member = calloc(1, sizeof *member);

	if (!member || (!domain && !(domain = create_domain(client->node, file, &status)))) {
		free(member);
		return -ENOMEM;
	}
	member->domain = *joined = domain;
	member->client = client;
	list_append(&domain->members, &member->in_domain);
	return 0;
}

void xrc_handle_open(struct client *client, struct control_message *message)
{
	struct domain *domain;
	int error = join(client, message->fd_count ? message->fds[0] : -1, message->body, &domain);

	if (error)
		client_reply_status(client, message->type, error);
	else
		client_reply(client, &(struct control_message){ .type = message->type,
								.status = (int32_t)domain->id,
								.fd_count = 1,
								.fds = { domain->table_fd } });
}

void xrc_leave_all(const struct client *client)
{
	list_for_each_safe(domain, &domains, struct domain, in_all) {
		struct member *member = member_of(domain, client);

		if (member)
			leave(member);
	}
}

static void describe_member(const struct member *member, json_t *qps)
{
	for (uint32_t index = 0; index < QPN_INDEXES; index++) {
		if (!member->has_open[index])
			continue;

		const struct receiver *receiver = &member->domain->receivers[index];
		const struct xrc_record *record = &member->domain->table->records[index];
		struct gate gate = { .qpn = receiver->qpn,
				     .service = IBV_QPT_XRC_RECV,
				     .state = record->failed_life == receiver->life
						      ? IBV_QPS_ERR
						      : record->settings.attr.qp_state,
				     .peer_qpn = record->settings.attr.dest_qp_num };

		json_array_append_new(qps, describe_qp(&gate, member->client->pid));
	}
}

void xrc_describe_qps(const struct node *node, json_t *qps)
{
	list_for_each(domain, &domains, struct domain, in_all)
		list_for_each(member, &domain->members, struct member, in_domain)
			if (domain->node == node)
				describe_member(member, qps);
}
