# shellcheck shell=bash
# What an rdma_cm connection between two processes costs, with 100 being made at a time.
#
#   us       the time for each, from creating the id until it is established
#   KiB      the resident memory for each: both ends, with used queues of 16 entries, and the daemon
#   KiB/end  the same without the cheaper end
#   1/s      whole connections (resolve, create a QP, connect, disconnect, destroy) a second
#
# "beside" is the one-way time of 8 bytes on one of that many connections, which share a CQ.

# sample_crowd cost|churn|beside CONNECTIONS UNIT
# shellcheck disable=SC2154 # $build is bench/run's
sample_crowd() {
	PATH=$build:$PATH timeout --foreground "$PATIENCE" "$build/nohca" run --private -- \
		"$build/tests/system/bin/crowd" "$1" "$2" | awk -v unit="$3" '$1 == unit { print $2 }'
	wait_idle
}
