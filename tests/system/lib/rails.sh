# shellcheck shell=bash disable=SC2034,SC2154
# Cuts, repairs and shapes the two rails between hosts n1 and n2, under a running job. The hosts are
# the lab's, or two network namespaces with the same interfaces. Rail 1 is eth1, and rail 2 eth2.

# KiB that n2 has received on a rail. Probes add a few each second.
rail_traffic() {
	if bed has-devices; then
		echo $((4 * $(on n2 cat "/sys/class/infiniband/rxe$(($1 - 1))/ports/1/hw_counters/rcvd_pkts")))
	else
		on n2 cat /proc/net/dev | awk -v "name=eth$1:" '$1 == name { print int($2 / 1024) }'
	fi
}

# drop_all HOST RAIL: whatever the host sends there is lost, and nothing tells it so.
drop_all() {
	local queue=(pfifo limit 0)
	! bed has-devices || queue=(netem loss 100%)
	on "$1" tc qdisc replace dev "eth$2" root "${queue[@]}"
}

# lose_on_rail RAIL PERCENT: of the packets each way, at random. Only the lab's kernel is sure to have netem.
lose_on_rail() {
	if bed has-devices; then
		on_hosts "tc qdisc replace dev eth$1 root netem loss $2%"
	else
		on_hosts "nft 'flush ruleset; add table inet loss; add chain inet loss in { type filter hook input priority 0; }
			add rule inet loss in iifname eth$1 numgen random mod 100 < $2 drop'"
	fi
}

cut_kinds=(down silent outward inward moved)

address_on() {
	local planes=([1]=198.51.100 198.18.0)
	echo "${planes[$1]}.1/24"
}

# cut_rail KIND RAIL, as n1 sees it
cut_rail() {
	case $1 in
	down) on n1 ip link set "eth$2" down ;;
	silent) drop_all n1 "$2" && drop_all n2 "$2" ;;
	outward) drop_all n1 "$2" ;;
	inward) drop_all n2 "$2" ;;
	moved) on n1 ip address delete "$(address_on "$2")" dev "eth$2" ;;
	esac
}

# Mends any cut, and restores the usual rate. A GID that comes back takes another slot.
repair_rail() {
	on n1 sh -c "ip link set eth$1 up; ip address replace $(address_on "$1") dev eth$1
		tc qdisc delete dev eth$1 root 2>/dev/null || :"
	on n2 sh -c "tc qdisc delete dev eth$1 root 2>/dev/null || :"
	[[ ! -e $scratch/bed/megabits ]] || shape_rail "$1" "$(<"$scratch/bed/megabits")"
}

repair_rails() {
	repair_rail 1
	! on n1 grep -q eth2: /proc/net/dev || repair_rail 2
}

# set_usual_rate MEGABITS: that of a rail which is in good order.
set_usual_rate() {
	echo "$1" >"$scratch/bed/megabits"
	repair_rails
}

# shape_rail RAIL MEGABITS [QUEUE]: the queue is in tc's words, and by default holds 300 ms.
shape_rail() {
	local host queue
	read -ra queue <<<"${3:-burst 72k latency 300ms}"
	for host in n1 n2; do
		on $host tc qdisc replace dev "eth$1" root tbf rate "$2mbit" "${queue[@]}"
	done
}

endure_ends() {
	touch "$(bed directory)/stop"
	repair_rails
	wait
}

# Starts mpi-tests/endure. The calling test ends it with stop_enduring.
start_enduring() {
	local route=()
	rm -f "$(bed directory)"/{step,stop}
	defer endure_ends
	# Without the components, only osc/rdma hands one-sided calls to braid.
	has_components || route=(under openmpi4-rdma)
	"${route[@]}" launch 2 "$build/mpi-tests/endure" &
	echo $! >"$scratch/endurer"
	await_step "at the start"
}

is_enduring() {
	kill -0 "$(<"$scratch/endurer")" 2>/dev/null
}

step_has_passed() {
	[[ ! -e $(bed directory)/step ]] || ! is_enduring
}

await_step() {
	touch "$(bed directory)/step"
	await 90 step_has_passed || fail "the job made no progress $1"
	is_enduring || fail "the job ended $1"
}

# Bulk data, and not just probes, must cross the rail within one step.
carries_bulk() {
	local before
	before=$(rail_traffic "$1")
	await_step "while rail $1 was watched"
	(($(rail_traffic "$1") - before > 700))
}

expect_in_use() {
	await 60 carries_bulk "$1" || fail "rail $1 is not used $2"
}

stop_enduring() {
	touch "$(bed directory)/stop"
	wait "$(<"$scratch/endurer")" || fail "exit status $?"
	grep -q '^passed [0-9]* rounds' "$scratch/out" || fail "the job did not pass"
}

expect_line() {
	grep -qE "braid: .*$1" "$scratch/err" || fail "no line says: $1"
}

# survives_each_cut [KIND...]: by default, every kind.
survives_each_cut() {
	local rail kind kinds=("$@")
	(($#)) || kinds=("${cut_kinds[@]}")
	start_enduring
	for rail in 1 2; do
		expect_in_use $rail "at the start"
		for kind in "${kinds[@]}"; do
			cut_rail "$kind" $rail
			await_step "after a cut ($kind) of rail $rail"
			repair_rail $rail
			expect_in_use $rail "after a cut ($kind) was repaired"
		done
	done
	stop_enduring
	for rail in 1 2; do
		expect_line "rail $(bed rail $rail) of n[12] no longer reaches rank"
		expect_line "rail $(bed rail $rail) of n[12] reaches rank .* again"
	done
	bed has-devices || return 0
	expect_line "rail rxe0 of n1 is down"
	expect_line "rail rxe0 of n1 is up"
	expect_count "bytes pulled by RDMA read" "$(stats_sum read_bytes rc)" -gt 0
}

# survives_dead_start KIND RAIL
survives_dead_start() {
	cut_rail "$1" "$2"
	start_enduring
	repair_rail "$2"
	expect_in_use "$2" "after it was repaired"
	stop_enduring
}

falls_back_to_udp() {
	start_enduring
	cut_rail down 1
	cut_rail silent 2
	await_step "with no RDMA rail"
	repair_rail 2
	expect_in_use 2 "after it was repaired"
	stop_enduring
	expect_line "uses UDP, not RDMA"
	expect_count "bytes over UDP" "$(stats_sum bytes udp)" -gt 1000000
}

waits_for_a_path() {
	start_enduring
	cut_rail silent 1
	cut_rail silent 2
	touch "$(bed directory)/step"
	sleep 3
	[[ -e $(bed directory)/step ]] || fail "the job went on with no path"
	repair_rail 2
	await_step "after a path returned"
	stop_enduring
}

keeps_the_log_short() {
	local flaps started=$SECONDS
	start_enduring
	for ((flaps = 0; flaps < $1; flaps++)); do
		cut_rail down 1
		await_step "after $flaps flaps"
		repair_rail 1
		expect_in_use 1 "after $flaps flaps"
	done
	stop_enduring
	expect_line "it is flapping"
	# A rank prints ten lines, and then one a minute.
	expect_count "lines about the rail" "$(grep -c 'braid: rail .* of n1 ' "$scratch/err")" \
		-le $((11 + (SECONDS - started) / 60))
}
