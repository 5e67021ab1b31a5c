#include "cli/lazy.h"

#include <stdlib.h>

#include "base/os.h"
#include "cli/environment.h"
#include "cli/failure.h"
#include "control/place.h"

void lazy_enter_run(const struct options *options)
{
	const char *given = options_forwarded(options, "seed"), *inherited = getenv(ENV_LAZY);
	char *seed;

	if (!options->lazy && !inherited)
		return;
	if (given || inherited) {
		seed = format_text("%s", given ? given : inherited);
	} else {
		seed = format_text("%" PRIu32, (uint32_t)os_random());
		complain("--seed %s repeats this run's lazy order", seed);
	}
	environment_set(ENV_LAZY, seed);
}
