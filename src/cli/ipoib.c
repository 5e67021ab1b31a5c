/* nohca ipoib. It is a run of its own, whose one program is this process. */
#include "cli/ipoib.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/subnet_tables.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/failure.h"
#include "cli/start.h"
#include "control/device_kind.h"
#include "control/place.h"
#include "netif/netif.h"

static struct netif_options chosen = { .connected = true,
				       .pkey = PKEY_FULL_MEMBER | PKEY_PARTITION };

void ipoib_take_mode(struct options *options, const char *name, const char *value)
{
	(void)options;
	chosen.connected = strcmp(value, "connected") == 0;
	if (!chosen.connected && strcmp(value, "datagram") != 0)
		die("--%s '%s': the modes are connected and datagram", name, value);
}

void ipoib_take_pkey(struct options *options, const char *name, const char *value)
{
	char *end;
	unsigned long pkey = strtoul(value, &end, 0);

	(void)options;
	if (!isdigit((unsigned char)*value) || *end || pkey > UINT16_MAX ||
	    !(pkey & PKEY_PARTITION))
		die("--%s '%s': a P_Key has 16 bits, of which the low 15 are not all 0, as in "
		    "0x8001",
		    name, value);
	chosen.pkey = (uint16_t)(pkey | PKEY_FULL_MEMBER);
}

/* The kernel's own rule, and no '%', which it would fill in with a number. */
static const char *interface_name(const struct options *options)
{
	const char *name = options->operands[0];

	if (!name)
		die("'ipoib' needs a name for the interface, such as ib0; see 'nohca ipoib "
		    "--help'");
	if (options->operand_count > 1)
		die("'ipoib' takes one interface, but was also given '%s'", options->operands[1]);
	if (!*name || strlen(name) >= IF_NAMESIZE || strpbrk(name, "/:% \t\n\v\f\r") ||
	    strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		die("'%s' cannot name an interface: that takes 1 to %d bytes, with no space, '/', "
		    "':' or '%%'",
		    name, IF_NAMESIZE - 1);
	return name;
}

static void choose_ib(struct options *options)
{
	if (options->request.kind_is_given && options->kind != DEVICE_IB)
		die("'ipoib' needs --device ib, not %s", device_kind_name(options->kind));
	options->request.kind = options->kind = DEVICE_IB;
	options->request.kind_is_given = true;
}

static void open_interface(struct tun *tun, const char *name)
{
	const char *failed;
	int error = tun_open(tun, name, &failed);

	if (error == -EPERM)
		die("'ipoib' needs CAP_NET_ADMIN in its network namespace, which 'unshare -Urn' "
		    "gives an ordinary user");
	if (error == -EBUSY)
		die("this network namespace has an interface %s already", name);
	if (error)
		die("%s: cannot %s: %s", name, failed, strerror(-error));
}

/* The kernel and the daemon undo whatever a start has done so far. */
static void end_at_once(int number)
{
	(void)number;
	_exit(EXIT_SUCCESS);
}

static sigset_t catch_stop_signals(void)
{
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	for (int number = 1; number < SIGSYS; number++)
		if (sigismember(&signals, number))
			sigaction(number, &(struct sigaction){ .sa_handler = end_at_once }, NULL);
	return signals;
}

/* It lasts as long as the session's connection, which is as long as this process. */
static void enter_run(struct session *session, struct options *options)
{
	struct core_run_reply run = { 0 };

	start_run(session, options, &run);
	environment_enter_run(session, &run);
	place_follow_environment();
}

static int serve(struct netif *netif, const sigset_t *signals)
{
	int stop_fd = signalfd(-1, signals, SFD_CLOEXEC);
	int error;

	if (stop_fd < 0)
		return -errno;
	sigprocmask(SIG_BLOCK, signals, NULL);
	error = netif_serve(netif, stop_fd);
	close(stop_fd);
	return error;
}

int command_ipoib(struct options *options)
{
	const char *name = interface_name(options), *failed;
	sigset_t signals = catch_stop_signals();
	struct session session;
	struct netif *netif;
	struct tun tun;
	int error;

	choose_ib(options);
	open_interface(&tun, name);
	enter_run(&session, options);
	error = netif_open(&tun, &chosen, &netif, &failed);
	if (error)
		die("%s: cannot %s: %s", name, failed, strerror(-error));
	error = serve(netif, &signals);
	netif_close(netif);
	tun_close(&tun);
	if (error == -ENODEV)
		die("%s has been deleted, or moved to another network namespace", name);
	if (error)
		session_fail(&session, error);
	return EXIT_SUCCESS;
}
