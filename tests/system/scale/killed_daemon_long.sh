#!/bin/bash
# The daemon is killed under programs that hold many connections, on each kind of adapter.

# shellcheck source=tests/system/scale/lib.sh
source "$TESTS/scale/lib.sh"

kill_under roce 1000
kill_under ib 1000
kill_under iwarp 200
