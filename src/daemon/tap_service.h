/*
 * The tap: packets pass here, to be judged by the fault rules, drawn in the ladders and
 * written to the captures of the runs that it concerns. Those are its sender's and its recipient's
 * run, and the runs that they are nested in, and the fabric has its own. An `owner` is a run's id,
 * or 0.
 */
#pragma once

#include <jansson.h>

#include "cm/id.h"
#include "daemon/client.h"
#include "daemon/node.h"
#include "tap/ladder.h"
#include "wire/ib_frame.h"
#include "wire/roce_frame.h"

struct tapped_packet {
	struct cm_packet packet;
	uint32_t psn;
	uint32_t subnet_node;	    /* on a subnet: the number of the node that sends it, */
	uint16_t slid;		    /* and its port */
	uint32_t to_node;	    /* its number, since the node may go while the packet is late */
	uint32_t exit_node;	    /* or else that of the node whose interface it leaves by */
	uint64_t sender, recipient; /* owners */
	bool is_corrupt;
};

/* The --seed of the run, or of the nearest that it is nested in. False if none was given one. */
bool tap_given_seed(const struct run *run, uint64_t *seed);

/* An array of the rules that cover the run, with their counts of matches and hits. */
json_t *tap_describe_rules(const struct run *run);

/* The tap points that concern a process of the run, and those that concern anybody. */
uint64_t tap_points_of(const struct run *run);
uint64_t tap_points_of_all(void);

/* False while nobody has a rule, a trace or a capture. The rest may then be skipped. */
bool tap_is_on(void);

bool tap_may_kill(unsigned kind);

/* `mad` is the packet's, decoded. */
struct fault_verdict tap_judge_mad(const struct tapped_packet *packet, const struct cm_mad *mad,
				   const struct packet_facts *facts);

/* Just before delivery. It captures the packet. */
void tap_arrive(const struct tapped_packet *packet);
/* For a packet that will not arrive. */
void tap_capture_mad(const struct tapped_packet *packet);

/* For what is no MAD: the owners at its two ends. */
struct tap_parties {
	uint64_t one, other;
	bool one_has_seen; /* so captures that cover it leave this frame out */
};

bool tap_captures(struct tap_parties parties);
/*
 * Asks the rules, and draws nothing. It kills and unplugs as they say, except for data and ACKs.
 * If the facts name no process, the client that is being served is taken for the sender.
 */
struct fault_verdict tap_decide(struct tap_parties parties, const struct packet_facts *facts);
/* Data is drawn only if a rule strikes it. */
struct fault_verdict tap_judge_arrow(struct tap_parties parties, const struct packet_facts *facts,
				     const struct ladder_arrow *arrow);
/* A packet to the QP with that number, which a rule has struck. */
void tap_draw_traffic(struct tap_parties parties, const struct packet_facts *facts, uint32_t qpn,
		      const char *description, const struct fault_verdict *verdict);
void tap_capture_packet(struct tap_parties parties, const struct roce_route *route,
			const struct roce_packet *packet, bool is_corrupt);
/* On a subnet. */
void tap_capture_native(struct tap_parties parties, const struct ib_route *route,
			const struct roce_packet *packet, bool is_corrupt);
/* From its IP header on, or on a subnet from its ERF header. */
void tap_capture_frame(struct tap_parties parties, const uint8_t *bytes, size_t size);

void tap_note(uint64_t owner, const char *node, bool asker, const char *text);
void tap_step(const struct node *node, const struct cm_trace *step);
void tap_event(const struct client *client, bool is_request, const struct cm_event *event);
