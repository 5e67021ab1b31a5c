/* Each process that loads the library keeps its run, and so its adapter, alive. */
#include <errno.h>

#include "control/place.h"

__attribute__((constructor)) static void join_run(void)
{
	int saved = errno;
	const struct place *place = place_of_process();

	if (place)
		place_mark_presence(place);
	errno = saved;
}
