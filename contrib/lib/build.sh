# shellcheck shell=bash disable=SC2154
# Configures and builds braid in $build. Output is shown only when a step fails.

quietly() {
	"$@" >"$build/last-step.log" 2>&1 && return
	tail -n 60 "$build/last-step.log" >&2
	die "$* failed"
}

# configure_braid [OPTION]: keeps an existing configuration if it has the option.
# shellcheck disable=SC2120
configure_braid() {
	mkdir -p "$build"
	[[ -x $root/configure ]] || quietly "$root/autogen.sh"
	if [[ -e $build/Makefile ]]; then
		[[ $("$build/config.status" --config) == *"${1-}"*"${BRAID_OPENMPI_SOURCE:+openmpi-source}"* ]] && return
		quietly make -C "$build" clean
	fi
	quietly env -C "$build" "$root/configure" "$@" \
		${BRAID_OPENMPI_SOURCE:+--with-openmpi "--with-openmpi-source=$(realpath "$BRAID_OPENMPI_SOURCE")"}
}

make_braid() {
	say "building in $build"
	quietly make -C "$build" -j "$(nproc)" "$@"
}

# build_for_runtimes PROGRAM: builds that of mpi-tests for each other MPI that is installed.
build_for_runtimes() {
	local name
	for name in openmpi5 mpich; do
		[[ ! -e $cache/$name/complete ]] || make_braid "mpi-tests/$1-$name" "MPI_PREFIX=$cache/$name"
	done
}

# Prints make variables, such as '$(TESTS)'.
make_expand() {
	make -s --no-print-directory -C "$build" --eval "expand: ; @: \$(info $1)" expand
}
