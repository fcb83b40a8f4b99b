# shellcheck shell=bash disable=SC2154,SC2034
# The one mpirun line. A job leaves its output in $scratch/out and $scratch/err.

# The caller's environment must not choose the path under test.
unset "${!FI_BRAID_@}" FI_PROVIDER

braid_run=$build/src/tools/braid-run

# For mpirun and mpiexec alike.
halves_of() {
	local hosts
	read -ra hosts < <(bed hosts)
	echo "${hosts[0]}:$((($1 + 1) / 2)),${hosts[1]}:$(($1 / 2))"
}

# mpi_run_behind [WRAPPER...] -- RANKS MPIRUN_ARGUMENT...: returns 124 if the job outlives its limit.
# If the bed has two hosts, each gets half of the ranks.
mpi_run_behind() {
	local front=() cores line=(mpirun --oversubscribe)
	while [[ $1 != -- ]]; do
		front+=("$1")
		shift
	done
	local ranks=$2
	cores=$(nproc)
	if [[ $runtime == openmpi5 ]]; then
		line=("$cache/openmpi5/bin/mpirun" --map-by :oversubscribe)
	elif [[ $(mpirun --version) == *") 4."* ]]; then
		[[ $(bed hosts) ]] || line+=(--mca oob_tcp_if_include lo --mca plm isolated)
	elif [[ $(bed hosts) ]]; then
		# If it may oversubscribe, version 5 puts a job of two ranks on its first host.
		line=(mpirun)
	fi
	if [[ $(bed hosts) ]]; then
		line+=(--host "$(halves_of "$ranks")")
		# The launcher's own cores say nothing of other hosts.
		cores=2
	fi
	((ranks <= cores)) || line+=(--mca mpi_yield_when_idle 1 --bind-to none)
	on n1 timeout --foreground -k 10 "$job_limit_s" "${front[@]}" \
		"${line[@]}" --allow-run-as-root -n "$ranks" --wdir "$(bed directory)" "${@:3}" \
		</dev/null >"$scratch/out" 2>"$scratch/err"
}

mpi_run() {
	mpi_run_behind -- "$@"
}
