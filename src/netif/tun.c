#include "netif/tun.h"

#include <errno.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <sys/ioctl.h>

#include "base/os.h"

enum {
	REQUEST_SIZE = 256,
	ANSWER_SIZE = 32768,
	LINK_LOCAL_PREFIX = 64,
	/* Linux 6.13 has these, and tells of a join even if it sends no IGMP or MLD for it. */
	GROUP_IPV4_MEMBERSHIPS = 37,
	GROUP_IPV6_MEMBERSHIPS = 38,
};

struct request {
	_Alignas(struct nlmsghdr) char bytes[REQUEST_SIZE];
};

static int create_device(struct tun *tun, const char *name)
{
	struct ifreq request = { .ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL) };

	snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
	if (ioctl(tun->fd, TUNSETIFF, &request) < 0)
		return -errno;
	tun->index = if_nametoindex(request.ifr_name);
	return tun->index ? tun_set_carrier(tun, false) : -errno;
}

static int open_netlink(struct tun *tun)
{
	const unsigned groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;

	tun->requests = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	tun->news = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (!tun->requests || !tun->news || mnl_socket_bind(tun->requests, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_bind(tun->news, groups, MNL_SOCKET_AUTOPID))
		return -errno;
	for (int group = GROUP_IPV4_MEMBERSHIPS; group <= GROUP_IPV6_MEMBERSHIPS; group++)
		mnl_socket_setsockopt(tun->news, NETLINK_ADD_MEMBERSHIP, &group, sizeof group);
	return 0;
}

int tun_open(struct tun *tun, const char *name, const char **failed)
{
	int error;

	*failed = "open /dev/net/tun";
	*tun = (struct tun){ .fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC) };
	if (tun->fd < 0)
		return errno == EPERM ? -EACCES : -errno;
	*failed = "create the interface";
	error = create_device(tun, name);
	if (!error) {
		*failed = "open a netlink socket";
		error = open_netlink(tun);
	}
	if (error)
		tun_close(tun);
	return error;
}

void tun_close(struct tun *tun)
{
	if (tun->requests)
		mnl_socket_close(tun->requests);
	if (tun->news)
		mnl_socket_close(tun->news);
	os_close(tun->fd);
	*tun = (struct tun){ .fd = -1 };
}

int tun_set_carrier(struct tun *tun, bool on)
{
	return ioctl(tun->fd, TUNSETCARRIER, &(int){ on }) < 0 ? -errno : 0;
}

static struct nlmsghdr *begin(struct request *request, uint16_t type, uint16_t flags)
{
	*request = (struct request){ 0 };

	struct nlmsghdr *header = mnl_nlmsg_put_header(request->bytes);

	header->nlmsg_type = type;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	return header;
}

static struct nlmsghdr *begin_link(struct request *request, const struct tun *tun, uint16_t type,
				   unsigned raised_flags)
{
	struct nlmsghdr *header = begin(request, type, NLM_F_ACK);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof *link);

	link->ifi_index = (int)tun->index;
	link->ifi_flags = link->ifi_change = raised_flags;
	return header;
}

/* What is left of an answer that was given up on has an older number, and is passed over. */
static int ask(struct tun *tun, struct nlmsghdr *request, mnl_cb_t take, void *context)
{
	_Alignas(struct nlmsghdr) char answer[ANSWER_SIZE];
	int result = MNL_CB_OK;

	request->nlmsg_seq = ++tun->sequence;
	if (mnl_socket_sendto(tun->requests, request, request->nlmsg_len) < 0)
		return -errno;
	while (result == MNL_CB_OK) {
		ssize_t size = mnl_socket_recvfrom(tun->requests, answer, sizeof answer);

		if (size < 0)
			return -errno;
		if (((struct nlmsghdr *)answer)->nlmsg_seq == tun->sequence)
			result = mnl_cb_run(answer, (size_t)size, 0, 0, take, context);
	}
	return result == MNL_CB_ERROR ? -errno : 0;
}

int tun_set_mtu(struct tun *tun, uint32_t mtu)
{
	struct request request;
	struct nlmsghdr *header = begin_link(&request, tun, RTM_SETLINK, 0);

	mnl_attr_put_u32(header, IFLA_MTU, mtu);
	return ask(tun, header, NULL, NULL);
}

/* It fails on a kernel without IPv6, which is as good. */
static void generate_no_link_local(struct tun *tun)
{
	struct request request;
	struct nlmsghdr *header = begin_link(&request, tun, RTM_SETLINK, 0);
	struct nlattr *families = mnl_attr_nest_start(header, IFLA_AF_SPEC);
	struct nlattr *ipv6 = mnl_attr_nest_start(header, AF_INET6);

	mnl_attr_put_u8(header, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	mnl_attr_nest_end(header, ipv6);
	mnl_attr_nest_end(header, families);
	ask(tun, header, NULL, NULL);
}

int tun_start(struct tun *tun, const uint8_t mac[MAC_SIZE], uint32_t mtu)
{
	struct request request;
	struct nlmsghdr *header = begin_link(&request, tun, RTM_SETLINK, IFF_UP);

	generate_no_link_local(tun);
	mnl_attr_put(header, IFLA_ADDRESS, MAC_SIZE, mac);
	mnl_attr_put_u32(header, IFLA_MTU, mtu);
	return ask(tun, header, NULL, NULL);
}

void tun_add_link_local(struct tun *tun, const struct gid *address)
{
	struct request request;
	struct nlmsghdr *header =
		begin(&request, RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL);
	struct ifaddrmsg *body = mnl_nlmsg_put_extra_header(header, sizeof *body);

	*body = (struct ifaddrmsg){ .ifa_family = AF_INET6,
				    .ifa_prefixlen = LINK_LOCAL_PREFIX,
				    .ifa_index = tun->index };
	mnl_attr_put(header, IFA_LOCAL, sizeof *address, address);
	ask(tun, header, NULL, NULL);
}

int tun_news_fd(const struct tun *tun)
{
	return mnl_socket_get_fd(tun->news);
}

static unsigned news_in(const struct tun *tun, const struct nlmsghdr *header)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(header);
	const struct ifaddrmsg *address = mnl_nlmsg_get_payload(header);

	switch (header->nlmsg_type) {
	case RTM_NEWLINK:
	case RTM_DELLINK:
		return link->ifi_index == (int)tun->index ? TUN_LINK | TUN_GROUPS : 0;
	case RTM_NEWADDR:
	case RTM_DELADDR:
		return address->ifa_index == tun->index ? TUN_ADDRESSES | TUN_GROUPS : 0;
	default:
		return address->ifa_index == tun->index ? TUN_GROUPS : 0;
	}
}

unsigned tun_take_news(struct tun *tun)
{
	_Alignas(struct nlmsghdr) char bytes[ANSWER_SIZE];
	unsigned news = 0;
	int size;

	while ((size = (int)mnl_socket_recvfrom(tun->news, bytes, sizeof bytes)) > 0)
		for (const struct nlmsghdr *header = (struct nlmsghdr *)bytes;
		     mnl_nlmsg_ok(header, size); header = mnl_nlmsg_next(header, &size))
			news |= news_in(tun, header);
	return errno == EAGAIN ? news : TUN_LINK | TUN_ADDRESSES | TUN_GROUPS;
}

static int take_link(const struct nlmsghdr *header, void *context)
{
	const struct ifinfomsg *body = mnl_nlmsg_get_payload(header);
	const struct nlattr *attribute;
	struct tun_link *link = context;

	link->up = body->ifi_flags & IFF_UP;
	mnl_attr_for_each(attribute, header, sizeof *body)
	{
		if (mnl_attr_get_type(attribute) == IFLA_IFNAME)
			snprintf(link->name, sizeof link->name, "%s", mnl_attr_get_str(attribute));
		if (mnl_attr_get_type(attribute) == IFLA_ADDRESS &&
		    mnl_attr_get_payload_len(attribute) == MAC_SIZE)
			memcpy(link->mac, mnl_attr_get_payload(attribute), MAC_SIZE);
	}
	return MNL_CB_OK;
}

int tun_read_link(struct tun *tun, struct tun_link *link)
{
	struct request request;

	return ask(tun, begin_link(&request, tun, RTM_GETLINK, 0), take_link, link);
}

struct address_list {
	uint32_t index;
	struct gid *addresses;
	size_t count, most;
};

/* Where an address has a peer, IFA_LOCAL is ours and IFA_ADDRESS the peer's. */
static int take_address(const struct nlmsghdr *header, void *context)
{
	const struct ifaddrmsg *body = mnl_nlmsg_get_payload(header);
	const struct nlattr *attribute, *own = NULL;
	struct address_list *list = context;

	mnl_attr_for_each(attribute, header, sizeof *body)
	{
		if (mnl_attr_get_type(attribute) == IFA_LOCAL ||
		    (mnl_attr_get_type(attribute) == IFA_ADDRESS && !own))
			own = attribute;
	}
	if (!own || body->ifa_index != list->index)
		return MNL_CB_OK;

	struct gid address;

	if (body->ifa_family == AF_INET)
		address = gid_from_ipv4(mnl_attr_get_payload(own));
	else if (body->ifa_family == AF_INET6 && !(body->ifa_flags & IFA_F_TENTATIVE))
		memcpy(&address, mnl_attr_get_payload(own), sizeof address);
	else
		return MNL_CB_OK;
	if (list->count < list->most)
		list->addresses[list->count] = address;
	list->count++;
	return MNL_CB_OK;
}

size_t tun_read_addresses(struct tun *tun, struct gid *addresses, size_t most)
{
	struct address_list list = { .index = tun->index, .addresses = addresses, .most = most };
	struct request request;
	struct nlmsghdr *header = begin(&request, RTM_GETADDR, NLM_F_DUMP);

	mnl_nlmsg_put_extra_header(header, sizeof(struct ifaddrmsg));
	ask(tun, header, take_address, &list);
	return list.count;
}
