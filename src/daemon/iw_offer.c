/*
 * The daemon may be in another network namespace than a node, so it makes no socket. A command that
 * needs some fails with -ENOTSOCK and says which, and the program sends it again with them.
 */
#include <errno.h>
#include <sys/socket.h>

#include "daemon/iw_host.h"

static struct {
	struct control_message *message;
	uint8_t round;
	struct cm_sockets *wanted;
} offer;

void iw_offer_begin(struct control_message *message, uint8_t round, struct cm_sockets *wanted)
{
	offer.message = message;
	offer.round = round;
	offer.wanted = wanted;
}

uint8_t iw_offer_round(void)
{
	return offer.round;
}

int iw_offer_ask(uint16_t family)
{
	offer.wanted->families[offer.wanted->count++] = family;
	return -ENOTSOCK;
}

static bool option_is(int fd, int option, int expected)
{
	int value;
	socklen_t size = sizeof value;

	return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == expected;
}

static int find_offered(uint16_t family)
{
	for (unsigned i = 0; i < offer.message->fd_count; i++)
		if (option_is(offer.message->fds[i], SO_DOMAIN, family) &&
		    option_is(offer.message->fds[i], SO_PROTOCOL, IPPROTO_TCP))
			return (int)i;
	return -EAFNOSUPPORT;
}

int iw_offer_take(uint16_t family)
{
	int index = find_offered(family);

	return index < 0 ? index : control_take_fd(offer.message, (unsigned)index);
}

/*
 * A socket whose bind has failed can try the next port. One of IPv6 answers for both families, and
 * it never listens, so the wildcard opens nothing. Any other failure is for the listener to meet.
 */
int iw_offer_try_port(uint16_t family, uint16_t port)
{
	if (!offer.round)
		return iw_offer_ask(family);

	struct cm_address any = cm_address_any(family);
	int index = find_offered(family), error = MIN_OF(index, 0);

	any.port = port;
	if (!error && family == AF_INET6)
		error = iw_set_option(offer.message->fds[index], IPPROTO_IPV6, IPV6_V6ONLY, false);
	if (!error)
		error = iw_bind(offer.message->fds[index], &any, 0);
	if (error == -EADDRINUSE)
		return error;
	offer.round = 0;
	return 0;
}

int iw_set_option(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof value) < 0 ? -errno : 0;
}

int iw_bind(int fd, const struct cm_address *address, uint32_t device)
{
	struct sockaddr_in6 sockaddr;
	socklen_t size = cm_address_to_sockaddr(address, &sockaddr);
	/* TCP's timewait is nothing that a program on a card would have to wait for. */
	int error = iw_set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);

	if (!error && device)
		error = iw_set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)device);
	if (!error && bind(fd, (struct sockaddr *)&sockaddr, size) < 0)
		error = -errno;
	return error;
}

int iw_local_address(int fd, struct cm_address *address)
{
	struct sockaddr_in6 sockaddr;
	socklen_t size = sizeof sockaddr;

	if (getsockname(fd, (struct sockaddr *)&sockaddr, &size) < 0)
		return -errno;
	return cm_address_from_sockaddr(address, &sockaddr, size);
}
