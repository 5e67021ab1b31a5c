/* The probes of nohca doctor. Each tries the real thing, in a child process of its own. */
#pragma once

#include "base/util.h"

/* Set for the `nohca doctor` that a probe starts inside a run, where it calls doctor_transfer(). */
#define ENV_DOCTOR_INSIDE "NOHCA_DOCTOR_INSIDE"

enum health { HEALTH_OK, HEALTH_LIMITED, HEALTH_FAILED };

struct probe {
	const char *name;
	/* Ends in probe_ends(). Any other end is a failure, and its output the finding. */
	void (*run)(const char *name);
	bool essential; /* without it no program gets an adapter */
};

extern const struct probe doctor_probes[];
extern const size_t doctor_probe_count;

/* `remedy` is NULL if there is nothing to do. */
PRINTF_LIKE(3)
_Noreturn void probe_ends(enum health health, const char *remedy, const char *format, ...);

/* Connects to itself and sends a message, through the libraries that any RDMA program would load.
 */
_Noreturn void doctor_transfer(void);
