# shellcheck shell=bash disable=SC2154,SC2034
# What one message costs in software, at both ends. Unlike time, the count is exact. Each
# run has a whole number of the batches in which transports repost and signal.

callgrind=(valgrind -q --tool=callgrind --toggle-collect='measured_*' --compress-strings=no)

# count_message PROVIDER SIZE [NAME=VALUE...]: prints the instructions, system calls and allocations.
# In the lab the calls include Soft-RoCE's own, one for each post.
count_message() {
	local count=2048 pause_ns=0 profile
	profile=$(bed directory)/profile
	! bed has-devices || count=384 pause_ns=500000
	on n1 env FI_BRAID_STATS=1 "${@:3}" timeout "$job_limit_s" "${callgrind[@]}" \
		--separate-callers=30 --callgrind-out-file="$profile" \
		"$build/mpi-tests/cost" "$1" "$2" $count $pause_ns >"$scratch/out" 2>"$scratch/err" || return
	echo $(($(sed -n 's/^totals: //p' "$profile") / count)) "$(calls_per_message "$profile" $count \
		'_*(libc_)?(read|write|ioctl|send(to|m?msg)|recvm?msg|accept4|p?poll|sched_yield|syscall)')" \
		"$(calls_per_message "$profile" $count '(m|c|re)alloc|posix_memalign')"
}

# count_mpi_messages braid|ucx SIZE...: prints the instructions for each size, over RC in the lab.
# Both ranks run on one host, to take turns.
count_mpi_messages() {
	local count=384 profile part line=(env FI_BRAID_STATS=1 FI_BRAID_LINKS=rc FI_BRAID_RAILS=rxe0 "$braid_run" mpirun)
	profile=$(bed directory)/mpi-profile
	rm -f "$profile".*
	[[ $1 == braid ]] || line=(env "UCX_TLS=rc_v,ud_v,self" UCX_NET_DEVICES=rxe0:1 UCX_UD_VERBS_ETH_DGID_CHECK=n
		mpirun --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self)
	on n1 timeout "$job_limit_s" "${line[@]}" -n 2 --oversubscribe --bind-to none \
		--mca mpi_yield_when_idle 0 "${callgrind[@]}" --dump-after='count_size*' \
		--callgrind-out-file="$profile.%q{OMPI_COMM_WORLD_RANK}" "$build/mpi-tests/mpi-cost" $count "${@:2}" \
		>"$scratch/out" 2>"$scratch/err" || return
	for ((part = 1; part < $#; part++)); do
		awk -v count=$count '$1 == "totals:" { sum += $2 } END { print int(sum / count) }' "$profile".[01].$part
	done | xargs
}

# The warm-up starts on UD, and most of it must have passed on RC too.
expect_counted_on_rc() {
	expect_count "frames sent by RC" "$(stats_sum messages rc)" -gt 500
}

# calls_per_message PROFILE MESSAGES FUNCTIONS: callgrind counts calls even while it collects
# nothing, so only the chain of callers after each name tells them from those of the warm-up.
calls_per_message() {
	awk -v "count=$2" -v "names=^cfn=($3)(@[^']*)?'.*measured_" '/^cfn=/ { is_counted = $0 ~ names }
		/^calls=/ && is_counted { calls += substr($1, 7) }
		END { printf "%.2f\n", calls / count }' "$1"
}
