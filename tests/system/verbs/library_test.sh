#!/bin/bash
# The preloaded library is a guest: it needs libc alone and exports only what it must.

# shellcheck source=tests/system/harness/lib.sh
source "$TESTS/harness/lib.sh"

ours=$BUILD/lib/nohca/libibverbs.so.1

# system_library NAME: the one that the distribution's programs load.
system_library() {
	ldd "$(command -v rping)" | awk -v name="$1" '$1 == name { print $3 }'
}

# Prints NAME@@VERSION for each default definition, or NAME if it has no version.
exports() {
	readelf --wide --dyn-syms "$1" | awk '$5 ~ /GLOBAL|WEAK/ && $7 ~ /^[0-9]+$/ { print $8 }' | sort -u
}

names() {
	exports "$1" | cut -d@ -f1 | sort -u
}

test_needs_libc_alone() {
	local allowed='ld-linux.*'

	[[ -z ${SANITIZER_RUNTIME:-} ]] || allowed+='|lib(a|ub)san\.so.*'
	expect_equal "$(readelf -d "$ours" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -Evx "$allowed")" libc.so.6
}

test_has_every_public_name_under_its_true_version() {
	exports "$(system_library libibverbs.so.1)" | grep -E '@@IBVERBS_[0-9]' >public
	expect_match public '^ibv_reg_mr@@IBVERBS_1\.1$'
	expect_equal "$(comm -23 public <(exports "$ours"))" ''
}

test_has_every_private_name() {
	names "$(system_library libibverbs.so.1)" >all
	expect_match all '^ibv_cmd_alloc_pd$'
	expect_equal "$(comm -23 all <(names "$ours"))" ''
}

# Besides libibverbs' names, of any release, there are only those of libc that the library hooks,
# and one that it answers AddressSanitizer with.
test_exports_nothing_else() {
	{ names "$(system_library libibverbs.so.1)" && names "$(system_library libc.so.6)"; } | sort -u >known
	expect_equal "$(names "$ours" | comm -23 - known | grep -Ev '^(_*(ibv|verbs)_|__odr_asan|__asan_default_options$)')" ''
}

run_cases
