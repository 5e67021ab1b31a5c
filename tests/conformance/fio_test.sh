# shellcheck shell=bash
# fio's rdma engine.

# shellcheck source=tests/conformance/host.sh
source "$CONFORMANCE/host.sh"

need fio

fio_pair() {
	local fio=("${run[@]}" fio --name=job --ioengine=rdma --port=8998 --bs=4k --size=400k)

	echo "$DEVICE: fio --verb=$1"
	pair rdma 8998 "${fio[@]}" --rw=read --iodepth=4 --- \
		"${fio[@]}" --hostname="$address" --verb="$1" --rw=write --iodepth=1
	expect_match client.log 'err= 0:'
	expect_match client.log 'issued rwts: total=0,100,0,0 short=0,0,0,0 dropped=0,0,0,0'
}

every_verb() {
	local verb

	for verb in write read send; do
		moves 409600 fio_pair $verb
	done
}

test_roce() {
	on_device roce every_verb
}

test_ib() {
	on_device ib every_verb
}

mistakes() {
	local fio=(fio --name=job --ioengine=rdma --port=8998 --bs=4k --size=400k)

	start server "${run[@]}" "${fio[@]}" --rw=read
	wait_rdma 8998
	expect_status 3 nohca run --check -- "${fio[@]}" --hostname="$address" --verb=write --rw=write
	finish server
	expect_match err.log 'finding: .* ibv_destroy_cq failed with EBUSY'
	expect_match err.log 'finding: .* ibv_destroy_comp_channel failed with EBUSY'
	expect_match err.log 'finding: .* ibv_dealloc_pd failed with EBUSY'
	expect_match err.log 'finding: .* was freed while registered'
}

test_the_checker_finds_its_mistakes() {
	on_device roce mistakes
}

test_late_timing() {
	RUN_OPTIONS=--lazy on_device roce every_verb
}

run_cases
