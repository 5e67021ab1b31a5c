/*
 * The daemon as the host of an iWARP node's connection manager, in seven parts:
 *
 *   iw_offer.c    the new sockets that a program sends along, made in the node's namespace
 *   iw_listen.c   listening sockets, and the TCP address that a program's address stands for
 *   iw_dial.c     outgoing connections, until TCP has made them
 *   iw_socket.c   a connection's socket while MPA's frames cross it
 *   iw_stream.c   the same once an adapter has it, and its end
 *   iw_linger.c   the same after its end, while TCP has data to deliver
 *   iw_line.c     what --fault, --trace and --pcap see of it
 */
#pragma once

#include "base/hash.h"
#include "cm/iw_cm.h"
#include "control/stream_messages.h"
#include "daemon/cm_host.h"
#include "daemon/iw_line.h"

enum iw_phase {
	IW_DIALLING,
	IW_READING,  /* the peer's frame */
	IW_HOLDING,  /* that frame, which a rule has delayed */
	IW_DECIDING, /* the peer has nothing to say until it has our reply */
	IW_REPLYING,
	IW_HANDED_OVER,
};

/* It outlives the core's close until its adapter has reported the end. */
struct iw_socket {
	struct watch watch; /* the descriptor, or -1 once it is closed */
	bool is_watched;
	struct node *node;
	struct iw_cm_conn *conn; /* NULL once the core has closed it */
	struct iw_line *line;	 /* NULL while it waits to dial again */
	enum iw_side side;
	enum iw_phase phase;
	struct timer pause, sending, cutting;
	enum fault_cut cut;	   /* how a rule has ended it */
	enum fault_cut coming_cut; /* and how one will, when `cutting` expires */

	struct iw_cm_call call; /* of the initiator */
	uint64_t patience_ns;	/* until when it dials again if it is refused, once it has been */

	uint8_t in[MPA_FRAME_MAX], out[MPA_FRAME_MAX];
	size_t in_size, out_size;

	struct stream_name name; /* its QP number is held while it is not 0 */
	bool is_unplugged;	 /* as the adapter has been told */
	struct client *adapter;	 /* from START until ENDED */
	UT_hash_handle hh;	 /* by number, for as long */
};

/* iw_offer.c */

/* Comes before a command. What it wants, if it gives -ENOTSOCK, is left in `wanted`. */
void iw_offer_begin(struct control_message *message, uint8_t round, struct cm_sockets *wanted);
/* How often the command has been sent again. */
uint8_t iw_offer_round(void);
/* Gives -ENOTSOCK. */
int iw_offer_ask(uint16_t family);
/* Gives -EAFNOSUPPORT if the program could make none of that family. */
int iw_offer_take(uint16_t family);
/* As iw_cm_host.try_port. A port that is free uses up the offer, so the command may ask anew. */
int iw_offer_try_port(uint16_t family, uint16_t port);

/* These three give 0 or a negative errno. A `device` of 0 is any. */
int iw_set_option(int fd, int level, int option, int value);
int iw_bind(int fd, const struct cm_address *address, uint32_t device);
int iw_local_address(int fd, struct cm_address *address);

/* iw_listen.c */

int iw_listen(void *context, struct cm_id *id, bool afonly, struct iw_listener **listener);
void iw_unlisten(struct iw_listener *listener);

/* The adapter of `node`'s host that has the address, or else `node`. */
struct node *iw_adapter_at(struct node *node, const struct cm_address *address);
/* Where TCP finds `node` at one of its addresses. Without --netdev that is always on loopback. */
struct cm_address iw_tcp_address(const struct node *node, const struct cm_address *address);
/* The same for a known listener, which may be on the wildcard. Gives its owner. */
uint64_t iw_listener_locate(const struct iw_listener *listener, struct cm_address *tcp);

/* iw_dial.c */

int iw_dial(void *context, struct iw_cm_conn *conn, const struct iw_cm_call *call,
	    struct iw_socket **socket);
void iw_dial_finish(struct iw_socket *socket);

/* iw_socket.c */

/* Takes `fd`, and closes it if there is no memory. */
struct iw_socket *iw_socket_new(struct node *node, int fd, enum iw_side side);
void iw_socket_free(struct iw_socket *socket);
/* For the phases up to DECIDING. It can fail only for a socket that was not watched. */
MUST_USE int iw_socket_enter(struct iw_socket *socket, enum iw_phase phase);
void iw_socket_unwatch(struct iw_socket *socket);
/* Whether the cable of either end is out. */
bool iw_socket_is_unplugged(const struct iw_socket *socket);
void iw_socket_pause(struct iw_socket *socket, uint64_t delay_ns, void (*go_on)(struct timer *));
void iw_socket_send(struct iw_socket *socket, const struct mpa_frame *frame);
/* Asks the rules about what `sender` sends. Only a cut that is due now is left to the caller. */
struct fault_verdict iw_socket_judge(struct iw_socket *socket, enum iw_side sender,
				     const struct mpa_frame *frame);
/* Sends a FIN, or the RST that a rule wants, whoever else has the socket. */
void iw_socket_hang_up(struct iw_socket *socket);

/* iw_stream.c */

int iw_stream_claim(struct iw_socket *socket, uint32_t qpn);
void iw_stream_start(struct iw_socket *socket, const struct mpa_terms *terms);
void iw_stream_stop(struct iw_socket *socket);
void iw_stream_close(struct iw_socket *socket);
/* Whether the node has a stream that it began to that address and port. */
bool iw_stream_leads_to(const struct node *node, const struct cm_address *destination);

/* Tells adapters of the streams that a cable has cut or mended. */
void iw_streams_follow_cables(void);

void iw_streams_on_report(struct client *client, struct control_message *message);
void iw_streams_on_judge(struct client *client, struct control_message *message);
void iw_streams_on_capture(struct client *client, struct control_message *message);
void iw_streams_client_gone(struct client *client);

/* iw_linger.c */

/* Takes a socket, and closes it now or later. Unless it owes its FIN, it has been shut down. */
void iw_linger(const struct node *node, int fd, bool owes_fin);
bool iw_lingers_for(const struct node *node);
void iw_linger_forget(const struct node *node);
