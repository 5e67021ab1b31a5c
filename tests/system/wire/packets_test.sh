#!/bin/bash
# Bad packets: see packet_cases_tool.c.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"

plug
admin b ip address add 10.9.0.22/24 dev wire0
verbs_across packet_cases "$@"
