/* The transport's calls to the daemon about XRC domains. */
#include <fcntl.h>

#include "base/shared_memory.h"
#include "device/adapter_internal.h"
#include "transport/xrc_table.h"

int xrc_client_open(struct hca *hca, int fd, int flags, struct xrc_table **table)
{
	struct adapter *adapter = adapter_of(hca);
	struct adapter_xrc_open request = { .may_create = flags & O_CREAT,
					    .must_create = flags & O_EXCL };
	struct control_message reply = { 0 };
	int id = adapter->lost ? -EIO
			       : control_call(&adapter->daemon,
					      &CONTROL_MESSAGE(ADAPTER_XRC_OPEN, &request,
							       .fd_count = fd >= 0, .fds = { fd }),
					      &reply);

	if (id == -EAGAIN)
		return refusal(id, "the file has no domain, and O_CREAT is not set");
	if (id == -EINVAL)
		return refusal(id, "the file has a domain, and O_EXCL is set");
	if (id < 0)
		return id;
	*table = shared_memory_map(reply.fds[0], sizeof **table, true);
	control_close_fds(&reply);
	return id;
}

int xrc_client_ask(struct hca *hca, const struct xrc_request *request)
{
	struct adapter *adapter = adapter_of(hca);

	if (adapter->lost)
		return -EIO;
	return control_call(&adapter->daemon, &CONTROL_MESSAGE(ADAPTER_XRC_REQUEST, request), NULL);
}

void xrc_client_unmap(struct xrc_table *table)
{
	shared_memory_unmap(table, sizeof *table);
}
