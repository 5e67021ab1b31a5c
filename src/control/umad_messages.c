#include "control/umad_messages.h"

#include <errno.h>
#include <string.h>

#include "base/shared_memory.h"

int umad_pack(struct control_message *message, enum umad_message_type type,
	      struct umad_packet *packet, const void *bytes, size_t size)
{
	void *mapping;
	int fd;

	*message = CONTROL_MESSAGE(type, packet, );
	if (size > UMAD_MAX_SIZE)
		return -ENOMEM;
	packet->size = (uint32_t)size;
	memcpy(packet->mad, bytes, MIN_OF(size, sizeof packet->mad));
	if (size <= sizeof packet->mad)
		return 0;
	fd = shared_memory_publish("nohca-mad", size, &mapping);
	if (fd < 0)
		return fd;
	memcpy(mapping, bytes, size);
	shared_memory_unmap(mapping, size);
	message->fds[message->fd_count++] = fd;
	return 0;
}

const uint8_t *umad_map(const struct control_message *message)
{
	const struct umad_packet *packet = message->body;

	if (packet->size <= sizeof packet->mad)
		return packet->mad;
	if (packet->size > UMAD_MAX_SIZE || !message->fd_count)
		return NULL;
	return shared_memory_map(message->fds[0], packet->size, false);
}

void umad_unmap(const struct control_message *message, const uint8_t *bytes)
{
	const struct umad_packet *packet = message->body;

	if (bytes != packet->mad)
		shared_memory_unmap(bytes, packet->size);
}
