# shellcheck shell=bash disable=SC2034,SC2154
# Starts a job under any MPI runtime, with its own launcher or with srun.

# openmpi4 takes braid's own components if they were built. openmpi4-ofi is the same Open MPI on the
# libfabric route, and openmpi4-rdma that route with the one-sided component that a user may choose.
runtimes=(openmpi4 openmpi4-ofi openmpi4-rdma openmpi5 mpich intel)

# Whether jobs under this runtime run on braid's own components.
has_components() {
	[[ $runtime == openmpi4 && -e $build/src/braid/openmpi/mca_hook_braid.so ]]
}

# Whether the script has started a Slurm of its own.
uses_srun() {
	[[ ${SLURM_CONF-} == "$scratch"/* ]]
}

is_installed() {
	[[ $1 == openmpi4* || -e $cache/$1/complete ]]
}

# runtime_test RUNTIME NAME COMMAND...: a test whose jobs run under that runtime.
runtime_test() {
	if is_installed "$1"; then
		tap_test "$1: $2" under "$1" "${@:3}"
	elif [[ "$1: $2" == *"${BRAID_ONLY-}"* ]]; then
		tap_skip "$1: $2" "installing $1 needs micromamba"
	fi
}

take_labels() {
	local label='\[([0-9]+)\] '
	! uses_srun || label=' *([0-9]+): '
	sed -Ei "s/^$label//" "$scratch/out"
}

# launch RANKS COMMAND...: like mpi_run, but through braid-run, and with $settings.
launch() {
	local ranks=$1 front=(env -u FI_PROVIDER_PATH FI_BRAID_STATS=1) variable line status=0
	local directory prefix=$cache/$runtime exported=() launcher=own
	directory=$(bed directory)
	case $runtime in
	openmpi4-rdma) front+=("OMPI_MCA_osc=sm,rdma") ;;
	intel) front+=(I_MPI_PIN=0 "I_MPI_ROOT=$prefix" "LD_LIBRARY_PATH=$prefix/lib" "PATH=$prefix/bin:$PATH") ;;
	esac
	for variable in "${settings[@]}"; do
		[[ $variable == -x ]] || front+=("$variable")
		[[ $variable == @(-x|FI_*|OMPI_*) ]] || exported+=(-x "${variable%%=*}")
	done
	front+=("$braid_run")
	[[ $runtime != openmpi4-ofi ]] || front+=(env OMPI_MCA_pml=ob1)
	! uses_srun || launcher=srun

	case $launcher:$runtime in
	srun:mpich) line=(srun --mpi=pmi2 --overcommit --label --kill-on-bad-exit --chdir "$directory") ;;
	srun:*) line=(srun --mpi=pmix --overcommit --label --kill-on-bad-exit --chdir "$directory") ;;
	*:openmpi*)
		mpi_run_behind "${front[@]}" -- "$ranks" "${exported[@]}" "${@:2}"
		return
		;;
	*)
		line=("$prefix/bin/mpiexec" -prepend-rank -wdir "$directory")
		if [[ $(bed hosts) ]]; then
			line+=(-launcher rsh -launcher-exec "$(bed remote-shell)" -iface eth0
				-hosts "$(halves_of "$ranks")")
		else
			line+=(-launcher fork -hosts localhost)
		fi
		;;
	esac
	on n1 env -C "$directory" timeout --foreground -k 10 "$job_limit_s" "${front[@]}" \
		"${line[@]}" -n "$ranks" "${@:2}" </dev/null >"$scratch/out" 2>"$scratch/err" || status=$?
	take_labels
	return $status
}
