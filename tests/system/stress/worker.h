/* One RDMA process: its lanes, and a main thread that takes the adapter's own events. */
#pragma once

#include <stdint.h>

/* Returns once the board says that all is over, and everything is destroyed. */
void worker_run(uint32_t worker);
