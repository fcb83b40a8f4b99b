# shellcheck shell=bash disable=SC2034,SC2154
# The packages that each job needs, and the one place that installs them.

build_packages=(gcc libc6-dev make autoconf automake libtool pkgconf libfabric-dev libibverbs-dev
	libhwloc-dev libpmix-dev libopenmpi-dev openmpi-bin)
network_packages=(iproute2 mount)
lab_packages=(qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers)
slurm_packages=(slurmctld slurmd slurm-client)
bench_packages=(hpcc valgrind gnuplot-nox)
fuzz_packages=(clang libclang-rt-dev)
debian_packages=(build-essential debhelper dpkg-dev git)
cross_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
test_packages=(clang-format clang-tidy shellcheck mypy libfabric-bin jq tshark groff-base
	mpich libmpich-dev lmod time "${bench_packages[@]}" "${fuzz_packages[@]}")

run_apt() {
	local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 "$@")
	if ((EUID != 0)); then
		command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get $*"
		command=(sudo "${command[@]}")
	fi
	"${command[@]}" >/dev/null || die "apt-get $* failed"
}

install_packages() {
	local package missing=()
	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian; assuming that the equivalents of these are installed: $*"
		return
	fi
	for package in $(printf '%s\n' "$@" | sort -u); do
		[[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *ii* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing with apt-get: ${missing[*]}"
	run_apt update
	run_apt install -y --no-install-recommends "${missing[@]}"
}

# install_runtimes RUNTIME...: those that Debian lacks. With no micromamba, they stay missing.
install_runtimes() {
	local name
	local -A package=([openmpi5]=openmpi=5 [mpich]=mpich=5 [intel]=impi_rt)
	command -v micromamba >/dev/null || return 0
	for name; do
		[[ ${package[$name]-} && ! -e $cache/$name/complete ]] || continue
		say "installing with micromamba: ${package[$name]}"
		rm -rf "${cache:?}/$name"
		micromamba create -q -y -p "$cache/$name" --override-channels -c conda-forge \
			"${package[$name]}" >/dev/null || die "micromamba could not install ${package[$name]}"
		touch "$cache/$name/complete"
	done
}
