/* full_node COUNT: that many processes open the adapter. One more must be refused until one ends.
 */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ends.h"

/* A child opens the adapter, and stays if it could. Gives its errno. */
static int join(pid_t *child)
{
	int answer[2], error;

	must(!pipe(answer));
	must((*child = fork()) >= 0);
	if (!*child) {
		struct ibv_device **devices = ibv_get_device_list(NULL);

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		error = devices && ibv_open_device(devices[0]) ? 0 : errno;
		if (write(answer[1], &error, sizeof error) == sizeof error && !error)
			pause();
		_exit(EXIT_SUCCESS);
	}
	close(answer[1]);
	must(read(answer[0], &error, sizeof error) == sizeof error);
	close(answer[0]);
	return error;
}

int main(int argc, char **argv)
{
	const long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	pid_t last = 0, extra;

	if (count < 1)
		errx(2, "usage: full_node COUNT");
	for (long i = 0; i < count; i++)
		must((errno = join(&last)) == 0);
	must((errno = join(&extra)) == EUSERS);
	must(!kill(last, SIGKILL) && waitpid(last, NULL, 0) == last);
	/* The daemon has seen that end by the time that it has listed the devices. */
	must((errno = join(&extra)) == 0);
	must((errno = join(&extra)) == EUSERS);
	return 0;
}
