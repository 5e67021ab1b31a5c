/*
 * A probe does something unusual to a device and says what came of it, in lines of the form
 * "probe.label: outcome". It expects nothing: the lines of two devices are compared afterwards. So
 * an outcome holds nothing that may rightly vary, such as a QP number or a limit.
 *
 * Each probe has a process to itself, and leaves the cleaning up to its exit.
 */
#pragma once

#include <errno.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

/* How long to wait for what some device will do, and for what none should. */
enum { PATIENCE_MS = 5000, QUIET_MS = 100 };
enum { PORT = 1 };

/* iWARP has neither UC and UD nor a way to connect two QPs without the connection manager. */
enum scope { ANY_TRANSPORT, IB_TRANSPORT, IWARP_TRANSPORT };

struct probe {
	const char *name;
	void (*run)(void);
	enum scope scope;
};

/* Each list ends with an empty entry. */
extern const struct probe object_probes[], state_probes[], posting_probes[], failure_probes[],
	datagram_probes[], address_probes[], connection_probes[], stream_probes[];

/* The device under test, which is the one that has `address`. */
extern struct subject {
	struct sockaddr_in address;
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	struct ibv_ah_attr path_to_self;
} subject;

static inline bool subject_is_iwarp(void)
{
	return subject.context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* Ends the probe, and fails the program, if a step that only sets the scene does not work. */
#define NEED(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

__attribute__((format(printf, 2, 3))) void say(const char *label, const char *format, ...);
/* For calls that return an errno value, calls that return -1, and calls that return NULL. */
void say_error(const char *label, int error);
void say_result(const char *label, int result);
void say_made(const char *label, const void *object);
void say_whether(const char *label, bool fact);

const char *error_name(int error);
/* Valid until the probe ends. */
__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);
/* Adds a word to a list that starts as NULL. */
void append(const char **list, const char *word);
const char *or_none(const char *list);

bool is_readable(int fd, int timeout_ms);
