/* Short queues of messages. A full one refuses the newest. */
#include "ipoib/internal.h"

/* Enough for the fragments of the largest IP packet, or for two whole ones. */
enum { MAX_MESSAGES = 64, MAX_BYTES = 2 * IPOIB_MAX_MESSAGE };

void queue_init(struct message_queue *queue)
{
	*queue = (struct message_queue){ 0 };
	list_init(&queue->messages);
}

void queue_add(struct ipoib_port *port, struct message_queue *queue, const uint8_t *message,
	       size_t size)
{
	bool fits = queue->count < MAX_MESSAGES && queue->bytes + size <= MAX_BYTES;
	struct waiting_message *copy = fits ? port_allocate(port, sizeof *copy + size) : NULL;

	if (!copy) {
		port->counters[IPOIB_DROPPED_WAITING_FULL]++;
		return;
	}
	copy->size = size;
	memcpy(copy->bytes, message, size);
	list_append(&queue->messages, &copy->link);
	queue->count++;
	queue->bytes += size;
	port->changed = true;
}

struct waiting_message *queue_take(struct message_queue *queue)
{
	struct waiting_message *message =
		list_first(&queue->messages, struct waiting_message, link);

	if (message) {
		list_remove(&message->link);
		queue->count--;
		queue->bytes -= message->size;
	}
	return message;
}

void queue_drop(struct ipoib_port *port, struct message_queue *queue, enum ipoib_counter why)
{
	for (struct waiting_message *message; (message = queue_take(queue));) {
		port->counters[why]++;
		port_release(port, message);
	}
}

void queue_send_datagrams(struct ipoib_port *port, struct message_queue *queue,
			  struct ipoib_route *route)
{
	for (struct waiting_message *message; (message = queue_take(queue));) {
		transmit_datagram(port, route, message->bytes, message->size);
		port_release(port, message);
	}
}
