# shellcheck shell=bash disable=SC2034,SC2154
# Writes and reads the Test Anything Protocol.

passed=0 failed=0 skipped=0

tap_line() {
	echo "$1 $((passed + failed + skipped)) - $2"
}

tap_pass() {
	((++passed))
	tap_line ok "$1"
}

tap_fail() {
	((++failed))
	tap_line "not ok" "$1"
}

# tap_skip NAME REASON
tap_skip() {
	((++skipped))
	tap_line ok "$1 # SKIP $2"
}

# tap_test NAME COMMAND...: the command runs in a subshell, and its first failing step ends it.
# What it has given to `defer` runs then.
tap_test() {
	local started=$SECONDS status
	[[ $1 == *"${BRAID_ONLY-}"* ]] || return 0
	# Bash ignores -e inside anything whose status is tested by `if` or `||`.
	set +e
	(
		deferred=()
		trap run_deferred EXIT
		set -e
		"${@:2}"
	) >"$scratch/diagnosis" 2>&1
	status=$?
	set -e
	if ((status == 0)); then
		tap_pass "$1 ($((SECONDS - started)) s)"
	else
		sed 's/^/# /' "$scratch/diagnosis"
		tap_fail "$1 ($((SECONDS - started)) s)"
	fi
}

tap_finish() {
	echo "1..$((passed + failed + skipped))"
	((failed == 0))
}

# tap_relay NAME: takes over the results on standard input. A stream that bails out, or that
# disagrees with its plan, fails even if all of its results are good.
tap_relay() {
	local line results=0 plan=none bailed='' failed_before=$failed
	local result='^(not )?ok( [0-9]+)?( -)?( (.*))?$' skip='^(.*) # [Ss][Kk][Ii][Pp] ?(.*)'
	while IFS= read -r line; do
		if [[ $line =~ $result ]]; then
			((++results))
			line="$1: ${BASH_REMATCH[5]}"
			if [[ ${BASH_REMATCH[1]} ]]; then
				tap_fail "$line"
			elif [[ $line =~ $skip ]]; then
				tap_skip "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
			else
				tap_pass "$line"
			fi
		elif [[ $line =~ ^1\.\.([0-9]+) ]]; then
			plan=${BASH_REMATCH[1]}
		elif [[ $line == 'Bail out!'* ]]; then
			bailed=${line#Bail out!}.
		else
			echo "# ${line#\# }"
		fi
	done
	if [[ $plan != "$results" ]] || ((results == 0)); then
		tap_fail "$1: $results results against a plan of $plan.$bailed"
	elif [[ $bailed ]] && ((failed == failed_before)); then
		tap_fail "$1:$bailed"
	fi
}
