# shellcheck shell=bash
# The rows about reading a capture, which big_capture.c describes. It is in the page cache, and each
# reader's output goes to a file.

# sample_capture nohca|tshark rate|memory PACKETS CONNECTIONS
# shellcheck disable=SC2154 # bench/run sets build and cpus
sample_capture() {
	local file=capture-$3-$4.pcap reader=("$build/nohca" explain) began lines

	[[ $1 == nohca ]] || reader=(tshark -r)
	[[ -e $file ]] || "$build/bench/big_capture" "$3" "$4" >"$file"
	began=$EPOCHREALTIME
	command time -o usage -f %M taskset -c "${cpus[0]}" "${reader[@]}" "$file" >reading 2>reader.log ||
		fail "${reader[*]} failed"
	awk -v what="$2" -v packets="$3" -v began="$began" -v ended="$EPOCHREALTIME" \
		'{ printf "%f\n", what == "rate" ? packets / (ended - began) / 1e6 : $1 * 1024 / 1e6 }' usage
	if [[ $1 == nohca ]]; then
		lines=$(grep -c 'Verdict: closed' reading)
		((lines == $4)) || fail "explain saw $lines connections close, not $4"
	fi
}
