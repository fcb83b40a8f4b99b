# shellcheck shell=bash disable=SC2034
# Jobs that prove which links carried them.
source "$(dirname "${BASH_SOURCE[0]}")/../../../contrib/lib/common.sh"
source "$root/contrib/lib/network.sh"
source "$root/tests/system/lib/bed.sh"
source "$root/tests/system/lib/mpi.sh"
source "$root/tests/system/lib/runtimes.sh"
source "$root/tests/system/lib/stats.sh"
source "$root/tests/system/lib/tap.sh"

# The three options of a job, with their defaults. A suite never assigns them: the words below
# change an option for one command.
settings=() # pairs of -x and NAME=VALUE
# The machine's own Open MPI, which on Debian 13 is version 5 in spite of the name.
runtime=openmpi4
job_limit_s=120

# with NAME=VALUE COMMAND...: every rank gets that variable.
with() {
	local settings=("${settings[@]}" -x "$1")
	"${@:2}"
}

# over shm|udp COMMAND...: keeps a job on this machine to that link.
over() {
	with "FI_BRAID_LINKS=$1" with FI_BRAID_RAILS=lo "${@:2}"
}

# under RUNTIME COMMAND...
under() {
	local runtime=$1
	"${@:2}"
}

# within SECONDS COMMAND...: a job that takes longer is taken to hang.
within() {
	local job_limit_s=$1
	"${@:2}"
}

fail() {
	tail -n 40 "$scratch/out" "$scratch/err" 2>/dev/null || :
	echo "failed: $*"
	exit 1
}

# expect_count WHAT VALUE OPERATOR BOUND
expect_count() {
	test "$2" "$3" "$4" || fail "$1: expected $3 $4, got $2"
}

expect_output() {
	grep -qE "$1" "$scratch/out" || fail "no line matches $1"
}

expect_all_cases() {
	grep -qx "1\.\.$(grep -c '^ok ' "$scratch/out")" "$scratch/out" || fail "not every case passed"
}

# braid_job LINKS RANKS COMMAND...: every rank must send through braid, on just these links.
braid_job() {
	local links=$1 ranks=$2 status=0 used settings=("${settings[@]}")
	# With no such setting, MPI would keep the node to itself on the libfabric route.
	[[ $links != *shm* ]] || has_components || settings=(-x FI_BRAID_LINKS=all "${settings[@]}")
	launch "$ranks" "${@:3}" || status=$?
	((status != 124)) || fail "still running after $job_limit_s s: ${settings[*]} ${*:3}"
	((status == 0)) || fail "exit status $status: ${settings[*]} ${*:3}"
	used=$(stats_senders link)
	[[ $used == "$links" ]] || fail "the traffic took \"$used\", not \"$links\""
	expect_count "ranks that sent through braid" "$(stats_senders rank | wc -w)" -eq "$ranks"
}
