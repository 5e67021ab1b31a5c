/* The manager's life, and what comes to it on QP 0: answers, traps and other managers' questions.
 */
#include <errno.h>
#include <stdlib.h>

#include "subnet/manager/state.h"

#define SMP_TIMEOUT_NS (200 * NS_PER_MS)
enum { SMP_RETRIES = 3 };
/* OpenSM will not stand by for a manager whose key differs from its own, and this is its default.
 */
enum { USUAL_SM_KEY = 1 };

static bool send_smp(struct mad_agent *agent, const struct smp *smp, struct mad_message message)
{
	uint8_t mad[MAD_SIZE];

	smp_encode(smp, mad);
	message.bytes = mad;
	message.size = sizeof mad;
	return mad_agent_send(agent, &message) == 0;
}

uint64_t manager_ask(struct manager *manager, uint8_t through, struct smp *smp)
{
	smp->base_version = MAD_BASE_VERSION;
	smp->mgmt_class = MAD_CLASS_SMP_DIRECTED;
	smp->class_version = SMP_CLASS_VERSION;
	smp->tid = mad_agent_next_tid(&manager->directed);
	smp->dr_slid = smp->dr_dlid = LID_PERMISSIVE;
	smp->hop_count = through != 0;
	smp->path[1] = through;
	manager->activity++;
	return send_smp(&manager->directed, smp,
			(struct mad_message){ .address = { .lid = LID_PERMISSIVE },
					      .timeout_ns = SMP_TIMEOUT_NS,
					      .retries = SMP_RETRIES })
		       ? smp->tid
		       : 0;
}

/* With the highest priority, so that no other manager expects to take over. */
struct sm_info manager_info(const struct manager *manager)
{
	return (struct sm_info){ .guid = manager->ports[0].node.port_guid,
				 .activity = manager->activity,
				 .priority = SM_HIGHEST_PRIORITY,
				 .state = SM_STATE_MASTER };
}

static void take_trap(struct manager *manager, struct notice notice)
{
	uint8_t number = port_with_lid(manager, notice.issuer_lid);

	if (notice.is_generic && notice.trap == TRAP_LINK_CHANGED)
		sweep_begin(manager);
	if (notice.is_generic && notice.trap == TRAP_CAPABILITIES_CHANGED &&
	    number != SUBNET_NO_PORT)
		manager->ports[number].own.capabilities = notice.capabilities;
}

/* A manager that stands by takes the master for dead unless its activity count moves. */
static void describe_self(struct manager *manager, struct smp *smp)
{
	struct sm_info info;

	manager->activity++;
	info = manager_info(manager);
	info.sm_key = USUAL_SM_KEY;
	sm_info_encode(&info, smp->data);
	smp->status = smp->method == MAD_METHOD_GET ? 0 : MAD_STATUS_BAD_VALUE;
	smp->method = MAD_METHOD_GET_RESPONSE;
	smp->returning = smp->mgmt_class == MAD_CLASS_SMP_DIRECTED;
}

static void take_request(struct manager *manager, struct mad_agent *agent,
			 const struct mad_message *message)
{
	struct smp smp = smp_decode(message->bytes);

	if (smp.method == MAD_METHOD_TRAP) {
		take_trap(manager, notice_decode(smp.data));
		smp.method = MAD_METHOD_TRAP_REPRESS;
	} else {
		describe_self(manager, &smp);
	}
	send_smp(agent, &smp,
		 (struct mad_message){ .address = message->address, .owner = message->owner });
}

static void receive_by_lid(struct mad_agent *agent, const struct mad_message *message)
{
	take_request(container_of(agent, struct manager, by_lid), agent, message);
}

static void receive_directed(struct mad_agent *agent, const struct mad_message *message)
{
	struct manager *manager = container_of(agent, struct manager, directed);
	struct smp smp = smp_decode(message->bytes);

	if (smp.method == MAD_METHOD_GET_RESPONSE)
		sweep_continue(manager, smp.tid, &smp);
	else
		take_request(manager, agent, message);
}

static void directed_expired(struct mad_agent *agent, const struct mad_message *message)
{
	sweep_continue(container_of(agent, struct manager, directed),
		       mad_header_decode(message->bytes).tid, NULL);
}

static int register_agents(struct manager *manager)
{
	struct mad_agent *agents[] = { &manager->directed, &manager->by_lid, &manager->sa };

	manager->directed = (struct mad_agent){
		.qpn = SMP_QPN,
		.mgmt_class = MAD_CLASS_SMP_DIRECTED,
		.class_version = SMP_CLASS_VERSION,
		.methods = { MAD_METHOD_BIT(MAD_METHOD_GET) | MAD_METHOD_BIT(MAD_METHOD_SET) },
		.receive = receive_directed,
		.expired = directed_expired,
	};
	manager->by_lid = (struct mad_agent){
		.qpn = SMP_QPN,
		.mgmt_class = MAD_CLASS_SMP,
		.class_version = SMP_CLASS_VERSION,
		.methods = { manager->directed.methods[0] | MAD_METHOD_BIT(MAD_METHOD_TRAP) },
		.receive = receive_by_lid,
	};
	manager->sa = (struct mad_agent){ .qpn = MAD_QPN,
					  .mgmt_class = MAD_CLASS_SA,
					  .class_version = SA_CLASS_VERSION,
					  .methods = { UINT64_MAX, UINT64_MAX },
					  .uses_rmpp = true,
					  .receive = sa_receive };
	for (size_t i = 0; i < ARRAY_SIZE(agents); i++) {
		int error = mad_agent_register(agents[i], manager->port);

		if (error) {
			while (i--)
				mad_agent_unregister(agents[i]);
			return error;
		}
	}
	return 0;
}

int manager_start(struct subnet *subnet, struct timer_queue *timers, uint64_t (*now_ns)(void),
		  struct manager **started)
{
	struct manager *manager = calloc(1, sizeof *manager);
	int error;

	if (!manager)
		return -ENOMEM;
	manager->port = subnet_port_at(subnet, 0);
	manager->timers = timers;
	manager->now_ns = now_ns;
	error = groups_init(manager);
	if (!error)
		error = register_agents(manager);
	if (error) {
		groups_free(manager);
		free(manager);
		return error;
	}
	subnet_port_set_manager(manager->port, true);
	sweep_init(manager);
	sweep_begin(manager);
	*started = manager;
	return 0;
}

void manager_stop(struct manager *manager)
{
	subnet_port_set_manager(manager->port, false);
	timer_stop(manager->timers, &manager->retry);
	mad_agent_unregister(&manager->sa);
	mad_agent_unregister(&manager->by_lid);
	mad_agent_unregister(&manager->directed);
	groups_free(manager);
	free(manager);
}
