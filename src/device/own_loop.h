/*
 * For a program of ours whose event loop does the helper thread's work, so that a train wakes that
 * loop and nothing else. It waits for the doorbell, for the daemon's notices and for the adapter's
 * timers, and after each wait takes a turn, in which it calls adapter_drive() and runs the timers.
 */
#pragma once

#include "device/adapter.h"

/* Called once, outside the adapter. When it returns, the caller's is the only thread to enter. */
void adapter_dismiss_helper(struct adapter *adapter);

/* During a turn no peer rings the doorbell. Its end may take further trains. */
void adapter_begin_turn(struct adapter *adapter, bool daemon_spoke);
void adapter_end_turn(struct adapter *adapter);
