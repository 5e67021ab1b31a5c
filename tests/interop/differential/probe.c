/* differential ADDRESS [PATTERN]: runs the probes on the RDMA device that has that IPv4 address. */
#include "probe.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROBE_LIMIT_S = 120, HOP_LIMIT = 64 };

struct subject subject;
static const struct probe *running;

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: false: %s (errno %s)\n", file, line, condition, error_name(errno));
	_exit(EXIT_FAILURE);
}

void say(const char *label, const char *format, ...)
{
	va_list arguments;

	printf("%s.%s: ", running->name, label);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

const char *error_name(int error)
{
	const char *name = error ? strerrorname_np(error) : "ok";

	return name ? name : text("%d", error);
}

void say_error(const char *label, int error)
{
	say(label, "%s", error_name(error));
}

void say_result(const char *label, int result)
{
	if (result == 0 || result == -1)
		say_error(label, result ? errno : 0);
	else
		say(label, "returns %d", result);
}

void say_made(const char *label, const void *object)
{
	say(label, "%s", object ? "ok" : errno ? error_name(errno) : "no errno");
	errno = 0;
}

void say_whether(const char *label, bool fact)
{
	say(label, "%s", fact ? "yes" : "no");
}

const char *text(const char *format, ...)
{
	va_list arguments;
	char *result;
	int saved = errno;

	va_start(arguments, format);
	if (vasprintf(&result, format, arguments) < 0)
		abort();
	va_end(arguments);
	errno = saved;
	return result;
}

void append(const char **list, const char *word)
{
	*list = *list ? text("%s %s", *list, word) : word;
}

const char *or_none(const char *list)
{
	return list ? list : "none";
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

static void find_path_to_self(void)
{
	struct ibv_global_route *route = &subject.path_to_self.grh;
	union ibv_gid own = { .raw = { [10] = 0xff, 0xff } };

	memcpy(&own.raw[12], &subject.address.sin_addr, sizeof(subject.address.sin_addr));
	subject.path_to_self = (struct ibv_ah_attr){ .is_global = 1,
						     .port_num = PORT,
						     .grh.hop_limit = HOP_LIMIT };
	for (;; route->sgid_index++) {
		NEED(!ibv_query_gid(subject.context, PORT, route->sgid_index, &route->dgid));
		if (memcmp(route->dgid.raw, own.raw, sizeof(own.raw)) == 0)
			return;
	}
}

static void run_here(const struct probe *probe)
{
	struct rdma_cm_id *id;

	running = probe;
	alarm(PROBE_LIMIT_S);
	NEED(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	NEED(!rdma_bind_addr(id, (struct sockaddr *)&subject.address) && id->verbs);
	subject.context = id->verbs;
	NEED(!ibv_query_device(subject.context, &subject.limits));
	NEED(!ibv_query_port(subject.context, PORT, &subject.port));
	if (probe->scope == (subject_is_iwarp() ? IB_TRANSPORT : IWARP_TRANSPORT))
		return;
	if (!subject_is_iwarp())
		find_path_to_self();
	errno = 0;
	probe->run();
}

static bool run_apart(const struct probe *probe)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		run_here(probe);
		_exit(EXIT_SUCCESS);
	}
	NEED(child > 0 && waitpid(child, &status, 0) == child);
	if (status)
		fprintf(stderr, "%s did not finish: wait status %#x\n", probe->name, status);
	return status == 0;
}

int main(int argc, char **argv)
{
	static const struct probe *const lists[] = { object_probes,	state_probes,
						     posting_probes,	failure_probes,
						     datagram_probes,	address_probes,
						     connection_probes, stream_probes };
	bool ok = true;

	subject.address.sin_family = AF_INET;
	if (argc < 2 || argc > 3 || inet_pton(AF_INET, argv[1], &subject.address.sin_addr) != 1) {
		fputs("usage: differential IPV4_ADDRESS [PATTERN]\n", stderr);
		return EXIT_FAILURE;
	}
	setlinebuf(stdout);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (const struct probe *probe = lists[i]; probe->name; probe++)
			if (argc == 2 || fnmatch(argv[2], probe->name, 0) == 0)
				ok &= run_apart(probe);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
