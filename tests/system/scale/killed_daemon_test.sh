#!/bin/bash
# The daemon is killed under programs that hold a few connections, on each kind of adapter.

# shellcheck source=tests/system/scale/lib.sh
source "$TESTS/scale/lib.sh"

kill_under roce 10
kill_under ib 10
kill_under iwarp 10
