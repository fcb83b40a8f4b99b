# shellcheck shell=bash disable=SC2034,SC2154
# Starts a job under any MPI runtime, with its own launcher or with srun.

# openmpi4-rdma is Open MPI 4.1 with the one-sided component that a user may choose.
runtimes=(openmpi4 openmpi4-rdma openmpi5 mpich intel)
uses_srun=false
remote_shell=/run/bin/remote-shell

is_installed() {
	[[ $1 == openmpi4* || -e $cache/$1/complete ]]
}

# runtime_test RUNTIME NAME COMMAND...: a test whose jobs run under that runtime.
runtime_test() {
	local runtime=$1
	if is_installed "$runtime"; then
		tap_test "$runtime: $2" "${@:3}"
	elif [[ "$runtime: $2" == *"${BRAID_ONLY-}"* ]]; then
		tap_skip "$runtime: $2" "installing $runtime needs micromamba"
	fi
}

# Only PMIx tells braid its rank. Elsewhere, a line of statistics gets the launcher's label.
take_labels() {
	local label='\[([0-9]+)\] '
	! $uses_srun || label=' *([0-9]+): '
	sed -Ei "s/^$label//" "$scratch/out"
	sed -Ei "/ rank=/! s/^${label}braid: stats /braid: stats rank=\\1 /" "$scratch/err"
}

# launch RANKS COMMAND...: like mpi_run, but through braid-run, and with $settings.
launch() {
	local ranks=$1 front=(env -u FI_PROVIDER_PATH FI_BRAID_STATS=1) variable line status=0
	local directory=${job_directory:-$scratch} prefix=$cache/$runtime exported=()
	local place=(env -C "$directory" "TMPDIR=$scratch")
	case $runtime in
	openmpi4-rdma) front+=("OMPI_MCA_osc=sm,rdma") ;;
	intel) front+=(I_MPI_PIN=0 "I_MPI_ROOT=$prefix" "LD_LIBRARY_PATH=$prefix/lib" "PATH=$prefix/bin:$PATH") ;;
	esac
	for variable in "${settings[@]}"; do
		[[ $variable == -x ]] || front+=("$variable")
		[[ $variable == @(-x|FI_*|OMPI_*) ]] || exported+=(-x "${variable%%=*}")
	done
	front+=("$braid_run")
	! $lab_is_up || place=(on n1 env)

	case $uses_srun:$runtime in
	true:mpich) line=(srun --mpi=pmi2 --overcommit --label --kill-on-bad-exit --chdir "$directory") ;;
	true:*) line=(srun --mpi=pmix --overcommit --label --kill-on-bad-exit --chdir "$directory") ;;
	*:openmpi*)
		mpi_run "$ranks" "${exported[@]}" "${@:2}"
		return
		;;
	*)
		line=("$prefix/bin/mpiexec" -prepend-rank -wdir "$directory")
		if $lab_is_up; then
			line+=(-launcher rsh -launcher-exec "$remote_shell" -iface eth0
				-hosts "$(halves_of "$ranks")")
		else
			line+=(-launcher fork -hosts localhost)
		fi
		;;
	esac
	"${place[@]}" timeout --foreground -k 10 "$job_limit_s" "${front[@]}" \
		"${line[@]}" -n "$ranks" "${@:2}" </dev/null >"$scratch/out" 2>"$scratch/err" || status=$?
	take_labels
	return $status
}
