# Reads the samples ("name round value"), then the rows of bench/run's table, and prints the report.

# Sorts values[1..count] in place.
function median(values, count,    i, j, moved) {
	for (i = 2; i <= count; i++) {
		moved = values[i]
		for (j = i; j > 1 && values[j - 1] > moved; j--)
			values[j] = values[j - 1]
		values[j] = moved
	}
	return (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
}

# Fills values with the row's samples, each divided by the reference's of that round if there is one.
function collect(values, name, reference,    round, count) {
	for (round = 1; round <= rounds; round++) {
		if (!((name, round) in sample))
			continue
		if (reference == "")
			values[++count] = sample[name, round]
		else if ((reference, round) in sample)
			values[++count] = sample[name, round] / sample[reference, round]
	}
	return count
}

function verdict(ratio, target,    bound) {
	bound = substr(target, 3) + 0
	return (target ~ /^<=/ ? ratio <= bound : ratio >= bound) ? "met" : "MISSED"
}

BEGIN {
	printf "%-22s %8s %-5s %8s %8s %2s %7s %-21s %s\n",
	       "row", "median", "", "least", "most", "n", "ratio", "to", "target"
}

FNR == NR {
	if ($3 != "void")
		sample[$1, $2] = $3 + 0
	next
}

{
	count = collect(values, $1, "")
	if (!count) {
		printf "%-22s no valid sample\n", $1
		next
	}
	middle = median(values, count)
	printf "%-22s %8.3f %-5s %8.3f %8.3f %2d", $1, middle, $2, values[1], values[count], count
	if ((count = collect(values, $1, $3))) {
		ratio = median(values, count)
		printf " %7.2f %s", ratio, $4 == "-" ? $3 : sprintf("%-21s %-6s %s", $3, $4, verdict(ratio, $4))
	} else if ($3 == "-" && $4 != "-") {
		printf " %29s %-6s %s", "", $4, verdict(middle, $4)
	}
	printf "\n"
}
