/*
 * port_watch: prints the port at the start and after each asynchronous event, for ever:
 *
 *     EVENT: STATE MTU INDEX=GID...
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "system/verbs/side.h"

enum { MOST_GIDS = 256 };

static bool print_port(struct ibv_context *context, const char *occasion)
{
	struct ibv_gid_entry entries[MOST_GIDS];
	ssize_t count = ibv_query_gid_table(context, entries, MOST_GIDS, 0);
	struct ibv_port_attr port;

	if (count < 0 || ibv_query_port(context, PORT, &port))
		return false;
	printf("%s: %s %d", occasion, ibv_port_state_str(port.state), 128 << port.active_mtu);
	for (ssize_t i = 0; i < count; i++) {
		char text[INET6_ADDRSTRLEN];

		printf(" %u=%s", entries[i].gid_index,
		       inet_ntop(AF_INET6, &entries[i].gid, text, sizeof text));
	}
	putchar('\n');
	return fflush(stdout) == 0;
}

int main(void)
{
	struct ibv_context *context = open_device();
	const char *occasion = "start";
	struct ibv_async_event event;

	while (context && print_port(context, occasion) && !ibv_get_async_event(context, &event)) {
		occasion = ibv_event_type_str(event.event_type);
		ibv_ack_async_event(&event);
	}
	perror("port_watch");
	return EXIT_FAILURE;
}
