#include "control/sanity.h"

#include <sys/socket.h>

#include "control/adapter_messages.h"
#include "control/cm_messages.h"
#include "control/ib_messages.h"
#include "control/stream_messages.h"
#include "control/tap_messages.h"
#include "control/umad_messages.h"

enum { MAX_ERRNO = 4095 };

static bool are_flags(const bool *const *flags)
{
	while (*flags && *(const uint8_t *)*flags <= 1)
		flags++;
	return !*flags;
}

#define ARE_FLAGS(...) are_flags((const bool *const[]){ __VA_ARGS__, NULL })
#define BODY(message, type) ((const struct type *)(message)->body)

static bool path_is_sane(const struct path_record *path)
{
	return ARE_FLAGS(&path->raw_traffic, &path->reversible);
}

static bool cm_command_is_sane(const struct cm_command *command)
{
	const struct mpa_wishes *mpa = &command->id.mpa;

	return ARE_FLAGS(&command->send_only, &mpa->crc, &mpa->markers, &mpa->revision_1);
}

static bool ib_command_is_sane(const struct ib_command *command)
{
	if (command->operation == IB_DO_JOIN)
		return ARE_FLAGS(&command->group.proxy);
	return ARE_FLAGS(&command->offer.srq) && path_is_sane(&command->path);
}

static bool passage_is_sane(const struct tap_passage *passage)
{
	return ARE_FLAGS(&passage->to.has_grh, &passage->is_on_wire, &passage->is_received,
			 &passage->is_copy, &passage->is_judged);
}

bool request_is_sane(const struct control_message *request)
{
	switch (request->type) {
	case CORE_START_RUN:
		return ARE_FLAGS(&BODY(request, core_run_request)->kind_is_given);
	case CORE_LINK:
		return ARE_FLAGS(&BODY(request, core_link)->plugged,
				 &BODY(request, core_link)->names_adapter);
	case UMAD_OPEN:
		return ARE_FLAGS(&BODY(request, umad_open)->is_issm,
				 &BODY(request, umad_open)->waits);
	case CM_CALL:
	case CM_POST:
		return cm_command_is_sane(request->body);
	case IB_CALL:
		return ib_command_is_sane(request->body);
	case TAP_ADD_RULE:
		return ARE_FLAGS(&BODY(request, tap_new_rule)->seed_is_given);
	case TAP_TRAIN:
		return passage_is_sane(request->body);
	case TAP_STRIKE:
		return ARE_FLAGS(&BODY(request, tap_strike)->kills);
	default:
		return true;
	}
}

static bool has_shape(const struct control_message *message, size_t size, unsigned fd_count)
{
	return message->size == size && message->fd_count == fd_count;
}

static bool device_is_sane(const struct device_info *device)
{
	for_each_limit_key(key) {
		if (!limit_is_possible(key, limit_get(&device->limits, key)))
			return false;
	}
	return memchr(device->name, '\0', sizeof device->name) && device->kind <= DEVICE_IB &&
	       device->index < CORE_MAX_ADAPTERS && device->mtu_code >= IBV_MTU_256 &&
	       device->mtu_code <= IBV_MTU_4096 && device->gid_count <= DEVICE_MAX_GIDS &&
	       ARE_FLAGS(&device->port_down, &device->unplugged);
}

static bool devices_are_sane(const struct control_message *reply)
{
	const struct device_info *devices = reply->body;
	size_t count = reply->size / sizeof *devices;

	for (size_t i = 0; i < count; i++)
		if (!device_is_sane(&devices[i]))
			return false;
	return has_shape(reply, count * sizeof *devices, 0);
}

static bool attachment_is_sane(const struct control_message *reply)
{
	const struct adapter_attached *attached = reply->body;

	if (reply->size != sizeof *attached || !device_is_sane(&attached->info))
		return false;

	const struct device_info *device = &attached->info;
	bool has_extra =
		device->kind == DEVICE_IB || (device->kind == DEVICE_ROCE && device->netdev);

	return attached->slot && attached->slot < qpn_slot(QPN_MULTICAST) &&
	       attached->subnet_port < SUBNET_PORTS && reply->fd_count == 1U + has_extra;
}

static bool update_is_sane(const struct control_message *message)
{
	const struct cm_update *update = message->body;

	if (!has_shape(message, sizeof *update, 0) || update->wanted.count > CONTROL_MAX_FDS)
		return false;
	for (unsigned i = 0; i < update->wanted.count; i++)
		if (update->wanted.families[i] != AF_INET && update->wanted.families[i] != AF_INET6)
			return false;
	return ARE_FLAGS(&update->has_event, &update->snapshot.has_path);
}

static bool ruling_is_sane(const struct tap_ruling *ruling)
{
	const struct fault_verdict *verdict = &ruling->verdict;

	return ARE_FLAGS(&verdict->drop, &verdict->corrupt, &verdict->kill, &verdict->unplug);
}

/* Of a reply whose status is 0 or a count. */
static bool success_is_sane(const struct control_message *reply)
{
	switch (reply->type) {
	case CORE_HELLO:
		return !reply->status && has_shape(reply, sizeof(struct core_welcome), 0);
	case CORE_LIST_DEVICES:
		return !reply->status && devices_are_sane(reply);
	case UMAD_OPEN:
	case UMAD_SEND:
	case ADAPTER_MEMBERSHIP:
	case ADAPTER_XRC_REQUEST:
		return !reply->status;
	case ADAPTER_ATTACH:
		return !reply->status && attachment_is_sane(reply);
	case ADAPTER_FIND:
		return has_shape(reply,
				 offsetof(struct adapter_found, link_ids) +
					 (size_t)reply->status * sizeof(uint32_t),
				 0);
	case ADAPTER_XRC_OPEN:
		return has_shape(reply, 0, 1);
	case STREAM_JUDGE:
		return has_shape(reply, sizeof(struct stream_verdict), 0) &&
		       ARE_FLAGS(&BODY(reply, stream_verdict)->kills,
				 &BODY(reply, stream_verdict)->unplugs);
	case CM_CALL:
		return !reply->status && update_is_sane(reply);
	case IB_CALL:
		return !reply->status && has_shape(reply, sizeof(union ib_reply), 0);
	case TAP_TRAIN:
		return has_shape(reply, sizeof(struct tap_ruling), 0) &&
		       ruling_is_sane(reply->body);
	default:
		return true;
	}
}

bool reply_is_sane(const struct control_message *reply)
{
	if (reply->status >= 0)
		return success_is_sane(reply);
	return reply->status >= -MAX_ERRNO && !reply->fd_count &&
	       (reply->type != CM_CALL || !reply->size || update_is_sane(reply));
}

static bool start_is_sane(const struct stream_start *start)
{
	const struct mpa_terms *terms = &start->terms;

	return ARE_FLAGS(&start->taps_received, &terms->initiator, &terms->crc,
			 &terms->send_markers, &terms->receive_markers);
}

static bool ib_event_is_sane(const struct ib_event *event)
{
	return ARE_FLAGS(&event->offer.srq) && event->offer.private_size <= CM_MAD_PRIVATE_MAX &&
	       (event->type != IB_EVENT_GROUP || ARE_FLAGS(&event->group.proxy)) &&
	       ((event->type != IB_EVENT_PATH && event->type != IB_EVENT_REQUEST) ||
		path_is_sane(&event->path));
}

bool notice_is_sane(const struct control_message *notice)
{
	switch (notice->type) {
	case UMAD_RECEIVED:
		return notice->size == sizeof(struct umad_packet);
	case ADAPTER_LINK_UP:
		return has_shape(notice, sizeof(struct adapter_link), ADAPTER_FD_RINGS + 1);
	case ADAPTER_LINK_DOWN:
		return has_shape(notice, sizeof(struct adapter_link), 0);
	case ADAPTER_CHANGED:
		return has_shape(notice, sizeof(struct device_info), 0) &&
		       device_is_sane(notice->body);
	case ADAPTER_PORT_EVENTS:
		return has_shape(notice, sizeof(uint32_t), 0);
	case ADAPTER_REVIEW:
		return has_shape(notice, 0, 0);
	case STREAM_START:
		return has_shape(notice, sizeof(struct stream_start), 1) &&
		       start_is_sane(notice->body);
	case STREAM_STOP:
	case STREAM_CUT:
	case STREAM_MEND:
		return has_shape(notice, sizeof(struct stream_name), 0);
	case CM_NOTICE:
	case CM_RETURN:
		return update_is_sane(notice);
	case IB_NOTICE:
		return has_shape(notice, sizeof(struct ib_event), 0) &&
		       ib_event_is_sane(notice->body);
	default:
		return false;
	}
}
