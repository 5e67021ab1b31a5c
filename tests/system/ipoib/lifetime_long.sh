#!/bin/bash
# 1,000 starts and stops under multicast load. It is meant for a build with sanitizers.
# shellcheck source=tests/system/ipoib/lib.sh
source "$TESTS/ipoib/lib.sh"

start_and_stop 1000
