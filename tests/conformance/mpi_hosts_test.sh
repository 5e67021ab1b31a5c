# shellcheck shell=bash
# Open MPI on two hosts, which are network namespaces with a fabric each, over RoCEv2.

# shellcheck source=tests/system/wire/lib.sh
source "$TESTS/wire/lib.sh"
# shellcheck source=tests/conformance/mpi.sh
source "$CONFORMANCE/mpi.sh"

plug

# In place of ssh. As there, the other host has a name of its own and nothing of this run.
cat >login <<END
#!/bin/bash
shift
exec env -u LD_PRELOAD -u NOHCA_FABRIC -u NOHCA_RUN -u NOHCA_NAME unshare -u sh -c 'hostname b && exec "\$@"' - \\
	${b[*]} sh -c "\$*"
END
chmod +x login

total() {
	echo $(($(status a ".counters | $1") + $(status b ".counters | $1")))
}

# With one rank on each host, the whole payload must cross in packets of 1024 bytes at most.
across_hosts() {
	local payload

	payload=$(mpi_payload 2)
	hold keeper_a "${a[@]}" "${run[@]}"
	hold keeper_b "${b[@]}" "${run[@]}"

	local bytes=$((-$(total '.sent_bytes + .read_bytes'))) packets=$((-$(total .wire_packets_received)))

	mpi_job 2 "${run[@]}" mpirun --mca plm_rsh_agent "$PWD/login" --host 10.9.0.1,10.9.0.2 \
		--launch-agent "${run[*]} orted" --bind-to none "$@"
	((bytes += $(total '.sent_bytes + .read_bytes'), packets += $(total .wire_packets_received), 1))
	echo "$bytes bytes went through nohca, in $packets packets"
	((bytes >= payload && packets >= payload / 1024)) || fail "the payload is $payload bytes"
	stop keeper_a
	stop keeper_b
}

test_ucx() {
	across_hosts "${through_ucx[@]}"
}

test_libfabric() {
	across_hosts "${through_libfabric[@]}"
}

run_cases
