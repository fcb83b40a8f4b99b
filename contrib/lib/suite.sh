# shellcheck shell=bash disable=SC2034
# What the suites share: their arguments, and jobs that prove which links carried them.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source "$root/contrib/lib/mpi.sh"
source "$root/contrib/lib/network.sh"
source "$root/contrib/lib/stats.sh"
source "$root/contrib/lib/tap.sh"

case $* in
'') full=false ;;
--full) full=true ;;
*) bad_usage "the only option is --full" ;;
esac

# Options for mpirun. A test adds to them, and being a subshell, changes them for itself alone.
settings=()

# with NAME=VALUE COMMAND...: every rank gets that variable.
with() {
	settings+=(-x "$1")
	"${@:2}"
}

fail() {
	echo "$*"
	tail -n 40 "$scratch/out" "$scratch/err" 2>/dev/null || :
	exit 1
}

# expect_count WHAT VALUE OPERATOR BOUND
expect_count() {
	test "$2" "$3" "$4" || fail "$1: expected $3 $4, got $2"
}

# braid_job LINKS RANKS COMMAND...: every rank must send through braid, on just these links.
braid_job() {
	local links=$1 ranks=$2 status=0 used
	mpi_run "$ranks" "${over_braid[@]}" "${settings[@]}" "${@:3}" || status=$?
	((status != 124)) || fail "still running after $job_limit_s s: ${settings[*]} ${*:3}"
	((status == 0)) || fail "exit status $status: ${settings[*]} ${*:3}"
	used=$(stats_senders link)
	[[ $used == "$links" ]] || fail "the traffic took \"$used\", not \"$links\""
	expect_count "ranks that sent through braid" "$(stats_senders rank | wc -w)" -eq "$ranks"
}

# verify LINKS RANKS VOLUME_PERCENT [WRAPPER]
verify() {
	braid_job "$1" "$2" "${@:4}" "$build/mpi-tests/verify" --volume "$3"
	grep -qx "1\.\.$(grep -c '^ok ' "$scratch/out")" "$scratch/out" || fail "not every case passed"
}

# ring LINKS RANKS CASE...
ring() {
	braid_job "$1" "$2" "$build/mpi-tests/ring" "${@:2}"
	expect_count "cases passed, over all ranks" "$(grep -c '^rank .* passed' "$scratch/out")" \
		-eq $(($2 * ($# - 2)))
}

# hpcc_succeeds LINKS MATRIX_ORDER
hpcc_succeeds() {
	local directory=${job_directory:-$scratch}
	rm -f "$directory/hpccoutf.txt"
	sed "s/@ORDER@/$2/" "$root/contrib/lib/hpccinf.txt" >"$directory/hpccinf.txt"
	with OPENBLAS_NUM_THREADS=1 braid_job "$1" 4 hpcc
	grep -qx "HPL_N=$2" "$directory/hpccoutf.txt" || fail "hpcc did not take its input"
	grep -qx Success=1 "$directory/hpccoutf.txt" || fail "hpcc did not report Success=1"
	# Success=1 tolerates errors in 1% of RandomAccess's table.
	if grep -E 'FAILED|^MPIRandomAccess.*_Errors=[1-9]' "$directory/hpccoutf.txt"; then
		fail "hpcc found wrong results"
	fi
}
