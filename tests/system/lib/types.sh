# shellcheck shell=bash disable=SC2154,SC2034
# Programs that use libfabric directly, with each type of endpoint: fi_pingpong and the examples.
# The server runs on n1, and its clients on n2.

# direct HOST COMMAND...: adds to $scratch/out and $scratch/err.
direct() {
	local variable variables=()
	for variable in "${settings[@]}"; do
		[[ $variable == -x ]] || variables+=("$variable")
	done
	on "$1" env FI_BRAID_STATS=1 "${variables[@]}" timeout -k 5 "$job_limit_s" "${@:2}" \
		</dev/null >>"$scratch/out" 2>>"$scratch/err"
}

is_listening() {
	[[ $(on n1 ss -Hltun "sport = $1") ]]
}

# start_server PORT COMMAND...
start_server() {
	rm -f "$scratch"/{out,err}
	direct n1 "${@:2}" &
	echo $! >"$scratch/server"
	await "$job_limit_s" is_listening "$1" || fail "the server did not start"
}

# finish_server LINKS
finish_server() {
	wait "$(<"$scratch/server")" || fail "the server's exit status is $?"
	[[ $(stats_senders link) == "$1" ]] || fail "the traffic took \"$(stats_senders link)\", not \"$1\""
}

# pingpong TYPE LINKS [OPTION...]
pingpong() {
	local port=$((20000 + RANDOM % 10000)) command=(fi_pingpong -p braid -c -e "$1" "${@:3}")
	start_server $port "${command[@]}" -B $port
	direct n2 "${command[@]}" -P $port "$(bed address n1)" || fail "the client's exit status is $?"
	finish_server "$2"
	expect_output '^[0-9.]+k? +[0-9]+ +=[0-9]+ '
}

# example_ring LINKS RANKS
example_ring() {
	braid_job "$1" "$2" "$build/examples/ring" "$2"
	expect_output "^the token has passed $2 ranks"
}

example_pool() {
	braid_job "$1" 2 "$build/examples/pool"
	expect_output '^16 slices have arrived'
}

example_server() {
	local word callers=()
	start_server 7471 "$build/examples/server" listen 7471 3
	for word in one two three; do
		direct n2 "$build/examples/server" call "$(bed address n1)" 7471 $word &
		callers+=($!)
	done
	for word in "${callers[@]}"; do
		wait "$word" || fail "a client's exit status is $?"
	done
	finish_server "$1"
	for word in one two three; do
		expect_output "^echo: $word$"
	done
}

example_datagram() {
	start_server 7472 "$build/examples/datagram" 7472
	direct n2 "$build/examples/datagram" "$(bed address n1)" 7472 hello || fail "exit status $?"
	finish_server "$1"
	expect_output '^received: hello$'
}
