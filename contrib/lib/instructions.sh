# shellcheck shell=bash disable=SC2154,SC2034
# What one small message costs: a receive posted, an inject and a completion read. Unlike time, the
# count is exact.

# count_message PROVIDER [NAME=VALUE...]: sets `instructions`, `system_calls` and `allocates`. In
# the lab the calls include Soft-RoCE's own, one for each send.
count_message() {
	local count=2000 place=(env) pause_ns=0 profile=${job_directory:-$scratch}/profile totals
	! $lab_is_up || place=(on n1 env) pause_ns=500000
	# braid's thread counts too, in case it takes a message while the program pauses.
	"${place[@]}" FI_BRAID_STATS=1 "${@:2}" timeout "$job_limit_s" valgrind -q --tool=callgrind \
		--toggle-collect='measured_*' --toggle-collect=braid_stand_in --collect-systime=yes \
		--callgrind-out-file="$profile" "$build/mpi-tests/cost" "$1" $count $pause_ns \
		>"$scratch/out" 2>"$scratch/err" || return
	read -ra totals < <(sed -n 's/^totals: //p' "$profile")
	instructions=$((totals[0] / count))
	system_calls=$(awk -v "calls=${totals[1]-0}" -v count=$count 'BEGIN { printf "%.2f", calls / count }')
	# The first few may fill a pool.
	allocates=$(awk -v count=$count '/^c?fn=.* (m|c|re)alloc$/ { split($1, name, "="); is_allocator[name[2]] }
		/^cfn=/ { split($1, name, "="); callee = name[2] }
		/^calls=/ && callee in is_allocator { calls += substr($1, 7) }
		END { print (calls > count / 50 ? "yes" : "no") }' "$profile")
}
