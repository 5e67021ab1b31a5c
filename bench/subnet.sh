# shellcheck shell=bash
# How long an InfiniBand subnet takes to come up: from the first `nohca run` until each node's
# command has found its port ACTIVE. So it includes starting the daemon and one shell for each node.
# OpenSM is started once all nodes are there, and its row ends when it has logged SUBNET UP.

# A node's command: reports its port's state, and stays.
# shellcheck disable=SC2016 # for that shell
readonly NODE_SCRIPT='read -r state </sys/class/infiniband/nohca0/ports/1/state; echo "$state" >&3; exec sleep 1000'

# sample_subnet builtin|opensm NODES
# shellcheck disable=SC2154 # $build is bench/run's
sample_subnet() {
	local sm=builtin expected='4: ACTIVE' jobs=() number state begin end at reports

	[[ $1 == builtin ]] || sm=none expected='2: INIT'
	at=("$build/nohca" run --device ib --fabric "up$SRANDOM" --sm "$sm")
	rm -rf reports osm && mkfifo reports && mkdir osm
	exec {reports}<>reports
	begin=$EPOCHREALTIME
	for ((number = 1; number <= $2; number++)); do
		"${at[@]}" --node "n$number" -- sh -c "$NODE_SCRIPT" 3>&"$reports" &
		jobs+=($!)
	done
	for ((number = 1; number <= $2; number++)); do
		read -r -t "$PATIENCE" -u "$reports" state || fail "a node did not start"
		expect_equal "$state" "$expected"
	done
	if [[ $1 == opensm ]]; then
		"${at[@]}" --node n1 -- env OSM_CACHE_DIR=osm OSM_TMP_DIR=osm \
			opensm -F /dev/null -f osm/log -d 2 >opensm.log &
		jobs+=($!)
		wait_until grep -qs 'SUBNET UP' osm/log
	fi
	end=$EPOCHREALTIME
	exec {reports}>&-
	{
		kill -KILL "${jobs[@]}"
		wait "${jobs[@]}" || true
	} 2>/dev/null
	wait_idle
	awk -v begin="$begin" -v end="$end" 'BEGIN { printf "%.4f\n", end - begin }'
}
