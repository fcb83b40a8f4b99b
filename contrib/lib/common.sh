# shellcheck shell=bash
# What every script starts with: strict mode, the project's directories, messages and --help.
set -euo pipefail
export LC_ALL=C
PATH=$PATH:/usr/sbin:/sbin

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
build=$(realpath -m "${BRAID_BUILD:-$root/build}")
# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-$HOME/.cache}/braid
export BRAID_BUILD=$build FI_PROVIDER_PATH=$build/src/.libs

say() {
	echo "${0##*/}: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# A script's opening comment is its manual.
show_help() {
	sed -n '2,/^\([^#]\|$\)/s/^# \?//p' "$0"
}

bad_usage() {
	say "$* (see --help)"
	exit 2
}

need_count() {
	[[ ${2-} =~ ^[1-9][0-9]*$ ]] || bad_usage "$1 takes a positive whole number"
}

# await SECONDS COMMAND...: succeeds as soon as the command does.
await() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS < deadline)) || return 1
		sleep 0.1
	done
}

# Makes $scratch. On exit, the commands given to `defer` run, last first, and it is removed.
make_scratch() {
	scratch=$(mktemp -d -t braid.XXXXXX)
	deferred=("rm -rf ${scratch@Q}")
	trap run_deferred EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
}

run_deferred() {
	local step
	for step in "${deferred[@]}"; do
		eval "$step" || :
	done
}

defer() {
	deferred=("${*@Q}" "${deferred[@]}")
}

case ${1-} in
-h | --help)
	show_help
	exit 0
	;;
esac
