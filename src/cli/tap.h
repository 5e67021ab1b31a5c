/* The options of `nohca run` that break and show connections, and the output that they ask for. */
#pragma once

#include "cli/options.h"

void tap_take_fault(struct options *options, const char *name, const char *value);
void tap_take_seed(struct options *options, const char *name, const char *value);
void tap_take_speedup(struct options *options, const char *name, const char *value);
void tap_take_trace(struct options *options, const char *name, const char *value);
void tap_take_pcap(struct options *options, const char *name, const char *value);

/* Once the daemon has accepted the run: opens the capture, or dies, and starts writing. */
void tap_begin(enum device_kind kind);

/* Returns when the daemon has said all, or died. False, with the cause told, if output is missing.
 */
bool tap_finish(void);
