/* The calls on ids. Each finds its id and does its work under the lock. */
#include "device/cm_records.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "control/mpa_wishes.h"

static bool may_bind_low_ports(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { 0 } };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[0].effective & CAP_TO_MASK(CAP_NET_BIND_SERVICE);
}

static bool ipv6_only_by_default(void)
{
	static char setting;

	if (!setting) {
		int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/sys/net/ipv6/bindv6only",
				      O_RDONLY | O_CLOEXEC);

		if (fd < 0 || syscall(SYS_read, fd, &setting, sizeof setting) <= 0)
			setting = '0';
		control_close_fd(&fd);
	}
	return setting == '1';
}

/* Takes the lock, whatever the outcome. */
static int enter(const struct cm_channel *channel, uint32_t handle, struct cm_record **record)
{
	cm_lock();
	if (channel->inherited)
		return -EACCES;
	if (cm_record_find(handle, record) < 0)
		return -ENOENT;
	return (*record)->channel == channel ? 0 : -EINVAL;
}

static int leave(int status)
{
	cm_unlock();
	return status;
}

int cm_client_create(struct cm_channel *channel, uint64_t uid, enum cm_port_space space,
		     enum ibv_qp_type qp_type)
{
	static uint64_t last_key;
	struct cm_origin origin = { .space = space,
				    .qp_type = qp_type,
				    .privileged = may_bind_low_ports() };

	if (!cm_port_space_name(space) ||
	    mpa_wishes_parse(&origin.mpa, getenv(MPA_WISHES_VARIABLE)))
		return -EINVAL;
	if (space != CM_SPACE_IB)
		origin.qp_type = space == CM_SPACE_TCP ? IBV_QPT_RC : IBV_QPT_UD;
	cm_lock();
	if (channel->inherited)
		return leave(-EACCES);
	origin.key = last_key += CM_KEY_STEP;
	origin.v6_only = ipv6_only_by_default();

	struct cm_record *record;
	int error = cm_record_new(channel, &origin, &record);

	if (error)
		return leave(error);
	record->uid = uid;
	return leave((int)record->handle);
}

int cm_client_destroy(struct cm_channel *channel, uint32_t handle)
{
	struct cm_record *record;
	int status = enter(channel, handle, &record);

	if (status == 0) {
		status = record->events_taken;
		cm_session_destroy(record);
	}
	return leave(status);
}

int cm_client_migrate(struct cm_channel *channel, uint32_t handle)
{
	struct cm_record *record;
	int status = enter(channel, handle, &record);

	if (status == -EINVAL) /* it is another channel's */
		status = cm_record_move(record, channel);
	return leave(status < 0 ? status : record->events_taken);
}

/* Spares the round trip of a call that cannot be refused, and changes the snapshot as it would. */
static bool post_if_sure(struct cm_record *record, enum cm_operation operation)
{
	struct cm_snapshot *snapshot = &record->snapshot;

	if (cm_session_is_lost())
		return false;
	if (operation == CM_DO_ESTABLISH && snapshot->sure == CM_SURE_TO_ESTABLISH)
		snapshot->sure = CM_SURE_TO_DISCONNECT;
	else if (operation == CM_DO_DISCONNECT && snapshot->sure == CM_SURE_TO_DISCONNECT)
		snapshot->init.qp_attr_mask = snapshot->rtr.qp_attr_mask =
			snapshot->rts.qp_attr_mask = 0;
	else
		return false;
	cm_session_post(record, operation);
	return true;
}

static int call(struct cm_record *record, struct cm_command *command)
{
	if (post_if_sure(record, command->operation))
		return 0;

	int status = record->native ? -EAFNOSUPPORT : cm_session_call(record, command);
	enum cm_operation operation = command->operation;

	if (operation == CM_DO_LISTEN ||
	    ((operation == CM_DO_BIND || operation == CM_DO_RESOLVE_ADDR) && command->source.port))
		record->port_is_public = true;
	return status;
}

int cm_client_call(struct cm_channel *channel, uint32_t handle, struct cm_command *command)
{
	struct cm_record *record;
	int status = enter(channel, handle, &record);

	if (status == 0)
		status = call(record, command);
	return leave(status == -EINPROGRESS ? cm_record_await_return(record) : status);
}

int cm_client_accept(struct cm_channel *channel, uint32_t handle, uint64_t uid,
		     const struct cm_conn_param *param)
{
	struct cm_command command = { .operation = CM_DO_ACCEPT, .param = *param };
	struct cm_record *record;
	int status = enter(channel, handle, &record);

	if (status == 0)
		status = call(record, &command);
	if (status == 0 || status == -EINPROGRESS)
		record->uid = uid;
	return leave(status == -EINPROGRESS ? cm_record_await_return(record) : status);
}

int cm_client_bind_native(struct cm_channel *channel, uint32_t handle)
{
	struct cm_record *record;
	int status = enter(channel, handle, &record);

	if (status < 0)
		return leave(status);
	if (record->native || record->snapshot.source.family != AF_UNSPEC)
		return leave(-EINVAL);
	record->native = true;
	return leave(0);
}

int cm_client_query(struct cm_channel *channel, uint32_t handle, struct cm_snapshot *snapshot)
{
	struct cm_record *record;
	int status = enter(channel, handle, &record);

	if (status < 0)
		return leave(status);
	*snapshot = record->snapshot;
	return leave(record->origin.space);
}

int cm_client_inject(struct cm_channel *channel, uint32_t handle, uint32_t type, int32_t status,
		     uint64_t argument)
{
	const struct cm_event event = { .type = type, .status = status };
	struct cm_record *record;
	int error = enter(channel, handle, &record);

	if (error)
		return leave(error);

	struct cm_pending *pending = cm_pending_new(record, &event);

	if (!pending)
		return leave(-ENOMEM);
	pending->argument = argument;
	return leave(0);
}

int cm_client_join(struct cm_channel *channel, uint32_t handle, uint64_t uid,
		   const struct cm_address *group, bool send_only)
{
	struct cm_command command = { .operation = CM_DO_JOIN,
				      .send_only = send_only,
				      .destination = *group };
	struct cm_record *record;
	struct cm_membership *membership;
	int status = enter(channel, handle, &record);

	if (status == 0)
		status = cm_membership_new(record, uid, &membership);
	if (status < 0)
		return leave(status);
	command.number = membership->number;
	status = call(record, &command);
	if (status == 0)
		return leave((int)membership->handle);
	cm_membership_free(membership);
	return leave(status);
}

int cm_client_leave(struct cm_channel *channel, uint32_t handle)
{
	struct cm_command command = { .operation = CM_DO_LEAVE };
	struct cm_membership *membership;

	cm_lock();
	if (channel->inherited)
		return leave(-EACCES);
	if (cm_membership_find(handle, &membership) < 0)
		return leave(-ENOENT);
	if (membership->record->channel != channel)
		return leave(-EINVAL);
	command.number = membership->number;

	int status = call(membership->record, &command);
	int events_taken = membership->events_taken;

	if (status < 0 && status != -ENODEV)
		return leave(status);
	cm_membership_free(membership);
	return leave(events_taken);
}
