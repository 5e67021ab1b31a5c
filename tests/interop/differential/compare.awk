# awk -v driver=NAME -f compare.awk compatibility.md DRIVER_OUTPUT NOHCA_OUTPUT
#
# Every line of the two outputs must agree, except as the table under "## Differences from NAME"
# says. Its rows are | `label`, ... | `nohca's outcome` | `the driver's` | reason |, and each must
# still be true of every label that it names.

function complain(label, what) {
	printf "%s: %s\n", label, what
	failed = 1
}

function quoted(cell,    parts) {
	split(cell, parts, "`")
	return parts[2]
}

function both(ours, theirs) {
	return "nohca `" ours "`, " driver " `" theirs "`"
}

FILENAME == ARGV[1] {
	if (/^## /)
		in_table = $0 == "## Differences from " driver
	if (!in_table || !/^\| `/)
		next
	split($0, cells, "|")
	count = split(cells[2], names, "`")
	for (i = 2; i < count; i += 2) {
		if (names[i] in listed)
			complain(names[i], "is listed twice")
		if (cells[5] !~ /[A-Za-z]/)
			complain(names[i], "is listed without a reason")
		if (quoted(cells[3]) == quoted(cells[4]))
			complain(names[i], "is listed with the same outcome twice")
		listed[names[i]] = both(quoted(cells[3]), quoted(cells[4]))
	}
	next
}

{
	side = FILENAME == ARGV[2] ? "theirs" : "ours"
	label = substr($1, 1, length($1) - 1)
	if (!/^[A-Za-z0-9_]+\.[A-Za-z0-9_]+: / || (side, label) in outcome) {
		complain(FILENAME, "a stray or repeated line: " $0)
		next
	}
	outcome[side, label] = substr($0, length($1) + 2)
	if (!(label in said))
		labels[++total] = label
	said[label]++
}

END {
	for (i = 1; i <= total; i++) {
		label = labels[i]
		found = both(outcome["ours", label], outcome["theirs", label])
		if (label in listed && listed[label] != found)
			complain(label, "is listed as " listed[label] ", but is " found)
		else if (label in listed)
			differing++
		else if (said[label] != 2 || outcome["ours", label] != outcome["theirs", label])
			complain(label, "is not listed: " found)
	}
	for (label in listed)
		if (!(label in said))
			complain(label, "is listed, but no probe says it")
	if (!total)
		complain("outcomes", "there are none")
	if (!failed)
		printf "%d outcomes agree with %s, and %d differ as listed\n", total - differing, driver, differing
	exit failed
}
