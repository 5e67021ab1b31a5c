# shellcheck shell=bash
# shellcheck disable=SC2154  # run and address come from host.sh
# libfabric's verbs provider.

# fi_pingpong_moves ENDPOINT BYTES: with -c both ends check the data.
fi_pingpong_moves() {
	local rounds=10

	moves $((2 * rounds * $2)) both tcp 47592 fi_pingpong -p verbs -e "$1" -I $rounds -S "$2" -c --- "$address"
	expect_match client.log "^[0-9k]+ +$rounds +=$rounds "
}

# Large messages on rdm take a rendezvous and a read.
libfabric_connected() {
	fi_pingpong_moves msg 512
	fi_pingpong_moves msg 262144
	fi_pingpong_moves rdm 512
	fi_pingpong_moves rdm 262144
}

libfabric_endpoints() {
	libfabric_connected
	fi_pingpong_moves dgram 512
}
