#include "cli/process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/failure.h"
#include "cli/reach.h"

void process_become(char **command)
{
	int error;

	reach_warn(command[0]);
	execvp(command[0], command);
	error = errno;
	if (error == ENOENT && !strchr(command[0], '/'))
		complain("%s: command not found", command[0]);
	else
		complain("%s: %s", command[0], strerror(error));
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

/* All but the terminal's stop signals, which must stop us too for the shell to notice. */
static void relayed_signals(sigset_t *set)
{
	sigfillset(set);
	sigdelset(set, SIGTSTP);
	sigdelset(set, SIGTTIN);
	sigdelset(set, SIGTTOU);
}

/* What a terminal sends to its foreground group has reached the child too. */
static bool is_for_child(const siginfo_t *info, pid_t child)
{
	int number = info->si_signo;

	if (info->si_code <= SI_USER)
		return info->si_pid != child;
	return number != SIGCHLD && number != SIGINT && number != SIGQUIT && number != SIGWINCH;
}

static int relay_until_exit(pid_t child, const sigset_t *relayed)
{
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		siginfo_t info;

		if (sigwaitinfo(relayed, &info) > 0 && is_for_child(&info, child))
			kill(child, info.si_signo);
	}
	return status;
}

int process_supervise(char **command)
{
	/* If it were ignored, the child's status would be thrown away. */
	sighandler_t users_sigchld = signal(SIGCHLD, SIG_DFL);
	pid_t parent = getpid(), child;
	sigset_t relayed, users_mask;

	relayed_signals(&relayed);
	sigprocmask(SIG_BLOCK, &relayed, &users_mask);
	child = fork();
	if (child < 0)
		die("cannot start %s: %s", command[0], strerror(errno));
	if (child == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
			_exit(EXIT_OWN_FAILURE);
		signal(SIGCHLD, users_sigchld);
		sigprocmask(SIG_SETMASK, &users_mask, NULL);
		process_become(command);
	}
	return relay_until_exit(child, &relayed);
}

void process_exit_like(int wait_status)
{
	int number = WTERMSIG(wait_status);
	sigset_t fatal;

	if (WIFEXITED(wait_status))
		_exit(WEXITSTATUS(wait_status));
	prctl(PR_SET_DUMPABLE, 0); /* our core would overwrite the command's */
	signal(number, SIG_DFL);
	sigemptyset(&fatal);
	sigaddset(&fatal, number);
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(number);
	_exit(EXIT_SIGNAL_BASE + number);
}
