/* The insides of a subnet, for the files that make up its hardware. */
#pragma once

#include "subnet/mad_agent.h"
#include "subnet/subnet.h"
#include "wire/pma.h"

/* One end of a cable, or the switch's own port. */
struct port_end {
	struct port_info info;
	bool disabled;
	uint64_t cleared[PMA_TRAFFIC_COUNTERS]; /* the totals when each was last cleared */
	uint8_t link_downed;
};

/* A port of the switch, its cable, and the adapter there if it is `present`. */
struct subnet_port {
	struct subnet *subnet;
	uint8_t number;
	bool present, plugged;
	uint64_t guid; /* stays when the adapter goes */
	char description[NODE_DESCRIPTION_SIZE];
	uint8_t mtu_code; /* the most that the adapter takes */
	void *context;
	struct port_end own, facing; /* the adapter's end and the switch's; port 0 has only `own` */
	uint64_t lease_end_ns;	     /* of the M_Key: 0 until someone tries a wrong one */
	struct port_traffic mads;
	struct list agents;
	struct mad_agent traps;
	uint64_t trap_tid;
};

struct subnet {
	const struct subnet_host *host;
	struct timer_queue *timers;
	struct subnet_tables *tables;
	struct subnet_counters counters;
	struct switch_info switch_info;
	struct list smps, others; /* packets under way; the first have a lane of their own */
	struct timer carrier;
	struct timer link_trap; /* runs while one is held back */
	uint64_t burst_ends_ns;
	unsigned burst_traps;
	bool trap_is_due, change_was_read; /* both since `port_changed` was last set */
	bool changed_again;		   /* a link has, since the switch set its bit */
	uint32_t last_agent_id;
	struct subnet_port ports[SUBNET_PORTS];
};

static inline struct port_table *table_of(const struct subnet_port *port)
{
	return &port->subnet->tables->ports[port->number];
}

static inline bool is_switch(const struct subnet_port *port)
{
	return port->number == SWITCH_PORT;
}

/* port.c */

/* Gives both ends what they have when the power comes on. */
void port_power_on(struct subnet_port *port);
/* Takes the link down, and brings it up to INIT again if it can come up. */
void port_retrain(struct subnet_port *port);
/* Brings the port's table up to date and tells the host, adding `events` to those that it sees. */
void port_publish(struct subnet_port *port, unsigned events);
/* Does a Set of PortInfo on one of the port's ends, and gives the MAD's status. */
uint16_t port_configure(struct subnet_port *port, struct port_end *end,
			const struct port_info *wanted);

/* trap.c */

void traps_init(struct subnet *subnet);
void trap_link_changed(struct subnet *subnet);
/* That trap waits until the switch has been told where the manager is. */
void trap_send_if_due(struct subnet *subnet);
/* The manager has set the switch's SwitchInfo. */
void trap_repeat_if_missed(struct subnet *subnet);
void trap_capabilities_changed(struct subnet_port *port);

/* switch.c */

void switch_init(struct subnet *subnet);
void switch_discard_packets(struct subnet *subnet);
/* Whether a port may send this directed SMP at all. */
bool switch_route_is_valid(const struct subnet_port *from, const struct smp *smp);

/* A packet at the port that it is for. */
struct arrival {
	struct subnet_port *port;
	uint8_t local_port; /* by which it came into that adapter or the switch */
	const struct subnet_packet *packet;
	struct mad_header header;
	struct mad_address sender;
};

/* sma.c and pma.c: each gives whether the MAD was its to deal with. */

bool sma_receive(const struct arrival *arrival);
bool pma_receive(const struct arrival *arrival);

/* mad_agent.c */

void agents_receive(const struct arrival *arrival);

/* Sends one MAD, with no more checks. */
void mad_transmit(struct subnet_port *port, const struct mad_address *to, uint64_t owner,
		  const uint8_t mad[MAD_SIZE]);
/* Turns `mad`, a copy of the request with any data filled in, into the response and sends it. */
void mad_answer(const struct arrival *request, uint8_t mad[MAD_SIZE], uint16_t status);
