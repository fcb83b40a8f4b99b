# shellcheck shell=bash disable=SC2034,SC2154
# Starts a job under any MPI runtime, with its own launcher or with srun.

runtimes=(openmpi4 openmpi4-rdma openmpi5 mpich intel)
uses_srun=false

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

# What makes the runtime send everything through libfabric, even within a node.
runtime_variables() {
	case $runtime in
	openmpi4) echo OMPI_MCA_{pml=cm,mtl=ofi,btl=self,osc=pt2pt} ;;
	openmpi4-rdma | openmpi5)
		# btl/ofi gets some atomics wrong with any provider; docs/runtimes.md says which.
		echo OMPI_MCA_{pml=cm,mtl=ofi,btl=self\,ofi,osc=rdma,osc_rdma_acc_use_amo=0}
		;;
	mpich) echo MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 ;;
	intel) echo I_MPI_FABRICS=ofi I_MPI_PIN=0 ;;
	esac
}

# Only PMIx tells braid its rank. Elsewhere, a line of statistics gets the launcher's label.
take_labels() {
	local label='\[([0-9]+)\] '
	! $uses_srun || label=' *([0-9]+): '
	sed -Ei "s/^$label//" "$scratch/out"
	sed -Ei "/ rank=/! s/^${label}braid: stats /braid: stats rank=\\1 /" "$scratch/err"
}

# launch RANKS COMMAND...: like mpi_run, on braid, with $settings.
launch() {
	local ranks=$1 variables variable line status=0
	local directory=${job_directory:-$scratch} prefix=$cache/$runtime
	local place=(env -C "$directory" "TMPDIR=$scratch")
	read -ra variables < <(runtime_variables)
	variables+=(FI_PROVIDER=braid FI_BRAID_STATS=1 "FI_PROVIDER_PATH=$FI_PROVIDER_PATH")
	for variable in "${settings[@]}"; do
		[[ $variable == -x ]] || variables+=("$variable")
	done
	! $lab_is_up || place=(on n1 env)

	case $uses_srun:$runtime in
	true:mpich) line=(srun --mpi=pmi2 --overcommit --label --kill-on-bad-exit --chdir "$directory") ;;
	true:*) line=(srun --mpi=pmix --overcommit --label --kill-on-bad-exit --chdir "$directory") ;;
	*:openmpi*)
		for variable in "${variables[@]}"; do
			line+=(-x "$variable")
			# Its spawned processes get mpirun's environment, but not what -x names.
			[[ $runtime != openmpi5 ]] || local -x "$variable"
		done
		local one_sided=pt2pt
		[[ $runtime == openmpi4 ]] || one_sided=rdma
		mpi_run "$ranks" "${line[@]}" "${@:2}"
		return
		;;
	*)
		line=("$prefix/bin/mpiexec" -prepend-rank -wdir "$directory")
		[[ $runtime != intel ]] ||
			variables+=("I_MPI_ROOT=$prefix" "LD_LIBRARY_PATH=$prefix/lib" "PATH=$prefix/bin:$PATH")
		if $lab_is_up; then
			line+=(-launcher rsh -launcher-exec /run/bin/remote-shell -iface eth0
				-hosts "$(halves_of "$ranks")")
		else
			line+=(-launcher fork -hosts localhost)
		fi
		;;
	esac
	"${place[@]}" "${variables[@]}" timeout --foreground -k 10 "$job_limit_s" \
		"${line[@]}" -n "$ranks" "${@:2}" </dev/null >"$scratch/out" 2>"$scratch/err" || status=$?
	take_labels
	return $status
}
