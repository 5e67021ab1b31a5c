#!/bin/bash
# Many peers that scribble over their shared memory, with and without direct placement.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

export ROUNDS=${ROUNDS:-200} SEED=${SEED:-$SRANDOM}
echo "SEED=$SEED"
for kind in roce ib; do
	nohca run --private --device $kind -- scribbling
done
