#include "tap/courier.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

struct parcel {
	struct courier *courier;
	struct list link;
	struct timer timer;
	uint64_t lane;
	uint64_t earliest_ns; /* being overtaken does not cut a delay short */
	alignas(max_align_t) uint8_t packet[];
};

void courier_init(struct courier *courier, struct timer_queue *timers, size_t packet_size,
		  void (*deliver)(struct courier *courier, void *packet))
{
	*courier = (struct courier){ .timers = timers,
				     .deliver = deliver,
				     .packet_size = packet_size };
	list_init(&courier->under_way);
	list_init(&courier->held);
}

void courier_finish(struct courier *courier)
{
	list_splice(&courier->under_way, &courier->held);
	list_for_each_safe(parcel, &courier->under_way, struct parcel, link) {
		timer_stop(courier->timers, &parcel->timer);
		free(parcel);
	}
	list_init(&courier->under_way);
	courier->count = 0;
}

static void arrive(struct timer *timer)
{
	struct parcel *parcel = container_of(timer, struct parcel, timer);
	struct courier *courier = parcel->courier;

	list_remove(&parcel->link);
	courier->count--;
	courier->deliver(courier, parcel->packet);
	free(parcel);
}

static int post(struct courier *courier, const void *packet, uint64_t lane, uint64_t due_ns,
		uint64_t hold_ns)
{
	struct parcel *parcel = courier->count < COURIER_MAX_PARCELS
					? malloc(sizeof *parcel + courier->packet_size)
					: NULL;

	if (!parcel)
		return -ENOBUFS;
	*parcel = (struct parcel){ .courier = courier, .lane = lane, .earliest_ns = due_ns };
	memcpy(parcel->packet, packet, courier->packet_size);
	list_append(hold_ns ? &courier->held : &courier->under_way, &parcel->link);
	courier->count++;
	timer_init(&parcel->timer, arrive);
	timer_start(courier->timers, &parcel->timer, due_ns + hold_ns);
	return 0;
}

/* Lets the held parcels of `lane` follow a packet that arrives at `due_ns`. */
static void overtake(struct courier *courier, uint64_t lane, uint64_t due_ns)
{
	list_for_each_safe(parcel, &courier->held, struct parcel, link) {
		if (parcel->lane != lane || parcel->timer.deadline_ns < due_ns)
			continue;
		list_remove(&parcel->link);
		list_append(&courier->under_way, &parcel->link);
		timer_start(courier->timers, &parcel->timer, MAX_OF(due_ns, parcel->earliest_ns));
	}
}

static bool holds_any(const struct courier *courier, uint64_t lane)
{
	list_for_each(parcel, &courier->held, struct parcel, link)
		if (parcel->lane == lane)
			return true;
	return false;
}

int courier_send(struct courier *courier, const void *packet, uint64_t lane,
		 const struct fault_verdict *verdict, uint64_t now_ns)
{
	if (verdict->drop)
		return 0;

	uint64_t due_ns = now_ns + verdict->delay_ns;
	/* If every packet waited for the next, all would be late and none out of order. */
	uint64_t hold_ns = holds_any(courier, lane) ? 0 : verdict->reorder_ns;
	int error = post(courier, packet, lane, due_ns, hold_ns);

	if (!error && !hold_ns)
		overtake(courier, lane, due_ns);
	for (uint32_t i = 0; i < verdict->copies && !error; i++)
		error = post(courier, packet, lane, due_ns + verdict->copy_delay_ns, hold_ns);
	return error;
}
