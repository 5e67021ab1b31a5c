/*
 * Keeps a run's account, for `--report` and `--require-rdma`. A process's counters are read from
 * its shared memory when it has gone, so one that was killed counts like any other.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/completion_status.h"
#include "base/os.h"
#include "base/shared_memory.h"
#include "control/account.h"
#include "daemon/account.h"
#include "daemon/adapter_endpoint.h"
#include "daemon/fabric.h"
#include "daemon/service.h"
#include "daemon/tap_service.h"

static void run_ended(struct run *run)
{
	struct account *account = run->state[SERVICE_ACCOUNT];

	if (!account)
		return;
	os_close(account->fd);
	json_decref(account->connections);
	json_decref(account->endings);
	free(account);
	run->state[SERVICE_ACCOUNT] = NULL;
}

static int run_starting(struct run *run, struct run_options *options)
{
	int fd = run_option_fd(options, ACCOUNT_OPTION);
	struct account *account;
	struct stat status;

	if (fd < 0)
		return 0;
	/* Writing to anything else could hold the daemon up. */
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
		os_close(fd);
		return run_refuse(options, "the run's account needs a regular file");
	}
	account = malloc(sizeof *account);
	if (!account) {
		os_close(fd);
		return -ENOMEM;
	}
	*account = (struct account){ fd, .connections = json_array(), .endings = json_object() };
	run->state[SERVICE_ACCOUNT] = account;
	return 0;
}

static void add_process(struct account *account, const struct endpoint *endpoint)
{
	if (!endpoint)
		return;

	const struct published *tables = &endpoint->segment->tables;
	const struct bell *bell =
		shared_memory_map(endpoint->fds[ADAPTER_FD_BELL], sizeof *bell, false);

	counters_add(&account->counters, &tables->counters);
	for (size_t status = 0; status < COMPLETION_STATUSES; status++)
		account->failures[status] += tables->failures[status];
	if (bell)
		account->placed_by_peers += bell->placed_bytes;
	shared_memory_unmap(bell, sizeof *bell);
}

static void client_gone(struct client *client)
{
	for_each_account(account, client)
		add_process(account, endpoint_of(client));
}

static json_t *amount(uint64_t count, uint64_t bytes)
{
	return json_pack("{sI sI}", "count", (json_int_t)count, "bytes", (json_int_t)bytes);
}

static json_t *describe_operations(const struct transport_counters *sum)
{
	uint64_t atomic_bytes = sum->atomics * sizeof(uint64_t);

	return json_pack("{so so so so}", "send",
			 amount(sum->sent_messages - sum->writes - sum->reads - sum->atomics,
				sum->sent_bytes - sum->written_bytes),
			 "write", amount(sum->writes, sum->written_bytes), "read",
			 amount(sum->reads, sum->read_bytes - atomic_bytes), "atomic",
			 amount(sum->atomics, atomic_bytes));
}

static json_t *describe_failures(const struct account *account)
{
	json_t *failures = json_object();

	for (unsigned status = 0; status < COMPLETION_STATUSES; status++)
		if (account->failures[status])
			json_object_set_new(failures, completion_status_name(status),
					    json_integer((json_int_t)account->failures[status]));
	return failures;
}

/* A transfer with both ends in the run is both initiated and served, and must count once. */
static json_t *describe_bytes(const struct account *account)
{
	const struct transport_counters *sum = &account->counters;
	uint64_t initiated = sum->sent_bytes + sum->read_bytes;
	uint64_t served = sum->received_bytes + sum->served_bytes + account->placed_by_peers;

	return json_pack("{sI sI sI}", "moved", (json_int_t)MAX_OF(initiated, served), "initiated",
			 (json_int_t)initiated, "served", (json_int_t)served);
}

static void run_finishing(struct run *run)
{
	struct account *account = run->state[SERVICE_ACCOUNT];

	if (!account)
		return;
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (run_is_within(client->run, run))
			add_process(account, endpoint_of(client));
	account_live_connections(run);

	json_t *json = json_pack("{ss ss so so so sO sO so so}", "fabric", fabric.name, "device",
				 device_kind_name(fabric.kind), "bytes", describe_bytes(account),
				 "operations", describe_operations(&account->counters),
				 "error_completions", describe_failures(account),
				 "connection_endings", account->endings, "connections",
				 account->connections, "faults", tap_describe_rules(run),
				 "counters", counters_describe(&account->counters));
	char *text = json_dumps(json, JSON_COMPACT);

	if (text)
		dprintf(account->fd, "%s", text);
	free(text);
	json_decref(json);
	run_ended(run);
}

const struct service account_service = {
	.run_starting = run_starting,
	.run_finishing = run_finishing,
	.run_ended = run_ended,
	.client_gone = client_gone,
};
