# shellcheck shell=bash disable=SC2034,SC2154
# The packages that each job needs, and the one place that installs them.

library_packages=(libfabric-dev libibverbs-dev libhwloc-dev libpmix-dev)
build_packages=(gcc libc6-dev make autoconf automake libtool pkgconf "${library_packages[@]}"
	libopenmpi-dev openmpi-bin)
network_packages=(iproute2 mount jq)
lab_packages=(qemu-system-x86 busybox-static cpio kmod xz-utils iproute2 ethtool ibverbs-providers)
slurm_packages=(slurmctld slurmd slurm-client)
bench_packages=(hpcc valgrind gnuplot-nox)
fuzz_packages=(clang libclang-rt-dev)
debian_packages=(build-essential debhelper dpkg-dev git)
cross_packages=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
test_packages=(clang-format clang-tidy clang-tools shellcheck mypy libfabric-bin tshark groff-base
	nftables python3-prometheus-client mpich libmpich-dev lmod time "${bench_packages[@]}" "${fuzz_packages[@]}")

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

# shellcheck disable=SC2016
debian_source() {
	apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian' | sed -n 1p
}

need_debian_source() {
	[[ $(debian_source) ]] || run_apt update
	[[ $(debian_source) ]] || die "apt has no Debian source on this machine"
}

# unpack_debian DIRECTORY APT_OPTION... -- PACKAGE...: unpacks them in DIRECTORY/root. apt keeps its
# state there too, so the machine gains no source, no architecture and no package.
unpack_debian() {
	local state=$1 package apt=(apt-get -qq -o "Dir::State=$1" -o "Dir::State::Status=$1/status"
		-o "Dir::Cache=$1" -o APT::Sandbox::User=root)
	[[ ! -e $state/complete ]] || return 0
	while shift && [[ $1 != -- ]]; do
		apt+=(-o "$1")
	done
	say "fetching from Debian: ${*:2}"
	mkdir -p "$state"/{lists,archives}/partial "$state/root"
	touch "$state/status"
	quietly "${apt[@]}" update
	quietly "${apt[@]}" install -y --download-only --no-install-recommends "${@:2}"
	for package in "$state"/archives/*.deb; do
		dpkg-deb -x "$package" "$state/root"
	done
	touch "$state/complete"
}

# Leaves the oldest and the newest headers that can be installed in $cache/el8 and $cache/unstable.
install_headers() {
	install_runtimes el8
	need_debian_source
	mkdir -p "$cache/unstable"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_source) unstable main" \
		>"$cache/unstable/sources.list"
	unpack_debian "$cache/unstable" "Dir::Etc::SourceList=$cache/unstable/sources.list" \
		Dir::Etc::SourceParts=/nonexistent -- "${library_packages[@]}" libc6-dev
}

# install_runtimes RUNTIME...: those that Debian lacks. With no micromamba, they stay missing.
install_runtimes() {
	local name
	local -A package=([openmpi5]=openmpi=5 [mpich]=mpich=5 [intel]=impi_rt [el8]=sysroot_linux-64=2.28)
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
