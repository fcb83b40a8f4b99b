# shellcheck shell=bash disable=SC2034
# What the suites share: their arguments, and the programs that they run.
source "$(dirname "${BASH_SOURCE[0]}")/jobs.sh"
source "$root/tests/system/lib/hpcc.sh"

case $* in
'') full=false ;;
--full) full=true ;;
*) bad_usage "the only option is --full" ;;
esac

# verify LINKS RANKS VOLUME_PERCENT [WRAPPER]
verify() {
	braid_job "$1" "$2" "${@:4}" "$build/mpi-tests/verify" --volume "$3"
	expect_all_cases
}

# verify_groups LINKS RANKS VOLUME_PERCENT ARGUMENT...: under any runtime.
verify_groups() {
	local program=$build/mpi-tests/verify endpoints=$2
	[[ $runtime == openmpi4* ]] || program+=-$runtime
	braid_job "$1" "$2" "$program" --volume "${@:3}"
	expect_all_cases
	# The spawn case starts two ranks twice.
	[[ " $* " != *" spawn "* ]] || ((endpoints += 4))
	expect_count "endpoints that sent over ${1##* }" "$(stats_endpoints "${1##* }")" -ge "$endpoints"
}

# The groups of verify that a runtime can run. docs/runtimes.md says why not the others.
declare -A groups_of=(
	[components]="messages windows node graphs long_truncation dynamic self_swap unattended threads
		threaded_windows components"
	[openmpi4]="messages windows node graphs dynamic self_swap"
	[openmpi4-ofi]="messages windows node graphs dynamic self_swap"
	[openmpi4-rdma]="messages windows unattended threads"
	[openmpi5]="messages windows node graphs dynamic self_swap unattended threads threaded_windows"
	[mpich]="messages long_truncation windows dynamic self_swap unattended threads threaded_windows"
)

# verify_all LINKS RANKS VOLUME_PERCENT [ARGUMENT...]
verify_all() {
	local groups route=$runtime
	! has_components || route=components
	read -ra groups <<<"${groups_of[$route]//$'\n'/ }"
	verify_groups "$1" "$2" "$3" "${groups[@]}" "${@:4}"
}

# ring LINKS RANKS CASE...
ring() {
	braid_job "$1" "$2" "$build/mpi-tests/ring" "${@:2}"
	expect_count "cases passed, over all ranks" "$(grep -c '^rank .* passed' "$scratch/out")" \
		-eq $(($2 * ($# - 2)))
}

# components_test NAME COMMAND...: left out where they cannot be built, as on Debian 13 by default.
components_test() {
	if has_components; then
		tap_test "components: $1" "${@:2}"
	elif [[ $(mpirun --version) == *") 4.1."* ]]; then
		tap_skip "components: $1" "configure did not build them"
	fi
}
