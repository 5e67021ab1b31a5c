/* old_daemon SOCKET: answers one greeting as a daemon of another version does. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "control/core_messages.h"

int main(int argc, char **argv)
{
	struct {
		int32_t type, status;
		struct core_welcome welcome;
	} reply = { CORE_HELLO, -EPROTONOSUPPORT, { "0.0.1/1", 0 } };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0), client;
	char hello[CONTROL_MAX_BODY];

	snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[argc - 1]);
	if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
	    listen(listener, 1) < 0)
		return 1;
	dprintf(STDOUT_FILENO, "listening\n");
	client = accept(listener, NULL, NULL);
	return read(client, hello, sizeof hello) <= 0 || write(client, &reply, sizeof reply) < 0;
}
