/*
 * Reading and writing a peer's memory with process_vm_readv and process_vm_writev, and taking that
 * right away again.
 *
 * The initiator announces a placement and then checks the key; the owner closes the key and then
 * looks for announcements. If it finds one it zeroes the address there, which stops a call that has
 * yet to begin, and waits until the initiator has left the call, stopped or died.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/futex.h"
#include "base/os.h"
#include "link/shm_peer.h"

enum { YIELDS_BEFORE_LOOKING = 20 };

/* A call takes well under a millisecond. A peer that runs for this long is not in one. */
#define REVOKE_PATIENCE_NS (5 * NS_PER_S)
#define REVOKE_NAP_NS (200 * NS_PER_US)

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
	pid_t process, id;
} this_thread;

/* The cache belongs to one process: a forked child has other ids. */
static pid_t thread_id(const struct shm_port *port)
{
	if (this_thread.process != port->segment->pid) {
		this_thread.process = port->segment->pid;
		this_thread.id = gettid();
	}
	return this_thread.id;
}

void shm_port_come_alive(struct shm_port *port)
{
	struct robust_list_head *head = &port->robust_head;

	head->list.next = &port->robust_entry;
	port->robust_entry.next = &head->list;
	head->futex_offset =
		(long)((uintptr_t)&port->segment->life - (uintptr_t)&port->robust_entry);
	if (syscall(SYS_set_robust_list, head, sizeof *head) == 0)
		atomic_store(&port->segment->life, (uint32_t)gettid());
}

/* After an exit or exec, the same pid names memory that was never registered. */
static bool is_alive(const struct shm_peer *peer)
{
	return atomic_load(&peer->segment->life) & FUTEX_TID_MASK;
}

void shm_probe_placement(struct shm_peer *peer)
{
	uint64_t cookie = 0;
	struct iovec local = { &cookie, sizeof cookie };
	struct iovec remote = { (void *)(uintptr_t)peer->segment->cookie_address, sizeof cookie };

	/* In another PID namespace the number is somebody else's, so reading comes first. */
	peer->pid = peer->segment->pid;
	peer->link.may_place =
		process_vm_readv(peer->pid, &local, 1, &remote, 1, 0) == sizeof cookie &&
		cookie == peer->segment->cookie &&
		process_vm_writev(peer->pid, &local, 1, &remote, 1, 0) == sizeof cookie;
}

/* The kernel copies in no stated order, but it finishes one part before it starts the next. */
static bool needs_two_parts(const struct placement *placement)
{
	return placement->is_write && placement->ends_message && placement->length > 1;
}

void shm_announce(struct link *link, const struct placement *placement)
{
	struct shm_peer *peer = shm_peer_of(link);
	struct placement_notice *notice = &peer->out->placement;
	uint8_t *start = (uint8_t *)(uintptr_t)placement->address;
	size_t tail = needs_two_parts(placement);

	notice->thread = thread_id(peer->port);
	notice->qpn = placement->qpn;
	notice->rkey = placement->rkey;
	notice->remote[0] = (struct iovec){ start, placement->length - tail };
	notice->remote[1] = (struct iovec){ start + placement->length - tail, tail };
	atomic_store(&notice->turn, ++peer->placements | 1U << 31);
}

void shm_withdraw(struct link *link)
{
	atomic_store_explicit(&shm_peer_of(link)->out->placement.turn, 0, memory_order_release);
}

bool shm_place(struct link *link, const struct placement *placement, const struct span *local)
{
	struct shm_peer *peer = shm_peer_of(link);
	const struct iovec *remote = peer->out->placement.remote;
	ssize_t moved = 0;

	if (is_alive(peer))
		moved = (placement->is_write ? process_vm_writev : process_vm_readv)(
			peer->pid, local->parts, local->count, remote,
			1 + needs_two_parts(placement), 0);
	/* A process can lose the right at any time, by a seccomp filter or a change of user. */
	if (moved < 0 && errno != EFAULT && errno != ENOMEM)
		link->may_place = false;
	shm_withdraw(link);
	if (moved != placement->length)
		return false;
	atomic_fetch_add_explicit(&peer->bell->placed_bytes, placement->length,
				  memory_order_relaxed);
	return true;
}

/* The letter that /proc gives, or 0 if the thread is not to be seen there. */
static char thread_state(pid_t process, pid_t thread)
{
	char path[64], text[128];

	snprintf(path, sizeof path, "/proc/%d/task/%d/stat", process, thread);

	/* Raw calls are not cancellation points. */
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, sizeof text);
	const char *name_end = length > 0 ? memrchr(text, ')', (size_t)length) : NULL;

	os_close(fd);
	if (!name_end || name_end + 2 >= text + length)
		return 0;
	return name_end[2];
}

/* A notice that names no thread of the peer's has been scribbled on, and will never end. */
static bool has_thread(const struct shm_peer *peer, pid_t thread)
{
	return syscall(SYS_tgkill, peer->pid, thread, 0) == 0 ||
	       (errno != ESRCH && errno != EINVAL);
}

static void wait_for_initiator(const struct shm_peer *peer, uint32_t turn)
{
	struct placement_notice *notice = &peer->in->placement;
	uint64_t deadline = os_now_ns() + REVOKE_PATIENCE_NS;

	for (int i = 0; atomic_load(&notice->turn) == turn && is_alive(peer); i++) {
		if (i < YIELDS_BEFORE_LOOKING) {
			sched_yield();
			continue;
		}

		/* Inside the call a thread runs (R) or waits for a page (D). */
		char state = thread_state(peer->pid, notice->thread);

		if (!state && !has_thread(peer, notice->thread))
			return;
		if (state != 'D' && ((state && state != 'R') || os_now_ns() > deadline))
			return;
		futex_nap(&notice->turn, turn, REVOKE_NAP_NS);
	}
}

void shm_revoke(struct shm_port *port, uint32_t rkey, uint32_t qpn)
{
	list_for_each(peer, &port->peers, struct shm_peer, in_port) {
		struct placement_notice *notice = &peer->in->placement;
		uint32_t turn = atomic_load(&notice->turn);

		if (!turn || (notice->rkey != rkey && notice->qpn != qpn))
			continue;
		/* The call stops at its first fault. If we hit a later one, that takes the ring. */
		__atomic_store_n(&notice->remote[0].iov_base, NULL, __ATOMIC_SEQ_CST);
		wait_for_initiator(peer, turn);
	}
}
