# shellcheck shell=bash disable=SC2154,SC2034
# The one mpirun line. A job leaves its output in $scratch/out and $scratch/err.

# The caller's environment must not choose the path under test.
unset "${!FI_BRAID_@}" FI_PROVIDER

# Debian's Open MPI turns off its libfabric layer, and runs without braid unless told otherwise.
over_libfabric=(--mca pml cm --mca mtl ofi --mca btl self)
over_braid=("${over_libfabric[@]}" -x FI_PROVIDER=braid -x FI_BRAID_STATS=1
	-x "FI_PROVIDER_PATH=$FI_PROVIDER_PATH")

job_limit_s=120
# A directory that every rank sees, and in which it starts.
job_directory=
lab_is_up=false

# Boots a lab for this script alone. Later jobs have half of their ranks on each of its hosts.
start_lab() {
	export BRAID_LAB=$scratch/lab
	defer "$root/contrib/lab" down
	"$root/contrib/lab" up
	job_directory=$BRAID_LAB/shared
	lab_is_up=true
}

on() {
	"$root/contrib/lab" on "$@"
}

# mpi_run RANKS MPIRUN_ARGUMENT...: returns 124 if the job outlives $job_limit_s.
mpi_run() {
	local ranks=$1 cores place options
	if $lab_is_up; then
		cores=2
		place=(on n1)
		options=(--host "n1:$(((ranks + 1) / 2)),n2:$((ranks / 2))")
	else
		cores=$(nproc)
		place=(env "TMPDIR=$scratch")
		options=(--mca oob_tcp_if_include lo --mca plm isolated)
	fi
	((ranks <= cores)) || options+=(--mca mpi_yield_when_idle 1 --bind-to none)
	"${place[@]}" timeout --foreground -k 10 "$job_limit_s" \
		mpirun --allow-run-as-root --oversubscribe -n "$ranks" --mca osc "${one_sided:-sm,pt2pt}" \
		--wdir "${job_directory:-$scratch}" "${options[@]}" "${@:2}" \
		</dev/null >"$scratch/out" 2>"$scratch/err"
}
