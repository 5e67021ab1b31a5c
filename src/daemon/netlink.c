#include "daemon/netlink.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <stdalign.h>
#include <stdio.h>

enum {
	QUESTION_SIZE = 256,
	ANSWER_SIZE = 32768, /* the most that the kernel puts in one datagram of a dump */
	DUMP_ATTEMPTS = 8,
	NEWS_PER_TURN = 64,
};

typedef void take_answer(const struct nlmsghdr *answer, void *context);

struct question {
	alignas(struct nlmsghdr) char bytes[QUESTION_SIZE];
};

/* Gives the family's header, which is zeroed. */
static void *begin(struct question *question, uint16_t type, uint16_t flags, size_t header_size)
{
	static uint32_t last_sequence;
	struct nlmsghdr *header = mnl_nlmsg_put_header(memset(question, 0, sizeof *question));

	header->nlmsg_type = type;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	header->nlmsg_seq = ++last_sequence;
	return mnl_nlmsg_put_extra_header(header, header_size);
}

static struct nlmsghdr *header_of(struct question *question)
{
	return (struct nlmsghdr *)question->bytes;
}

/* Reads to the end even of a spoilt dump (-EINTR), or the next one would be refused. */
static int ask(int fd, struct question *question, take_answer *take, void *context)
{
	const struct nlmsghdr *asked = header_of(question);
	alignas(struct nlmsghdr) char bytes[ANSWER_SIZE];
	int spoilt = 0, size;

	if (send(fd, asked, asked->nlmsg_len, MSG_DONTWAIT) < 0)
		return -errno;
	while ((size = (int)recv(fd, bytes, sizeof bytes, MSG_DONTWAIT)) >= 0) {
		for (const struct nlmsghdr *answer = (void *)bytes; mnl_nlmsg_ok(answer, size);
		     answer = mnl_nlmsg_next(answer, &size)) {
			if (answer->nlmsg_seq != asked->nlmsg_seq)
				continue;
			if (answer->nlmsg_flags & NLM_F_DUMP_INTR)
				spoilt = -EINTR;
			if (answer->nlmsg_type == NLMSG_ERROR)
				return ((struct nlmsgerr *)mnl_nlmsg_get_payload(answer))->error;
			if (answer->nlmsg_type == NLMSG_DONE)
				return spoilt;
			take(answer, context);
		}
	}
	return -errno;
}

static const struct nlattr *find_among(const void *attributes, const void *end, uint16_t type)
{
	for (const struct nlattr *attribute = attributes;
	     mnl_attr_ok(attribute, (int)((const char *)end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

static const struct nlattr *find(const struct nlmsghdr *answer, size_t header_size, uint16_t type)
{
	return find_among(mnl_nlmsg_get_payload_offset(answer, header_size),
			  mnl_nlmsg_get_payload_tail(answer), type);
}

static uint32_t number_in(const struct nlattr *attribute)
{
	return attribute ? mnl_attr_get_u32(attribute) : 0;
}

static struct gid address_in(const struct nlattr *attribute)
{
	size_t size = attribute ? mnl_attr_get_payload_len(attribute) : 0;
	struct gid address = { { 0 } };

	if (size == sizeof(struct in_addr))
		return gid_from_ipv4(mnl_attr_get_payload(attribute));
	if (size == sizeof address)
		memcpy(&address, mnl_attr_get_payload(attribute), size);
	return address;
}

static void take_link(const struct nlmsghdr *answer, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(answer);
	const struct nlattr *name = find(answer, sizeof *link, IFLA_IFNAME);
	const struct nlattr *mac = find(answer, sizeof *link, IFLA_ADDRESS);
	struct interface *interface = context;

	snprintf(interface->name, sizeof interface->name, "%s", name ? mnl_attr_get_str(name) : "");
	interface->mtu = number_in(find(answer, sizeof *link, IFLA_MTU));
	interface->has_carrier = link->ifi_flags & IFF_LOWER_UP;
	interface->is_loopback = link->ifi_flags & IFF_LOOPBACK;
	interface->has_mac =
		!interface->is_loopback && mac && mnl_attr_get_payload_len(mac) == ETH_ALEN;
	if (interface->has_mac)
		memcpy(interface->mac, mnl_attr_get_payload(mac), ETH_ALEN);
}

struct listing {
	struct interface *interface;
	const struct gid *only;
};

static void take_address(const struct nlmsghdr *answer, void *context)
{
	const struct listing *listing = context;
	struct interface *interface = listing->interface;
	const struct ifaddrmsg *entry = mnl_nlmsg_get_payload(answer);
	/* On a point-to-point link IFA_ADDRESS is the other end's. */
	const struct nlattr *local = find(answer, sizeof *entry, IFA_LOCAL);
	struct gid address = address_in(local ? local : find(answer, sizeof *entry, IFA_ADDRESS));

	if (entry->ifa_index == interface->index &&
	    (entry->ifa_family == AF_INET || entry->ifa_family == AF_INET6) &&
	    !(entry->ifa_flags & IFA_F_TENTATIVE) && !gid_is_multicast(&address) &&
	    (gid_is_zero(listing->only) || gid_equal(listing->only, &address)) &&
	    interface->address_count < INTERFACE_MAX_ADDRESSES)
		interface->addresses[interface->address_count++] = address;
}

static int list_addresses(int fd, struct listing *listing)
{
	struct question question;
	int error = -EINTR;

	for (int attempt = 0; attempt < DUMP_ATTEMPTS && error == -EINTR; attempt++) {
		begin(&question, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
		listing->interface->address_count = 0;
		error = ask(fd, &question, take_address, listing);
	}
	return error;
}

int netlink_describe(int fd, uint32_t index, const struct gid *only, struct interface *interface)
{
	struct question question;
	struct ifinfomsg *link = begin(&question, RTM_GETLINK, NLM_F_ACK, sizeof *link);
	int error;

	*interface = (struct interface){ .index = index };
	link->ifi_index = (int)index;
	error = ask(fd, &question, take_link, interface);
	if (error)
		return error;
	/* The loopback interface answers to all of 127.0.0.0/8, and lists one of them. */
	if (interface->is_loopback && gid_is_loopback(only)) {
		interface->addresses[interface->address_count++] = *only;
		return 0;
	}
	return list_addresses(fd, &(struct listing){ interface, only });
}

static void put_address(struct question *question, uint16_t type, const struct gid *address)
{
	size_t offset = gid_is_ipv4(address) ? GID_IPV4_OFFSET : 0;

	mnl_attr_put(header_of(question), type, sizeof *address - offset, address->raw + offset);
}

struct route_search {
	uint32_t index;
	const struct gid *source, *destination;
	struct kernel_route *route;
	bool is_usable;
};

static void take_route(const struct nlmsghdr *answer, void *context)
{
	struct route_search *search = context;
	const struct rtmsg *entry = mnl_nlmsg_get_payload(answer);
	const struct nlattr *metrics = find(answer, sizeof *entry, RTA_METRICS);
	uint32_t way_out = number_in(find(answer, sizeof *entry, RTA_OIF));

	search->is_usable = entry->rtm_type == RTN_LOCAL ||
			    (entry->rtm_type == RTN_UNICAST && way_out == search->index);
	*search->route = (struct kernel_route){ .source = address_in(
							find(answer, sizeof *entry, RTA_PREFSRC)) };
	if (metrics)
		search->route->mtu = number_in(find_among(mnl_attr_get_payload(metrics),
							  mnl_attr_next(metrics), RTAX_MTU));
}

static int ask_route(int fd, struct route_search *search, unsigned flags)
{
	struct question question;
	struct rtmsg *entry = begin(&question, RTM_GETROUTE, NLM_F_ACK, sizeof *entry);

	entry->rtm_family = gid_is_ipv4(search->destination) ? AF_INET : AF_INET6;
	entry->rtm_flags = flags;
	put_address(&question, RTA_DST, search->destination);
	if (search->source)
		put_address(&question, RTA_SRC, search->source);
	mnl_attr_put_u32(header_of(&question), RTA_OIF, search->index);
	return ask(fd, &question, take_route, search);
}

int netlink_route(int fd, uint32_t index, const struct gid *source, const struct gid *destination,
		  struct kernel_route *route)
{
	struct route_search search = { index, source, destination, route, false };
	/* Told the interface, IPv4 takes any address to be on its link, unless asked for a match.
	 */
	int error = gid_is_ipv4(destination) ? ask_route(fd, &search, RTM_F_FIB_MATCH) : 0;

	if (!error)
		error = ask_route(fd, &search, 0);
	return error || !search.is_usable ? -ENETUNREACH : 0;
}

int netlink_subscribe(int fd)
{
	const struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};

	return bind(fd, (const struct sockaddr *)&groups, sizeof groups) < 0 ? -errno : 0;
}

static uint32_t subject_of(const struct nlmsghdr *news)
{
	const void *body = mnl_nlmsg_get_payload(news);

	if (news->nlmsg_type == RTM_NEWLINK || news->nlmsg_type == RTM_DELLINK)
		return (uint32_t)((const struct ifinfomsg *)body)->ifi_index;
	return ((const struct ifaddrmsg *)body)->ifa_index;
}

bool netlink_has_news(int fd, uint32_t index)
{
	alignas(struct nlmsghdr) char bytes[ANSWER_SIZE];
	bool concerns_us = false;

	for (int i = 0; i < NEWS_PER_TURN; i++) {
		int size = (int)recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);

		/* ENOBUFS says that some was lost. */
		if (size < 0)
			return concerns_us || errno != EAGAIN;
		for (const struct nlmsghdr *news = (void *)bytes; mnl_nlmsg_ok(news, size);
		     news = mnl_nlmsg_next(news, &size))
			concerns_us |= subject_of(news) == index;
	}
	return concerns_us;
}
