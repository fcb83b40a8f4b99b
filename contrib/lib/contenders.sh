# shellcheck shell=bash disable=SC2154,SC2034
# Who contrib/bench compares on each path. A name that ends in @5 runs under Open MPI 5, one in
# @mpich under MPICH, and the rest under the machine's own Open MPI: with @ofi on the libfabric
# route, even if it has braid's components.

runtime_of() {
	case $1 in
	*@5) echo openmpi5 ;;
	*@mpich) echo mpich ;;
	*@ofi) echo openmpi4-ofi ;;
	*) echo openmpi4 ;;
	esac
}

# contender NAME MPIRUN_OPTION...: braid goes through braid-run, and takes only settings.
contender() {
	if ! is_installed "$(runtime_of "$1")"; then
		say "leaving out $1: installing its MPI needs micromamba"
		return
	fi
	names+=("$1")
	options[$1]=${2+$(printf '%q ' "${@:2}")}
}

# in_both KIND_OF_CONTENDER NAME MPIRUN_OPTION...
in_both() {
	"$@"
	"$1" "$2@5" "${@:3}"
}

over_libfabric=(--mca pml cm --mca mtl ofi --mca btl self --mca osc sm)

libfabric_contender() {
	contender "$1" "${over_libfabric[@]}" --mca mtl_ofi_provider_include "$1" "${@:2}"
}

ucx=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)

ucx_contender() {
	contender "ucx/$1" "${ucx[@]}" -x "UCX_TLS=${1%@5},self" "${@:2}"
}

on_node=(-x FI_BRAID_LINKS=shm)

# own_memory_contenders [SETTING...]
own_memory_contenders() {
	links=shm
	in_both contender braid "$@"
	contender ob1/vader --mca pml ob1 --mca btl vader,self
	contender ob1/sm@5 --mca pml ob1 --mca btl sm,self
}

node_contenders() {
	own_memory_contenders
	contender braid@ofi
	in_both ucx_contender sm
	in_both contender null "${over_libfabric[@]}" -x FI_PROVIDER=null \
		-x "FI_PROVIDER_PATH=$build/mpi-tests/.libs"
	contender bare --mca pml ob1
}

ip_contenders() {
	links=udp rival='udp;ofi_rxd'
	in_both contender braid -x FI_BRAID_LINKS=udp -x FI_BRAID_RAILS=lo
	contender braid@ofi -x FI_BRAID_LINKS=udp -x FI_BRAID_RAILS=lo
	libfabric_contender 'udp;ofi_rxd'
	libfabric_contender 'tcp;ofi_rxm'
	in_both contender ob1/tcp --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo
	in_both ucx_contender tcp -x UCX_NET_DEVICES=lo
	contender bare --mca pml ob1
}

# On Soft-RoCE, rxm's default completion queue is too large, and UCX rejects its own UD packets.
lab_contenders() {
	links="rc ud" job_limit_s=$((job_limit_s + 240))
	contender braid
	libfabric_contender 'verbs;ofi_rxm' -x FI_UNIVERSE_SIZE=16
	libfabric_contender 'verbs;ofi_rxd'
	ucx_contender rc_v,ud_v -x UCX_NET_DEVICES=rxe0:1 -x UCX_UD_VERBS_ETH_DGID_CHECK=n
	contender bare-verbs --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include eth0
	use_bed lab
}

# Each takes the network that it thinks best. The peers get the caller's settings for them.
cluster_contenders() {
	local name passed=()
	for name in "${!UCX_@}" "${!FI_@}"; do
		[[ $name == FI_PROVIDER_PATH ]] || passed+=(-x "$name")
	done
	links='?*' job_limit_s=$((job_limit_s + 240))
	use_bed cluster "${cluster[@]}" "$directory"
	contender braid "${site_settings[@]}"
	libfabric_contender 'verbs;ofi_rxm' "${passed[@]}"
	contender ucx "${ucx[@]}" "${passed[@]}"
	contender ob1/tcp --mca pml ob1 --mca btl tcp,self
	contender bare-verbs --mca pml ob1 --mca btl tcp,self "${site_settings[@]}"
}

matching_contenders() {
	links=shm
	in_both contender braid "${on_node[@]}"
	contender braid@mpich "${on_node[@]}"
	contender ob1/vader --mca pml ob1 --mca btl vader,self
	ucx_contender sm@5
}

collectives_contenders() {
	own_memory_contenders "${on_node[@]}"
	in_both ucx_contender sm
}

modes_contenders() {
	links=shm
	contender braid
	contender ob1/vader --mca pml ob1 --mca btl vader,self --mca osc sm
	contender ob1/sm@5 --mca pml ob1 --mca btl sm,self --mca osc sm
	in_both ucx_contender sm
}

# Debian builds hpcc for its own Open MPI.
hpcc_contenders() {
	links=shm
	contender braid "${on_node[@]}"
	contender ob1/vader --mca pml ob1 --mca btl vader,self
	ucx_contender sm
}
