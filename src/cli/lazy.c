#include "cli/lazy.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os.h"
#include "cli/report.h"
#include "control/place.h"

void lazy_enter_run(const struct options *options)
{
	const char *seed = options_forwarded(options, "seed"), *inherited = getenv(ENV_LAZY);

	if (!options->lazy && !inherited)
		return;
	if (!seed && !(seed = inherited)) {
		seed = format_text("%" PRIu32, (uint32_t)os_random());
		complain("--seed %s repeats this run's lazy order", seed);
	}
	if (setenv(ENV_LAZY, seed, 1) < 0)
		die("cannot set %s: %s", ENV_LAZY, strerror(errno));
}
