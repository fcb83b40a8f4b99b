# shellcheck shell=bash disable=SC2154,SC2034
# What one small message costs: a receive posted, an inject and a completion read. Unlike time, the
# count is exact.

# count_message PROVIDER [NAME=VALUE...]: prints the instructions, system calls and allocations. In
# the lab the calls include Soft-RoCE's own, one for each send.
count_message() {
	local count=2000 pause_ns=0 profile
	profile=$(bed directory)/profile
	! bed has-devices || pause_ns=500000
	on n1 env FI_BRAID_STATS=1 "${@:2}" timeout "$job_limit_s" valgrind -q --tool=callgrind \
		--toggle-collect='measured_*' --separate-callers=30 --compress-strings=no \
		--callgrind-out-file="$profile" "$build/mpi-tests/cost" "$1" $count $pause_ns \
		>"$scratch/out" 2>"$scratch/err" || return
	echo $(($(sed -n 's/^totals: //p' "$profile") / count)) "$(calls_per_message "$profile" $count \
		'_*(libc_)?(read|write|ioctl|send(to|m?msg)|recvm?msg|accept4|p?poll|sched_yield|syscall)')" \
		"$(calls_per_message "$profile" $count '(m|c|re)alloc|posix_memalign')"
}

# calls_per_message PROFILE MESSAGES FUNCTIONS: callgrind counts calls even while it collects
# nothing, so only the chain of callers after each name tells them from those of the warm-up.
calls_per_message() {
	awk -v "count=$2" -v "names=^cfn=($3)(@[^']*)?'.*measured_" '/^cfn=/ { is_counted = $0 ~ names }
		/^calls=/ && is_counted { calls += substr($1, 7) }
		END { printf "%.2f\n", calls / count }' "$1"
}
