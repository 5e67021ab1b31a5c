/*
 * A Send completes once TCP has it. If the last descriptor of a socket is closed while bytes wait
 * unread, or more come, TCP resets and drops what it has yet to send. So a socket that has been
 * shut down stays open, unread, until the peer has acknowledged everything or time is up.
 *
 * siw fails a Send that it has delivered if the answer and a FIN reach it before its own call to
 * TCP returns. In a slow guest that is common, so the FIN to another host is held back.
 */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/os.h"
#include "daemon/iw_host.h"

#define LINGER_NS (10 * NS_PER_S)
#define FIN_DELAY_NS (50 * NS_PER_MS)
#define LOOK_AGAIN_NS (10 * NS_PER_MS)

struct lingerer {
	struct list link;
	struct timer timer;
	const struct node *node;
	uint64_t deadline_ns;
	int fd;
	bool owes_fin;
};

static struct list lingerers = { &lingerers, &lingerers };

static bool owes_data(int fd)
{
	enum { FIN_SIZE = 1 };
	struct tcp_info info;
	socklen_t size = sizeof info;
	int unacknowledged;

	/* A reset leaves the count as it was. */
	return ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > FIN_SIZE &&
	       getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
	       info.tcpi_state != TCP_CLOSE;
}

static void let_go(struct lingerer *lingerer)
{
	timer_stop(&loop_timers, &lingerer->timer);
	list_remove(&lingerer->link);
	os_close(lingerer->fd);
	free(lingerer);
}

static void look_again(struct timer *timer)
{
	struct lingerer *lingerer = container_of(timer, struct lingerer, timer);
	uint64_t now_ns = os_now_ns();

	if (lingerer->owes_fin)
		shutdown(lingerer->fd, SHUT_WR);
	lingerer->owes_fin = false;
	if (now_ns < lingerer->deadline_ns && owes_data(lingerer->fd))
		timer_start(&loop_timers, timer, now_ns + LOOK_AGAIN_NS);
	else
		let_go(lingerer);
}

void iw_linger(const struct node *node, int fd, bool owes_fin)
{
	struct lingerer *lingerer = owes_fin || owes_data(fd) ? malloc(sizeof *lingerer) : NULL;

	if (!lingerer) {
		os_close(fd);
		return;
	}
	*lingerer = (struct lingerer){
		.node = node, .deadline_ns = os_now_ns() + LINGER_NS, .fd = fd, .owes_fin = owes_fin
	};
	list_append(&lingerers, &lingerer->link);
	timer_init(&lingerer->timer, look_again);
	timer_start(&loop_timers, &lingerer->timer,
		    os_now_ns() + (owes_fin ? FIN_DELAY_NS : LOOK_AGAIN_NS));
}

bool iw_lingers_for(const struct node *node)
{
	list_for_each(lingerer, &lingerers, struct lingerer, link)
		if (lingerer->node == node)
			return true;
	return false;
}

void iw_linger_forget(const struct node *node)
{
	list_for_each_safe(lingerer, &lingerers, struct lingerer, link)
		if (lingerer->node == node)
			let_go(lingerer);
}
