#include "rig.h"

#include <stdlib.h>

struct rig rig;

static uint64_t now_ns(void)
{
	return rig.now_ns;
}

static void transmit(struct subnet *subnet, const struct subnet_packet *packet)
{
	for (unsigned copies = rig.copies ? rig.copies(packet) : 1; copies; copies--)
		subnet_carry(subnet, packet);
}

static void port_changed(void *context, unsigned events)
{
	(void)context;
	(void)events;
}

static void routes_changed(void)
{
}

static struct port_traffic traffic(void *context)
{
	return ((struct adapter *)context)->traffic;
}

static const struct subnet_host host = { now_ns, transmit, port_changed, routes_changed, traffic };

static void receive(struct mad_agent *agent, const struct mad_message *message)
{
	struct user *user = container_of(agent, struct user, agent);

	free(user->bytes);
	user->bytes = memcpy(malloc(message->size), message->bytes, message->size);
	user->size = message->size;
	user->from = message->address;
	user->received++;
}

static void expired(struct mad_agent *agent, const struct mad_message *message)
{
	(void)message;
	container_of(agent, struct user, agent)->expired++;
}

int user_register(struct user *user, int adapter)
{
	user->agent.receive = receive;
	user->agent.expired = expired;
	return mad_agent_register(&user->agent, rig.adapters[adapter].port);
}

void user_unregister(struct user *user)
{
	mad_agent_unregister(&user->agent);
	free(user->bytes);
}

int rig_up_unmanaged(void **state)
{
	(void)state;
	memset(&rig, 0, sizeof rig);
	rig.now_ns = NS_PER_S;
	assert_int_equal(
		subnet_create(&(struct subnet_config){ &host, &rig.timers, &rig.tables, 99 },
			      &rig.subnet),
		0);
	for (int i = 0; i < ADAPTERS; i++) {
		struct adapter *adapter = &rig.adapters[i];

		assert_int_equal(
			subnet_port_add(rig.subnet,
					&(struct subnet_adapter){
						100 + i, (char[]){ (char)('a' + i), 0 }, 0 },
					adapter, &adapter->port),
			0);
		adapter->table = subnet_port_table(adapter->port);
		adapter->gsi.agent = (struct mad_agent){ .qpn = MAD_QPN, .uses_rmpp = true };
		assert_int_equal(user_register(&adapter->smp, i), 0);
		assert_int_equal(user_register(&adapter->gsi, i), 0);
	}
	return 0;
}

void rig_start_manager(void)
{
	assert_int_equal(manager_start(rig.subnet, &rig.timers, now_ns, &rig.manager), 0);
	rig_advance(0);
}

int rig_up(void **state)
{
	rig_up_unmanaged(state);
	rig_start_manager();
	return 0;
}

int rig_down(void **state)
{
	(void)state;
	for (int i = 0; i < ADAPTERS; i++) {
		user_unregister(&rig.adapters[i].smp);
		user_unregister(&rig.adapters[i].gsi);
		subnet_port_remove(rig.adapters[i].port);
	}
	if (rig.manager)
		manager_stop(rig.manager);
	subnet_destroy(rig.subnet);
	return rig.timers.count != 0;
}

/* The switch takes a nanosecond's rest now and then. */
void rig_advance(uint64_t duration_ns)
{
	uint64_t end_ns = rig.now_ns + duration_ns, next_ns;

	while ((next_ns = timer_queue_deadline(&rig.timers)) <= MAX_OF(end_ns, rig.now_ns + 1)) {
		rig.now_ns = MAX_OF(rig.now_ns, next_ns);
		timer_queue_run(&rig.timers, rig.now_ns);
	}
	rig.now_ns = MAX_OF(rig.now_ns, end_ns);
}

bool user_ask(struct user *user, struct mad_address to, uint8_t mad[MAD_SIZE])
{
	struct mad_header header = mad_header_decode(mad);
	unsigned before = user->received;

	header.tid = mad_agent_next_tid(&user->agent);
	mad_header_encode(&header, mad);
	assert_int_equal(
		mad_agent_send(&user->agent, &(struct mad_message){ .address = to,
								    .bytes = mad,
								    .size = MAD_SIZE,
								    .timeout_ns = NS_PER_S }),
		0);
	rig_advance(0);
	mad_agent_cancel(&user->agent, header.tid);
	return user->received > before;
}

int ask_smp(int adapter, uint16_t lid, struct smp *smp)
{
	struct user *user = &rig.adapters[adapter].smp;
	struct smp request = *smp;
	uint8_t mad[MAD_SIZE];

	request.base_version = MAD_BASE_VERSION;
	request.mgmt_class = lid == LID_PERMISSIVE ? MAD_CLASS_SMP_DIRECTED : MAD_CLASS_SMP;
	request.class_version = smp->class_version ? smp->class_version : SMP_CLASS_VERSION;
	request.dr_slid = request.dr_dlid = LID_PERMISSIVE;
	smp_encode(&request, mad);
	if (!user_ask(user, (struct mad_address){ .lid = lid }, mad))
		return NO_ANSWER;
	*smp = smp_decode(user->bytes);
	return smp->status;
}

int ask_sa(int adapter, enum mad_method method, enum sa_attribute attribute, uint64_t components,
	   const struct layout *layout, const void *record)
{
	struct user *user = &rig.adapters[adapter].gsi;
	uint8_t mad[MAD_SIZE];

	sa_request_start(mad, method, attribute, 0, components);
	if (layout)
		layout_encode(layout, record, mad + SA_DATA_OFFSET);
	if (!user_ask(user, gsi_at(SWITCH_LID), mad))
		return NO_ANSWER;
	assert_int_equal(mad_header_decode(user->bytes).method, mad_response_method(method));
	return mad_header_decode(user->bytes).status;
}
