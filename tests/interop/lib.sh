# shellcheck shell=bash
# What the interop suites share. A suite runs as root inside kernel-peer's namespace, where it can
# watch and spoil the wire. nohca runs there as nobody, on the bridge that leads to the guest.
#
#   $INTEROP  tests/interop     $DRIVER  rxe or siw     $SHARE  the tests' programs, for both sides

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

readonly NOBODY=65534 ROCE_PORT=4791 DISCARD_PORT=9
readonly UNPRIVILEGED=(setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups)
declare -rA ADDRESS=([nohca 4]=192.0.2.1 [nohca 6]=2001:db8::1 [linux 4]=192.0.2.11 [linux 6]=2001:db8::11)
declare -rA GID_INDEX=([4]=1 [6]=2)
nohca_options=()
nohca_device=roce
[[ $DRIVER != siw ]] || nohca_device=iwarp

chown "$NOBODY:$NOBODY" "$NOHCA_DIR" .

# become nohca|linux COMMAND...: for `start`, whose job then ends with the command.
become() {
	if [[ $1 == nohca ]]; then
		exec "${UNPRIVILEGED[@]}" nohca run --device "$nohca_device" --netdev br0 "${nohca_options[@]}" -- "${@:2}"
	fi
	exec "$INTEROP/kernel-peer" guest "${@:2}"
}

on() {
	(become "$@")
}

# wait_listening nohca|linux tcp|rdma PORT. A call into the guest is slow, so the loop runs there.
wait_listening() {
	case $1.$2 in
	nohca.tcp) wait_tcp "$3" ;;
	nohca.rdma) "${UNPRIVILEGED[@]}" nohca wait --device "$nohca_device" --timeout "$PATIENCE" "$3" ;;
	linux.tcp) wait_in_guest "grep -q ':$(printf %04X "$3") [0:]* 0A ' /proc/net/tcp /proc/net/tcp6" ;;
	linux.rdma) wait_in_guest "rdma resource show cm_id | grep -q 'LISTEN.*:$3 '" ;;
	esac || fail "nothing listens on $2 port $3 of $1"
}

wait_in_guest() {
	on linux timeout "$PATIENCE" sh -c "until $1; do sleep 0.05; done"
}

# serve nohca|linux 4|6: sets who serves whom, and at which address, for `meet`.
serve() {
	server_side=$1 client_side=nohca
	[[ $server_side == linux ]] || client_side=linux
	family=$2 address=${ADDRESS[$1 $2]}
	# shellcheck disable=SC2034 # for the suites
	gid=${GID_INDEX[$2]}
}

# each_way FAMILIES COMMAND...: runs COMMAND with each side as the server, over each of FAMILIES.
each_way() {
	local side version

	for version in $1; do
		for side in linux nohca; do
			serve "$side" "$version"
			"${@:2}"
		done
	done
}

# meet tcp|rdma PORT SERVER... --- CLIENT...: both must succeed. See server.log and client.log.
meet() {
	local before after

	split_words "${@:3}"
	echo "$SECONDS s: $client_side to $server_side, IPv$family: ${after[*]}"
	start server become "$server_side" "${before[@]}"
	wait_listening "$server_side" "$1" "$2"
	start client become "$client_side" "${after[@]}"
	finish client
	finish server
}

# rping_pair BYTES [COUNT]: -V compares what was written back with what was read.
rping_pair() {
	local count=${2:-5}
	local rping=(rping -a "$address" -S "$1" -C "$count" -V)

	meet rdma 7174 "${rping[@]}" -s --- "${rping[@]}" -c -v
	expect_equal "$(grep -c '^ping data: rdma-ping-' client.log)" "$count"
}

# cm_example ucmatose|udaddy PORT [OPTION...]
cm_example() {
	meet rdma "$2" "$1" "${@:3}" -b "$address" --- "$1" "${@:3}" -s "$address"
	expect_both '^data transfers complete'
	expect_both '^return status 0'
}

# perftest tcp|rdma PROGRAM [OPTION...]. Its own socket is IPv4, whichever GID carries the data.
perftest() {
	local kind=$1 program=$2 port size=65536 options=(-F -n 20 "${@:3}")

	port=$(free_port)
	if [[ $kind == tcp ]]; then options+=(-x "$gid"); else options+=(-R); fi
	[[ $program == *_bw ]] || { options+=(-C) && size=2; }
	[[ $program != ib_atomic_* ]] || size=8
	meet "$kind" "$port" "$program" -p "$port" "${options[@]}" --- \
		"$program" -p "$port" "${options[@]}" "${ADDRESS[$server_side 4]}"
	expect_match client.log "^ *$size +20 +[0-9]"
}

# spoil nohca|linux MATCH CHOICE: of that side's packets that fit MATCH, the bridge drops those
# that CHOICE picks. Both are nftables expressions. Neither end can tell that from a bad cable.
spoil() {
	local hook=input

	[[ $1 == linux ]] || hook=output
	nft -f - <<-END
		table bridge spoilt {
			counter dropped_$1 {}
			counter passed_$1 {}
			chain from_$1 {
				type filter hook $hook priority 0
				$2 $3 counter name dropped_$1 drop
				$2 counter name passed_$1
			}
		}
	END
}

# counted dropped|passed nohca|linux
counted() {
	nft list counter bridge spoilt "$1_$2" | awk '$1 == "packets" { print $2 }'
}

mend_wire() {
	nft flush ruleset
}

# Wireshark would try its storage and RPC protocols on the programs' arbitrary payloads.
dissect() {
	local protocol options=()

	for protocol in rpcordma smb_direct iser nvme-rdma smc lnet infiniband_sdp infiniband.eoib fcoib; do
		options+=(--disable-protocol "$protocol")
	done
	"${UNPRIVILEGED[@]}" tshark -r wire.pcap "${options[@]}" -T fields -e frame.number -e _ws.col.Info \
		-Y "(ip.src == ${ADDRESS[nohca 4]} || ipv6.src == ${ADDRESS[nohca 6]}) && ($1)"
}

# A capture takes a moment to start, and holds packets back. One to the discard port shows that it has
# caught up.
captured() {
	echo "$1" >"/dev/udp/${ADDRESS[linux 4]}/$DISCARD_PORT"
	grep -qas "$1" all.pcap || { sleep 0.1 && false; }
}

# Runs the cases under a capture. What nohca sent must satisfy Wireshark, and have a correct ICRC.
run_cases_watched() {
	mend_wire
	dumpcap -q -P -i tap1 -B 32 -f "udp dst port $ROCE_PORT or $DISCARD_PORT" -w - >all.pcap 2>capture.err &
	PID[capture]=$!
	wait_until captured 'before the cases'
	run_cases
	mend_wire
	wait_until captured 'after the cases'
	stop capture
	"${UNPRIVILEGED[@]}" tshark -r all.pcap -Y "udp.dstport == $ROCE_PORT" -F pcap -w wire.pcap
	dissect infiniband >sent.txt
	[[ -s sent.txt ]] || fail 'the capture has no packet of ours'
	dissect '!infiniband || _ws.malformed || _ws.expert.severity >= warning' >malformed.log
	[[ ! -s malformed.log ]] || fail 'Wireshark objects to packets of ours'
	"$SHARE/check_frames" wire.pcap >frames.log || fail 'a frame on the wire is bad'
	echo "Wireshark accepts all $(wc -l <sent.txt) packets of ours"
}

# Runs the differential test's program on both sides, as nobody, and compares what it says.
compare_with_linux() {
	become nohca "$SHARE/differential" "${ADDRESS[nohca 4]}" >ours.txt 2>ours.log &
	PID[ours]=$!
	on linux "${UNPRIVILEGED[@]}" "$SHARE/differential" "${ADDRESS[linux 4]}" >theirs.txt ||
		fail "a probe did not finish on $DRIVER"
	finish ours
	awk -v driver="$DRIVER" -f "$INTEROP/differential/compare.awk" \
		"$INTEROP/../../docs/compatibility.md" theirs.txt ours.txt
}
