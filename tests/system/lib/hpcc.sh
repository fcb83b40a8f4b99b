# shellcheck shell=bash disable=SC2154
# The HPC Challenge, which checks its own results.

# write_hpcc_input MATRIX_ORDER [RANKS]: an even number, 4 by default.
write_hpcc_input() {
	local directory
	directory=$(bed directory)
	rm -f "$directory/hpccoutf.txt"
	sed "s/@ORDER@/$1/; s/@ROWS@/$((${2:-4} / 2))/" "$root/tests/system/lib/hpccinf.txt" >"$directory/hpccinf.txt"
}

# hpcc_succeeds LINKS MATRIX_ORDER [RANKS]
hpcc_succeeds() {
	local directory
	directory=$(bed directory)
	write_hpcc_input "${@:2}"
	with OPENBLAS_NUM_THREADS=1 braid_job "$1" "${3:-4}" hpcc
	grep -qx "HPL_N=$2" "$directory/hpccoutf.txt" || fail "hpcc did not take its input"
	grep -qx "PTRANS_n=$(($2 / 2))" "$directory/hpccoutf.txt" || fail "hpcc left out PTRANS"
	grep -qx Success=1 "$directory/hpccoutf.txt" || fail "hpcc did not report Success=1"
	# Success=1 tolerates errors in 1% of RandomAccess's table.
	if grep -E 'FAILED|^MPIRandomAccess.*_Errors=[1-9]' "$directory/hpccoutf.txt"; then
		fail "hpcc found wrong results"
	fi
}
