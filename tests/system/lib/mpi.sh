# shellcheck shell=bash disable=SC2154,SC2034
# The one mpirun line. A job leaves its output in $scratch/out and $scratch/err.

# The caller's environment must not choose the path under test.
unset "${!FI_BRAID_@}" FI_PROVIDER

braid_run=$build/src/tools/braid-run
# What comes before mpirun.
front=()

job_limit_s=120
# A directory that every rank sees, and in which it starts.
job_directory=
lab_is_up=false
# Two hosts, each of which gets half of a job's ranks; or none, for this machine.
hosts=()
# The machine's own Open MPI, which on Debian 13 is version 5 in spite of the name.
runtime=openmpi4

# Boots a lab for this script alone. Later jobs have half of their ranks on each of its hosts.
start_lab() {
	export BRAID_LAB=$scratch/lab
	defer "$root/contrib/lab" down
	"$root/contrib/lab" up
	job_directory=$BRAID_LAB/shared
	lab_is_up=true hosts=(n1 n2)
}

on() {
	"$root/contrib/lab" on "$@"
}

# For mpirun and mpiexec alike.
halves_of() {
	echo "${hosts[0]}:$((($1 + 1) / 2)),${hosts[1]}:$(($1 / 2))"
}

# mpi_run RANKS MPIRUN_ARGUMENT...: returns 124 if the job outlives $job_limit_s.
mpi_run() {
	local ranks=$1 cores place=(env "TMPDIR=$scratch") line=(mpirun --oversubscribe)
	cores=$(nproc)
	if [[ $runtime == openmpi5 ]]; then
		line=("$cache/openmpi5/bin/mpirun" --map-by :oversubscribe)
	elif ((${#hosts[@]} == 0)) && [[ $(mpirun --version) == *") 4."* ]]; then
		line+=(--mca oob_tcp_if_include lo --mca plm isolated)
	fi
	if ((${#hosts[@]})); then
		line+=(--host "$(halves_of "$ranks")")
		# The launcher's own cores say nothing of other hosts.
		place=(env) cores=2
	fi
	! $lab_is_up || place=(on n1)
	((ranks <= cores)) || line+=(--mca mpi_yield_when_idle 1 --bind-to none)
	"${place[@]}" timeout --foreground -k 10 "$job_limit_s" "${front[@]}" \
		"${line[@]}" --allow-run-as-root -n "$ranks" --wdir "${job_directory:-$scratch}" "${@:2}" \
		</dev/null >"$scratch/out" 2>"$scratch/err"
}
