# shellcheck shell=bash disable=SC2154,SC2034
# Tests of the commands and the dissector that run alike between namespaces and in the lab.

commands=$build/src/tools
# What a user types, with nothing of braid's in the environment.
bare=(env -u FI_PROVIDER_PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)

# exits STATUS COMMAND...
exits() {
	local status=0
	on n1 "${bare[@]}" timeout --foreground -k 10 "$job_limit_s" "${@:2}" \
		</dev/null >"$scratch/out" 2>"$scratch/err" || status=$?
	# shellcheck disable=SC2053
	[[ $status == $1 && $status != 124 ]] || fail "exit status $status, not $1: ${*:2}"
}

expect_error() {
	grep -qE -- "$1" "$scratch/err" || fail "stderr has no line that matches $1"
}

expect_json() {
	jq -e "$1" "$scratch/out" >/dev/null || fail "this does not hold: $1"
}

# describes_gpus NEAREST_NICS REASON: over the stand-in for CUDA, which no NIC here can reach.
describes_gpus() {
	local info=(env "LD_LIBRARY_PATH=$build/tests/cuda/.libs" "$commands/braid-info")
	exits 0 "${info[@]}"
	expect_output '^  0: stand-in for a GPU, at 0000:F0:00.0$'
	expect_output 'Within a host: +copied through the host by the runtime, since FI_BRAID_GPU is 0'
	exits 0 env FI_BRAID_GPU=yes "${info[@]}" --json
	expect_json ".gpus | length == 1 and (.[0] | .nearest_nics == $1 and .within_host.way == \"ipc\")"
	expect_json ".gpus[0].between_hosts | .way == \"pipeline\" and (.finding | test(\"$2\"))"
}

# check_cluster STATUS OPTION...
check_cluster() {
	local rails=()
	bed has-devices || rails=(-x "FI_BRAID_RAILS=eth1,eth2")
	exits "$1" mpirun --host n1,n2 "${rails[@]}" "$commands/braid-check" "${@:2}"
}

finds_no_fault() {
	defer repair_rails
	# Unshaped rails are as fast as the processors, which others may be using.
	shape_rail 1 20
	shape_rail 2 20
	check_cluster 0
	expect_output "^from +to +$(bed rail 1) +$(bed rail 2)$"
	expect_output '^n1 +n2( +[0-9.]+ us +[0-9.]+ MB/s +[0-9.]+% lost){2}$'
	expect_output '^n2 +n1( +[0-9.]+ us +[0-9.]+ MB/s +[0-9.]+% lost){2}$'
	expect_error '0 of 2 pairs of hosts tested'
}

# names_cut_rail KIND
names_cut_rail() {
	defer repair_rail 2
	cut_rail "$1" 2
	check_cluster 1 --timeout 3
	expect_output "^FAULT: $(bed rail 2) of n1 .*is dead"
	! grep "^FAULT: .*$(bed rail 1)" "$scratch/out" || fail "the good rail is blamed"
}

names_slow_rail() {
	defer repair_rail 1
	shape_rail 1 2
	check_cluster 1 --json
	expect_json "[.faults[] | [.kind, .rail]] | unique == [[\"slow\", \"$(bed rail 1)\"]]"
	expect_json '[.paths[] | select(.outcome == "good" and .latency_us > 0)] | length == 4'
}

# Open MPI passes no variable of ours to another host unless it is told to.
runs_on_other_hosts() {
	exits 0 env FI_BRAID_STATS=1 "$commands/braid-run" mpirun --host n1,n2 \
		-n 1 --wdir "$(bed directory)" "$build/mpi-tests/verify" --volume 1 windows : \
		-n 1 --wdir "$(bed directory)" "$build/mpi-tests/verify" --volume 1 windows
	expect_all_cases
	[[ $(stats_senders host) == "n1 n2" ]] || fail "braid carried only $(stats_senders host)"
}

# decoded FILTER: how many packets of the capture pass it.
decoded() {
	tshark -X "lua_script:$root/contrib/braid.lua" -r "$(bed directory)/capture" -Y "$1" 2>/dev/null | wc -l
}

# dissects PROTOCOL LINKS [FILTER...]: a job's packets on rail 1.
dissects() {
	local capture filter
	capture=$(bed directory)/capture
	rm -f "$capture"
	on n2 dumpcap -q -P -i eth1 -f udp -a "duration:$job_limit_s" -c 700 -w - >"$capture" 2>"$scratch/dumpcap" &
	await 60 grep -q '^File' "$scratch/dumpcap" || fail "dumpcap did not start: $(<"$scratch/dumpcap")"
	with "FI_BRAID_RAILS=$(bed rail 1)" ring "$2" 2 insertsym insertsym
	wait $!
	# The ring's message with tag N has the Nth of its sizes.
	for filter in 'braid.kind in {5, 6} && braid.rank == 1' 'braid.kind == 3' \
		'braid.frame == 0 && braid.is_tagged == 1 && braid.tag == 2 && braid.length == 100' \
		'braid.frame == 1 && braid.tag == 7 && braid.length == 150001' "${@:3}"; do
		expect_count "$1 packets with $filter" "$(decoded "$1 && $filter")" -gt 0
	done
	expect_count "packets that were not decoded" \
		"$(decoded '_ws.lua.error || _ws.malformed || (!braid && !infiniband)')" -eq 0
}
