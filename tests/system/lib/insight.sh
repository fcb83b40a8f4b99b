# shellcheck shell=bash disable=SC2154,SC2034
# Asks a job of mpi-tests/stuck about itself, between namespaces or in the lab. Ranks 0 and 1 are on
# n1, where the question is put, and ranks 2 and 3 on n2.

have_all_started() {
	[[ -s $(bed directory)/process.0 && -s $(bed directory)/process.1 &&
	-s $(bed directory)/process.2 && -s $(bed directory)/process.3 ]]
}

# signal_rank SIGNAL RANK
signal_rank() {
	local host=n1
	[[ ! $(bed hosts) ]] || host=n$(($2 / 2 + 1))
	on "$host" sh -c "kill -$1 $(<"$(bed directory)/process.$2")"
}

end_stuck_job() {
	local rank
	touch "$(bed directory)/ended"
	for rank in 0 1 2 3; do
		signal_rank KILL $rank 2>/dev/null || :
	done
	wait
}

# start_stuck WAY [SHELL_COMMANDS]: each rank's shell runs those first. It outlives its rank, since
# the launcher would end the job if it saw one die.
start_stuck() {
	local program=$build/mpi-tests/stuck
	[[ $runtime == openmpi4* ]] || program+=-$runtime
	rm -f "$(bed directory)"/{process.?,ended}
	defer end_stuck_job
	# The login of one test bed sets that variable, on one host.
	launch 4 sh -c "unset FI_BRAID_RC_MAX; ${2-:}; \"\$@\"
		until [ -e ended ]; do sleep 0.2; done; exit 1" - "$program" "$1" &
	await 120 have_all_started || fail "the job did not start"
}

# ask OPTION...: the answer is left in $scratch/answer.
ask() {
	local status=0
	on n1 "${bare[@]}" "$commands/braid-info" "$@" >"$scratch/answer" || status=$?
	[[ $status == [03] ]]
}

answer_holds() {
	jq -e "$1" "$scratch/answer" >/dev/null
}

has_verdict() {
	local started=${EPOCHREALTIME/./}
	ask --job --json && answer_holds "length == 1 and (.[0] | $1)" || return
	echo "# answered in $(((${EPOCHREALTIME/./} - started) / 1000)) ms: $(jq -r '.[0].findings[0].text' "$scratch/answer")"
}

# expect_verdict KIND [CONDITION]: on its finding. A wait counts only once it has lasted a second.
expect_verdict() {
	await 30 has_verdict ".verdict == \"$1\" and (.findings[0] | ${2-true})" && return
	ask --job || :
	cat "$scratch/answer"
	fail "the verdict is not $1 with ${2-true}"
}

expect_answer() {
	grep -qE -- "$1" "$scratch/answer" || { cat "$scratch/answer" && fail "no line matches $1"; }
}

# On the libfabric route, Open MPI matches messages itself, so braid sees only the calls.
sees_matching() {
	has_components || [[ $runtime == mpich ]]
}

names_the_rank_that_misses_a_barrier() {
	start_stuck barrier
	expect_verdict computing '.ranks == [2] and .waiters == [0, 1, 3]'
	ask --job
	expect_answer '^Verdict: Rank 2 on n2 is computing'
	expect_answer 'Ranks 0-1,3 have waited [0-9]+ s for it in MPI_Barrier'
	! sees_matching || expect_answer 'a collective on MPI_COMM_WORLD'
	signal_rank STOP 2
	expect_verdict stopped '.ranks == [2] and (.text | test("on n2"))'
	signal_rank CONT 2
	expect_verdict computing '.ranks == [2]'
	signal_rank KILL 2
	expect_verdict gone '.ranks == [2] and (.text | test("on n2"))'
}

names_a_cycle() {
	# MPICH would keep the step from rank 0 to rank 1 in its own shared memory.
	with FI_BRAID_LINKS=all start_stuck cycle
	if sees_matching; then
		expect_verdict cycle '.ranks == [0, 1, 2] and (.text | test("MPI_Ssend.*0 -> 1 -> 2 -> 0"))'
	else
		expect_verdict deadlock
		answer_holds '[.[0].ranks[].call] == ["MPI_Ssend", "MPI_Ssend", "MPI_Ssend", "MPI_Barrier"]'
	fi
}

# names_a_mismatch tag|communicator
names_a_mismatch() {
	local -A says=([tag]='for tag 6 on MPI_COMM_WORLD from rank 0 on n1.* has tag 5 on MPI_COMM_WORLD'
		[communicator]='for tag 5 on MPI_COMM_WORLD from rank 0 on n1.* has tag 5 on communicator')
	start_stuck "$1"
	if sees_matching; then
		expect_verdict mismatch ".ranks == [2] and (.text | test(\"${says[$1]}\"))"
	else
		expect_verdict deadlock
		answer_holds '.[0].ranks[2].call == "MPI_Recv"'
	fi
}

rails_are_in_use() {
	ask --job --counters --json &&
		answer_holds '[.[].links[] | select(.rail and .bytes > 100000) | .rail] | unique | length == 2'
}

names_sick_rails() {
	defer repair_rails
	start_stuck exchange
	await 90 rails_are_in_use || fail "the job does not use both rails"
	expect_verdict healthy
	lose_on_rail 2 5
	expect_verdict rail_lossy ".subject == \"$(bed rail 2)\" and (.text | test(\"between n[12] and n[12]\"))"
	lose_on_rail 2 0
	cut_rail silent 2
	expect_verdict rail_cut ".subject == \"$(bed rail 2)\""
	cut_rail down 1
	expect_verdict rail_down ".subject == \"$(bed rail 1)\" and (.text | test(\"at n1\"))"
}

names_a_setting() {
	# shellcheck disable=SC2016
	start_stuck exchange '[ "$(uname -n)" = n1 ] || export FI_BRAID_CACHE_SIZE=64M'
	expect_verdict setting '.subject == "CACHE_SIZE" and .ranks == [2, 3] and (.text | test("64M.* on n2"))'
}

# verdict_tests RUNTIME TEST...
verdict_tests() {
	local -A tests=([barrier]=names_the_rank_that_misses_a_barrier [cycle]=names_a_cycle
		[tag]="names_a_mismatch tag" [communicator]="names_a_mismatch communicator"
		[rails]=names_sick_rails [setting]=names_a_setting)
	local name
	for name in "${@:2}"; do
		# shellcheck disable=SC2086
		runtime_test "$1" "braid-info --job: $name" ${tests[$name]}
	done
}

names_lossy_rail() {
	defer lose_on_rail 2 0
	lose_on_rail 2 1
	check_cluster 1 --json
	expect_json "[.faults[] | select(.kind == \"lossy\") | .rail] | unique == [\"$(bed rail 2)\"]"
	expect_json "all(.faults[]; .rail == \"$(bed rail 2)\")"
	expect_json '[.paths[] | select(.loss_percent > 0.3 and .tests > 1)] | length == 2'
}
