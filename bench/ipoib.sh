# shellcheck shell=bash
# For bench/run: IP between the two namespaces of wire.sh, over IPoIB or over a bare relay between
# two TAP interfaces. Four busy programs share the two CPUs as the scheduler sees fit.

readonly NEAR_TAP_IP=198.51.100.1 FAR_TAP_IP=198.51.100.2 IPERF_PORT=5201

# has_tap NAME REGEX PREFIX...
has_tap() {
	[[ $("${@:3}" ip -o link show "$1" 2>/dev/null) =~ $2 ]]
}

# shellcheck disable=SC2154 # build, near and far are bench/run's and wire.sh's
start_relay() {
	start relay "${near[@]}" "${two_cpus[@]}" "$build/bench/tap_relay" tap0 tap1
	wait_until has_tap tap1 . "${near[@]}"
	"${near[@]}" ip link set tap1 netns "${PID[far]}" name tap0
	on_both ip link set tap0 mtu "$1" up
}

start_ipoib() {
	local ipoib=("${two_cpus[@]}" "$build/nohca" ipoib --fabric ipoib --mode "$1")

	start near_ipoib "${near[@]}" "${ipoib[@]}" --node near tap0
	start far_ipoib "${far[@]}" "${ipoib[@]}" --node far tap0
}

measure_stream() {
	start server "${far[@]}" "${two_cpus[@]}" iperf3 -s -1 -B $FAR_TAP_IP -p $IPERF_PORT
	wait_until grep -qs ":$(printf %04X $IPERF_PORT) [0:]* 0A " "/proc/${PID[server]}/net/tcp"
	timeout --foreground "$PATIENCE" "${near[@]}" "${two_cpus[@]}" iperf3 -J -t 2 -c $FAR_TAP_IP \
		-p $IPERF_PORT >client.log || fail 'iperf3 failed'
	finish server
	jq '.end.sum_received.bits_per_second / 8e9' client.log
}

# The mean round trip of a flood, which sends each request as the last is answered.
measure_ping() {
	"${near[@]}" "${two_cpus[@]}" ping -nq -f -c 20000 -w "$PATIENCE" $FAR_TAP_IP >client.log
	awk '/packets transmitted/ { print $NF * 1000 / $4 }' client.log
}

answers_ping() {
	"${near[@]}" ping -n -c 1 -W 0.1 $FAR_TAP_IP >/dev/null
}

# sample_ip stream|ping relay MTU, or sample_ip stream|ping ipoib MODE
# shellcheck disable=SC2154 # cpus is bench/run's
sample_ip() {
	local two_cpus=(taskset -c "${cpus[0]},${cpus[1]}") job

	[[ ${PID[far]:-} ]] || make_wire
	"start_$2" "$3"
	wait_until has_tap tap0 LOWER_UP "${near[@]}"
	wait_until has_tap tap0 LOWER_UP "${far[@]}"
	"${near[@]}" ip address add $NEAR_TAP_IP/24 dev tap0
	"${far[@]}" ip address add $FAR_TAP_IP/24 dev tap0
	wait_until answers_ping
	"measure_$1"
	for job in relay near_ipoib far_ipoib; do
		[[ ! ${PID[$job]:-} ]] || stop $job
		unset "PID[$job]"
	done
}
